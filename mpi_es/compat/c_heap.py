"""Returns the C heap's free pages to the operating system."""

import ctypes


def trim_heap() -> None:
    """glibc keeps the pages of freed blocks between live ones. Only it has `malloc_trim`."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
