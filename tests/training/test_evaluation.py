"""The schedule, the selection of the best policy, and claims of the target."""

import itertools
import signal
from pathlib import Path

import h5py
import numpy as np
import objectives
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpi_es
from mpi_es.scores import estimate_mean
from mpi_es.strategies import Strategy
from tests.training.support import CARTPOLE, SHORT, SPHERE, run_plain_episodes

NOISY = SPHERE | {"objective": "objectives:noisy", "quiet": True}
RISK = {"env": "evaluation_inputs:Risk-v0", "normalise": False, "quiet": True}


class AlternatingStrategy(Strategy):
    """On Risk-v0, the mean is safe in generations 0, 5, 10, ... and risky in the others."""

    updates_when_flat = True

    def sample(self, rng):
        return np.tile(self.state["mean"], (self.population, 1))

    def update(self, members, ranking):
        self.state["mean"][:] = 0.5 if (self.state["generation"] + 1) % 5 else -0.5


class SignalAt(mpi_es.Callback):
    def __init__(self, generation):
        self.generation = generation

    def on_generation(self, record):
        if record["generation"] == self.generation:
            signal.raise_signal(signal.SIGUSR1)


@pytest.mark.parametrize("target", [None, 1e9])
@pytest.mark.parametrize("budget", [{"generations": 20}, {"generations": 90}, {"steps": 40_000}])
def test_a_budget_gives_twenty_points_with_errors(train, budget, target):
    run = train(env="CartPole-v1", preset="none", algo="nes", population=8, target=target, **budget)
    evaluation = run.evaluation.read("generation", "standard_error")
    assert run.attrs["generations"] >= 20
    assert len(set(evaluation["generation"])) >= 20
    assert np.isfinite(evaluation["standard_error"]).all()


def test_eval_every_sets_the_interval(train):
    run = train(SPHERE, population=10, generations=30, eval_every=70)
    assert run.evaluation["env_steps"].tolist() == [0, 70, 140, 210, 280, 300]


@pytest.mark.parametrize("target", [None, -4.9])  # just out of reach, which triggers probes
def test_evaluation_takes_a_small_share_of_a_long_run(train, target):
    calls = itertools.count()

    def count_calls(x):
        return -5.0 + 1e-9 * (next(calls) % 2)  # noisy, or the members would be tracked instead

    run = train(SPHERE, objective=count_calls, algo="nes", generations=300, target=target)
    share = next(calls) / run.attrs["env_steps"] - 1
    assert 0.03 < share < (0.22 if target else 0.1)


@pytest.mark.slow
def test_an_overestimated_policy_rarely_replaces_a_reliable_one(train):
    settings = RISK | {"algo": AlternatingStrategy, "generations": 24, "population": 16}
    runs = [train(settings, eval_episodes=2, seed=seed) for seed in range(10)]
    assert all(run.evaluation["mean_return"].max() > 102 for run in runs)  # the safe one earns 100
    assert sum(run.policy()(np.zeros(1))[0] > 0 for run in runs) <= 2


def test_an_interrupted_run_holds_a_recent_policy(train):
    run = train(env="Pendulum-v1", callbacks=[SignalAt(40)])
    assert (run.status, run.attrs["generations"]) == ("stopped", 40)
    assert run.evaluation["generation"][-1] >= 40 / 1.5
    assert run.policy_attrs["generation"] > 10
    assert np.mean(run_plain_episodes(run.policy(), "Pendulum-v1", range(10))) > -1000


def test_an_interrupted_resume_keeps_the_previous_launchs_policy(train):
    first = train(env="Pendulum-v1", generations=40, eval_every=10**9)
    parameters, score = first.parameters, first.score
    assert first.policy_attrs["generation"] == 40
    resumed = mpi_es.resume(first.folder, generations=100, callbacks=[SignalAt(42)])
    assert resumed.status == "stopped"
    assert np.array_equal(resumed.parameters, parameters) and resumed.score == score


