"""What the CMA family shares: recombination weights, evolution paths and step-size control."""

import math

import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.strategies.gaussian import MAX_SIGMA, MIN_SIGMA, GaussianStrategy
from mpi_es.strategies.ranking import Ranking, compute_log_weights

MIN_RELATIVE_VARIANCE = 1e-60  # a coordinate's lower limit, which only prevents underflow


class PathStrategy(GaussianStrategy):
    """Cumulative step-size adaptation: sigma follows the length of the mean's evolution path."""

    min_population = 4

    def create_state(self) -> State:
        self._weights = compute_log_weights(self.population, (self.population + 1) / 2)
        self._mu_eff = compute_mu_eff(self._weights)
        self._c_sigma = min(0.5, (self._mu_eff + 2) / (self.dim + self._mu_eff + 3))
        # A large population changes sigma slowly, which helps on multimodal functions.
        damping_factor = max(1.0, 3 * (1 - 0.5 ** (self.dim / 9)))
        excess = max(0.0, damping_factor * math.sqrt((self._mu_eff - 1) / (self.dim + 1)) - 1)
        self._damping = 1 + 2 * excess + self._c_sigma
        self._chi = math.sqrt(self.dim) * (1 - 1 / (4 * self.dim) + 1 / (21 * self.dim**2))
        return {"sigma": np.array(self.settings.sigma), "sigma_path": np.zeros(self.dim)}

    def _compute_recombination(self, ranking: Ranking) -> tuple[Floats, float]:
        """Return the members' weights, and the factor that gives Σ wε unit variance.

        Ties equalize the weights and shorten Σ wε, so a fixed √μ_eff would shrink sigma.
        """
        weights = ranking.assign_weights(self._weights)
        return weights, math.sqrt(compute_mu_eff(weights))

    def _compute_active_weights(self, c_1: float, c_mu: float, limit: float = math.inf) -> Floats:
        """Return covariance weights by fitness rank. The negative ones sum to at least -`limit`."""
        ranks = np.arange(1, self.population + 1)
        negative_weights = np.maximum(np.log(ranks / ((self.population + 1) / 2)), 0.0)
        negative_weights /= negative_weights.sum()
        total = min(
            1 + c_1 / c_mu, 1 + 2 * compute_mu_eff(negative_weights) / (self._mu_eff + 2), limit
        )
        return self._weights - total * negative_weights

    def _update_paths(self, whitened_step: Floats, step: Floats, c_c: float) -> float:
        """Update both paths and sigma. Return δ = (1 − h) c_c (2 − c_c), the variance loss."""
        sigma_path, path = self.state["sigma_path"], self.state["covariance_path"]
        update_path(sigma_path, self._c_sigma, whitened_step)
        length = math.sqrt(sigma_path @ sigma_path) / self._chi
        self._scale_sigma(self._c_sigma / self._damping * (length - 1))
        update_count = int(self.state["generation"]) + 1
        bias_correction = math.sqrt(1 - (1 - self._c_sigma) ** (2 * update_count))
        if length / bias_correction < 1.4 + 2 / (self.dim + 1):
            update_path(path, c_c, step)
            return 0.0
        path *= 1 - c_c  # h = 0: sigma is far too small, so it grows instead of the covariance
        return c_c * (2 - c_c)

    def _scale_sigma(self, log_factor: float) -> None:
        self._set_sigma(float(self.state["sigma"]) * math.exp(min(log_factor, 1.0)))

    def _set_sigma(self, sigma: float) -> None:
        self.state["sigma"][()] = min(max(sigma, MIN_SIGMA), MAX_SIGMA)

    def _normalize_covariance(self, covariance: Floats, largest: float) -> float:
        """Move a drifting covariance's scale into sigma, and return the divisor."""
        if 1e-20 < largest < 1e20:
            return 1.0
        covariance /= largest
        self.state["covariance_path"] /= math.sqrt(largest)
        self._set_sigma(float(self.state["sigma"]) * math.sqrt(largest))
        return largest


def compute_mu_eff(weights: Floats) -> float:
    """Return μ_eff = 1 / Σ w², the variance-effective number of selected members."""
    return float(1 / (weights @ weights))


def update_path(path: Floats, rate: float, step: Floats) -> None:
    """Apply p ← (1 − c) p + √(c (2 − c)) step, which keeps the variance of independent steps."""
    path *= 1 - rate
    path += math.sqrt(rate * (2 - rate)) * step
