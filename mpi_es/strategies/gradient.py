"""Strategies that follow a weighted sum of their perturbations, with a fixed scalar sigma."""

from abc import abstractmethod

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies import optimizers
from mpi_es.strategies.gaussian import FIXED_SIGMA_FRACTION, GaussianStrategy
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.settings import StrategySettings


class GradientStrategy(GaussianStrategy):
    """A strategy whose weights depend only on fitness, so it also supports low-rank noise."""

    sigma_fraction = FIXED_SIGMA_FRACTION

    @staticmethod
    @abstractmethod
    def compute_member_weights(
        settings: StrategySettings, ranking: Ranking
    ) -> tuple[Floats, float]:
        """Return the wᵢ and d of the gradient estimate Σ wᵢεᵢ / d. A d of 0 skips the update."""

    @classmethod
    def check_settings(cls, settings: StrategySettings) -> None:
        optimizers.check_settings(settings)

    def create_state(self) -> State:
        self._sigma = np.full(self.dim, self.settings.sigma)
        return optimizers.create_state(self.dim, self.settings)

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        return self.sample_gaussian(rng, self._sigma)

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        weights, divisor = self.compute_member_weights(self.settings, ranking)
        if divisor:
            gradient = self.sum_noise(members, weights) / divisor
            optimizers.apply_gradient(self.state, self.settings, gradient)
