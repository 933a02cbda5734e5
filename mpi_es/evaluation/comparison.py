"""Compares two policies on paired episodes, until the difference is clear or negligible."""

import math

import numpy as np

from mpi_es.evaluation.series import EpisodeSeries, Procedure, extend_series
from mpi_es.scores import Estimate, EvaluatedPolicy, estimate_mean

STANDARD_ERRORS = 2.0  # a difference of this many standard errors is clear
NEGLIGIBLE_FRACTION = 0.01  # a difference below this fraction of the larger score is negligible
PRIOR_EPISODES = 2  # weight of the run's noise variance in the variance of a short series
# A noisy environment's standard deviation is assumed to be at least this fraction of the score,
# since a policy that sometimes fails usually has a low variance over its first episodes.
MIN_RELATIVE_DEVIATION = 0.1
MIN_EPISODES, MAX_EPISODES = 8, 128  # per policy


class Comparison:
    """Estimates `difference`, a candidate's score less the best policy's, and its `error`.

    Both start from the policies' existing estimates, which costs no episode.
    """

    def __init__(
        self, candidate: EpisodeSeries, best: EvaluatedPolicy, noise_variance: float
    ) -> None:
        self.candidate, self.best = candidate, EpisodeSeries(candidate.source, best)
        self.step_count, self._noise_variance = 0.0, noise_variance
        new, old = candidate.estimate, best.estimate
        # A member's single value could come from noise that the evaluations have not shown.
        is_objective = not candidate.source.problem.policy_model
        self._is_best_unverified = is_objective and not noise_variance and old.episode_count == 1
        # Returns that were truncated at different step counts are not comparable.
        self.is_best_outdated = bool(best.truncated_count) and (
            best.truncation_limit != candidate.source.truncation_limit
        )
        self._scale = max(abs(new.mean), abs(old.mean))
        if noise_variance and not is_objective:
            self._noise_variance = max(noise_variance, (MIN_RELATIVE_DEVIATION * self._scale) ** 2)
        self.difference, self.error = -math.inf if math.isnan(new.mean) else math.inf, 0.0
        if math.isfinite(new.mean - old.mean):
            self.difference = new.mean - old.mean
            self.error = math.hypot(self._get_error(new, 1), self._get_error(old, 1))

    @property
    def is_decided(self) -> bool:
        """Whether choosing by the sign of `difference` can lose a negligible amount at most."""
        return not STANDARD_ERRORS * self.error - abs(self.difference) > self._tolerance

    @property
    def is_candidate_ahead(self) -> bool:
        return self.difference >= 0

    @property
    def is_candidate_preferred(self) -> bool:
        """Whether the candidate wins. If undecided, it must lead by half a standard error."""
        return self.difference >= (0.0 if self.is_decided else self.error / 2)

    @property
    def is_best_clearly_better(self) -> bool:
        return -self.difference > max(STANDARD_ERRORS * self.error, self._tolerance)

    @property
    def contradicts_best(self) -> bool:
        """Whether repeated calls disagree with the single value that selected the best policy."""
        has_changed = self.best.estimate.mean != self.best.policy.estimate.mean
        return self._is_best_unverified and bool(len(self.best)) and has_changed

    def needs_episodes(self, step_budget: float) -> bool:
        needs_verification = self._is_best_unverified and self.difference < 0
        if (needs_verification or self.is_best_outdated) and not len(self.best):
            return True
        if self.is_decided:
            return False
        count = self._get_next_count()
        steps_per_episode = self.candidate.step_count / max(len(self.candidate), 1)
        cost = steps_per_episode * (2 * count - len(self.candidate) - len(self.best))
        return len(self.best) < MAX_EPISODES and self.step_count + cost <= step_budget

    def run_stage(self) -> Procedure[None]:
        candidate, best = self.candidate, self.best
        self.step_count -= candidate.step_count + best.step_count
        yield from extend_series(self._get_next_count(), candidate, best)
        self.step_count += candidate.step_count + best.step_count
        with np.errstate(invalid="ignore"):
            paired = estimate_mean(candidate.samples - best.samples)
        if math.isnan(candidate.estimate.mean + best.estimate.mean + paired.mean):
            is_valid = math.isfinite(candidate.estimate.mean)
            self.difference, self.error = math.inf if is_valid else -math.inf, 0.0
        else:
            self.difference, self.error = paired.mean, self._get_error(paired, 2)

    def run(self, step_budget: float) -> Procedure[None]:
        while self.needs_episodes(step_budget):
            yield from self.run_stage()

    @property
    def _tolerance(self) -> float:
        return NEGLIGIBLE_FRACTION * self._scale if math.isfinite(self._scale) else 0.0

    def _get_next_count(self) -> int:
        """Return the next stage's episode count, which doubles per stage."""
        needs_estimate = self._is_best_unverified or self.is_best_outdated
        if needs_estimate and not len(self.best):
            return len(self.candidate)
        return max(len(self.candidate), 2 * len(self.best), MIN_EPISODES)

    def _get_error(self, estimate: Estimate, policy_count: int) -> float:
        """Return the standard error, with a prior since few episodes often miss rare failures."""
        count = max(estimate.episode_count, 1)
        squares = 0.0 if math.isnan(estimate.variance) else estimate.variance * (count - 1)
        squares += PRIOR_EPISODES * policy_count * self._noise_variance
        return math.sqrt(squares / (count - 1 + PRIOR_EPISODES) / count)
