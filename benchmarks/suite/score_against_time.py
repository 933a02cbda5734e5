"""The score that default settings reach on one core without a target, as the budget doubles."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.processes import time_command
from benchmarks.harness.tables import compute_median, format_markdown, format_scores, group_rows

LONG_BUDGETS = (56, 112, 225, 450, 900, 1800)
BUDGET_SECONDS = {
    "Swimmer-v5": (60, 120),
    "Hopper-v5": (75, 150, 300, 600, 1200),
    **dict.fromkeys(("HalfCheetah-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5"), LONG_BUDGETS),
}
COLORS = {"mpi_es": "#0b6fc2", "envpool_ars": "#808080", "sb3_ppo": "#d9822b"}
CASES = [
    case
    for task, budgets in BUDGET_SECONDS.items()
    for case in create_grid(task=[task], seed=range(4000, 4003), method=COLORS, budget=budgets)
]
MARGIN_SECONDS = 11  # A launch can exceed --time-limit by its imports and its final evaluation.


def measure_case(case: Fields, directory: Path) -> Fields:
    if case["method"] != "mpi_es":
        return training.measure_baseline(case, case["budget"], directory)
    run_directory = training.get_persistent_directory(f"{case['task']}-{case['seed']}")
    cpu_seconds = extend_run(case, run_directory)
    return training.score_run(case["task"], run_directory) | {"cpu_seconds": cpu_seconds}


def extend_run(case: Fields, directory: Path) -> float:
    """Start or resume the run until it has used the case's budget, and return its CPU time."""
    seconds = get_spent_seconds(directory)
    if seconds > case["budget"]:
        sys.exit(f"{directory} has exceeded the budget of {case['budget']} s. Move it away.")
    training.fill_compile_cache(f"--env {case['task']}")
    start_flags = ["--env", case["task"], "--seed", case["seed"], "--out", directory]
    # The loop repeats if other processes shared the core, since --time-limit is wall time.
    while (remaining_seconds := case["budget"] - seconds) > 2 * MARGIN_SECONDS:
        flags = ["resume", directory] if seconds else start_flags
        time_limit = f"{remaining_seconds - MARGIN_SECONDS:.1f}"
        seconds += time_command([*training.MPI_ES, *flags, "--time-limit", time_limit]).cpu_seconds
        wall_seconds = float(mpi_es.load_run(directory).attrs["wall_seconds"])
        (directory / "times.json").write_text(json.dumps([seconds, wall_seconds]))
    return seconds


def get_spent_seconds(directory: Path) -> float:
    """Return the CPU time of completed launches, plus the wall time of an interrupted one."""
    if not (directory / "run.h5").exists():
        return 0.0
    path = directory / "times.json"
    cpu_seconds, wall_seconds = json.loads(path.read_text()) if path.exists() else (0.0, 0.0)
    return cpu_seconds + float(mpi_es.load_run(directory).attrs["wall_seconds"]) - wall_seconds


def format_table(rows: list[Fields]) -> str:
    """Show each method at the largest budget that it has."""
    lines = []
    for (task, method), method_rows in group_rows(rows, "task", "method").items():
        [budget], runs = group_rows(method_rows, "budget").popitem()
        terminated = f"{compute_median(runs, 'terminated_fraction'):.0%}"
        label = training.METHOD_LABELS[method]
        lines.append([task, label, budget / 60, format_scores(runs), terminated])
    return format_markdown(["task", "method", "core-minutes", "score", "terminated"], lines)


def draw_figure(rows: list[Fields], path: Path) -> None:
    figure, handles = Figure((10, 6), layout="constrained"), {}
    panels = dict(zip(BUDGET_SECONDS, figure.subplots(2, 3, sharex=True).flat, strict=True))
    for (task, method), method_rows in group_rows(rows, "task", "method").items():
        points = group_rows(method_rows, "budget").values()
        minutes = [compute_median(runs, "cpu_seconds") / 60 for runs in points]
        scores = [compute_median(runs, "score") for runs in points]
        [line] = panels[task].plot(minutes, scores, "o-", color=COLORS[method], markersize=3)
        handles[training.METHOD_LABELS[method]] = line
    for task, axes in panels.items():
        axes.set_xscale("log", base=2)
        axes.set(title=task, xlabel="core-minutes", ylabel="score")
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="0.92")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles))
    figure.savefig(path, dpi=110)
