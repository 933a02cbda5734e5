"""Plain progress lines, which read the same in a terminal and in a batch log."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mpi_es.callbacks.base import Callback, Record, Training
from mpi_es.callbacks.summary import describe_result, describe_run
from mpi_es.errors import discard_stdout
from mpi_es.formats import format_count, format_duration, format_score

COLUMN_HEADERS = ("generation", "steps", "fitness", "best score", "steps/s", "elapsed", "time left")


class ProgressPoint(NamedTuple):
    time: float
    generation: int
    env_steps: int


class ProgressCallback(Callback):
    def __init__(
        self, job_description: str, launch_time: float, get_path: Callable[[], Path]
    ) -> None:
        self._job_description, self._launch_time = job_description, launch_time
        self._get_path = get_path
        self._next_line_time = 0.0
        self._unprinted: tuple[Record, float] | None = None

    def on_start(self, training: Training) -> None:
        self._training = training
        for label, text in describe_run(training, self._job_description).items():
            _print_line(f"{label:<9}{text}")
        _print_cells(*COLUMN_HEADERS)
        self._first = self._last = ProgressPoint(
            time.monotonic(), training.generation, training.env_steps
        )

    def on_note(self, text: str) -> None:
        _print_line(f"note: {text}")

    def on_generation(self, record: Record) -> None:
        now = time.monotonic()
        self._unprinted = record, now
        if now >= self._next_line_time:
            self._print_record(record, now)

    def on_end(self, status: str, reason: str) -> None:
        if self._unprinted:
            self._print_record(*self._unprinted)
        path = self._get_path()
        for line in (*describe_result(self._training, status, reason), f"results in {path}"):
            _print_line(line)
        if status == "stopped":
            command = f"python -m mpi_es resume {shlex.quote(str(path))}"
            if reason == "time-limit" and self._training.generation == self._first.generation:
                command += " --time-limit LONGER_TIME"
            _print_line(f"continue with: {command}")

    def _print_record(self, record: Record, now: float) -> None:
        point = ProgressPoint(now, record["generation"], record["env_steps"])
        speed = (point.env_steps - self._last.env_steps) / max(now - self._last.time, 1e-9)
        self._last, self._unprinted = point, None
        # The interval grows with the run, so that the log of several days stays short.
        self._next_line_time = now + min(max(1.0, (now - self._first.time) / 20), 60.0)
        best = self._training.best_policy
        _print_cells(
            f"{point.generation:,}",
            format_count(point.env_steps),
            format_score(record["mean_fitness"]),
            format_score(best.estimate.mean),
            format_count(speed),
            format_duration(self._training.get_times()["wall_seconds"]),
            self._format_time_left(),
            *["  not yet feasible"] * bool(best.violation),
        )

    def _format_time_left(self) -> str:
        """Until the first budget is spent, at this launch's rate. The target may come sooner."""
        config, elapsed = self._training.config, self._last.time - self._first.time
        budgets = zip(
            (config.generations, config.steps), self._first[1:], self._last[1:], strict=True
        )
        times = [(end - now) * elapsed / max(now - start, 1) for end, start, now in budgets if end]
        if config.time_limit:
            times.append(self._launch_time + config.time_limit - time.monotonic())
        prefix = "< " * (config.target is not None)
        return prefix + format_duration(max(min(times), 0)) if times else "-"


def _print_cells(*cells: str) -> None:
    _print_line("".join(f"{cell:>{11 if index else 10}}" for index, cell in enumerate(cells)))


def _print_line(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError:  # a closed pipe or terminal, or a full log disk, must not stop the training
        discard_stdout()
