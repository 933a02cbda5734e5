"""The cross-entropy method with a full covariance matrix."""

import math
from typing import Any

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies.cem import CEM
from mpi_es.strategies.gaussian import MAX_SIGMA, estimate_covariance_memory
from mpi_es.strategies.population import CorrelatedPopulation
from mpi_es.strategies.ranking import Ranking, compute_log_weights
from mpi_es.strategies.settings import Values


class FullCEM(CEM):
    """Takes the elites' covariance plus εI, and steps toward their rank-weighted average."""

    name = "cem-full"

    @classmethod
    def get_defaults(cls, dim: int, overrides: Values) -> Values:
        return super().get_defaults(dim, overrides) | {"learning_rate": 1.0}

    @classmethod
    def memory(cls, dim: int, population: int) -> int:
        return super().memory(dim, population) + estimate_covariance_memory(dim, population)

    def get_variances(self) -> Floats:
        return self.state["covariance"].diagonal()

    def _create_variance_state(self, variance: float) -> State:
        self._mean_weights = compute_log_weights(self.population, self._elite_count + 0.5)
        return {"covariance": variance * np.eye(self.dim)}

    def sample(self, rng: np.random.Generator) -> CorrelatedPopulation:
        offsets = self.noise.sample_offsets(rng, self.population)
        normals = self.noise.get_rows(offsets)
        steps = normals @ _compute_matrix_root(self.state["covariance"]).T
        return CorrelatedPopulation(offsets, self.state["mean"], 1.0, normals, steps)

    def update(self, members: Any, ranking: Ranking) -> None:
        covariance = self.state["covariance"]
        step = ranking.assign_weights(self._mean_weights) @ members.steps
        self.state["mean"] += self.settings.learning_rate * step
        weights = ranking.assign_weights(self._elite_weights)
        elites, weights = members.steps[weights > 0], weights[weights > 0]
        deviations = np.sqrt(weights)[:, None] * (elites - weights @ elites)
        np.matmul(deviations.T, deviations, out=covariance)
        covariance.flat[:: self.dim + 1] += self._get_extra_variance()
        if (excess := math.sqrt(covariance.trace() / self.dim) / MAX_SIGMA) > 1:
            covariance /= excess**2


def _compute_matrix_root(covariance: Floats) -> Floats:
    """Return a matrix A with AAᵀ = covariance."""
    try:
        return np.asarray(np.linalg.cholesky(covariance), np.float64)
    except np.linalg.LinAlgError:  # without extra variance, a few elites span only a subspace
        values, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(values, 0.0))
