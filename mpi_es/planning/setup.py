"""A resolved config with its problem, and the checks that precede training."""

from dataclasses import replace
from typing import NamedTuple

from mpi_es.callbacks.tensorboard import require_tensorboard
from mpi_es.config.schema import Config
from mpi_es.planning.calibration import describe_choices
from mpi_es.planning.memory import require_memory, require_shared_state_memory
from mpi_es.problems.base import Problem
from mpi_es.strategies.loading import is_auto


class Setup(NamedTuple):
    config: Config
    problem: Problem
    notes: list[str]
    calibrated: tuple[str, ...] = ()  # the settings that come from measurements

    def require_resources(self, ranks_on_node: int) -> None:
        if self.config.perturbation_rank:
            require_shared_state_memory(self.config, self.problem, ranks_on_node)
        else:
            require_memory(self.config, self.problem.dim, ranks_on_node)
        if self.config.tensorboard:
            require_tensorboard()

    def prepare(self) -> "Setup":
        """Compile and check the back ends, which decides the available fidelity levels."""
        notes = self.problem.prepare()
        config = replace(self.config, cheap_substeps=self.problem.fidelity_levels[0].key)
        if is_auto(config.algo):
            notes += describe_choices(config, self.calibrated)
        return self._replace(config=config, notes=self.notes + notes)
