"""Bounds, integers, a per-coordinate sigma, minimization and the best point."""

from functools import partial

import numpy as np
import pytest
from black_boxes import compute_distance
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mpi_es.errors import UserError
from mpi_es.strategies import CMAES, STRATEGIES
from mpi_es.strategies.box import BoxTransform
from mpi_es.strategies.corrections import compute_centerings, compute_reflections
from mpi_es.strategies.space import SearchSpace
from tests.strategies.support import run_search

pytestmark = pytest.mark.filterwarnings("error")
SEEDED = settings(derandomize=True, deadline=None, max_examples=100)
MAGNITUDES = st.floats(-1e9, 1e9)
WIDTHS = st.floats(1e-3, 1e9) | st.just(np.inf)


@pytest.fixture(params=[*STRATEGIES, "black_boxes:HillClimber"])
def algo(request):
    return request.param


@SEEDED
@given(MAGNITUDES, WIDTHS, WIDTHS, st.floats(1e-6, 1e6), st.booleans(), st.floats())
def test_any_point_decodes_into_the_bounds_and_round_trips(
    center, below, above, sigma, is_integer, x
):
    low, high = center - below - is_integer, center + above
    box = BoxTransform(SearchSpace(1, (low, high), [0] * is_integer), sigma)
    points = box.decode(np.array([[x], [low], [center], [high]]).clip(-1e50, 1e50))
    assert ((low <= points) & (points <= high)).all()
    point = points[np.isfinite(points[:, 0])][0]
    assert not is_integer or point[0].is_integer()
    assert_allclose(box.decode(box.encode(point)[None])[0], point, rtol=1e-12, atol=1e-5)


@SEEDED
@given(st.integers(0, 2**32))
def test_corrections_do_not_change_the_decoded_points(seed):
    box = BoxTransform(SearchSpace(4, ["0:3", "-1:", "0:1", ":2"], [0, 1]), 0.5)
    points = np.random.default_rng(seed).normal(1, 3, (6, 4))
    corrected = points + compute_reflections(points, box.limits)
    corrected += compute_centerings(points, points.mean(axis=0), box.limits)
    assert (abs(corrected[:, 2] - 0.5) <= 0.55).all()
    assert_allclose(box.decode(corrected), box.decode(points), atol=1e-12)


def test_finds_a_constrained_minimum_from_feasible_points_only(algo, create_strategy):
    low, high = np.array([[0, 0, -np.inf, -3, 0], [1, 1, -0.5, 7.5, 1]])
    center, expected = np.array([2, 0.3, 0, 4.4, 9]), [1, 0.3, -0.5, 4, 1]
    bounds = np.column_stack((low, high))
    search = create_strategy(
        algo, [0.5, 0.5, -1, 0, 0], bounds=bounds, integers=[3, 4], minimize=True
    )

    def evaluate(members):
        points = np.vstack((members, search.mean))
        assert ((low <= points) & (points <= high)).all() and not (points[:, 3:] % 1).any()
        return compute_distance(members, center)

    run_search(search, evaluate, 120)
    assert_allclose(search.best_point, expected, atol=0.06)
    assert search.best_fitness == compute_distance(search.best_point, center)


def test_leaves_a_start_in_a_corner(algo, create_strategy):
    search = create_strategy(algo, [0, 0, 0], bounds=(0, 2), minimize=True)
    assert_allclose(search.mean, 0, atol=1e-12)
    assert_allclose(run_search(search, compute_distance, 150).best_point, 1, atol=0.1)


def test_sigma_applies_per_coordinate(algo, create_strategy):
    sigma, start = np.array([1e-4, 1, 300]), np.array([5.0, -2, 40])
    search = create_strategy(algo, start, sigma=sigma, population=2000)
    assert_allclose(search.mean, start)
    assert_allclose(np.std(search.ask() - start, axis=0), sigma, rtol=0.1)
    assert search.spread == pytest.approx(np.sqrt(np.mean(sigma**2)))


