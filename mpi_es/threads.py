"""Daemon threads, which never keep a process from exiting."""

import threading
from collections.abc import Callable


class StoppableThread:
    """Runs `loop(is_closed)`, which must return once `close` sets that event."""

    def __init__(self, name: str, loop: Callable[[threading.Event], None]) -> None:
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=loop, args=[self._is_closed], name=name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()


def call_with_timeout(timeout: float, function: Callable[..., None], *arguments: object) -> None:
    """Call `function` in a thread, and stop waiting for it after `timeout` seconds."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    thread.join(timeout)
