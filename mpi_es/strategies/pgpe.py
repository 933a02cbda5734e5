"""Policy gradients with parameter-based exploration."""

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies import optimizers
from mpi_es.strategies.gaussian import GaussianStrategy, clip_sigma
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.ranking import Ranking, compute_centered_ranks
from mpi_es.strategies.settings import StrategySettings, Values, compute_default_sigma

MAX_SIGMA_CHANGE = 0.2  # per generation, which also keeps sigma positive


class PGPE(GaussianStrategy):
    """A pair's difference moves the mean, and its average moves each coordinate's sigma."""

    name = "pgpe"
    mirrored = True
    sigma_fraction = 0.05  # sigma adapts, but the step length does not

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        sigma = overrides.get("sigma", compute_default_sigma(dim))
        defaults = {
            "population": 64,
            "sigma": sigma,
            "shaping": "ranks",
            "sigma_learning_rate": 0.1,
        }
        return defaults | optimizers.get_defaults(dim, overrides, "clipup", sigma, sgd_rate=1.0)

    @classmethod
    def check_settings(cls, settings: StrategySettings) -> None:
        optimizers.check_settings(settings)

    def get_variances(self) -> Floats:
        return self.state["sigma"] ** 2

    def create_state(self) -> State:
        self._ranks = compute_centered_ranks(self.population)
        sigma = np.full(self.dim, self.settings.sigma)
        return {"sigma": sigma} | optimizers.create_state(self.dim, self.settings)

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        return self.sample_gaussian(rng, self.state["sigma"].copy())

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        sigma = self.state["sigma"]
        shaped = ranking.shape_fitness(self.settings.shaping, self._ranks)
        weights = (shaped - shaped.sum() / self.population) / self.population
        gradient = sigma * self.sum_noise(members, weights)
        optimizers.apply_gradient(self.state, self.settings, gradient)
        # The weights sum to 0, so Σ wε² is Σ w(ε² - 1).
        change = self.settings.sigma_learning_rate * self.sum_noise(members, weights, True)
        sigma[:] = clip_sigma(sigma * (1 + change.clip(-MAX_SIGMA_CHANGE, MAX_SIGMA_CHANGE)))
