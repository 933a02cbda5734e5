"""Writes the run file: periodically in the background, and at every end of a launch."""

import json
import math
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from mpi_es.arrays import copy_state, nest_state
from mpi_es.callbacks.base import Record
from mpi_es.errors import UserError
from mpi_es.storage import get_metric_column
from mpi_es.storage.layout import Checkpoint
from mpi_es.storage.names import rename_for_disk
from mpi_es.storage.writer import CheckpointWriter
from mpi_es.training.state import TrainingState
from mpi_es.training.tables import RowBuffer, create_evaluation_dtype, create_history_dtype

MAX_NOTES = 100
POLL_SECONDS = 0.5
# A generation this overdue may hold a blocked rank, whose exit would kill rank 0 without warning.
OVERDUE_SECONDS, OVERDUE_FACTOR = 2.0, 3.0
INTERVAL_PER_DELAY = 20  # so that updates wait for checkpoints for at most 5% of the time


class Checkpointer:
    """The timer thread copies the state under `state_lock`, and the writer thread stores it."""

    def __init__(self, writer: CheckpointWriter, attributes: dict[str, Any]) -> None:
        self._writer, self._attributes, self._notes = writer, attributes, list(attributes["notes"])
        self._writer_thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None
        self._has_started, self._has_ended = False, threading.Event()
        self._has_unsaved_generations = False
        self._saving_seconds = self._generation_seconds = self._delay_seconds = 0.0

    def start(self, training: TrainingState) -> None:
        self._training, task_count = training, len(training.problem.names)
        self._metric_columns = list(map(get_metric_column, training.problem.metric_layout.names))
        self._start_history_buffer()
        row_count = training.evaluator.evaluation_count
        self._evaluations = RowBuffer(
            create_evaluation_dtype(task_count), row_count, [*self._metric_columns, "violation"]
        )
        self._submit("running", "").result()
        self._generation_start, self._saving_seconds = time.monotonic(), 0.0
        self._has_started = True
        threading.Thread(target=self._run_timer, name="checkpoint timer", daemon=True).start()

    def add_note(self, text: str) -> None:
        if text not in self._notes:
            self._notes = [*self._notes, text][-MAX_NOTES:]

    def add_evaluation(self, record: Record) -> None:
        self._evaluations.append(record)

    def add_generation(self, record: Record) -> None:
        self._saving_seconds, record["saving"] = 0.0, self._saving_seconds
        if padding := self._member_count - len(record["fitness"]):  # the population has shrunk
            record = record | {"fitness": np.append(record["fitness"], [np.nan] * padding)}
        self._history.append(record)
        now, self._has_unsaved_generations = time.monotonic(), True
        self._generation_seconds, self._generation_start = now - self._generation_start, now

    def add_user_values(self, evaluation: Record, generation: Record) -> None:
        """Store the keys that callbacks added to the last records."""
        for buffer, values in ((self._evaluations, evaluation), (self._history, generation)):
            for name, value in values.items():
                buffer.add_user_value(name, value)

    def write_if_due(self) -> None:
        """Called once every callback has seen the generation, so that their states are current."""
        if self._training.population > self._member_count:
            self._submit("running", "")
            self._start_history_buffer()
        # The timer cannot run during a call that holds the GIL, so allow for such a generation.
        is_due = self._is_due(self._generation_start + self._generation_seconds)
        if self._history.is_full or self._evaluations.is_full or (self._is_idle() and is_due):
            self._submit("running", "")

    def wait_until_written(self) -> None:
        """A checkpoint refers to shared vectors, so they must not change while it is written."""
        if not self._is_idle():
            start_time = time.monotonic()
            self._wait_for_write()
            self._delay_seconds = time.monotonic() - start_time
            self._saving_seconds += self._delay_seconds

    def end(self, status: str, reason: str) -> None:
        if self._has_ended.is_set() or not self._has_started:
            return
        self._has_ended.set()
        reason = reason[:1000].replace("\0", "?").encode(errors="replace").decode()  # for HDF5
        try:
            if self._training.is_state_consistent:
                self._submit(status, reason).result()
                return
        except UserError:
            if status != "failed":  # or it would hide the error that ended the run
                raise
        finally:
            self._writer_thread.shutdown()
        with suppress(UserError):
            status_only = {"/": {"status": status, "stop_reason": reason}}
            self._writer.save(Checkpoint(status_only, {}, {}, []))

    def _start_history_buffer(self) -> None:
        training = self._training
        self._member_count = training.population
        dtype = create_history_dtype(self._member_count, len(training.problem.names))
        self._history = RowBuffer(dtype, training.generation, self._metric_columns)

    def _run_timer(self) -> None:
        training = self._training
        while not self._has_ended.wait(min(POLL_SECONDS, training.config.save_every)):
            waited = time.monotonic() - self._generation_start
            is_overdue = waited > OVERDUE_SECONDS + OVERDUE_FACTOR * self._generation_seconds
            if self._has_unsaved_generations and (is_overdue or self._is_due(time.monotonic())):
                with training.state_lock, suppress(UserError):  # `write_if_due` raises it again
                    is_running = training.is_state_consistent and not self._has_ended.is_set()
                    if is_running and self._is_idle():
                        self._submit("running", "")

    def _is_due(self, now: float) -> bool:
        interval = max(self._training.config.save_every, INTERVAL_PER_DELAY * self._delay_seconds)
        return now - self._submit_time > interval

    def _is_idle(self) -> bool:
        """Raises the last write's error, so that a full disk ends the run at once."""
        if self._pending and not self._pending.done():
            return False  # a slow file system must not delay every rank
        self._wait_for_write()
        return True

    def _wait_for_write(self) -> None:
        if self._pending:
            self._pending.result()

    def _submit(self, status: str, reason: str) -> Future[None]:
        with self._training.state_lock:
            start_time = time.monotonic()
            self._wait_for_write()
            checkpoint = self._create_checkpoint(status, reason)
            self._pending = self._writer_thread.submit(self._write, checkpoint)
            self._submit_time, self._has_unsaved_generations = time.monotonic(), False
            self._saving_seconds += self._submit_time - start_time
            return self._pending

    def _write(self, checkpoint: Checkpoint) -> None:
        start_time = time.thread_time()
        self._writer.save(checkpoint)
        self._saving_seconds += time.thread_time() - start_time

    def _create_checkpoint(self, status: str, reason: str) -> Checkpoint:
        training = self._training
        problem, best = training.problem, training.best_policy
        root = self._attributes | training.get_times()
        root |= {"status": status, "stop_reason": reason, "notes": json.dumps(self._notes)}
        root |= {"generations": training.generation, "env_steps": training.env_steps}
        root["final_evaluation_steps"] = training.final_step_counter.step_count
        if scaling := training.get_scaling():
            root |= scaling._asdict()
        returns = best.held_out_returns
        policy: dict[str, Any] = {
            "score": best.estimate.mean,
            "standard_error": best.estimate.standard_error,
            "episodes": best.estimate.episode_count,
            "truncated": best.truncated_count,
            "ended_early": best.early_end_fraction,
            "fresh": int(returns is not None),
            "generation": best.generation,
        }
        if problem.metric_layout.size:
            policy["metrics"] = json.dumps({name: x[:2] for name, x in best.metrics.items()})
        if training.config.constraints:
            policy["violation"] = best.violation if best.estimate.episode_count else math.inf
        if problem.policy_model:
            policy["architecture"] = problem.policy_model.to_json()
        if returns is None:
            returns = np.full((len(problem.names), training.config.final_episodes), np.nan)
        arrays = nest_state(
            state=copy_state(rename_for_disk(training.state)),
            policy=best.arrays | {"returns": returns},
        )
        tables = {"history": self._history.drain(), "evaluation": self._evaluations.drain()}
        return Checkpoint({"/": root, "policy": policy}, arrays, tables, problem.names)
