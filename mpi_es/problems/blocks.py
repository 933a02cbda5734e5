"""Runs the episodes of low-rank members in blocks, with one environment instance per episode."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.errors import UserError
from mpi_es.problems.backends.base import Poll, SteppedEpisode
from mpi_es.problems.backends.batched import run_block
from mpi_es.problems.batch import Batch
from mpi_es.problems.environment import Environment


class BlockRunner:
    def __init__(self, environments: Sequence[Environment]) -> None:
        self._environments = environments
        self._copies: dict[tuple[int, int], Environment] = {}  # by row and environment index

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        """The range is one block."""
        indices = np.arange(start_index, stop_index)
        members, task_indices, _ = np.unravel_index(indices, batch.seeds.shape)
        seeds = batch.seeds.flat[start_index:stop_index].tolist()

        def start_episode(row: int, observation: Floats, action: Floats) -> SteppedEpisode:
            task = batch.tasks[task_indices[row]]
            if (key := (row, task.env_index)) not in self._copies:
                self._copies[key] = self._create_copy(self._environments[task.env_index], row)
            environment = self._copies[key]
            return environment.step_episode(task, seeds[row], batch.horizon, observation, action)

        model = self._environments[0].policy_model
        try:
            return run_block(model, batch, members, start_episode, moments, poll)
        except BaseException:  # it can leave state that `reset` does not clear
            with suppress(Exception):  # must not hide the original exception
                self.close()
            raise

    def _create_copy(self, original: Environment, row: int) -> Environment:
        environment = original.create_copy()
        if row and environment.env.unwrapped is original.env.unwrapped:
            raise UserError(
                f"{original.name} returned the same environment twice, and each episode of a block "
                "needs its own. Create a new one in each call, or use --block-size 1."
            )
        return environment

    def close(self) -> None:
        with ExitStack() as stack:  # closes the others even if one raises
            while self._copies:
                stack.callback(self._copies.popitem()[1].close)
