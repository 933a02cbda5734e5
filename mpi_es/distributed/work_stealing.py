"""Which episodes a rank runs: its own slice first, then what is left on its node."""

from collections.abc import Iterator

from mpi_es.distributed.communicator import Communicator
from mpi_es.jit import jitable

CLAIM_SECONDS = 0.001  # very short episodes are claimed several at a time, up to this duration
MAX_CLAIM_PARAMETERS = 2**18  # and up to this many parameter values


@jitable
def compute_slice_start(rank: int, block_count: int, rank_count: int) -> int:
    return block_count * rank // rank_count


class WorkStealingScheduler:
    """Assigns episodes in whole blocks, whose boundaries are the same on any MPI rank count."""

    def __init__(self, communicator: Communicator, block_size: int, max_claim_size: int) -> None:
        """Take both sizes in episodes. A claim always has at least one block."""
        self._communicator, self.block_size = communicator, block_size
        self._blocks_per_claim, self._max_blocks_per_claim = 1, max_claim_size // block_size

    def claim_ranges(self, batch_index: int, episode_count: int) -> Iterator[tuple[int, int]]:
        """Yield (start_index, stop_index), claiming each range only when it is requested."""
        communicator, node_size = self._communicator, len(self._communicator.node_ranks)
        block_size, block_count = self.block_size, -(-episode_count // self.block_size)
        for step in range(node_size):
            owner = (communicator.node_rank + step) % node_size
            rank = communicator.node_ranks[owner]
            slice_start = stop_block = compute_slice_start(rank, block_count, communicator.size)
            slice_stop = compute_slice_start(rank + 1, block_count, communicator.size)
            while stop_block < slice_stop:
                amount = self._blocks_per_claim
                start_block = slice_start + communicator.fetch_and_add(owner, batch_index, amount)
                stop_block = min(start_block + amount, slice_stop)
                if start_block < stop_block:
                    yield start_block * block_size, min(stop_block * block_size, episode_count)

    def record_duration(self, episode_count: int, seconds: float) -> None:
        """Size the next claim by the duration of the last one."""
        block_count = int(CLAIM_SECONDS * episode_count / seconds) // self.block_size
        limit = min(2 * self._blocks_per_claim, self._max_blocks_per_claim)
        self._blocks_per_claim = max(1, min(block_count, limit))
