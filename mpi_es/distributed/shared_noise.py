"""One noise block per node. Its ranks divide the work of filling it and summing over it."""

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.shared_vectors import SharedNodeMemory
from mpi_es.strategies.noise import Noise, compute_block_size, fill_block

MIN_SPLIT_TERM_COUNT = 200_000  # a smaller sum takes less time than the barrier


class SharedNoise(Noise):
    def __init__(self, communicator: Communicator, seed: int, dim: int) -> None:
        size, node_size = compute_block_size(dim), len(communicator.node_ranks)
        memory = communicator.allocate_shared_array(size // 2 + 2 * dim, np.float64)
        super().__init__(memory[: size // 2].view(np.float32), dim)
        fill_block(self.block, seed, communicator.node_rank, node_size)
        communicator.node_barrier()
        self._communicator, self.memory = communicator, SharedNodeMemory(communicator)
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
        total = self._totals[0]
        self.sum_into(total[self._local_slice], offsets + self._local_slice.start, weights, squared)
        self._communicator.node_barrier()
        return total.copy()
