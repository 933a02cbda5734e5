"""Collectives for a single process. `MpiCommunicator` overrides them for several MPI ranks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed.control import ControlChannel
from mpi_es.distributed.stall_monitor import StallMonitor

T = TypeVar("T")


class Communicator:
    rank = 0
    size = 1
    node_rank = 0
    node_ranks: Sequence[int] = (0,)  # the ranks that share memory with this one
    node_count = 1
    # One per entry of `node_ranks`: its index among all ranks, when ordered by node rank.
    slice_indices: tuple[int, ...] = (0,)
    library = "none"

    def __init__(self) -> None:
        self.control, self.stall_monitor = ControlChannel(), StallMonitor()
        self._work_counters: dict[int, int] = {}

    def run_on_root(self, function: Callable[[], T]) -> T:
        """Run `function` on rank 0 only. Every rank gets its result, or its UserError."""
        return function()

    def run_on_all(self, function: Callable[[], T]) -> T:
        """Run `function` on every rank. One rank's UserError is raised on all."""
        return function()

    def run_on_node_roots_first(self, function: Callable[[], T]) -> T:
        """Run `function` on one rank of each node, then on the others."""
        return function()

    def allgather_in_node(self, value: T) -> list[T]:
        return [value]

    def allgather_objects(self, value: T) -> list[T]:
        return [value]

    def allocate_shared_array(self, size: int, dtype: type) -> np.ndarray:
        """Allocate one zeroed array per node. Order writes and reads with `node_barrier`."""
        return np.zeros(size, dtype)

    def node_barrier(self) -> None:
        pass

    def fetch_and_add(self, node_rank: int, batch_index: int, amount: int) -> int:
        """Atomically add to a work counter of a rank on this node. Return its previous value."""
        previous = self._work_counters.get(batch_index, 0)
        self._work_counters[batch_index] = previous + amount
        return previous

    def read_work_counters(self, batch_index: int) -> Ints:
        """Return one counter per rank of this node. Without a lock, a value may be too low."""
        return np.array([self._work_counters.get(batch_index, 0)])

    def reset_work_counters(self) -> None:
        """Switch to zeroed counters. A collective must precede the next `fetch_and_add`."""
        self._work_counters.clear()

    def allreduce_sum(self, values: Ints) -> Ints:
        return values

    def contribute_to_allreduce(self, values: Ints) -> None:
        """Let the other ranks' `allreduce_sum` complete, without waiting for them."""

    def allgather(self, rows: Floats, row_counts: Ints) -> Floats:
        """Return the `rows` of all ranks, concatenated in rank order."""
        return rows

    def all_equal(self, value: int) -> bool:
        return True

    def broadcast_array(self, array: np.ndarray) -> None:
        """Overwrite `array` with that of rank 0."""

    @contextmanager
    def open_job(self) -> Iterator[None]:
        """Hold the job's resources. An exception on any rank in the block is raised on all."""
        yield
