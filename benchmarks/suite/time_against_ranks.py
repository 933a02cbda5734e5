"""The modeled time to a target against the rank count, with each rank count's default settings."""

from pathlib import Path

from matplotlib.figure import Figure

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.modeled_runs import model_training
from benchmarks.harness.processes import extract_commit
from benchmarks.harness.tables import compute_median, format_markdown, group_rows
from benchmarks.harness.tasks import format_task_flags
from benchmarks.suite.time_to_target import SUCCESS_FRACTION, compute_median_bounds, format_bounds

RANK_COUNTS = (1, 16, 64, 256)
TASKS = ("Hopper-v5", "HalfCheetah-v5", "Go1", "Walker2d-v5")
TIMEOUTS = dict(zip(TASKS, (900, 900, 3600, 7200), strict=True)) | {"Humanoid-v5": 14400}
SEEDS = range(1200, 1205)
THIS, RELEASED = "this", "0841534"
CASES = [
    *create_grid(seed=SEEDS, task=TASKS, commit=[THIS], ranks=RANK_COUNTS),
    *create_grid(seed=SEEDS, task=TASKS[:2], commit=[RELEASED], ranks=[1]),
    *create_grid(seed=SEEDS[:3], task=["Humanoid-v5"], commit=[THIS], ranks=[256]),
]


def measure_case(case: Fields, directory: Path) -> Fields:
    task, timeout = case["task"], TIMEOUTS[case["task"]]
    flags = f"{format_task_flags(task)} --seed {case['seed']}"
    flags += " --config examples/quadruped.toml" * (task == "Go1")
    if case["commit"] == THIS:
        values = model_training(flags, case["ranks"], directory, timeout)
    else:
        values = measure_commit(flags, case["commit"], directory / "run", timeout)
    run = mpi_es.load_run(directory / "run")
    values["generations"] = len(run.history["env_steps"])
    if run.attrs["stop_reason"] != "target":
        return values | {"outcome": "timeout"}
    score = training.score_run(task, directory / "run")["score"]
    is_success = score >= SUCCESS_FRACTION * run.config["target"]
    return values | {"outcome": "success" if is_success else "failure", "score": score}


def measure_commit(flags: str, commit: str, directory: Path, timeout: float) -> Fields:
    """Return the time on one rank without start-up, scaled as `model_training` scales it."""
    timing = training.time_training(flags, directory, 1, timeout, extract_commit(commit))
    seconds = float(mpi_es.load_run(directory).attrs["wall_seconds"])
    core_share = min(timing.cpu_seconds / timing.seconds, 1)
    return {"seconds": core_share * seconds, "cpu_seconds": timing.cpu_seconds}


def format_table(rows: list[Fields]) -> str:
    groups, lines = group_rows(rows, "task", "commit", "ranks"), []
    for (task, commit, rank_count), runs in groups.items():
        lower, upper = compute_median_bounds(runs)
        successes = f"{sum(run['outcome'] == 'success' for run in runs)} of {len(runs)}"
        speedup = utilization = ""
        if commit == THIS:
            utilization = f"{compute_median(runs, 'utilization'):.0%}"
        if commit == THIS and rank_count > 1 and (task, THIS, 1) in groups:
            single_lower, single_upper = compute_median_bounds(groups[task, THIS, 1])
            speedup = format_bounds(single_lower / upper, single_upper / lower)
        labels = [task, commit, rank_count, successes]
        lines.append([*labels, format_bounds(lower, upper), speedup, utilization])
    header = ["task", "commit", "ranks", "successes", "median seconds", "speed-up", "utilization"]
    return format_markdown(header, lines)


def draw_figure(rows: list[Fields], path: Path) -> None:
    axes = Figure((6, 3.6), layout="constrained").subplots()
    own_rows = [row for row in rows if row["commit"] == THIS]
    for [task], task_rows in group_rows(own_rows, "task").items():
        groups = group_rows(task_rows, "ranks")
        medians = [compute_median_bounds(runs)[1] for runs in groups.values()]
        [line] = axes.loglog([rank_count for [rank_count] in groups], medians, "o-", label=task)
        successes = [(x["ranks"], x["seconds"]) for x in task_rows if x["outcome"] == "success"]
        axes.plot(*zip(*successes, strict=True), ".", color=line.get_color(), alpha=0.4)
    axes.set(xlabel="ranks", ylabel="modeled seconds to the target")
    rank_counts = sorted({row["ranks"] for row in own_rows})
    axes.set_xticks(rank_counts, map(str, rank_counts))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="0.92")
    axes.legend(title="Medians and single seeds", frameon=False)
    axes.figure.savefig(path, dpi=110)
