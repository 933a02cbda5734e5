"""Which metrics a problem collects, and their columns in an episode's record."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mpi_es.config.metric_values import MetricName, parse_constraint, parse_metric_name
from mpi_es.errors import UserError
from mpi_es.problems.settings import MetricSettings

SUCCESS_KEY, DESCRIPTOR_KEY = "is_success", "descriptor"
InfoSizes = Mapping[str, int]  # the number of values under each numeric key of an `info`


class Metric(NamedTuple):
    """One value per episode, or one vector, from the entry `key` of its steps' `info`."""

    key: str
    reduction: str
    size: int = 1
    # An implicit metric was not requested. It is read from the final step only, and may be absent.
    is_implicit: bool = False


IMPLICIT_SUCCESS = Metric(SUCCESS_KEY, "last", is_implicit=True)


class MetricLayout:
    """The metrics of a record. A vector has one column per entry, named as in `g[0]`."""

    def __init__(self, metrics: Iterable[Metric] = ()) -> None:
        self.metrics = tuple(metrics)
        bounds = list(itertools.accumulate((x.size for x in self.metrics), initial=0))
        self.size, self.slices = bounds[-1], [slice(*x) for x in itertools.pairwise(bounds)]
        self.names = [name for metric in self.metrics for name in self._name_columns(metric)]
        self.initial_values = np.array(
            [_get_initial_value(metric) for metric in self.metrics for _ in range(metric.size)]
        )

    def add_success(self) -> "MetricLayout":
        """Return a layout that collects `is_success`, even if it was not requested."""
        is_requested = any(metric.key == SUCCESS_KEY for metric in self.metrics)
        return self if is_requested else MetricLayout((*self.metrics, IMPLICIT_SUCCESS))

    def find_columns(self, name: MetricName) -> range:
        """Return the columns of a constraint's metric: all of a vector's, or the indexed one."""
        keys = {metric.key for metric in self.metrics}
        key, index = (name.key, None) if name.key in keys else _split_index(name.key)
        for metric, part in zip(self.metrics, self.slices, strict=True):
            is_match = metric.reduction == name.reduction or (
                not name.reduction and self._is_primary(metric)
            )
            if metric.key == key and is_match:
                columns = range(part.start, part.stop)
                return columns if index is None else columns[index : index + 1]
        raise UserError(
            f"the constraint on {name} is ambiguous, since --metrics has several reductions of "
            f"{key}. Name one, as in {name}:max."
        )

    def _is_primary(self, metric: Metric) -> bool:
        """Return whether the key alone names `metric`: it has the only or the default reduction."""
        is_only = sum(other.key == metric.key for other in self.metrics) == 1
        return is_only or metric.reduction == _get_default_reduction(metric.key)

    def _name_columns(self, metric: Metric) -> list[str]:
        keys = [f"{metric.key}[{index}]" for index in range(metric.size)]
        suffix = "" if self._is_primary(metric) else f":{metric.reduction}"
        return [key + suffix for key in (keys if metric.size > 1 else [metric.key])]


NO_METRICS = MetricLayout()


def list_requested_names(settings: MetricSettings) -> list[MetricName]:
    """Return the names of `--metrics`, and those that only a constraint implies."""
    names = list(map(parse_metric_name, settings.metrics))
    keys = {_split_index(name.key)[0] for name in names}
    implied = [parse_constraint(text).metric for text in settings.constraints]
    return names + [x for x in implied if x.reduction or _split_index(x.key)[0] not in keys]


def create_layout(names: Iterable[MetricName], sizes: InfoSizes, source: str) -> MetricLayout:
    """Raise if `sizes`, which `source` was seen to report, lacks one of `names`."""
    metrics = []
    for name in names:
        if (key := find_key(name, sizes)) is None:
            seen = ", ".join(
                x if size == 1 else f"{x} ({size} values)" for x, size in sizes.items()
            )
            raise UserError(
                f"{source} has no metric {name.key!r}. Names seen: {seen or 'none'}. Correct "
                "--metrics or --constraints, or report that name as a number every time."
            )
        metrics.append(Metric(key, name.reduction or _get_default_reduction(key), sizes[key]))
    return MetricLayout(dict.fromkeys(metrics))


def find_key(name: MetricName, sizes: InfoSizes) -> str | None:
    """Return the key of `sizes` that `name` denotes, as a whole or by one of its indices."""
    if name.key in sizes:
        return name.key
    key, index = _split_index(name.key)
    return key if index is not None and index < sizes.get(key, 0) else None


def _split_index(key: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.+)\[(\d+)\]", key)
    return (match[1], int(match[2])) if match else (key, None)


def _get_initial_value(metric: Metric) -> float:
    """Return the value of an episode in which no step has the metric's key."""
    is_requested_success = metric.key == SUCCESS_KEY and not metric.is_implicit
    return 0.0 if metric.reduction == "sum" or is_requested_success else math.nan


def _get_default_reduction(key: str) -> str:
    """By convention, these two keys describe the whole episode in its last step."""
    return "last" if key in (SUCCESS_KEY, DESCRIPTOR_KEY) else "sum"
