"""Scores and their standard errors, estimated from episode returns."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, State


class Estimate(NamedTuple):
    """Sample statistics of a policy's return."""

    mean: float = math.nan
    variance: float = math.nan  # NaN below two episodes
    episode_count: int = 0

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.variance / max(self.episode_count, 1))

    def compute_bound(self, standard_errors: float) -> float:
        """Return the mean plus this many standard errors, which count as 0 if unknown."""
        return self.mean + standard_errors * float(np.fmax(self.standard_error, 0))


class MetricEstimate(NamedTuple):
    mean: float = math.nan
    standard_error: float = math.nan
    first_value: float = math.nan  # of the first episode, which a resume can repeat


class EvaluatedPolicy(NamedTuple):
    arrays: State  # the parameters and the normaliser
    generation: int
    estimate: Estimate = Estimate()
    held_out_returns: Floats | None = None  # (tasks, episodes), if `estimate` comes from them
    truncated_count: int = 0
    early_end_fraction: float = math.nan  # of the held-out episodes
    truncation_limit: int = 0  # the step count of the truncated episodes; 0 if it is unknown
    metrics: Mapping[str, MetricEstimate] = {}  # never modified
    violation: float = 0.0  # of the constraints; 0 only if the policy is known to meet them

    def scale_scores(self, sign: float) -> "EvaluatedPolicy":
        """Return a copy whose scores are multiplied by `sign`, which `get_sign` gives."""
        returns = self.held_out_returns
        return self._replace(
            estimate=self.estimate._replace(mean=sign * self.estimate.mean),
            held_out_returns=None if returns is None else sign * returns,
        )


def estimate_mean(samples: Floats) -> Estimate:
    """Estimate the mean without NaN samples (skipped episodes). An infinite one makes it NaN."""
    values = samples[~np.isnan(samples)]
    count = len(values)
    if not count or not np.isfinite(values).all():
        return Estimate(episode_count=count)
    offsets = values - values[0]  # so that equal samples have a variance of exactly 0
    mean_offset = offsets.sum() / count
    deviations = offsets - mean_offset
    with np.errstate(over="ignore"):
        variance = float(deviations @ deviations) / (count - 1) if count > 1 else math.nan
    return Estimate(float(values[0] + mean_offset), variance, count)


def aggregate_tasks(task_values: Floats, aggregate: str) -> Floats:
    """Reduce the last axis to the tasks' mean, or to the worst task."""
    return task_values.min(axis=-1) if aggregate == "worst" else compute_mean(task_values)


def compute_mean(values: Floats) -> Floats:
    """Return the mean of the last axis. Infinities of both signs give NaN without a warning."""
    if values.shape[-1] == 1:
        return values[..., 0]
    with np.errstate(all="ignore"):
        return values.sum(axis=-1) / values.shape[-1]


def get_sign(minimize: bool) -> int:
    """Return the factor from a user's scores to the trainer's, which are always maximised."""
    return -1 if minimize else 1
