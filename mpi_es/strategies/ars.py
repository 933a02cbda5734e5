"""Augmented random search."""

import math
from functools import lru_cache

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.strategies import optimizers
from mpi_es.strategies.gradient import GradientStrategy
from mpi_es.strategies.ranking import Ranking, compute_truncation_weights
from mpi_es.strategies.settings import (
    StrategySettings,
    Values,
    compute_default_sigma,
    count_elites,
    require_elite,
)


class ARS(GradientStrategy):
    """Steps along the best mirrored pairs, scaled by the standard deviation of their fitnesses.

    g = Σ (Fₖ⁺ − Fₖ⁻) εₖ / (b σ_R), over the top b pairs.
    """

    name = "ars"
    mirrored = True

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        sigma = overrides.get("sigma", compute_default_sigma(dim))
        population = overrides.get("population", 32)
        defaults = {
            "population": population,
            "sigma": sigma,
            "elite": 0.5 if population > 2 else 1.0,
        }
        return defaults | optimizers.get_defaults(dim, overrides, "sgd", sigma, sgd_rate=sigma / 2)

    @classmethod
    def check_settings(cls, settings: StrategySettings) -> None:
        require_elite(settings.elite, settings.population // 2, "pairs")
        super().check_settings(settings)

    @staticmethod
    def compute_member_weights(
        settings: StrategySettings, ranking: Ranking
    ) -> tuple[Floats, float]:
        pairs = Ranking(np.maximum(ranking.fitness[::2], ranking.fitness[1::2]))
        # 1/b for both members of a top pair
        weights = pairs.assign_weights(_get_elite_weights(len(pairs.order), settings.elite))
        weights = weights.repeat(2)
        fitness = ranking.get_raw_fitness()
        fitness -= fitness[ranking.order[0]]  # so that equal values leave no rounding residue
        centered = fitness - weights @ fitness / 2
        deviation = math.sqrt(weights @ centered**2 / 2)
        return (weights * centered / deviation, 1.0) if deviation > 0 else (weights, 0.0)


@lru_cache(maxsize=1)
def _get_elite_weights(pair_count: int, elite: float) -> Floats:
    return compute_truncation_weights(pair_count, count_elites(elite, pair_count))
