"""A set of episodes to be distributed among the ranks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mpi_es.arrays import Float32s, Floats, Ints, Perturbation, is_shared
from mpi_es.problems.backends.base import NO_LIMIT
from mpi_es.seeds import Stream
from mpi_es.tasks.randomization import NOMINAL_SAMPLE, RandomizationSample


class Task(NamedTuple):
    """One environment, with its randomization and its fidelity."""

    env_index: int  # index into the run's environments
    sample: RandomizationSample = NOMINAL_SAMPLE
    fidelity_key: int = 0  # the key of a `FidelityLevel`
    integrator: str = "euler"


class LowRankMembers(Protocol):
    """Members that share one parameter vector, and differ by low-rank perturbations."""

    mean: Float32s

    def get_perturbations(self, indices: Ints) -> list[Perturbation]: ...


class Batch(NamedTuple):
    """Every member runs several episodes of every task. Episode indices refer to `seeds.flat`."""

    build: Callable[[Ints], Floats]  # member indices -> their parameters
    tasks: Sequence[Task]
    seeds: Ints  # (members, tasks, episodes)
    mean: Floats  # of the normaliser
    scale: Floats
    horizon: int = NO_LIMIT
    updates_normaliser: bool = False  # whether the observations update the normaliser
    low_rank: LowRankMembers | None = None  # the members, if they run in blocks without `build`
    samples_inputs: bool = False  # whether the moments include the products of sampled inputs
    stream: Stream = Stream.SEARCH  # of the seeds; the episodes of all other streams give scores
    truncation_limit: int = NO_LIMIT  # steps per episode, in a task that has no step limit

    def build_parameters(self, start_index: int, stop_index: int) -> tuple[Floats, Ints]:
        """The parameter matrix of a range of episodes, and each episode's row in it."""
        members = np.arange(start_index, stop_index) // self.seeds[0].size
        parameters = self.build(np.arange(members[0], members[-1] + 1))
        if not is_shared(parameters):  # compiled code assumes this layout and type
            parameters = np.ascontiguousarray(parameters, np.float64)
        return parameters, members - members[0]
