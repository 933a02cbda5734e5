"""Read a run's curves against one of the x axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.analysis.curves import Curve, Point
from mpi_es.analysis.grouping import RunCurves
from mpi_es.analysis.summary import read_task_scores
from mpi_es.arrays import Floats
from mpi_es.errors import UserError
from mpi_es.storage import get_metric_column
from mpi_es.storage.reader import Run


class XAxis(NamedTuple):
    column: str
    total_attribute: str
    label: str
    objective_label: str = ""  # replaces `label` for an objective
    includes_evaluations: bool = False


X_AXES = {
    "steps": XAxis("env_steps", "env_steps", "Environment steps", "Objective calls"),
    "total-steps": XAxis(
        "env_steps",
        "env_steps",
        "Environment steps, with evaluation",
        "Objective calls, with evaluation",
        includes_evaluations=True,
    ),
    "time": XAxis("wall_seconds", "wall_seconds", "Wall-clock time (s)"),
    "generation": XAxis("generation", "generations", "Generation"),
}


def read_run_curves(
    run: Run,
    x_axis: XAxis,
    history_names: Sequence[str] = (),
    has_task_scores: bool = False,
    metric_names: Sequence[str] = (),
) -> RunCurves:
    """Read the score's curve, and only those other columns that the arguments request."""
    columns = [x_axis.column, "mean_return", "standard_error", *["task_return"] * has_task_scores]
    columns += [x for x in map(get_metric_column, metric_names) if x in run.evaluation]
    evaluation = run.evaluation.read(*columns, *["generation"] * x_axis.includes_evaluations)
    history = run.history.read(x_axis.column, *history_names) if history_names else {}
    x, history_x = evaluation[x_axis.column], history.get(x_axis.column, np.empty(0))
    end_x = run.attrs[x_axis.total_attribute]
    if x_axis.includes_evaluations:
        step_counts = _read_cumulative_evaluation_steps(run)
        # A live run's newer checkpoint can replace the last row by one of a later generation.
        x = x + step_counts.take(evaluation["generation"], mode="clip")
        history_x = history_x + step_counts[1 : 1 + len(history_x)]
        end_x += step_counts[-1] + run.attrs.get("final_evaluation_steps", 0)

    result = Point(end_x, run.score, run.policy_attrs["standard_error"])
    score = Curve(x, evaluation["mean_return"], evaluation["standard_error"], result)
    task_scores = []
    if has_task_scores:
        results = read_task_scores(run) or [math.nan] * len(run.tasks)
        pairs = zip(evaluation["task_return"].T, results, strict=True)
        task_scores = [Curve(x, y, result=Point(end_x, result)) for y, result in pairs]
    history_curves = {name: Curve(history_x, history[name]) for name in history_names}
    metrics = {
        name: Curve(
            x,
            evaluation.get(get_metric_column(name), np.full(len(x), np.nan)),
            result=Point(end_x, *run.policy_attrs["metrics"][name]),
        )
        for name in metric_names
    }
    # The rank count affects only times.
    ranks = {"ranks": run.attrs["ranks"]} if x_axis.column == "wall_seconds" else {}
    return RunCurves(
        run.config | ranks, score, task_scores, history_curves, metrics, run.feasible is False
    )


def _read_cumulative_evaluation_steps(run: Run) -> Floats:
    """Return the evaluation steps so far, indexed by the number of completed generations."""
    step_counts = run.history.get("evaluation_steps")
    if step_counts is None or np.isnan(step_counts).any():
        raise UserError(
            f"{run.path} has generations from an older mpi_es, which did not count evaluation "
            "steps. Use the x axis `steps`, or train the run again."
        )
    return np.concatenate(([0], np.cumsum(step_counts)))
