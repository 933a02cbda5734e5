"""Equal bounds, and SciPy's forms of `bounds` and `integers`."""

import numpy as np
import pytest
from black_boxes import compute_distance
from numpy.testing import assert_array_equal

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.strategies import CMAES, STRATEGIES
from mpi_es.strategies.space import SearchSpace

pytestmark = pytest.mark.filterwarnings("error")
BOUNDS = np.array([(0, 4), (2, 2), (-3, 3), (-7, -7), (0, np.inf)])
START, FREE_INDICES = np.array([3.0, 2, 0, -7, 2]), [0, 2, 4]


@pytest.mark.parametrize("algo", [*STRATEGIES, "black_boxes:HillClimber"])
@pytest.mark.parametrize(
    ("settings", "free_settings"),
    [
        ({}, {}),
        ({"integers": [1]}, {}),
        ({"integers": [2, 3], "sigma": [1, 9, 2, 9, 3]}, {"integers": [1], "sigma": [1, 2, 3]}),
    ],
)
def test_search_equals_one_without_the_fixed_coordinates(
    algo, create_strategy, settings, free_settings
):
    search = create_strategy(algo, START, bounds=BOUNDS, **settings)
    expected = create_strategy(
        algo, START[FREE_INDICES], bounds=BOUNDS[FREE_INDICES], **free_settings
    )
    for generation in range(6):
        members, free_members = np.asarray(search.ask()), np.asarray(expected.ask())
        assert_array_equal(members[:, FREE_INDICES], free_members)
        assert (members[:, [1, 3]] == [2, -7]).all()
        for strategy in (search, expected):
            strategy.tell(-compute_distance(free_members))
            if generation == 3:
                strategy.restart()
    for name in ("mean", "best_point"):
        point = np.insert(getattr(expected, name), [1, 2], [2, -7])
        assert_array_equal(getattr(search, name), point)
    assert search.spread == expected.spread


def test_resolved_settings_give_the_same_search():
    settings = CMAES.resolve(5, bounds=BOUNDS)
    assert_array_equal(
        CMAES(START, bounds=BOUNDS, **settings).ask(), CMAES(START, bounds=BOUNDS).ask()
    )


def test_command_line_converges_with_a_fixed_coordinate(cli):
    flags = "--objective objectives:sphere --dim 3 --bounds 0:4 2:2 -3:3 --generations 500"
    assert cli(*flags.split(), "--out", "run")[0] == 0
    run = mpi_es.load_run("run")
    assert run.attrs["stop_reason"] == "converged"
    assert run.parameters.tolist() == [pytest.approx(1), 2, pytest.approx(1)]


def test_resume_with_a_fixed_coordinate_equals_an_uninterrupted_run(tmp_path):
    problem = {"objective": "objectives:sphere", "dim": 5, "bounds": BOUNDS, "quiet": True}
    expected = mpi_es.train(problem, generations=6, out=tmp_path / "uninterrupted")
    run = mpi_es.train(problem, generations=3, out=tmp_path / "resumed")
    run = mpi_es.resume(run.path, generations=6)
    assert_array_equal(run.history["fitness"], expected.history["fitness"])


def test_scipy_bounds_are_accepted():
    bounds_type = pytest.importorskip("scipy.optimize").Bounds
    assert parse({"bounds": bounds_type(-1, 1)})["bounds"] == ((-1, 1),)
    assert parse({"bounds": bounds_type([0, 2])})["bounds"] == ((0, np.inf), (2, np.inf))
    search = CMAES(START, bounds=bounds_type(*BOUNDS.T))
    assert_array_equal(search.ask(), CMAES(START, bounds=BOUNDS).ask())


@pytest.mark.parametrize("convert", [list, np.array, lambda mask: list(np.array(mask))])
@pytest.mark.parametrize("mask", [[False, True, True], [False] * 3, [True]])
def test_boolean_mask_selects_the_integer_coordinates(convert, mask):
    space = SearchSpace(3, integers=convert(mask))
    assert_array_equal(space.is_integer, np.broadcast_to(mask, 3))


def test_boolean_mask_survives_a_resume(tmp_path):
    problem = {"objective": "objectives:sphere", "dim": 3, "start": 0.3, "quiet": True}
    mpi_es.train(problem, integers=np.arange(3) == 2, generations=2, out=tmp_path)
    point = mpi_es.resume(tmp_path, generations=4).parameters
    assert (point % 1 == 0).tolist() == [False, False, True]
