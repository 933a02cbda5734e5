"""`train` and `resume`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from mpi_es.callbacks.base import Callback
from mpi_es.config import parsing
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.startup import join_job
from mpi_es.distributed.stop_signals import StopSignalMonitor
from mpi_es.storage.reader import Run
from mpi_es.training.job import Job


def train(
    config: parsing.Source = None,
    *,
    callbacks: Callback | Iterable[Callback] = (),
    comm: Any = None,
    **settings: Any,
) -> Run:
    """Train, from a dictionary of settings or a TOML file, with keywords on top.

    `objective`, `env` and `algo` also take a function, an environment factory and a `Strategy`
    subclass. Call this on every rank of `comm`, by default the whole job; each gets the run.
    """
    return start_run(config, settings, None, _list_callbacks(callbacks) or (), comm)


def resume(
    path: str | os.PathLike[str],
    *,
    callbacks: Callback | Iterable[Callback] | None = None,
    comm: Any = None,
    **settings: Any,
) -> Run:
    """Continue a run. `settings` may change when it stops, and supply its Python objects again."""
    return resume_run(path, settings, None, _list_callbacks(callbacks), comm)


def start_run(
    config: parsing.Source,
    settings: Mapping[str, Any],
    launch_time: float | None,
    callbacks: Sequence[Callback] = (),
    comm: Any = None,
) -> Run:
    def start(job: Job) -> None:
        job.start(parsing.merge_sources(config, settings), callbacks)

    return _launch(start, launch_time, comm)


def resume_run(
    path: str | os.PathLike[str],
    settings: Mapping[str, Any],
    launch_time: float | None,
    callbacks: Sequence[Callback] | None = None,
    comm: Any = None,
) -> Run:
    def start(job: Job) -> None:
        job.resume(path, parsing.parse(settings), callbacks)

    return _launch(start, launch_time, comm)


def run_job(
    communicator: Communicator, stop_monitor: StopSignalMonitor, start: Callable[[Job], None]
) -> Run:
    """Call `start` with a new job, and return its run once the run's lock is released."""
    with ExitStack() as cleanup:
        start(job := Job(communicator, stop_monitor, cleanup))
    return communicator.run_on_root(job.directory.load_run)


def _list_callbacks(callbacks: Callback | Iterable[Callback] | None) -> list[Callback] | None:
    if callbacks is None:
        return None
    return list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]


def _launch(start: Callable[[Job], None], launch_time: float | None, comm: Any) -> Run:
    with join_job(launch_time, comm) as (communicator, stop_monitor):
        run = run_job(communicator, stop_monitor, start)
    if run.attrs["stop_reason"] == "SIGINT":
        raise KeyboardInterrupt
    return run
