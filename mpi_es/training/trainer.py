"""The generation loop. Every rank runs it, and takes the same decisions from the same numbers."""

import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.executor import BatchResult, RolloutExecutor, StopRequested
from mpi_es.distributed.failure import summarize_error
from mpi_es.distributed.prefetcher import Forecast, RunRound, prefetch_episodes
from mpi_es.distributed.stop_signals import STOP_REASONS, StopSignalMonitor
from mpi_es.distributed.synchronization import synchronize_state
from mpi_es.evaluation.final import FinalEvaluation
from mpi_es.evaluation.forecast import can_prefetch, forecast_evaluation, forecast_final_evaluation
from mpi_es.evaluation.outcome import Evaluation
from mpi_es.evaluation.revalidation import revalidate_scores
from mpi_es.evaluation.series import Procedure
from mpi_es.problems.batch import Batch
from mpi_es.scores import get_sign
from mpi_es.training.diagnostics import Diagnostics
from mpi_es.training.evaluation_steps import EvaluationStepCounter
from mpi_es.training.output import RunOutput
from mpi_es.training.state import TrainingState

T = TypeVar("T")
GRACE_SECONDS = 10.0  # past the time limit: a third for the final selection, the rest for its score
UNRESPONSIVE_SECONDS = 0.5
STALL_LOCK_TIMEOUT_SECONDS = 20.0  # a sweep's unaffected run may be in the middle of an update


