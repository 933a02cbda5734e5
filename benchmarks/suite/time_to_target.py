"""Wall time from launch to a target score on two cores, for mpi_es and for baselines."""

import math
import statistics
import subprocess
import tomllib
from pathlib import Path

from benchmarks.harness import ROOT, Fields, create_grid, training
from benchmarks.harness.processes import Timing, time_command
from benchmarks.harness.tables import format_markdown, format_number, group_rows

CORE_COUNT = 2
SUCCESS_FRACTION = 0.95  # of the target
TARGETS = {"Swimmer-v5": 325, "Hopper-v5": 3120, "HalfCheetah-v5": 3430}
HARD_TARGETS = {"Walker2d-v5": 4390, "Ant-v5": 3580, "Humanoid-v5": 6000}
TIMEOUT, HARD_TIMEOUT = 300, 3600
SEEDS = range(1030, 1035)
CASES = [
    *create_grid(task=TARGETS, seed=SEEDS, method=["mpi_es", "auto", "envpool_ars", "sb3_ars"]),
    *create_grid(task=HARD_TARGETS, seed=SEEDS, method=["mpi_es"]),
]


def measure_case(case: Fields, directory: Path) -> Fields:
    task, target = case["task"], (TARGETS | HARD_TARGETS)[case["task"]]
    timeout = HARD_TIMEOUT if task in HARD_TARGETS else TIMEOUT
    if case["method"] in ("mpi_es", "auto"):
        flags = f"--env {task} --target {target} --seed {case['seed']}"
        flags += " --preset none" * (case["method"] == "auto")
        timing = training.time_training(flags, directory, CORE_COUNT, timeout)
        compute_scores = training.score_run
    else:
        timing = time_baseline(case, target, directory, timeout)
        compute_scores = training.score_baseline
    if timing.timed_out:
        return {"outcome": "timeout", "seconds": timeout}
    score = compute_scores(task, directory)["score"]
    outcome = "success" if score >= SUCCESS_FRACTION * target else "failure"
    times = {"seconds": timing.seconds, "cpu_seconds": timing.cpu_seconds}
    return {"outcome": outcome, **times, "score": score}


def time_baseline(case: Fields, target: float, directory: Path, timeout: float) -> Timing:
    """Time a baseline that evaluates on as many episodes as mpi_es does."""
    config_command = [*training.MPI_ES, "config", "--env", case["task"]]
    config = tomllib.loads(subprocess.check_output(config_command, cwd=ROOT, text=True))
    command = [*training.BASELINES, case["method"], case["task"], case["seed"], directory]
    command += ["--cores", CORE_COUNT, "--eval-episodes", config["eval_episodes"]]
    command += ["--confirm-episodes", config["confirm_episodes"]]
    time_command([*command, "--cpu-seconds", 0])  # This fills the bytecode and file caches.
    return time_command([*command, "--target", target], timeout)


def compute_median_bounds(rows: list[Fields]) -> tuple[float, float]:
    """Bound the median time. A failure takes infinitely long, and a timeout at least its time."""
    lower = [math.inf if row["outcome"] == "failure" else row["seconds"] for row in rows]
    upper = [row["seconds"] if row["outcome"] == "success" else math.inf for row in rows]
    return statistics.median(lower), statistics.median(upper)


def format_bounds(lower: float, upper: float) -> str:
    if math.isinf(lower):
        return "∞"
    # A lower bound is rounded down, so that it remains true.
    return format_number(lower) if lower == upper else f"≥ {math.floor(10 * lower) / 10:g}"


def format_table(rows: list[Fields]) -> str:
    groups, lines = group_rows(rows, "task", "method"), []
    for (task, method), runs in groups.items():
        lower, upper = compute_median_bounds(runs)
        # The ratio is shown only if the median of mpi_es is finite.
        own_runs, ratio = groups.get((task, "mpi_es")), ""
        if own_runs and method != "mpi_es":
            own_lower, own_upper = compute_median_bounds(own_runs)
            if math.isfinite(own_upper):
                ratio = format_bounds(lower / own_upper, upper / own_lower)
        successes = f"{sum(run['outcome'] == 'success' for run in runs)} of {len(runs)}"
        labels = [task, (TARGETS | HARD_TARGETS)[task], training.METHOD_LABELS[method]]
        lines.append([*labels, successes, format_bounds(lower, upper), ratio])
    header = ["task", "target", "method", "successes", "median seconds", "÷ mpi_es"]
    return format_markdown(header, lines)
