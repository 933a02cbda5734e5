"""Tests whether a policy has reached the target, with a bounded false positive rate per run."""

import math
from statistics import NormalDist

from mpi_es.config.schema import Config
from mpi_es.evaluation.series import EpisodeSeries, Procedure, extend_series

FALSE_CLAIM_RATE = 0.015  # attempt k may be wrong with probability FALSE_CLAIM_RATE / (k(k + 1))
ATTEMPTS_PER_EXTENSION = 16  # this many failed attempts add `confirm_episodes` once more
MAX_EXTENSIONS = 15
MAX_SKIPPED_FRACTION = 0.1  # more errors or timeouts than this could be the policy's own failures


def confirm_target(series: EpisodeSeries, config: Config, failed_attempts: int) -> Procedure[float]:
    """Add episodes in doubling stages. Return a lower bound of the score, or -inf on failure.

    A run near its target makes many attempts, so each is longer and stricter than the last.
    """
    assert config.target is not None
    total_count = len(series) + count_confirmation_episodes(config, failed_attempts)
    attempt = failed_attempts + 1
    z = -NormalDist().inv_cdf(FALSE_CLAIM_RATE / (attempt * (attempt + 1)))
    while True:
        if series.skipped_count > MAX_SKIPPED_FRACTION * max(total_count, len(series)):
            return -math.inf
        count = len(series)
        if count >= total_count:
            valid_count = series.estimate.episode_count
            lower_bound = _compute_bound(series, _convert_to_t(z, valid_count), valid_count, config)
            if lower_bound >= config.target:
                return lower_bound
        # Fail early, unless the current mean and variance would pass with all episodes.
        if not _compute_bound(series, z, total_count, config) >= config.target:
            return -math.inf
        yield from extend_series(
            min(2 * count, total_count) if count < total_count else 2 * count, series
        )


def count_confirmation_episodes(config: Config, failed_attempts: int) -> int:
    extensions = min(failed_attempts / ATTEMPTS_PER_EXTENSION, MAX_EXTENSIONS)
    return int(config.confirm_episodes * (1 + extensions))


def _compute_bound(series: EpisodeSeries, quantile: float, count: int, config: Config) -> float:
    """Return a lower bound of the score that allows for the final score's own standard error."""
    mean, variance, _ = series.estimate
    standard_errors = max(quantile - math.sqrt(count / config.final_episodes), 1.0)
    return mean - standard_errors * math.sqrt(variance / count) if variance > 0 else mean


def _convert_to_t(z: float, episode_count: int) -> float:
    """Return an upper bound on the Student's t quantile that matches the normal quantile `z`."""
    degrees = max(episode_count - 1, 1)
    return math.sqrt(degrees * math.expm1(z * z / (degrees - 0.5)))
