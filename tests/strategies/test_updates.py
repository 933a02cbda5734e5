"""Each update against its formula, computed from the members alone with dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mpi_es.strategies.ranking import Ranking

START = np.array([0.5, -1.0, 2.0, 0.0, 0.25])


def run_generations(search, count=4):
    """Yields the state before each update, the members and their fitnesses, after the update."""
    for _ in range(count):
        previous = {key: value.copy() for key, value in search.state.items()}
        x = np.asarray(search.ask())
        fitness = 3 + np.sin(x).sum(axis=1) - 0.1 * (x**2).sum(axis=1)
        search.tell(fitness)
        yield previous, x, fitness


def compute_centered_ranks(fitness):
    return fitness.argsort().argsort() / (len(fitness) - 1) - 0.5


def test_ties_share_their_ranks_weights():
    ranking = Ranking(np.array([1.0, np.nan, 5.0, 1.0, np.inf, -0.0, 0.0]))
    assert ranking.assign_weights(np.arange(7.0)).tolist() == [1.5, 5.5, 0, 1.5, 5.5, 3.5, 3.5]


def test_raw_fitness_of_nan_is_below_equal_values():
    assert Ranking(np.array([2.0, np.nan, 2.0])).get_raw_fitness().tolist() == [2, 1, 2]


def test_plain_nes(create_strategy):
    plain = {"mirrored": False, "shaping": "raw", "optimizer": "sgd"}
    search = create_strategy("nes", START, population=7, sigma=0.2, learning_rate=0.03, **plain)
    for previous, x, fitness in run_generations(search):
        noise = (x - previous["mean"]) / 0.2
        assert_allclose(search.mean, previous["mean"] + 0.03 / (7 * 0.2) * fitness @ noise)


@pytest.mark.parametrize("mirrored", [False, True])
def test_nes_estimates_the_gradient(create_strategy, mirrored):
    """Smoothing sin with a Gaussian multiplies it by exp(-σ²/2)."""
    plain = {"shaping": "raw", "optimizer": "sgd", "learning_rate": 1}
    search = create_strategy(
        "nes", START, population=200_000, sigma=0.5, mirrored=mirrored, **plain
    )
    search.tell(np.sin(search.ask()).sum(axis=1))
    assert_allclose(search.mean - START, np.exp(-0.125) * np.cos(START), atol=0.025)


def test_nes_with_ranks_adam_and_decay(create_strategy):
    search = create_strategy(
        "nes", START, population=8, sigma=0.2, learning_rate=0.05, weight_decay=0.1
    )
    m = v = 0
    for t, (previous, x, fitness) in enumerate(run_generations(search), 1):
        g = compute_centered_ranks(fitness) @ (x - previous["mean"]) / (8 * 0.2**2)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        step = 0.05 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        assert_allclose(search.mean, 0.995 * previous["mean"] + step)


def test_nes_with_momentum(create_strategy):
    search = create_strategy(
        "nes", START, sigma=0.2, optimizer="sgd", learning_rate=0.05, momentum=0.5
    )
    velocity = 0
    for previous, x, fitness in run_generations(search):
        g = compute_centered_ranks(fitness) @ (x - previous["mean"]) / (len(x) * 0.2**2)
        velocity = 0.5 * velocity + 0.05 * g
        assert_allclose(search.mean, previous["mean"] + velocity)


def test_ars(create_strategy):
    search = create_strategy(
        "ars", START, population=16, elite=3 / 8, sigma=0.2, learning_rate=0.03
    )
    for previous, x, fitness in run_generations(search):
        pairs, directions = fitness.reshape(8, 2), (x[::2] - previous["mean"]) / 0.2
        top_pairs = pairs.max(axis=1).argsort()[-3:]
        step = (
            (pairs[top_pairs, 0] - pairs[top_pairs, 1])
            @ directions[top_pairs]
            / (3 * pairs[top_pairs].std())
        )
        assert_allclose(search.mean, previous["mean"] + 0.03 * step)


def test_ars_keeps_its_mean_when_the_top_pairs_all_tie(create_strategy):
    search = create_strategy("ars", START, population=8, elite=0.75)
    search.ask()
    search.tell([0.1, 0.1, 0.1, 0.1, 0.1, 0.1, -3, 0])
    assert np.array_equal(search.mean, START)


@pytest.mark.parametrize("shaping", ["ranks", "raw"])
def test_pgpe_with_clipup(create_strategy, shaping):
    rates = {"learning_rate": 0.1, "max_speed": 0.15, "sigma_learning_rate": 1.5}
    search = create_strategy("pgpe", START, population=10, sigma=0.5, shaping=shaping, **rates)
    velocity = 0
    for previous, x, fitness in run_generations(search, 8):
        sigma, deltas = previous["sigma"], x[::2] - previous["mean"]
        plus, minus = (
            (compute_centered_ranks(fitness) if shaping == "ranks" else fitness).reshape(5, 2).T
        )
        g = (plus - minus) / 2 @ deltas / 5
        velocity = 0.9 * velocity + 0.1 * g / np.linalg.norm(g)
        velocity *= min(1, 0.15 / np.linalg.norm(velocity))
        assert_allclose(search.mean, previous["mean"] + velocity)
        level = (plus + minus) / 2
        g_sigma = (level - level.mean()) @ ((deltas**2 - sigma**2) / sigma) / 5
        expected = np.clip(sigma + 1.5 * g_sigma, 0.8 * sigma, 1.2 * sigma)
        assert_allclose(search.state["sigma"], expected)


@pytest.mark.parametrize("mirrored", [False, True])
def test_snes(create_strategy, mirrored):
    search = create_strategy("snes", START, population=8, learning_rate=0.7, mirrored=mirrored)
    utilities = np.maximum(0, np.log(5) - np.log(np.arange(1, 9)))
    utilities = utilities / utilities.sum() - 1 / 8
    rate = (3 + np.log(5)) / (5 * np.sqrt(5))
    for previous, x, fitness in run_generations(search):
        z = (x[np.argsort(-fitness)] - previous["mean"]) / previous["sigma"]
        assert_allclose(search.mean, previous["mean"] + 0.7 * previous["sigma"] * (utilities @ z))
        growth = np.exp(rate / 2 * utilities @ (z**2 - 1))
        assert_allclose(search.state["sigma"], previous["sigma"] * growth)


def test_cem_with_decreasing_extra_variance(create_strategy):
    search = create_strategy(
        "cem", START, sigma=10, elite=0.29, extra_variance=5, extra_variance_decay=2
    )
    for extra, (_, x, fitness) in zip([5, 3, 1, 0], run_generations(search), strict=True):
        elites = x[fitness.argsort()[-29:]]
        assert_allclose(search.mean, elites.mean(axis=0))
        assert_allclose(search.state["variance"], elites.var(axis=0) + extra)


def test_full_cem(create_strategy):
    search = create_strategy(
        "cem-full", START, population=35, elite=0.2, extra_variance=0.01, learning_rate=0.6
    )
    weights = np.log(7.5) - np.log(np.arange(1, 8))
    for previous, x, fitness in run_generations(search):
        elites = x[np.argsort(-fitness)[:7]]
        average = np.average(elites, axis=0, weights=weights)
        assert_allclose(search.mean, 0.4 * previous["mean"] + 0.6 * average)
        assert_allclose(search.state["covariance"], np.cov(elites.T, bias=True) + 0.01 * np.eye(5))


@pytest.mark.parametrize("rank", [5, 2])
def test_full_cem_samples_its_covariance(create_strategy, rank):
    root = np.random.default_rng(0).normal(size=(5, rank))
    search = create_strategy("cem-full", START, population=100_000)
    search.state["covariance"][:] = root @ root.T
    assert_allclose(np.cov(np.asarray(search.ask()).T), root @ root.T, atol=0.1)


def test_ga(create_strategy):
    search = create_strategy("ga", START, population=12, elite=0.25, sigma=0.2)
    best = -np.inf
    for previous, x, fitness in run_generations(search, 10):
        assert np.array_equal(x[0], previous["mean"]) and fitness.max() >= best
        assert np.array_equal(search.state["parents"], x[np.argsort(-fitness)[:3]])
        assert np.array_equal(search.mean, x[fitness.argmax()])
        best = fitness.max()


def test_ga_mutates_every_parent_about_equally_often(create_strategy):
    search = create_strategy("ga", 5, population=3000, elite=0.001, sigma=0.2)
    search.state["parents"][:] = [[0], [100], [200]]
    x = np.asarray(search.ask())
    parents = np.rint(x[:, 0] / 100).astype(int)
    assert_allclose(np.bincount(parents), 1000, rtol=0.1)
    assert np.std(x - 100 * parents[:, None]) == pytest.approx(0.2, rel=0.03)


def test_ga_selects_only_parents_of_finite_fitness(create_strategy):
    search = create_strategy("ga", START, population=6, elite=0.5)
    survivor = search.ask()[4]
    search.tell([np.nan, np.nan, np.nan, np.nan, 1.0, np.inf])
    assert (search.state["parents"] == survivor).all()
