"""Random streams. A value depends on (run seed, stream, index), never on MPI rank or time."""

from enum import IntEnum

import numpy as np

from mpi_es.arrays import Ints


class Stream(IntEnum):
    SEARCH = 1  # episodes that give fitness
    EVALUATION = 2  # episodes that select the best policy and confirm the target
    RUNGS = 3  # episodes that compare the searches of a run
    FINAL = 4  # episodes behind the final score
    HELD_OUT = 5  # episodes of the `eval` command
    NOISE = 6
    STRATEGY = 7
    WEIGHTS = 8
    DRAWS = 9
    HELD_OUT_DRAWS = 10
    CALIBRATION = 11


HELD_OUT_STREAMS = (Stream.FINAL, Stream.HELD_OUT)  # their episodes give the reported scores


def create_generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([int(stream), index, seed])


def draw_episode_seeds(seed: int, stream: Stream, index: int, size: int | tuple[int, ...]) -> Ints:
    """Draw seeds for `env.reset` from the stream's own range, so no score uses a search seed."""
    span = 2**28  # the episode streams stay below 2**31, which any environment accepts
    return stream * span + create_generator(seed, stream, index).integers(span, size=size)
