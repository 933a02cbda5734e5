import h5py
import numpy as np
import pytest

from mpi_es import UserError, load_run, load_sweep


def test_curves_share_an_axis_and_keep_their_reported_scores(get_trained_run):
    sweep = load_sweep(get_trained_run("sphere"), str(get_trained_run("minimized")))
    curves = sweep.read_curves()
    assert curves.scores.shape == (2, len(curves.x)) and (np.diff(curves.x) > 0).all()
    for run, scores in zip(sweep, curves.scores, strict=True):
        x, expected = run.evaluation.read("env_steps", "mean_return").values()
        np.testing.assert_array_equal(scores[np.searchsorted(curves.x, x)], expected)
    assert sweep.read_curves(grid=[1e9]).scores[:, 0].tolist() == [run.score for run in sweep]
    assert list(curves.groups.values()) == [[0], [1]]
    assert list(curves.groups)[1].startswith("numpy.linalg:norm")


def test_grid_is_interpolated_and_is_nan_without_data(copy_run, tmp_path):
    for name, algo in (("a", "nes"), ("b", "ga"), ("c", "nes")):
        directory = copy_run("cartpole", f"runs/{name}", algo=algo)
    with h5py.File(directory / "run.h5", "r+") as file:
        file["evaluation/mean_return"][:] = np.nan
    sweep = load_sweep(tmp_path / "runs")
    generations, returns = sweep.runs[0].evaluation.read("generation", "mean_return").values()
    curves = sweep.read_curves("generation", grid=np.array([-1, generations[1] / 2]))
    expected = [np.nan, returns[:2].mean()]
    np.testing.assert_allclose(curves.scores, [expected, expected, [np.nan, np.nan]])
    assert curves.groups == {"nes": [0, 2], "ga": [1]}


def test_loaded_runs_are_reused_and_counted_once(copy_run):
    run = load_run(copy_run("sphere", "a"))
    assert load_sweep((x for x in [run]), run.folder).runs == [run]


def test_unreadable_run_gives_a_warning_unless_it_is_the_only_one(copy_run, tmp_path):
    copy_run("sphere", "runs/good")
    (copy_run("sphere", "runs/bad") / "run.h5").write_bytes(b"")
    with pytest.warns(UserWarning, match="bad/run.h5 is damaged"):
        assert len(load_sweep(tmp_path / "runs")) == 1
    with pytest.raises(UserError, match="is damaged"):
        load_sweep(tmp_path / "runs/bad")
    with pytest.raises(UserError, match="no run was given"):
        load_sweep(tmp_path.glob("missing*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"x": "step"}, "Did you mean 'steps'"), ({"grid": 9}, "grid"), ({"grid": ["a"]}, "grid")],
)
def test_invalid_curve_options_are_rejected(get_trained_run, options, message):
    with pytest.raises(UserError, match=message):
        load_sweep(get_trained_run("sphere")).read_curves(**options)
