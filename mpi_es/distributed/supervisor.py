"""Calls `Problem.run_episodes`, which is user code: it may raise, exit or never return."""

import math
import os
import time
import traceback
from collections.abc import Callable
from types import FrameType

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed import stop_signals
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.compilation import is_compiling
from mpi_es.distributed.failure import convert_system_exit, summarize_error
from mpi_es.distributed.slow_episodes import SlowEpisodeReporter
from mpi_es.errors import UserError
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import STATUS, STEPS, Status

STOP_GRACE_SECONDS = 3.0  # from a stop request to the interruption of a running call
MIN_INTERRUPTED_SECONDS = 1.0  # a stop never interrupts a call that has run for less
POLL_INTERVAL_SECONDS = 2.0  # of the control channel, during a call that does not poll
SKIP_HINT = "To rank such episodes last and continue, use --on-error skip; `resume` accepts it."


class RolloutCancelled(BaseException):
    """Cancels a rollout. It is not an `Exception`, so user code's handlers let it through."""


class _EpisodeTimedOut(BaseException):
    pass


class EpisodeSupervisor:
    def __init__(
        self,
        communicator: Communicator,
        problem: Problem,
        stop_monitor: stop_signals.StopSignalMonitor,
        on_error: str,
        episode_timeout: float | None,
        on_note: Callable[[str], None],
    ) -> None:
        self.first_skipped_error: str | None = None
        self._communicator, self._control = communicator, communicator.control
        self._problem, self._stop_monitor = problem, stop_monitor
        self._watchdog = stop_monitor.watchdog
        self._skips_errors, self._timeout = on_error == "skip", episode_timeout or math.inf
        self._reporter = SlowEpisodeReporter(self._control, on_note)
        self._process_id, self._episode_count, self._is_cancelled = os.getpid(), 0, False
        self._start_time = math.inf  # when the running call started
        self._poll_time = -math.inf

    def activate(self) -> None:
        """Make this the supervisor that receives the job's events, replacing any other."""
        if self._stop_monitor.supervisor is self:
            return
        self._stop_monitor.supervisor = self
        self._watchdog.interval = min(self._watchdog.interval, max(self._timeout / 2, 0.005))
        self._control.on_slow_episode = self._reporter.note_slow_episode
        self._control.on_long_wait = self._reporter.check_wait

    def run_episodes(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints, is_optional: bool
    ) -> Floats:
        """Return the episodes' records. A stop or a failure raises `RolloutCancelled`.

        With `is_optional`, an error only sets the status of all these records.
        """
        self._poll()
        previous_moments = moments.copy() if self._skips_errors else moments
        try:
            return self._call_problem(batch, start_index, stop_index, moments)
        except _EpisodeTimedOut as interruption:
            error: Exception = TimeoutError(self._describe_timeout())
            error = error.with_traceback(interruption.__traceback__)  # shows the blocked line
            status = Status.TIMED_OUT
        except SystemExit as system_exit:
            if os.getpid() != self._process_id:  # a forked child must not continue as a rank
                os._exit(system_exit.code if isinstance(system_exit.code, int) else 0)
            error, status = convert_system_exit(system_exit), Status.FAILED
        except Exception as raised:
            if isinstance(raised, UserError) and not is_optional:
                raise
            error, status = raised, Status.FAILED
        self._poll()  # a stop signal also kills the child processes of user code, which then raises
        if is_optional:
            return self._create_skipped_records(stop_index - start_index, status)
        if not self._skips_errors:
            error.add_note(SKIP_HINT)
            raise error
        moments[:] = previous_moments
        if stop_index - start_index > 1:  # find out which of the episodes fail
            indices = range(start_index, stop_index)
            return np.concatenate(
                [self.run_episodes(batch, i, i + 1, moments, False) for i in indices]
            )
        self.first_skipped_error = self.first_skipped_error or summarize_error(error)
        return self._create_skipped_records(1, status)

    def _create_skipped_records(self, episode_count: int, status: Status) -> Floats:
        records = np.full((episode_count, self._problem.record_size), np.nan)
        records[:, STEPS], records[:, STATUS] = 1, status  # so that a step budget still ends
        return records

    def check_call(self) -> None:
        """Report, interrupt or abandon a call that takes too long. This runs in the watchdog."""
        now, elapsed = time.monotonic(), self._get_elapsed_seconds()
        if elapsed <= 0:
            return
        is_cancelled = self._should_cancel(elapsed)
        self._reporter.check_call(self._episode_count, elapsed, is_cancelled)
        if elapsed - self._timeout > max(self._timeout, stop_signals.FORCED_EXIT_SECONDS):
            reason = f"{self._describe_timeout()} on rank {self._control.rank}"
            self._stop_monitor.force_exit("failed", reason, f"{reason}, and ignores interrupts.")
        is_poll_due = self._communicator.size > 1 and now > self._poll_time + POLL_INTERVAL_SECONDS
        if is_cancelled or is_poll_due or elapsed > self._timeout:
            self._poll_time = now
            self._stop_monitor.interrupt_job_thread()

    def handle_interrupt(self, frame: FrameType | None) -> None:
        """Poll, and raise into user code if its call must end. This runs in a signal handler."""
        if not _is_in_problem(frame):
            return
        self._control.poll()
        if is_compiling():  # an exception would leave the compiler in an undefined state
            return
        elapsed = self._get_elapsed_seconds()
        if self._should_cancel(elapsed):
            self._is_cancelled = True
            raise RolloutCancelled
        if elapsed > self._timeout:
            raise _EpisodeTimedOut

    def _call_problem(
        self, batch: Batch, start_index: int, stop_index: int, moments: Ints
    ) -> Floats:
        self._episode_count, self._is_cancelled = stop_index - start_index, False
        self._start_time = time.monotonic()
        try:
            records = self._problem.run_episodes(
                batch, start_index, stop_index, moments, self._poll
            )
            elapsed = self._get_elapsed_seconds()
        finally:
            self._start_time = math.inf
        # User code may have caught the interruption, and then returned a meaningless value.
        if self._is_cancelled:
            raise RolloutCancelled
        if elapsed > self._timeout:
            raise _EpisodeTimedOut
        self._reporter.record_duration(self._episode_count, elapsed)
        return records

    def _poll(self) -> None:
        self._control.poll()
        if self._control.has_failure or self._stop_monitor.get_stop_reason():
            raise RolloutCancelled
        self._poll_time = time.monotonic()
        if self._timeout < math.inf and self._get_elapsed_seconds() > self._timeout:
            raise _EpisodeTimedOut

    def _get_elapsed_seconds(self) -> float:
        """Return the running call's duration since it last compiled, or -inf between calls."""
        return time.monotonic() - max(self._start_time, self._watchdog.last_compile_time)

    def _should_cancel(self, elapsed: float) -> bool:
        monitor = self._stop_monitor
        is_overdue = time.monotonic() > monitor.get_stop_time() + STOP_GRACE_SECONDS
        is_stopping = self._control.has_failure or (is_overdue and bool(monitor.get_stop_reason()))
        return is_stopping and elapsed > MIN_INTERRUPTED_SECONDS

    def _describe_timeout(self) -> str:
        return f"an episode exceeded --episode-timeout ({self._timeout:g} s)"


def _is_in_problem(frame: FrameType | None) -> bool:
    """Return whether `frame` is inside `_call_problem` but not in a poll, which may call MPI."""
    for caller, _ in traceback.walk_stack(frame):
        if caller.f_globals.get("__package__") == __package__:
            return caller is not frame and caller.f_code.co_name == "_call_problem"
    return False
