"""The time of an evaluation's rounds on other jobs, which prefetch more or fewer episodes."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.distributed.prefetch_plan import Selection, plan_round
from mpi_es.distributed.round_model import JobLayout, Round, estimate_round_seconds

EMPTY_ROUND = Round([], [], np.empty(0), np.empty(0), 0.0, 0, 0)


class MeasuredRequest(NamedTuple):
    """One round that a procedure requested, and what this job ran for it."""

    requested: Sequence[Selection]
    executed: Sequence[Selection]  # the first batches of `measured`; the rest are the searches'
    measured: Round | None  # None if all episodes were cached


class PrefetchModel:
    def __init__(self, requests: Sequence[MeasuredRequest]) -> None:
        self._requests = requests
        # By key and seed: the step counts and the seconds, with the shape (2, tasks).
        self._costs: dict[Hashable, dict[int, Floats]] = defaultdict(dict)
        for _, executed, measured in requests:
            if measured:
                costs = np.array([measured.step_counts, measured.episode_seconds])
                for x in executed:
                    part, costs = costs[:, : x.episode_count], costs[:, x.episode_count :]
                    columns = part.reshape(2, -1, len(x.seeds)).transpose(2, 0, 1)
                    self._costs[x.key].update(zip(x.seeds, columns, strict=True))

    def sum_unused_seconds(self) -> float:
        requested = {(x.key, seed) for r in self._requests for x in r.requested for seed in x.seeds}
        return sum(
            float(cost[1].sum())
            for key, costs in self._costs.items()
            for seed, cost in costs.items()
            if (key, seed) not in requested
        )

    def estimate_seconds(
        self, layouts: Sequence[JobLayout], forecast: Sequence[Selection]
    ) -> Floats:
        return np.array([self._estimate_job_seconds(layout, forecast) for layout in layouts])

    def _estimate_job_seconds(self, layout: JobLayout, forecast: Sequence[Selection]) -> float:
        cached_seeds: dict[Hashable, set[int]] = defaultdict(set)
        seconds = 0.0
        for requested, executed, measured in self._requests:
            search = self._remove_batches(measured, len(executed)) if measured else EMPTY_ROUND
            required, prefetched = plan_round(
                requested, forecast, cached_seeds, len(search.step_counts), layout.rank_count
            )
            if (selections := required + prefetched) or search.batches:
                seconds += estimate_round_seconds(self._add_batches(search, selections), [layout])[
                    0
                ]
            for selection in selections:
                cached_seeds[selection.key].update(selection.seeds)
        return seconds

    @staticmethod
    def _remove_batches(measured: Round, batch_count: int) -> Round:
        episode_count = sum(batch.seeds.size for batch in measured.batches[:batch_count])
        return measured._replace(
            batches=measured.batches[batch_count:],
            block_sizes=measured.block_sizes[batch_count:],
            step_counts=measured.step_counts[episode_count:],
            episode_seconds=measured.episode_seconds[episode_count:],
        )

    def _add_batches(self, search: Round, selections: Sequence[Selection]) -> Round:
        search_costs = np.array([search.step_counts, search.episode_seconds])
        step_counts, seconds = np.hstack([*map(self._get_costs, selections), search_costs])
        return search._replace(
            batches=[*(x.create_batch() for x in selections), *search.batches],
            block_sizes=[*[1] * len(selections), *search.block_sizes],
            step_counts=step_counts,
            episode_seconds=seconds,
        )

    def _get_costs(self, selection: Selection) -> Floats:
        """An episode that did not run copies one of its policy, or else of the first policy."""
        costs = self._costs.get(selection.key) or next(
            self._costs[x.key]
            for request in self._requests
            for x in request.executed
            if not x.batch.tasks[0].fidelity_key
        )
        substitutes = itertools.cycle(costs.values())
        columns = [costs[x] if x in costs else next(substitutes) for x in selection.seeds]
        return np.array(columns).transpose(1, 2, 0).reshape(2, -1)
