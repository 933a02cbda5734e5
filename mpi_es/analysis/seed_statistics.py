"""Robust statistics of runs that differ only in seed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.analysis.summary import Summary
from mpi_es.arrays import Floats
from mpi_es.scores import get_sign

RESAMPLE_COUNT = 2000
RESAMPLES_PER_BLOCK = 200  # bounds the memory for thousands of seeds
INTERVAL_QUANTILES = (0.025, 0.975)


class SeedStatistics(NamedTuple):
    seed_count: int
    finished_count: int
    success_count: int | None  # None without a target
    median: float
    interquartile_mean: float
    interval: tuple[float, float]  # of the interquartile mean


def summarize_seeds(runs: Sequence[Summary]) -> SeedStatistics:
    """Summarize the seeds. Of several runs with the same seed, only the longest counts."""
    by_length = sorted(runs, key=lambda run: run["generations"])
    runs = list({run["config"]["seed"]: run for run in by_length}.values())
    config, scores = runs[0]["config"], np.array([run["score"] for run in runs], float)
    # Dropping the seeds that have no score would favor settings that fail.
    scores[~np.isfinite(scores)] = -np.inf * get_sign(config.get("minimize", False))
    success_count = sum(run["stop_reason"] == "target" for run in runs)
    with np.errstate(all="ignore"):
        return SeedStatistics(
            len(runs),
            sum(run["status"] == "finished" for run in runs),
            None if config.get("target") is None else success_count,
            float(np.median(scores)),
            float(compute_interquartile_mean(scores)),
            compute_bootstrap_interval(scores),
        )


def compute_interquartile_mean(scores: Floats) -> Floats:
    """Return the mean of the last axis, without its lowest and highest ⌊n/4⌋ values."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def compute_bootstrap_interval(scores: Floats) -> tuple[float, float]:
    """Return a bootstrap interval of the interquartile mean, for any order of `scores`."""
    rng, scores = np.random.default_rng(0), np.sort(scores)
    means = [
        compute_interquartile_mean(rng.choice(scores, (RESAMPLES_PER_BLOCK, len(scores))))
        for _ in range(RESAMPLE_COUNT // RESAMPLES_PER_BLOCK)
    ]
    # Interpolation would give NaN next to an infinite value.
    low, high = np.quantile(means, INTERVAL_QUANTILES, method="inverted_cdf")
    return float(low), float(high)
