"""The `Callback` interface, and what a callback can read of its run."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from mpi_es.config.schema import Config
    from mpi_es.problems.base import Problem
    from mpi_es.scores import EvaluatedPolicy
    from mpi_es.storage.scaling import Scaling

Record = dict[str, Any]  # one row of the run file's history or evaluation table


class Training(Protocol):
    """Read-only. Scores have the user's sign."""

    config: "Config"
    problem: "Problem"

    @property
    def generation(self) -> int: ...

    @property
    def env_steps(self) -> int: ...

    @property
    def population(self) -> int: ...

    @property
    def best_policy(self) -> "EvaluatedPolicy": ...

    def get_times(self) -> dict[str, float]:
        """`seconds`, `wall_seconds` and `core_seconds`, over all launches."""

    def get_scaling(self) -> "Scaling | None":
        """The utilization and the modeled times over all launches, or None if unknown."""


class Callback:
    """Runs on rank 0. Override any of the methods.

    `on_generation` and `on_evaluation` can return True to end the run after this generation.
    """

    # Assign a dictionary of numbers or arrays to have it checkpointed, and restored on resume.
    state: Mapping[str, Any] = MappingProxyType({})

    def on_start(self, training: Training) -> None:
        """The first generation of this launch is about to start."""

    def on_evaluation(self, record: Record) -> bool | None:
        """The distribution mean has been evaluated."""
        return None

    def on_generation(self, record: Record) -> bool | None:
        """A generation has been completed."""
        return None

    def on_note(self, text: str) -> None:
        """An event that the user should know of. May be called from another thread."""

    def on_end(self, status: str, reason: str) -> None:
        """The launch ends with `status` "finished", "stopped" or "failed"."""
