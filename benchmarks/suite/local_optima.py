"""Default settings on three tasks on which a search settles in a local optimum."""

from pathlib import Path

import gymnasium

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import compute_median, format_markdown, format_scores, group_rows
from benchmarks.harness.tasks import make_environment, score_policy

GOALS = {"cartpole-swingup": 800, "reacher-easy": 900, "BipedalWalker-v3": 300}
STEP_BUDGET, TIME_LIMIT = 10**7, 890
CASES = [
    *create_grid(task=["cartpole-swingup", "reacher-easy"], seed=range(3000, 3005)),
    *create_grid(task=["BipedalWalker-v3"], seed=range(3000, 3003)),
]


def measure_case(case: Fields, directory: Path) -> Fields:
    task = case["task"]
    if task == "BipedalWalker-v3":
        return training.measure_training(case, f"--time-limit {TIME_LIMIT}", directory)
    flags = f"--env benchmarks.harness.dm_control_tasks:{task}-v0 --steps {STEP_BUDGET}"
    timing = training.time_training(f"{flags} --seed {case['seed']}", directory)
    env, run = (
        gymnasium.wrappers.FlattenObservation(make_environment(task)),
        mpi_es.load_run(directory),
    )
    costs = {"steps": int(run.attrs["env_steps"]), "cpu_seconds": timing.cpu_seconds}
    return score_policy(env, run.policy()) | costs | {"compiled_score": run.score}


def format_table(rows: list[Fields]) -> str:
    lines = []
    for [task], runs in group_rows(rows, "task").items():
        successes = f"{sum(run['score'] >= GOALS[task] for run in runs)} of {len(runs)}"
        costs = (compute_median(runs, name) for name in ("steps", "cpu_seconds"))
        lines.append([task, GOALS[task], successes, format_scores(runs), *costs])
    return format_markdown(["task", "goal", "successes", "score", "steps", "CPU seconds"], lines)
