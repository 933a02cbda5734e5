"""Restarts with a growing population, and recovery from generations without a finite fitness."""

import numpy as np
import pytest
from black_boxes import (
    compute_bounded_sphere,
    compute_distance,
    compute_rastrigin,
    compute_scaled_sphere,
)
from numpy.testing import assert_allclose

from mpi_es.arrays import copy_state
from mpi_es.errors import UserError
from mpi_es.strategies.recovery import MAX_INVALID_GENERATIONS
from mpi_es.strategies.restarts import compute_population
from tests.strategies.support import get_state_bytes, run_search

pytestmark = pytest.mark.filterwarnings("error")


def test_restarts_find_the_global_minimum_that_one_run_misses(create_strategy):
    single, restarted = (
        create_strategy("cmaes", np.full(5, 3.0), bounds=(-4, 6), minimize=True, restarts=count)
        for count in (0, 6)
    )
    assert run_search(single, compute_rastrigin, 5000).converged and single.best_fitness > 0.9
    assert run_search(restarted, compute_rastrigin, 5000).converged
    assert restarted.best_fitness < 1e-8
    assert (restarted.state["restarts"], restarted.population) == (6, 64 * single.population)


def test_load_state_continues_bitwise_across_restarts(algo, create_strategy):
    arguments = {"bounds": (-4, 6), "integers": [0], "restarts": 2, "population": 8}
    original, resumed = (create_strategy(algo, 2, **arguments) for _ in range(2))

    def evaluate(x):
        return -np.floor(compute_distance(x) / 20)  # plateaus end a run early

    while not original.state["restarts"] or original.state["generation"] < 3:
        run_search(original, evaluate, 1)
    resumed.load_state(copy_state(original.state))
    for search in (original, resumed):
        assert run_search(search, evaluate, 1000).converged and search.population == 32
    assert get_state_bytes(resumed) == get_state_bytes(original)


def test_restart_without_the_setting_keeps_the_start_and_the_population(algo, create_strategy):
    search = run_search(create_strategy(algo, np.ones(3), seed=5), compute_rastrigin, 3)
    search.restart()
    expected = create_strategy(algo, np.ones(3), seed=5 + 2**32)
    assert np.array_equal(search.ask(), expected.ask())


def test_population_growth_is_limited():
    assert compute_population(10, 10**6) == 5120
    assert compute_population(4 * 10**6, 5) == 8 * 10**6


@pytest.mark.parametrize("algo", ["cmaes", "sep-cmaes"])
def test_a_condition_number_of_1e48_is_solved(algo, create_strategy):
    search = run_search(create_strategy(algo, 5, sigma=1), compute_scaled_sphere, 2500)
    assert compute_scaled_sphere(search.mean) > -1e-12


def test_a_rotated_problem_beyond_the_condition_limit_is_solved(create_strategy):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]

    def evaluate(x):
        return -(((x - 1) @ rotation) ** 2) @ [1, 1e8, 1e16]

    assert run_search(create_strategy("cmaes", 3, sigma=1), evaluate, 3000).best_fitness > -1e-8


def test_reaches_the_corner_of_the_finite_region(algo, create_strategy):
    search = create_strategy(algo, np.ones(10), sigma=0.3)
    # A fixed sigma or step length keeps the search at about that distance from the corner.
    min_fitness = -17 if algo in ("auto", "nes", "ars", "pgpe", "ga") else -11
    assert run_search(search, compute_bounded_sphere, 500).best_fitness > min_fitness


@pytest.mark.parametrize(("start", "sigma"), [(1.0, 1e3), (1.5, 1e-3)])
def test_finds_the_finite_region_if_the_first_generations_miss_it(create_strategy, start, sigma):
    def evaluate(x):
        return np.where(abs(x - 1).max(axis=1) < 0.4, -compute_distance(x), np.nan)

    search = run_search(create_strategy("cmaes", [start, 1], sigma=sigma), evaluate, 200)
    assert_allclose(search.mean, 1, atol=1e-4)


def test_a_transient_failure_leaves_sigma_as_it_was_and_resumes_bitwise(create_strategy):
    search, resumed = (create_strategy("nes", 3, minimize=True) for _ in range(2))
    run_search(search, compute_distance, 2)
    run_search(search, lambda x: np.full(len(x), np.nan), 6)
    assert search.spread < 0.01
    resumed.load_state(copy_state(search.state))
    assert run_search(search, compute_distance, 30).spread == pytest.approx(0.1)
    assert get_state_bytes(run_search(resumed, compute_distance, 30)) == get_state_bytes(search)


def test_persistent_failure_is_an_error(algo, create_strategy):
    search = create_strategy(algo, 3)

    def fail(x):
        return np.resize([np.nan, np.inf, -np.inf], len(x))

    run_search(search, fail, MAX_INVALID_GENERATIONS - 1)
    with pytest.raises(UserError, match=r"NaN or infinite in 20 consecutive.*episodes failed"):
        run_search(search, fail, 1)
