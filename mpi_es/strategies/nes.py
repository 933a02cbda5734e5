"""Natural evolution strategies with a fixed sigma."""

from functools import lru_cache

from mpi_es.arrays import Floats, State
from mpi_es.strategies import optimizers
from mpi_es.strategies.gradient import GradientStrategy
from mpi_es.strategies.ranking import Ranking, compute_centered_ranks
from mpi_es.strategies.settings import StrategySettings, Values, compute_default_sigma

_get_centered_ranks = lru_cache(maxsize=1)(compute_centered_ranks)


class NES(GradientStrategy):
    """Ascends the estimate Σ εᵢF(μ + σεᵢ) / (nσ) of the smoothed fitness's gradient."""

    name = "nes"

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        sigma = overrides.get("sigma", compute_default_sigma(dim))
        defaults = {"population": 64, "sigma": sigma, "mirrored": True, "shaping": "ranks"}
        return defaults | optimizers.get_defaults(dim, overrides, "adam", sigma, sgd_rate=sigma**2)

    def create_state(self) -> State:
        # The plain form subtracts no baseline, so a flat generation has a gradient too.
        self.updates_when_flat = self.settings.shaping == "raw" and not self.mirrored
        return super().create_state()

    @staticmethod
    def compute_member_weights(
        settings: StrategySettings, ranking: Ranking
    ) -> tuple[Floats, float]:
        population = len(ranking.fitness)
        shaped = ranking.shape_fitness(settings.shaping, _get_centered_ranks(population))
        return shaped, population * settings.sigma
