"""The score and the CPU time of examples/quadruped.toml on the Unitree Go1."""

from pathlib import Path

from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import format_markdown, group_rows

CASES = create_grid(task=["Go1"], seed=range(1000, 1005))


def measure_case(case: Fields, directory: Path) -> Fields:
    flags = "--config examples/quadruped.toml"
    return training.measure_training(case, flags, directory, episode_count=200)


def format_table(rows: list[Fields]) -> str:
    lines = [
        [str(seed), f"{row['score']:.1f}", row["steps"], row["cpu_seconds"]]
        for [seed], [row] in group_rows(rows, "seed").items()
    ]
    return format_markdown(["seed", "score", "search steps", "CPU seconds"], lines)
