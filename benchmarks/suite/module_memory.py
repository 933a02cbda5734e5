"""The peak memory of examples/language_model.py on two ranks, and whether its resume is exact."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import mpi_es
from benchmarks.harness import ROOT, Fields, create_grid
from benchmarks.harness.tables import format_markdown

CASES = create_grid(ranks=[2], generations=[4])
FLAGS = ["--module", "examples.language_model:create_model", "--vectorized", "--final-episodes", 2]
FLAGS += ["--objective", "examples.language_model:compute_accuracy", "--quiet"]
SAMPLE_SECONDS = 0.2


def measure_case(case: Fields, directory: Path) -> Fields:
    ranks, count = case["ranks"], case["generations"]
    resumed, direct = directory / "resumed", directory / "direct"
    peak_bytes = {
        "first_launch": measure_peak(ranks, *FLAGS, "--generations", count // 2, "--out", resumed),
        "resume": measure_peak(ranks, "resume", resumed, "--generations", count),
        "one_rank": measure_peak(1, *FLAGS, "--generations", count, "--out", direct),
    }
    runs = mpi_es.load_run(resumed), mpi_es.load_run(direct)
    paths = "state/mean", "state/best/parameters", "history/fitness"
    is_equal = all(np.array_equal(*(run.array(path) for run in runs)) for path in paths)
    copy_bytes = 4 * runs[0].config["dim"]
    return {name: x / copy_bytes for name, x in peak_bytes.items()} | {"is_equal": is_equal}


def measure_peak(ranks: int, *arguments: object) -> int:
    """Return the largest sum of the ranks' proportional set sizes, which counts a page once."""
    command = ["mpirun", "-n", ranks, sys.executable, "-m", "mpi_es", *arguments]
    peak_bytes = 0
    with psutil.Popen(list(map(str, command)), cwd=ROOT, stdin=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = job.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(x.memory_full_info().pss for x in processes))
            time.sleep(SAMPLE_SECONDS)
    if job.returncode:
        sys.exit(f"{command} exited with code {job.returncode}.")
    return peak_bytes


def format_table(rows: list[Fields]) -> str:
    names = "ranks", "first_launch", "resume", "one_rank"
    lines = [[*(row[x] for x in names), "yes" if row["is_equal"] else "no"] for row in rows]
    return format_markdown([*(x.replace("_", " ") for x in names), "bitwise equal"], lines)
