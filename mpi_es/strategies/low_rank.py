"""A `GradientStrategy` with low-rank perturbations, and a float32 state that a node holds once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mpi_es.arrays import (
    Float32s,
    Floats,
    Ints,
    State,
    create_view,
    increment,
    is_shared,
    restore_state,
)
from mpi_es.strategies import optimizers
from mpi_es.strategies.base import Strategy
from mpi_es.strategies.frame import CoordinateFrame
from mpi_es.strategies.gradient import GradientStrategy
from mpi_es.strategies.low_rank_noise import Chunk, LowRankPopulation, NoiseLayout
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.population import Population
from mpi_es.strategies.ranking import Ranking
from mpi_es.strategies.recovery import count_invalid_generation
from mpi_es.strategies.space import SearchSpace

COUNTERS = ("generation", "flat_generations", "invalid_generations")


class LowRankStrategy(Strategy):
    """An unconstrained strategy. It skips `Strategy.__init__`, which would copy the mean.

    An update writes a new mean, so a reference to the old one is a snapshot that costs no copy.
    The optimizer's vectors change in place.
    """

    def __init__(
        self,
        strategy_class: type[GradientStrategy],
        layout: NoiseLayout,
        create_initial_mean: Callable[[], Float32s],
        noise: Noise,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        values = strategy_class.resolve(layout.dim, **settings)
        self.settings, self.population = strategy_class.Settings(**values), values["population"]
        self.mirrored = values.get("mirrored", strategy_class.mirrored)
        self.dim, self.noise, self._initial_seed, self._sign = layout.dim, noise, seed, 1.0
        self._strategy_class, self._layout, self._create_initial_mean = (
            strategy_class,
            layout,
            create_initial_mean,
        )
        self._chunks = list(layout.iterate_chunks())
        self._full_space = SearchSpace(self.dim)
        self._frame = CoordinateFrame(self._full_space, 1.0, 1.0)  # the identity
        self._reset(0)

    @property
    def mean(self) -> np.ndarray:
        return self.state["mean"]

    @property
    def converged(self) -> bool:
        return False  # sigma is fixed

    def load_state(self, saved: State) -> None:
        restore_state(self.state, saved)
        self.seed = self._get_seed(int(self.state["restarts"]))

    def sample(self, rng: np.random.Generator) -> LowRankPopulation:
        repeat_count = 1 + self.mirrored
        offsets = self.noise.sample_offsets(rng, self.population // repeat_count)
        scales = self.settings.sigma * (-1.0) ** (np.arange(self.population) % repeat_count)
        block, mean = self.noise.block, self.state["mean"]
        return LowRankPopulation(self._layout, block, mean, offsets.repeat(repeat_count), scales)

    def update(self, members: LowRankPopulation, ranking: Ranking) -> None:
        weights, divisor = self._strategy_class.compute_member_weights(self.settings, ranking)
        offsets = members.offsets
        if self.mirrored:
            offsets, weights = offsets[::2], weights[::2] - weights[1::2]
        if not divisor:
            return
        settings = self.settings
        is_plain = not (settings.momentum or settings.max_speed or settings.weight_decay)
        if settings.optimizer == "sgd" and is_plain:
            return self._add_noise_to_mean(offsets, settings.learning_rate / divisor * weights)

        def sum_noise(chunk: Chunk) -> Float32s:
            return self._layout.sum_noise(self.noise.block, offsets, weights, chunk)

        if self.settings.optimizer == "clipup":  # the gradient is computed twice, and never stored
            divisor = self._compute_norm(sum_noise) or 1.0
        self._apply_gradient(lambda chunk: sum_noise(chunk) / divisor)

    def _add_noise_to_mean(self, offsets: Ints, weights: Floats) -> None:
        """Take a plain gradient step, in one pass over the parameters."""
        memory, old_mean = self.noise.memory, self.state["mean"]
        new_mean = memory.allocate_uninitialized(self.dim)

        def write_mean(chunk: Chunk) -> None:
            step = self._layout.sum_noise(self.noise.block, offsets, weights, chunk)
            np.add(old_mean[chunk.part], step, out=new_mean[chunk.part])

        memory.compute_sum(write_mean, self._chunks)
        self.state["mean"] = create_view(new_mean, writable=False)

    def _apply_gradient(self, compute_gradient: Callable[[Chunk], Float32s]) -> None:
        """Do `optimizers.apply_gradient` by chunks. `new_mean` temporarily holds the step."""
        settings, memory = self.settings, self.noise.memory
        old_mean, new_mean = self.state["mean"], memory.allocate_uninitialized(self.dim)
        optimizers.count_step(self.state)
        state = {k: create_view(x, True) if is_shared(x) else x for k, x in self.state.items()}

        def write_step(chunk: Chunk) -> Float32s:
            part_state = {name: x[chunk.part] if x.ndim else x for name, x in state.items()}
            step = new_mean[chunk.part]
            step[:] = optimizers.compute_step(part_state, settings, compute_gradient(chunk))
            return step

        speed = self._compute_norm(write_step)
        factor = settings.max_speed / speed if speed > settings.max_speed > 0 else 1.0

        def write_mean(chunk: Chunk) -> None:
            step = factor * new_mean[chunk.part]
            if "velocity" in state:
                state["velocity"][chunk.part] = step
            new_mean[chunk.part] = old_mean[chunk.part]
            optimizers.apply_step(new_mean[chunk.part], settings, step)

        memory.compute_sum(write_mean, self._chunks)
        self.state["mean"] = create_view(new_mean, writable=False)

    def _compute_norm(self, compute_chunk: Callable[[Chunk], Float32s]) -> float:
        def sum_squares(chunk: Chunk) -> float:
            values = compute_chunk(chunk)
            return float(values @ values)

        return math.sqrt(self.noise.memory.compute_sum(sum_squares, self._chunks))

    def _apply_ranking(
        self, ranking: Ranking, sample: Any, members: Population, decoded: Population
    ) -> None:
        self.state["invalid_generations"][()] = 0
        if ranking.flat:
            increment(self.state["flat_generations"], 1)
        else:
            self.state["flat_generations"][()] = 0
            self.update(sample, ranking)

    def _recover(self) -> None:
        count_invalid_generation(self.state)

    def _reset(self, restart_count: int) -> None:
        self.seed, self._pending = self._get_seed(restart_count), None
        self.state = {name: np.zeros((), np.int64) for name in COUNTERS}  # frees the old vectors
        self.state["restarts"] = np.array(restart_count, np.int64)
        self.state["mean"] = self._create_initial_mean()
        if optimizers.count_state_vectors(self.settings.optimizer, self.settings.momentum):
            self.state |= optimizers.create_state(self.dim, self.settings, self._allocate_zeros)

    def _allocate_zeros(self, size: int) -> Float32s:
        return create_view(self.noise.memory.allocate(size), writable=False)
