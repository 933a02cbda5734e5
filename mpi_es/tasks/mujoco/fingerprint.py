"""Hashes task functions together with everything that they call or read, for the compile cache."""

import dis
import enum
import hashlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from mpi_es.compat.numba_internals import discard_compiled_overloads, get_overloads, has_disk_cache

# The cache directory's name already depends on the versions of these libraries.
_LIBRARIES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "random"}
_LITERALS = (type(None), type(...), bool, int, float, complex, str, bytes, slice, range, np.dtype)


class Fingerprint:
    """Follows globals, closures, default arguments and module attributes from `functions`.

    Numba freezes all of these into the machine code.
    """

    def __init__(self, functions: Iterable[Callable[..., Any] | None]) -> None:
        self.names: set[str] = set()  # every attribute name or string that the code contains
        self.is_complete = True  # False if the code reads an object that cannot be hashed
        self._hash = hashlib.sha256()
        self._visited: dict[int, Any] = {}  # functions and modules, by id
        self._add_value(tuple(functions))
        self._add_module_attributes()
        self.digest = self._hash.hexdigest()[:24]

    def discard_compiled_code(self) -> None:
        """Discard the compiled callees, which Numba would reuse even after a global changed."""
        for value in self._visited.values():
            discard_compiled_overloads(value)
        for value in reversed(self._visited.values()):  # callees first
            if is_jitted(value) and not has_disk_cache(value):
                value.recompile()

    def _add_text(self, *parts: Any) -> None:
        self._hash.update(repr(parts).encode())

    def _add_value(self, value: Any) -> None:
        self._add_text(type(value).__qualname__)
        if isinstance(value, enum.Enum):
            self._add_value(value.value)
        elif isinstance(value, np.ndarray | np.generic):
            self._add_text(value.dtype, value.shape, value.strides)
            self._hash.update(value.tobytes())
        elif isinstance(value, _LITERALS):
            self._add_text(value)
            self.names.update([value] if isinstance(value, str) else [])
        elif isinstance(value, tuple | list | frozenset):
            self._add_text(len(value), getattr(value, "_fields", None))
            for item in sorted(value, key=repr) if isinstance(value, frozenset) else value:
                self._add_value(item)
        elif isinstance(value, dict):
            self._add_value(tuple(value.items()))
        elif isinstance(value, types.CodeType):
            self._add_code(value)
        elif isinstance(value, enum.EnumMeta):
            self._add_value(dict(value.__members__))
        elif isinstance(value, type) and hasattr(value, "_field_defaults"):  # a named tuple class
            self._add_value((value.__qualname__, value._fields, value._field_defaults))  # type: ignore[attr-defined]
        elif library_name := _get_library_name(value):
            self._add_text(library_name)
        elif id(value) in self._visited:
            self._add_text(list(self._visited).index(id(value)))
        else:
            self._visited[id(value)] = value
            self._add_definition(value)

    def _add_definition(self, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._add_text(value.__module__, value.__qualname__)
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            self._add_value((value.__code__, value.__defaults__, value.__kwdefaults__, captured))
            for name in _get_global_names(value.__code__):
                self._add_value(value.__globals__.get(name, "builtin"))
            overloads = get_overloads(value)  # `jitable` adds one of Numba's own, which is skipped
            self._add_value([x for x in overloads if not _get_library_name(x)])
        elif is_jitted(value):
            self.is_complete &= not has_disk_cache(value)  # Numba's cache can return stale code
            self._add_text(value.targetoptions, value.locals)
            self._add_value(value.py_func)
        else:  # a module's attributes are added last, unless they are computed on access
            self.is_complete &= type(value) is types.ModuleType and "__getattr__" not in vars(value)

    def _add_code(self, code: types.CodeType) -> None:
        """Hash `code` without file names and line numbers, so that a function can be moved."""
        self.names.update(code.co_names)
        self._add_text(code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable)
        self._add_text(code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_freevars)
        self._add_value(code.co_consts)

    def _add_module_attributes(self) -> None:
        """Hash each module attribute whose name any code uses, as modules can be passed around."""
        added: set[tuple[int, str]] = set()
        while pending := [
            (key, name)
            for key, value in self._visited.items()
            if isinstance(value, types.ModuleType)
            for name in sorted(self.names & vars(value).keys())
            if (key, name) not in added
        ]:
            added.update(pending)
            for key, name in pending:
                self._add_value((name, getattr(self._visited[key], name)))


def _get_global_names(code: types.CodeType) -> list[str]:
    names = [x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"]
    nested = [x for x in code.co_consts if isinstance(x, types.CodeType)]
    return names + [name for child in nested for name in _get_global_names(child)]


def _get_library_name(value: Any) -> str | None:
    """Return the qualified name of a member of `_LIBRARIES` or of a C function, or else None."""
    name = getattr(value, "__name__", None)
    if isinstance(value, types.ModuleType):
        return name if value.__name__.partition(".")[0] in _LIBRARIES else None
    module = getattr(value, "__module__", None) or ""
    if isinstance(value, np.ufunc) or (isinstance(value, types.BuiltinFunctionType) and module):
        return f"{module}.{name}"
    if module.partition(".")[0] not in _LIBRARIES or is_jitted(value):
        return None
    is_exported = getattr(sys.modules.get(module), str(name), None) is value
    return f"{module}.{name}" if is_exported or isinstance(value, types.FunctionType) else None
