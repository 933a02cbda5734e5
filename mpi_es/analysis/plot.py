"""`plot`: a figure with a subfigure per task, and a curve per group of runs."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from mpi_es.analysis import panels
from mpi_es.analysis.grouping import RunCurves, group_by_search, group_by_task
from mpi_es.analysis.pareto import draw_front, select_runs
from mpi_es.analysis.plot_options import PlotOptions
from mpi_es.analysis.run_curves import X_AXES, read_run_curves
from mpi_es.analysis.text import escape_for_plot
from mpi_es.errors import UserError
from mpi_es.formats import MAX_PRINTED_METRICS, format_plural
from mpi_es.storage import PHASES
from mpi_es.storage.reader import Run

DrawPanel = Callable[[Axes, panels.PanelContext], None]

BAND_PERCENTILES = {"quartiles": 25, "range": 0}
HISTORY_PANELS: dict[str, tuple[DrawPanel, Sequence[str]]] = {  # with the columns that each reads
    "spread": (panels.draw_spread, panels.FITNESS_COLUMNS),
    "sigma": (panels.draw_sigma, ["sigma"]),
    "time": (panels.draw_time, PHASES),
}
# Okabe and Ito's palette, which color-blind readers can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_LINE_HEIGHT = 4.2, 2.9, 0.19  # inches
LEGEND_CHARACTERS_PER_INCH = 13.9
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "text.parse_math": True,  # otherwise the backslash of an escaped dollar sign is drawn
    "text.usetex": False,
}


class StyledFigure(Figure):
    """Matplotlib reads some of `STYLE`, such as the PDF font type, only while it saves."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with matplotlib.rc_context(STYLE):
            super().savefig(*arguments, **keywords)


def read_curves(run: Run, options: PlotOptions) -> RunCurves:
    """Read only the columns that the figure shows."""
    names = [n for panel, (_, ns) in HISTORY_PANELS.items() if panel in options.panels for n in ns]
    has_task_panels = "tasks" in options.panels and len(run.tasks) > 1
    metrics = list(run.metrics) if options.pareto or "metrics" in options.panels else []
    curves = read_run_curves(run, X_AXES[options.x], names, has_task_panels, metrics)
    if "time" in options.panels:
        return curves._replace(config=run.config | {"ranks": run.attrs["ranks"]})
    return curves


def draw_figure(runs: Sequence[RunCurves], options: PlotOptions) -> Figure:
    if options.pareto:
        runs = select_runs(runs, options.pareto)
    varied_names = ["constraints"] if options.pareto else []  # a front joins the limits
    tasks = [
        (title, part[0].config, group_by_search(part, varied_names), _select_panels(part, options))
        for title, part in group_by_task(runs)
    ]
    names = list(dict.fromkeys(name for _, _, groups, _ in tasks for name in groups))
    labels = dict(zip(names, map(escape_for_plot, _choose_labels(names, options)), strict=True))
    colors = dict(zip(names, _choose_colors(len(names)), strict=True))
    rows, columns = _choose_grid_shape(max(len(selected) for *_, selected in tasks))
    task_rows, task_columns = (len(tasks), 1) if columns > 1 else _choose_grid_shape(len(tasks))
    legend_lines = math.ceil((max(len(groups) for _, _, groups, _ in tasks) + 2) / columns)
    height = (PANEL_HEIGHT * rows + LEGEND_LINE_HEIGHT * legend_lines) * task_rows
    size = options.size or (PANEL_WIDTH * columns * task_columns, height)
    with matplotlib.rc_context(STYLE):
        figure = StyledFigure(size, layout="constrained")
        _draw_title(figure, options.title or "")
        cells = figure.add_gridspec(task_rows, task_columns)
        for task_index, (title, config, groups, selected) in enumerate(tasks):
            subfigure = figure.add_subfigure(cells[task_index])
            if options.title is None or len(tasks) > 1:
                _draw_title(subfigure, title)
            replicates = [panels.ReplicateGroup(labels[x], colors[x], groups[x]) for x in groups]
            context = _create_context(replicates, "objective" in config, options)
            for position, draw_panel in enumerate(selected, 1):
                draw_panel(subfigure.add_subplot(rows, columns, position), context)
            _draw_legend(subfigure, replicates, options, size[0] / task_columns)
    return figure


