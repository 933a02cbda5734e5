"""Fitness shaping: from a generation's fitnesses to a weight for each member."""

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import kernel

MAX_FITNESS = 1e100  # raw values are clipped here, so that their squares stay finite


class Ranking:
    """A generation's `fitness`, where higher is better, and the member indices in `order` from
    best to worst. NaN and both infinities become -inf, and tie for last.
    """

    def __init__(self, fitness: Floats) -> None:
        self.finite = np.isfinite(fitness)
        self.fitness = np.where(self.finite, fitness, -np.inf)
        self.order = (-self.fitness).argsort(kind="stable")
        self.best = float(self.fitness[self.order[0]])
        self.flat = bool(self.best == self.fitness[self.order[-1]])

    def assign_weights(self, rank_weights: Floats) -> Floats:
        """Return each member's weight, from weights listed best first. Ties get their average."""
        weights = np.empty(len(self.order))
        _assign_weights(self.fitness, self.order, rank_weights, weights)
        return weights

    def get_raw_fitness(self) -> Floats:
        """Return the fitnesses, with non-finite ones one average gap below the worst."""
        values = np.maximum(np.minimum(self.fitness, MAX_FITNESS), -MAX_FITNESS)
        if not self.finite[self.order[-1]]:
            finite_values = values[self.finite]
            gap = (finite_values.max() - finite_values.min()) / len(finite_values)
            values[~self.finite] = finite_values.min() - (gap or 1.0)
        return values

    def center_groups(self, size: int) -> "Ranking":
        """Return the ranking by fitness less the mean of each group of `size` members."""
        fitness, groups = self.get_raw_fitness(), np.arange(len(self.fitness)) // size
        fitness -= fitness[groups * size]  # equal values leave no residue
        return Ranking(fitness - (np.bincount(groups, fitness) / np.bincount(groups))[groups])

    def shape_fitness(self, shaping: str, rank_weights: Floats) -> Floats:
        """Return the raw fitnesses or the fitness ranks' weights, as `shaping` selects."""
        return self.get_raw_fitness() if shaping == "raw" else self.assign_weights(rank_weights)


def compute_centered_ranks(count: int) -> Floats:
    return np.linspace(0.5, -0.5, count)


def compute_truncation_weights(count: int, elite_count: int) -> Floats:
    """Return equal weights that sum to 1 for the best `elite_count` members, then zeros."""
    return (np.arange(count) < elite_count) / elite_count


def compute_log_weights(count: int, cutoff_rank: float) -> Floats:
    """Return weights that sum to 1 and fall with log fitness rank, to 0 at `cutoff_rank`."""
    weights = np.maximum(np.log(cutoff_rank / np.arange(1, count + 1)), 0.0)
    return weights / weights.sum()


@kernel
def _assign_weights(fitness: Floats, order: Ints, rank_weights: Floats, weights: Floats) -> None:
    start_index, total = 0, 0.0
    for rank in range(len(order)):
        total += rank_weights[rank]
        if rank + 1 == len(order) or fitness[order[rank + 1]] != fitness[order[rank]]:
            for tied in range(start_index, rank + 1):
                weights[order[tied]] = total / (rank + 1 - start_index)
            start_index, total = rank + 1, 0.0
