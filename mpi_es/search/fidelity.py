"""Selects the search's fidelity level: the cheapest at first, and a finer one after mismatches."""

import math

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.problems.fidelity import EXACT, FidelityLevel
from mpi_es.scores import estimate_mean

# These relative gaps between a policy's approximate and exact scores count as a mismatch.
TOLERANCE_AT_THRESHOLD = 0.02  # if only the approximate score reaches the threshold
UNDERESTIMATE_TOLERANCE = 0.5  # an approximate score that is too low is no sign of an exploit
STANDARD_ERRORS = 2  # on a fine level, a gap is more often chance than an exploit
MAX_MISMATCHES = 3  # this many consecutive mismatches in one direction refine the level
EPISODES_PER_MISMATCH = 8  # near the target, each such number of episodes counts as one more
NEAR_TARGET_FRACTION = 0.15


def get_near_target_score(target: float) -> float:
    return target - NEAR_TARGET_FRACTION * abs(target)


class FidelityController:
    def __init__(self, config: Config, problem: Problem) -> None:
        self._config = config
        levels = problem.fidelity_levels if config.cheap_substeps else (EXACT,)
        self._levels = {level.key: level for level in levels}
        self.state: State = {
            "level": np.zeros((), np.int64),
            "consecutive_mismatches": np.zeros((), np.int64),  # positive for overestimates
        }
        self.reset()

    @property
    def level(self) -> FidelityLevel:
        return self.get_level(int(self.state["level"]))

    @property
    def is_approximate(self) -> bool:
        return self.level != EXACT

    @property
    def has_mismatch(self) -> bool:
        return bool(self.state["consecutive_mismatches"])

    def get_level(self, key: int) -> FidelityLevel:
        """Return the level `key`, or EXACT if a resumed run's task no longer compiles."""
        return self._levels.get(key, EXACT)

    def reset(self) -> None:
        self._set_level(next(iter(self._levels)))

    def compare(
        self, approximate_samples: Floats, exact_samples: Floats, threshold: float | None
    ) -> None:
        """Compare paired returns at both levels, and refine after MAX_MISMATCHES mismatches."""
        direction = self._find_mismatch(approximate_samples, exact_samples, threshold)
        count = int(self.state["consecutive_mismatches"])
        count = count if count * direction > 0 else 0
        count += direction * self._count_mismatches(approximate_samples)
        self.state["consecutive_mismatches"][()] = count
        if abs(count) >= MAX_MISMATCHES:
            keys = list(self._levels)
            self._set_level(keys[keys.index(self.level.key) + 1])

    def leave_coarse_levels(self) -> None:
        """Move to the first level that is not coarse, since all coarse levels share one bias."""
        self._set_level(next(key for key, level in self._levels.items() if not level.is_coarse))

    def _count_mismatches(self, approximate_samples: Floats) -> int:
        """An early exploit often vanishes by itself, but one near the target delays the end."""
        target, score = self._config.target, estimate_mean(approximate_samples).mean
        is_near_target = target is not None and score >= get_near_target_score(target)
        return 1 + is_near_target * (len(approximate_samples) // EPISODES_PER_MISMATCH)

    def _find_mismatch(
        self, approximate_samples: Floats, exact_samples: Floats, threshold: float | None
    ) -> int:
        """Return 1 for an overestimate, -1 for an underestimate, and 0 if the scores agree."""
        approximate, exact = (estimate_mean(x).mean for x in (approximate_samples, exact_samples))
        if math.isnan(approximate) or math.isnan(exact):
            return -1
        scale = max(abs(approximate), abs(exact), abs(self._config.target or 0) / 4)
        is_overestimate = approximate > exact
        gap = scale * (self._config.cheap_tolerance if is_overestimate else UNDERESTIMATE_TOLERANCE)
        if threshold is not None and exact < threshold <= approximate:
            gap = min(gap, scale * TOLERANCE_AT_THRESHOLD)
        if not self.level.is_coarse:
            error = estimate_mean(approximate_samples - exact_samples).standard_error
            gap = float(np.fmax(gap, STANDARD_ERRORS * error))
        return 0 if abs(approximate - exact) <= gap else 1 if is_overestimate else -1

    def _set_level(self, key: int) -> None:
        self.state["level"][()], self.state["consecutive_mismatches"][()] = key, 0
