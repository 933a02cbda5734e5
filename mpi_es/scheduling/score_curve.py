"""A search's true score as a function of its cost, by which searches are compared."""

import math

import numpy as np

from mpi_es.arrays import Floats, State, increment
from mpi_es.scores import Estimate, estimate_mean

RUNGS_PER_DOUBLING = 2  # a rung is a cost at which every search is scored
MAX_EPISODES = 32
PRECISION = 0.03  # the standard error that suffices, as a fraction of the search's total gain
STALL_THRESHOLD = 0.1  # a search has stalled if its recent gain is a smaller part of its total
PROMISING_MARGIN = 0.25  # a candidate's lead at equal cost, relative to the leader's total gain


class ScoreCurve:
    """The returns of a search's mean at each rung. Episode i always has the same seed."""

    def __init__(self, initial_score: np.ndarray, min_generations: int) -> None:
        """`initial_score` is a 0-d array, which the scheduler sets after the first evaluation."""
        self._initial_score, self._min_generations = initial_score, min_generations
        self.state: State = {
            "cost": np.zeros(()),  # in steps of exact physics
            "episode_length": np.zeros(()),  # the mean at the last rung
            "samples": np.empty((0, MAX_EPISODES)),  # one row per rung, padded with NaN
            "ages": np.empty(0, np.int64),  # the search's generations at each rung
        }

    def __len__(self) -> int:
        return len(self.state["ages"])

    @property
    def cost(self) -> float:
        return float(self.state["cost"])

    @property
    def episode_length(self) -> float:
        return float(self.state["episode_length"])

    @property
    def has_stalled(self) -> bool:
        return self.compute_relative_gain(standard_errors=1) < STALL_THRESHOLD

    def load_state(self, saved: State) -> None:
        self.state |= {name: np.array(saved[name]) for name in self.state.keys() & saved.keys()}

    def add_cost(self, cost: float) -> None:
        increment(self.state["cost"], cost)

    def add_samples(self, samples: Floats, rung_count: int, age: int, length: float) -> None:
        """Extend the curve to `rung_count` rungs, since one generation can pass several."""
        state, rows = self.state, np.full((rung_count - len(self), MAX_EPISODES), np.nan)
        rows[:, : len(samples)] = samples
        state["samples"] = np.concatenate((state["samples"], rows))
        state["ages"] = np.append(state["ages"], [age] * len(rows))
        state["episode_length"][()] = length

    def get_score(self, rung: int = -1) -> float:
        """Return -inf if the curve is empty, or the rung has no valid score."""
        score = estimate_mean(self.state["samples"][rung]).mean if len(self) else math.nan
        return -math.inf if math.isnan(score) else score

    def compare(self, other: "ScoreCurve", rung: int = -1, other_rung: int = -1) -> Estimate:
        """Estimate this curve's score less the other's, from paired episodes."""
        scores = self.get_score(rung), other.get_score(other_rung)
        if -math.inf in scores:
            return Estimate(0.0 if scores[0] == scores[1] else scores[0] - scores[1])
        return estimate_mean(self.state["samples"][rung] - other.state["samples"][other_rung])

    def compare_at_equal_cost(self, other: "ScoreCurve") -> Estimate:
        """Compare at the highest rung that both curves have reached."""
        rung = min(len(self), len(other)) - 1
        return self.compare(other, rung, rung) if rung >= 0 else Estimate(0.0)

    def is_promising(self, leading: "ScoreCurve") -> bool:
        """Return whether this search is younger than the leading one, and clearly ahead of it."""
        if len(self) >= len(leading) or not self.exceeds_initial_score(leading, len(self) - 1):
            return False
        margin = PROMISING_MARGIN * leading.compute_total_gain()
        return self.compare_at_equal_cost(leading).compute_bound(-1) > margin

    def exceeds_initial_score(self, leading: "ScoreCurve", leading_rung: int = -1) -> bool:
        """Return False if this score is the higher one only because the leading score has fallen.

        A robot that has begun to walk scores less than one that still stands, but will score more.
        """
        loss = float(self._initial_score) - leading.get_score(leading_rung)
        return (
            not self.get_score() - float(self._initial_score) <= STALL_THRESHOLD * loss < math.inf
        )

    def compute_relative_gain(self, standard_errors: float = 0, ignores_age: bool = False) -> float:
        """Return the recent gain as a fraction of the total gain, from 0 to 1.

        It covers the last doubling of the cost, and at least `min_generations`. A younger search
        gets 1, unless this `ignores_age`. `standard_errors` of the gain are added to it.
        """
        ages, min_generations = self.state["ages"], 0 if ignores_age else self._min_generations
        rungs = np.flatnonzero(ages[:-RUNGS_PER_DOUBLING] <= ages[-1:] - min_generations)
        if not len(rungs):
            return 1.0
        gain = self.compare(self, -1, rungs[-1]).compute_bound(standard_errors)
        return gain / total if 0 < gain < (total := self.compute_total_gain()) else float(gain > 0)

    def count_needed_episodes(self) -> float:
        """Return the episodes for a precise score, judged by the variance at the last two rungs."""
        variance = np.nanmax([0, *(estimate_mean(x).variance for x in self.state["samples"][-2:])])
        with np.errstate(all="ignore"):
            count = variance / np.square(PRECISION * self.compute_total_gain())
        return float(np.fmin(count, MAX_EPISODES))

    def compute_total_gain(self) -> float:
        """Return the gain since the lowest score, as a heuristic may lower the score at first."""
        scores = [float(self._initial_score), *map(self.get_score, range(len(self)))]
        return max(self.get_score() - min(filter(math.isfinite, scores), default=0), 0)


def get_rung_cost(rung: int, first_cost: float) -> float:
    return first_cost * 2 ** (rung / RUNGS_PER_DOUBLING)


def count_rungs(cost: float, first_cost: float) -> int:
    """Return the number of rungs that a search of this `cost` has reached."""
    if not 0 < first_cost <= cost:
        return 0
    return 1 + int(RUNGS_PER_DOUBLING * math.log2(cost / first_cost))