class Trainer:
    def __init__(
        self,
        training: TrainingState,
        communicator: Communicator,
        executor: RolloutExecutor,
        stop_monitor: StopSignalMonitor,
        output: RunOutput,
    ) -> None:
        self._training = training
        self._scheduler, self._evaluator = training.scheduler, training.evaluator
        self._communicator, self._executor = communicator, executor
        self._stop_monitor, self._output = stop_monitor, output
        self._diagnostics = Diagnostics(
            training.scheduler, get_sign(training.config.minimize), output.emit_note
        )
        self._has_drifted = False
        self._can_prefetch = can_prefetch(training.config, training.problem)
        self._step_counter = EvaluationStepCounter()
        self._has_user_callbacks = communicator.run_on_root(
            lambda: bool(output.callbacks.user_callbacks)
        )

    def train(self) -> None:
        """Every way out of this method writes a checkpoint of the completed generations."""
        self._stop_monitor.on_unresponsive = self._end_from_watchdog
        with self._communicator.stall_monitor.add_handler(self._end_after_stall):
            self._run_launch()

    def _run_launch(self) -> None:
        try:
            self._communicator.run_on_root(lambda: self._output.start(self._training))
            first_generation = self._training.generation
            try:
                reason = self._run_generations()
            except StopRequested as stop:
                reason = str(stop)
            if reason == "time-limit" and self._training.generation == first_generation:
                self._diagnostics.report_no_generation(self._training.config.time_limit)
            elif not reason.startswith("SIG"):  # a kill may follow a signal at once
                reason = self._run_final_evaluation() or reason
            self._diagnostics.check_launch()
        except BaseException as error:
            self._end("failed", summarize_error(error))
            raise
        status = "stopped" if reason in STOP_REASONS else "finished"
        self._communicator.run_on_root(lambda: self._end(status, reason))

    def _end(self, status: str, reason: str) -> None:
        with self._stop_monitor.allow_checkpoint():
            self._output.end(status, reason)

    def _run_generations(self) -> str:
        """Return the termination criterion. A signal or the time limit raises `StopRequested`."""
        scheduler = self._scheduler
        if self._evaluator.previous_launch_policy:
            self._check_resume()
        self._training.timer.start_generation()
        while not (reason := self._training.get_termination_reason()):
            # Ask: each search's members and seeds, and the evaluation episodes that are due.
            populations = scheduler.ask()
            procedure = self._evaluator.evaluate(scheduler.evaluated_search, populations[0])
            previous_policy = self._evaluator.previous_launch_policy
            procedure = self._step_counter.count_steps(procedure, previous_policy)
            batches = next(procedure, [])

            # Evaluate this rank's share of the episodes, and gather the records of all ranks.
            if batches:
                results, evaluation = self._run_with_evaluation(populations, procedure, batches)
            else:
                results, evaluation = self._executor.run_episodes(populations), None

            # Tell: the same update on every rank.
            is_stop_requested = self._update(populations, results, evaluation)
            if self._communicator.size > 1:
                is_stop_requested = self._synchronize(is_stop_requested)
            if is_stop_requested:
                return self._training.get_termination_reason() or "callback"
        return reason

    def _run_with_evaluation(
        self,
        populations: Sequence[Batch],
        procedure: Procedure[Evaluation | None],
        batches: Sequence[Batch],
    ) -> tuple[list[BatchResult], Evaluation | None]:
        """Run `populations` beside `batches`, which are the first request of `procedure`."""
        search, generation = self._scheduler.evaluated_search, self._training.generation
        forecast = partial(forecast_evaluation, self._evaluator, search, generation)
        with self._prefetch_episodes(forecast) as run_round:
            results = run_round(batches, populations)
            evaluation = _run_procedure(procedure, run_round, results[: len(batches)])
        return results[len(batches) :], evaluation

    def _prefetch_episodes(self, forecast: Forecast | None) -> AbstractContextManager[RunRound]:
        return prefetch_episodes(self._executor, forecast if self._can_prefetch else None)

    def _check_resume(self) -> None:
        search = self._scheduler.evaluated_search
        with self._prefetch_episodes(None) as run_round:
            note = _run_procedure(revalidate_scores(self._evaluator, search), run_round)
        if note:
            search.stagnation.reset()  # the problem has changed, and so has the fitness's scale
            self._output.emit_note(note)
        if self._training.generation:
            self._diagnostics.check_resume(self._training.get_termination_reason())

    def _update(
        self,
        populations: Sequence[Batch],
        results: Sequence[BatchResult],
        evaluation: Evaluation | None,
    ) -> bool:
        """Complete the generation. Return whether a callback of this rank requests a stop."""
        training, searches = self._training, list(self._scheduler.searches)
        evaluation_record = (
            training.create_evaluation_record(evaluation.exact) if evaluation else None
        )
        with training.state_lock:
            if training.config.perturbation_rank:  # a checkpoint reads the vectors that will change
                self._output.wait_for_checkpoint()
            record = training.update(populations, results, evaluation)
            record |= self._diagnostics.count_statuses(
                [x.records for x in results[: len(searches)]]
            )
            record["drifted"] = self._has_drifted
            record["evaluation_steps"] = self._step_counter.pop_step_count() + sum(
                int(x.records["steps"].sum()) for x in results[len(searches) :]
            )
            is_stop_requested = self._output.report_records(
                evaluation_record, training.complete_generation(record)
            )
        self._diagnostics.check_generation(searches[0], record, self._evaluator.is_noisy_objective)
        return is_stop_requested

    def _synchronize(self, is_stop_requested: bool) -> bool:
        """Without `state_lock`, so that an unresponsive rank cannot prevent a checkpoint."""
        communicator = self._communicator
        self._has_drifted = synchronize_state(communicator, self._training.computed_state)
        return self._has_user_callbacks and not communicator.all_equal(int(is_stop_requested))

    def _run_final_evaluation(self) -> str | None:
        """Returns the reason if a signal or the time limit cancelled the final score."""
        training, monitor, reason = self._training, self._stop_monitor, None
        scheduler = self._scheduler
        final = FinalEvaluation(
            self._evaluator,
            scheduler.evaluated_search,
            scheduler.leading_search.get_mean_policy(training.generation),
            self._communicator.size,
        )
        deadline = max(monitor.deadline, time.monotonic())
        forecast = partial(
            forecast_final_evaluation, self._evaluator, scheduler.evaluated_search, final.last_mean
        )
        with self._prefetch_episodes(forecast) as run_round:
            for procedure, share in ((final.select_policy(), 1 / 3), (final.score_policy(), 1)):
                monitor.deadline = deadline + share * GRACE_SECONDS
                try:
                    counted = training.final_step_counter.count_steps(procedure)
                    reason = _run_procedure(counted, run_round)
                except StopRequested as stop:
                    reason = str(stop)
                training.final_policy = final.policy
        for note in final.get_notes(reason):
            self._output.emit_note(note)
        with training.state_lock:
            self._output.report_records(training.create_evaluation_record(final.last_mean), None)
        return reason

    def _end_after_stall(self, reason: str) -> None:
        if self._communicator.rank == 0:
            self._end_from_watchdog("failed", reason, STALL_LOCK_TIMEOUT_SECONDS)

    def _end_from_watchdog(
        self, status: str, reason: str, lock_timeout: float = UNRESPONSIVE_SECONDS
    ) -> None:
        if not self._training.state_lock.acquire(timeout=lock_timeout):
            # The main thread is blocked in an update or a callback, and changes nothing more.
            self._training.state_lock = threading.RLock()
        self._output.end_with_timeout(status, reason, UNRESPONSIVE_SECONDS)


def _run_procedure(
    procedure: Procedure[T], run_round: RunRound, results: Sequence[BatchResult] = ()
) -> T:
    """Run the rounds that `procedure` requests. `results` answers its pending request."""
    try:
        results = results or run_round(next(procedure), ())
        while True:
            results = run_round(procedure.send([result.records for result in results]), ())
    except StopIteration as end:
        return end.value
