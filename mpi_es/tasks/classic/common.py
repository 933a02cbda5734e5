"""Functions that the classic control tasks share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable

# Python's `x**2` calls libm's pow, which sometimes rounds differently from `x * x`. A task that
# must match it reads the exponent from its `sim`, where the compiler cannot simplify it away.
SQUARE = 2.0


def create_start_sampler(env: Any) -> Callable[[int], Floats]:
    """Return a function from a seed to the state and then the observation of `env.reset`."""

    def sample_start(seed: int) -> Floats:
        # Acrobot's first observation comes from NumPy's float32 sine, which libm does not match.
        observation, _ = env.reset(seed=int(seed))
        return np.concatenate((env.state, observation), dtype=np.float64)

    return sample_start


@jitable
def begin_episode(sim: Any, start: Floats, obs: Floats) -> None:
    size = len(sim.state)
    for i in range(size):
        sim.state[i] = start[i]
    for i in range(len(obs)):
        obs[i] = start[size + i]


@jitable
def round_to_float32(value: float) -> float:
    """Round to float32, which emulates float32 arithmetic when applied after each operation."""
    return np.float64(np.float32(value))


@jitable
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
