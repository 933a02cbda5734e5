"""The tables, the budgets and the baselines' policy format of the individual benchmarks."""

import itertools
import json
import math
import statistics
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import mpi_es
from benchmarks.baselines.__main__ import train_to_target
from benchmarks.baselines.policy import DensePolicy, Progress, load_policy, save_policy
from benchmarks.harness.modeled_runs import LayoutRecorder, model_training
from benchmarks.suite import scaling_model, score_against_time, time_to_target
from mpi_es.distributed.round_model import JobLayout


def create_runs(method, successes=(), timeouts=(), failures=()):
    outcomes = {"success": successes, "timeout": timeouts, "failure": failures}
    return [
        {"task": "Hopper-v5", "method": method, "outcome": outcome, "seconds": seconds}
        for outcome, times in outcomes.items()
        for seconds in times
    ]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"successes": [1] * 5 + [3], "timeouts": [60] * 4}, (2, 2)),
        ({"successes": [10] * 5, "timeouts": [60] * 5}, (35, math.inf)),
        ({"successes": [10] * 5, "failures": [1] * 5}, (math.inf, math.inf)),
        ({"successes": [10, 30], "timeouts": [20]}, (20, 30)),
    ],
)
def test_the_median_of_censored_times_is_bounded(times, expected):
    assert time_to_target.compute_median_bounds(create_runs("mpi_es", **times)) == expected


def test_the_bounds_contain_the_uncensored_median():
    rng = np.random.default_rng(0)
    for _ in range(200):
        times, timeout = rng.uniform(1, 100, 6), rng.uniform(5, 100)
        runs = create_runs("mpi_es", times[times < timeout], [timeout] * sum(times >= timeout))
        lower, upper = time_to_target.compute_median_bounds(runs)
        assert lower <= statistics.median(times) <= upper


def test_a_timeout_gives_a_lower_bound_that_is_rounded_down():
    rows = create_runs("mpi_es", [6.001]) + create_runs("sb3_ars", [1], timeouts=[60, 60])
    assert time_to_target.format_table(rows).endswith("| 1 of 3 | ≥ 60 | ≥ 9.9 |")


@pytest.mark.parametrize("outcome", ["failures", "timeouts"])
def test_there_is_no_ratio_without_a_finite_median_of_mpi_es(outcome):
    rows = create_runs("mpi_es", **{outcome: [5]}) + create_runs("sb3_ars", failures=[60])
    assert time_to_target.format_table(rows).endswith("| 0 of 1 | ∞ |  |")


def test_the_score_table_has_the_medians_of_the_largest_budget():
    rows = [
        {"task": "Hopper-v5", "method": "mpi_es", "budget": budget, "score": score}
        | {"terminated_fraction": score / 100}
        for budget, score in ((600, 90), (75, 99), (600, 20), (600, 10))
    ]
    expected = "| Hopper-v5 | mpi_es | 10 | 20 (10; 20; 90) | 20% |"
    assert score_against_time.format_table(rows).splitlines()[2:] == [expected]


def test_an_extended_run_is_charged_for_an_interrupted_launch(tmp_path):
    assert score_against_time.get_spent_seconds(tmp_path) == 0
    run = mpi_es.train(objective="math:fsum", dim=2, generations=1, out=tmp_path, quiet=True)
    wall_seconds = float(run.attrs["wall_seconds"])
    assert score_against_time.get_spent_seconds(tmp_path) == wall_seconds
    for interrupted_seconds in (0, 7):
        (tmp_path / "times.json").write_text(json.dumps([590, wall_seconds - interrupted_seconds]))
        expected = pytest.approx(590 + interrupted_seconds)
        assert score_against_time.get_spent_seconds(tmp_path) == expected
    with pytest.raises(SystemExit, match="has exceeded the budget of 500 s"):
        score_against_time.extend_run({"budget": 500}, tmp_path)


def test_the_scaling_table_has_the_error_of_both_predictions():
    row = {"hosts": 4, "ranks": 64, "measured_seconds": 20, "modeled_seconds": 19}
    row |= {"one_rank_seconds": 400, "one_rank_modeled_seconds": 404}
    assert scaling_model.format_table([row]).endswith("| 4 | 64 | 20 | 19 | -5.0% | +1.0% |")


def test_a_benchmark_can_model_any_layout(tmp_path):
    recorder = LayoutRecorder([JobLayout(8, 2), JobLayout(8, 2, latency_seconds=10)])
    settings = {"objective": "math:fsum", "dim": 2, "generations": 1, "quiet": True}
    run = mpi_es.train(settings, callbacks=recorder, out=tmp_path)
    fast, slow = recorder.modeled_seconds
    assert slow > fast + 70 and len(run.attrs["modeled_seconds"]) == 6


@pytest.mark.slow
def test_a_run_for_many_ranks_is_modeled_on_one(tmp_path):
    values = model_training("--env Pendulum-v1 --generations 3", 256, tmp_path)
    assert mpi_es.load_run(tmp_path / "run").config["population"] * 8 >= 256
    assert 0 < values["seconds"] < values["cpu_seconds"] and 0 < values["utilization"] <= 1


@pytest.mark.parametrize(
    ("action_space", "expected"), [(Box(-1, 1, (2,)), [np.tanh(2.5), -1]), (Discrete(2), 0)]
)
def test_a_saved_baseline_policy_keeps_its_actions(tmp_path, action_space, expected):
    layers = [(np.array([[3.0]]), 1.0), (np.array([[1.0], [-2.0]]), 0.0)]
    save_policy(DensePolicy(layers, mean=1.0, std=2.0), tmp_path)
    env = SimpleNamespace(observation_space=Box(-9, 9, (1,)), action_space=action_space)
    assert load_policy(tmp_path).compute_action(env, np.array([2.0])) == pytest.approx(expected)


def test_a_baseline_stops_only_at_a_confirmed_target():
    def evaluate(policy, episode_count):
        assert policy != "far from the target"
        return [0 if policy == "lucky" and episode_count == 16 else 100] * episode_count

    first_updates = [Progress("far from the target", 89, evaluate), Progress("lucky", 95, evaluate)]
    updates = itertools.chain(first_updates, itertools.repeat(Progress("good", 95, evaluate)))
    assert train_to_target(updates, 100, 4, 16) == "good"
