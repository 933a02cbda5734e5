"""Means of the metrics over a set of episodes."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.problems.metrics import IMPLICIT_SUCCESS, SUCCESS_KEY, MetricLayout
from mpi_es.problems.records import Records, is_skipped
from mpi_es.scores import MetricEstimate


def compute_metric_means(layout: MetricLayout, records: Records) -> dict[str, float]:
    """Return each metric's mean over the episodes that have it."""
    if (values := _read_values(layout, records)) is None:
        return {}
    return name_values(layout, _average_known(values.reshape(-1, layout.size)).tolist())


def estimate_metrics(layout: MetricLayout, records: Records) -> dict[str, MetricEstimate]:
    """Estimate one policy's metrics from (tasks, episodes) records, with one sample per seed."""
    if (values := _read_values(layout, records)) is None:
        return {}
    if records.size == 1:  # an objective's best member, which most generations replace
        means = name_values(layout, values[0, 0].tolist())
        return {name: MetricEstimate(mean, math.nan, mean) for name, mean in means.items()}
    samples = _average_known(values)
    counts = np.count_nonzero(~np.isnan(samples), axis=0)
    with np.errstate(all="ignore"):
        first_known = np.fmax.reduce(samples)
        offsets = samples - first_known  # so that equal samples have an error of exactly 0
        mean_offsets = _average_known(offsets)
        errors = np.sqrt(_average_known((offsets - mean_offsets) ** 2) / (counts - 1))
    return name_estimates(layout, np.column_stack((first_known + mean_offsets, errors, samples[0])))


def name_estimates(layout: MetricLayout, rows: Floats) -> dict[str, MetricEstimate]:
    """`rows` has the fields of one `MetricEstimate` per column of `layout`."""
    estimates = dict(zip(layout.names, map(MetricEstimate._make, rows.tolist()), strict=True))
    return {name: estimates[name] for name in name_values(layout, rows[:, 0].tolist())}


def name_values(layout: MetricLayout, values: Iterable[float]) -> dict[str, float]:
    """Omit `is_success` if it was neither requested nor reported."""
    named = dict(zip(layout.names, values, strict=True))
    if IMPLICIT_SUCCESS in layout.metrics and math.isnan(named[SUCCESS_KEY]):
        del named[SUCCESS_KEY]
    return named


def have_equal_first_values(
    first: Mapping[str, MetricEstimate], second: Mapping[str, MetricEstimate]
) -> bool:
    values = [(first[x].first_value, second[x].first_value) for x in first.keys() & second.keys()]
    actual, expected = np.reshape(values, (-1, 2)).T
    return bool(np.allclose(actual, expected, rtol=1e-9, atol=0, equal_nan=True))


def _read_values(layout: MetricLayout, records: Records) -> Floats | None:
    """Return None if there is no value. An episode that reports no `is_success` has failed."""
    if not (layout.size and records.size):
        return None
    values = records["metrics"]
    if IMPLICIT_SUCCESS not in layout.metrics:
        return values
    is_missing = np.isnan(values[..., -1])
    if is_missing.all():
        return values if layout.size > 1 else None
    values = values.copy()
    values[is_missing & ~is_skipped(records), -1] = 0.0
    return values


def _average_known(values: Floats) -> Floats:
    """Average the first axis without its NaN entries. Unlike `np.nanmean`, this never warns."""
    is_known = ~np.isnan(values)
    with np.errstate(all="ignore"):
        return values.sum(axis=0, where=is_known) / is_known.sum(axis=0)
