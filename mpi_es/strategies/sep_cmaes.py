"""CMA-ES with a diagonal covariance: linear in time and memory."""

import math

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies.evolution_paths import MIN_RELATIVE_VARIANCE, PathStrategy
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.ranking import Ranking


class SepCMAES(PathStrategy):
    """Learns a variance for each coordinate, at the higher rates that only d unknowns allow."""

    name = "sep-cmaes"

    def get_variances(self) -> Floats:
        return float(self.state["sigma"]) ** 2 * self.state["variance"]

    def create_state(self) -> State:
        state = super().create_state()
        n, mu_eff = self.population, self._mu_eff
        self._c_1 = c_1 = 1 / (4 * (self.dim + 1) ** 0.75 + mu_eff / 2)
        self._c_mu = min(1 - c_1, c_1 * (mu_eff + 1 / mu_eff - 2 + n / (2 * (n + 5))))
        self._c_c = math.sqrt(mu_eff * c_1) / 2
        self._active_weights = self._compute_active_weights(c_1, self._c_mu)
        self._active_sum = float(self._active_weights.sum())
        return state | {"covariance_path": np.zeros(self.dim), "variance": np.ones(self.dim)}

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        deviations = float(self.state["sigma"]) * np.sqrt(self.state["variance"])
        return self.sample_gaussian(rng, deviations)

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        state, variance = self.state, self.state["variance"]
        weights, normalization = self._compute_recombination(ranking)
        whitened_step = self.sum_noise(members, weights)
        step = np.sqrt(variance) * whitened_step
        state["mean"] += float(state["sigma"]) * step
        variance_loss = self._update_paths(
            normalization * whitened_step, normalization * step, self._c_c
        )

        rank_one = state["covariance_path"] ** 2 / variance - (1 - variance_loss)
        active_weights = ranking.assign_weights(self._active_weights)
        rank_mu = self.sum_noise(members, active_weights, squared=True) - self._active_sum
        # In the exponent, negative weights cannot make a variance negative.
        variance *= np.exp(np.minimum(self._c_1 * rank_one + self._c_mu * rank_mu, 2.0))
        largest = float(variance.max())
        np.maximum(variance, MIN_RELATIVE_VARIANCE * largest, out=variance)
        self._normalize_covariance(variance, largest)
