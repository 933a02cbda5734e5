"""Distribute episodes among the ranks, and give every rank every record."""

import itertools
import time
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.compilation import read_clock
from mpi_es.distributed.round_model import Round
from mpi_es.distributed.scaling_model import ScalingModel
from mpi_es.distributed.settings import ExecutorSettings
from mpi_es.distributed.stop_signals import STOP_REASONS, StopSignalMonitor
from mpi_es.distributed.supervisor import EpisodeSupervisor, RolloutCancelled
from mpi_es.distributed.work_stealing import MAX_CLAIM_PARAMETERS, WorkStealingScheduler
from mpi_es.policies.normaliser import count_moments
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import Records, is_skipped, name_columns
from mpi_es.seeds import Stream

FAILURE_FLAG = len(STOP_REASONS)  # the index that follows the flags of the stop reasons
# The columns of a gathered row.
EPISODE_INDEX, EPISODE_SECONDS, RECORD = range(3)
# The entries of the allreduce's `counts` field.
NOTE_COUNT, PREPARATION_COUNT, PREPARATION_NANOSECONDS = range(3)


class StopRequested(Exception):
    """Raised on all ranks together. The argument is one of `STOP_REASONS`."""


class BatchResult(NamedTuple):
    records: Records  # with the shape (members, tasks, episodes)
    moments: Ints  # of the observations; empty unless the batch collects them


class ExecutedRound(NamedTuple):
    results: list[BatchResult]
    start_time: float  # of `read_clock`
    stop_time: float
    busy_seconds: float  # a mean over the ranks
    describe: Callable[[], Round]