def test_minimizing_equals_maximizing_the_negation(algo, create_strategy):
    minimizer = run_search(create_strategy(algo, 3, minimize=True), compute_distance, 5)
    maximizer = run_search(create_strategy(algo, 3), lambda x: -compute_distance(x), 5)
    assert_array_equal(minimizer.mean, maximizer.mean)
    assert minimizer.best_fitness == -maximizer.best_fitness > 0


@pytest.mark.parametrize("algo", ["cmaes", "sep-cmaes", "snes", "lm-maes"])
def test_integers_do_not_freeze_when_sigma_starts_small(algo, create_strategy):
    search = create_strategy(algo, 4, integers=[0, 1], sigma=1e-3, minimize=True)
    run_search(search, partial(compute_distance, center=np.array([3, -2, 0, 0])), 400)
    assert_allclose(search.best_point, [3, -2, 0, 0], atol=1e-2)


@pytest.mark.parametrize("algo", ["cmaes", "sep-cmaes", "snes"])
@pytest.mark.parametrize("integers", [[], [0], [0, 1, 2]])
def test_converges_to_an_optimum_on_the_bounds(algo, create_strategy, integers):
    search = create_strategy(algo, [4, 4, 4], bounds=(0, 9), integers=integers)
    assert run_search(search, lambda x: x @ [1, -1, 1], 1500).converged
    assert_allclose(search.best_point, [9, 0, 9], atol=1e-9)


def test_many_integers_converge_although_some_member_always_mutates(create_strategy):
    search = create_strategy("snes", 30, bounds=(-9, 9), integers=range(25), minimize=True)
    assert run_search(search, partial(compute_distance, center=1.3), 1000).converged
    assert search.best_fitness == pytest.approx(25 * 0.3**2)


def test_noise_does_not_end_an_integer_search(create_strategy):
    search, rng = create_strategy("nes", 2, integers=[0, 1]), np.random.default_rng(0)
    assert not run_search(search, lambda x: rng.random(len(x)), 400).converged


def test_cmaes_keeps_its_mean_out_of_the_mirror_images_of_the_box(create_strategy):
    search, rng = create_strategy("cmaes", 5, bounds=(-1, 1)), np.random.default_rng(0)
    for _ in range(100):
        state = run_search(search, lambda x: rng.random(len(x)), 1).state
        assert abs(state["frame/offset"] + state["frame/scales"] * state["mean"]).max() < 1.3


def test_defaults_follow_the_bounds():
    bounds = [(0, 8), (10, None), (None, None), (-0.5, 3.5), (None, -1e3)]
    assert SearchSpace(5, bounds, [3]).get_default_start().tolist() == [4, 11, 0, 2, -1001]
    assert CMAES.resolve(5, bounds=bounds, integers=[3])["sigma"] == (2, 0.1, 0.1, 1, 0.1)
    assert CMAES.resolve(5, bounds=(-5, 5))["sigma"] == 2.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": (1, 2)}, r"start\[0\] is 0.0, outside its bounds 1:2"),
        ({"bounds": (1, -1)}, "LOW below HIGH"),
        ({"bounds": ([0, 0, 0], [1, 1, 1])}, r"\(low, high\) pairs"),
        ({"bounds": [(0, 1), (0, 1)]}, "bounds has 2 entries, and dim is 3"),
        ({"sigma": [1, 2]}, "sigma has 2 entries, and dim is 3"),
        ({"integers": [3]}, "index 3, and dim is 3"),
        ({"integers": [True, False]}, "mask of integers has 2 entries, and dim is 3"),
        ({"integers": [True, 2]}, "integers takes an integer"),
        ({"bounds": (0, 0)}, "fixes every coordinate"),
        ({"bounds": ["0:1", "2:2", "0:1"]}, r"start\[1\] is 0.0, outside its bounds 2:2"),
        ({"bounds": ["0:1", "0.5:0.5", "0:1"], "integers": [1]}, "0.5:0.5 contain no integer"),
        ({"integers": [1], "bounds": (0.2, 0.8)}, "0.2:0.8 contain no integer"),
    ],
)
def test_contradictory_arguments_are_rejected(arguments, message):
    with pytest.raises(UserError, match=message):
        CMAES(np.zeros(3), **arguments)
