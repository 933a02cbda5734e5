"""Whitened perturbations: the input samples, the whitening matrix and the search that uses it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup
from mpi_es.policies.input_sample import read_products
from mpi_es.policies.normaliser import (
    add_episode_kernel,
    create_moments,
    create_sums,
    normalise_kernel,
)
from mpi_es.search.whitening import compute_whitening_matrix
from mpi_es.strategies import Auto
from mpi_es.strategies.preconditioner import Preconditioner

SETTINGS = {"env": "Pendulum-v1", "preset": "none", "horizon": 20, "restart_after": 0}
SETTINGS |= {"eval_every": 10**9, "eval_episodes": 1, "final_episodes": 1}


def sum_sampled_products(episodes):
    size = episodes.shape[-1]
    moments, zeros, ones = create_moments(size, has_products=True), np.zeros(size), np.ones(size)
    for observations in episodes:
        sums = create_sums(size)
        for observation in observations:
            normalise_kernel(observation, zeros, ones, sums, np.empty(size))
        add_episode_kernel(moments, sums, len(observations), 0.0)
    return read_products(moments, size)


def test_products_are_those_of_one_sample_per_episode():
    episodes = np.random.default_rng(0).normal(size=(5, 1, 3))
    rows = np.column_stack((episodes[:, 0], np.ones(5)))
    np.testing.assert_allclose(sum_sampled_products(episodes), rows.T @ rows, atol=2e-3)


def test_tiny_correlated_inputs_give_a_finite_matrix():
    episodes = np.random.default_rng(0).normal(0, 1e-4, (50, 1, 1)) * [1, 0.9, 1.3]
    assert np.isfinite(compute_whitening_matrix(sum_sampled_products(episodes)[:3, :3], 1e-3)).all()


def test_every_step_is_equally_likely_to_be_sampled():
    step_count, episode_count = 8, 1600
    noise = np.random.default_rng(0).normal(size=(episode_count, step_count, 1))
    one_hot_steps = np.tile(np.eye(step_count), (episode_count, 1, 1))
    counts = sum_sampled_products(np.concatenate((one_hot_steps, noise), axis=2))[-1, :step_count]
    np.testing.assert_allclose(counts, episode_count / step_count, rtol=0.25)


@given(st.integers(0, 99), st.integers(1, 6), st.sampled_from([0.001, 0.03]))
def test_matrix_inverts_the_covariance_and_keeps_the_output_variance(seed, sample_count, damping):
    samples = np.random.default_rng(seed).normal(size=(sample_count, 4)) * [9, 1, 0.1, 0]
    products = samples.T @ samples
    matrix = compute_whitening_matrix(products, damping)
    assert np.trace(matrix.T @ products @ matrix) == pytest.approx(products.trace())
    whitened = matrix.T @ (products / products.trace() + damping * np.eye(4)) @ matrix
    np.testing.assert_allclose(whitened / whitened[0, 0], np.eye(4), atol=1e-9)


def test_members_and_the_update_are_transformed_alike():
    plain, transformed = Auto(np.zeros(9)), Auto(np.zeros(9))
    transformed.preconditioner = Preconditioner(np.array([[2.0, 1], [0, 3]]), 2, 3)
    full_matrix = np.eye(9)
    full_matrix[2:8, 2:8] = np.kron(transformed.preconditioner.matrix, np.eye(3))
    members = plain.ask()[:]
    np.testing.assert_allclose(transformed.ask()[:], members @ full_matrix.T)
    for search in (plain, transformed):
        search.tell(members.sum(axis=1))
    np.testing.assert_allclose(transformed.mean, full_matrix @ plain.mean)


@pytest.mark.parametrize(
    "settings",
    [{}, {"policy": "rnn", "bias": False}, {"normalise": False, "rollout": "gymnasium"}],
    ids=["default", "recurrent", "unnormalised"],
)
def test_whitening_starts_at_its_generation(tmp_path, settings):
    plain, whitened = (
        mpi_es.train(SETTINGS | settings, generations=4, whiten_after=n, out=tmp_path / str(n))
        for n in (0, 2)
    )
    is_equal = (plain.history["fitness"] == whitened.history["fitness"]).all(axis=1)
    assert is_equal.tolist() == [True, True, True, False]  # the third takes the first samples
    assert whitened.arrays("state")["normaliser/count"] == plain.arrays("state")["normaliser/count"]


def test_too_many_inputs_are_rejected_during_setup(monkeypatch):
    monkeypatch.setattr("mpi_es.search.whitening.MAX_INPUT_COUNT", 2)
    with pytest.raises(mpi_es.UserError, match="--whiten-after supports 2 inputs"):
        resolve_setup(parse(SETTINGS | {"whiten_after": 1}))
