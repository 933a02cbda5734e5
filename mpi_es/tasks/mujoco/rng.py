"""A random generator whose draws are bitwise equal in Python and in compiled code.

It is L'Ecuyer's MRG32k3a (Operations Research 47(1), 1999). No intermediate value exceeds 2**53, so
Python's integers and Numba's agree. Numba cannot reseed a NumPy generator between episodes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method

from mpi_es.arrays import Ints
from mpi_es.jit import jitable

STATE_SIZE = 6
_MODULUS_1, _MODULUS_2 = 4294967087, 4294944443


def sample_generator_state(rng: np.random.Generator) -> Ints:
    return rng.integers(1, _MODULUS_2, STATE_SIZE)


@jitable
def draw_unit_uniform(state: Ints) -> float:
    """Return a value in the open interval (0, 1)."""
    first = (1403580 * state[1] - 810728 * state[0]) % _MODULUS_1
    second = (527612 * state[5] - 1370589 * state[3]) % _MODULUS_2
    state[0], state[1], state[2] = state[1], state[2], first
    state[3], state[4], state[5] = state[4], state[5], second
    return float((first - second - 1) % _MODULUS_1 + 1) / (_MODULUS_1 + 1)


class EpisodeRandom(NamedTuple):
    """The generator `sim.random`. Its methods match NumPy's, but draw one scalar at a time."""

    state: Ints

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * draw_unit_uniform(self.state)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        radius = math.sqrt(-2.0 * math.log(draw_unit_uniform(self.state)))  # Box-Muller
        return loc + scale * radius * math.cos(2.0 * math.pi * draw_unit_uniform(self.state))

    def integers(self, low: int, high: int) -> int:
        return int(low) + int((high - low) * draw_unit_uniform(self.state))


def _compile_method(method: Callable[..., Any]) -> None:
    @functools.wraps(method)  # Numba binds the arguments to this signature
    def select_implementation(generator: Any, *arguments: Any, **keywords: Any) -> Any:
        return method if generator.instance_class is EpisodeRandom else None

    overload_method(types.NamedUniTuple, method.__name__)(select_implementation)


for _method in (EpisodeRandom.uniform, EpisodeRandom.normal, EpisodeRandom.integers):
    _compile_method(_method)
