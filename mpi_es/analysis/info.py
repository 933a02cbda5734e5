"""`info`: one run in detail, or a sweep as a table or CSV."""

import csv
import itertools
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

from mpi_es.analysis.grouping import group_by_settings
from mpi_es.analysis.seed_statistics import SeedStatistics, summarize_seeds
from mpi_es.analysis.summary import Summary, list_metric_names
from mpi_es.analysis.sweep import find_differing_settings
from mpi_es.analysis.text import (
    align_columns,
    escape_unprintable,
    format_csv_cell,
    format_setting,
    format_truncation,
)
from mpi_es.config.fields import format_flag
from mpi_es.config.schema import SETTINGS
from mpi_es.formats import (
    MAX_PRINTED_METRICS,
    format_count,
    format_duration,
    format_early_ends,
    format_feasibility,
    format_mean_and_error,
    format_metrics,
    format_percentage,
    format_plural,
    format_point,
    format_score,
)
from mpi_es.problems.fidelity import describe_fidelity
from mpi_es.storage.scaling import format_modeled_times

RESULT_HEADERS = ("score", "terminated", "time to target", "steps to target", "steps", "status")
SEED_HEADERS = ("seeds", "finished", "median", "IQM", "95% interval", "success")


def print_csv(runs: Sequence[Summary]) -> None:
    settings = find_differing_settings([run["config"] for run in runs])
    results = [key for key in runs[0] if key not in ("metrics", "config")]
    metrics = list_metric_names(runs)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        [*results, *(f"metric.{x}" for x in metrics), *(f"config.{name}" for name in settings)]
    )
    for run in runs:
        cells = [*(run[key] for key in results), *map(run["metrics"].get, metrics)]
        cells += map(run["config"].get, settings)
        writer.writerow(map(format_csv_cell, cells))


def print_table(runs: Sequence[Summary]) -> None:
    settings = find_differing_settings([run["config"] for run in runs])
    parent = _find_common_directory([run["run"] for run in runs])
    metrics = list_metric_names(runs)[:MAX_PRINTED_METRICS]
    headers = [RESULT_HEADERS[0], *metrics, *RESULT_HEADERS[1:]]
    rows = [[f"run in {parent}" if parent else "run", *map(format_flag, settings), *headers]]
    for run in runs:
        name = os.path.relpath(run["run"], parent) if parent else run["run"]
        values = (format_setting(run["config"].get(setting)) or "-" for setting in settings)
        score, *results = _format_results(run)
        means = (format_score(run["metrics"].get(metric, math.nan)) for metric in metrics)
        rows.append([name, *values, score, *means, *results])
    _print_rows(rows, "<" * (1 + len(settings)) + ">" * (len(headers) - 1) + "<")
    _print_seed_table(group_by_settings(runs))
    if any(_is_provisional(run) for run in runs):
        print("* from the episodes that selected the policy, so possibly optimistic")
    if any(run["truncated"] for run in runs):
        print("+ includes episodes that were truncated at the step limit")
    if any(run["feasible"] is False for run in runs):
        print("! violates its constraints on held-out episodes")


def print_detail(run: Summary) -> None:
    config, task_scores = run["config"], run["task_scores"]
    arguments = format_setting(config.get("env_arg") or config.get("objective_arg"))
    generations = format_plural(run["generations"], "generation")
    errors = run["metric_standard_errors"]
    lines = {
        "run": [run["run"]],
        "task": [f"{run['task']} {arguments}".strip() + ", minimized" * config.get("minimize", 0)],
        "varied": [format_setting(config.get("vary"))],
        "policy": [f"{config.get('policy', '')} {'x'.join(map(str, config.get('hidden', ())))}"],
        "search": [_format_strategy(config)],
        "status": [_format_status(run)],
        "score": [_format_score_detail(run)],
        "metrics": [
            format_metrics({name: (x, errors[name]) for name, x in run["metrics"].items()}),
            format_feasibility(config["constraints"], run["feasible"]),
        ],
        "by task": [
            f"{t}: {format_score(x)}" for t, x in task_scores.items() if len(task_scores) > 1
        ],
        "best x": [format_point(run["best_point"] or ())],
        "target": [_format_target(run)],
        "progress": [f"{generations}, {format_count(run['env_steps'])} steps"],
        "time": _format_times(run),
        "scaling": _format_scaling(run),
        "physics": [_format_physics(run)] if "env" in config else [],
        "restarts": [str(run["restarts"])],
        "invalid": [f"{format_plural(run['invalid'], 'member')} had a NaN or infinite fitness"],
        "skipped": [
            f"{format_plural(run[name], _get_episode_noun(config))} {outcome}"
            for name, outcome in (("failed", "raised an error"), ("timed_out", "timed out"))
            if run[name]
        ],
        "notes": run["notes"],
        "command": [run["command"]],
        "created": [run["created"] + f", launched {run['launches']} times" * (run["launches"] > 1)],
        "job": [_format_job(run)],
        "hosts": _format_hosts(run),
        "versions": [", ".join(f"{name} {x}" for name, x in run["versions"].items())],
    }
    for label, texts in lines.items():
        for index, text in enumerate(filter(None, map(str.strip, texts))):
            print(f"{'' if index else label:<10}{escape_unprintable(text)}")


