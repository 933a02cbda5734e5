"""Mean averaging: a moving average of the distribution mean removes the noise of large steps."""

import numpy as np

from mpi_es.arrays import Floats, State, copy_state, is_shared, restore_state
from mpi_es.strategies.node_memory import NodeMemory

WINDOWS_PER_SEARCH = 10  # the average spans at most a tenth of the generations since a restart


class MeanAverager:
    def __init__(self, decay: float, mean: Floats, memory: NodeMemory) -> None:
        self._decay, self._memory = decay, memory
        self.state: State = copy_state({"mean": mean})

    def update(self, mean: np.ndarray, generations_since_restart: int) -> None:
        """Add `mean`. The window widens gradually, so the average follows the fast early gains."""
        age = generations_since_restart
        decay = min(self._decay, age / (age + WINDOWS_PER_SEARCH))
        if not age:
            restore_state(self.state, {"mean": mean})
        elif is_shared(mean):
            self.state["mean"] = self._memory.interpolate(self.state["mean"], mean, 1 - decay)
        else:
            self.state["mean"] += (1 - decay) * (mean - self.state["mean"])
