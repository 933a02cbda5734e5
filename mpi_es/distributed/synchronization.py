"""Keep the ranks' copies of the search state bitwise equal."""

import zlib
from collections.abc import Iterable

import numpy as np

from mpi_es.arrays import State, create_view, is_shared, split_range
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.shared_vectors import SharedNodeMemory, broadcast_vector


def compute_checksum(arrays: Iterable[np.ndarray]) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(array.data, total)
    return total


def synchronize_state(communicator: Communicator, state: State) -> bool:
    """Give every MPI rank the arrays of rank 0 if any differ. Return whether they did."""
    if communicator.size == 1:
        return False
    arrays = [x for x in state.values() if not is_shared(x)]
    checksum, vectors = compute_checksum(arrays), []
    # A shared vector can differ only between nodes, where each rank hashes its own parts.
    if communicator.node_count > 1 and (vectors := list(filter(is_shared, state.values()))):
        parts = [vector[part] for vector in vectors for part in split_range(len(vector))]
        memory = SharedNodeMemory(communicator)
        checksum += int(memory.compute_sum(lambda part: compute_checksum([part]), parts))
    if communicator.all_equal(checksum):
        return False
    for array in arrays:
        communicator.broadcast_array(array)
    for vector in vectors:
        broadcast_vector(communicator, vector, create_view(vector, writable=True))
    return True
