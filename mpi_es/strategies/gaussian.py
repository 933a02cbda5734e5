"""Strategies whose perturbations are slices of the shared noise block."""

from functools import lru_cache

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.strategies.base import Strategy
from mpi_es.strategies.population import NoisePopulation, PerturbedPopulation

MIN_SIGMA, MAX_SIGMA = 1e-100, 1e100  # keep the state finite for a caller who ignores `converged`
FIXED_SIGMA_FRACTION = 0.02  # a sigma that never shrinks limits the precision, so it starts small


class GaussianStrategy(Strategy):
    """Keeps a population as noise offsets, so an MPI rank builds only the members that it runs."""

    @classmethod
    def memory(cls, dim: int, population: int) -> int:
        return super().memory(dim, 0) + 8 * 16 * population

    def sample_gaussian(self, rng: np.random.Generator, sigma: Floats) -> PerturbedPopulation:
        """Return the members mean ± sigma · εᵢ. They refer to `sigma`, so do not modify it."""
        if self.mirrored:
            offsets = self.noise.sample_offsets(rng, self.population // 2).repeat(2)
        else:
            offsets = self.noise.sample_offsets(rng, self.population)
        signs, parents = _get_layout(self.population, self.mirrored)
        centers = self.state["mean"][None].copy()
        return PerturbedPopulation(self.noise, offsets, signs, sigma, centers, parents)

    def sum_noise(self, members: NoisePopulation, weights: Floats, squared: bool = False) -> Floats:
        """Return Σ wᵢεᵢ or Σ wᵢεᵢ², reading each pair's slice once and skipping zero weights."""
        offsets = members.offsets
        if self.mirrored:
            offsets = offsets[::2]
            weights = weights[::2] + weights[1::2] if squared else weights[::2] - weights[1::2]
        nonzero = weights.nonzero()
        return self.noise.compute_weighted_sum(offsets[nonzero], weights[nonzero], squared)


def estimate_covariance_memory(dim: int, population: int) -> int:
    """Return the bytes for a full covariance, its decomposition, and the members as matrices."""
    return 8 * dim * (6 * dim + 6 * population)


def clip_sigma(sigma: Floats) -> Floats:
    return np.minimum(np.maximum(sigma, MIN_SIGMA), MAX_SIGMA)


@lru_cache(maxsize=1)
def _get_layout(population: int, is_mirrored: bool) -> tuple[Floats, Ints]:
    """Return each member's sign and parent index."""
    return 1.0 - 2.0 * (np.arange(population) % 2) * is_mirrored, np.zeros(population, np.int64)
