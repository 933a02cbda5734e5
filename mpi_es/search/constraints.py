"""A run's constraints, as functions of episode records."""

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.config.metric_values import parse_constraint
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.problems.records import Records, is_skipped
from mpi_es.scores import compute_mean

# A noisy policy's feasibility is verified on up to this fraction of the search's episode count.
VERIFICATION_FRACTION = 0.05
MIN_VERIFICATION_EPISODES, MAX_VERIFICATION_EPISODES = 32, 4096


class Constraints:
    """One entry per limited column. An *excess* is the amount by which a value passes its limit."""

    def __init__(self, config: Config, problem: Problem) -> None:
        layout, self._aggregate = problem.metric_layout, config.aggregate
        entries = [
            (column, constraint.sign, constraint.limit)
            for constraint in map(parse_constraint, config.constraints)
            for column in layout.find_columns(constraint.metric)
        ]
        columns, self._signs, self._limits = np.reshape(entries, (-1, 3)).T
        self.columns = columns.astype(np.intp)
        self._names = [layout.names[column] for column in self.columns]
        self._scales = np.where(self._limits == 0, 1.0, np.abs(self._limits))

    def __len__(self) -> int:
        return len(self.columns)

    def compute_member_excess(self, records: Records) -> Floats:
        """Return (members, constraints) means of (members, tasks, episodes) records."""
        excess = self._compute_excess(records)
        if excess.shape[1:3] == (1, 1):
            return excess[:, 0, 0]
        with np.errstate(all="ignore"):
            by_task = excess.mean(axis=2)
            return by_task.max(axis=1) if self._aggregate == "worst" else by_task.mean(axis=1)

    def compute_samples(self, records: Records) -> Floats:
        """Return one policy's (seeds, constraints) excess, without the seeds that were skipped."""
        excess = self._compute_excess(records)[:, ~is_skipped(records).any(axis=0)]
        with np.errstate(all="ignore"):
            if self._aggregate != "worst":
                return excess.mean(axis=0)
            worst_tasks = excess.sum(axis=1).argmax(axis=0)
        return excess[worst_tasks, :, np.arange(len(self))].T

    def estimate_excess(self, records: Records) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of one policy's excess."""
        samples = self.compute_samples(records)
        if not len(samples):
            return np.full(len(self), np.nan), np.zeros(len(self))
        with np.errstate(all="ignore"):
            offsets = samples - samples[0]  # so that equal samples have a deviation of exactly 0
            deviation = offsets.std(axis=0, ddof=min(len(samples) - 1, 1))
            return samples[0] + offsets.mean(axis=0), deviation

    def compute_violation(self, excess: Floats) -> Floats:
        """Sum the last axis's positive entries, as fractions of their limits. NaN is infinite."""
        violation = (np.maximum(excess, 0) / self._scales).sum(axis=-1)
        return np.where(np.isnan(violation), np.inf, violation)

    def measure_violation(self, records: Records) -> float:
        """Return the violation of one policy's mean metrics, which is 0 if they meet all limits."""
        return float(self.compute_violation(self.estimate_excess(records)[0])) if self else 0.0

    def select_least_violating(self, records: Records) -> tuple[Floats, float]:
        """Return one task's member scores, as -inf unless the violation is the least, and that."""
        scores = compute_mean(records["return"][:, 0])
        is_valid, excess = np.isfinite(scores), self.compute_member_excess(records)
        violations = np.where(is_valid, self.compute_violation(excess), np.inf)
        violation = float(violations.min())
        return np.where(is_valid & (violations == violation), scores, -np.inf), violation

    def describe_violations(self, records: Records) -> list[str]:
        excess = self.estimate_excess(records)[0]
        values = self._limits + self._signs * excess
        return [
            f"{self._names[i]} is {values[i]:.6g}, with a limit of {self._limits[i]:g}"
            for i in np.flatnonzero(~(excess <= 0))
        ]

    def _compute_excess(self, records: Records) -> Floats:
        return self._signs * (records["metrics"][..., self.columns] - self._limits)


def count_verification_episodes(search_episode_count: float) -> int:
    count = int(VERIFICATION_FRACTION * search_episode_count)
    return min(max(count, MIN_VERIFICATION_EPISODES), MAX_VERIFICATION_EPISODES)
