"""Parsers for keyword arguments, named ranges, bounds and indices."""

import ast
import math
import os
from collections.abc import Mapping
from typing import Any

from mpi_es.config.values import (
    ValueType,
    convert_to_float,
    convert_to_list,
    count,
    list_of,
    split_items,
    vector_of,
)

MAX_COORDINATE = 1e100  # limits a start or a finite bound, so that squares stay finite


def convert_to_builtin(value: Any) -> Any:
    """Convert `value` to built-in types, so that it is unchanged when a resume reads it back."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(convert_to_builtin, value))
    if isinstance(value, Mapping):
        return {str(key): convert_to_builtin(x) for key, x in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | int | float | None):
        raise ValueError("numbers, text, and lists or tables of them")
    return value


def _parse_arguments(value: Any) -> dict[str, Any]:
    pairs = _parse_pairs(value, "KEY=VALUE")
    if not isinstance(value, Mapping):
        pairs = {key: _parse_literal(word) for key, word in pairs.items()}
    arguments = convert_to_builtin(pairs)
    if (step_limit := convert_to_float(arguments.get("max_episode_steps"))).is_integer():
        arguments["max_episode_steps"] = int(step_limit)  # Gymnasium rejects 1e3
    return arguments


def _parse_ranges(value: Any) -> dict[str, tuple[float, float]]:
    expected, ranges = "NAME=LOW:HIGH with LOW at most HIGH, such as mass=0.8:1.2", {}
    for name, interval in _parse_pairs(value, expected).items():
        ends = [convert_to_float(end) for end in _split_interval(interval)]
        if len(ends) != 2 or not -math.inf < ends[0] <= ends[1] < math.inf:
            raise ValueError(expected)
        ranges[name] = ends[0], ends[1]
    return ranges


def _parse_bounds(value: Any) -> tuple[tuple[float, float], ...]:
    if hasattr(value, "lb") and hasattr(value, "ub"):  # scipy.optimize.Bounds
        value = zip(convert_to_list(value.lb), convert_to_list(value.ub), strict=True)
    items = split_items(value)
    is_one_pair = len(items) == 2 and all(
        item is None or not (isinstance(item, str) or math.isnan(convert_to_float(item)))
        for item in items
    )
    return vector_of(ValueType(_parse_bound_pair, "")).parse([items] if is_one_pair else items)


def _parse_bound_pair(interval: Any) -> tuple[float, float]:
    """Parse LOW:HIGH. An end that is empty, None or beyond MAX_COORDINATE is unbounded."""
    ends = _split_interval(interval)
    if len(ends) == 2:
        low = -math.inf if ends[0] in (None, "") else convert_to_float(ends[0])
        high = math.inf if ends[1] in (None, "") else convert_to_float(ends[1])
        if low <= high and low <= MAX_COORDINATE and high >= -MAX_COORDINATE:
            return (
                low if low >= -MAX_COORDINATE else -math.inf,
                high if high <= MAX_COORDINATE else math.inf,
            )
    raise ValueError(
        "LOW:HIGH or (low, high) pairs with LOW below HIGH or equal to it, such as -5:5 or 0:inf"
    )


def _parse_indices(value: Any) -> tuple[int, ...]:
    """Parse indices or a boolean mask. A mask is kept, so that its length can be checked."""
    items = tuple(x.tolist() if hasattr(x, "tolist") else x for x in split_items(value))
    if all(isinstance(item, bool) for item in items):
        return items if any(items) else ()
    return list_of(count(0)).parse(items)


def _split_interval(interval: Any) -> list[Any]:
    return interval.split(":") if isinstance(interval, str) else convert_to_list(interval)


def _parse_pairs(value: Any, expected: str) -> dict[str, Any]:
    items = value.items() if isinstance(value, Mapping) else convert_to_list(value)
    pairs = [x if isinstance(value, Mapping) else str(x).split("=", 1) for x in items]
    if any(len(pair) != 2 or not str(pair[0]).strip() for pair in pairs):
        raise ValueError(expected)
    return {str(key).strip().replace("-", "_"): x for key, x in pairs}


def _parse_literal(word: str) -> Any:
    """Return the Python literal that a command-line word denotes. Anything else stays a string."""
    constants = {"true": True, "false": False, "none": None, "inf": math.inf}

    class ConstantResolver(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Constant:
            return ast.Constant(constants[node.id.lower()])

    try:
        return ast.literal_eval(ConstantResolver().visit(ast.parse(word.strip(), mode="eval")))
    except (SyntaxError, ValueError, KeyError, TypeError):
        return word


ARGUMENTS = ValueType(_parse_arguments, "KEY=VALUE", is_list=True)
RANGES = ValueType(_parse_ranges, "NAME=LOW:HIGH", is_list=True)
BOUNDS = ValueType(_parse_bounds, "LOW:HIGH", is_list=True)
INDICES = ValueType(_parse_indices, "INDEX", is_list=True)
