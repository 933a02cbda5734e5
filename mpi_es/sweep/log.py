"""A sweep's log, to which each group of MPI ranks adds a line when a run starts or ends."""

import math
import sys
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mpi_es.distributed.failure import summarize_error
from mpi_es.errors import UserError
from mpi_es.formats import format_duration, format_plural, format_score
from mpi_es.storage.reader import Run
from mpi_es.sweep.plan import PlannedRun, SweepRequest

ERROR_FILE_NAME = "error.log"
STATUSES = ("finished", "failed", "stopped", "not started")


class SweepLog:
    def __init__(self, request: SweepRequest, rank_count: int) -> None:
        self._request, self._rank_count = request, rank_count

    def print_plan(self, pending: Sequence[PlannedRun], run_count: int) -> None:
        self._print_line(
            f"sweep of {format_plural(run_count, 'run')} in {self._request.directory}: "
            f"{len(pending):,} to train, on {format_plural(self._rank_count, 'rank')}"
        )
        group_size = math.ceil(self._rank_count / max(len(pending), 1))
        episode_count = min((run.episode_count for run in pending), default=group_size)
        if episode_count < group_size:
            self._print_line(
                f"note: a run has {episode_count} episodes per generation for {group_size} ranks. "
                "A sweep does not raise the population: specify --population, or add seeds"
            )

    def report_start(self, directory: Path, is_resumed: bool, rank_count: int) -> None:
        event, ranks = "resumed" if is_resumed else "started", format_plural(rank_count, "rank")
        self._print_line(f"{event:<9}{directory.name} on {ranks}")
        with suppress(OSError):
            (directory / ERROR_FILE_NAME).unlink()

    def report_end(self, run: Run, is_paused: bool) -> None:
        attrs, note_count = run.attrs, len(run.attrs["notes"])
        event, reason = ("paused", "regroup") if is_paused else (run.status, attrs["stop_reason"])
        self._print_line(
            f"{event:<9}{run.folder.name} ({reason}): score {format_score(run.score)} after "
            f"{format_plural(attrs['generations'], 'generation')}, "
            f"{format_duration(attrs['wall_seconds'])}"
            + f"; `info` shows {format_plural(note_count, 'note')}"
            * bool(note_count)
        )

    def report_failure(self, directory: Path, error: Exception) -> None:
        text = str(error) if isinstance(error, UserError) else summarize_error(error)
        text = text.partition("\n")[0]
        with suppress(OSError):
            directory.mkdir(exist_ok=True)
            report = "".join(traceback.format_exception(error))
            (directory / ERROR_FILE_NAME).write_text(report, errors="backslashreplace")
            text += f" (traceback in {ERROR_FILE_NAME})"
        self._print_line(f"{'failed':<9}{directory.name}: {text}", is_error=True)

    def print_totals(self, counts: Counter[str], is_interrupted: bool) -> None:
        self._print_line(
            ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
            + ". The same command continues the sweep" * is_interrupted,
            is_error=counts["failed"] > 0,
        )

    def _print_line(self, text: str, is_error: bool = False) -> None:
        """Print `text` in one write, so that lines of different MPI ranks do not interleave."""
        if is_error or not self._request.quiet:
            with suppress(OSError):  # a closed pipe must not stop the training
                print(f"{text}\n", end="", file=sys.stderr if is_error else sys.stdout, flush=True)
