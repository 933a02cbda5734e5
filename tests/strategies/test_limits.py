"""Edge cases: after convergence, unbounded functions, extreme sizes and uninformative fitness."""

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("error")
ADAPTIVE_ALGOS = ["snes", "cmaes", "sep-cmaes", "lm-maes"]


def run_and_check(search, function, generations):
    for _ in range(generations):
        search.tell(function(np.asarray(search.ask())))
    assert all(np.isfinite(value).all() for value in search.state.values())
    assert np.isfinite(search.ask()).all() and np.isfinite(search.spread)
    if search.name == "cmaes" and not search.converged:
        np.linalg.cholesky(search.state["covariance"])  # raises unless positive definite
    return search


@pytest.mark.slow
@pytest.mark.parametrize("algo", ADAPTIVE_ALGOS)
@pytest.mark.parametrize(("optimum", "offset"), [(0, 0), (1, 0), (1, 1000)])
def test_state_stays_finite_after_convergence(algo, create_strategy, optimum, offset):
    def compute_sphere(x):
        return offset - ((x - optimum) ** 2).sum(axis=1)

    search = run_and_check(create_strategy(algo, np.full(3, 0.5)), compute_sphere, 20)
    assert not search.converged
    assert run_and_check(search, compute_sphere, 2500).converged
    np.testing.assert_allclose(search.mean, optimum, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cmaes", "sep-cmaes"])
def test_converges_despite_irrelevant_coordinates(algo, create_strategy):
    search = run_and_check(create_strategy(algo, np.ones(3)), lambda x: -np.abs(x[:, 0]), 4000)
    assert search.converged and abs(search.mean[0]) < 1e-6


@pytest.mark.slow
def test_unbounded_linear_function(algo, create_strategy):
    search = run_and_check(create_strategy(algo, 2, population=8), lambda x: x[:, 0], 1500)
    assert search.mean[0] > 5
    assert search.converged or algo not in ADAPTIVE_ALGOS


@pytest.mark.parametrize("algo", ["cem", "cem-full"])
def test_cem_without_extra_variance_ends_as_converged(algo, create_strategy):
    search = create_strategy(algo, 20, extra_variance=0)
    assert run_and_check(search, lambda x: -((x - 1) ** 2).sum(axis=1), 400).converged


@pytest.mark.parametrize("dim", [1, 2])
def test_low_dimensions(algo, create_strategy, dim):
    search = run_and_check(create_strategy(algo, dim), lambda x: -((x - 1) ** 2).sum(axis=1), 200)
    np.testing.assert_allclose(search.mean, 1, atol=0.05)


@pytest.mark.slow
def test_a_thousand_dimensions(algo, create_strategy):
    generations = 5 if algo == "cem-full" else 45  # enough for cmaes to decompose
    search = run_and_check(
        create_strategy(algo, 1000), lambda x: -((x - 1) ** 2).sum(axis=1), generations
    )
    assert search.mean.mean() > 0 and not search.converged
    assert algo != "cmaes" or np.ptp(search.state["axis_lengths"]) > 0


@pytest.mark.parametrize("dim", [2, 10])
def test_large_population_on_random_fitness(algo, create_strategy, dim):
    rng = np.random.default_rng(0)
    search = create_strategy(algo, dim, population=4000)
    spread = search.spread
    run_and_check(search, lambda x: rng.random(len(x)), 40)
    assert 0.1 < search.spread / spread < 10 and not search.converged


def test_a_sparse_reward_does_not_end_the_search(algo, create_strategy):
    """In about one generation of ten, one random member has a nonzero fitness."""
    rng = np.random.default_rng(0)
    search = create_strategy(algo, 10)
    spread = search.spread
    run_and_check(search, lambda x: np.arange(len(x)) == rng.integers(10 * len(x)), 300)
    assert 0.1 < search.spread / spread < 10 and not search.converged
