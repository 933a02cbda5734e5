"""The limited-memory matrix adaptation evolution strategy."""

import numpy as np

from mpi_es.arrays import Floats, Ints, State
from mpi_es.jit import jitable, kernel
from mpi_es.strategies.evolution_paths import PathStrategy, update_path
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.population import NoisePopulation
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.settings import compute_default_population


class TransformedPopulation(NoisePopulation):
    """Member i is mean + sigma · y, where y starts as εᵢ and each direction m in turn applies
    y ← (1 − a) y + a (mᵀy) m.
    """

    def __init__(self, noise: Noise, offsets: Ints, state: State, rates: Floats) -> None:
        super().__init__(offsets)
        self._noise = noise
        self._mean = state["mean"].copy()
        self._sigma = float(state["sigma"])
        self._directions = state["directions"][: int(state["directions_used"])].copy()
        self._rates = rates

    def build(self, indices: Ints) -> Floats:
        return self.transform(self._noise.get_rows(self.offsets.take(indices)))

    def transform(self, normals: Floats) -> Floats:
        """Turn rows of noise into points of the search space, in place."""
        _transform_rows(normals, self._directions, self._rates, self._mean, self._sigma)
        return normals


class LMMAES(PathStrategy):
    """Approximates the covariance by a few evolution paths with different decay rates."""

    name = "lm-maes"

    @classmethod
    def memory(cls, dim: int, population: int) -> int:
        # The state, the current population and the previous one each hold the directions.
        return super().memory(dim, population) + 3 * 8 * dim * compute_default_population(dim)

    def get_variances(self) -> float:
        """Return σ², which is the variance outside the few learned directions."""
        return float(self.state["sigma"]) ** 2

    def create_state(self) -> State:
        state = super().create_state()
        indices = np.arange(compute_default_population(self.dim))
        # The usual rates assume far more coordinates than members, and exceed 1 otherwise.
        size = max(self.dim, 4 * self.population)
        self._c_sigma = 2 * self.population / size
        self._transform_rates = 1 / (1.5**indices * size)
        self._path_rates = self.population / (4.0**indices * size)
        return state | {
            "directions": np.zeros((len(indices), self.dim)),
            "directions_used": np.zeros((), np.int64),
        }

    def sample(self, rng: np.random.Generator) -> TransformedPopulation:
        offsets = self.noise.sample_offsets(rng, self.population)
        return TransformedPopulation(self.noise, offsets, self.state, self._transform_rates)

    def update(self, members: TransformedPopulation, ranking: Ranking) -> None:
        state, path = self.state, self.state["sigma_path"]
        weights, normalization = self._compute_recombination(ranking)
        mean_noise = self.sum_noise(members, weights)
        whitened_step = normalization * mean_noise
        # The transform is linear, so it can be applied to the members' average noise.
        state["mean"][:] = members.transform(mean_noise[None].copy())[0]
        update_path(path, self._c_sigma, whitened_step)
        for direction, rate in zip(state["directions"], self._path_rates, strict=True):
            update_path(direction, rate, whitened_step)
        state["directions_used"][()] = min(int(state["directions_used"]) + 1, len(self._path_rates))
        self._scale_sigma(self._c_sigma / 2 * (path @ path / self.dim - 1))


@kernel
def _transform_rows(
    rows: Floats, directions: Floats, rates: Floats, mean: Floats, sigma: float
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for k in range(len(directions)):
            direction = directions[k]
            decay, projection = 1 - rates[k], rates[k] * _compute_dot(direction, row)
            for j in range(len(row)):
                row[j] = decay * row[j] + projection * direction[j]
        for j in range(len(row)):
            row[j] = mean[j] + sigma * row[j]


@jitable
def _compute_dot(a: Floats, b: Floats) -> float:
    """Return a · b, using four running sums so that the additions overlap in a fixed order."""
    s0 = s1 = s2 = s3 = 0.0
    for quad in range(len(a) // 4):
        j = 4 * quad
        s0 += a[j] * b[j]
        s1 += a[j + 1] * b[j + 1]
        s2 += a[j + 2] * b[j + 2]
        s3 += a[j + 3] * b[j + 3]
    for j in range(len(a) // 4 * 4, len(a)):
        s0 += a[j] * b[j]
    return (s0 + s1) + (s2 + s3)
