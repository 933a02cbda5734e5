"""The panel of `plot --pareto`: each run's score against one of its metrics."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mpi_es.analysis.grouping import RunCurves
from mpi_es.analysis.panels import PanelContext, find_constraints, limit_scores, scale_scores
from mpi_es.analysis.text import escape_unprintable
from mpi_es.arrays import Floats
from mpi_es.errors import UserError
from mpi_es.problems.metrics import SUCCESS_KEY
from mpi_es.scores import get_sign


def select_runs(runs: Sequence[RunCurves], metric: str) -> list[RunCurves]:
    """Return the runs that have `metric`, and raise if there are none."""
    if selected := [run for run in runs if metric in run.metrics]:
        return selected
    names = ", ".join(dict.fromkeys(name for run in runs for name in run.metrics))
    fix = f"Choose from: {names}" if names else "Train them with --metrics or --constraints"
    raise UserError(escape_unprintable(f"these runs have no metric {metric!r}. {fix}."))


def draw_front(axes: Axes, context: PanelContext, metric: str) -> None:
    all_runs = [run for group in context.groups for run in group.runs]
    signs = (
        _choose_metric_sign(all_runs, metric),
        get_sign(all_runs[0].config.get("minimize", False)),
    )
    for group in context.groups:
        points, errors = _read_points(group.runs, metric)
        axes.plot(*points[find_front(points * signs)].T, color=group.color)
        (x, y), (x_errors, y_errors) = points.T, errors.T
        axes.errorbar(x, y, y_errors, x_errors, "none", ecolor=group.color, elinewidth=1)
        face_colors = ["white" if run.is_infeasible else group.color for run in group.runs]
        axes.scatter(x, y, s=20, c=face_colors, edgecolors=group.color, zorder=3)
    scale_scores(axes, context)
    axes.set(xlabel=context.x_label, ylabel=context.score_label)
    axes.set_xlim(*context.x_limits)
    limit_scores(axes, context)


def find_front(points: Floats) -> list[int]:
    """Return the rows that no other row dominates, where higher is better in both columns."""
    front: list[int] = []
    for index in np.lexsort((-points[:, 1], -points[:, 0])).tolist():
        if np.isfinite(points[index]).all() and (
            not front or points[index, 1] > points[front[-1], 1]
        ):
            front.append(index)
    return front


def _read_points(runs: Sequence[RunCurves], metric: str) -> tuple[Floats, Floats]:
    """Return each run's (metric, score), and their standard errors."""
    results = np.array([(run.metrics[metric].result, run.score.result) for run in runs])
    results[~np.isfinite(results)] = np.nan
    return results[..., 1], results[..., 2]


def _choose_metric_sign(runs: Sequence[RunCurves], metric: str) -> int:
    """Return 1 if a higher value is better. A constraint says so, and otherwise the trade-off."""
    signs = {-x.sign for run in runs for x in find_constraints(run, metric)}
    if len(signs) == 1 or metric == SUCCESS_KEY:
        return max(signs, default=1)
    points, score_sign = (
        _read_points(runs, metric)[0],
        get_sign(runs[0].config.get("minimize", False)),
    )
    return max((-1, 1), key=lambda sign: len(find_front(points * (sign, score_sign))))
