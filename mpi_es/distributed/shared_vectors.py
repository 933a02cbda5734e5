"""Shared vectors across ranks: one copy per node, sent from rank 0 in parts."""

import io
import math
import pickle
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from mpi_es.arrays import Float32s, create_view, is_shared, split_range
from mpi_es.distributed.communicator import Communicator
from mpi_es.strategies.node_memory import NodeMemory

T = TypeVar("T")
BROADCAST_LENGTH = 2**22


class SharedNodeMemory(NodeMemory):
    def __init__(self, communicator: Communicator) -> None:
        self._communicator = communicator
        self._spare_buffers: dict[int, list[Float32s]] = defaultdict(list)  # by length

    def allocate(self, size: int) -> Float32s:
        if self._communicator.size == 1:
            return super().allocate(size)
        return self._communicator.allocate_shared_array(size, np.float32)

    def allocate_uninitialized(self, size: int) -> Float32s:
        """Reuse a freed vector, since new pages can take as long as the update that fills them."""
        if self._communicator.size > 1:  # the ranks free a vector at different times
            return self.allocate(size)
        spares = self._spare_buffers[size]
        buffer = spares.pop() if spares else self.allocate(size)
        vector = np.frombuffer(buffer.data, np.float32)  # every view of it keeps it alive
        weakref.finalize(vector, spares.append, buffer)
        return vector

    def compute_sum(self, function: Callable[[T], float | None], items: Sequence[T]) -> float:
        communicator = self._communicator
        local_items = items[communicator.node_rank :: len(communicator.node_ranks)]
        results = communicator.allgather_in_node([function(item) or 0.0 for item in local_items])
        return math.fsum(value for values in results for value in values)


def broadcast_vector(communicator: Communicator, source: Float32s, target: Float32s) -> None:
    """Copy rank 0's `source` to each node's `target`."""
    for part in split_range(len(target), BROADCAST_LENGTH):
        values = source[part]
        if communicator.node_count > 1:
            values = values.copy() if communicator.rank == 0 else np.empty_like(target[part])
            communicator.broadcast_array(values)
        if communicator.node_rank == 0:
            target[part] = values
    communicator.node_barrier()


def run_and_share(communicator: Communicator, function: Callable[[], T]) -> T:
    """Do `run_on_root`, but copy each shared vector of the result once per node, not per rank."""
    sources: dict[int, Float32s] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, np.ndarray) and is_shared(value):
                sources[id(value)] = value
                return id(value)
            return None

    def serialize() -> tuple[bytes, dict[int, int]]:
        Pickler(stream := io.BytesIO()).dump(function())
        return stream.getvalue(), {key: len(vector) for key, vector in sources.items()}

    data, sizes = communicator.run_on_root(serialize)
    vectors = {}
    for key, size in sizes.items():
        vector = SharedNodeMemory(communicator).allocate(size)
        broadcast_vector(communicator, sources.pop(key, vector), vector)
        vectors[key] = create_view(vector, writable=False)
    unpickler = pickle.Unpickler(io.BytesIO(data))
    unpickler.persistent_load = vectors.__getitem__  # type: ignore[method-assign, assignment]
    return unpickler.load()
