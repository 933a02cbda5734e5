"""The layout of an episode's record: one row of float64, so that ranks gather it in one call."""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

RETURN, STEPS, STATUS, DESCRIPTOR = range(4)  # the descriptor fills all remaining columns


class Status(IntEnum):
    COMPLETED = 0  # terminated, or reached the task's step limit or the batch's horizon
    DIVERGED = 1  # the simulation state became invalid
    TRUNCATED = 2  # reached MAX_EPISODE_STEPS in a task that has no step limit
    FAILED = 3  # raised, under `--on-error skip`; the return is NaN
    TIMED_OUT = 4  # exceeded `--episode-timeout`, under `--on-error skip`; the return is NaN


MAX_EPISODE_STEPS = 100_000


def is_skipped(records: np.ndarray) -> np.ndarray:
    """A mask of the episodes that `--on-error skip` left without a return."""
    return records[..., STATUS] >= int(Status.FAILED)


def compute_early_end_fraction(records: np.ndarray, step_limits: Sequence[int | None]) -> float:
    """Of the (tasks, episodes) records that were not skipped. NaN if no task has a step limit."""
    limits = np.array([limit or 0 for limit in step_limits])[:, None]
    is_early = (records[..., STEPS] < limits)[(limits > 0) & ~is_skipped(records)]
    return float(is_early.mean()) if is_early.size else math.nan


def count_truncated(records: np.ndarray) -> int:
    return int(np.count_nonzero(records[..., STATUS] == Status.TRUNCATED))
