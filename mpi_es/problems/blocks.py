"""Runs the episodes of low-rank members in blocks, with one environment instance per episode."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np

from mpi_es.arrays import Float32s, Floats, Ints, Perturbation, Shapes, create_zero_perturbations
from mpi_es.errors import UserError
from mpi_es.problems.backends.base import Poll, SteppedEpisode
from mpi_es.problems.backends.batched import SeparateEpisodes, run_block
from mpi_es.problems.backends.block_policies import create_block_policy
from mpi_es.problems.batch import Batch
from mpi_es.problems.environment import Environment


@dataclass
class IdenticalMembers:
    """One policy as low-rank members, so that its episodes share each matrix product."""

    mean: Float32s
    shapes: Shapes

    def get_perturbations(self, indices: Ints) -> list[Perturbation]:
        return create_zero_perturbations(self.shapes, len(indices))


class BlockRunner:
    def __init__(self, environments: Sequence[Environment]) -> None:
        self._environments = environments
        self._instances: dict[tuple[int, int], Environment] = {}  # by row and environment index

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        """The range is one block."""
        indices = np.arange(start_index, stop_index)
        task_indices = np.unravel_index(indices, batch.seeds.shape)[1]
        seeds = batch.seeds.flat[start_index:stop_index].tolist()

        def start_episode(row: int, *buffers: Floats) -> SteppedEpisode:
            task = batch.tasks[task_indices[row]]
            if (key := (row, task.env_index)) not in self._instances:
                self._instances[key] = create_row_environment(
                    self._environments[task.env_index], row
                )
            environment = self._instances[key]
            limit = environment.limit_horizon(batch.horizon, batch.truncation_limit)
            return environment.get_backend(task).step_episode(seeds[row], limit, *buffers)

        model, layout = self._environments[0].policy_model, self._environments[0].metric_layout
        policy = create_block_policy(model, batch, indices)
        try:
            with SeparateEpisodes(model, layout, len(seeds)).start(start_episode, poll) as episodes:
                return run_block(policy, episodes, moments, poll)
        except BaseException:  # it can leave state that `reset` does not clear
            with suppress(Exception):  # must not hide the original exception
                self.close()
            raise

    def close(self) -> None:
        with ExitStack() as stack:  # closes the others even if one raises
            while self._instances:
                stack.callback(self._instances.popitem()[1].close)


def create_row_environment(original: Environment, row: int) -> Environment:
    if row == 0 and not original.is_compiled:
        return original  # a block size of 1 must not need a second instance
    environment = original.create_copy()
    if row and original.env.unwrapped is environment.env.unwrapped:
        raise UserError(
            f"{original.name} returned the same environment twice, and each episode of a block "
            "needs its own. Create a new one in each call, or use --block-size 1."
        )
    return environment
