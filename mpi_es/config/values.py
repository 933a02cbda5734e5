"""Parsers for setting values, as written on a command line, in TOML or in Python."""

import itertools
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mpi_es.errors import make_unknown_name_error
from mpi_es.references import Reference

MAX_VALUE_COUNT = 10**7
SUFFIX_EXPONENTS = {"K": 3, "M": 6, "G": 9}


class ValueType(NamedTuple):
    """A type with its range. `parse` raises a ValueError that describes the valid values."""

    parse: Callable[[Any], Any]
    metavar: str  # empty for a switch
    is_list: bool = False
    accumulates: bool = True  # whether repeating a list's flag extends the list or replaces it


def normalize_name(name: str) -> str:
    """Return a canonical spelling, in which `CMA-ES`, `cma_es` and `cmaes` are equal."""
    return name.replace("-", "").replace("_", "").replace(" ", "").lower()


def match_name(value: Any, names: Iterable[str], category: str = "value") -> str:
    """Return the entry of `names` that equals `value` after `normalize_name`."""
    choices = {normalize_name(name): name for name in names}
    if normalize_name(str(value)) not in choices:
        raise make_unknown_name_error(category, str(value), choices.values())
    return choices[normalize_name(str(value))]


def choice(*names: str) -> ValueType:
    return ValueType(lambda value: match_name(value, names), "|".join(names))


def text(metavar: str) -> ValueType:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or not value.strip():
            raise ValueError("a non-empty string")
        return value if isinstance(value, Reference) else value.strip()

    return ValueType(parse, metavar)


def path(metavar: str) -> ValueType:
    def parse(value: Any) -> str:
        if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
            raise ValueError("a path")
        return os.path.expanduser(value)

    return ValueType(parse, metavar)


def number(
    low: float = -math.inf,
    high: float = math.inf,
    above: float = -math.inf,
    below: float = math.inf,
) -> ValueType:
    """Return a finite float type. `low` and `high` are inclusive; `above` and `below` are not."""

    def parse(value: Any) -> float:
        x = convert_to_float(value)
        if not (low <= x <= high and above < x < below):
            limits = {"at least": low, "above": above, "at most": high, "below": below}
            parts = [f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit)]
            raise ValueError(f"a number {' and '.join(parts)}".strip())
        return x

    return ValueType(parse, "X")


def count(low: int, high: int = 10**15) -> ValueType:
    """Return the type of an integer from `low` to `high`, inclusive."""

    def parse(value: Any) -> int:
        match = re.fullmatch(r"([\d.]+)([kKMG])", str(value))  # progress lines print counts as 1.5M
        x = convert_to_float(f"{match[1]}e{SUFFIX_EXPONENTS[match[2].upper()]}" if match else value)
        if not (x.is_integer() and low <= x <= high):
            raise ValueError(f"an integer from {low:,} to {high:,}")
        return int(x)

    return ValueType(parse, "N")


def list_of(value_type: ValueType, min_length: int = 1) -> ValueType:
    def parse(value: Any) -> tuple[Any, ...]:
        items = split_items(value)
        if len(items) < min_length:
            raise ValueError("at least one value")
        return tuple(map(value_type.parse, items))

    return ValueType(parse, value_type.metavar, is_list=True)


def vector_of(value_type: ValueType) -> ValueType:
    """Return a list type in which 3x0.5 stands for 0.5 three times."""

    def parse(value: Any) -> tuple[Any, ...]:
        values: list[Any] = []
        for item in split_items(value):
            match = isinstance(item, str) and re.fullmatch(r"([1-9]\d*)[xX×](.+)", item)
            repeat_count, element = (int(match[1]), match[2]) if match else (1, item)
            if len(values) + repeat_count > MAX_VALUE_COUNT:
                raise ValueError(f"at most {MAX_VALUE_COUNT:,} values")
            values += [value_type.parse(element)] * repeat_count
        return tuple(values)

    return ValueType(parse, value_type.metavar, is_list=True)


def scalar_or_vector_of(value_type: ValueType) -> ValueType:
    """Return a type like `vector_of` that parses a single value to a scalar."""

    def parse(value: Any) -> Any:
        values = vector_of(value_type).parse(value) or value_type.parse(None)
        return values[0] if len(values) == 1 else values

    return ValueType(parse, value_type.metavar, is_list=True, accumulates=False)


def abbreviate_repeats(value: Any) -> Any:
    """Abbreviate the repeats in a list of floats as 4x0.5. Return other values unchanged."""
    if not isinstance(value, list | tuple) or not all(isinstance(x, float) for x in value):
        return value
    runs = (list(run) for _, run in itertools.groupby(value))
    return [x for run in runs for x in ([f"{len(run)}x{run[0]}"] if len(run) > 3 else run)]


def convert_to_float(value: Any) -> float:
    """Convert a number or its text to a float, and anything else to NaN."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def convert_to_list(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def split_items(value: Any) -> list[Any]:
    """Return the items of a list, with each plain string split at commas and spaces."""
    return [
        part
        for item in convert_to_list(value)
        for part in (item.replace(",", " ").split() if type(item) is str else [item])
    ]


def _parse_switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def _parse_duration(value: Any) -> float:
    """Parse seconds, units such as 1h30m, or SLURM's M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    word = str(value).lower().replace(" ", "")
    amount = r"(\d+\.?\d*)(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)"
    if re.fullmatch(f"({amount})+", word):
        seconds = sum(float(x) * units[unit[0]] for x, unit in re.findall(amount, word))
    elif re.fullmatch(r"\d+-\d+(:\d+){0,2}|\d+(:\d+){1,2}", word):
        parts = [int(part) for part in re.split("[-:]", word)]
        sizes = list(units.values())[0 if "-" in word else -len(parts) :]
        seconds = sum(part * size for part, size in zip(parts, sizes, strict=False))
    else:
        seconds = convert_to_float(value)
    if not 0 < seconds < math.inf:
        raise ValueError("a time above zero, such as 3600, 90m, 01:30:00 or 2-12:00:00")
    return float(seconds)


SWITCH = ValueType(_parse_switch, "")
DURATION = ValueType(_parse_duration, "TIME")
