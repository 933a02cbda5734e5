"""The results of one run, as JSON-serializable data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mpi_es.formats import MAX_PRINTED_DIM
from mpi_es.storage import FILE_NAME, PHASES
from mpi_es.storage.reader import Run
from mpi_es.storage.scaling import read_scaling

Summary = dict[str, Any]

TOTALS = ("generations", "env_steps", "seconds", "wall_seconds")
TOTALS_TO_TARGET = ("env_steps", "seconds", "wall_seconds")
PROVENANCE = ("command", "created", "launches", "ranks", "nodes", "job_id", "rollout", "versions")
EVENT_COUNTS = ("invalid", "failed", "timed_out")


def create_table_summary(run: Run) -> Summary:
    """Return one row of a sweep's table."""
    attrs, policy = run.attrs, run.policy_attrs
    # The last generation is the one that confirmed the target.
    to_target = run.history.read(*TOTALS_TO_TARGET) if attrs["stop_reason"] == "target" else {}
    return {
        "run": str(run.folder if run.path.name == FILE_NAME else run.path),
        "task": " ".join(run.tasks),
        "status": run.status,
        "stop_reason": attrs["stop_reason"],
        "score": run.score,
        "standard_error": policy["standard_error"],
        "fresh": bool(policy["fresh"]),
        **{f"{name}_to_target": _get_last_value(to_target.get(name)) for name in TOTALS_TO_TARGET},
        **{name: attrs[name] for name in TOTALS},
        "core_hours": attrs["core_seconds"] / 3600,
        "truncated": policy["truncated"],
        "ended_early": policy["ended_early"],
        "feasible": run.feasible,
        "metrics": run.metrics,
        "config": run.config,
    }


def create_detailed_summary(run: Run) -> Summary:
    history = run.history.read(*PHASES, *EVENT_COUNTS, "cheap_substeps", "restarts", "drifted")
    task_scores, scaling = read_task_scores(run), read_scaling(run.attrs)
    has_printable_point = "objective" in run.config and run.config["dim"] <= MAX_PRINTED_DIM
    return create_table_summary(run) | {
        "policy_generation": run.policy_attrs["generation"],
        "score_episodes": run.policy_attrs["episodes"],
        "metric_standard_errors": {name: x[1] for name, x in run.policy_attrs["metrics"].items()},
        "task_scores": dict(zip(run.tasks, task_scores, strict=False)),
        "best_point": run.parameters.tolist() if has_printable_point else None,
        "time_spent": {phase: float(history[phase].sum()) for phase in PHASES},
        "utilization": scaling and scaling.utilization,
        "modeled_seconds": scaling and scaling.seconds_by_rank_count,
        "cheap_generations": int(np.count_nonzero(history["cheap_substeps"])),
        "cheap_substeps": _get_last_value(history["cheap_substeps"]) or 0,
        "restarts": len(np.unique(history["restarts"])[1:]),  # auto's numbers have gaps
        **{name: int(history[name].sum()) for name in EVENT_COUNTS},
        "drifted": int(np.count_nonzero(history["drifted"])),
        "notes": run.attrs["notes"],
        **{name: run.attrs[name] for name in PROVENANCE},
        "hosts": run.attrs["hosts"],
    }


def list_metric_names(runs: Iterable[Summary]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run["metrics"]))


def read_task_scores(run: Run) -> list[float]:
    """Return the best policy's score in each task, or an empty list if it has none."""
    if run.policy_attrs["fresh"]:
        returns = run.array("policy/returns")
        with np.errstate(all="ignore"):
            return returns.mean(axis=1).tolist()
    rows = run.evaluation.read("generation", "task_return")
    for index in np.flatnonzero(rows["generation"] == run.policy_attrs["generation"]):
        return rows["task_return"][index].tolist()
    return []


def _get_last_value(column: np.ndarray | None) -> Any:
    return column[-1].item() if column is not None and len(column) else None