def test_an_extension_that_ends_worse_keeps_the_previous_launchs_policy(train):
    settings = RISK | {"algo": AlternatingStrategy, "population": 200, "eval_every": 10**9}
    risky = train(settings, generations=1)
    with h5py.File(risky.path, "r+") as file:
        file["policy/parameters"][:] = 0.5
    first = train(settings, generations=5, warm_start=risky.folder)
    parameters = first.parameters
    extended = mpi_es.resume(first.folder, generations=7)
    assert np.array_equal(extended.parameters, parameters) and parameters[-1] < 0
    assert "remains the result" in extended.attrs["notes"][-1]


@pytest.mark.parametrize(
    "objective", ["objectives:noisy", "evaluation_inputs:noisy_away_from_start"]
)
def test_noise_is_detected_and_an_impossible_target_is_not_reached(train, objective):
    for seed in range(3):
        run = train(NOISY, objective=objective, target=1, generations=150, seed=seed)
        assert run.attrs["stop_reason"] != "target"
        assert run.policy_attrs["episodes"] == 20 and run.score < 1
        assert any("noisy" in note for note in run.attrs["notes"])


@pytest.mark.parametrize("run_count", [5, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("objective", "target"), [("noisy_plateau", 20**-0.5), ("succeed_mostly", 0.8 + 0.4 * 20**-0.5)]
)
def test_a_target_one_standard_error_too_high_is_rarely_claimed(
    train, objective, target, run_count
):
    settings = NOISY | {"objective": f"evaluation_inputs:{objective}", "algo": "nes"}
    settings |= {"population": 64, "target": target, "generations": 60}
    runs = (train(settings, seed=seed) for seed in range(run_count))
    assert sum(run.attrs["stop_reason"] == "target" for run in runs) < run_count / 100


def test_rare_noise_does_not_make_an_outlier_the_result(train):
    run = train(NOISY, objective="evaluation_inputs:add_rare_outliers", sigma=0.5, generations=150)
    assert run.history["best_fitness"][:20].max() > 50
    assert objectives.sphere(run.parameters) > -0.1 and run.policy_attrs["episodes"] == 20


def test_a_noisy_objective_reaches_a_possible_target(train):
    run = train(NOISY, target=-1.5, sigma=0.5, generations=500)
    assert run.attrs["stop_reason"] == "target"
    assert objectives.sphere(run.parameters) > -1.5


def test_a_deterministic_objective_returns_its_best_member_after_two_final_calls(train, capsys):
    run = train(SPHERE, algo="nes", sigma=0.5, learning_rate=1e-6, generations=10)
    assert run.score == run.history["best_fitness"].max() == objectives.sphere(run.parameters)
    assert run.policy_attrs["episodes"] == 2
    [line] = [x for x in capsys.readouterr().out.splitlines() if x.startswith("best point")]
    np.testing.assert_allclose(np.array(line.split()[2:], float), run.parameters, rtol=1e-7)


def test_minimizing_keeps_the_users_sign_everywhere(train):
    def compute_cost(x):
        return 1 - objectives.sphere(x)

    run = train(SPHERE, objective=compute_cost, minimize=True, sigma=0.5, target=1.01)
    assert run.attrs["stop_reason"] == "target"
    assert 1 <= run.score == compute_cost(run.parameters) <= 1.01
    assert np.array_equal(run.history["best_fitness"], run.history["fitness"].min(axis=1))
    assert run.evaluation["mean_return"][0] == 6
    resumed = mpi_es.resume(run.folder, target=1.0001, objective=compute_cost)
    assert 1 <= resumed.score <= 1.0001 and not resumed.attrs["notes"]


def test_an_edited_problem_is_reported_and_its_old_scores_are_dropped(train, tmp_path):
    (tmp_path / "shift.txt").write_text("0")
    run = train(SPHERE, objective="evaluation_inputs:shifted_by_file", sigma=0.5, target=-0.01)
    generations = run.attrs["generations"]
    assert not any("changed" in note for note in mpi_es.resume(run.folder).attrs["notes"])
    (tmp_path / "shift.txt").write_text("3")
    resumed = mpi_es.resume(run.folder)
    assert any("has changed" in note for note in resumed.attrs["notes"])
    assert resumed.attrs["generations"] > generations and resumed.score >= -0.01
    np.testing.assert_allclose(resumed.parameters, 4, atol=0.1)


def test_an_edited_model_file_is_reported(train, tmp_path):
    from examples import crawler

    model = tmp_path / "model.xml"
    text = Path(crawler.__file__).with_suffix(".xml").read_text()
    model.write_text(text)
    arguments = {"xml_file": str(model), "max_episode_steps": 20}
    run = train(SHORT, env="examples.crawler:Crawler-v0", env_arg=arguments)
    model.write_text(text.replace("<worldbody>", '<option gravity="0 0 -3"/><worldbody>'))
    assert any("has changed" in note for note in mpi_es.resume(run.folder).attrs["notes"])


def test_an_environment_without_a_step_limit_is_scored_on_whole_episodes(train):
    settings = {"env": "evaluation_inputs:LateCost-v0", "eval_episodes": 1, "final_episodes": 1}
    run = train(SHORT | settings, population=4, generations=4, eval_every=10**9)
    assert [run.score] == pytest.approx(run_plain_episodes(run.policy(), "LateCost-v0", [0]))
    assert np.diff(run.history["env_steps"], prepend=0).tolist() == [4000, 6000, 6000, 6000]
    assert run.score > 0


def test_an_endless_episode_is_labelled_truncated(train, capsys):
    settings = {"env": "evaluation_inputs:LateCost-v0", "env_arg": {"length": -1}}
    run = train(SHORT | settings, population=2, generations=1, eval_episodes=1, final_episodes=1)
    assert run.policy_attrs["truncated"] == 1 and run.evaluation["truncated"].all()
    assert "1 truncated at 8,000 steps" in capsys.readouterr().out


def test_a_time_limit_leaves_a_score_from_the_episodes_that_finished(train, monkeypatch):
    monkeypatch.setattr("mpi_es.training.trainer.GRACE_SECONDS", 0.5)
    train(CARTPOLE)  # compiles
    run = train(CARTPOLE, generations=None, time_limit=1, final_episodes=10**6, rollout="gymnasium")
    assert run.attrs["stop_reason"] == "time-limit"
    assert run.policy_attrs["fresh"] and 2 <= run.policy_attrs["episodes"] < 10**6
    assert "cancelled the final score" in run.attrs["notes"][-1]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=2, max_size=20))
