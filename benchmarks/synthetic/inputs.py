"""Tables of inputs in [-1, 1], with one row per step."""

from collections.abc import Callable

import numpy as np

from mpi_es.arrays import Floats

InputSampler = Callable[[np.random.Generator, int], Floats]


def create_sampler(rough: int = 0, smooth: int = 0, constant: int = 0) -> InputSampler:
    """The columns are, in order: new in each step, slow sine waves, and constant per episode."""

    def draw_inputs(rng: np.random.Generator, row_count: int) -> Floats:
        table = np.empty((row_count, rough + smooth + constant))
        table[:, :rough] = rng.uniform(-1, 1, (row_count, rough))
        if smooth:
            phases, rates = rng.uniform((0, 0.03), (2 * np.pi, 0.1), (smooth, 2)).T
            table[:, rough : rough + smooth] = np.sin(phases + np.outer(range(row_count), rates))
        table[:, rough + smooth :] = rng.uniform(-1, 1, constant)
        return table

    return draw_inputs


def draw_late_inputs(rng: np.random.Generator, row_count: int) -> Floats:
    """Input 3 is zero for the first 150 steps."""
    table = create_sampler(rough=2, constant=2)(rng, row_count)
    table[:150, 3] = 0
    return table


def draw_correlated_inputs(rng: np.random.Generator, row_count: int) -> Floats:
    """Inputs 0 and 1 differ by at most 0.05."""
    table = create_sampler(smooth=4)(rng, row_count)
    table[:, 1] = table[:, 0] + 0.05 * table[:, 1]
    return table
