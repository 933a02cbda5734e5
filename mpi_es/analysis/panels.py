"""The panels of a figure. Each function draws one set of axes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from mpi_es.analysis.curves import Curve, compute_band
from mpi_es.analysis.grouping import RunCurves
from mpi_es.analysis.plot_options import Limits
from mpi_es.arrays import Floats
from mpi_es.config.metric_values import Constraint, parse_constraint
from mpi_es.storage import PHASES

PHASE_COLORS = ("#44546a", "#8fa9c9", "#d9a441", "#7fb09b", "#c8c8c8")
FITNESS_COLUMNS = ("worst_fitness", "mean_fitness", "best_fitness")
BAND_STYLE: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}


class ReplicateGroup(NamedTuple):
    label: str
    color: str
    runs: list[RunCurves]


class PanelContext(NamedTuple):
    """What all panels of a task share."""

    groups: Sequence[ReplicateGroup]
    x_label: str
    x_is_integer: bool
    score_label: str
    percentile: float
    is_logarithmic: bool
    x_limits: Limits
    score_limits: Limits | None


def draw_score(axes: Axes, context: PanelContext) -> None:
    for group in context.groups:
        _draw_curves(axes, context, [run.score for run in group.runs], group.color)
    _format_axes(axes, context, context.score_label)
    targets = {run.config.get("target") for group in context.groups for run in group.runs}
    if len(targets) == 1 and (target := targets.pop()) is not None:
        axes.axhline(target, color="0.35", linewidth=0.8, linestyle=":", zorder=1, label="target")
    limit_scores(axes, context)


def draw_task_score(axes: Axes, context: PanelContext, task_index: int, task_name: str) -> None:
    for group in context.groups:
        curves = [run.task_scores[task_index] for run in group.runs]
        _draw_curves(axes, context, curves, group.color)
    _format_axes(axes, context, f"Return in {task_name}")
    limit_scores(axes, context)


def draw_metric(axes: Axes, context: PanelContext, metric: str, label: str) -> None:
    for group in context.groups:
        runs = [run for run in group.runs if metric in run.metrics]
        _draw_curves(axes, context, [run.metrics[metric] for run in runs], group.color)
        for limit in {x.limit for run in runs for x in find_constraints(run, metric)}:
            axes.axhline(limit, color=group.color, linewidth=0.8, linestyle=":", zorder=1)
    _format_axes(axes, context._replace(is_logarithmic=False), label)


def find_constraints(run: RunCurves, metric: str) -> list[Constraint]:
    """Return those that limit `metric`, or the vector that it is an entry of."""
    names = {metric, re.sub(r"\[\d+\]", "", metric)}
    constraints = map(parse_constraint, run.config["constraints"])
    # A column's name omits the reduction, unless the run has several of that key.
    return [
        x
        for x in constraints
        if str(x.metric) in names or (x.metric.key in names and str(x.metric) not in run.metrics)
    ]


def draw_spread(axes: Axes, context: PanelContext) -> None:
    for group in context.groups:
        worst, mean, best = ([r.history[name] for r in group.runs] for name in FITNESS_COLUMNS)
        _draw_curves(axes, context, mean, group.color, has_band=False)
        if (low := compute_band(worst, 50)) and (high := compute_band(best, 50)):
            axes.fill_between(low.x, low.median, high.median, color=group.color, **BAND_STYLE)
    _format_axes(axes, context, "Fitness (worst, mean, best)")


def draw_sigma(axes: Axes, context: PanelContext) -> None:
    for group in context.groups:
        _draw_curves(axes, context, [run.history["sigma"] for run in group.runs], group.color)
    low, high = axes.dataLim.intervaly
    if 0 < 10 * low < high:
        axes.set_yscale("log")
    _format_axes(axes, context._replace(is_logarithmic=False), "σ")


def draw_time(axes: Axes, context: PanelContext) -> None:
    seconds = np.array(
        [[sum(r.history[p].y.sum() for r in g.runs) for p in PHASES] for g in context.groups]
    )
    fractions = seconds / np.maximum(seconds.sum(axis=1, keepdims=True), 1e-12)
    rows, offsets = np.arange(len(fractions)), fractions.cumsum(axis=1) - fractions
    for index, (phase, color) in enumerate(zip(PHASES, PHASE_COLORS, strict=True)):
        axes.barh(rows, fractions[:, index], 0.6, offsets[:, index], color=color, label=phase)
    axes.set_yticks(rows, [group.label.replace(", ", "\n") for group in context.groups])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="Share of time (mean over ranks)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False)
    axes.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small", handlelength=1
    )


def _draw_curves(
    axes: Axes, context: PanelContext, curves: Sequence[Curve], color: str, has_band: bool = True
) -> None:
    """Draw the median, dashed once the first run has ended, and a dot at each run's end point."""
    end_points = np.reshape([end for curve in curves if (end := curve.get_end_point())], (-1, 3))
    if band := compute_band(curves, context.percentile):
        first_end = end_points[:, 0].min(initial=np.inf)
        last_solid = band.x[band.x <= first_end].max(initial=0)
        for selected, style in ((band.x <= last_solid, "-"), (band.x >= last_solid, "--")):
            axes.plot(band.x[selected], band.median[selected], style, color=color)
        if len(curves) > 1 and has_band:
            axes.fill_between(band.x, band.low, band.high, color=color, **BAND_STYLE)
    if len(curves) == 1 and (errors := curves[0].standard_errors) is not None:
        _draw_error_bars(axes, curves[0].x, curves[0].y, errors, color=color, alpha=0.35)
    if len(end_points):
        x, y, standard_errors = end_points.T
        _draw_error_bars(axes, x, y, standard_errors, color=color)
        axes.plot(x, y, "o", color=color, markersize=4, mec="white", mew=0.5, zorder=3)


def _draw_error_bars(axes: Axes, x: Floats, y: Floats, errors: Floats, **style: Any) -> None:
    is_known = np.isfinite(y) & np.isfinite(errors)
    x, y, errors = x[is_known], y[is_known], errors[is_known]
    if len(x):
        axes.vlines(x, y - errors, y + errors, linewidth=1, **style)


def limit_scores(axes: Axes, context: PanelContext) -> None:
    if context.score_limits:
        axes.set_ylim(*context.score_limits)


def scale_scores(axes: Axes, context: PanelContext) -> None:
    if not axes.lines:
        axes.text(0.5, 0.5, "no data yet", ha="center", color="0.35", transform=axes.transAxes)
    elif context.is_logarithmic:  # scores can have either sign
        magnitudes = np.abs(np.concatenate([np.asarray(line.get_ydata()) for line in axes.lines]))
        smallest = magnitudes[magnitudes > 0].min(initial=1)
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)))
        axes.yaxis.get_major_locator().set_params(numticks=8)  # type: ignore[call-arg]


def _format_axes(axes: Axes, context: PanelContext, y_label: str) -> None:
    scale_scores(axes, context)
    axes.set(xlabel=context.x_label, ylabel=y_label)
    axes.set_xlim(context.x_limits[0] or 0, context.x_limits[1])
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=context.x_is_integer))
    if context.x_is_integer:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
