"""Divide a job's ranks into groups that run independent jobs, and stop together.

A group that is training cannot answer messages, and MPI windows are not used. So the groups share
their stop request, like their `GroupQueue`, through the file system.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.control import ControlChannel
from mpi_es.distributed.signal_handlers import defer_signal, install_handlers
from mpi_es.distributed.stall_monitor import StallMonitor
from mpi_es.distributed.startup import create_communicator, join_job
from mpi_es.distributed.stop_signals import STOP_REASONS, STOP_SIGNALS, StopSignalMonitor
from mpi_es.threads import StoppableThread

STOP_FILE_NAME = ".stop"
RELAY_INTERVAL_SECONDS = 0.5


class Group(NamedTuple):
    group_index: int
    is_root: bool
    size: int
    comm: Any  # an mpi4py communicator, or None in a single process


class StopRelay:
    """Keeps a signal between one job and the next, and shares it with the other groups."""

    def __init__(self, stall_monitor: StallMonitor) -> None:
        self._stall_monitor = stall_monitor
        self._signal_name: str | None = None
        self._control = ControlChannel()  # the channel of the current or the last job
        self._directory: Path | None = None

    def exchange_signal(self) -> str | None:
        """Pass a known signal to the current job and the other groups, and return its name."""
        control, directory = self._control, self._directory
        shared_name = directory and read_stop_reason(directory)
        shared_signal_name = shared_name if shared_name in STOP_REASONS else None
        if name := self._signal_name or control.stop_signal or shared_signal_name:
            self._signal_name = name
            control.request_stop(name)
            if directory and not shared_signal_name:
                with suppress(OSError):  # a full disk must not prevent this rank's stop
                    write_stop_reason(directory, name)
        return name or None

    def handle_signal(self, number: int, frame: FrameType | None) -> None:
        self._signal_name = self._signal_name or signal.Signals(number).name
        self.exchange_signal()

    @contextmanager
    def join_job(
        self, launch_time: float | None, comm: Any = None
    ) -> Iterator[tuple[Communicator, StopSignalMonitor]]:
        try:
            with join_job(launch_time, comm, self._stall_monitor) as (communicator, stop_monitor):
                self._control = communicator.control
                self.exchange_signal()
                yield communicator, stop_monitor
        finally:
            self.exchange_signal()

    @contextmanager
    def connect_groups(self, directory: Path, group: Group) -> Iterator[None]:
        """Poll the stop file during the block, from a thread of each group's first MPI rank."""
        self._directory = directory

        def poll_stop_file(is_done: threading.Event) -> None:
            while group.is_root and not is_done.wait(RELAY_INTERVAL_SECONDS):
                self.exchange_signal()

        try:
            with closing(StoppableThread("stop relay", poll_stop_file)):
                yield
        finally:
            self._directory = None


@contextmanager
def join_world() -> Iterator[tuple[Communicator, StopRelay]]:
    """Yield the world communicator, which needs `open_job` before use, and a stop relay."""
    with ExitStack() as stack:
        with defer_signal(signal.SIGUSR1):  # MPICH's own handler would discard it
            world = create_communicator(None)
            relay = StopRelay(world.stall_monitor)
            handlers = dict.fromkeys(STOP_SIGNALS, relay.handle_signal)
            stack.enter_context(install_handlers(handlers, wakeup_fd=-1))
        yield world, relay


@contextmanager
def split_ranks(world: Communicator, group_count: int) -> Iterator[Group]:
    """Split the MPI ranks into consecutive groups of nearly equal size, and yield this rank's."""
    if world.size == 1:
        yield Group(0, True, 1, None)
        return
    from mpi4py import MPI

    group_index = _get_group_index(world, world.rank, group_count)
    comm = MPI.COMM_WORLD.Split(group_index)
    yield Group(group_index, comm.rank == 0, comm.size, comm)
    comm.Free()


def count_groups_on_node(world: Communicator, group_count: int) -> int:
    return len({_get_group_index(world, rank, group_count) for rank in world.node_ranks})


def _get_group_index(world: Communicator, rank: int, group_count: int) -> int:
    return rank * group_count // world.size


def write_stop_reason(directory: Path, reason: str) -> None:
    """Write the stop file. It is created empty at first, since NFS caches a file's absence."""
    (directory / STOP_FILE_NAME).write_text(reason)


def read_stop_reason(directory: Path) -> str:
    """Return the signal or the stall that stopped the groups of `directory`, or an empty string."""
    with suppress(OSError):
        return (directory / STOP_FILE_NAME).read_text()
    return ""
