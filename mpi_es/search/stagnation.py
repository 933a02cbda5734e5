"""Detects that a search has stopped improving."""

import math

import numpy as np

from mpi_es.arrays import State, increment

MIN_RELATIVE_GAIN = 0.1
UPDATE_RATE = 0.25


class StagnationDetector:
    """Counts the generations since the smoothed mean fitness last rose by MIN_RELATIVE_GAIN."""

    def __init__(self) -> None:
        self.state: State = {
            "smoothed_fitness": np.empty(()),
            "best_smoothed_fitness": np.empty(()),
            "stagnant_generations": np.empty((), np.int64),
        }
        self.reset()

    @property
    def stagnant_generations(self) -> int:
        return int(self.state["stagnant_generations"])

    def reset(self) -> None:
        self.state["smoothed_fitness"][()] = self.state["best_smoothed_fitness"][()] = np.nan
        self.state["stagnant_generations"][()] = 0

    def update(self, fitness: float) -> None:
        state = self.state
        smoothed, best = float(state["smoothed_fitness"]), float(state["best_smoothed_fitness"])
        if math.isnan(smoothed):
            smoothed = fitness
        elif not math.isnan(fitness):
            smoothed += UPDATE_RATE * (fitness - smoothed)
        state["smoothed_fitness"][()] = smoothed
        if smoothed <= best + MIN_RELATIVE_GAIN * abs(best):
            increment(state["stagnant_generations"], 1)
        else:
            state["best_smoothed_fitness"][()], state["stagnant_generations"][()] = smoothed, 0
