"""Tells the watchdog, the scaling model and the user that Numba is compiling."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from numba.core import event

from mpi_es.compat.numba_pipeline import KERNEL_COMPILATION_EVENT

COMPILATION_MESSAGE = "compiling to machine code, which later launches load from the cache"
Hook = Callable[[], None] | None


class _LockListener(event.Listener):
    depth = 0  # the compiler's lock is reentrant
    start_time = total_seconds = 0.0
    before: Hook = None
    after: Hook = None

    def on_start(self, start: event.Event) -> None:
        self.depth += 1
        if self.depth == 1:
            self.start_time = time.perf_counter()
            try:
                if self.before:
                    self.before()
            except BaseException:  # Numba sends no end event for a lock that it did not acquire
                self.on_end(start)
                raise

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            self.total_seconds += time.perf_counter() - self.start_time
            if self.after:
                self.after()


_listener = _LockListener()
event.register("numba:compiler_lock", _listener)


def is_compiling() -> bool:
    """Return whether Numba is compiling. Any thread may call this.

    The job thread's stack would show it too, but CPython 3.11 can read freed memory when one thread
    walks the stack of another that is running.
    """
    return _listener.depth > 0


def read_clock() -> float:
    """Return a time in seconds that omits Numba's compiling and loading, which are start-up."""
    return time.perf_counter() - _listener.total_seconds


@contextmanager
def hook_compiler_calls(before: Hook = None, after: Hook = None) -> Iterator[None]:
    """Call the hooks around each outermost compilation or cache load."""
    _listener.before, _listener.after = before, after
    try:
        yield
    finally:
        _listener.before = _listener.after = None


class _MessageListener(event.Listener):
    has_printed = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_printed:
            self.has_printed = True
            print(COMPILATION_MESSAGE, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


def report_compilation() -> AbstractContextManager[Any]:
    """Within this context, print one line when the first kernel is missing from the cache."""
    return event.install_listener(KERNEL_COMPILATION_EVENT, _MessageListener())
