"""The totals of a run, over all of its searches. Every decision depends on these, not on time."""

import numpy as np

from mpi_es.arrays import State, increment


class Counters:
    def __init__(self) -> None:
        self.state: State = {name: np.zeros((), np.int64) for name in ("generation", "env_steps")}

    @property
    def generation(self) -> int:
        return int(self.state["generation"])

    @property
    def env_steps(self) -> int:
        return int(self.state["env_steps"])

    def add_generation(self, step_count: int) -> None:
        increment(self.state["generation"], 1)
        increment(self.state["env_steps"], step_count)
