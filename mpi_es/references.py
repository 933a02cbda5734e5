"""Users' Python objects, which a config and a run file hold by name only."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from mpi_es.errors import UserError, make_unknown_name_error

OBJECT_SETTINGS = {"objective", "module", "env", "algo", "policy"}


class Reference(str):
    """The "module:qualified.name" of an object that was passed in, with the object attached."""

    target: Any

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)  # other ranks get the name only, as a lambda cannot be pickled

    def __deepcopy__(self, memo: Any) -> "Reference":
        return self


def create_reference(target: Any) -> Reference:
    """Return a reference to `target`. A name that cannot be imported gets angle brackets."""
    module = getattr(target, "__module__", type(target).__module__)
    name = getattr(target, "__qualname__", f"<{type(target).__qualname__} object>")
    found: Any = sys.modules.get(module)
    for attribute in name.split("."):
        found = getattr(found, attribute, None)
    reference = Reference(f"{module}:{name if found is target or '<' in name else f'<{name}>'}")
    reference.target = target
    return reference


def replace_objects(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with a `Reference` in place of each callable in OBJECT_SETTINGS."""

    def replace(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(replace, value))
        return create_reference(value) if callable(value) else value

    return {name: replace(x) if name in OBJECT_SETTINGS else x for name, x in settings.items()}


def load_object(name: str, setting: str) -> Any:
    """Return the object of a `Reference`, or import the callable that "MODULE:NAME" denotes."""
    if isinstance(name, Reference):
        return name.target
    module_name, _, qualified_name = name.partition(":")
    if not module_name or not qualified_name:
        raise UserError(f"--{setting} takes MODULE:NAME, such as my_module:name, not {name!r}.")
    is_in_script = module_name == "__main__" and not hasattr(
        sys.modules["__main__"], qualified_name.partition(".")[0]
    )
    if "<" in qualified_name or is_in_script:
        raise UserError(
            f"{setting} was the Python object {name}, which cannot be imported. "
            f"Pass it again, as in mpi_es.resume(RUN, {setting}=...)."
        )
    target: Any = import_user_module(module_name, name)
    for attribute in qualified_name.split("."):
        if not callable(getattr(target, attribute, None)):
            choices = [key for key, value in vars(target).items() if callable(value)]
            raise make_unknown_name_error(f"name in {module_name}", attribute, choices)
        target = getattr(target, attribute)
    return target


def find_signature_error(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str | None:
    """Return why `function` cannot take these arguments, or None."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    except ValueError:  # some built-in functions have no signature
        pass
    return None


def import_user_module(module_name: str, full_name: str) -> ModuleType:
    """Import the module part of `full_name`. An exception inside the module keeps its traceback."""
    if not module_name or module_name.startswith("."):
        raise UserError(f"{full_name!r} does not start with a module. Name it as `import` would.")
    if not {"", os.getcwd()} & set(sys.path):  # a console script omits this directory
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise UserError(
            f"no module named {module_name!r}, which {full_name!r} needs. Name it as `import` "
            "would, and run from its directory or add that directory to PYTHONPATH."
        ) from None
