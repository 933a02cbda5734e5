"""Wraps a compiled task so that it accumulates metrics. A run without metrics is not wrapped."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.compat.numba_references import pass_by_reference
from mpi_es.config.metric_values import REDUCTIONS
from mpi_es.jit import jitable, label_closure
from mpi_es.problems.metrics import DESCRIPTOR_KEY, MetricLayout
from mpi_es.tasks.compiled import UnsupportedTaskError
from mpi_es.tasks.simulator import Simulator

_MEAN, _LAST, _MAX = map(REDUCTIONS.index, ("mean", "last", "max"))


@pass_by_reference
class Accumulator(NamedTuple):
    entries: Ints  # rows of (column, index in `info`, index in REDUCTIONS, whether it is implicit)
    info: Floats  # the values of the last step
    values: Floats  # one per column
    initial_values: Floats
    step_count: Ints  # one element
    descriptor: Floats  # a view of the columns that `finish` computes; often empty


def attach_metrics(simulator: Simulator, layout: MetricLayout) -> Simulator:
    """Return a simulator whose `finish` writes the columns of `layout`."""
    if not layout.size:
        return simulator
    offsets = np.cumsum([0, *simulator.info_sizes.values()]).tolist()
    offset_by_key = dict(zip(simulator.info_sizes, offsets, strict=False))
    values, entries, descriptor_columns = layout.initial_values.copy(), [], slice(0)
    for metric, part in zip(layout.metrics, layout.slices, strict=True):
        if metric[:3] == (DESCRIPTOR_KEY, "last", simulator.descriptor_size):
            descriptor_columns = part
        elif simulator.info_sizes.get(metric.key) == metric.size:
            options = REDUCTIONS.index(metric.reduction), metric.is_implicit
            offset = offset_by_key[metric.key]
            entries += [(part.start + i, offset + i, *options) for i in range(metric.size)]
        elif not metric.is_implicit:
            raise UnsupportedTaskError(
                f"the compiled implementation lacks the metric {metric.key}:{metric.reduction}"
            )
    accumulator = Accumulator(
        np.array(entries, np.int64).reshape(-1, 4),
        np.zeros(offsets[-1]),
        values,
        layout.initial_values,
        np.zeros(1, np.int64),
        values[descriptor_columns],
    )
    name = simulator.name and f"{simulator.name}-metrics"
    begin, step, finish = _create_functions(
        name, simulator.begin, simulator.step, simulator.finish, simulator.write_info
    )
    sim = simulator.sim, simulator.info_data, accumulator
    return replace(simulator, name=name, sim=sim, begin=begin, step=step, finish=finish)


@functools.cache
def _create_functions(
    name: str | None,
    begin_task: Callable[..., Any],
    step_task: Callable[..., Any],
    finish_task: Callable[..., Any],
    write_info: Callable[..., Any],
) -> list[Any]:
    def begin(context: Any, start: Floats, observation: Floats) -> None:
        sim, _, accumulator = context
        begin_task(sim, start, observation)
        accumulator.step_count[0] = 0
        for column in range(len(accumulator.values)):
            accumulator.values[column] = accumulator.initial_values[column]

    def step(context: Any, action: Floats, observation: Floats) -> tuple[float, bool]:
        sim, info_data, accumulator = context
        reward, terminated = step_task(sim, action, observation)
        has_diverged = terminated and finish_task(sim, accumulator.values[:0])
        if not has_diverged:
            write_info(sim, info_data, accumulator.info)
            _add_step(accumulator)
        return reward, terminated

    def finish(context: Any, columns: Floats) -> bool:
        sim, _, accumulator = context
        has_diverged = finish_task(sim, accumulator.descriptor)
        _write_metrics(accumulator, has_diverged, columns)
        return has_diverged

    label = name or step_task.__qualname__
    return [jitable(label_closure(function, label)) for function in (begin, step, finish)]


@jitable
def _add_step(accumulator: Accumulator) -> None:
    entries, values = accumulator.entries, accumulator.values
    for row in range(len(entries)):
        column, value, reduction = (
            entries[row, 0],
            accumulator.info[entries[row, 1]],
            entries[row, 2],
        )
        if accumulator.step_count[0] == 0 or reduction == _LAST:
            values[column] = value
        elif reduction == _MAX:
            values[column] = np.maximum(values[column], value)
        else:
            values[column] += value
    accumulator.step_count[0] += 1


@jitable
def _write_metrics(accumulator: Accumulator, has_diverged: bool, columns: Floats) -> None:
    entries = accumulator.entries
    for column in range(len(columns)):
        columns[column] = accumulator.values[column]
    for row in range(len(entries)):
        if entries[row, 2] == _MEAN:
            columns[entries[row, 0]] /= accumulator.step_count[0]
        if entries[row, 3] and has_diverged:
            columns[entries[row, 0]] = np.nan
