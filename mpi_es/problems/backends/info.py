"""Reads metrics from mappings: the `info` of an episode's steps, or an objective's result."""

import math
import operator
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.errors import UserError
from mpi_es.problems.metrics import IMPLICIT_SUCCESS, Metric, MetricLayout

OBJECTIVE_KEY = "objective"
_SCALAR_TYPES = (float, int, np.floating, np.integer, np.bool_)
_COMBINE: dict[str, Any] = {
    "sum": operator.add,
    "mean": operator.add,
    "max": np.maximum,
    "last": lambda _, x: x,
}


class MetricAccumulator:
    """One episode's metrics. A step whose `info` lacks a key does not count toward that metric."""

    def __init__(self, layout: MetricLayout) -> None:
        self._layout = layout
        self._values: list[Any] = [None] * len(layout.metrics)
        self._counts = [0] * len(layout.metrics)
        self._requested = [(i, x) for i, x in enumerate(layout.metrics) if not x.is_implicit]
        self._implicit = [(i, x) for i, x in enumerate(layout.metrics) if x.is_implicit]
        self.needs_steps = bool(self._requested)  # otherwise `add_step` can be skipped

    def add_step(self, info: Any) -> None:
        self._add_values(info, self._requested)

    def write_metrics(self, final_info: Any, columns: Floats) -> None:
        """Fill a record's metric `columns`. `final_info` is None if the simulation diverged."""
        self._add_values(final_info, self._implicit)
        layout = self._layout
        columns[:] = layout.initial_values
        for metric, part, value, count in zip(
            layout.metrics, layout.slices, self._values, self._counts, strict=True
        ):
            if count:
                columns[part] = value / count if metric.reduction == "mean" else value

    def _add_values(self, info: Any, metrics: list[tuple[int, Metric]]) -> None:
        values, counts = self._values, self._counts
        for index, metric in metrics if info else ():
            if (value := read_metric(info, metric)) is not None:
                combine = _COMBINE[metric.reduction]
                values[index] = combine(values[index], value) if counts[index] else value
                counts[index] += 1


def read_metric(info: Any, metric: Metric) -> float | Floats | None:
    """Return a copy of the metric's entry of `info`, or None if there is no such entry."""
    value = info.get(metric.key) if isinstance(info, dict | Mapping) else None
    if value is None:
        return None
    if metric.size == 1 and isinstance(value, _SCALAR_TYPES):
        return float(value)
    if (vector := convert_to_numbers(value)) is not None and vector.size == metric.size:
        return vector.ravel()
    if metric == IMPLICIT_SUCCESS:  # a key that nobody requested must not end a run
        return math.nan
    raise UserError(
        f'expected info["{metric.key}"] to hold {metric.size} numbers, as in the first episode, '
        f"got {reprlib.repr(value)}."
    )


def read_objective_mapping(result: Any, layout: MetricLayout, rows: Floats, name: str) -> Any:
    """Fill one of `rows` per point from what the objective `name` returned, and return its value.

    A metric that `result` lacks is NaN, so a failed call may return a plain number.
    """
    rows.fill(np.nan)
    if not isinstance(result, dict | Mapping):
        return result
    if OBJECTIVE_KEY not in result:
        raise UserError(
            f"the objective {name} returned a mapping with the keys {list(result)}. "
            f"Add its value under the key {OBJECTIVE_KEY!r}."
        )
    for metric, part in zip(layout.metrics, layout.slices, strict=True):
        if (value := result.get(metric.key)) is None:
            continue
        if len(rows) == metric.size == 1 and isinstance(value, float):  # the common case, quickly
            rows[0, part.start] = value
            continue
        array, shape = convert_to_numbers(value), (len(rows), metric.size)
        if array is None or array.size != math.prod(shape) or 1 < len(rows) != len(array):
            raise UserError(
                f"expected the objective {name} to return {metric.key!r} as numbers of shape "
                f"{shape}, one row per point, got {reprlib.repr(value)}."
            )
        rows[:, part] = array.reshape(shape)
    return result[OBJECTIVE_KEY]


def measure_info_sizes(info: Any) -> dict[str, int]:
    """Return the size of each entry of `info` that holds numbers."""
    entries = info.items() if isinstance(info, Mapping) else ()
    arrays = {key: convert_to_numbers(value) for key, value in entries if isinstance(key, str)}
    return {key: x.size for key, x in arrays.items() if x is not None and x.size}


def convert_to_numbers(value: Any) -> Floats | None:
    """Return a float64 copy of a number or an array, or None for anything else."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    return array.astype(np.float64) if array.dtype.kind in "biuf" else None
