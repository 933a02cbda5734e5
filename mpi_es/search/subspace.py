"""Lets a search train a smaller network inside the run's policy, which all searches share."""

from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.strategies.population import Population


class Subspace(NamedTuple):
    """The point x stands for the parameters `base`, with `scales` · x added at `indices`."""

    base: Floats
    indices: Ints
    scales: Floats

    def decode(self, points: Floats) -> Floats:
        """Return the parameters for a point, or for each row of a matrix of points."""
        parameters = np.empty((*points.shape[:-1], len(self.base)))
        parameters[:] = self.base
        parameters[..., self.indices] += self.scales * points
        return parameters


def create_subspace(base: Floats, scales: Floats) -> Subspace | None:
    """Take one scale per parameter, where 0 fixes it. Return None if all scales are 1."""
    if (scales == 1).all():
        return None
    return Subspace(base, np.flatnonzero(scales), scales[scales != 0])


class SubspacePopulation(Population):
    def __init__(self, members: Population, subspace: Subspace) -> None:
        super().__init__(len(members))
        self._members, self._subspace = members, subspace

    def build(self, indices: Ints) -> Floats:
        return self._subspace.decode(self._members.build(indices))
