"""The score after a fixed number of steps, with flags that disable one mechanism at a time."""

from pathlib import Path

from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import compute_median, format_markdown, format_scores, group_rows

# For each task and step count: the flags that are compared with the default settings.
ABLATIONS = {
    ("Hopper-v5", 300_000): [
        "--input-weights 11x0.6",
        "--horizon 0",
        "--horizon-growth 0",
        "--toll 0 --keep-bonus 1",
        "--physics exact",
    ],
    ("HalfCheetah-v5", 120_000): ["--input-weights 17x0.6", "--horizon 0", "--horizon-growth 0"],
    ("HalfCheetah-v5", 2_500_000): ["--whiten-after 0", "--doubling-after 0"],
    ("Go1", 300_000): ["--input-weights 49x0.6", "--common-seeds"],
    ("Pendulum-v1", 5_000_000): [
        "--common-seeds",
        "--restart-after 0",
        "--policy linear",
        "--sigma-range 1",
        "--doubling-after 0",
    ],
}
CASES = [
    case
    for (task, steps), flags in ABLATIONS.items()
    for case in create_grid(task=[task], budget=[steps], seed=range(2000, 2003), flags=["", *flags])
]


def measure_case(case: Fields, directory: Path) -> Fields:
    flags = f"--preset none --steps {case['budget']} {case['flags']}"
    return training.measure_training(case, flags, directory)


def format_table(rows: list[Fields]) -> str:
    lines = []
    for (task, budget, flags), runs in group_rows(rows, "task", "budget", "flags").items():
        label = f"`{flags}`" if flags else "none"
        lines.append(
            [task, budget, label, format_scores(runs), compute_median(runs, "cpu_seconds")]
        )
    return format_markdown(["task", "steps", "flags", "score", "CPU seconds"], lines)
