"""The count of evaluation steps, and the `total-steps` axis."""

import h5py
import numpy as np
import pytest

import mpi_es

SETTINGS = {"dim": 3, "population": 8, "algo": "cem", "quiet": True}


def evaluate_noisy_sphere(x, seed):
    return -np.sum((x - 1) ** 2) + np.random.default_rng(seed).normal(0, 0.5)


@pytest.mark.parametrize("termination", [{"generations": 30}, {"target": -0.5}])
def test_total_steps_equal_the_calls_of_the_objective(tmp_path, termination):
    seeds, call_counts = [], []

    def record_call(x, seed):
        seeds.append(seed)
        return evaluate_noisy_sphere(x, seed)

    class CallCounter(mpi_es.Callback):
        def on_start(self, training):
            seeds.clear()  # discards the calls of the start-up checks
            call_counts.append(0)

        def on_generation(self, record):
            call_counts.append(len(seeds))

    run = mpi_es.train(
        SETTINGS | termination, objective=record_call, callbacks=[CallCounter()], out=tmp_path
    )
    assert run.attrs["stop_reason"] in termination
    expected = np.take(call_counts, run.evaluation["generation"])
    np.testing.assert_array_equal(mpi_es.load_sweep(run).read_curves("total-steps").x, expected)
    score_axes, sigma_axes = mpi_es.plot_runs(run, x="total-steps", panels="sigma").axes
    [dots] = (line for line in score_axes.lines if line.get_marker() == "o")
    assert dots.get_xdata().tolist() == [len(seeds)] and len(seeds) > run.attrs["env_steps"]
    assert sigma_axes.lines[0].get_xdata().tolist() == call_counts[1:]


def test_resume_does_not_change_the_counts(tmp_path):
    settings = SETTINGS | {"objective": "objectives:noisy", "sigma": 0.1}
    expected = mpi_es.train(settings, generations=60, out=tmp_path / "a").history
    mpi_es.train(settings, generations=30, out=tmp_path / "b")
    resumed = mpi_es.resume(tmp_path / "b", generations=60).history
    np.testing.assert_array_equal(resumed["evaluation_steps"], expected["evaluation_steps"])


def test_older_run_has_no_total_steps_even_after_a_resume(cli, copy_run):
    with h5py.File(copy_run("minimized", "old") / "run.h5", "r+") as file:
        file["history/evaluation_steps"].dims[0].detach_scale(file["history/generation"])
        del file["history/evaluation_steps"], file.attrs["final_evaluation_steps"]
    for generations in (4, 5):
        exit_code, _, stderr = cli("plot", "old", "--x", "total-steps")
        assert exit_code == 2 and "did not count evaluation steps" in stderr
        mpi_es.resume("old", generations=generations)
