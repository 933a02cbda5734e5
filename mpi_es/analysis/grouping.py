"""Group runs by task, and within a task by search settings."""

import json
import textwrap
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

from mpi_es.analysis.curves import Curve
from mpi_es.analysis.summary import Summary
from mpi_es.analysis.sweep import OUTPUT_SETTINGS, find_differing_settings, list_setting_names
from mpi_es.analysis.text import format_setting
from mpi_es.config.schema import EVALUATION_SETTINGS, MUTABLE_ON_RESUME_SETTINGS, OBJECTIVE_PROBLEM

T = TypeVar("T")

# Scores are comparable only between runs that agree on these settings.
TASK_SETTINGS = ("env", "env_arg", "aggregate", *OBJECTIVE_PROBLEM)
IGNORED_SETTINGS = (
    "seed",
    "preset",
    *MUTABLE_ON_RESUME_SETTINGS,
    *EVALUATION_SETTINGS,
    *OUTPUT_SETTINGS,
)
REPLICATE_SETTINGS = ("seed", *OUTPUT_SETTINGS)


class RunCurves(NamedTuple):
    """A run's settings, and the part of its data that a figure shows."""

    config: dict[str, Any]
    score: Curve
    task_scores: list[Curve]
    history: dict[str, Curve]
    metrics: Mapping[str, Curve] = {}  # never modified
    is_infeasible: bool = False


def group_by_task(runs: Sequence[RunCurves]) -> list[tuple[str, list[RunCurves]]]:
    return [(_format_title(part[0].config), part) for part in _partition(runs, *TASK_SETTINGS)]


def group_by_search(
    runs: Sequence[RunCurves], ignored_names: Sequence[str] = ()
) -> dict[str, list[RunCurves]]:
    """Group the replicates, and label each group with the settings that distinguish it."""
    groups = [(part[0].config["algo"], part) for part in _partition(runs, "algo")]
    for name in list_setting_names(run.config for run in runs):
        if name in IGNORED_SETTINGS or name in ignored_names:
            continue
        subgroups = []
        for label, group in groups:
            parts = _partition(group, name)
            for part in parts:
                value = format_setting(part[0].config.get(name)) or "none"
                subgroups.append((label + f", {name} {value}" * (len(parts) > 1), part))
        groups = subgroups
    return dict(groups)


def group_by_settings(runs: Sequence[Summary]) -> list[list[Summary]]:
    """Group the runs that differ only in seed. The budget counts, as final scores depend on it."""
    names = list_setting_names(run["config"] for run in runs)
    names = [name for name in names if name not in REPLICATE_SETTINGS]
    return _partition(runs, *names, get_config=itemgetter("config"))


def group_summaries_by_task(runs: Sequence[Summary]) -> list[list[Summary]]:
    return _partition(runs, *TASK_SETTINGS, get_config=itemgetter("config"))


def find_distinguishing_settings(configs: Sequence[dict[str, Any]]) -> list[str]:
    """Return the settings that label `configs`, without those that earlier ones determine.

    For example, each strategy's default population follows from `algo`, which is always kept.
    """
    names: list[str] = []
    part_count, differing_names = 1, find_differing_settings(configs)
    for name in dict.fromkeys([*TASK_SETTINGS, "algo", *list_setting_names(configs)]):
        if name in REPLICATE_SETTINGS:
            continue
        count = len(_partition(configs, *names, name, get_config=lambda config: config))
        if count > part_count or (name == "algo" and name in differing_names):
            names, part_count = [*names, name], count
    return names


def _partition(
    items: Sequence[T], *names: str, get_config: Callable[[T], Any] = attrgetter("config")
) -> list[list[T]]:
    parts: dict[str, list[T]] = {}
    for item in items:
        values = [get_config(item).get(name) for name in names]
        parts.setdefault(json.dumps(values, sort_keys=True), []).append(item)
    return list(parts.values())


def _format_title(config: dict[str, Any]) -> str:
    if "objective" in config:
        parts = [config["objective"], format_setting(config["objective_arg"])]
        for name in filter(config.get, ("dim", "bounds", "integers")):
            parts.append(textwrap.shorten(f"{name} {format_setting(config[name])}", 40))
        parts += ["vectorized" * config["vectorized"], "minimized" * config["minimize"]]
    else:
        is_worst = config["aggregate"] == "worst" and len(config["env"]) > 1
        parts = [(", " if is_worst else " + ").join(config["env"]), "worst of them" * is_worst]
        parts.append(format_setting(config["env_arg"]))
    return ", ".join(filter(None, parts))
