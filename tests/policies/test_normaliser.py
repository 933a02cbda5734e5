"""Observation statistics are accurate, and independent of which rank ran which episode."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.policies.normaliser import (
    Normaliser,
    add_episode_kernel,
    create_moments,
    create_sums,
    normalise,
)


def compute_moments(episodes, mean, episode_return=0.0):
    size = len(mean)
    moments = create_moments(size)
    for observations in episodes:
        sums = create_sums(size)
        for observation in observations:
            normalise(observation, mean, np.ones(size), sums, np.empty(size))
        add_episode_kernel(moments, sums, len(observations), episode_return)
    return moments


def fit_normaliser(generations, **options):
    """`generations` has the shape (generations, episodes, steps, inputs)."""
    normaliser = Normaliser(np.shape(generations[0][0])[-1], **options)
    for episodes in generations:
        normaliser.update(compute_moments(episodes, normaliser.state["mean"]))
    return normaliser.state


def sample_episodes(seed):
    rng = np.random.default_rng(seed)
    mean, deviation = [0, 1e3, -5], [1e-4, 1, 1e4]
    return [rng.normal(mean, deviation, (rng.integers(1, 50), 3)) for _ in range(30)]


def test_statistics_match_numpy_over_several_generations():
    generations = [sample_episodes(seed) for seed in range(4)]
    state = fit_normaliser(generations)
    observations = np.concatenate([np.concatenate(episodes) for episodes in generations])
    assert state["count"] == len(observations)
    np.testing.assert_allclose(state["mean"], observations.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(state["scale"], 1 / observations.std(axis=0), rtol=1e-8)


@pytest.mark.parametrize("rank_count", [1, 2, 7])
def test_moments_do_not_depend_on_order_or_split(rank_count):
    episodes, mean = sample_episodes(0), np.zeros(3)
    episodes[3][0, 1] = np.inf
    order = np.random.default_rng(rank_count).permutation(len(episodes))
    parts = [[episodes[i] for i in indices] for indices in np.array_split(order, rank_count)]
    total = sum(compute_moments(part, mean) for part in parts)
    assert np.array_equal(total, compute_moments(episodes, mean))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.integers(-12, 12), st.integers(0, 10), st.sampled_from([0, np.inf, -np.inf, np.nan, 3e38])
)
def test_any_scale_and_offset_is_standardised_despite_outliers(exponent, offset_exponent, outlier):
    deviation, mean = 10.0**exponent, 10.0 ** min(exponent + offset_exponent, 13)
    values = np.random.default_rng(0).normal(mean, deviation, (8, 4, 10, 1))
    if outlier:
        values[:, :, ::3] = outlier
    state = fit_normaliser(values)
    assert abs(state["mean"][0] - mean) < 0.3 * deviation
    assert state["scale"][0] * deviation == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("value", [0.0, 0.1, 12345.678, 5.4e9 / 7])
def test_a_constant_input_is_disabled_until_it_changes(value):
    constant = [[np.full((1000, 1), value)]]
    for generation_count in (1, 2, 3):
        assert fit_normaliser(constant * generation_count)["scale"][0] == 0
    state = fit_normaliser([*constant, [np.full((1000, 1), value + 2)]])
    assert state["scale"][0] == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 0), (np.float64, 1), (np.float32, 0)])
def test_an_input_that_varies_by_rounding_alone_is_disabled(dtype, offset):
    angles = np.random.default_rng(0).uniform(0, 6, (3, 2, 100, 1)).astype(dtype)
    values = np.sin(angles) ** 2 + np.cos(angles) ** 2 - offset
    assert np.ptp(values) > 0
    assert fit_normaliser(values, epsilon=np.finfo(dtype).eps)["scale"][0] == 0


def test_an_input_that_is_constant_or_infinite_stays_enabled():
    assert fit_normaliser([[np.array([[5.0], [np.inf]])]] * 2)["scale"][0] == 1


@pytest.mark.parametrize("episode_return", [np.nan, np.inf, -np.inf])
def test_an_episode_without_a_finite_return_is_excluded(episode_return):
    assert not compute_moments([np.ones((2, 1))], np.zeros(1), episode_return).any()


def test_a_group_shares_one_scale_and_keeps_each_mean():
    observations = np.array([[0, 5, 7, 7], [6, 5, 7, 7]], float)
    normaliser = Normaliser(
        4, weights=[1.0, 2.0, 1.0, 1.0], scale_groups=[slice(0, 2), slice(2, 4)]
    )
    normaliser.update(compute_moments([observations], np.zeros(4)))
    assert normaliser.state["mean"].tolist() == [3, 5, 7, 7]
    assert normaliser.state["scale"] == pytest.approx(np.array([1, 2, 0, 0]) / 4.5**0.5)