class RolloutExecutor:
    def __init__(
        self,
        communicator: Communicator,
        problem: Problem,
        stop_monitor: StopSignalMonitor,
        settings: ExecutorSettings,
        scaling_model: ScalingModel | None = None,
    ) -> None:
        communicator.stall_monitor.timeout = settings.stall_timeout
        on_error, episode_timeout = settings.on_error, settings.episode_timeout
        self.on_note: Callable[[str], None] = lambda text: None  # on rank 0, from any thread
        self.seconds = dict.fromkeys(("playing", "evaluating", "waiting"), 0.0)  # mean over ranks
        self.seconds["evaluation_waiting"] = 0.0  # the part of `waiting` in rounds with no search
        self._communicator, self._problem, self._stop_monitor = communicator, problem, stop_monitor
        self.scaling_model = scaling_model
        self._supervisor = EpisodeSupervisor(
            communicator, problem, stop_monitor, on_error, episode_timeout, self._emit_note
        )
        self._is_skip_note_pending = on_error == "skip"
        self._problem_notes: list[str] = []  # of this rank, until they are gathered
        self._emitted_notes: set[str] = set()
        # A timeout applies to one episode, and what an error affects must not depend on timing.
        block_size = 1 if episode_timeout else problem.preferred_batch_size
        is_adaptive = on_error != "skip" and not episode_timeout
        max_claim_size = MAX_CLAIM_PARAMETERS // problem.dim if is_adaptive else block_size
        self._scheduler = WorkStealingScheduler(communicator, block_size, max_claim_size)
        self._has_timeout = bool(episode_timeout) and not problem.is_vector
        self._follows_search = False
        # One allreduce sums the stop flags, the busy times, the note count, the ranks that have
        # prepared an evaluation and their time, the episode counts per rank and the moments. They
        # are integers, so the order of summation cannot change them.
        bounds = [0, *itertools.accumulate((FAILURE_FLAG + 1, 2, 3, communicator.size))]
        self._header_fields = [slice(*pair) for pair in itertools.pairwise(bounds)]
        self._header_size = bounds[-1]

    @property
    def rank_count(self) -> int:
        return self._communicator.size

    def run_episodes(self, batches: Sequence[Batch]) -> list[BatchResult]:
        """Run every episode of every batch. All ranks call this together."""
        results, start_time, stop_time, busy_seconds, describe = self.execute_round(batches)
        if (model := self.scaling_model) and model.add_round(start_time, stop_time, busy_seconds):
            model.simulate_round(describe())
        return results

    def execute_round(
        self, batches: Sequence[Batch], optional_indices: Container[int] = ()
    ) -> ExecutedRound:
        """Run a round that the caller reports to the scaling model.

        In the batches at `optional_indices`, an error only sets the status of records.
        """
        communicator, start_time = self._communicator, time.perf_counter()
        has_search = any(batch.stream == Stream.SEARCH for batch in batches)
        should_pause = has_search and self._stop_monitor.should_pause
        if should_pause and communicator.allreduce_sum(np.array([int(should_pause())]))[0]:
            raise StopRequested("SIGUSR1")  # a checkpoint, with no final evaluation
        offsets = [0, *itertools.accumulate(batch.seeds.size for batch in batches)]
        bounds = [
            *itertools.accumulate(map(self._count_moments, batches), initial=self._header_size)
        ]
        totals = np.zeros(bounds[-1], np.int64)
        stop_flags, busy_nanoseconds, counts, row_counts = [totals[x] for x in self._header_fields]
        moments = [totals[start:stop] for start, stop in itertools.pairwise(bounds)]
        chunks = [np.empty((0, RECORD + self._problem.record_size))]
        self._supervisor.activate()
        communicator.control.poll()  # even if this rank gets no episodes
        parallel_start, block_offset = read_clock(), 0
        follows_search, self._follows_search = self._follows_search, has_search
        try:
            if follows_search and not has_search:
                # Otherwise each later stage would wait for the ranks that had no episode so far.
                self._prepare_episodes(batches[0]._replace(stream=Stream.EVALUATION), counts)
            for index, batch in enumerate(batches):
                batch_start = time.perf_counter_ns()
                scheduler, size = self._get_scheduler(batch), batch.seeds.size
                ranges = scheduler.claim_ranges(index, block_offset, size)
                chunks += self._run_claims(
                    batch,
                    scheduler,
                    ranges,
                    offsets[index],
                    moments[index],
                    counts,
                    index in optional_indices,
                )
                block_offset += scheduler.count_blocks(size)
                is_search = int(batch.stream == Stream.SEARCH)
                busy_nanoseconds[is_search] += time.perf_counter_ns() - batch_start
        except RolloutCancelled:
            stop_flags[FAILURE_FLAG] = communicator.control.has_failure
            if reason := self._stop_monitor.get_stop_reason():
                stop_flags[STOP_REASONS.index(reason)] = 1
        except BaseException as error:
            communicator.control.report_failure(error)
            stop_flags[FAILURE_FLAG] = 1
            communicator.contribute_to_allreduce(totals)
            raise
        local_rows = np.concatenate(chunks)
        row_counts[communicator.rank], counts[NOTE_COUNT] = (
            len(local_rows),
            len(self._problem_notes),
        )

        communicator.reset_work_counters()
        totals[:] = communicator.allreduce_sum(totals)
        if any(stop_flags.tolist()):
            if stop_flags[FAILURE_FLAG]:
                communicator.control.raise_failure()
            if self.scaling_model:
                self.scaling_model.discard_round()
            raise StopRequested(STOP_REASONS[stop_flags.nonzero()[0][0]])
        rows = communicator.allgather(local_rows, row_counts)
        parallel_stop = read_clock()
        ordered_rows = np.empty((len(rows), self._problem.record_size))
        ordered_rows[rows[:, EPISODE_INDEX].astype(np.int64)] = rows[:, RECORD:]
        records = name_columns(ordered_rows)
        results = [
            BatchResult(records[offsets[i] : offsets[i + 1]].reshape(batch.seeds.shape), moments[i])
            for i, batch in enumerate(batches)
        ]
        if self._is_skip_note_pending:
            required = [x for index, x in enumerate(results) if index not in optional_indices]
            self._note_first_skipped_error(required)
        if counts[NOTE_COUNT]:
            self._gather_problem_notes()
        busy = self._record_times(time.perf_counter() - start_time, busy_nanoseconds, has_search)
        describe = partial(self._describe_round, batches, records, rows, counts, totals)
        return ExecutedRound(results, parallel_start, parallel_stop, busy, describe)

    def _count_moments(self, batch: Batch) -> int:
        if not (batch.updates_normaliser or batch.samples_inputs):
            return 0
        return count_moments(self._problem.observation_size, batch.samples_inputs)

    def _record_times(self, elapsed: float, busy_nanoseconds: Ints, has_search: bool) -> float:
        """Return a rank's mean seconds in episodes.

        `busy_nanoseconds` has all ranks' totals in evaluation episodes and search episodes.
        """
        rank_count = self._communicator.size
        evaluating, playing = (total / (1e9 * rank_count) for total in busy_nanoseconds.tolist())
        waiting = elapsed - playing - evaluating
        self.seconds["playing"] += playing
        self.seconds["evaluating"] += evaluating
        self.seconds["waiting"] += waiting
        self.seconds["evaluation_waiting"] += 0.0 if has_search else waiting
        return playing + evaluating

    def _describe_round(
        self, batches: Sequence[Batch], records: Records, rows: Floats, counts: Ints, totals: Ints
    ) -> Round:
        seconds = np.empty(len(rows))
        seconds[rows[:, EPISODE_INDEX].astype(np.int64)] = rows[:, EPISODE_SECONDS]
        return Round(
            batches,
            [self._get_scheduler(batch).block_size for batch in batches],
            records["steps"],
            seconds,
            counts[PREPARATION_NANOSECONDS] / (1e9 * max(counts[PREPARATION_COUNT], 1)),
            totals.nbytes,
            rows.nbytes,
        )

    def _get_scheduler(self, batch: Batch) -> WorkStealingScheduler:
        if not self._has_timeout and (block_size := self._problem.get_block_size(batch)):
            return WorkStealingScheduler(self._communicator, block_size, block_size)
        return self._scheduler

    def _run_claims(
        self,
        batch: Batch,
        scheduler: WorkStealingScheduler,
        ranges: Iterator[tuple[int, int]],
        offset: int,
        moments: Ints,
        counts: Ints,
        is_optional: bool,
    ) -> Iterator[Floats]:
        """Rows of (offset + episode index, seconds, *record) for this rank's episodes."""
        last_time = read_clock()
        for start_index, stop_index in ranges:
            last_time += self._prepare_episodes(batch, counts)
            start_time = read_clock()
            records = self._supervisor.run_episodes(
                batch, start_index, stop_index, moments, is_optional
            )
            rows = np.empty((len(records), RECORD + self._problem.record_size))
            rows[:, EPISODE_INDEX] = np.arange(offset + start_index, offset + stop_index)
            rows[:, RECORD:] = records
            stop_time = read_clock()
            rows[:, EPISODE_SECONDS], last_time = (stop_time - last_time) / len(rows), stop_time
            scheduler.record_duration(len(rows), stop_time - start_time)
            yield rows

    def _prepare_episodes(self, batch: Batch, counts: Ints) -> float:
        """Return the seconds that were added to `counts`, which are no part of an episode."""
        if batch.stream == Stream.SEARCH or counts[PREPARATION_COUNT]:
            self._problem_notes += self._problem.prepare_episodes(batch)
            return 0.0
        # Each rank checks its environment once, so more ranks do not divide this time.
        start_time = read_clock()
        self._problem_notes += self._problem.prepare_episodes(batch)
        seconds = max(read_clock() - start_time, 0.0)
        counts[PREPARATION_COUNT:] = 1, 1e9 * seconds
        return seconds

    def _note_first_skipped_error(self, results: Sequence[BatchResult]) -> None:
        if any(is_skipped(result.records).any() for result in results):
            self._is_skip_note_pending = False
            texts = self._communicator.allgather_objects(self._supervisor.first_skipped_error)
            for rank, text in enumerate(texts):
                if text:
                    self._emit_note(f"skipped an episode on rank {rank}, which raised {text}")
                    return

    def _gather_problem_notes(self) -> None:
        for text in itertools.chain(*self._communicator.allgather_objects(self._problem_notes)):
            if text not in self._emitted_notes:
                self._emitted_notes.add(text)
                self._emit_note(text)
        self._problem_notes.clear()

    def _emit_note(self, text: str) -> None:
        if self._communicator.rank == 0:
            self.on_note(text)
