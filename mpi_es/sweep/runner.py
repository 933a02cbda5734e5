"""A grid of runs in one job. Each group of ranks trains one run, then claims the next."""

import gc
import math
import time
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from mpi_es.config import parsing
from mpi_es.distributed import groups
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.group_queue import GroupQueue, remove_queues
from mpi_es.errors import UserError, is_report_suppressed
from mpi_es.storage.lock import DirectoryLock, is_directory_shared
from mpi_es.sweep.log import SweepLog
from mpi_es.sweep.plan import (
    LAUNCH_SETTINGS,
    PlannedRun,
    SweepRequest,
    parse_request,
    plan_runs,
    read_saved_status,
)
from mpi_es.training.api import run_job
from mpi_es.training.job import Job

PendingRun = tuple[PlannedRun, bool]  # the run, and whether it is resumed
PauseCheck = Callable[[], bool] | None


def run_sweep(
    grid: Sequence[str], source: parsing.Source, flags: Mapping[str, Any], launch_time: float
) -> int:
    """Train the grid's unfinished runs, and return the exit code. Call this on every rank."""
    with groups.join_world() as (world, relay), ExitStack() as cleanup:
        with relay.join_job(launch_time) as (communicator, stop_monitor):
            request = communicator.run_on_root(lambda: parse_request(grid, source, flags))
            communicator.stall_monitor.timeout = request.shared_overrides.get("stall_timeout")
            check_grid = partial(plan_runs, request, communicator)
            runs = stop_monitor.run_startup(check_grid, request.time_limit)
            _lock_directory(request.directory, communicator, cleanup)
            statuses = communicator.run_on_root(lambda: _open_directory(request.directory, runs))
        pending = [
            (run, status is not None)
            for run, status in zip(runs, statuses, strict=True)
            if status != "finished"
        ]
        sweep = Sweep(request, world, relay, launch_time)
        with world.open_job(), world.stall_monitor.add_handler(sweep.record_stall):
            return sweep.train(pending, len(runs))


def _lock_directory(directory: Path, communicator: Communicator, cleanup: ExitStack) -> None:
    """Lock the sweep's directory until `cleanup`, and raise if the nodes do not share it."""

    def acquire_lock() -> str:
        lock = DirectoryLock(directory)
        cleanup.callback(lock.release)
        return lock.token

    token = communicator.run_on_root(acquire_lock)
    is_shared = communicator.node_rank > 0 or is_directory_shared(directory, token)
    if ranks := [rank for rank, x in enumerate(communicator.allgather_objects(is_shared)) if not x]:
        control = communicator.control
        raise UserError(
            f"{control.format_ranks(ranks)} cannot write in the {directory} of "
            f"{control.format_ranks([0])}. A sweep needs an --out that all of its nodes share."
        )


def _open_directory(directory: Path, runs: Sequence[PlannedRun]) -> list[str | None]:
    """Clear an earlier launch's queues and stop reason, and return each run's saved status."""
    statuses = list(map(read_saved_status, runs))
    remove_queues(directory)
    groups.write_stop_reason(directory, "")
    return statuses


class Sweep:
    def __init__(
        self,
        request: SweepRequest,
        world: Communicator,
        relay: groups.StopRelay,
        launch_time: float,
    ) -> None:
        self._world, self._relay, self._log = world, relay, SweepLog(request, world.size)
        self._directory = request.directory.absolute()  # user code may change directory
        self._deadline = launch_time + (request.time_limit or math.inf)

    def train(self, pending: Sequence[PendingRun], run_count: int) -> int:
        world, statuses = self._world, {run.directory: "not started" for run, _ in pending}
        world.run_on_root(lambda: self._log.print_plan([run for run, _ in pending], run_count))
        while pending and not any(world.allgather_objects(self._should_stop())):
            statuses |= self._train_round(pending)
            pending = [(run, True) for run, _ in pending if statuses[run.directory] == "stopped"]
        signal_names = world.allgather_objects(self._relay.exchange_signal())
        counts = Counter(statuses.values())
        counts["finished"] += run_count - len(statuses)
        world.run_on_root(lambda: self._finish_launch(counts))
        return 130 if "SIGINT" in signal_names else int(counts["failed"] > 0)

    def record_stall(self, reason: str) -> None:
        """Write the stall's reason, which the job scripts read to decide whether to requeue."""
        if self._world.rank == 0:
            groups.write_stop_reason(self._directory, reason)

    def _train_round(self, pending: Sequence[PendingRun]) -> dict[Path, str]:
        """Split the MPI ranks into groups, and train until all runs end or pause to regroup."""
        world, group_count = self._world, min(len(pending), self._world.size)
        queue = world.run_on_root(lambda: GroupQueue(self._directory, len(pending), group_count))
        can_use_more_ranks = any(run.episode_count > world.size / group_count for run, _ in pending)
        should_pause = queue.should_regroup if group_count > 1 and can_use_more_ranks else None
        statuses = {}
        with (
            groups.split_ranks(world, group_count) as group,
            self._relay.connect_groups(self._directory, group),
        ):
            index = group.group_index
            while index < len(pending):
                run, is_resumed = pending[index]
                statuses[run.directory] = self._train_run(run, is_resumed, group, should_pause)
                gc.collect()  # reference cycles hold the run's noise block and state
                # A group has several ranks only if the queue has no second run for it.
                if not group.is_root or self._should_stop():
                    break
                index = queue.claim_index()
            statuses_by_rank = world.allgather_objects(statuses if group.is_root else {})
        return dict(ChainMap(*statuses_by_rank))

    def _should_stop(self) -> bool:
        return bool(self._relay.exchange_signal()) or time.monotonic() > self._deadline

    def _train_run(
        self, run: PlannedRun, is_resumed: bool, group: groups.Group, should_pause: PauseCheck
    ) -> str:
        """Train one run and return its status. A failure is logged, and the sweep continues."""
        if group.is_root:
            self._log.report_start(run.directory, is_resumed, group.size)
        try:
            with self._relay.join_job(None, group.comm) as (communicator, stop_monitor):
                # The deadline is no run setting, which would replace the termination criteria.
                stop_monitor.deadline, stop_monitor.should_pause = self._deadline, should_pause
                result = run_job(communicator, stop_monitor, partial(_launch_run, run, is_resumed))
        except Exception as error:
            if not is_report_suppressed(error):
                self._log.report_failure(run.directory, error)
            return "failed"
        if group.is_root:
            self._log.report_end(result, result.status == "stopped" and not self._should_stop())
        return result.status

    def _finish_launch(self, counts: Counter[str]) -> None:
        is_interrupted = bool(counts["stopped"] or counts["not started"])
        remove_queues(self._directory)
        if not is_interrupted:  # otherwise the job scripts read the stop file, to requeue
            (self._directory / groups.STOP_FILE_NAME).unlink(missing_ok=True)
        self._log.print_totals(counts, is_interrupted)


def _launch_run(run: PlannedRun, is_resumed: bool, job: Job) -> None:
    if is_resumed:
        changes = {name: run.config.get(name) for name in LAUNCH_SETTINGS}
        job.resume(run.directory, changes | {"quiet": True}, None)
    else:
        job.start(run.overrides | {"quiet": True, "out": str(run.directory)}, ())
