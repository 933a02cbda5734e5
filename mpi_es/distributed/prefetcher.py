"""Runs an evaluation in few rounds: idle ranks run the episodes that its later stages may request.

An episode depends only on its policy, task and seed, so a cached record equals a new one. A record
that is never requested is discarded, and so is the error of a prefetched episode.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.distributed import prefetch_plan
from mpi_es.distributed.executor import BatchResult, ExecutedRound, RolloutExecutor
from mpi_es.distributed.prefetch_model import MeasuredRequest, PrefetchModel
from mpi_es.distributed.prefetch_plan import Selection, plan_round, select_all
from mpi_es.distributed.round_model import JobLayout
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import Records, is_skipped

Forecast = Callable[[], Sequence[Batch]]  # returns the episodes to prefetch, the likeliest first
RunRound = Callable[[Sequence[Batch], Sequence[Batch]], list[BatchResult]]


@contextmanager
def prefetch_episodes(executor: RolloutExecutor, forecast: Forecast | None) -> Iterator[RunRound]:
    """Yield a function that runs an evaluation's batches, and then the searches', in one round."""
    if forecast is None:
        yield lambda batches, populations: executor.run_episodes([*batches, *populations])
        return
    prefetcher = Prefetcher(executor, forecast)
    yield prefetcher.run_round
    prefetcher.report_rounds()


class Prefetcher:
    """The cache of one evaluation."""

    def __init__(self, executor: RolloutExecutor, forecast: Forecast) -> None:
        self._executor, self._create_forecast = executor, forecast
        self._records: dict[Hashable, dict[int, Records]] = defaultdict(dict)  # by key and seed
        self._requests: list[tuple[list[Selection], list[Selection], ExecutedRound | None]] = []

    def run_round(
        self, batches: Sequence[Batch], populations: Sequence[Batch]
    ) -> list[BatchResult]:
        requested, rank_count = list(map(select_all, batches)), self._executor.rank_count
        forecast = self._forecast if rank_count >= prefetch_plan.MIN_RANK_COUNT else []
        search_episode_count = sum(batch.seeds.size for batch in populations)
        required, prefetched = plan_round(
            requested, forecast, self._records, search_episode_count, rank_count
        )
        selections, executed, results = required + prefetched, None, []
        if selections or populations:
            optional_indices = range(len(required), len(selections))
            executed = self._executor.execute_round(
                [*(x.create_batch() for x in selections), *populations], optional_indices
            )
            results = executed.results
            for index, selection in enumerate(selections):
                self._store_records(selection, results[index].records[0], index in optional_indices)
        self._requests.append((requested, selections, executed))
        return [*map(self._read_result, requested), *results[len(selections) :]]

    def report_rounds(self) -> None:
        """Give the scaling model all rounds together, since other jobs divide them differently."""
        rounds = [executed for _, _, executed in self._requests if executed]
        if not (rounds and (model := self._executor.scaling_model)):
            return
        seconds, stop_time = sum(x.stop_time - x.start_time for x in rounds), rounds[-1].stop_time
        busy_seconds = sum(x.busy_seconds for x in rounds) - self._sum_unused_seconds()
        if model.add_round(stop_time - seconds, stop_time, max(busy_seconds, 0.0)):
            model.simulate_rounds(self._estimate_seconds)

    @cached_property
    def _forecast(self) -> list[Selection]:
        return list(map(select_all, self._create_forecast()))

    @cached_property
    def _model(self) -> PrefetchModel:
        requests = [
            MeasuredRequest(requested, selections, executed.describe() if executed else None)
            for requested, selections, executed in self._requests
        ]
        return PrefetchModel(requests)

    def _estimate_seconds(self, layouts: Sequence[JobLayout]) -> Floats:
        return self._model.estimate_seconds(layouts, self._forecast)

    def _sum_unused_seconds(self) -> float:
        """Return a rank's mean time in episodes that were never requested."""
        rank_count = self._executor.rank_count
        if rank_count < prefetch_plan.MIN_RANK_COUNT:
            return 0.0
        return self._model.sum_unused_seconds() / rank_count

    def _store_records(self, selection: Selection, records: Records, is_prefetched: bool) -> None:
        has_failed = np.any(is_skipped(records), axis=0)
        for index, seed in enumerate(selection.seeds):
            if not (is_prefetched and has_failed[index]):  # a request then repeats the error
                self._records[selection.key][seed] = records[:, index]

    def _read_result(self, selection: Selection) -> BatchResult:
        columns = [self._records[selection.key][seed] for seed in selection.seeds]
        records = np.empty(selection.batch.seeds.shape, columns[0].dtype)
        for index, column in enumerate(columns):
            records[0, :, index] = column
        return BatchResult(records, np.zeros(0, np.int64))
