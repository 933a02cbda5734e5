"""One uniformly sampled input vector per episode, from which a search estimates their covariance.

A sample is the inputs, the episode's step count, and the step at which it is replaced next.
"""

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import jitable

HEADER_SIZE = 2
RESOLUTION = 2.0**14  # fixed point, so that sums are exact; an int64 holds 2**28 clipped products


@jitable
def update_sample(sample: Floats, inputs: np.ndarray, clip: float) -> None:
    """Replace the sample by reservoir sampling: after step t, the next is at t / U(0, 1].

    The sample is clipped to ±`clip`, since products of raw inputs could overflow.
    """
    size = len(sample) - HEADER_SIZE
    sample[size] += 1
    if sample[size] > sample[size + 1]:
        checksum = sample[size]
        for i in range(size):
            sample[i] = min(max(inputs[i], -clip), clip)
            checksum += sample[i]
        uniform = 1 - abs(checksum) * np.pi * 1e4 % 1  # needs no generator, and so no seed
        sample[size + 1] = sample[size] / uniform


def count_products(size: int) -> int:
    """Return the size of the lower triangle of xxᵀ, where x is `size` inputs and a constant."""
    return (size + 1) * (size + 2) // 2


@jitable
def add_products(products: Ints, sample: Floats) -> None:
    """Add the lower triangle of xxᵀ, where x is the sample's inputs followed by 1."""
    size, index = len(sample) - HEADER_SIZE, 0
    for i in range(size + 1):
        # Rounding the products instead of the factors could give the sum negative eigenvalues.
        factor = np.int64(RESOLUTION * (sample[i] if i < size else 1.0))
        for j in range(i):
            products[index + j] += factor * np.int64(RESOLUTION * sample[j])
        products[index + i] += factor * factor
        index += i + 1


def read_products(moments: Ints, size: int) -> Floats:
    """Return Σxxᵀ from the end of `moments`. Its last entry is the number of samples."""
    lower = np.zeros((size + 1, size + 1))
    lower[np.tril_indices(size + 1)] = moments[-count_products(size) :] / RESOLUTION**2
    return lower + np.tril(lower, -1).T
