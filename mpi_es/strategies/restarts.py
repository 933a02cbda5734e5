"""When a search has stagnated, and the population of its next restart."""

import math

import numpy as np

from mpi_es.arrays import State
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.settings import MAX_POPULATION
from mpi_es.strategies.space import SearchSpace

MAX_DOUBLINGS = 9
RELATIVE_TOLERANCE = 1e-12  # a smaller relative range of fitness is rounding error
GAP_FRACTION = 3e-3  # a range of fitness below this fraction of the gap to the best is stagnant
MAX_STAGNANT_WINDOWS = 8


def compute_population(initial_population: int, restart_count: int) -> int:
    max_doublings = int(math.log2(MAX_POPULATION / initial_population))
    return initial_population << min(restart_count, MAX_DOUBLINGS, max_doublings)


class ProgressMonitor:
    """Summarizes each generation's best fitness over consecutive windows of generations.

    Unless the search has `restarts`, only a constant best fitness counts as stagnation: noise or a
    plateau must not end the run.
    """

    def __init__(self, space: SearchSpace, population: int, has_restarts: bool) -> None:
        self._has_restarts = has_restarts
        self._window_length = 10 + 3 * space.dim // population
        # With integers alone, the best fitness is constant between two successful mutations.
        self._stops_after_one_window = has_restarts and not space.is_integer.all()
        self.state: State = {
            "progress/window": np.zeros(4),  # generation count, minimum, maximum, sum
            "progress/best_window_sum": np.array(-np.inf),
            "progress/stagnant_windows": np.zeros((), np.int64),
        }

    @property
    def has_stagnated(self) -> bool:
        return int(self.state["progress/stagnant_windows"]) >= MAX_STAGNANT_WINDOWS

    def update(self, ranking: Ranking, best_fitness: float | None) -> None:
        """Record a generation. `best_fitness` is the best of all generations and restarts.

        It is None if the fitness function changes. Then only a constant best fitness is stagnant.
        """
        if ranking.flat and not self._has_restarts:
            return
        fitness, window = ranking.best, self.state["progress/window"]
        count, low, high, total = window.tolist() if window[0] else (0, fitness, fitness, 0.0)
        low, high, total = min(low, fitness), max(high, fitness), total + fitness
        window[:] = (count + 1) % self._window_length, low, high, total
        if window[0]:
            return
        best_total = self.state["progress/best_window_sum"]
        stagnant_windows = self.state["progress/stagnant_windows"]
        gap = 0.0 if best_fitness is None else best_fitness - high
        tolerance = max(RELATIVE_TOLERANCE * abs(high), GAP_FRACTION * gap)
        if self._stops_after_one_window and high - low <= tolerance:
            stagnant_windows[()] = MAX_STAGNANT_WINDOWS
        elif total > best_total:
            best_total[()], stagnant_windows[()] = total, 0
        elif (self._has_restarts and best_fitness is not None) or high - low <= tolerance:
            stagnant_windows += 1
