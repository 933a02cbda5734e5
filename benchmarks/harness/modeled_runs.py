"""Obtain the scaling model's times for jobs that this machine cannot run."""

import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import mpi_es
from benchmarks.harness import ROOT, Fields
from benchmarks.harness.training import MPI_ES, time_training
from mpi_es.distributed.round_model import JobLayout
from mpi_es.storage.scaling import read_scaling


class LayoutRecorder(mpi_es.Callback):
    """Models one launch on any `layouts`, and measures its time without start-up."""

    def __init__(self, layouts: Sequence[JobLayout]) -> None:
        self._layouts = layouts

    def on_start(self, training) -> None:
        self._model, self._start_time = training.timer.scaling_model, time.monotonic()
        self._first_index = len(self._model.get_seconds())
        self._model.add_layouts(self._layouts)

    def on_end(self, status: str, reason: str) -> None:
        self.measured_seconds = time.monotonic() - self._start_time
        self.modeled_seconds = self._model.get_seconds()[self._first_index :]


def model_training(flags: str, rank_count: int, directory: Path, timeout: float = 0) -> Fields:
    """Train on one core as a job of `rank_count` ranks would, and return that job's figures.

    The time is scaled by the process's share of its core, so the task must not sleep.
    """
    command = [*MPI_ES, "config", "--ranks", str(rank_count), *shlex.split(flags)]
    config_path = directory / "config.toml"
    config_path.write_bytes(subprocess.check_output(command, cwd=ROOT))
    flags = f"--config {shlex.quote(str(config_path))}"
    timing = time_training(flags, directory / "run", timeout=timeout)
    scaling = read_scaling(mpi_es.load_run(directory / "run").attrs)
    seconds = scaling.seconds_by_rank_count[rank_count]
    return {
        "seconds": min(timing.cpu_seconds / timing.seconds, 1) * seconds,
        "utilization": scaling.episode_core_seconds / (rank_count * seconds),
        "cpu_seconds": timing.cpu_seconds,
    }
