"""Install signal handlers for the duration of a job, in this process only."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], None]

_restore_functions: list[Callable[[], None]] = []  # one per active `install_handlers`
_fork_state = threading.local()


@contextmanager
def defer_signal(number: signal.Signals) -> Iterator[None]:
    """Keep the signal pending inside the block."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {number})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def install_handlers(handlers: Mapping[signal.Signals, Handler], wakeup_fd: int) -> Iterator[None]:
    """Install `handlers`, except outside the main thread, where Python cannot handle signals.

    Each signal's number is also written to `wakeup_fd`, even while native code is running.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_fd = signal.set_wakeup_fd(wakeup_fd, warn_on_full_buffer=False)
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}

    def restore_handlers() -> None:
        signal.set_wakeup_fd(previous_fd)
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    _restore_functions.append(restore_handlers)
    try:
        yield
    finally:
        if restore_handlers in _restore_functions:  # a forked child has restored them already
            _restore_functions.remove(restore_handlers)
            restore_handlers()


def _block_signals() -> None:
    """Block signals during a fork, or the child could write to its parent's wakeup fd."""
    blocked = signal.valid_signals() if _restore_functions else ()
    _fork_state.mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)


def _restore_mask() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _fork_state.mask)


def _reset_child() -> None:
    """Restore the original handlers in a forked child, so that `Pool.terminate` can end it."""
    while _restore_functions:
        _restore_functions.pop()()
    _restore_mask()


os.register_at_fork(
    before=_block_signals, after_in_parent=_restore_mask, after_in_child=_reset_child
)