def _print_seed_table(groups: Sequence[Sequence[Summary]]) -> None:
    statistics = list(map(summarize_seeds, groups))
    if all(entry.seed_count == 1 for entry in statistics):
        return
    configs = [group[0]["config"] for group in groups]
    settings = [name for name in find_differing_settings(configs) if name != "seed"]
    rows = [[*map(format_flag, settings), *SEED_HEADERS]]
    for config, entry in zip(configs, statistics, strict=True):
        values = (format_setting(config.get(setting)) or "-" for setting in settings)
        rows.append([*values, *_format_statistics(entry)])
    print()
    _print_rows(rows, "<" * len(settings) + ">" * len(SEED_HEADERS))


def _print_rows(rows: list[list[str]], alignments: str) -> None:
    print("\n".join(align_columns(rows, alignments)))


def _format_statistics(entry: SeedStatistics) -> list[str]:
    success_count, seed_count = entry.success_count, entry.seed_count
    return [
        f"{seed_count:,}",
        f"{entry.finished_count:,}",
        format_score(entry.median),
        format_score(entry.interquartile_mean),
        " to ".join(map(format_score, entry.interval)) if seed_count > 1 else "-",
        "-" if success_count is None else f"{success_count / seed_count:.0%}",
    ]


def _find_common_directory(paths: Sequence[str]) -> str:
    try:
        return os.path.commonpath([os.path.dirname(path) for path in paths])
    except ValueError:  # a mix of absolute and relative paths
        return ""


def _is_provisional(run: Summary) -> bool:
    return not run["fresh"] and math.isfinite(run["score"])


def _get_episode_noun(config: dict[str, Any]) -> str:
    return "call" if "objective" in config else "episode"


def _format_results(run: Summary) -> list[str]:
    seconds, steps = run["wall_seconds_to_target"], run["env_steps_to_target"]
    marks = "*" * _is_provisional(run) + "+" * bool(run["truncated"])
    marks += "!" * (run["feasible"] is False)
    return [
        format_score(run["score"]) + (marks or " "),
        format_percentage(run["ended_early"]),
        "-" if seconds is None else format_duration(seconds),
        "-" if steps is None else format_count(steps),
        format_count(run["env_steps"]),
        "failed" if run["status"] == "failed" else _format_status(run),  # an error can be long
    ]


def _format_strategy(config: dict[str, Any]) -> str:
    user_defined = [name for name in config if name not in SETTINGS]
    names = [name for name in ("population", "sigma", *user_defined, "seed") if name in config]
    return ", ".join([config["algo"], *(f"{n} {format_setting(config[n])}" for n in names)])


def _format_status(run: Summary) -> str:
    return run["status"] + f" ({run['stop_reason']})" * bool(run["stop_reason"])


def _format_score_detail(run: Summary) -> str:
    if not run["score_episodes"]:
        return "none yet"
    noun = "held-out " * run["fresh"] + _get_episode_noun(run["config"])
    return (
        f"{format_mean_and_error(run['score'], run['standard_error'])} "
        f"over {format_plural(run['score_episodes'], noun)}"
        + " that also selected it, so possibly optimistic" * _is_provisional(run)
        + f" (from generation {run['policy_generation']:,}){format_truncation(run['truncated'])}"
        + format_early_ends(run["ended_early"])
    )


def _format_target(run: Summary) -> str:
    if (target := run["config"].get("target")) is None:
        return ""
    if run["env_steps_to_target"] is None:
        return f"{target:g}, not reached"
    _, _, duration, steps, *_ = _format_results(run)
    return f"{target:g}, reached after {duration} and {steps} steps"


def _format_times(run: Summary) -> list[str]:
    total = sum(run["time_spent"].values())
    return [
        f"{format_duration(run['wall_seconds'])}, of which {format_duration(run['seconds'])} "
        f"searching; {run['core_hours']:.3g} core-hours",
        ", ".join(f"{phase} {x / total:.0%}" for phase, x in run["time_spent"].items() if total),
    ]


def _format_scaling(run: Summary) -> list[str]:
    if run["modeled_seconds"] is None:
        return ["unknown: an older version started this run"]
    return [
        f"{format_percentage(run['utilization'])} utilization",
        *format_modeled_times(run["modeled_seconds"]),
    ]


def _format_physics(run: Summary) -> str:
    if not run["cheap_generations"]:
        return "exact"
    if run["cheap_substeps"]:
        description = describe_fidelity(run["cheap_substeps"], run["config"])
        return f"search on {description}; scores on exact physics"
    generations = format_plural(run["cheap_generations"], "generation")
    return f"search on approximate physics for {generations}, then exact; scores on exact physics"


def _format_job(run: Summary) -> str:
    ranks, nodes = format_plural(run["ranks"], "rank"), format_plural(run["nodes"], "node")
    job_id = f", id {run['job_id']}" * bool(run["job_id"])
    return f"{ranks} on {nodes}, {run['rollout']} back end{job_id}"


def _format_hosts(run: Summary) -> list[str]:
    """Return one line per CPU model. Consecutive launches on the same hosts share their lines."""
    lines = []
    for cpus, entries in itertools.groupby(run["hosts"], lambda entry: entry["cpus"]):
        first, *later = (entry["launch"] for entry in entries)
        prefix = f"launches {first} to {later[-1]}: " if later else f"launch {first}: "
        for model, names in cpus.items():
            lines.append(prefix * (run["launches"] > 1) + f"{', '.join(names)} ({model})")
    return lines
