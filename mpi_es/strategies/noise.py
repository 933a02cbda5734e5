"""The noise block: standard normals drawn once. A perturbation is a slice, identified by offset."""

import numpy as np
from numpy.typing import NDArray

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import kernel
from mpi_es.seeds import Stream, create_generator
from mpi_es.strategies.node_memory import NodeMemory

CHUNK_SIZE = 2**18  # each chunk has its own seed, so any number of ranks can fill the block
TILE_SIZE = 2048  # coordinates summed at a time, so that their totals stay in the first-level cache


def compute_block_size(dim: int) -> int:
    """Return a block length that has about four million slices and fits a CPU's cache."""
    return CHUNK_SIZE * (16 + -(-dim // CHUNK_SIZE))


def fill_block(
    block: NDArray[np.float32], seed: int, part_index: int = 0, part_count: int = 1
) -> None:
    """Write every `part_count`-th chunk of the block."""
    for chunk in range(part_index, len(block) // CHUNK_SIZE, part_count):
        out = block[chunk * CHUNK_SIZE : (chunk + 1) * CHUNK_SIZE]
        create_generator(seed, Stream.NOISE, chunk).standard_normal(dtype=np.float32, out=out)


class Noise:
    """Slices of `dim` values from one block."""

    memory = NodeMemory()  # shared by the same ranks as the block

    def __init__(self, block: NDArray[np.float32], dim: int) -> None:
        self.block = block
        self.dim = dim

    @staticmethod
    def create_private(seed: int, dim: int) -> "Noise":
        """Return a block that is not shared between processes, for ask/tell use."""
        block = np.empty(compute_block_size(dim), np.float32)
        fill_block(block, seed)
        return Noise(block, dim)

    def sample_offsets(self, rng: np.random.Generator, count: int) -> Ints:
        return rng.integers(len(self.block) - self.dim + 1, size=count)

    def get_rows(self, offsets: Ints) -> Floats:
        """Return the slices as a matrix, one row per offset."""
        out = np.empty((len(offsets), self.dim))
        _copy_rows(self.block, np.ascontiguousarray(offsets), out)
        return out

    def compute_weighted_sum(self, offsets: Ints, weights: Floats, squared: bool = False) -> Floats:
        """Return Σ wᵢεᵢ, or Σ wᵢεᵢ² by coordinate, without stacking the slices."""
        total = np.empty(self.dim)
        self.sum_into(total, offsets, weights, squared)
        return total

    def sum_into(self, total: Floats, offsets: Ints, weights: Floats, squared: bool) -> None:
        """Write the weighted sum in a fixed order, so any split by coordinate is bitwise equal."""
        weights = np.ascontiguousarray(weights, np.float64)
        _sum_slices(self.block, np.ascontiguousarray(offsets), weights, squared, total)


@kernel
def _copy_rows(block: NDArray[np.float32], offsets: Ints, out: Floats) -> None:
    for i in range(len(offsets)):
        row, values = out[i], block[offsets[i] :]
        for j in range(len(row)):
            row[j] = values[j]


@kernel
def _sum_slices(
    block: NDArray[np.float32], offsets: Ints, weights: Floats, squared: bool, total: Floats
) -> None:
    for start_index in range(0, len(total), TILE_SIZE):
        tile = total[start_index : start_index + TILE_SIZE]
        tile[:] = 0.0
        grouped = 0 if squared else len(offsets) // 4 * 4
        for i in range(0, grouped, 4):  # four slices per pass keep more reads in flight
            a, b = block[offsets[i] + start_index :], block[offsets[i + 1] + start_index :]
            c, d = block[offsets[i + 2] + start_index :], block[offsets[i + 3] + start_index :]
            wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
            for j in range(len(tile)):
                tile[j] = tile[j] + wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
        for i in range(grouped, len(offsets)):
            weight, values = weights[i], block[offsets[i] + start_index :]
            if squared:
                for j in range(len(tile)):
                    tile[j] += weight * values[j] * values[j]
            else:
                for j in range(len(tile)):
                    tile[j] += weight * values[j]
