"""Black-box objectives through `train` and the command line."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpi_es
from mpi_es.errors import UserError

STRICTLY_BOUNDED = {
    "objective": "black_boxes:compute_strictly_bounded",
    "dim": 3,
    "minimize": True,
    "bounds": "0:2",
    "integers": 0,
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_objective_sees_only_feasible_points_in_a_run_and_its_warm_start():
    run = mpi_es.train(STRICTLY_BOUNDED, out="first")
    assert run.attrs["stop_reason"] == "converged" and run.score == pytest.approx(1.16)
    assert_allclose(run.parameters, [1, 2, 0.5], atol=1e-6)
    refined = mpi_es.train(warm_start="first", algo="nes", generations=3)
    assert refined.score == pytest.approx(1.16)
    with pytest.raises(UserError, match=r"start\[1\] is .*outside its bounds 0:1.5"):
        mpi_es.train(warm_start="first", bounds="0:1.5", out="second")


def test_restarts_resume_bitwise_and_end_the_run():
    settings = {"objective": "black_boxes:compute_rastrigin", "dim": 2, "minimize": True}
    settings |= {"bounds": (-4, 6), "restarts": 2}
    expected = mpi_es.train(settings)
    assert expected.attrs["stop_reason"] == "converged"
    assert expected.history["fitness"].shape[1] == 4 * expected.config["population"]
    first_restart = int(np.argmax(expected.history["restarts"]))
    for generation_count in (first_restart, first_restart + 3):
        run = mpi_es.train(settings, generations=generation_count)
        resumed = mpi_es.resume(run.folder, generations=10**6)
        assert_array_equal(resumed.history["fitness"], expected.history["fitness"])


def test_a_vectorized_objective_with_arguments_equals_the_scalar_one(cli):
    flags = "--objective black_boxes:compute_distance --dim 3 --minimize --generations 40"
    flags += " --objective-arg center=[1,2,3] --sigma 2x0.5 2 --bounds -inf:9"
    assert cli(*flags.split(), "--out", "rows")[0] == 0
    assert cli(*flags.split(), "--vectorized", "--out", "blocks")[0] == 0
    rows, blocks = mpi_es.load_run("rows"), mpi_es.load_run("blocks")
    assert_array_equal(blocks.history["fitness"], rows.history["fitness"])
    assert_allclose(blocks.parameters, [1, 2, 3], atol=0.05)


@pytest.mark.mpi
def test_a_vectorized_objective_is_bitwise_equal_on_1_and_3_ranks(cli, program):
    flags = "--objective black_boxes:compute_shape_dependent --dim 3 --vectorized --minimize"
    flags += " --population 2500 --generations 4 --bounds 0:3 --integers 1"
    assert cli(*flags.split(), "--out", "one")[0] == 0
    program(*flags.split(), "--out", "three", ranks=3)
    one, three = mpi_es.load_run("one"), mpi_es.load_run("three")
    assert_array_equal(three.history["fitness"], one.history["fitness"])
    assert three.score == one.score


@pytest.mark.parametrize(
    "value", [np.array([2.0]), np.array([[2]]), [2], np.float32(2), Fraction(2)]
)
def test_any_single_number_is_accepted(value):
    assert mpi_es.train(objective=lambda x: value, dim=2, generations=1).score == 2


@pytest.mark.parametrize(
    ("function", "vectorized", "message"),
    [
        (lambda x: None, False, r"returned None for x of shape \(2,\). Return one number\."),
        (lambda x: x, False, r"returned an array of shape \(2,\)"),
        (lambda x: (1.0, {}), False, r"returned an array of shape \(2,\)"),
        (lambda x: 1j, False, "returned 1j"),
        (lambda x: None, True, "returned None.*one number per row"),
        (lambda x: 1.0, True, "returned 1.0.*one number per row"),
        (lambda x: x, True, r"an array of shape \(\d, 2\)"),
        (lambda x: [None] * len(x), True, r"returned \[None"),
    ],
)
def test_other_return_values_are_rejected(function, vectorized, message):
    with pytest.raises(UserError, match=message):
        mpi_es.train(objective=function, dim=2, vectorized=vectorized, generations=1)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize(
    ("flags", "min_score"),
    [
        ("compute_scaled_sphere --dim 5 --sigma 1 --steps 20000", -1e-12),
        ("compute_bounded_sphere --dim 10 --start 1 --sigma 0.3", -10.01),
        ("return_one_element_array --dim 3", -1e-12),
    ],
)
def test_difficult_objectives_are_solved_by_default(program, tmp_path, ranks, flags, min_score):
    program(*f"--objective black_boxes:{flags} --out run".split(), ranks=ranks)
    assert mpi_es.load_run(tmp_path / "run").score > min_score
