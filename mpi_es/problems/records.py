"""An episode's record: a row of float64 in back ends and in MPI, and named columns elsewhere."""

import functools
import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

RETURN, STEPS, STATUS, METRICS = range(4)  # the metrics fill all remaining columns
Records = np.ndarray  # a structured array with the columns of `name_columns`
StepLimit = tuple[int, int]  # a horizon, and the status of an episode that reaches it


class Status(IntEnum):
    COMPLETED = 0  # terminated, or reached the task's step limit or the batch's horizon
    DIVERGED = 1  # the simulation state became invalid
    TRUNCATED = 2  # reached MAX_EPISODE_STEPS in a task that has no step limit
    FAILED = 3  # raised, under `--on-error skip`; the return is NaN
    TIMED_OUT = 4  # exceeded `--episode-timeout`, under `--on-error skip`; the return is NaN


MAX_EPISODE_STEPS = 100_000


def name_columns(rows: np.ndarray) -> Records:
    """Return a view of `rows` in which named columns replace the last axis."""
    return rows.view(_get_record_dtype(rows.shape[-1]))[..., 0]


@functools.cache
def _get_record_dtype(record_size: int) -> np.dtype:
    scalars = [(name, np.float64) for name in ("return", "steps", "status")]
    return np.dtype([*scalars, ("metrics", np.float64, (record_size - METRICS,))])


def is_skipped(records: Records) -> np.ndarray:
    """A mask of the episodes that `--on-error skip` left without a return."""
    return records["status"] >= int(Status.FAILED)


def compute_early_end_fraction(records: Records, step_limits: Sequence[int | None]) -> float:
    """Of the (tasks, episodes) records that were not skipped. NaN if no task has a step limit."""
    limits = np.array([limit or 0 for limit in step_limits])[:, None]
    is_early = (records["steps"] < limits)[(limits > 0) & ~is_skipped(records)]
    return float(is_early.mean()) if is_early.size else math.nan


def count_truncated(records: Records) -> int:
    return int(np.count_nonzero(records["status"] == Status.TRUNCATED))
