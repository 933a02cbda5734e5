"""Which episodes a rank runs: its own slice first, then what is left on its node."""

import functools
from collections.abc import Iterator

import numpy as np

from mpi_es.arrays import Ints
from mpi_es.distributed.communicator import Communicator
from mpi_es.jit import jitable

CLAIM_SECONDS = 0.001  # very short episodes are claimed several at a time, up to this duration
MAX_CLAIM_PARAMETERS = 2**18  # and up to this many parameter values


@jitable
def compute_slice_start(
    slice_index: int, block_offset: int, block_count: int, rank_count: int
) -> int:
    """Return the first block of a batch's slice. The round has `block_offset` earlier blocks.

    A slice has as many blocks as a round-robin over the whole round would give it. So small batches
    get disjoint ranks, and consecutive slices, which are on different nodes, balance the nodes.
    """
    block_stop = block_offset + block_count
    return (
        (block_stop // rank_count - block_offset // rank_count) * slice_index
        + min(block_stop % rank_count, slice_index)
        - min(block_offset % rank_count, slice_index)
    )


@functools.lru_cache(maxsize=1024)
def _compute_node_slices(
    slice_indices: tuple[int, ...], *arguments: int
) -> tuple[list[int], list[int], Ints]:
    """Return the starts, stops and sizes. `arguments` are those of `compute_slice_start`."""
    starts = [compute_slice_start(index, *arguments) for index in slice_indices]
    stops = [compute_slice_start(index + 1, *arguments) for index in slice_indices]
    return starts, stops, np.subtract(stops, starts)


class WorkStealingScheduler:
    """Assigns episodes in whole blocks, whose boundaries are the same on any MPI rank count."""

    def __init__(self, communicator: Communicator, block_size: int, max_claim_size: int) -> None:
        """Take both sizes in episodes. A claim always has at least one block."""
        self._communicator, self.block_size = communicator, block_size
        self._blocks_per_claim, self._max_blocks_per_claim = 1, max_claim_size // block_size

    def count_blocks(self, episode_count: int) -> int:
        return -(-episode_count // self.block_size)

    def claim_ranges(
        self, batch_index: int, block_offset: int, episode_count: int
    ) -> Iterator[tuple[int, int]]:
        """Yield (start_index, stop_index), claiming each range only when it is requested."""
        communicator, block_size = self._communicator, self.block_size
        starts, stops, sizes = _compute_node_slices(
            communicator.slice_indices,
            block_offset % communicator.size,
            self.count_blocks(episode_count),
            communicator.size,
        )
        owner: int | None = communicator.node_rank
        while owner is not None:
            slice_start = stop_block = starts[owner]
            slice_stop = stops[owner]
            while stop_block < slice_stop:
                amount = self._blocks_per_claim
                start_block = slice_start + communicator.fetch_and_add(owner, batch_index, amount)
                stop_block = min(start_block + amount, slice_stop)
                if start_block < stop_block:
                    yield start_block * block_size, min(stop_block * block_size, episode_count)
            owner = self._find_next_owner(owner, batch_index, sizes) if len(sizes) > 1 else None

    def _find_next_owner(self, owner: int, batch_index: int, slice_sizes: Ints) -> int | None:
        """Return the next node rank with unclaimed blocks. Locking every counter would be slow."""
        owners = (self._communicator.read_work_counters(batch_index) < slice_sizes).nonzero()[0]
        return owners.item(owners.searchsorted(owner) % len(owners)) if len(owners) else None

    def record_duration(self, episode_count: int, seconds: float) -> None:
        """Size the next claim by the duration of the last one."""
        block_count = int(CLAIM_SECONDS * episode_count / seconds) // self.block_size
        limit = min(2 * self._blocks_per_claim, self._max_blocks_per_claim)
        self._blocks_per_claim = max(1, min(block_count, limit))
