"""Scores on twelve tasks: mpi_es without a preset after two core-minutes, and PPO after four."""

from pathlib import Path

from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import format_markdown, format_scores, group_rows

TASKS = [
    *("Swimmer-v5", "Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "Ant-v5", "Go1"),
    *("BipedalWalker-v3", "LunarLander-v3", "Breakout"),
    *("cartpole-swingup", "cheetah-run", "reacher-easy"),
]
METHODS = ("auto", "sb3_ppo")
CASES = create_grid(seed=range(2000, 2003), task=TASKS, method=METHODS)
TIME_LIMIT = 112  # With start-up and the final evaluation, a launch takes about two minutes.
PPO_CPU_SECONDS = 240


def measure_case(case: Fields, directory: Path) -> Fields:
    if case["method"] == "sb3_ppo":
        return training.measure_baseline(case, PPO_CPU_SECONDS, directory)
    return training.measure_training(case, f"--preset none --time-limit {TIME_LIMIT}", directory)


def format_table(rows: list[Fields]) -> str:
    scores = {key: format_scores(runs) for key, runs in group_rows(rows, "task", "method").items()}
    lines = [
        [task, *(scores.get((task, method), "") for method in METHODS)]
        for [task] in group_rows(rows, "task")
    ]
    return format_markdown(["task", "mpi_es, 2 core-minutes", "PPO, 4 core-minutes"], lines)