def _choose_labels(names: Sequence[str], options: PlotOptions) -> Sequence[str]:
    if options.labels is not None and len(options.labels) != len(names):
        raise UserError(
            f"got {format_plural(len(options.labels), 'label')} for "
            f"{format_plural(len(names), 'group')} of runs. Give one label for each, in this "
            f"order: {', '.join(map(repr, names))}."
        )
    return options.labels or names


def _create_context(
    groups: Sequence[panels.ReplicateGroup], is_objective: bool, options: PlotOptions
) -> panels.PanelContext:
    x_axis = X_AXES[options.x]
    x_label = (is_objective and x_axis.objective_label) or x_axis.label
    score_label = "Objective value" if is_objective else "Evaluation return"
    if options.pareto:
        x_label = escape_for_plot(options.pareto)
    return panels.PanelContext(
        groups,
        x_label if options.xlabel is None else escape_for_plot(options.xlabel),
        options.x != "time",
        score_label if options.ylabel is None else escape_for_plot(options.ylabel),
        BAND_PERCENTILES[options.band],
        options.log,
        options.xlim or (None, None),
        options.ylim,
    )


def _draw_title(figure: Figure | SubFigure, title: str) -> None:
    if title:
        figure.suptitle(escape_for_plot(title), fontweight="bold", wrap=True)


def _select_panels(runs: Sequence[RunCurves], options: PlotOptions) -> list[DrawPanel]:
    if options.pareto:
        return [partial(draw_front, metric=options.pareto)]
    selected: list[DrawPanel] = [panels.draw_score]
    run = runs[0]
    for index in range(len(run.task_scores)):
        name = escape_for_plot(run.config["env"][index])
        selected.append(partial(panels.draw_task_score, task_index=index, task_name=name))
    for name in list(dict.fromkeys(name for x in runs for name in x.metrics))[:MAX_PRINTED_METRICS]:
        selected.append(partial(panels.draw_metric, metric=name, label=escape_for_plot(name)))
    return selected + [draw for name, (draw, _) in HISTORY_PANELS.items() if name in options.panels]


def _choose_grid_shape(cell_count: int) -> tuple[int, int]:
    columns = 2 if cell_count == 4 else min(cell_count, 3)
    return math.ceil(cell_count / columns), columns


def _choose_colors(count: int) -> Sequence[str]:
    if count <= len(COLORS):
        return COLORS[:count]
    colormap = matplotlib.colormaps["turbo"].resampled(count)
    return [matplotlib.colors.to_hex(colormap(index)) for index in range(count)]


def _draw_legend(
    subfigure: SubFigure,
    groups: Sequence[panels.ReplicateGroup],
    options: PlotOptions,
    width_inches: float,
) -> None:
    has_replicates = any(len(group.runs) > 1 for group in groups)
    handles = [Line2D([], [], color=group.color) for group in groups]
    has_run_counts = has_replicates and options.labels is None
    labels = [
        group.label + f" ({format_plural(len(group.runs), 'run')})" * has_run_counts
        for group in groups
    ]
    for line in subfigure.axes[0].lines:
        if line.get_label() == "target":
            handles, labels = [*handles, line], [*labels, "target"]
    key = "Dots: reported scores. Bars: ± one standard error."
    if options.pareto:
        is_any_infeasible = any(run.is_infeasible for group in groups for run in group.runs)
        key += "\nLines: the Pareto front." + " Open dots: infeasible." * is_any_infeasible
    elif has_replicates:
        key += f"\nLines: median and {options.band}, dashed once a run has ended."
    column_count = int(LEGEND_CHARACTERS_PER_INCH * width_inches) // (max(map(len, labels)) + 8)
    legend = subfigure.legend(
        handles,
        [f" {label}" for label in labels],  # Matplotlib can omit a label that starts with "_"
        loc="outside lower center",
        ncols=max(1, column_count),
        title=key,
        title_fontsize=7,
    )
    legend.get_title().set_multialignment("center")
