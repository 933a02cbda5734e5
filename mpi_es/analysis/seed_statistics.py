"""Robust statistics of runs that differ only in seed.

Each function imports `scipy.stats` itself, so that `info` on one run avoids that slow import.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.analysis.summary import Summary
from mpi_es.arrays import Floats
from mpi_es.scores import get_sign

RESAMPLE_COUNT = 2000
MAX_VALUES_PER_BATCH = 200_000  # bounds the memory for thousands of seeds
INTERVAL_QUANTILES = (0.025, 0.975)


class SeedStatistics(NamedTuple):
    seed_count: int
    finished_count: int
    success_count: int | None  # None without a target
    median: float
    interquartile_mean: float
    interval: tuple[float, float]  # of the interquartile mean


def select_distinct_seeds(runs: Sequence[Summary]) -> list[Summary]:
    """Return one run per seed. Of several runs with the same seed, only the longest counts."""
    by_length = sorted(runs, key=lambda run: run["generations"])
    by_seed = {run["config"]["seed"]: run for run in by_length}
    return [by_seed[seed] for seed in sorted(by_seed)]


def collect_scores(runs: Sequence[Summary]) -> Floats:
    """Return the scores. A missing one is the worst, as dropping it would favor failures."""
    scores = np.array([run["score"] for run in runs], float)
    scores[~np.isfinite(scores)] = -np.inf * get_sign(runs[0]["config"].get("minimize", False))
    return scores


def summarize_seeds(runs: Sequence[Summary]) -> SeedStatistics:
    runs = select_distinct_seeds(runs)
    scores = collect_scores(runs)
    success_count = sum(run["stop_reason"] == "target" for run in runs)
    with np.errstate(all="ignore"):
        return SeedStatistics(
            len(runs),
            sum(run["status"] == "finished" for run in runs),
            None if runs[0]["config"].get("target") is None else success_count,
            float(np.median(scores)),
            float(compute_interquartile_mean(scores)),
            compute_bootstrap_interval(scores),
        )


def compute_interquartile_mean(scores: Floats, axis: int = -1) -> Floats:
    """Return the mean of `axis`, without its lowest and highest ⌊n/4⌋ values."""
    if scores.shape[axis] == 1:  # a table of runs with distinct settings then needs no SciPy
        return scores.squeeze(axis)
    from scipy import stats

    return stats.trim_mean(scores, 0.25, axis=axis)


def compute_improvement_probability(scores: Floats, other: Floats, axis: int = -1) -> Floats:
    """Return the fraction of pairs in which `scores` exceeds `other`. A tie counts as half."""
    from scipy import stats

    test = stats.mannwhitneyu(scores, other, axis=axis, method="asymptotic")
    return test.statistic / (scores.shape[axis] * other.shape[axis])


def compute_bootstrap_interval(
    *samples: Floats, statistic: Callable[..., Floats] = compute_interquartile_mean
) -> tuple[float, float]:
    """Return a percentile bootstrap interval of `statistic`, for any order within each sample."""
    if min(map(len, samples)) < 2:  # SciPy rejects a sample of one value
        return (float(statistic(*samples)),) * 2
    from scipy import stats

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about SciPy's own interval
        result = stats.bootstrap(
            [np.sort(sample) for sample in samples],
            statistic,
            n_resamples=RESAMPLE_COUNT,
            batch=1 + MAX_VALUES_PER_BATCH // sum(map(len, samples)),
            method="percentile",
            rng=0,
        )
    # SciPy's interval interpolates, which gives NaN next to an infinite value.
    low, high = np.quantile(
        result.bootstrap_distribution, INTERVAL_QUANTILES, method="inverted_cdf"
    )
    return float(low), float(high)
