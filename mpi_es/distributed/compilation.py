"""Whether Numba is compiling, as any thread can ask.

The job thread's stack would show it too, but CPython 3.11 can read freed memory when one thread
walks the stack of another that is running.
"""

from numba.core import event


class _LockListener(event.Listener):
    depth = 0  # the compiler's lock is reentrant

    def on_start(self, _: event.Event) -> None:
        self.depth += 1

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


_listener = _LockListener()
event.register("numba:compiler_lock", _listener)


def is_compiling() -> bool:
    return _listener.depth > 0
