"""The cross-entropy method with a diagonal Gaussian."""

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.formats import round_significant
from mpi_es.strategies.gaussian import MAX_SIGMA, GaussianStrategy
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.ranking import Ranking, compute_truncation_weights
from mpi_es.strategies.settings import (
    StrategySettings,
    Values,
    compute_default_sigma,
    count_elites,
    require_elite,
)


class CEM(GaussianStrategy):
    """Refits the mean and each coordinate's variance to the elites, then adds variance."""

    name = "cem"
    sigma_fraction = 0.1  # the default extra variance keeps a fifth of sigma

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        population = overrides.get("population", 100)
        sigma = overrides.get("sigma", 2 * compute_default_sigma(dim))
        return {
            "population": population,
            "sigma": sigma,
            "elite": max(0.1, 1 / population),
            "extra_variance": round_significant((sigma / 5) ** 2, 4),
            "extra_variance_decay": 0.0,
        }

    @classmethod
    def check_settings(cls, settings: StrategySettings) -> None:
        require_elite(settings.elite, settings.population, "members")

    def get_variances(self) -> Floats:
        return self.state["variance"]

    def create_state(self) -> State:
        self._elite_count = count_elites(self.settings.elite, self.population)
        self._elite_weights = compute_truncation_weights(self.population, self._elite_count)
        return self._create_variance_state(self.settings.sigma**2)

    def _create_variance_state(self, variance: float) -> State:
        return {"variance": np.full(self.dim, variance)}

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        return self.sample_gaussian(rng, np.sqrt(self.state["variance"]))

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        variance = self.state["variance"]
        weights = ranking.assign_weights(self._elite_weights)
        # The elites' moments in units of sigma, where a large mean costs no precision.
        mean_noise = self.sum_noise(members, weights)
        scatter = np.maximum(self.sum_noise(members, weights, True) - mean_noise**2, 0.0)
        self.state["mean"] += np.sqrt(variance) * mean_noise
        variance[:] = np.minimum(variance * scatter + self._get_extra_variance(), MAX_SIGMA**2)

    def _get_extra_variance(self) -> float:
        decrease = self.settings.extra_variance_decay * int(self.state["generation"])
        return max(self.settings.extra_variance - decrease, 0.0)
