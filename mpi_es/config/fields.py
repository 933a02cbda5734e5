"""How a component declares its settings: dataclass fields with a value type and a help text."""

import reprlib
from dataclasses import Field, dataclass, field, fields
from typing import Any, dataclass_transform

from mpi_es.config.values import ValueType
from mpi_es.errors import UserError


def setting(default: Any, value_type: ValueType, help: str) -> Any:
    metadata = {"value_type": value_type, "help": help}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class SettingsGroup:
    """Each subclass is an immutable dataclass.

    The methods are written once here: generating them per subclass would slow every start.
    """

    __dataclass_fields__: Any

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # `dataclass` is slow to generate one
        dataclass(cls, init=False, repr=False, eq=False, match_args=False)  # type: ignore

    def __init__(self, **values: Any) -> None:
        for name, entry in self.__dataclass_fields__.items():
            vars(self)[name] = values.pop(name) if name in values else _get_default(entry)
        if values:
            raise TypeError(f"{type(self).__name__} has no field {min(values)!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"cannot assign to {name}: {type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


def get_fields(*groups: Any) -> dict[str, Field[Any]]:
    return {entry.name: entry for group in groups for entry in fields(group)}


def parse_value(value_type: ValueType, value: Any, label: str) -> Any:
    """Return `value_type.parse(value)`, or raise a UserError that starts with `label`."""
    try:
        return value_type.parse(value)
    except UserError as error:
        raise UserError(f"{label}: {error}") from None
    except ValueError as expected:
        is_words = isinstance(value, list) and all(isinstance(item, str) for item in value)
        actual = repr(" ".join(value)) if is_words else reprlib.repr(value)
        raise UserError(f"{label} takes {expected}, not {actual}.") from None


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _get_default(entry: Field[Any]) -> Any:
    return entry.default_factory() if callable(entry.default_factory) else entry.default
