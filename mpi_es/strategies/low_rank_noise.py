"""Low-rank perturbations, as slices of the noise block.

A matrix is perturbed by E = AᵀB / √r, where A and B have r rows of standard normals. The entries of
E are uncorrelated and have unit variance, as those of full-rank noise do.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Float32s, Floats, Ints, Perturbation, Shapes, split_range
from mpi_es.strategies.population import NoisePopulation

CHUNK_SIZE, MIN_CHUNK_ROWS = 2**16, 32  # a thinner chunk makes its matrix product inefficient
MAX_TERM_COUNT = 512  # members per matrix product, which bounds the memory of their factors


class Tensor(NamedTuple):
    """Locates one tensor's noise: a matrix's factors A and B, or one normal per vector entry."""

    shape: tuple[int, ...]
    start_index: int  # in the parameter vector
    noise_index: int  # in a member's slice of the noise block


class Chunk(NamedTuple):
    """Rows of a matrix, or entries of a vector: one MPI rank's unit of work in an update."""

    tensor: Tensor
    rows: slice

    @property
    def part(self) -> slice:
        """The chunk's range in the parameter vector."""
        start_index, width = self.tensor.start_index, math.prod(self.tensor.shape[1:])
        return slice(start_index + self.rows.start * width, start_index + self.rows.stop * width)


class NoiseLayout:
    def __init__(self, shapes: Shapes, rank: int) -> None:
        self.rank, self.dim, self.noise_size = rank, 0, 0
        self.tensors = []
        for shape in shapes:
            self.tensors.append(Tensor(shape, self.dim, self.noise_size))
            self.dim += math.prod(shape)
            self.noise_size += rank * sum(shape) if len(shape) == 2 else shape[0]

    def iterate_chunks(self) -> Iterator[Chunk]:
        """Yield chunks that depend only on the shapes, since their size affects rounding."""
        for tensor in self.tensors:
            row_count = max(CHUNK_SIZE // math.prod(tensor.shape[1:]), MIN_CHUNK_ROWS)
            for rows in split_range(tensor.shape[0], row_count):
                yield Chunk(tensor, rows)

    def read_noise(self, block: Float32s, offsets: Ints, chunk: Chunk) -> Perturbation:
        """Return a copy of a vector's noise, or of A / √r and B, each as (members, r, length)."""
        (shape, _, noise_index), rows = chunk
        starts = offsets + noise_index
        windows = _create_windows(block, rows.stop - rows.start)
        if len(shape) == 1:
            return (windows[starts + rows.start],)
        starts = starts[:, None] + sum(shape) * np.arange(self.rank)
        right = _create_windows(block, shape[1])[starts + shape[0]]
        return windows[starts + rows.start] * self.rank**-0.5, right

    def read_perturbations(
        self, block: Float32s, offsets: Ints, scales: Floats
    ) -> list[Perturbation]:
        """Return the members' perturbation of each tensor, multiplied by their scales."""
        perturbations = []
        for tensor in self.tensors:
            perturbation = self.read_noise(block, offsets, Chunk(tensor, slice(0, tensor.shape[0])))
            perturbation[0].T[...] *= scales.astype(np.float32)
            perturbations.append(perturbation)
        return perturbations

    def sum_noise(self, block: Float32s, offsets: Ints, weights: Floats, chunk: Chunk) -> Float32s:
        """Return Σ wᵢEᵢ over one chunk as a flat array, without building any Eᵢ."""

        def sum_terms(terms: slice) -> Float32s:
            left, *right = self.read_noise(block, offsets[terms], chunk)
            factors = weights[terms].astype(np.float32)
            if not right:
                return factors @ left
            left *= factors[:, None, None]
            return (_stack_rows(left).T @ _stack_rows(right[0])).ravel()

        sums = map(sum_terms, split_range(len(offsets), MAX_TERM_COUNT))
        return sum(sums, next(sums))


class LowRankPopulation(NoisePopulation):
    """Member i is mean + scales[i] · Eᵢ. Rollouts use the factors, and never `build` a member."""

    def __init__(
        self, layout: NoiseLayout, block: Float32s, mean: Float32s, offsets: Ints, scales: Floats
    ) -> None:
        super().__init__(offsets)
        self.mean, self._layout, self._block, self._scales = mean, layout, block, scales

    def get_perturbations(self, indices: Ints) -> list[Perturbation]:
        offsets, scales = self.offsets[indices], self._scales[indices]
        return self._layout.read_perturbations(self._block, offsets, scales)

    def build(self, indices: Ints) -> Floats:
        tensors = [
            np.einsum("nri,nrj->nij", *x, dtype=np.float64) if len(x) == 2 else x[0]
            for x in self.get_perturbations(indices)
        ]
        return np.add(self.mean, np.hstack([x.reshape(len(x), -1) for x in tensors]), dtype=float)


def _create_windows(block: Float32s, length: int) -> Float32s:
    """Do `sliding_window_view` without its checks, which take a quarter of a large update."""
    shape = len(block) - length + 1, length
    return np.ndarray(shape, block.dtype, block, strides=block.strides * 2)


def _stack_rows(factor: Float32s) -> Float32s:
    return factor.reshape(-1, factor.shape[-1])
