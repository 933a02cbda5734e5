"""One noise block per node. Its ranks divide the work of filling it and summing over it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.compilation import read_clock
from mpi_es.distributed.scaling_model import ScalingModel
from mpi_es.distributed.shared_vectors import SharedNodeMemory
from mpi_es.strategies.noise import Noise, compute_block_size, fill_block

T = TypeVar("T")
MIN_SPLIT_TERM_COUNT = 200_000  # a smaller sum takes less time than the barrier


class _TimedNodeMemory(SharedNodeMemory):
    """Reports the work that a node's ranks divide to the scaling model."""

    def __init__(self, communicator: Communicator, scaling_model: ScalingModel) -> None:
        super().__init__(communicator)
        self._scaling_model = scaling_model

    def compute_sum(self, function: Callable[[T], float | None], items: Sequence[T]) -> float:
        seconds = 0.0

        def call_and_time(item: T) -> float | None:
            nonlocal seconds
            start_time, result = read_clock(), function(item)
            seconds += read_clock() - start_time
            return result

        total = super().compute_sum(call_and_time, items)
        self._scaling_model.add_node_work(seconds, len(items))
        return total


class SharedNoise(Noise):
    def __init__(
        self, communicator: Communicator, seed: int, dim: int, scaling_model: ScalingModel | None
    ) -> None:
        size, node_size = compute_block_size(dim), len(communicator.node_ranks)
        memory = communicator.allocate_shared_array(size // 2 + 2 * dim, np.float64)
        super().__init__(memory[: size // 2].view(np.float32), dim)
        fill_block(self.block, seed, communicator.node_rank, node_size)
        communicator.node_barrier()
        self._communicator, self._scaling_model = communicator, scaling_model
        self.memory = SharedNodeMemory(communicator)
        if scaling_model:
            self.memory = _TimedNodeMemory(communicator, scaling_model)
        # Two buffers alternate: a rank may start the next sum while another reads the last.
        self._totals = list(memory[size // 2 :].reshape(2, dim))
        self._local_slice = slice(
            dim * communicator.node_rank // node_size,
            dim * (communicator.node_rank + 1) // node_size,
        )

    def compute_weighted_sum(self, offsets: Ints, weights: Floats, squared: bool = False) -> Floats:
        """Split the sum's coordinates among the node's MPI ranks, which must all call this."""
        if len(offsets) * self.dim < MIN_SPLIT_TERM_COUNT:
            return super().compute_weighted_sum(offsets, weights, squared)
        self._totals.reverse()
        total, start_time = self._totals[0], read_clock()
        self.sum_into(total[self._local_slice], offsets + self._local_slice.start, weights, squared)
        if self._scaling_model:
            self._scaling_model.add_node_work(read_clock() - start_time, self.dim)
        self._communicator.node_barrier()
        return total.copy()