def test_an_estimate_ignores_skipped_episodes(values):
    valid = [x for x in values if not np.isnan(x)]
    estimate = estimate_mean(np.array(values))
    assert estimate.episode_count == len(valid)
    if len(valid) > 1:
        assert estimate.mean == pytest.approx(np.mean(valid), abs=1e-6)
        assert estimate.variance == pytest.approx(np.var(valid, ddof=1), abs=1e-3)
        assert estimate.variance == 0 or len(set(valid)) > 1


def test_a_target_is_not_claimed_from_the_few_episodes_that_did_not_raise(train):
    def raise_mostly(x, seed):
        if seed % 3:
            raise RuntimeError("no result")
        return 1.0 + seed % 2

    settings = NOISY | {"objective": raise_mostly, "episodes": 1, "common_seeds": False}
    run = train(settings, population=32, on_error="skip", target=0.5, generations=30)
    assert run.attrs["stop_reason"] == "generations"
    assert any("of the final score's 20 episodes raised" in note for note in run.attrs["notes"])


def test_an_infeasible_mean_does_not_hide_feasible_members(train):
    def exclude_origin(x):
        return -norm if (norm := np.linalg.norm(x)) > 1 else np.nan

    run = train(SPHERE, objective=exclude_origin, algo="cem", sigma=1, generations=30)
    assert run.score == exclude_origin(run.parameters) > -1.01
