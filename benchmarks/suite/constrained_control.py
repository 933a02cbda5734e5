"""Default settings on small control tasks with known constrained optima."""

import statistics
from pathlib import Path

import mpi_es
from benchmarks.harness import Fields, constrained_tasks, create_grid
from benchmarks.harness.tables import format_markdown, group_rows
from mpi_es.config.metric_values import parse_constraint

CASES = create_grid(task=list(constrained_tasks.TASKS), seed=range(20))
MIN_GAIN = 0.95


def assess_run(task: constrained_tasks.Task, run: mpi_es.Run) -> Fields:
    """Judge the saved policy by its exact expected values, and not by the run's own episodes."""
    score, metrics = constrained_tasks.compute_expectations(task, run.policy())
    constraints = map(parse_constraint, task.constraints)
    return {
        "gain": (score - task.baseline) / (task.optimum - task.baseline),
        "feasible": all(x.sign * (metrics[x.metric.key] - x.limit) <= 0 for x in constraints),
        "reported_feasible": run.feasible,
    }


def measure_case(case: Fields, directory: Path) -> Fields:
    task, env = (
        constrained_tasks.TASKS[case["task"]],
        f"{constrained_tasks.__name__}:{case['task']}",
    )
    settings = {"constraints": task.constraints, "seed": case["seed"]}
    return assess_run(task, mpi_es.train(env=env, out=directory, quiet=True, **settings))


def format_table(rows: list[Fields]) -> str:
    lines = []
    for (name,), runs in group_rows(rows, "task").items():
        gains = [run["gain"] for run in runs]
        counts = (
            sum(run["feasible"] for run in runs),
            sum(run["reported_feasible"] for run in runs),
            sum(run["feasible"] and run["gain"] >= MIN_GAIN for run in runs),
        )
        lines.append(
            [
                name,
                " ".join(f"`{text}`" for text in constrained_tasks.TASKS[name].constraints),
                *(f"{count}/{len(runs)}" for count in counts),
                *(f"{gain:.1%}" for gain in (statistics.median(gains), min(gains))),
            ]
        )
    header = [
        "task",
        "constraints",
        "feasible",
        "reported feasible",
        "feasible with 95% of the gain",
    ]
    return format_markdown([*header, "median gain", "lowest gain"], lines)
