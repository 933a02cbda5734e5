"""The measured parallel efficiency of one search, on as many ranks as the machine has cores."""

import os
import shlex
from pathlib import Path

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import compute_median, format_markdown, group_rows

RANK_COUNTS = [2**x for x in range(1, len(os.sched_getaffinity(0)).bit_length())] or [2]
CASES = create_grid(
    seed=range(3), task=["Hopper-v5", "Humanoid-v5"], population=[128], ranks=RANK_COUNTS
)
FLAGS = "--preset none --algo ars --sigma 0.01 --learning-rate 0.01 --target 1e6 --generations 6"


def measure_case(case: Fields, directory: Path) -> Fields:
    start = shlex.quote(str(training.get_trained_run(case["task"])))
    flags = f"--env {case['task']} --population {case['population']} --warm-start {start} {FLAGS}"
    values = {}
    for name, rank_count in (("serial_seconds", 1), ("parallel_seconds", case["ranks"])):
        training.time_training(f"{flags} --seed {case['seed']}", directory / name, rank_count)
        wall_seconds = mpi_es.load_run(directory / name).history["wall_seconds"]
        values[name] = wall_seconds[-1] - wall_seconds[0]
    speedup = values["serial_seconds"] / values["parallel_seconds"]
    return values | {"efficiency": speedup / case["ranks"]}


def format_table(rows: list[Fields]) -> str:
    groups = group_rows(rows, "task", "population", "ranks").items()
    lines = [[*labels, f"{compute_median(runs, 'efficiency'):.1%}"] for labels, runs in groups]
    return format_markdown(["task", "population", "ranks", "measured efficiency"], lines)
