"""Reasons to stop early: a signal on any rank, or the time limit.

A stop escalates. Episodes end when they next poll; `EpisodeSupervisor` interrupts a call that has
not returned after a few seconds; finally, the watchdog thread forces the process to exit.
"""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Protocol, TypeVar

from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.control import CHECKPOINT_TIMEOUT_SECONDS
from mpi_es.distributed.signal_handlers import Handler, install_handlers
from mpi_es.distributed.watchdog import Watchdog

T = TypeVar("T")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
STOP_REASONS = (*(number.name for number in STOP_SIGNALS), "time-limit")
INTERRUPT_SIGNAL = signal.SIGURG  # ignored by default, so a late delivery is harmless
FORCED_EXIT_SECONDS = 15.0  # from a signal or the time limit
ESCALATION_SECONDS = 2.0  # from rank 0's forced exit to the others', and on to the hard deadline
SHUTDOWN_SECONDS = 10.0  # from the final checkpoint to a forced exit
UNRESPONSIVE_CALLBACK_TIMEOUT_SECONDS = 60.0


class Supervisor(Protocol):
    def check_call(self) -> None:
        """Check the running call. The watchdog thread calls this periodically."""

    def handle_interrupt(self, frame: FrameType | None) -> None:
        """Handle `interrupt_job_thread` in the job's thread. This may raise."""


class StopSignalMonitor:
    """Tracks one MPI rank's reasons to stop. The executor combines them, so all stop together."""

    def __init__(self, communicator: Communicator, launch_time: float) -> None:
        self.launch_time = launch_time  # the start of the launch; all times here are monotonic
        self.on_unresponsive: Callable[[str, str], None] = lambda status, reason: None
        self.supervisor: Supervisor | None = None
        # All ranks or none set this. If it returns True on any, no further generation starts.
        self.should_pause: Callable[[], bool] | None = None
        self.watchdog = Watchdog(self._record_signal, self._check_job)
        self._control = communicator.control
        self._deadline = self._first_expiry_time = self._startup_deadline = math.inf
        self._first_handled_time = math.inf  # when a stop signal was first handled

    @property
    def deadline(self) -> float:
        """The time limit. Moving it after it has expired does not postpone the forced exit."""
        return self._deadline

    @deadline.setter
    def deadline(self, deadline: float) -> None:
        self._deadline, now = deadline, time.monotonic()
        if now < self._first_expiry_time or deadline == math.inf:
            self._first_expiry_time = max(deadline, now)
        self._update_exit_time()

    def get_stop_reason(self) -> str | None:
        """Return one of `STOP_REASONS`, or None if this MPI rank has no reason to stop."""
        if self._control.stop_signal:
            return self._control.stop_signal
        return "time-limit" if time.monotonic() > self._deadline else None

    def get_stop_time(self) -> float:
        """Return the time at which this MPI rank first had, or will have, a reason to stop."""
        startup_expiry_time = max(self._startup_deadline, self.watchdog.last_compile_time)
        return min(self._control.stop_signal_time, self._first_expiry_time, startup_expiry_time)

    def run_startup(self, function: Callable[[], T], time_limit: float | None) -> T:
        """Call `function`, and force an exit if it blocks past the limit while not compiling."""
        self._startup_deadline = max(self.launch_time + (time_limit or math.inf), time.monotonic())
        self._update_exit_time()
        try:
            return function()
        finally:
            self._startup_deadline = math.inf

    @contextmanager
    def watch_job(self) -> Iterator[None]:
        """Start the watchdog and the handlers. Enter after MPI_Init, which installs its own."""
        handlers: dict[signal.Signals, Handler] = dict.fromkeys(STOP_SIGNALS, self._handle_stop)
        handlers[INTERRUPT_SIGNAL] = self._handle_interrupt
        with self.watchdog.run_thread() as wakeup_fd, install_handlers(handlers, wakeup_fd):
            yield

    @contextmanager
    def allow_checkpoint(self) -> Iterator[None]:
        """Keep every MPI rank from forcing an exit while rank 0 is in the block."""
        self._postpone_forced_exit(CHECKPOINT_TIMEOUT_SECONDS)
        try:
            yield
        finally:
            self._postpone_forced_exit(SHUTDOWN_SECONDS)

    def interrupt_job_thread(self) -> None:
        """Make the job's thread call `supervisor.handle_interrupt`, even from a system call."""
        if self.watchdog.job_thread_id == threading.main_thread().ident:
            signal.pthread_kill(self.watchdog.job_thread_id, INTERRUPT_SIGNAL)

    def force_exit(self, status: str, reason: str, message: str) -> None:
        """Call `on_unresponsive`, then exit the process. The watchdog thread calls this."""
        self.watchdog.set_hard_deadline(time.monotonic() + UNRESPONSIVE_CALLBACK_TIMEOUT_SECONDS)
        try:
            self.on_unresponsive(status, reason)
        finally:
            self.watchdog.exit_process(message, self._control.rank)

    def _postpone_forced_exit(self, seconds: float) -> None:
        if self._control.rank == 0:
            self._control.postpone_forced_exit(seconds)
            self._update_exit_time()

    def _update_exit_time(self) -> float:
        exit_time = max(
            self.get_stop_time() + FORCED_EXIT_SECONDS, self._control.earliest_exit_time
        )
        exit_time += ESCALATION_SECONDS * (self._control.rank > 0)  # rank 0 saves first
        self.watchdog.set_hard_deadline(exit_time + ESCALATION_SECONDS)
        return exit_time

    def _check_job(self) -> None:
        if time.monotonic() > self._update_exit_time():
            reason = self._control.stop_signal or "time-limit"
            message = (
                f"rank {self._control.rank} did not stop within {FORCED_EXIT_SECONDS:g} s of the "
                f"stop request ({reason}): it is blocked, or is waiting for an unresponsive rank."
            )
            self.force_exit("stopped", reason, message)
        if self.supervisor:
            self.supervisor.check_call()

    def _record_signal(self, number: int) -> None:
        if number in STOP_SIGNALS:
            self._control.request_stop(signal.Signals(number).name)

    def _handle_stop(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and time.monotonic() > self._first_handled_time + 1:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait for the other ranks
        self._first_handled_time = min(self._first_handled_time, time.monotonic())
        self._record_signal(number)

    def _handle_interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.supervisor:
            self.supervisor.handle_interrupt(frame)
