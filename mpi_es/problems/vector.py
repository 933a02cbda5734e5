"""Vector environments and a policy model as a `Problem`. Every episode runs in a block."""

import math
import sys
from collections.abc import Sequence

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from mpi_es.arrays import Floats, Ints
from mpi_es.config.schema import Config
from mpi_es.policies.images import is_image_space
from mpi_es.policies.model import PolicyModel
from mpi_es.problems.backends.base import Poll
from mpi_es.problems.backends.vector import VectorTraits
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.blocks import IdenticalMembers
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.environment import Environment
from mpi_es.problems.trials import TrialRunner
from mpi_es.problems.vector_blocks import run_vector_block
from mpi_es.problems.vector_checks import find_vector_traits
from mpi_es.seeds import HELD_OUT_STREAMS, Stream
from mpi_es.tasks.vector import VectorSimulator

# A simulator that ignores seeds may give every new instance the same sequence of episodes. This
# many resets at the start of that sequence are reserved for held-out episodes.
RESERVED_RESET_COUNT = 16
PYTHON_BLOCK_SIZE, IMAGE_BLOCK_SIZE, DEFAULT_BLOCK_SIZE, MAX_ARRAY_BLOCK_SIZE = 16, 32, 128, 1024
MAX_BLOCK_PARAMETERS = 2**25  # of the members that a block builds


class VectorProblem(ControlProblem):
    is_vector = True

    def __init__(
        self,
        config: Config,
        environments: Sequence[Environment],
        model: PolicyModel,
        collects_descriptors: bool = False,
        checks_vary: bool = True,
    ) -> None:
        super().__init__(config, environments, model, collects_descriptors, checks_vary)
        self.evaluates_in_blocks = True
        self._block_size = config.block_size or choose_block_size(environments[0])
        self._traits: list[VectorTraits] = []  # one per environment
        if "torch" in sys.modules:  # a simulator's threads would change the rounding of its sums
            from mpi_es.policies.modules.network import use_one_thread

            self._exit_stack.enter_context(use_one_thread())

    def prepare(self) -> list[str]:
        notes = super().prepare()
        self._close_instances()  # those of the trials
        return notes

    def _select_backends(self, runners: Sequence[TrialRunner]) -> list[str]:
        self.backend_name = "vector"
        return []

    def _check_repeatability(self, runners: Sequence[TrialRunner]) -> list[str]:
        self._traits = list(map(find_vector_traits, runners))
        self.is_repeatable = all(traits.is_repeatable for traits in self._traits)
        return [
            f"{name} gave two results for one seed, so this run is not reproducible: it ignores "
            "reset(seed=...), or keeps state across resets. The final score is still held out"
            for name, traits in zip(self.names, self._traits, strict=True)
            if not traits.is_repeatable
        ]

    def create_block_members(self, parameters: Floats) -> IdenticalMembers | None:
        is_compiled = self.policy_model.action_kernel and not self._config.perturbation_rank
        return None if is_compiled else super().create_block_members(parameters)

    def get_block_size(self, batch: Batch) -> int:
        """Return the length of a range of episodes, which has one block per task."""
        return self._get_rows_per_block(batch) * len(batch.tasks)

    def prepare_episodes(self, batch: Batch) -> list[str]:
        if batch.stream in HELD_OUT_STREAMS:
            self._close_instances()
        if self._config.episode_timeout:  # which must not include the creation of an instance
            count = min(self._get_rows_per_block(batch), batch.seeds.size // len(batch.tasks))
            self._get_simulator(batch, batch.tasks[0], count)
        return []

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        moments = moments if batch.updates_normaliser or batch.samples_inputs else moments[:0]
        indices, row_count = np.arange(start_index, stop_index), self._get_rows_per_block(batch)
        task_indices = np.unravel_index(indices, batch.seeds.shape)[1]
        records = np.empty((len(indices), self.record_size))
        for task_index in np.unique(task_indices):
            own_indices = indices[task_indices == task_index]
            for block in np.split(own_indices, range(row_count, len(own_indices), row_count)):
                task = batch.tasks[task_index]
                records[block - start_index] = self._run_block(batch, task, block, moments, poll)
        return records

    def _run_block(
        self, batch: Batch, task: Task, indices: Ints, moments: Ints, poll: Poll
    ) -> Floats:
        environment, traits = self.environments[task.env_index], self._traits[task.env_index]
        simulator = self._get_simulator(batch, task, len(indices))
        try:
            if not traits.is_repeatable:
                for _ in range(self._count_skipped_resets(batch, indices[0], simulator)):
                    simulator.reset(None)
                    poll()
            return run_vector_block(environment, simulator, traits, batch, indices, moments, poll)
        finally:
            if batch.stream in HELD_OUT_STREAMS:  # each held-out block needs an unused instance
                environment.close()

    def _get_simulator(self, batch: Batch, task: Task, episode_count: int) -> VectorSimulator:
        """Return an instance of one of few sizes, since a new one can cost many episodes."""
        environment, max_size = self.environments[task.env_index], self._get_rows_per_block(batch)
        if batch.stream in HELD_OUT_STREAMS:
            size = episode_count
        elif environment.skips_finished_episodes:
            size = max_size
        else:
            size = min(1 << (episode_count - 1).bit_length(), max_size)
        return environment.get_simulator(task, size)

    def _get_rows_per_block(self, batch: Batch) -> int:
        row_count = math.ceil(self._block_size / len(batch.tasks))
        if self.is_repeatable or batch.stream not in HELD_OUT_STREAMS:
            return row_count
        episode_count = batch.seeds.size // len(batch.tasks)  # each block needs a reserved reset
        return max(row_count, math.ceil(episode_count / RESERVED_RESET_COUNT))

    def _count_skipped_resets(self, batch: Batch, index: int, simulator: VectorSimulator) -> int:
        """Return how many episodes to skip before the block that starts at `index`.

        The offset gives an evaluation's blocks different episodes, although their instances, on
        different ranks, may have been reset equally often.
        """
        block_index = index // self.get_block_size(batch)
        offset = int(batch.seeds.flat[0] + block_index) % RESERVED_RESET_COUNT
        if batch.stream in HELD_OUT_STREAMS:
            return offset
        reserved_count = max(RESERVED_RESET_COUNT - simulator.reset_count, 0)
        return reserved_count + offset * (batch.stream != Stream.SEARCH)

    def _close_instances(self) -> None:
        for environment in self.environments:
            environment.close()


def choose_block_size(environment: Environment, episode_count: int | None = None) -> int:
    """`episode_count` is that of a generation, if the user has specified the population.

    A simulator that computes on whole arrays takes almost as long for few rows as for many. Any
    other one takes time per row, so smaller blocks cost little, and keep more ranks busy.
    """
    model, simulator = environment.policy_model, environment.get_simulator(Task(0), 1)
    if isinstance(simulator.env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        size = PYTHON_BLOCK_SIZE
    elif is_image_space(model.observation_space):
        size = IMAGE_BLOCK_SIZE
    elif episode_count and not simulator.steps_subsets:
        size = min(MAX_ARRAY_BLOCK_SIZE, max(MAX_BLOCK_PARAMETERS // model.dim, DEFAULT_BLOCK_SIZE))
    else:
        size = DEFAULT_BLOCK_SIZE
    return math.ceil(episode_count / math.ceil(episode_count / size)) if episode_count else size
