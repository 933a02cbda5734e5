"""Correlated perturbations of one weight matrix, from the noise block's independent ones."""

from typing import NamedTuple

from mpi_es.arrays import Floats, Ints
from mpi_es.strategies.population import NoisePopulation


class Preconditioner(NamedTuple):
    """Multiplies the weights at `start_index`, as a matrix of `width` columns, by `matrix`."""

    matrix: Floats
    start_index: int
    width: int

    def transform_vector(self, vector: Floats) -> None:
        """Transform `vector` in place. Batching would make the rounding depend on batch size."""
        row_count = len(self.matrix)
        weights = vector[self.start_index :][: row_count * self.width].reshape(row_count, -1)
        weights[:] = self.matrix @ weights


class PreconditionedPopulation(NoisePopulation):
    """Member i is mean + P(members[i] − mean)."""

    def __init__(
        self, members: NoisePopulation, mean: Floats, preconditioner: Preconditioner
    ) -> None:
        super().__init__(members.offsets)
        self._members, self._mean, self._preconditioner = members, mean.copy(), preconditioner

    def build(self, indices: Ints) -> Floats:
        perturbations = self._members.build(indices) - self._mean
        for perturbation in perturbations:
            self._preconditioner.transform_vector(perturbation)
        return perturbations + self._mean
