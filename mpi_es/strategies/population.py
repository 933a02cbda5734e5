"""A generation's members, built on demand."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpi_es.arrays import Floats, Ints
from mpi_es.errors import UserError
from mpi_es.jit import kernel
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.space import SearchSpace


class Population(ABC):
    """A lazy sequence of parameter vectors. It keeps its values after `tell`."""

    def __init__(self, member_count: int) -> None:
        self._member_count = member_count

    @abstractmethod
    def build(self, indices: Ints) -> Floats:
        """Return one row per index. A row is bitwise independent of the other indices."""

    def __len__(self) -> int:
        return self._member_count

    def __getitem__(self, index: int | slice) -> Floats:
        if isinstance(index, slice):
            return self.build(np.arange(*index.indices(len(self))))
        return self.build(np.array([operator.index(index)]))[0]

    def __iter__(self) -> Iterator[Floats]:
        for start_index in range(0, len(self), 16):  # 16 rows per call need little memory
            yield from self[start_index : start_index + 16]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class MatrixPopulation(Population):
    def __init__(self, matrix: Floats) -> None:
        super().__init__(len(matrix))
        self._matrix = matrix

    def build(self, indices: Ints) -> Floats:
        return self._matrix.take(indices, axis=0)


class ExpandedPopulation(Population):
    """Members of the free subspace of `space`, with its fixed coordinates inserted."""

    def __init__(self, members: Population, space: SearchSpace) -> None:
        super().__init__(len(members))
        self._members, self._space = members, space

    def build(self, indices: Ints) -> Floats:
        return self._space.insert_fixed_coordinates(self._members.build(indices))


class NoisePopulation(Population):
    """Member i derives from εᵢ, the slice of the noise block at offsets[i]."""

    def __init__(self, offsets: Ints) -> None:
        super().__init__(len(offsets))
        self.offsets = offsets


class PerturbedPopulation(NoisePopulation):
    """Member i is centers[parents[i]] + signs[i] · sigma · εᵢ, with a sigma per coordinate."""

    def __init__(
        self,
        noise: Noise,
        offsets: Ints,
        signs: Floats,
        sigma: Floats,
        centers: Floats,
        parents: Ints,
    ) -> None:
        super().__init__(offsets)
        self._kernel_arguments = (noise.block, offsets, signs, sigma, centers, parents)
        self._dim = noise.dim

    def build(self, indices: Ints) -> Floats:
        out = np.empty((len(indices), self._dim))
        _build_perturbed_rows(*self._kernel_arguments, np.ascontiguousarray(indices, np.int64), out)
        return out


class CorrelatedPopulation(NoisePopulation):
    """Member i is mean + sigma · steps[i].

    The steps are computed together, since a matrix product's rounding depends on its shape.
    """

    def __init__(
        self, offsets: Ints, mean: Floats, sigma: Floats | float, normals: Floats, steps: Floats
    ) -> None:
        super().__init__(offsets)
        self.normals = normals
        self.steps = steps
        self._members = mean + sigma * steps

    def build(self, indices: Ints) -> Floats:
        return self._members.take(indices, axis=0)


def convert_to_population(sample: Any, shape: tuple[int, int], strategy_name: str) -> Population:
    """Return the result of a strategy's `sample` as a `Population`, after checking its shape."""
    if isinstance(sample, Population):
        return sample
    if np.shape(sample) != shape:
        raise UserError(
            f"{strategy_name}.sample() returned shape {np.shape(sample)}. "
            f"Return a matrix of shape (population, dim) = {shape}."
        )
    return MatrixPopulation(np.array(sample, np.float64, order="C"))  # `update` may modify it


@kernel
def _build_perturbed_rows(
    block: NDArray[np.float32],
    offsets: Ints,
    signs: Floats,
    sigma: Floats,
    centers: Floats,
    parents: Ints,
    indices: Ints,
    out: Floats,
) -> None:
    for k in range(len(indices)):
        i = indices[k]
        if not -len(offsets) <= i < len(offsets):
            raise IndexError("member index out of range")
        row, center, sign, normals = out[k], centers[parents[i]], signs[i], block[offsets[i] :]
        for j in range(len(row)):
            row[j] = center[j] + sign * sigma[j] * normals[j]
