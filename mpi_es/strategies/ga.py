"""A genetic algorithm: Gaussian mutation and truncation selection."""

import numpy as np

from mpi_es.arrays import State
from mpi_es.strategies.gaussian import FIXED_SIGMA_FRACTION, GaussianStrategy
from mpi_es.strategies.population import NoisePopulation, PerturbedPopulation
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.settings import StrategySettings, Values, count_elites, require_elite


class GA(GaussianStrategy):
    """Member 0 is the best genotype, unchanged. Every other is a mutant of a random parent."""

    name = "ga"
    sigma_fraction = FIXED_SIGMA_FRACTION
    updates_when_flat = True  # the parents drift across a plateau, while member 0 wins the tie

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        population = overrides.get("population", 64)
        elite = max(0.125, 1 / population)
        return {"population": population, "elite": elite}

    @classmethod
    def check_settings(cls, settings: StrategySettings) -> None:
        require_elite(settings.elite, settings.population, "members")

    @classmethod
    def memory(cls, dim: int, population: int, elite: float = 0.125) -> int:
        # There are three copies of the parents: the state's, the members' and the next ones.
        parent_count = max(1, count_elites(elite, population))
        return super().memory(dim, population) + 3 * 8 * dim * parent_count

    def create_state(self) -> State:
        self._parent_count = count_elites(self.settings.elite, self.population)
        self._sigma = np.full(self.dim, self.settings.sigma)
        self._signs = np.minimum(np.arange(self.population), 1.0)  # member 0 is not mutated
        return {"parents": np.tile(self.state["mean"], (self._parent_count, 1))}

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        offsets = self.noise.sample_offsets(rng, self.population)
        parents = rng.integers(self._parent_count, size=self.population)
        parents[0] = 0
        parent_points = self.state["parents"].copy()
        return PerturbedPopulation(
            self.noise, offsets, self._signs, self._sigma, parent_points, parents
        )

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        # Only members of finite fitness become parents; if there are too few, they repeat.
        valid_indices = ranking.order[: np.count_nonzero(ranking.finite)]
        selected = valid_indices[np.arange(self._parent_count) % len(valid_indices)]
        self.state["parents"][:] = members.build(selected)
        self.state["mean"][:] = self.state["parents"][0]
