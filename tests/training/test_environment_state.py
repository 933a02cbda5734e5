"""State that an environment keeps across episodes or instances must not reach a score."""

import json

import numpy as np
import pytest
import stateful_environments as environments

import mpi_es
from tests.training.support import assert_bitwise_equal

SETTINGS = {"algo": "nes", "population": 16, "generations": 20, "quiet": True}
LOW_RANK = SETTINGS | {"generations": 2, "hidden": 4, "perturbation_rank": 1}


def count_notes(run, text):
    return sum(text in note for note in run.attrs["notes"])


@pytest.mark.parametrize(
    "settings",
    [{}, {"env_arg": {"period": 7}}, {"hidden": 4, "perturbation_rank": 1, "block_size": 2}],
    ids=["slow curriculum", "fast curriculum", "blocks"],
)
def test_scores_are_those_of_a_new_instance(train, cli, settings):
    run = train(SETTINGS | settings, env=environments.RisingBonus)
    assert run.history["mean_fitness"][-1] > 0  # the search keeps its curriculum
    assert run.score <= 0 and run.evaluation["mean_return"].max() <= 0
    assert count_notes(run, "depend on their order") == 1
    [result] = json.loads(cli("eval", run.folder, "--json")[1])
    assert max(result["returns"]) <= 0


@pytest.mark.parametrize("env", [environments.RisingBonus, environments.LateBonus])
def test_a_curriculum_does_not_reach_a_target(train, env):
    run = train(SETTINGS, env=env, target=1, generations=10)
    assert run.attrs["stop_reason"] == "generations"


@pytest.mark.parametrize("period", [1, 30], ids=["found at start-up", "found later"])
@pytest.mark.parametrize("env", [environments.SingletonWithBonus, environments.SharedConnection])
def test_a_stateful_simulator_may_allow_only_one_instance(train, env, period):
    run = train(SETTINGS, env=env, env_arg={"period": period}, generations=5)
    assert count_notes(run, "Each evaluation episode gets a new instance") == 1
    assert run.score <= 0 and run.evaluation["mean_return"].max() <= 0


def test_eval_checks_another_environment_before_it_uses_blocks(train, cli):
    run = train(SETTINGS, env=environments.Tracking, hidden=(720, 720), generations=1)
    plain, shared = (
        json.loads(cli("eval", run.folder, "--json", "--env", f"stateful_environments:{x}")[1])
        for x in ("Tracking", "SharedSetpoint")
    )
    assert shared[0]["returns"] == pytest.approx(plain[0]["returns"], abs=1e-4)


def test_the_final_score_excludes_state_that_a_trial_episode_misses(train):
    run = train(SETTINGS, env=environments.LateBonus, generations=8)
    assert run.history["mean_fitness"][-1] > 0 >= run.score


def test_a_normalising_wrapper_is_reported_at_startup(train):
    run = train(SETTINGS, env=environments.create_normalised_tracking, generations=1)
    assert count_notes(run, "Each evaluation episode gets a new instance") == 1


@pytest.mark.parametrize("env", [environments.GlobalBonus, environments.Unseeded])
def test_state_that_outlives_an_instance_is_reported(train, env):
    assert count_notes(train(SETTINGS, env=env), "even in a new instance") == 1


@pytest.mark.mpi
def test_any_rank_reports_the_dependence_once(program):
    arguments = "--env", "stateful_environments:RisingBonus", "--algo", "nes", "--generations", 20
    output = program(*arguments, "--population", 32, ranks=2).stdout
    assert output.count("depend on their order") == 1 and "final score -" in output


def test_a_stateless_environment_needs_one_instance_at_a_time(train):
    run = train(SETTINGS, env=environments.Singleton)
    assert not count_notes(run, "two results") and run.policy_attrs["fresh"]


@pytest.mark.parametrize(
    "env", [environments.SharedSetpoint, environments.GlobalGenerator, environments.Singleton]
)
def test_instances_that_interfere_get_blocks_of_one_episode(train, env):
    run = train(LOW_RANK, env=env)
    assert run.config["block_size"] == 1 and count_notes(run, "--block-size 1") == 1
    assert_bitwise_equal(run, train(LOW_RANK, env=env, block_size=1))
    with pytest.raises(mpi_es.UserError, match="Remove --block-size 4"):
        train(LOW_RANK, env=env, block_size=4)


def test_independent_instances_keep_their_blocks(train):
    assert train(LOW_RANK, env=environments.Tracking).config["block_size"] == 16


def test_blocks_of_an_unseeded_environment_must_be_specified(train):
    assert train(LOW_RANK, env=environments.Unseeded).config["block_size"] == 1
    run = train(LOW_RANK, env=environments.Unseeded, block_size=4)
    assert run.config["block_size"] == 4 and np.isfinite(run.score)
