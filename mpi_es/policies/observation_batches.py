"""Writes a vector environment's observations into a matrix, with one flat observation per row."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from mpi_es.arrays import Floats, Ints
from mpi_es.errors import UserError
from mpi_es.policies.spaces import Keys, format_keys, get_leaf_spaces

# (observations, rows): there is one observation per row of the matrix, or one per entry of `rows`.
# Only `rows` need to be written.
BatchWriter = Callable[[Any, Ints], None]


def create_batch_writer(space: Space, flat: Floats) -> BatchWriter:
    leaves = get_leaf_spaces(space)
    parts = np.split(flat, np.cumsum([spaces.flatdim(x) for x in leaves.values()])[:-1], axis=1)
    writers = [create_array_writer(x, part) for x, part in zip(leaves.values(), parts, strict=True)]
    return combine_writers(space, dict(zip(leaves, writers, strict=True)), len(flat))


def combine_writers(space: Space, writers: dict[Keys, BatchWriter], row_count: int) -> BatchWriter:
    """Return a writer that checks the shape of each entry, and passes it to its own writer."""
    leaves = get_leaf_spaces(space).items()
    entries = [(keys, (row_count, *(x.shape or ())), writers[keys]) for keys, x in leaves]

    def write_entries(observations: Any, rows: Ints) -> None:
        for keys, shape, write_entry in entries:
            try:
                array = observations
                for key in keys:
                    array = array[key]
            except (LookupError, TypeError):
                array = None
            actual_shape = getattr(array, "shape", None)
            if actual_shape != shape and actual_shape != (len(rows), *shape[1:]):
                actual = reprlib.repr(array) if actual_shape is None else f"shape {actual_shape}"
                raise UserError(
                    f"expected {format_keys(('observations', *keys))} of shape "
                    f"{shape} from {row_count} sub-environments, got {actual}. "
                    "Return one row each, as `single_observation_space` describes."
                )
            write_entry(array, rows)

    return write_entries


def create_array_writer(space: Space, flat: Floats) -> BatchWriter:
    """Return the writer for a space that is neither a Dict nor a Tuple."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _create_one_hot_writer(space, flat)
    target = flat.reshape(len(flat), *space.shape or ())  # a view, since it only splits an axis

    def write_array(array: np.ndarray, rows: Ints) -> None:
        target[... if len(array) == len(target) else rows] = array

    return write_array


def create_row_writer(writers: list[Callable[[Any], None]]) -> BatchWriter:
    """Return a writer that passes each observation to the writer of its row."""

    def write_rows(array: np.ndarray, rows: Ints) -> None:
        for index, row in enumerate(rows.tolist()):
            writers[row](array[row if len(array) == len(writers) else index])

    return write_rows


def _create_one_hot_writer(
    space: spaces.Discrete | spaces.MultiDiscrete, flat: Floats
) -> BatchWriter:
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    offsets, starts = sizes.cumsum(dtype=np.int64) - sizes, np.ravel(space.start)

    def write_one_hot(array: np.ndarray, rows: Ints) -> None:
        values = array[rows] if len(array) == len(flat) else array
        indices = values.reshape(len(rows), len(sizes)).astype(np.int64) - starts
        if ((indices < 0) | (indices >= sizes)).any():
            raise UserError(
                f"expected observations in {space}, got {reprlib.repr(values.tolist())}. "
                "Make them match `single_observation_space`."
            )
        flat[rows] = 0.0
        flat[rows[:, None], offsets + indices] = 1.0

    return write_one_hot
