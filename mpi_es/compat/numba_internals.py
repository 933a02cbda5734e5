"""Numba's private compiler options, cache interface and overload registry."""

import hashlib
import itertools
import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import bytecode, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.typing.templates import builtin_registry

from mpi_es.compat.numba_pipeline import KernelCompiler

# No fastmath: a fixed order of operations gives bitwise equal results on every CPU.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS: Any = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
ALLOCATING_OPTIONS = {**INLINE_OPTIONS, "_nrt": True}

# Machine code is linked by function name and serial number. If every process counted from 1, a
# function in cached code could replace another version of it that this process compiles.
bytecode.FunctionIdentity._unique_ids = itertools.count(uuid.uuid4().int >> 80)  # type: ignore[attr-defined]


class _DiskCache(NullCache):
    """One file per signature, written atomically, so concurrent processes need no lock.

    Numba's own cache has an index file that concurrent writers can corrupt, and it initializes the
    compiler before loading, which imports SciPy on every rank.
    """

    def __init__(self, directory: Path, key: str) -> None:
        self._directory, self._key = directory, key

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            payload = pickle.loads(self._get_path(signature, context).read_bytes())
        except Exception:  # missing, truncated, or refers to a module that cannot be imported
            return None
        return CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.lifted or result.library.has_dynamic_globals:
            return  # the code contains addresses that are valid in this process only
        path = self._get_path(signature, result.target_context)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # a full disk only costs the next launch a compilation
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary_path.write_bytes(serialize.dumps(result._reduce()))
                os.replace(temporary_path, path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def _get_path(self, signature: Any, context: Any) -> Path:
        target = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        key = f"{self._key} {[str(argument) for argument in signature]} {target}"
        return self._directory / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"


def create_dispatcher(
    function: Callable[..., Any], allocates: bool, cache_directory: Path | None, cache_key: str
) -> Any:
    """Return `function` under `numba.njit`, with reference counting only if it `allocates`."""
    options = {**_OPTIONS, "nogil": True, "_nrt": allocates}
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    if cache_directory is not None:
        dispatcher._cache = _DiskCache(cache_directory, cache_key)
    return dispatcher


def compile_entry_point(dispatcher: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel's machine code for exactly these argument types, with no type check.

    Numba takes longer to infer the type of a named tuple than a policy takes to compute an action.
    """
    return dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))


def has_disk_cache(dispatcher: Any) -> bool:
    return type(dispatcher._cache) is not NullCache


def get_overloads(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Return the functions that `@overload(function)` has decorated."""
    return [template._overload_func for template in _get_templates(function)]


def discard_compiled_overloads(function: Callable[..., Any]) -> None:
    """Make the next caller recompile `function`, with the current values of its globals."""
    for template in _get_templates(function):
        template._impl_cache.clear()


def _get_templates(function: Callable[..., Any]) -> list[Any]:
    return [
        template
        for value, function_type in builtin_registry.globals
        if value is function
        for template in getattr(function_type, "templates", ())
        if hasattr(template, "_overload_func")
    ]
