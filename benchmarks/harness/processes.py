"""Run a command, and time it from launch to exit."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import ROOT

# Every method runs one process per core, so BLAS threads would oversubscribe the cores.
THREAD_LIMITS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    timed_out: bool


def run_git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def list_checkouts(other_revision: str, seed: int) -> list[tuple[str, Path]]:
    """The order alternates, so that a drift in the machine's speed affects both sides equally."""
    checkouts = [("other", extract_commit(other_revision)), ("this", ROOT)]
    return checkouts[::-1] if seed % 2 else checkouts


def extract_commit(revision: str) -> Path:
    """Return a directory with the files of `revision`. It persists, with its compile cache."""
    directory = ROOT / "runs" / "benchmarks" / "checkouts" / run_git("rev-parse", revision)
    if not directory.exists():
        run_git("clone", "--quiet", "--no-checkout", str(ROOT), str(directory))
    run_git("-C", str(directory), "checkout", "--quiet", directory.name)
    return directory


def time_command(command: list[Any], timeout: float = 0, cwd: Path = ROOT) -> Timing:
    """Exit if `command` fails, because recording a crash would favor the other methods."""
    # timeout(1) signals the whole process group, so no worker outlives the command. 0 is no limit.
    arguments = ["timeout", "--kill-after=5", str(timeout), *map(str, command)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    start_cpu_seconds, start_time = _get_children_cpu_seconds(), time.perf_counter()
    with subprocess.Popen(arguments, cwd=cwd, env=os.environ | THREAD_LIMITS, **streams) as process:
        try:
            output = process.communicate()[0].decode()
        finally:
            process.terminate()
    seconds = time.perf_counter() - start_time
    timed_out = 0 < timeout <= seconds
    if process.returncode and not timed_out:
        sys.exit(f"{output}\n{' '.join(arguments)} exited with code {process.returncode}.")
    return Timing(seconds, _get_children_cpu_seconds() - start_cpu_seconds, timed_out)


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
