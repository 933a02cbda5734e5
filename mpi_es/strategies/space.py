"""The feasible set: box bounds and integer coordinates."""

from collections.abc import Sized
from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.config.compound_values import BOUNDS, INDICES
from mpi_es.config.fields import parse_value
from mpi_es.errors import UserError

MIN_INTEGER_SIGMA = 0.5  # the default sigma's minimum; less would rarely change an integer


class SearchSpace:
    """The bounds `low` and `high` and the mask `is_integer`, which may be broadcast views.

    A coordinate whose specified bounds are equal is fixed. The others are free.
    """

    def __init__(self, dim: int, bounds: Any = None, integers: Any = None) -> None:
        if dim < 1:
            raise UserError(f"there are {dim} parameters to search. Use at least 1.")
        pairs = () if bounds is None else parse_value(BOUNDS, bounds, "bounds")
        indices = () if integers is None else parse_value(INDICES, integers, "integers")
        self.dim, self.is_constrained = dim, bool(pairs or indices)
        if pairs:
            require_length("bounds", pairs, dim)
        self.low, self.high = np.broadcast_to(pairs or (-np.inf, np.inf), (dim, 2)).T
        self.is_integer = np.broadcast_to(False, dim)
        self._specified_bounds = self.low, self.high
        if indices:
            self._restrict_to_integers(indices)
        self.free_dim = dim
        if any(low == high for low, high in pairs):
            self._is_free = np.less(*self._specified_bounds)
            self.free_dim = int(self._is_free.sum())
        if not self.free_dim:
            raise UserError(
                "LOW equals HIGH in all bounds, which fixes every coordinate. Widen one."
            )

    @property
    def has_fixed_coordinates(self) -> bool:
        return self.free_dim < self.dim

    def create_free_subspace(self) -> "SearchSpace":
        if not self.has_fixed_coordinates:
            return self
        bounds = np.column_stack(self._specified_bounds)[self._is_free]
        return SearchSpace(self.free_dim, bounds, self.is_integer[self._is_free])

    def select_free_coordinates(self, point: Floats) -> Floats:
        return point[self._is_free] if self.has_fixed_coordinates else point

    def insert_fixed_coordinates(self, points: Floats) -> Floats:
        """Insert the fixed coordinates into a point, or a matrix of points, of the free ones."""
        if not self.has_fixed_coordinates:
            return points
        full_points = np.tile(self.low, (*points.shape[:-1], 1))
        full_points[..., self._is_free] = points
        return full_points

    def get_default_start(self) -> Floats:
        """Return the bounds' midpoint, or else the value nearest 0 that is at least 1 inside."""
        start = np.clip(0.0, self.low + 1, self.high - 1)
        is_boxed = np.isfinite(self.high - self.low)
        start[is_boxed] = (self.low[is_boxed] + self.high[is_boxed]) / 2
        return self.project(start)

    def get_widths(self) -> Floats:
        """Return each coordinate's width, which for an integer is the number of its values."""
        return self.high - self.low + self.is_integer

    def compute_default_sigma(self, fraction: float, unbounded_sigma: float) -> Floats:
        widths = self.get_widths()
        sigma = np.where(np.isfinite(widths), fraction * widths, unbounded_sigma)
        sigma = np.where(self.is_integer, np.maximum(sigma, MIN_INTEGER_SIGMA), sigma)
        if self.has_fixed_coordinates:  # their entries are unused, but must be valid
            sigma[~self._is_free] = sigma[self._is_free].max()
        return sigma

    def project(self, points: Floats) -> Floats:
        """Return the nearest feasible points. Feasible ones keep their values."""
        if not self.is_constrained:
            return points
        points = np.minimum(np.maximum(points, self.low), self.high)
        return np.rint(points, out=points, where=self.is_integer)

    def require_inside(self, point: Floats, label: str) -> None:
        low, high = self._specified_bounds
        for index in np.flatnonzero((point < low) | (point > high))[:1]:
            raise UserError(
                f"{label}[{index}] is {point[index]}, outside its bounds "
                f"{low[index]:g}:{high[index]:g}. Move it inside, or widen the bounds."
            )

    def _restrict_to_integers(self, indices: tuple[int, ...]) -> None:
        if isinstance(indices[0], bool):
            require_length("the boolean mask of integers", indices, self.dim)
            indices = tuple(np.flatnonzero(np.broadcast_to(indices, self.dim)))
        if max(indices) >= self.dim:
            raise UserError(
                f"integers has the index {max(indices)}, and dim is {self.dim}. "
                f"Use indices from 0 to {self.dim - 1}."
            )
        low, high = self.low, self.high
        self.is_integer = np.isin(np.arange(self.dim), indices)
        self.low = np.where(self.is_integer, np.ceil(low), low)
        self.high = np.where(self.is_integer, np.floor(high), high)
        for index in np.flatnonzero(self.low > self.high)[:1]:
            raise UserError(
                f"coordinate {index} is in integers, and its bounds "
                f"{low[index]:g}:{high[index]:g} contain no integer. Widen them."
            )


def require_length(name: str, values: Sized, dim: int) -> None:
    if len(values) not in (1, dim):
        raise UserError(f"{name} has {len(values)} entries, and dim is {dim}. Give 1 or {dim}.")
