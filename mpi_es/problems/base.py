"""The `Problem` interface: parameter vectors and seeds in, one record per episode out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mpi_es.arrays import Floats, Ints, Shapes
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import Normaliser
from mpi_es.problems.backends.base import Poll
from mpi_es.problems.batch import Batch, LowRankMembers, Task
from mpi_es.problems.fidelity import EXACT, FidelityLevel
from mpi_es.problems.metrics import NO_METRICS, MetricLayout
from mpi_es.problems.records import METRICS
from mpi_es.seeds import Stream


class Problem(ABC):
    """The defaults describe a single task with no policy, observations or approximations."""

    names: Sequence[str]  # one per task that a score covers
    dim: int  # length of a parameter vector
    backend_name = "Python"
    policy_model: PolicyModel | None = None
    observation_size = 0
    metric_layout: MetricLayout = NO_METRICS  # final after `prepare`
    preferred_batch_size = 1  # episodes per `run_episodes` call below which efficiency drops
    evaluates_in_blocks = False  # whether one policy's episodes also run in lockstep
    is_vector = False  # whether the episodes of a block share one simulator, and so one timeout
    is_repeatable = True  # False if `prepare` has found that seeds do not determine episodes
    fidelity_levels: Sequence[FidelityLevel] = (EXACT,)  # cheapest first; final after `prepare`
    step_limit: int | None = None  # of an episode, if the task defines one
    search_step_limit: int | None = None  # initial horizon of the search, if a task has no limit

    @property
    def record_size(self) -> int:
        return METRICS + self.metric_layout.size

    @abstractmethod
    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, poll: Poll
    ) -> Floats:
        """One record for each of the batch's episodes in `range(start_index, stop_index)`."""

    def prepare(self) -> list[str]:
        """Compile and check what `run_episodes` needs. Returns notes for the user."""
        return []

    def get_block_size(self, batch: Batch) -> int | None:
        """Return the episodes per `run_episodes` call that `batch` requires, or None for any."""
        return None

    def prepare_episodes(self, batch: Batch) -> list[str]:
        """Called before each `run_episodes`, outside its timeout. Returns notes for the user."""
        return []

    def create_block_members(self, parameters: Floats) -> LowRankMembers | None:
        """With `evaluates_in_blocks`, return members that all equal `parameters`."""
        return None

    def create_initial_parameters(self, rng: np.random.Generator) -> Floats:
        return np.zeros(self.dim)

    @property
    def tensor_shapes(self) -> Shapes:
        """For low-rank perturbations, as in `PolicyModel`."""
        assert self.policy_model
        return self.policy_model.tensor_shapes

    def write_initial_parameters(self, zeros: np.ndarray, rng: np.random.Generator) -> None:
        """For low-rank perturbations, whose mean is written where the node holds it."""
        assert self.policy_model
        self.policy_model.write_initial_parameters(zeros, rng)

    def create_normaliser(self, input_weights: Sequence[float] | None = None) -> Normaliser:
        """By default, the `input_weights` are those of the run's config."""
        return Normaliser(self.observation_size)

    def get_tasks(self, fidelity: FidelityLevel = EXACT, generation: int = 0) -> list[Task]:
        """One unrandomized task per name."""
        return [Task(index) for index in range(len(self.names))]

    def sample_tasks(self, stream: Stream, index: int, count: int) -> list[Task]:
        """`count` randomized tasks per name."""
        return [task for task in self.get_tasks() for _ in range(count)]

    def get_step_limits(self, tasks: Sequence[Task]) -> list[int | None]:
        """Each task's own limit on an episode's steps."""
        return [None] * len(tasks)

    def get_survival_bonuses(self, tasks: Sequence[Task]) -> Floats:
        """Each task's constant reward per step."""
        return np.zeros(len(tasks))

    def close(self) -> None:  # noqa: B027
        """Release environments and other resources."""
