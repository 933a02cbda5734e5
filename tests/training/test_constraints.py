"""Constraints shape the search, and decide the saved policy and the target."""

import numpy as np
import pytest
from constrained_problems import Throttle

import mpi_es
from mpi_es.errors import UserError
from tests.training.support import ALL_STRATEGIES, assert_bitwise_equal, format_flags

THROTTLE = {"env": "constrained_problems:Throttle", "constraints": "energy<=1", "quiet": True}
NOISY = THROTTLE | {"env_arg": {"noise": 0.2}, "algo": "cmaes"}
HALFSPACE = {"objective": "constrained_problems:project_on_halfspace", "dim": 2, "minimize": True}
HALFSPACE |= {"constraints": "total>=2", "quiet": True}


def get_speed(run):
    return float(run.policy()(np.zeros(1))[0])


@pytest.mark.parametrize("algo", ALL_STRATEGIES)
def test_every_strategy_saves_a_feasible_policy_near_the_optimum(train, algo):
    run = train(THROTTLE, algo=algo, population=16, generations=200, eval_every=128)
    assert 0.95 * 0.5 < get_speed(run) <= 0.5
    assert run.feasible and run.metrics["energy"] == pytest.approx(4 * get_speed(run) ** 2)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_units_of_a_metric_do_not_matter(train, monkeypatch, factor):
    monkeypatch.setattr(Throttle, "energy_factor", factor)
    run = train(THROTTLE, constraints=f"energy<={factor}", algo="cmaes", generations=150)
    assert 0.495 < get_speed(run) <= 0.5


def test_a_noisy_limit_holds_in_expectation(train):
    run = train(NOISY, generations=250)
    assert 0.43 < get_speed(run) <= 0.5 and run.feasible


def test_a_few_episodes_without_a_rare_event_do_not_verify_a_policy(train):
    settings = {"env_arg": {"noise": 0.01, "crash_probability": 0.2}, "algo": "cmaes"}
    run = train(THROTTLE, constraints="crashes<=0.1", generations=150, **settings)
    assert run.evaluation["mean_return"].max() > 3 and get_speed(run) <= 0.5


def test_an_objective_converges_to_its_constrained_optimum(train):
    run = train(HALFSPACE)
    assert run.feasible and run.parameters.sum() >= 2 and run.score == pytest.approx(2, abs=1e-8)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [("x>=1.5", [1.5, 1.5]), ("x[1]>=3,total<=100", [0, 3]), ("total>=2,x[0]<=0.5", [0.5, 1.5])],
)
def test_a_limit_applies_to_a_whole_vector_or_to_one_entry(train, constraints, expected):
    run = train(HALFSPACE, constraints=constraints, generations=300)
    assert run.feasible
    np.testing.assert_allclose(run.parameters, expected, atol=1e-3)


def test_a_changing_penalty_does_not_cause_early_restarts(train):
    assert train(HALFSPACE, restarts=1).score == pytest.approx(2, abs=1e-8)


def test_noise_in_only_a_metric_is_detected(train):
    run = train(HALFSPACE, objective_arg={"noise": 0.2}, generations=300)
    assert run.feasible and 2 <= run.parameters.sum() < 2.15


def test_an_infeasible_problem_keeps_the_least_violation_and_says_so(train, capsys):
    run = train(THROTTLE, constraints="energy<=-1", algo="cmaes", generations=60, quiet=False)
    assert run.feasible is False and abs(get_speed(run)) < 0.01
    output = capsys.readouterr().out
    assert "no feasible policy was found" in output and "with a limit of -1" in output
    assert "infeasible: the held-out episodes do not meet energy<=-1" in output


def test_only_a_feasible_policy_reaches_the_target(train):
    reachable = train(NOISY, target=1.5, generations=200)
    assert reachable.attrs["stop_reason"] == "target" and reachable.feasible
    assert get_speed(reachable) <= 0.5
    unreachable = train(NOISY, target=2.1, generations=60)
    assert unreachable.evaluation["mean_return"].max() > 2.1
    assert unreachable.attrs["stop_reason"] == "generations"
    assert train(HALFSPACE, target=1.9, generations=60).attrs["stop_reason"] == "generations"


def test_a_worst_case_limit_holds_in_every_environment(train, register):
    costly = type("Costly", (Throttle,), {"energy_factor": 4.0})
    env = [register("Cheap-v0", Throttle), register("Costly-v0", costly)]
    settings = {"env": env, "algo": "cmaes", "generations": 100}
    assert 0.24 < get_speed(train(THROTTLE, aggregate="worst", **settings)) <= 0.25
    assert 0.3 < get_speed(train(THROTTLE, **settings)) <= 0.1**0.5


@pytest.mark.parametrize("settings", [NOISY | {"algo": "auto"}, HALFSPACE])
def test_a_resumed_run_is_bitwise_equal(train, settings):
    train(settings, generations=17, out="parts")
    resumed = mpi_es.resume("parts", generations=40)
    whole = train(settings, generations=40)
    assert_bitwise_equal(resumed, whole)
    np.testing.assert_equal(resumed.policy_attrs, whole.policy_attrs)


@pytest.mark.mpi
def test_three_ranks_give_bitwise_equal_metrics(train, program, tmp_path):
    flags = {"env": THROTTLE["env"], "constraints": "energy<=1", "metrics": "energy:max,energy"}
    flags |= {"env_arg": "noise=0.2", "population": 16, "generations": 30}
    program(*format_flags(flags), "--out", "three", ranks=3)
    single, three = train(flags, quiet=True), mpi_es.load_run(tmp_path / "three")
    assert_bitwise_equal(three, single)
    assert three.metrics == single.metrics and "energy:max" in single.metrics


def test_a_resume_notices_a_changed_metric(train, monkeypatch):
    train(THROTTLE, algo="cmaes", generations=30, out="run")
    monkeypatch.setattr(Throttle, "energy_factor", 4.0)
    run = mpi_es.resume("run", generations=150)
    assert "the problem has changed" in str(run.attrs["notes"])
    assert run.feasible and get_speed(run) <= 0.25


def test_a_warm_start_keeps_the_constraints(train):
    source = train(THROTTLE, algo="cmaes", generations=2)
    run = train(warm_start=source.folder, generations=1, quiet=True)
    assert run.config["constraints"] == ["energy<=1"] and run.config["horizon"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"constraints": "enrgy<=1"}, r"no metric 'enrgy'. Names seen: energy, a/b_%\$, crashes"),
        ({"metrics": "energy:max,energy:mean"}, "the constraint on energy is ambiguous"),
        ({"metrics": "energy:min"}, r"--metrics takes NAME or NAME:sum\|mean\|last\|max"),
    ],
)
def test_a_bad_name_is_rejected_before_training(train, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        train(THROTTLE, out="run", **settings)
    assert not (tmp_path / "run").exists()
