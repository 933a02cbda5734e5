"""The memory that a node's ranks share. This class serves a single process."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from mpi_es.arrays import Float32s, allocate_vector, create_view, split_range

T = TypeVar("T")


class NodeMemory:
    """Allocates and fills vectors. Every MPI rank must make the same calls in the same order."""

    def allocate(self, size: int) -> Float32s:
        """Allocate one zeroed, writable vector per node."""
        return allocate_vector(size)

    def allocate_uninitialized(self, size: int) -> Float32s:
        """Do `allocate`, for a caller that writes every entry."""
        return self.allocate(size)

    def compute_sum(self, function: Callable[[T], float | None], items: Sequence[T]) -> float:
        """Call `function` once per item and node, and wait for all calls.

        The sum of the results is exactly rounded, so it does not depend on the number of ranks.
        """
        return math.fsum(function(item) or 0.0 for item in items)

    def create_vector(self, size: int, write: Callable[[Float32s], None]) -> Float32s:
        """Return a shared vector, which one MPI rank of each node fills by calling `write`."""
        vector = self.allocate(size)
        self.compute_sum(write, [vector])
        return create_view(vector, writable=False)

    def interpolate(self, start: Float32s, end: Float32s, fraction: float) -> Float32s:
        """Return start + fraction × (end − start) as a new shared vector."""
        vector = self.allocate(len(start))

        def write_part(part: slice) -> None:
            vector[part] = start[part] + fraction * (end[part] - start[part])

        self.compute_sum(write_part, split_range(len(vector)))
        return create_view(vector, writable=False)
