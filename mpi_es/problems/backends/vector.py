"""A block's episodes in one vector environment, each in its own sub-environment.

Only a sub-environment's first episode counts, so what follows an autoreset is ignored.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.errors import UserError
from mpi_es.jit import kernel
from mpi_es.policies.actions import create_action_reader
from mpi_es.policies.model import PolicyModel
from mpi_es.problems.metrics import MetricLayout
from mpi_es.problems.records import METRICS, RETURN, STATUS, STEPS, StepLimit
from mpi_es.tasks.vector import VectorSimulator
from mpi_es.tasks.vector_info import read_info_entry

SeedConverter = Callable[[Ints], Any]  # one seed per sub-environment -> the argument of `reset`


def get_first_seed(seeds: Ints) -> int:
    return int(seeds[0])


class VectorTraits(NamedTuple):
    """What start-up trials show about a vector environment."""

    convert_seeds: SeedConverter = get_first_seed
    is_repeatable: bool = False  # whether equal seeds give equal episodes
    resets_rows: bool = False  # whether finished sub-environments need and accept a `reset_mask`


class VectorEpisodes:
    """Implements `BlockEpisodes`. There may be more sub-environments than `seeds`."""

    def __init__(
        self,
        simulator: VectorSimulator,
        traits: VectorTraits,
        model: PolicyModel,
        layout: MetricLayout,
        seeds: Ints,
        limit: StepLimit,
    ) -> None:
        self._simulator, self._resets_rows = simulator, traits.resets_rows
        self._step_count, self._limit = 0, tuple(map(int, limit))
        size, head = simulator.size, model.action_head
        self.observations = np.zeros((size, model.observation_size))
        # A sub-environment that cannot be skipped needs a valid action, even without an episode.
        self.actions = np.tile(np.where(head["choices"], head["low"], head["centre"]), (size, 1))
        self.records = np.zeros((len(seeds), METRICS + layout.size))
        self._metrics = VectorMetrics(layout, self.records[:, METRICS:])
        self._write_observations = model.create_batch_writer(self.observations)
        self._read_actions = create_action_reader(model.action_space, is_batch=True)
        self._indices = np.arange(len(seeds))
        observations = simulator.reset(traits.convert_seeds(np.resize(seeds, size)))
        self._write_observations(observations, np.arange(size))

    def step(self, rows: Ints) -> bool:
        simulator, self._step_count = self._simulator, self._step_count + 1
        if simulator.steps_subsets:
            result = simulator.step(self._read_actions(self.actions[rows]), rows)
            indices = self._indices[: len(rows)]  # of `rows` in the result
        else:
            result, indices = simulator.step(self._read_actions(self.actions)), rows
        observations, _, terminations, truncations, info = result
        self._write_observations(observations, rows)
        has_ended = _add_step(
            self.records, rows, indices, *result[1:4], self._step_count, *self._limit
        )
        if info and (has_ended or self._metrics.needs_steps):
            is_final = self.records[rows, STEPS] > 0
            self._metrics.add_step(info, terminations | truncations, rows, indices, is_final)
        if self._resets_rows and (is_done := terminations | truncations).any():
            simulator.reset_rows(is_done)
        return has_ended


class VectorMetrics:
    """`MetricAccumulator` for all rows of a block. Its `columns` are valid after every step."""

    def __init__(self, layout: MetricLayout, columns: Floats) -> None:
        columns[:] = layout.initial_values
        self.needs_steps = not all(metric.is_implicit for metric in layout.metrics)
        self._entries = [
            (metric, columns[:, part], np.zeros_like(columns[:, part]), np.zeros((len(columns), 1)))
            for metric, part in zip(layout.metrics, layout.slices, strict=True)
        ]

    def add_step(
        self,
        info: Mapping[str, Any],
        is_done: np.ndarray,
        rows: Ints,
        indices: Ints,
        is_final: np.ndarray,
    ) -> None:
        """`indices` locates `rows` in `info` and `is_done`. `is_final` has an entry per row."""
        for metric, columns, totals, counts in self._entries:
            if not (entry := read_info_entry(info, metric.key, is_done)):
                continue
            if (size := entry.values.shape[1]) != metric.size:
                if metric.is_implicit and metric.size == 1:  # nobody requested it
                    continue
                raise UserError(
                    f"expected info[{metric.key!r}] to hold {metric.size} numbers per "
                    f"sub-environment, as in the first episode, got {size}."
                )
            is_counted = entry.is_present[indices] & (is_final | (not metric.is_implicit))
            counted, values = rows[is_counted], entry.values[indices[is_counted]]
            counts[counted] += 1
            if metric.reduction == "max":
                values = np.where(counts[counted] > 1, np.maximum(columns[counted], values), values)
            elif metric.reduction != "last":
                totals[counted] = values = totals[counted] + values
            columns[counted] = values / counts[counted] if metric.reduction == "mean" else values


@kernel
def _add_step(
    records: Floats,
    rows: Ints,
    indices: Ints,
    rewards: np.ndarray,
    terminations: np.ndarray,
    truncations: np.ndarray,
    step_count: int,
    horizon: int,
    horizon_status: int,
) -> bool:
    """Add one step to the records of `rows`. Return whether an episode has ended."""
    has_ended = False
    for i, row in enumerate(rows):
        records[row, RETURN] += rewards[indices[i]]
        is_done = terminations[indices[i]] or truncations[indices[i]]
        if is_done or step_count >= horizon:
            records[row, STEPS], has_ended = step_count, True
            if not is_done:
                records[row, STATUS] = horizon_status
    return has_ended
