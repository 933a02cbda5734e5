"""The `Strategy` interface: ask and tell, and the hooks that a subclass implements."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpi_es.arrays import Floats, State
from mpi_es.errors import UserError
from mpi_es.seeds import Stream, create_generator
from mpi_es.strategies.frame import CoordinateFrame
from mpi_es.strategies.hooks import StrategyHooks
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.population import ExpandedPopulation, Population, convert_to_population
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.recovery import apply_recovery, create_recovery_state, record_feasible_point
from mpi_es.strategies.resolution import get_free_sigma, reduce_sigma, resolve_settings
from mpi_es.strategies.restarts import ProgressMonitor, compute_population
from mpi_es.strategies.settings import Values
from mpi_es.strategies.space import SearchSpace


class Strategy(StrategyHooks):
    """Optimizes a function: `ask` for a generation's members, then `tell` their fitnesses.

    A subclass implements `StrategyHooks`, as an unconstrained maximization. This class adds
    minimization, bounds, integers, a per-coordinate sigma, restarts and the best point.
    The hooks see only the free coordinates, as if the fixed ones did not exist.
    """

    _pending: tuple[Any, Population, Population] | None  # sampled, as a Population, decoded
    _centers_groups = False
    has_stationary_fitness = True  # False if fitnesses of different generations are not comparable

    def __init__(
        self,
        mean: ArrayLike,
        *,
        seed: int = 0,
        minimize: bool = False,
        bounds: Any = None,
        integers: Any = None,
        track_best: bool = True,
        noise: Noise | None = None,
        **settings: Any,
    ) -> None:
        start = np.array(mean, np.float64)
        if start.ndim != 1 or not np.isfinite(start).all():
            raise UserError(f"the starting mean must be a vector of finite numbers, not {start}.")
        if seed < 0:
            raise UserError(f"seed is {seed}. Use 0 or more.")
        self._full_space = space = SearchSpace(len(start), bounds, integers)
        space.require_inside(start, "start")
        self._space, self.dim = space.create_free_subspace(), space.free_dim
        values = resolve_settings(type(self), space, settings)
        self.settings = self.Settings(**reduce_sigma(values, space))
        self.mirrored = values.get("mirrored", self.mirrored)
        if noise and noise.dim != space.dim:
            raise UserError(f"noise.dim is {noise.dim}, and the mean has {space.dim} entries.")
        self.noise = noise or Noise.create_private(seed, self.dim)
        if space.has_fixed_coordinates:
            self.noise = Noise(self.noise.block, self.dim)
        sigma, start = get_free_sigma(values, space), space.project(start)
        self._frame = CoordinateFrame(self._space, sigma, self.settings.sigma)
        self._initial_mean, self._initial_seed = space.select_free_coordinates(start), seed
        self._sign = -1.0 if minimize else 1.0
        self._best: State = {"best_fitness": np.array(-np.inf)}  # the sign is that of maximization
        if track_best:
            self._best["best_point"] = start.copy()
        self._reset(0)

    @classmethod
    def resolve(cls, dim: int, bounds: Any = None, integers: Any = None, **settings: Any) -> Values:
        """Return every setting that the strategy takes, validated, with defaults filled in."""
        return resolve_settings(cls, SearchSpace(dim, bounds, integers), settings)

    @property
    def mean(self) -> Floats:
        """A copy of the distribution mean, as a feasible point."""
        return self._full_space.insert_fixed_coordinates(
            self._frame.decode_point(self.state["mean"])
        )

    @property
    def best_point(self) -> Floats:
        """A copy of the best member so far, over all restarts. Initially the starting mean."""
        return self._best["best_point"].copy()

    @property
    def best_fitness(self) -> float:
        """The fitness of `best_point`, with the sign that `tell` was given."""
        return self._sign * float(self._best["best_fitness"])

    @property
    def spread(self) -> float:
        """Root mean square of the free coordinates' standard deviations."""
        return _compute_spread(self._frame.scale_variances(self.get_variances()))

    @property
    def converged(self) -> bool:
        """Whether further generations are numerically pointless or unsafe."""
        if self._monitor and self._monitor.has_stagnated:
            return True
        variances, mean, sigma = self.get_variances(), self.state["mean"], self.settings.sigma
        spread = _compute_spread(variances)
        is_below_resolution = spread < 2**-52 * math.sqrt(mean @ mean / self.dim)
        # Flat fitness at the initial sigma is a sparse reward; after contraction, an optimum.
        is_flat = int(self.state["flat_generations"]) >= 10
        is_at_optimum = is_flat and math.sqrt(np.min(variances)) < 1e-4 * sigma
        return is_below_resolution or is_at_optimum or not 1e-12 < spread / sigma < 1e20

    def compare_within_groups(self, members_per_seed: int) -> None:
        """Compare only members that share their seeds, which are groups of consecutive ones."""
        self.members_per_seed, self._centers_groups = members_per_seed, True

    def ask(self) -> Population:
        """Return this generation's members. Asking again before `tell` gives the same ones."""
        rng = create_generator(self.seed, Stream.STRATEGY, int(self.state["generation"]))
        sample = self.sample(rng)
        members = convert_to_population(sample, (self.population, self.dim), self.name)
        decoded = self._frame.decode_population(members)
        if self._full_space.has_fixed_coordinates:
            decoded = ExpandedPopulation(decoded, self._full_space)
        self._pending = sample, members, decoded
        return decoded

    def tell(self, fitness: ArrayLike) -> None:
        """Update the search from one fitness per member, in the order of `ask`."""
        values = np.asarray(fitness, np.float64)
        if values.shape not in ((self.population,), (self.population, 1)):
            raise UserError(
                f"tell() got fitnesses of shape {values.shape} for {self.population} members. "
                "Pass one number per member."
            )
        generation = int(self.state["generation"])
        if self._pending is None:
            raise UserError(
                f"tell() was called without a preceding ask() at generation {generation}."
            )
        ranking = Ranking(values.ravel() if self._sign > 0 else -values.ravel())
        if math.isfinite(ranking.best):
            self._apply_ranking(ranking, *self._pending)
        else:
            self._recover()
        self._pending = None
        self.state["generation"][()] = generation + 1
        if self.settings.restarts > int(self.state["restarts"]) and self.converged:
            self.restart()

    def restart(self, restart_count: int | None = None, mean: Floats | None = None) -> None:
        """Return to the initial sigma, and to `mean` or the initial mean. The best point is kept.

        `restart_count` determines the new seed, and is by default one more than before.
        """
        if mean is not None:
            self._initial_mean = self._full_space.select_free_coordinates(mean)
        self._reset(int(self.state["restarts"]) + 1 if restart_count is None else restart_count)

    def load_state(self, saved: State) -> None:
        """Continue from a saved `state`. An array that `saved` lacks keeps its initial value."""
        self._reset(int(saved.get("restarts", 0)))
        if "frame/recovery_scale" in saved:
            self._frame.allocate()
            self.state.update(self._frame.state)
        for name in self.state.keys() & saved.keys():
            array, value = self.state[name], np.array(saved[name], order="C")
            if (array.shape, array.dtype) == (value.shape, value.dtype):
                array[...] = value
            else:
                self.state[name] = value

    def _apply_ranking(
        self, ranking: Ranking, sample: Any, members: Population, decoded: Population
    ) -> None:
        state, frame = self.state, self._frame
        if ranking.best > float(state["best_fitness"]):
            state["best_fitness"][()] = ranking.best
            if "best_point" in state:
                state["best_point"][:] = decoded[ranking.order[0]]
        record_feasible_point(state, frame, members, ranking)
        compared = ranking.center_groups(self.members_per_seed) if self._centers_groups else ranking
        if self.updates_when_flat or not compared.flat:
            array_count = len(state)
            self.update(sample, compared)
            if len(state) != array_count:
                raise UserError(
                    f"{self.name}.update() added {list(state)[array_count:]} to the state. "
                    "Return every array from create_state(), so that a resume restores it."
                )
            _convert_to_arrays(state)
        state["flat_generations"][()] = int(state["flat_generations"]) + 1 if ranking.flat else 0
        if frame.state and ranking.finite[ranking.order[-1]]:
            frame.relax_recovery_scale(state["mean"])
        if self._space.is_constrained:
            frame.constrain(state["mean"], self.get_variances())
        if self._monitor:
            best_fitness = float(state["best_fitness"]) if self.has_stationary_fitness else None
            self._monitor.update(ranking, best_fitness)

    def _get_seed(self, restart_count: int) -> int:
        return self._initial_seed + (restart_count << 32)

    def _recover(self) -> None:
        apply_recovery(self.state, self._frame)
        self.state.update(self._frame.state)

    def _reset(self, restart_count: int) -> None:
        self.seed = self._get_seed(restart_count)
        doubling_count = min(restart_count, self.settings.restarts)
        self.population = compute_population(self.settings.population, doubling_count)
        self._pending = None
        self._monitor = None
        # An integer's deviation never shrinks, so it cannot indicate convergence.
        if (has_restarts := self.settings.restarts > 0) or self._space.is_integer.any():
            self._monitor = ProgressMonitor(self._space, self.population, has_restarts)
        self.state = {
            "mean": self._frame.reset(self._initial_mean),
            "generation": np.zeros((), np.int64),
            "flat_generations": np.zeros((), np.int64),
            "restarts": np.array(restart_count, np.int64),
            **self._best,
            **self._frame.state,
            **(self._monitor.state if self._monitor else {}),
            **create_recovery_state(self.dim),
        }
        self.state.update(self.create_state())
        _convert_to_arrays(self.state)
        if self._space.is_constrained:
            self._frame.constrain(self.state["mean"], self.get_variances())


def _compute_spread(variances: Floats | float) -> float:
    is_vector = isinstance(variances, np.ndarray)
    return math.sqrt(variances.sum() / variances.size if is_vector else variances)  # type: ignore


def _convert_to_arrays(state: State) -> None:
    """Convert the scalars and views that a hook may assign to contiguous arrays, for checksums."""
    for name, value in state.items():
        if type(value) is not np.ndarray or value.base is not None or not value.flags.c_contiguous:
            state[name] = np.array(value, order="C")
