"""Numba compilation with a disk cache that is safe on a cluster.

Numba's own cache misses edits to a callee in another file. Here the cache directory is named after
a hash of every source file that a kernel can call.
"""

import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from mpi_es.compat.numba_internals import ALLOCATING_OPTIONS, INLINE_OPTIONS, create_dispatcher
from mpi_es.compat.numba_internals import compile_entry_point as compile_entry_point

Function = Callable[..., Any]

_EPISODE_LAYERS = ("compat", "policies", "tasks", "problems")  # their kernels call no other layer
_KERNEL_LAYERS = (*_EPISODE_LAYERS, "strategies", "distributed")


def kernel(function: Function, allocates: bool = True) -> Any:
    """Compile a function that Python calls.

    Unless it `allocates` arrays, it omits reference counting, which can dominate its run time.
    """
    in_episode = function.__module__.startswith(tuple(f"mpi_es.{x}." for x in _EPISODE_LAYERS))
    directory = _get_cache_directory(_EPISODE_LAYERS if in_episode else _KERNEL_LAYERS)
    return create_dispatcher(function, allocates, directory, _get_cache_key(function))


def jitable(function: Function) -> Any:
    """Let kernels call a plain function, which still runs as Python when Python calls it."""
    return register_jitable(**INLINE_OPTIONS)(function)


def allocating(function: Function) -> Any:
    """Like `jitable`, for a function that allocates arrays although the calling kernel does not.

    It must not return an array, since the caller would never free it.
    """
    return register_jitable(**ALLOCATING_OPTIONS)(function)


def compile_as(function: Function, implementation: Function) -> None:
    """Make kernels that call `function` run `implementation` instead."""
    overload(function, jit_options=INLINE_OPTIONS, strict=False)(lambda *_: implementation)


def compile_specialised_kernel(function: Function, name: str | None) -> Any:
    """Compile a closure over one task's functions. Only those marked `allocating` can allocate.

    `name` must change whenever any of their code outside this package does. None disables caching.
    """
    directory = _get_cache_directory(_EPISODE_LAYERS)
    directory = directory / name if directory and name else None
    return create_dispatcher(function, False, directory, _get_cache_key(function))


def label_closure(function: Function, label: str) -> Function:
    """Give a closure a qualified name that distinguishes it from others with the same code."""
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(label.encode()).hexdigest()[:12]}"
    return function


def _get_cache_key(function: Function) -> str:
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    return " ".join(
        f"{value.__module__}.{value.__qualname__}" if callable(value) else repr(value)
        for value in (function, *captured)
    )


@functools.cache
def _get_cache_directory(layers: tuple[str, ...]) -> Path | None:
    """Return the cache directory for `layers`, or None if no location is writable."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    package = Path(__file__).parent
    digest.update(Path(__file__).read_bytes())
    for layer in layers:
        for source in sorted((package / layer).rglob("*.py")):
            digest.update(source.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "mpi_es"
    local = Path(tempfile.gettempdir()) / f"mpi_es-{os.getuid()}"
    for base in (Path(os.environ.get("NUMBA_CACHE_DIR") or home), local):
        directory = base.absolute() / digest.hexdigest()[:16]
        try:
            base.mkdir(mode=0o700, parents=True, exist_ok=True)
            if base == local and base.lstat().st_uid != os.getuid():
                continue  # cached code is executed, so another user's directory is unsafe
            directory.mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        except OSError:
            continue
        return directory
    return None
