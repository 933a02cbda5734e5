"""Scalars for TensorBoard, against environment steps."""

import importlib.util
import time
from pathlib import Path

from mpi_es.callbacks.base import Callback, Record, Training
from mpi_es.errors import UserError
from mpi_es.storage import METRIC_PREFIX, PHASES

LOGGED_COLUMNS = {
    "mean_return",
    "mean_fitness",
    "best_fitness",
    "worst_fitness",
    "sigma",
    "violation",
    *PHASES,
}
INTERVAL_SECONDS = 0.25  # logging every short generation would cost more than running it


def require_tensorboard() -> None:
    if not importlib.util.find_spec("tensorboardX"):
        raise UserError("--tensorboard needs a package: run `pip install tensorboardX`.")


class TensorBoardCallback(Callback):
    def __init__(self, log_directory: Path) -> None:
        self._log_directory, self._next_log_time = log_directory, 0.0
        self._records: dict[str, Record] = {}

    def on_start(self, training: Training) -> None:
        from tensorboardX import SummaryWriter

        # The purge hides what a killed launch logged after its last checkpoint.
        purge_step = training.env_steps + 1
        self._writer = SummaryWriter(str(self._log_directory), purge_step=purge_step, flush_secs=10)

    def on_evaluation(self, record: Record) -> None:
        self._records["evaluation"] = record

    def on_generation(self, record: Record) -> None:
        self._records["history"] = record
        if time.monotonic() > self._next_log_time:
            self._log_records()

    def on_end(self, status: str, reason: str) -> None:
        self._log_records()
        self._writer.close()

    def _log_records(self) -> None:
        for table, record in self._records.items():
            metrics = {name for name in record if str(name).startswith(METRIC_PREFIX)}
            for name in record.keys() & LOGGED_COLUMNS | metrics:
                group = "seconds" if name in PHASES else table
                self._writer.add_scalar(f"{group}/{name}", record[name], record["env_steps"])
        self._records, self._next_log_time = {}, time.monotonic() + INTERVAL_SECONDS
