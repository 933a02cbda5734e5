"""An objective with keyword arguments, and a strategy with a setting of its own."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from mpi_es.distributed.launcher import read_launcher_value
from mpi_es.strategies import Strategy, StrategySettings


def compute_sphere(x, center=1, mode="normal"):
    """A `mode` applies while a file with its name exists."""
    if mode == "broken" and Path(mode).exists() and read_launcher_value("rank") != 0:
        raise RuntimeError("broken objective")
    if mode == "signal" and Path(mode).exists():
        os.kill(os.getpid(), signal.SIGUSR1)
    if mode == "slow" and Path(mode).exists():
        time.sleep(0.2)
    return -float(np.sum((x - center) ** 2))


class HillClimber(Strategy):
    class Settings(StrategySettings):
        step_factor: float = 1.0

    def sample(self, rng):
        noise = rng.standard_normal((self.population, self.dim))
        return self.state["mean"] + self.settings.step_factor * noise

    def update(self, members, ranking):
        self.state["mean"] = members[ranking.order[0]]
