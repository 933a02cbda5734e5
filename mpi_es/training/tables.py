"""Buffers records until the next checkpoint."""

import numbers
import operator
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mpi_es.callbacks.base import Record
from mpi_es.errors import UserError
from mpi_es.storage import PHASES
from mpi_es.storage.layout import SECOND_AXIS, Rows

# A full buffer triggers a checkpoint, so memory use stays constant.
BUFFER_BYTES, BUFFER_ROWS = 2**25, 2**15


def create_history_dtype(member_count: int, task_count: int) -> np.dtype:
    integers = ("generation", "env_steps", "invalid", "restarts", "cheap_substeps", "drifted")
    floats = ("seconds", "wall_seconds", "mean_fitness", "best_fitness", "worst_fitness", "sigma")
    counts = ("evaluation_steps",)  # a float, so that the rows of an older file become NaN
    vectors = {"fitness": member_count, "task_fitness": task_count}
    return _create_dtype(
        (*integers, "search", "failed", "timed_out"), (*floats, *counts, *PHASES), vectors
    )


def create_evaluation_dtype(task_count: int) -> np.dtype:
    integers = ("generation", "env_steps", "episodes", "truncated")
    floats = ("seconds", "wall_seconds", "mean_return", "standard_error")
    return _create_dtype(integers, floats, {"task_return": task_count})


def _create_dtype(
    integers: tuple[str, ...], floats: tuple[str, ...], vectors: dict[str, int]
) -> np.dtype:
    scalars = [*((name, "i8") for name in integers), *((name, "f8") for name in floats)]
    return np.dtype([*scalars, *((name, "f8", (size,)) for name, size in vectors.items())])


class RowBuffer:
    def __init__(
        self, dtype: np.dtype, start_index: int, optional_names: Sequence[str] = ()
    ) -> None:
        """The run file already holds the rows before `start_index`.

        A column of `optional_names` is created once a record has a value for it.
        """
        self._optional_names = optional_names
        self._start_index, self._row_count = start_index, 0
        self._names = dtype.names or ()
        self._get_values = operator.itemgetter(*self._names)
        row_bytes = dtype.itemsize + 8 * len(optional_names)
        self._rows = np.empty(min(1 + BUFFER_BYTES // row_bytes, BUFFER_ROWS), dtype)
        self._optional_columns: dict[str, np.ndarray] = {}

    @property
    def is_full(self) -> bool:
        return self._row_count == len(self._rows)

    def append(self, record: Record) -> None:
        self._rows[self._row_count] = self._get_values(record)
        self._row_count += 1
        for name in self._optional_names:
            if name in record:
                self._set_optional_value(name, record[name])

    def add_user_value(self, name: Any, value: Any) -> None:
        """Store a value that a callback added to the last record. Other rows hold NaN."""
        is_name_valid = isinstance(name, str) and re.fullmatch(r"\w[\w .-]*", name)
        if not is_name_valid or name in SECOND_AXIS.values():
            raise UserError(
                f"a callback added the key {name!r} to a record. Use letters, digits, spaces and "
                "the characters _ . - and neither 'member' nor 'task'."
            )
        if not isinstance(value, numbers.Real | np.bool_):
            raise UserError(
                f"a callback set record[{name!r}] to {reprlib.repr(value)}. A record stores single "
                "numbers: use float(value), or keep arrays in the callback's state."
            )
        self._set_optional_value(name, value)

    def _set_optional_value(self, name: str, value: Any) -> None:
        if name not in self._optional_columns:
            self._optional_columns[name] = np.full(len(self._rows), np.nan)
        self._optional_columns[name][self._row_count - 1] = value

    def drain(self) -> Rows:
        columns = {name: self._rows[name][: self._row_count].copy() for name in self._names}
        columns |= {name: x[: self._row_count] for name, x in self._optional_columns.items()}
        self._optional_columns = {}
        rows = Rows(self._start_index, columns)
        self._start_index, self._row_count = self._start_index + self._row_count, 0
        return rows
