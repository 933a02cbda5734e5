"""The collectives of a job with several ranks.

A rank waits for the others only in nonblocking calls, so that it still handles signals and control
messages. Each blocking call directly follows such a wait.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.heartbeat import connect_ranks
from mpi_es.distributed.mpi_control import MpiControlChannel
from mpi_es.distributed.shared_memory import (
    WorkCounters,
    map_array,
    open_shared_file,
    unlink_mpich_segments,
)
from mpi_es.distributed.stall_monitor import StallMonitor
from mpi_es.errors import UserError

T = TypeVar("T")
SPIN_SECONDS = 0.02  # a longer wait sleeps between tests
COMPLETION_SECONDS = 0.3  # a collective may still complete this long after a failure

# A collective cannot be cancelled, so its request keeps the buffers alive for MPI to write to.
_abandoned_requests: list[MPI.Request] = []


class MpiCommunicator(Communicator):
    control: MpiControlChannel

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size, self._parent_comm = comm.rank, comm.size, comm
        self.control, self.stall_monitor = MpiControlChannel(comm), StallMonitor()

    @contextmanager
    def open_job(self) -> Iterator[None]:
        self._comm = self._parent_comm.Dup()
        self._node_comm = MPI.Intracomm(self._comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank))
        self.node_rank, self.node_ranks = self._node_comm.rank, self._node_comm.allgather(self.rank)
        all_node_ranks = self._comm.allgather(self.node_rank)
        self.node_count = all_node_ranks.count(0)
        order = np.argsort(all_node_ranks, kind="stable")
        self.slice_indices = tuple(np.argsort(order)[self.node_ranks].tolist())
        unlink_mpich_segments()  # the collectives above show that every rank has mapped them
        monitor = self.stall_monitor
        with ExitStack() as stack:
            try:
                if not monitor.is_active:
                    links = connect_ranks(self)
                    stack.enter_context(monitor.watch_links(self.control, *links))
                with closing(WorkCounters(self)) as self._counters:
                    yield
            except BaseException as error:
                self.control.close(error)
                raise
            with monitor.mark_waiting():
                self.control.close(None)
        # A failure skips this, or a new communicator could get an abandoned collective's data.
        self._node_comm.Free()
        self._comm.Free()

    def run_on_root(self, function: Callable[[], T]) -> T:
        result = _catch_user_error(function) if self.rank == 0 else None
        self._wait(self._comm.Ibarrier())
        with self.stall_monitor.mark_waiting():
            return _raise_user_error(pkl5.Intracomm(self._comm).bcast(result))  # no 2 GiB limit

    def run_on_all(self, function: Callable[[], T]) -> T:
        result = _catch_user_error(function)
        if self.allreduce_sum(np.array([int(isinstance(result, UserError))]))[0]:
            for error in self.allgather_objects(result if isinstance(result, UserError) else None):
                _raise_user_error(error)
        return _raise_user_error(result)

    def run_on_node_roots_first(self, function: Callable[[], T]) -> T:
        results = self.run_on_all(lambda: [] if self.node_rank else [function()])
        return results[0] if results else function()

    def allgather_in_node(self, value: T) -> list[T]:
        self.node_barrier()
        return self._node_comm.allgather(value)

    def allgather_objects(self, value: T) -> list[T]:
        self._wait(self._comm.Ibarrier())
        with self.stall_monitor.mark_waiting():
            return self._comm.allgather(value)

    def allocate_shared_array(self, size: int, dtype: type) -> np.ndarray:
        with open_shared_file(self, size * np.dtype(dtype).itemsize) as file:
            return map_array(file, dtype)

    def node_barrier(self) -> None:
        self._wait(self._node_comm.Ibarrier())

    def fetch_and_add(self, node_rank: int, batch_index: int, amount: int) -> int:
        return self._counters.fetch_and_add(node_rank, batch_index, amount)

    def read_work_counters(self, batch_index: int) -> Ints:
        return self._counters.read(batch_index)

    def reset_work_counters(self) -> None:
        self._counters.reset()

    def allreduce_sum(self, values: Ints) -> Ints:
        total = np.empty_like(values)
        self._wait(self._comm.Iallreduce(values, total))
        return total

    def contribute_to_allreduce(self, values: Ints) -> None:
        # UCX prints a warning on every rank for a collective that is incomplete at exit.
        _abandoned_requests.append(self._comm.Iallreduce(values, np.empty_like(values)))

    def allgather(self, rows: Floats, row_counts: Ints) -> Floats:
        """Gather by Bruck's algorithm, in log2(size) steps. Open MPI's Iallgatherv is linear.

        `gathered` starts with this rank's rows, and each step doubles the ranks that it covers.
        """
        rank, size, counts = self.rank, self.size, row_counts.tolist()
        counts = counts[rank:] + counts[:rank]
        gathered = np.empty((sum(counts), rows.shape[1]))
        gathered[: len(rows)] = rows
        for step in range((size - 1).bit_length()):
            distance = 2**step
            outgoing = gathered[: sum(counts[: min(distance, size - distance)])]
            incoming = gathered[sum(counts[:distance]) : sum(counts[: 2 * distance])]
            self._wait(
                self._comm.Irecv(incoming, (rank + distance) % size),
                self._comm.Isend(outgoing, (rank - distance) % size),
            )
        root_index = sum(counts[: size - rank])
        return np.concatenate((gathered[root_index:], gathered[:root_index]))

    def all_equal(self, value: int) -> bool:
        extremes = np.array([value, ~value])
        self._wait(self._comm.Iallreduce(MPI.IN_PLACE, extremes, MPI.MAX))
        return bool(extremes[0] == ~extremes[1])

    def broadcast_array(self, array: np.ndarray) -> None:
        self._wait(self._comm.Ibcast(array.reshape(-1)))

    def _wait(self, *requests: MPI.Request) -> None:
        """Wait for `requests`, yielding the CPU. Raise the error of a rank that fails meanwhile."""
        start_time = time.monotonic()
        try:
            while not MPI.Request.Testall(requests):
                if time.monotonic() - start_time > SPIN_SECONDS:
                    with self.stall_monitor.mark_waiting():
                        return self._sleep_until_complete(requests, start_time)
                os.sched_yield()
        except BaseException:
            _abandoned_requests.extend(requests)
            raise

    def _sleep_until_complete(self, requests: Sequence[MPI.Request], start_time: float) -> None:
        failure_time, ping_time = math.inf, start_time
        while not MPI.Request.Testall(requests):
            now = time.monotonic()
            # If the wait ends in a stall, the report names the ranks that have not answered.
            if self.rank == 0 and now > ping_time + 0.6 * self.stall_monitor.get_timeout():
                ping_time = now
                self.control.send_ping()
            self.control.poll()
            if not self.control.has_failure:
                self.control.on_long_wait(now - start_time)
            elif now - (failure_time := min(failure_time, now)) > COMPLETION_SECONDS:
                self.control.raise_failure()
            time.sleep(min((now - start_time) / 400, 0.02))


def _catch_user_error(function: Callable[[], T]) -> T | UserError:
    try:
        return function()
    except UserError as error:
        return error


def _raise_user_error(result: Any) -> Any:
    if isinstance(result, UserError):
        raise result
    return result
