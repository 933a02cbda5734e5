"""The covariance matrix adaptation evolution strategy."""

import math

import numpy as np

from mpi_es.arrays import Floats, Ints, State
from mpi_es.strategies.evolution_paths import MIN_RELATIVE_VARIANCE, PathStrategy
from mpi_es.strategies.gaussian import estimate_covariance_memory
from mpi_es.strategies.population import CorrelatedPopulation
from mpi_es.strategies.ranking import Ranking

MAX_CONDITION = 1e14  # above this condition number, the smallest eigenvalue is rounding error
RESCALING_CONDITION = 1e12


class CMAES(PathStrategy):
    """Rank-one, rank-μ and active covariance updates, with a lazy eigendecomposition.

    Members are mean + sigma · scales · y, with y ~ N(0, covariance). The scales stay 1 until the
    covariance becomes ill-conditioned.
    """

    name = "cmaes"

    @classmethod
    def memory(cls, dim: int, population: int) -> int:
        return super().memory(dim, population) + estimate_covariance_memory(dim, population)

    def get_variances(self) -> Floats:
        return self._get_step_sizes() ** 2 * self.state["covariance"].diagonal()

    def create_state(self) -> State:
        state = super().create_state()
        d, mu_eff = self.dim, self._mu_eff
        self._c_c = (4 + mu_eff / d) / (d + 4 + 2 * mu_eff / d)
        self._c_1 = c_1 = 2 / ((d + 1.3) ** 2 + mu_eff)
        self._c_mu = c_mu = min(1 - c_1, 2 * (mu_eff + 1 / mu_eff - 1.75) / ((d + 2) ** 2 + mu_eff))
        definiteness_limit = max(0.0, (1 - c_1 - c_mu) / (d * c_mu))
        self._active_weights = self._compute_active_weights(c_1, c_mu, definiteness_limit)
        self._covariance_decay = 1 - c_1 - c_mu * float(self._active_weights.sum())
        # In this many updates, no direction can lose more than half of its variance.
        self._decomposition_interval = max(1, int(0.5 / (d * (c_1 + c_mu))))
        return state | {
            "covariance_path": np.zeros(d),
            "covariance": np.eye(d),
            "scales": np.ones(d),
            "axes": np.eye(d),
            "axis_lengths": np.ones(d),
            "axes_age": np.zeros((), np.int64),
        }

    def sample(self, rng: np.random.Generator) -> CorrelatedPopulation:
        state = self.state
        offsets = self.noise.sample_offsets(rng, self.population)
        normals = self.noise.get_rows(offsets)
        steps = (normals * state["axis_lengths"]) @ state["axes"].T
        return CorrelatedPopulation(offsets, state["mean"], self._get_step_sizes(), normals, steps)

    def update(self, members: CorrelatedPopulation, ranking: Ranking) -> None:
        if self._space.is_constrained:
            self._correct_steps(members, ranking.order[: self.population // 2])
        state, normals = self.state, members.normals
        weights, normalization = self._compute_recombination(ranking)
        step = weights @ members.steps
        state["mean"] += self._get_step_sizes() * step
        whitened_step = state["axes"] @ (weights @ normals)
        variance_loss = self._update_paths(
            normalization * whitened_step, normalization * step, self._c_c
        )

        # Negative weights are scaled by d / ‖C^(-1/2) y‖², which keeps C positive definite.
        active = ranking.assign_weights(self._active_weights)
        squared_lengths = np.maximum((normals * normals).sum(axis=1), 1e-30)
        active = np.where(active < 0, active * self.dim / squared_lengths, active)
        # C ← decay · C + c₁ p_c p_cᵀ + c_μ Σ wᵢ yᵢ yᵢᵀ, as one product with the path as a row.
        rows = np.concatenate((members.steps, state["covariance_path"][None]))
        rates = np.concatenate((self._c_mu * active, [self._c_1]))
        state["covariance"] *= self._covariance_decay + self._c_1 * variance_loss
        state["covariance"] += (rows.T * rates) @ rows

        state["axes_age"][()] = age = (int(state["axes_age"]) + 1) % self._decomposition_interval
        if age == 0:
            self._decompose()

    def _correct_steps(self, members: CorrelatedPopulation, selected: Ints) -> None:
        """Reflect the selected steps into the box, and center their integer coordinates."""
        state, step_sizes = self.state, self._get_step_sizes()
        reflections, centerings = self._frame.compute_corrections(
            members.build(selected), state["mean"]
        )
        if (is_reflected := reflections.any(axis=1)).any():
            rows = selected[is_reflected]
            steps = members.steps[rows] + reflections[is_reflected] / step_sizes
            normals = steps @ state["axes"] / state["axis_lengths"]
            # A reflected step may be far outside the distribution, so its length is limited.
            max_length = math.sqrt(self.dim) + 2 * self.dim / (self.dim + 2)
            lengths = np.sqrt((normals * normals).sum(axis=1, keepdims=True))
            factors = max_length / np.maximum(lengths, max_length)
            members.steps[rows], members.normals[rows] = factors * steps, factors * normals
        members.steps[selected] += centerings / step_sizes

    def _get_step_sizes(self) -> Floats:
        return float(self.state["sigma"]) * self.state["scales"]

    def _extract_scales(self) -> None:
        """Move the covariance's diagonal into `scales`. The distribution does not change."""
        state = self.state
        deviations = np.sqrt(state["covariance"].diagonal())
        state["covariance"] /= np.outer(deviations, deviations)
        state["covariance_path"] /= deviations
        scales = state["scales"] * deviations
        self._set_sigma(float(state["sigma"]) * scales.max())
        state["scales"][:] = np.maximum(scales / scales.max(), math.sqrt(MIN_RELATIVE_VARIANCE))

    def _decompose(self) -> None:
        covariance, lengths = self.state["covariance"], self.state["axis_lengths"]
        if (lengths[-1] / lengths[0]) ** 2 > RESCALING_CONDITION:
            self._extract_scales()
        covariance[:] = (covariance + covariance.T) / 2
        values, self.state["axes"][:] = np.linalg.eigh(covariance)
        if (shift := values[-1] / MAX_CONDITION - values[0]) > 0:
            covariance.flat[:: self.dim + 1] += shift
            values += shift
        values /= self._normalize_covariance(covariance, float(values[-1]))
        self.state["axis_lengths"][:] = np.sqrt(values)
