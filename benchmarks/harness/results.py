"""Raw results: one JSON Lines file per benchmark, with one line per case."""

import fcntl
import json
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, Fields
from benchmarks.harness.processes import run_git

DIRECTORY = ROOT / "benchmarks" / "results"
MEASURED_PATHS = ("mpi_es", "examples", "benchmarks", ":!benchmarks/results")


class Result(NamedTuple):
    case: Fields
    values: Fields
    commit: str
    machine: str


def get_path(benchmark_name: str, directory: Path = DIRECTORY) -> Path:
    return directory / f"{benchmark_name}.jsonl"


def read_results(path: Path) -> list[Result]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [Result(**json.loads(line)) for line in lines]


def save_result(path: Path, result: Result) -> None:
    """Add `result` to the file atomically, in place of any earlier result of its case."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Runners on different cores may save to the same file, so they lock this module's file.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        results = [old for old in read_results(path) if old.case != result.case] + [result]
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_text("".join(json.dumps(x._asdict()) + "\n" for x in results))
        temporary_path.replace(path)


def get_commit() -> str:
    """Return the last commit that changed measured code, which a commit of results does not."""
    commit = run_git("log", "-1", "--format=%h", "--", *MEASURED_PATHS)
    is_dirty = run_git("status", "--porcelain", "--", *MEASURED_PATHS)
    return f"{commit}-dirty" if is_dirty else commit


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"
