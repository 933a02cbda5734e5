"""Separable natural evolution strategies."""

import math

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies.gaussian import GaussianStrategy, clip_sigma
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.ranking import Ranking, compute_log_weights
from mpi_es.strategies.settings import Values, compute_default_population


class SNES(GaussianStrategy):
    """Follows the natural gradient of a diagonal Gaussian's mean and log sigma."""

    name = "snes"

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        return {
            "population": 2 * compute_default_population(dim),
            "mirrored": False,
            "learning_rate": 1.0,
            "sigma_learning_rate": (3 + math.log(dim)) / (5 * math.sqrt(dim)),
        }

    def get_variances(self) -> Floats:
        return self.state["sigma"] ** 2

    def create_state(self) -> State:
        n = self.population
        self._utilities = compute_log_weights(n, n / 2 + 1) - 1 / n
        return {"sigma": np.full(self.dim, self.settings.sigma)}

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        return self.sample_gaussian(rng, self.state["sigma"].copy())

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        sigma = self.state["sigma"]
        weights = ranking.assign_weights(self._utilities)
        step = sigma * self.sum_noise(members, weights)
        self.state["mean"] += self.settings.learning_rate * step
        # The utilities sum to 0, so Σ uε² is Σ u(ε² - 1).
        change = self.settings.sigma_learning_rate / 2 * self.sum_noise(members, weights, True)
        sigma[:] = clip_sigma(sigma * np.exp(np.minimum(change, 100.0)))
