"""Train with mpi_es or with a baseline, and time and score the training."""

import functools
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np

import mpi_es
from benchmarks.baselines.policy import load_policy
from benchmarks.harness import ROOT, Fields
from benchmarks.harness.processes import Timing, time_command
from benchmarks.harness.results import get_commit
from benchmarks.harness.tasks import format_task_flags, make_environment, score_policy

MPI_ES = [sys.executable, "-m", "mpi_es"]
BASELINES = [sys.executable, "-m", "benchmarks.baselines"]
METHOD_LABELS = {
    "mpi_es": "mpi_es",
    "auto": "mpi_es without a preset",
    "envpool_ars": "ARS on EnvPool",
    "sb3_ars": "sb3-contrib ARS",
    "sb3_ppo": "PPO",
}


def time_training(
    flags: str, directory: Path, ranks: int = 1, timeout: float = 0, checkout: Path = ROOT
) -> Timing:
    """Time `python -m mpi_es FLAGS`, which imports the package from the directory `checkout`."""
    fill_compile_cache(flags, checkout)
    launcher = ["mpirun", "-n", ranks] if ranks > 1 else []
    command = [*launcher, *MPI_ES, *shlex.split(flags), "--out", directory]
    return time_command(command, timeout, checkout)


def fill_compile_cache(flags: str, checkout: Path = ROOT) -> None:
    with tempfile.TemporaryDirectory() as directory:
        command = [*MPI_ES, *shlex.split(flags), "--generations", 2, "--out", directory]
        time_command(command, cwd=checkout)


def get_persistent_directory(name: str) -> Path:
    """Return the directory of a run that several cases of this commit share."""
    return ROOT / "runs" / "benchmarks" / get_commit() / name


def get_trained_run(task: str) -> Path:
    """Return a run with a partly trained linear policy, whose episodes are typical of a search."""
    directory = get_persistent_directory(f"{task}-trained")
    flags = ["--env", task, "--target", 10**6, "--out", directory]
    arguments = ["resume", directory] if directory.exists() else flags
    time_command([*MPI_ES, *arguments, "--steps", 300_000])
    return directory


def score_run(task: str, directory: Path, **score_arguments: int) -> Fields:
    run = mpi_es.load_run(directory)
    scores = score_policy(make_environment(task), run.policy(), **score_arguments)
    return scores | {"steps": int(run.attrs["env_steps"])}


def score_baseline(task: str, directory: Path) -> Fields:
    env, policy = make_environment(task), load_policy(directory)
    return score_policy(env, functools.partial(policy.compute_action, env))


def measure_training(case: Fields, flags: str, directory: Path, **score_arguments: int) -> Fields:
    """Train mpi_es on one core with the case's task and seed, and score it."""
    flags = f"{format_task_flags(case['task'])} --seed {case['seed']} {flags}"
    cpu_seconds = time_training(flags, directory).cpu_seconds
    return score_run(case["task"], directory, **score_arguments) | {"cpu_seconds": cpu_seconds}


def measure_baseline(case: Fields, cpu_seconds: float, directory: Path) -> Fields:
    """Train the baseline `case["method"]` on one core for `cpu_seconds`, and score it."""
    arguments = [case["method"], case["task"], case["seed"], directory]
    timing = time_command([*BASELINES, *arguments, "--cpu-seconds", cpu_seconds])
    return score_baseline(case["task"], directory) | {"cpu_seconds": timing.cpu_seconds}


def measure_costs(flags: str, directory: Path, checkout: Path = ROOT) -> Fields:
    """Return a command's CPU seconds, and its CPU microseconds per search step."""
    timing = time_training(flags, directory, checkout=checkout)
    history = mpi_es.load_run(directory).history
    costs = {"cpu_seconds": timing.cpu_seconds}
    if step_count := np.ptp(history["env_steps"]):  # The range excludes the first generation.
        # The run file has wall times, which are scaled by the process's share of its core.
        search_seconds = np.ptp(history["seconds"]) * timing.cpu_seconds / timing.seconds
        costs["search_us"] = 1e6 * search_seconds / step_count
        costs["command_us"] = 1e6 * timing.cpu_seconds / history["env_steps"][-1]
    return costs
