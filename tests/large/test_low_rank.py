"""Low-rank perturbations and their update, against dense arithmetic and an analytic gradient."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es import UserError
from mpi_es.arrays import copy_to_shared_vector
from mpi_es.distributed.shared_vectors import SharedNodeMemory
from mpi_es.strategies import ARS, NES, low_rank_noise, optimizers
from mpi_es.strategies.low_rank import LowRankStrategy
from mpi_es.strategies.low_rank_noise import NoiseLayout
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.ranking import Ranking

BLOCK = np.random.default_rng(0).standard_normal(2**20, np.float32)
SHAPES = [(6, 5), (5,), (5, 3)]
LENGTHS = st.integers(1, 9)


def create_strategy(rule=NES, shapes=SHAPES, rank=1, **options):
    layout = NoiseLayout(shapes, rank)
    mean = copy_to_shared_vector(np.cos(np.arange(layout.dim)))
    return LowRankStrategy(rule, layout, lambda: mean, Noise(BLOCK, layout.noise_size), **options)


@pytest.mark.parametrize("rank", [1, 4])
def test_the_estimate_agrees_with_the_analytic_gradient(rank):
    plain = {"optimizer": "sgd", "learning_rate": 1, "shaping": "raw"}
    strategy = create_strategy(rank=rank, population=40_000, sigma=0.01, **plain)
    start, weights = strategy.mean, np.linspace(0.2, 2, strategy.dim)
    strategy.tell(np.sin(strategy.ask()[:]) @ weights)
    estimate, gradient = strategy.mean - start, weights * np.cos(start)
    # The sampling error is √(dim / pairs) = 0.05 of the gradient's norm.
    assert np.linalg.norm(estimate - gradient) < 0.08 * np.linalg.norm(gradient)
    assert estimate @ gradient == pytest.approx(gradient @ gradient, rel=0.05)


@pytest.mark.parametrize("rank", [1, 3])
def test_perturbations_have_the_rank_and_the_variance_of_the_settings(rank):
    strategy = create_strategy(rank=rank, population=20_000, sigma=0.5)
    noise = (strategy.ask()[:] - strategy.mean) / 0.5
    assert np.allclose(noise[::2], -noise[1::2], atol=1e-6)
    assert np.linalg.matrix_rank(noise[0, :30].reshape(6, 5), 1e-5) == rank
    assert np.allclose(np.cov(noise.T), np.eye(strategy.dim), atol=0.12)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(LENGTHS) | st.tuples(LENGTHS, LENGTHS), min_size=1, max_size=4),
    st.integers(1, 3),
    st.sampled_from([(NES, {"mirrored": False}), (NES, {}), (ARS, {})]),
    st.sampled_from(["sgd", "adam", "clipup"]),
    st.sampled_from([{}, {"max_speed": 0.01, "weight_decay": 0.5, "momentum": 0.5}]),
)
def test_updates_in_chunks_equal_the_dense_update(shapes, rank, variant, optimizer, options):
    rule, options = variant[0], variant[1] | options | {"optimizer": optimizer}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"CHUNK_SIZE": 4, "MIN_CHUNK_ROWS": 2, "MAX_TERM_COUNT": 3}.items():
            patch.setattr(low_rank_noise, name, value)
        strategy = create_strategy(rule, shapes, rank, population=10, sigma=0.1, **options)
        expected = optimizers.create_state(strategy.dim, strategy.settings)
        expected["mean"] = strategy.mean.astype(float)
        for generation in range(3):
            previous, snapshot = strategy.mean, strategy.mean.copy()
            noise = (strategy.ask()[:] - previous) / 0.1
            fitness = np.random.default_rng(generation).normal(size=10)
            weights, divisor = rule.compute_member_weights(strategy.settings, Ranking(fitness))
            optimizers.apply_gradient(expected, strategy.settings, weights @ noise / divisor)
            strategy.tell(fitness)
            assert np.array_equal(previous, snapshot)
            for name, array in expected.items():
                if name != "velocity" or strategy.settings.momentum:  # otherwise none is stored
                    np.testing.assert_allclose(
                        strategy.state[name], array, 1e-4, 1e-5, err_msg=name
                    )


def test_flat_and_invalid_generations_keep_the_mean_until_the_limit():
    strategy = create_strategy(population=4)
    start = strategy.mean
    for fitness in [1.0, *[np.nan] * 19]:
        strategy.ask()
        strategy.tell(np.full(4, fitness))
    assert strategy.mean is start
    strategy.ask()
    with pytest.raises(UserError, match="20 consecutive generations"):
        strategy.tell(np.full(4, np.nan))


def test_a_single_rank_reuses_a_vector_only_after_its_last_view_is_freed():
    memory = SharedNodeMemory(SimpleNamespace(size=1))
    view = memory.allocate_uninitialized(100)[None][0]
    address = view.ctypes.data
    other = memory.allocate_uninitialized(100)
    assert other.ctypes.data != address
    del view
    assert memory.allocate_uninitialized(100).ctypes.data == address
