"""When a run ends, and what it does with fitness that is not a number."""

import numpy as np
import pytest

import mpi_es
from tests.training.support import CARTPOLE, SPHERE, assert_bitwise_equal


def test_stops_on_generations(train):
    run = train(SPHERE, generations=7, steps=10**6)
    assert (run.status, run.attrs["stop_reason"]) == ("finished", "generations")
    assert run.history["generation"].tolist() == list(range(1, 8))


def test_stops_in_the_generation_that_exhausts_the_step_budget(train):
    run = train(CARTPOLE, algo="nes", generations=1000, steps=2000)
    steps = run.history["env_steps"]
    assert run.attrs["stop_reason"] == "steps"
    assert steps[-2] < 2000 <= steps[-1] == run.history["fitness"].sum()


def test_stops_on_a_confirmed_target(train):
    run = train(CARTPOLE, generations=500, target=200, eval_episodes=3, confirm_episodes=9)
    assert run.attrs["stop_reason"] == "target"
    assert run.evaluation["episodes"][-1] >= 2 + 9  # a probe has half of eval_episodes
    assert run.evaluation["mean_return"][-1] - run.evaluation["standard_error"][-1] >= 200


def test_a_high_sample_does_not_meet_the_target(train):
    noisy = SPHERE | {"objective": "objectives:noisy", "start": 1, "algo": "nes", "population": 8}
    run = train(noisy, target=0.7, confirm_episodes=64, generations=300)  # the true maximum is 0
    assert run.evaluation["episodes"].max() > 1
    assert run.attrs["stop_reason"] == "generations"


def test_a_converged_run_stops_and_cannot_be_extended(train, capsys):
    run = train(SPHERE, generations=10**5)
    assert run.attrs["stop_reason"] == "converged"
    np.testing.assert_allclose(run.parameters, 1, atol=1e-6)
    again = mpi_es.resume(run.folder, generations=10**6)
    assert again.attrs["generations"] == run.attrs["generations"]
    assert "this run has converged" in capsys.readouterr().out


def test_nan_members_are_counted_and_reported_once(train, capsys):
    run = train(SPHERE, objective="objectives:patchy", generations=60)
    invalid = run.history["invalid"]
    assert invalid.sum() > 1
    assert invalid.tolist() == np.isnan(run.history["fitness"]).sum(axis=1).tolist()
    assert np.isfinite(run.history["mean_fitness"]).all()
    assert run.score > -0.1
    assert capsys.readouterr().out.count("NaN or infinite") == 1


def test_persistently_invalid_fitness_fails_with_the_cause(train):
    with pytest.raises(mpi_es.UserError, match="NaN"):
        train(SPHERE, objective="objectives:nan", out="run")
    run = mpi_es.load_run("run")
    assert run.status == "failed"
    assert "NaN" in run.attrs["stop_reason"]


def test_flat_fitness_moves_nothing(train):
    run = train(SPHERE, objective="objectives:flat", algo="nes", start=2, generations=20)
    assert run.array("state/mean").tolist() == [2] * 5


def test_seed_zero_repeats_and_differs_from_seed_one(train):
    first, second, other = (train(CARTPOLE, seed=seed) for seed in (0, 0, 1))
    assert first.folder != second.folder
    assert_bitwise_equal(first, second)
    assert not np.array_equal(first.array("state/mean"), other.array("state/mean"))


def test_a_time_limit_that_fits_no_generation_says_so_and_gives_no_score(train, capsys):
    run = train(SPHERE, time_limit=1e-6)
    for launch in (run, mpi_es.resume(run.folder)):
        assert (launch.attrs["generations"], launch.policy_attrs["episodes"]) == (0, 0)
    output = capsys.readouterr().out
    assert output.count("no generation fits in --time-limit") == 2 and "final score" not in output
    assert output.count("--time-limit LONGER_TIME") == 2
