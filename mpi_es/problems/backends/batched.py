"""The batched back end: a block of episodes in lockstep, with one forward pass per step."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import kernel
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import add_episode
from mpi_es.problems.backends.base import POLL_SECONDS, Poll, SteppedEpisode
from mpi_es.problems.backends.block_policies import BlockPolicy
from mpi_es.problems.metrics import MetricLayout
from mpi_es.problems.records import METRICS, RETURN, STEPS

# (index in the block, the buffers of its observation, action and record) -> the episode
StartEpisode = Callable[[int, Floats, Floats, Floats], SteppedEpisode]


class BlockEpisodes(Protocol):
    """Episodes that have started, with one row each. A record has a step count once it is final."""

    observations: Floats
    actions: Floats
    records: Floats

    def step(self, rows: Ints) -> bool:
        """Apply the `actions` of `rows`. Return whether one of their episodes has ended."""
        ...


def run_block(policy: BlockPolicy, episodes: BlockEpisodes, moments: Ints, poll: Poll) -> Floats:
    """Return the episodes' records."""
    records, next_poll_time = episodes.records, 0.0
    rows = np.arange(len(records))
    while len(rows):
        policy.compute_actions(episodes.observations, rows, episodes.actions)
        if episodes.step(rows):
            is_running = records[rows, STEPS] == 0
            rows = rows[is_running]
            policy.keep_rows(is_running)
        if (now := time.monotonic()) > next_poll_time:
            next_poll_time = now + POLL_SECONDS
            poll()
    _add_episodes(moments, policy.sums, records)
    return records


class SeparateEpisodes:
    """A block's episodes, each in its own environment instance."""

    def __init__(self, model: PolicyModel, layout: MetricLayout, count: int) -> None:
        self.observations = np.zeros((count, model.observation_size))
        self.actions = np.zeros((count, len(model.action_head)))
        self.records = np.zeros((count, METRICS + layout.size))
        self._episodes: list[SteppedEpisode] = []

    @contextmanager
    def start(self, start_episode: StartEpisode, poll: Poll) -> Iterator["SeparateEpisodes"]:
        with ExitStack() as stack:
            rows = zip(self.observations, self.actions, self.records, strict=True)
            for row, buffers in enumerate(rows):
                self._episodes.append(start_episode(row, *buffers))
                next(stack.enter_context(closing(self._episodes[-1])))
                poll()  # creating and resetting an environment can be slow
            yield self

    def step(self, rows: Ints) -> bool:
        episodes = self._episodes
        for row in rows.tolist():
            next(episodes[row], None)
        return bool(self.records[rows, STEPS].any())


@kernel
def _add_episodes(moments: Ints, sums: Floats, records: Floats) -> None:
    for row in range(len(records)):
        add_episode(moments, sums[row], int(records[row, STEPS]), records[row, RETURN])
