"""Evaluation takes a bounded multiple of the search's steps."""

import numpy as np
import pytest
from stateful_environments import Endless

import mpi_es
from mpi_es.policies.network_block import NetworkBlock
from tests.training.support import SHORT, assert_bitwise_equal, run_plain_episodes
from tests.training.test_reported_scores import get_final_seeds

ENDLESS = {"env": Endless, "algo": "nes", "population": 8, "quiet": True}
WIDE = SHORT | {"env": "Pendulum-v1", "hidden": (720, 720), "env_arg": {"max_episode_steps": 10}}


def test_endless_episodes_cost_about_as_much_as_the_search(train, monkeypatch):
    monkeypatch.setattr(Endless, "total_step_count", 0)
    run = train(ENDLESS, generations=3)
    assert run.attrs["env_steps"] == 24_000 and Endless.total_step_count < 4 * 24_000


def test_policies_that_were_truncated_at_different_limits_are_compared_again(train):
    settings = ENDLESS | {"eval_episodes": 1, "final_episodes": 1, "eval_every": 24_000}
    run = train(settings, generations=7)
    assert run.evaluation["mean_return"][0] > run.evaluation["mean_return"][-1]
    assert run.policy_attrs["generation"] > 0
    resumed = mpi_es.resume(train(settings, generations=4).folder, generations=7)
    assert not any("has changed" in note for note in resumed.attrs["notes"])
    assert_bitwise_equal(resumed, run)


def test_a_truncated_episode_does_not_reach_a_target(train):
    run = train(ENDLESS, env_arg={"length": 6000}, target=-5000, generations=1, eval_episodes=1)
    assert run.attrs["stop_reason"] == "generations"
    assert run.evaluation["mean_return"][0] < -6000


def test_curve_points_yield_to_a_search_with_short_episodes(train):
    run = train(SHORT, env="Pendulum-v1", algo="nes", horizon=5, generations=20)
    assert 2 <= run.evaluation.row_count < 8


def test_a_wide_network_is_evaluated_in_blocks(train, monkeypatch):
    row_counts, compute_outputs = set(), NetworkBlock.compute_outputs

    def record_row_count(block, inputs):
        row_counts.add(len(inputs))
        return compute_outputs(block, inputs)

    monkeypatch.setattr(NetworkBlock, "compute_outputs", record_row_count)
    run = train(WIDE, generations=4)
    assert {3, 4, 8} <= row_counts  # the final score, an evaluation and the population
    returns = run_plain_episodes(run.policy(), WIDE["env"], get_final_seeds(run), **WIDE["env_arg"])
    assert run.array("policy/returns")[0] == pytest.approx(np.array(returns), rel=1e-4)
    resumed = mpi_es.resume(train(WIDE, generations=2).folder, generations=4)
    assert not any("has changed" in note for note in resumed.attrs["notes"])
    assert_bitwise_equal(resumed, run)
