"""`eval`: a saved policy on new episodes, and in new conditions."""

import json

import numpy as np
import objectives
import pytest

import mpi_es
from mpi_es.seeds import Stream, draw_episode_seeds
from tests.training.support import PENDULUM, SPHERE, format_flags, run_plain_episodes


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = PENDULUM | {"env_arg": {"reset_noise_scale": 0.05}, "vary": "mass=2:3"}
    return mpi_es.train(settings, out=tmp_path_factory.mktemp("eval"), quiet=True)


@pytest.fixture
def evaluate(cli, run):
    def get_rows(*arguments):
        exit_code, stdout, stderr = cli("eval", run.folder, "--episodes", 6, "--json", *arguments)
        assert exit_code == 0, stderr
        return json.loads(stdout)

    return get_rows


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("overrides", "env", "arguments"),
    [
        ({}, "InvertedPendulum-v5", {"reset_noise_scale": 0.05}),
        ({"seed": 3, "rollout": "gymnasium"}, "InvertedPendulum-v5", {"reset_noise_scale": 0.05}),
        (
            {"env_arg": "frame_skip=1"},
            "InvertedPendulum-v5",
            {"reset_noise_scale": 0.05, "frame_skip": 1},
        ),
        ({"env": "InvertedPendulum-v4"}, "InvertedPendulum-v4", {}),
    ],
)
def test_returns_match_plain_gymnasium(evaluate, run, overrides, env, arguments):
    [row] = evaluate(*format_flags(overrides))
    seeds = draw_episode_seeds(overrides.get("seed", 0), Stream.HELD_OUT, 0, 6)
    returns = run_plain_episodes(run.policy(), env, seeds, **arguments)
    assert (row["task"], row["returns"]) == (env, returns)
    assert row["score"] == pytest.approx(np.mean(returns))
    assert row["standard_error"] == pytest.approx(np.std(returns, ddof=1) / 6**0.5)


def test_vary_changes_the_model_and_nothing_else(evaluate):
    assert evaluate("--vary", "gravity=1:1") == evaluate()
    assert evaluate("--vary", "gravity=5:9")[0]["score"] < evaluate()[0]["score"]


def test_each_environment_has_a_row(evaluate):
    envs = ["InvertedPendulum-v5", "InvertedPendulum-v4"]
    both = evaluate("--env", *envs, "--vary", "gravity=1:9")
    assert [row["task"] for row in both] == envs
    assert both[1:] == evaluate("--env", envs[1], "--vary", "gravity=1:9")


def test_each_run_gets_one_line_and_is_not_modified(cli, run):
    before = run.path.read_bytes()
    first, second = cli("eval", run.folder, run.path)[1].splitlines()
    assert first == second
    assert "over 50 episodes" in first
    assert run.path.read_bytes() == before


def test_different_spaces_are_rejected(cli, run):
    exit_code, _, stderr = cli("eval", run.folder, "--env", "CartPole-v1")
    assert exit_code == 2
    assert "same spaces" in stderr


def test_json_has_null_for_nan(cli, monkeypatch):
    cli(*format_flags(SPHERE), "--generations", 1, "--out", "run")
    monkeypatch.setattr(objectives, "sphere", objectives.nan)
    [row] = json.loads(cli("eval", "run", "--json", "--episodes", 1)[1])
    assert (row["score"], row["returns"]) == (None, [None])


def test_minimized_objective_keeps_its_sign(cli):
    run = mpi_es.train(
        objective="numpy.linalg:norm", dim=3, start=2, minimize=True, generations=2, quiet=True
    )
    [row] = json.loads(cli("eval", run.folder, "--json")[1])
    assert row["score"] == pytest.approx(np.linalg.norm(run.parameters))


def test_truncated_episodes_are_labeled(cli, monkeypatch):
    row = {"run": "run", "task": "Endless-v0", "score": 2.0, "standard_error": np.nan}
    row |= {"mean_steps": 10, "returns": [2.0], "skipped": 0, "ended_early": np.nan}
    row |= {"metrics": {}, "metric_standard_errors": {}, "constraints": [], "feasible": None}
    rows = [row | {"truncated": 1}, row | {"truncated": 0}]
    monkeypatch.setattr("mpi_es.training.scoring.evaluate_runs", lambda paths, overrides: rows)
    truncated, complete = cli("eval", "run")[1].splitlines()
    assert truncated == complete + "; 1 episode truncated at the step limit"
    assert "nan" not in complete
