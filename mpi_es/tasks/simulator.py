"""The interface between a compiled task and the episode loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mpi_es.arrays import Floats
from mpi_es.jit import jitable


@jitable
def finish_episode(sim: Any, descriptor: Floats) -> bool:
    return False


@jitable
def write_no_info(sim: Any, info_data: Any, values: Floats) -> None:
    pass


@dataclass(frozen=True)
class Simulator:
    """The compiled implementation of one Gymnasium environment.

    Its functions other than `sample_start` are `jitable`, and allocate only inside `allocating`
    functions. Observations and actions are flat float64 arrays; a discrete action is its integer
    value.
    """

    name: str | None  # names the compiled code in the cache; None disables caching
    sim: Any  # the arrays and constants that `begin` and `step` work on
    sample_start: Callable[[int], Floats]  # seed -> the start state that `env.reset` draws
    begin: Callable[[Any, Floats, Floats], None]  # (sim, start, observation out)
    step: Callable[[Any, Floats, Floats], tuple[float, bool]]  # (sim, action, observation out)
    arguments: frozenset[str]  # the constructor arguments that it supports
    observes_bodies: bool = False  # whether observations need up-to-date body kinematics
    # (sim, descriptor out) -> whether the episode diverged. `descriptor` is empty unless requested.
    finish: Callable[[Any, Floats], bool] = finish_episode
    descriptor_size: int = 0
    # (sim, info_data, values out): the last step's `info`, flattened in the order of `info_sizes`.
    write_info: Callable[[Any, Any, Floats], None] = write_no_info
    info_sizes: Mapping[str, int] = field(default_factory=dict)
    info_data: Any = ()  # what only `write_info` reads
