"""A thread that keeps running while the job's thread is blocked. Its only MPI call is an abort."""

import faulthandler
import math
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mpi_es.distributed.abort import STDERR_FD, abort_job
from mpi_es.distributed.compilation import is_compiling

CHECK_INTERVAL_SECONDS = 0.1


class Watchdog:
    def __init__(self, on_signal: Callable[[int], None], on_check: Callable[[], None]) -> None:
        self.interval = CHECK_INTERVAL_SECONDS
        self.job_thread_id = threading.get_ident()
        self.last_compile_time = -math.inf  # when the job's thread was last seen compiling
        self._on_signal, self._on_check = on_signal, on_check
        self._hard_deadline, self._lock = math.inf, threading.Lock()

    @contextmanager
    def run_thread(self) -> Iterator[int]:
        """Run the watchdog thread, and yield a file descriptor for `signal.set_wakeup_fd`."""
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        thread = threading.Thread(target=self._watch, args=[reader], name="watchdog", daemon=True)
        with reader, writer:
            thread.start()
            try:
                yield writer.fileno()
            finally:
                writer.shutdown(socket.SHUT_WR)
                thread.join()
                self.set_hard_deadline(math.inf)

    def set_hard_deadline(self, deadline: float) -> None:
        """Exit at this monotonic time even if native code holds the GIL, which stops this thread.

        The timer of `faulthandler` runs in a C thread, which needs no GIL.
        """
        with self._lock:
            if deadline == self._hard_deadline:
                return
            self._hard_deadline = deadline
            seconds = max(deadline - time.monotonic(), CHECK_INTERVAL_SECONDS)
            if seconds < threading.TIMEOUT_MAX:
                faulthandler.dump_traceback_later(seconds, exit=True, file=STDERR_FD)
            else:
                faulthandler.cancel_dump_traceback_later()

    def exit_process(self, message: str, rank: int) -> None:
        """Print `message` and the job thread's stack, and end the job.

        Of the waiting MPI ranks, only 0 and 1 print. Rank 1 does in case rank 0 is unresponsive.
        """
        frame = sys._current_frames().get(self.job_thread_id)
        is_waiting = frame is not None and frame.f_globals.get("__package__") == __package__
        report = f"error: {message} It was at:\n{''.join(traceback.format_stack(frame, 5))}"
        abort_job(report if rank < 2 or not is_waiting else "")

    def _watch(self, reader: socket.socket) -> None:
        next_check_time = 0.0
        while True:
            # Checks are rate-limited, because a check can send a signal that wakes this loop.
            if time.monotonic() >= next_check_time:
                if is_compiling():
                    self.last_compile_time = time.monotonic()
                self._on_check()
                next_check_time = time.monotonic() + self.interval
            reader.settimeout(self.interval)
            with suppress(TimeoutError):
                if not (signal_numbers := reader.recv(64)):
                    return
                for number in signal_numbers:
                    self._on_signal(number)
