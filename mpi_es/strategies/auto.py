"""The update rule of `--algo auto`. Its calibration and its scheduler are separate."""

import math

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies.gaussian import FIXED_SIGMA_FRACTION, GaussianStrategy
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.preconditioner import PreconditionedPopulation, Preconditioner
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.settings import MAX_POPULATION, Values

MIN_DEFAULT_POPULATION = 16
STEP_EXPONENT = 0.25  # a step's length grows as this power of the population
MAX_DOUBLINGS = 10
SIGMA_DECAY = 0.75  # per doubling of the population
ANNEALING_FACTOR = 0.7
FLAT_SIGMA_GROWTH = 1.2  # per generation in which every member has the same fitness


class Auto(GaussianStrategy):
    """Steps along Σ dₖεₖ / ‖d‖, where dₖ is the difference of a pair's squared fitness ranks.

    The step's length does not depend on the fitness's scale. Its noise falls as the population
    grows, which anneals the search without a budget.
    """

    name = "auto"
    mirrored = True
    updates_when_flat = True
    members_per_seed = 8
    _centers_groups = True
    sigma_fraction = FIXED_SIGMA_FRACTION
    preconditioner: Preconditioner | None = None  # set before `ask`, for that generation

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        schedules = {"doubling_after": 0, "whiten_after": 0}
        return {"population": MIN_DEFAULT_POPULATION, "sigma_range": 1.0, **schedules}

    def get_variances(self) -> float:
        return float(self.state["sigma"]) ** 2

    def create_state(self) -> State:
        return {"sigma": np.array(self.settings.sigma)}

    def load_state(self, saved: State) -> None:
        super().load_state(saved)
        self._resize_population()

    def tell(self, fitness: Floats) -> None:  # type: ignore[override]
        super().tell(fitness)
        population = self.population
        self._resize_population()
        if self.population > population:
            self.state["sigma"] *= SIGMA_DECAY

    def anneal(self) -> None:
        """Lower sigma, to no less than its scheduled value divided by `sigma_range`."""
        min_sigma = self._get_scheduled_sigma() / self.settings.sigma_range
        self.state["sigma"][()] = max(ANNEALING_FACTOR * float(self.state["sigma"]), min_sigma)

    def sample(self, rng: np.random.Generator) -> NoisePopulation:
        members = self.sample_gaussian(rng, np.full(self.dim, float(self.state["sigma"])))
        if self.preconditioner is None:
            return members
        return PreconditionedPopulation(members, self.state["mean"], self.preconditioner)

    def update(self, members: NoisePopulation, ranking: Ranking) -> None:
        sigma, settings = float(self.state["sigma"]), self.settings
        ranks = np.linspace(1, 0, self.population)
        weights = ranking.assign_weights(ranks * ranks)
        differences = weights[::2] - weights[1::2]
        if norm := math.sqrt(differences @ differences * len(differences)):
            # A larger initial population takes longer steps. Later growth reduces the noise.
            rate = (settings.population / MIN_DEFAULT_POPULATION) ** STEP_EXPONENT
            rate *= min(sigma / self._get_scheduled_sigma(), 1)  # after `anneal`
            step = rate * sigma / norm * self.sum_noise(members, weights)
            if self.preconditioner:
                self.preconditioner.transform_vector(step)
            self.state["mean"] += step
        else:
            max_sigma = settings.sigma * settings.sigma_range
            self.state["sigma"][()] = min(FLAT_SIGMA_GROWTH * sigma, max_sigma)

    def _get_scheduled_sigma(self) -> float:
        doubling_count = math.log2(self.population / self.settings.population)
        return self.settings.sigma * SIGMA_DECAY**doubling_count

    def _resize_population(self) -> None:
        if interval := self.settings.doubling_after:
            doubling_count = count_doublings(int(self.state["generation"]), interval)
            size = self.settings.population << min(doubling_count, MAX_DOUBLINGS)
            self.population = min(size, MAX_POPULATION)


def count_doublings(generation: int, interval: int) -> int:
    """Return how many of `interval`, 3 × `interval`, 7 × `interval`... `generation` has reached."""
    return (1 + generation // interval).bit_length() - 1
