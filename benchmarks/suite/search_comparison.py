"""The default search of the working tree, side by side with that of another commit."""

from pathlib import Path
from statistics import geometric_mean, median

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.processes import list_checkouts
from benchmarks.harness.tables import format_markdown, format_number, group_rows
from benchmarks.suite.time_to_target import TARGETS

MAX_STEPS, STEP_BUDGET = 3_000_000, 20_000_000
OTHER = ["0841534"]
CASES = [
    *create_grid(other=OTHER, goal=["target"], seed=range(1100, 1110), task=TARGETS),
    *create_grid(
        other=OTHER, goal=["budget"], seed=range(1100, 1105), task=["Walker2d-v5", "HalfCheetah-v5"]
    ),
]


def measure_case(case: Fields, directory: Path) -> Fields:
    task, values = case["task"], {}
    flags = f"--env {task} --seed {case['seed']} --steps {STEP_BUDGET}"
    if case["goal"] == "target":
        flags += f" --preset none --target {TARGETS[task]} --steps {MAX_STEPS}"
    for side, checkout in list_checkouts(case["other"], case["seed"]):
        timing = training.time_training(flags, directory / side, checkout=checkout)
        run = mpi_es.load_run(directory / side)
        values |= {f"{side}_cpu_seconds": timing.cpu_seconds, f"{side}_score": run.score}
        values |= {f"{side}_{name}": run.attrs[name] for name in ("env_steps", "stop_reason")}
    return values


def format_table(rows: list[Fields]) -> str:
    lines = []
    for (other, goal, task), runs in group_rows(rows, "other", "goal", "task").items():
        summarize = summarize_times if goal == "target" else summarize_scores
        (other_value, other_text), (value, text) = (summarize(runs, x) for x in ("other", "this"))
        lines.append([other, task, goal, len(runs), other_text, text, f"{value / other_value:.2f}"])
    return format_markdown(
        ["commit", "task", "goal", "seeds", "other", "this", "this ÷ other"], lines
    )


def summarize_times(runs: list[Fields], side: str) -> tuple[float, str]:
    seconds = geometric_mean(run[f"{side}_cpu_seconds"] for run in runs)
    miss_count = sum(run[f"{side}_stop_reason"] != "target" for run in runs)
    return seconds, f"{format_number(seconds)} s, {miss_count} missed"


def summarize_scores(runs: list[Fields], side: str) -> tuple[float, str]:
    scores = [run[f"{side}_score"] for run in runs]
    return median(scores), f"{format_number(median(scores))}, worst {format_number(min(scores))}"
