"""Parsers for the values of `--metrics` and `--constraints`, which a config stores as text."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from mpi_es.config.values import ValueType, convert_to_float, convert_to_list

REDUCTIONS = ("sum", "mean", "last", "max")


class MetricName(NamedTuple):
    key: str
    reduction: str  # empty unless it is specified

    def __str__(self) -> str:
        return f"{self.key}:{self.reduction}" if self.reduction else self.key


class Constraint(NamedTuple):
    metric: MetricName
    sign: int  # 1 for an upper limit, and -1 for a lower one
    limit: float

    def __str__(self) -> str:
        limit = repr(self.limit).removesuffix(".0")
        return f"{self.metric}{'<=' if self.sign > 0 else '>='}{limit}"


def parse_metric_name(text: str) -> MetricName:
    key, colon, reduction = (part.strip() for part in text.rpartition(":"))
    name = MetricName(key, reduction.lower()) if colon else MetricName(reduction, "")
    if not name.key or re.search("[<>=]", name.key) or (colon and name.reduction not in REDUCTIONS):
        raise ValueError(f"NAME or NAME:{'|'.join(REDUCTIONS)}, such as x_velocity:mean")
    return name


def parse_constraint(text: str) -> Constraint:
    match = re.fullmatch("([^<>=]+)([<>])=([^<>=]+)", text)
    if not match or not math.isfinite(limit := convert_to_float(match[3])):
        raise ValueError(
            "'NAME<=X' or 'NAME>=X' with a finite X, in quotes for the shell, such as 'energy<=50'"
        )
    return Constraint(parse_metric_name(match[1]), 1 if match[2] == "<" else -1, limit)


def _create_list_type(parse_item: Callable[[str], Any], metavar: str) -> ValueType:
    """Only commas separate items, since a name or a constraint may contain spaces."""

    def parse(value: Any) -> tuple[str, ...]:
        items = [part for item in convert_to_list(value) for part in str(item).split(",")]
        return tuple(dict.fromkeys(str(parse_item(item)) for item in items if item.strip()))

    return ValueType(parse, metavar, is_list=True)


METRIC_NAMES = _create_list_type(parse_metric_name, "NAME")
CONSTRAINTS = _create_list_type(parse_constraint, "NAME<=X")
