"""`plot`: a figure with a subfigure per task, and a curve per group of runs."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from mpi_es.analysis import panels
from mpi_es.analysis.curves import Curve, Point
from mpi_es.analysis.grouping import RunCurves, group_by_search, group_by_task
from mpi_es.analysis.summary import read_task_scores
from mpi_es.analysis.text import escape_for_plot
from mpi_es.formats import format_plural
from mpi_es.storage import PHASES
from mpi_es.storage.reader import Run

DrawPanel = Callable[[Axes, panels.PanelContext], None]


class XAxis(NamedTuple):
    column: str
    total_attribute: str
    label: str


X_AXES = {
    "steps": XAxis("env_steps", "env_steps", "Environment steps"),
    "time": XAxis("wall_seconds", "wall_seconds", "Wall-clock time (s)"),
    "generation": XAxis("generation", "generations", "Generation"),
}
BAND_PERCENTILES = {"quartiles": 25, "range": 0}
HISTORY_PANELS: dict[str, tuple[DrawPanel, Sequence[str]]] = {  # with the columns that each reads
    "spread": (panels.draw_spread, panels.FITNESS_COLUMNS),
    "sigma": (panels.draw_sigma, ["sigma"]),
    "time": (panels.draw_time, PHASES),
}
# Okabe and Ito's palette, which color-blind readers can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_LINE_HEIGHT = 4.2, 2.9, 0.19  # inches
LEGEND_CHARACTERS_PER_PANEL = 58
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
    "text.usetex": False,
}


def read_curves(run: Run, x_name: str, panel_names: Collection[str]) -> RunCurves:
    """Read only the columns that the figure shows."""
    x_axis = X_AXES[x_name]
    has_task_panels = "tasks" in panel_names and len(run.tasks) > 1
    columns = [x_axis.column, "mean_return", "standard_error", *["task_return"] * has_task_panels]
    x, scores, errors, *task_returns = run.evaluation.read(*columns).values()
    end_x = run.attrs[x_axis.total_attribute]
    score = Curve(x, scores, errors, Point(end_x, run.score, run.policy_attrs["standard_error"]))
    task_scores = []
    if has_task_panels:
        results = read_task_scores(run) or [math.nan] * len(run.tasks)
        pairs = zip(task_returns[0].T, results, strict=True)
        task_scores = [Curve(x, y, result=Point(end_x, result)) for y, result in pairs]

    names = [n for panel, (_, ns) in HISTORY_PANELS.items() if panel in panel_names for n in ns]
    table = run.history.read(x_axis.column, *names) if names else {}
    history = {name: Curve(table[x_axis.column], table[name]) for name in names}
    # The rank count affects only times.
    ranks = {"ranks": run.attrs["ranks"]} if x_name == "time" or "time" in panel_names else {}
    return RunCurves(run.config | ranks, score, task_scores, history)


def draw_figure(
    runs: Sequence[RunCurves],
    x_name: str,
    panel_names: Collection[str],
    band_name: str,
    is_logarithmic: bool = False,
) -> Figure:
    tasks = [
        (title, part[0].config, group_by_search(part), _select_panels(part[0], panel_names))
        for title, part in group_by_task(runs)
    ]
    labels = list(dict.fromkeys(label for _, _, groups, _ in tasks for label in groups))
    colors = dict(zip(labels, _choose_colors(len(labels)), strict=True))
    rows, columns = _choose_grid_shape(max(len(selected) for *_, selected in tasks))
    task_rows, task_columns = (len(tasks), 1) if columns > 1 else _choose_grid_shape(len(tasks))
    legend_lines = math.ceil((max(len(groups) for _, _, groups, _ in tasks) + 2) / columns)
    height = (PANEL_HEIGHT * rows + LEGEND_LINE_HEIGHT * legend_lines) * task_rows
    with matplotlib.rc_context(STYLE):
        figure = Figure((PANEL_WIDTH * columns * task_columns, height), layout="constrained")
        cells = figure.add_gridspec(task_rows, task_columns)
        for task_index, (title, config, groups, selected) in enumerate(tasks):
            subfigure = figure.add_subfigure(cells[task_index])
            subfigure.suptitle(escape_for_plot(title), fontweight="bold", wrap=True)
            is_objective = "objective" in config
            context = panels.PanelContext(
                [
                    panels.ReplicateGroup(escape_for_plot(k), colors[k], runs)
                    for k, runs in groups.items()
                ],
                "Objective calls" if is_objective and x_name == "steps" else X_AXES[x_name].label,
                x_name != "time",
                "Objective value" if is_objective else "Evaluation return",
                BAND_PERCENTILES[band_name],
                is_logarithmic,
            )
            for position, draw_panel in enumerate(selected, 1):
                draw_panel(subfigure.add_subplot(rows, columns, position), context)
            _draw_legend(subfigure, context.groups, band_name, columns)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure.savefig(path, dpi=min(200, 8000 / max(figure.get_size_inches())))


def _select_panels(run: RunCurves, panel_names: Collection[str]) -> list[DrawPanel]:
    selected: list[DrawPanel] = [panels.draw_score]
    for index in range(len(run.task_scores)):
        name = escape_for_plot(run.config["env"][index])
        selected.append(partial(panels.draw_task_score, task_index=index, task_name=name))
    return selected + [draw for name, (draw, _) in HISTORY_PANELS.items() if name in panel_names]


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
    band_name: str,
    panel_columns: int,
) -> None:
    has_replicates = any(len(group.runs) > 1 for group in groups)
    handles = [Line2D([], [], color=group.color) for group in groups]
    labels = [
        group.label + f" ({format_plural(len(group.runs), 'run')})" * has_replicates
        for group in groups
    ]
    for line in subfigure.axes[0].lines:
        if line.get_label() == "target":
            handles, labels = [*handles, line], [*labels, "target"]
    key = "Dots: reported scores. Bars: ± one standard error."
    key += f"\nLines: median and {band_name}, dashed once a run has ended." * has_replicates
    column_count = LEGEND_CHARACTERS_PER_PANEL * panel_columns // (max(map(len, labels)) + 8)
    legend = subfigure.legend(
        handles,
        [f" {label}" for label in labels],  # Matplotlib can omit a label that starts with "_"
        loc="outside lower center",
        ncols=max(1, column_count),
        title=key,
        title_fontsize=7,
    )
    legend.get_title().set_multialignment("center")
