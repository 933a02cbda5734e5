"""Verifies that a policy meets the constraints, and compares policies by that before their scores.

Selection favors the policies whose violation the noise hides. So a policy counts as feasible only
once its mean excess is below 0 by several standard errors.
"""

import math
import sys

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.evaluation.comparison import Comparison
from mpi_es.evaluation.series import EpisodeSeries, Procedure, extend_series
from mpi_es.scores import EvaluatedPolicy
from mpi_es.search.constraints import MIN_VERIFICATION_EPISODES, Constraints

# The margin of a full verification, and the limit of the larger margins of its earlier stages.
STANDARD_ERRORS, MAX_STANDARD_ERRORS = 2.0, 5.0
CLEAR_STANDARD_ERRORS = 3.0


class Verification:
    """A sequential test of one policy's feasibility, whose stages double the episodes."""

    def __init__(
        self, series: EpisodeSeries, constraints: Constraints, max_episodes: int, is_noisy: bool
    ) -> None:
        """Unless the problem `is_noisy`, equal episodes are taken to be deterministic."""
        self._is_noisy = is_noisy
        self._series, self._constraints, self._max_episodes = series, constraints, max_episodes
        self.step_count = 0.0
        self.update()

    def update(self) -> None:
        """Set the series's `violation` from its episodes so far: 0 only if it is verified."""
        series, count = self._series, max(self._series.estimate.episode_count, 1)
        excess, deviation = self._constraints.estimate_excess(series.records)
        is_noisy = self._is_noisy or series.estimate.variance != 0 or bool((deviation > 0).any())
        is_complete = not is_noisy or len(series) >= self._max_episodes
        errors, standard_errors = deviation / math.sqrt(count), STANDARD_ERRORS
        margins = STANDARD_ERRORS * deviation / math.sqrt(max(self._max_episodes, count))
        could_pass = (excess - errors + margins <= 0).all()
        bound = excess + STANDARD_ERRORS * errors
        if not is_complete:  # O'Brien and Fleming's boundary, which makes an early pass harder
            standard_errors *= math.sqrt(self._max_episodes / count)
            errors = np.maximum(errors, self._find_counts() / count)
        is_verified = (is_complete or count >= MIN_VERIFICATION_EPISODES) and (
            excess + min(standard_errors, MAX_STANDARD_ERRORS) * errors <= 0
        ).all()
        violation = float(self._constraints.compute_violation(bound))
        series.violation = 0.0 if is_verified else max(violation, sys.float_info.min)
        self.is_undecided = bool(could_pass) and not (is_verified or is_complete)

    def run_stage(self) -> Procedure[None]:
        series, initial_cost = self._series, self._series.step_count
        yield from extend_series(min(2 * len(series), self._max_episodes), series)
        self.step_count += series.step_count - initial_cost
        self.update()

    def run(self) -> Procedure[None]:
        while self.is_undecided:
            yield from self.run_stage()

    def _find_counts(self) -> Floats:
        """Return a mask of the metrics that count events, as a sample may miss all rare ones."""
        values = self._series.records["metrics"][..., self._constraints.columns]
        return ~(np.abs(values - np.round(values)) > 0).any(axis=(0, 1))


def extend_until_clear(
    series: EpisodeSeries, constraints: Constraints, verification_episodes: int
) -> Procedure[None]:
    """Add held-out episodes while noise could change the verdict, and set `series.violation`."""
    max_episodes = 2 * verification_episodes
    while True:
        series.violation = constraints.measure_violation(series.records)
        excess, deviation = constraints.estimate_excess(series.records)
        margins = CLEAR_STANDARD_ERRORS * deviation / math.sqrt(len(series))
        is_clear = (excess + margins <= 0).all() or not (excess - margins <= 0).all()
        if is_clear or len(series) >= max_episodes:
            return
        yield from extend_series(min(2 * len(series), max_episodes), series)


def is_better(score: float, violation: float, other_score: float, other_violation: float) -> bool:
    """Compare exact values. A NaN `other_score` means that there is no other policy yet."""
    if violation == other_violation or math.isnan(other_score):
        return not score <= other_score
    return violation < other_violation


class ConstrainedComparison(Comparison):
    """The lower violation wins, and between equal ones the higher score.

    Scores are compared first, because only a candidate that would win needs a verification.
    """

    def __init__(
        self,
        candidate: EpisodeSeries,
        best: EvaluatedPolicy,
        noise_variance: float,
        verification: Verification,
        may_verify: bool,
    ) -> None:
        super().__init__(candidate, best, noise_variance)
        self.verification, self._may_verify = verification, may_verify
        self._compares_scores = True  # in the stage that `needs_episodes` has last asked for

    @property
    def is_candidate_ahead(self) -> bool:
        return self._is_less_violating if self._differs else super().is_candidate_ahead

    @property
    def is_candidate_preferred(self) -> bool:
        return self._is_less_violating if self._differs else super().is_candidate_preferred

    @property
    def is_best_clearly_better(self) -> bool:
        return not self._is_less_violating if self._differs else super().is_best_clearly_better

    def needs_episodes(self, step_budget: float) -> bool:
        verification, is_best_feasible = self.verification, not self.best.violation
        if self._may_verify and verification.is_undecided:
            self._compares_scores = is_best_feasible and not (len(self.best) or self.is_decided)
            return self._compares_scores or not is_best_feasible or super().is_candidate_ahead
        self._compares_scores = True
        if self._differs:
            return False
        if verification.step_count:  # it has refined only the candidate's score
            return len(self.best) < len(self.candidate)
        return super().needs_episodes(step_budget)

    def run_stage(self) -> Procedure[None]:
        if self._compares_scores:
            yield from super().run_stage()
            self.verification.update()
        else:
            yield from self.verification.run_stage()

    @property
    def _differs(self) -> bool:
        return self.candidate.violation != self.best.violation

    @property
    def _is_less_violating(self) -> bool:
        """A policy without a valid score loses, whatever its violation."""
        if math.isinf(self.difference):
            return self.difference > 0
        return self.candidate.violation < self.best.violation
