"""Whole runs on vector environments: defaults, held-out scores, other commands and bad input."""

import json

import gymnasium
import numpy as np
import pytest
import vector_environments as inputs

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup

CARTPOLE = ("--env", "CartPole-v1", "--rollout", "vector")
UNSEEDED_NOTE = "gave two results for one seed"


def test_the_default_command_solves_cartpole_and_its_policy_works_elsewhere(cli, tmp_path):
    code, out, err = cli(*CARTPOLE, "--out", "run")
    assert code == 0 and "vector back end" in out and UNSEEDED_NOTE not in out + err
    run = mpi_es.load_run(tmp_path / "run")
    assert (run.attrs["stop_reason"], run.attrs["rollout"]) == ("target", "vector")
    for flags in ((), ("--rollout", "gymnasium")):
        [result] = json.loads(cli("eval", "run", "--json", *flags)[1])
        assert result["score"] > 475 and len(result["returns"]) == 50
    assert cli("export", "run", "--out", "policy.npz")[0] == 0
    assert cli("video", "run", "--out", "run.gif", "--seconds", 0.2, "--size", 64)[0] == 0
    policy, env = mpi_es.load_policy(tmp_path / "run"), gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        observation, _, terminated, *_ = env.step(policy(observation))
        assert not terminated


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algo": "cmaes", "episodes": 3, "population": 10, "block_size": 8},
        {"hidden": [40, 40], "perturbation_rank": 1, "sigma": 0.1},
        {"policy": "examples.recurrent_policy:GRU", "sigma": 0.1},
        {"policy": "examples.recurrent_policy:GRU", "sigma": 0.1, "perturbation_rank": 0},
        {"vary": {"gain": (0.9, 1.1)}, "population": 128},
        {"env": ["vector_environments:Targets", "vector_environments:MaskIgnoring"]},
    ],
    ids=str,
)
def test_a_search_learns_and_resumes_bitwise(settings, tmp_path):
    settings = {"env": "vector_environments:Targets", "quiet": True} | settings
    run = mpi_es.train(settings, generations=20, out=tmp_path / "whole")
    policy = run.policy(settings.get("policy"))
    low, high = (policy.reset() or policy([target])[0] for target in (-0.5, 0.5))
    assert high - low > 0.1  # 0 for the initial policy, and 1 for the best one
    mpi_es.train(settings, generations=7, out=tmp_path / "resumed")
    resumed = mpi_es.resume(tmp_path / "resumed", generations=20)
    np.testing.assert_equal(resumed.arrays("state"), run.arrays("state"))
    np.testing.assert_array_equal(resumed.history["fitness"], run.history["fitness"])


@pytest.mark.parametrize(
    ("flags", "block_size", "population"),
    [
        ("--env vector_environments:Targets", 128, 128),
        ("--env vector_environments:Targets --ranks 3", 128, 384),
        ("--env vector_environments:Targets --population 200 --ranks 3", 200, 200),
        ("--env vector_environments:Targets --population 1500", 750, 1500),
        ("--env vector_environments:Targets --block-size 32", 32, 32),
        ("--env vector_environments:Targets --vary gain=1:2 --ranks 3", 128, 96),
        ("--env vector_environments:Pool --population 256", 128, 256),
        ("--env vector_environments:Pool --episodes 2", 128, 64),
        ("--env vector_environments:create_structured --env-arg has_image=true", 16, 128),
        ("--env vector_environments:create_sync --population 40", 14, 40),
    ],
)
def test_the_default_population_fills_one_block_per_rank(cli, flags, block_size, population):
    code, out, err = cli("config", *flags.split())
    assert code == 0, err
    assert f"block_size = {block_size}\n" in out and f"population = {population}\n" in out


def test_a_warm_start_keeps_the_vector_environment(cli, tmp_path):
    flags = "--generations", 1, "--final-episodes", 2
    assert cli(*CARTPOLE, *flags, "--out", "first")[0] == 0
    assert cli("--warm-start", "first", *flags, "--out", "second")[0] == 0
    assert mpi_es.load_run(tmp_path / "second").attrs["rollout"] == "vector"


def test_ranks_without_a_block_get_a_note():
    overrides = parse({"env": inputs.Targets, "population": 200})
    for rank_count, is_noted in ((1, False), (3, True)):
        setup = resolve_setup(overrides, rank_count)
        setup.problem.close()
        assert any("only 1 of 3 ranks busy" in note for note in setup.notes) == is_noted


def test_ignored_seeds_are_noted_once_and_scores_are_held_out(cli, monkeypatch):
    def get_played_targets(*arguments):
        """Return the targets of the episodes in each instance, and the command's output."""
        monkeypatch.setattr(inputs.Pool, "instances", [])
        code, out, err = cli(*arguments)
        assert code == 0, err
        return [x.played_targets for x in inputs.Pool.instances if x.num_envs > 2], out + err

    flags = "--env", "vector_environments:Pool", "--block-size", 16, "--generations", 30
    (search, *final), output = get_played_targets(*flags, "--out", "run")
    assert output.count(UNSEEDED_NOTE) == 1
    (resumed_search, *_), output = get_played_targets("resume", "run", "--generations", 31)
    assert "problem has changed" not in output
    evaluation, _ = get_played_targets("eval", "run", "--episodes", 400)
    for instances, count in ((final, 20), (evaluation, 400)):
        targets = {target for instance in instances for target in instance}
        assert len(targets) == count and targets.isdisjoint(search + resumed_search)


def test_the_final_score_of_a_stateful_wrapper_is_that_of_a_new_instance(tmp_path):
    instances = []

    def create_env(num_envs):
        instances.append(inputs.create_normalising(num_envs))
        return instances[-1]

    run = mpi_es.train(env=create_env, generations=2, block_size=20, quiet=True, out=tmp_path)
    search, final = (x.obs_rms.count for x in instances if x.num_envs == 20)
    assert run.attrs["env_steps"] < search and final < 20 * (60 + 17) + 1


def test_a_failing_episode_is_skipped_alone(tmp_path):
    settings = {"env": inputs.Faulty, "env_arg": {"fault": "raises"}, "algo": "nes", "sigma": 0.7}
    run = mpi_es.train(settings, on_error="skip", generations=1, quiet=True, out=tmp_path)
    assert 0 < np.isnan(run.history["fitness"]).mean() < 0.5


def test_an_episode_timeout_keeps_the_blocks(tmp_path):
    settings = {"env": inputs.Targets, "generations": 3, "quiet": True}
    expected = mpi_es.train(settings, out=tmp_path / "expected")
    run = mpi_es.train(settings, episode_timeout=60, out=tmp_path / "run")
    np.testing.assert_array_equal(run.history["fitness"], expected.history["fitness"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "Pendulum-v1 --rollout vector",
            "Pendulum-v1 has no vector_entry_point. Use --rollout auto",
        ),
        ("V:create_without_size", "has no parameter num_envs. Add that parameter"),
        ("V:create_without_size --rollout vector", "'num_envs'. Use --rollout auto"),
        ("V:create_plain", "to return a gymnasium.vector.VectorEnv, since it is called with"),
        ("V:Targets --env-arg num_envs=8", "Replace --env-arg num_envs with --block-size"),
        ("V:Targets --env-arg colour=1", "unexpected keyword argument 'colour'"),
        ("V:Targets --vary mass=1:2", "gain"),
        ("V:create_sync CartPole-v1", "is a vector environment, and CartPole-v1 is not"),
        ("V:Faulty --env-arg fault=fixed_size", "num_envs=1, and returned 4 sub-environments"),
        ("V:Faulty --env-arg fault=no_space", "has no single_action_space"),
        ("V:Faulty --env-arg fault=bare_reset", "to return (observations, info), got array"),
        ("V:Faulty --env-arg fault=four_values", "truncations, info), got 4 values"),
        ("V:Faulty --env-arg fault=scalar_reward", "rewards of shape (2,), got shape ()"),
        ("V:Faulty --env-arg fault=transposed", "from 2 sub-environments, got shape (1, 2)"),
        ("V:Targets --metrics speed", "has no metric 'speed'. Names seen: error"),
    ],
)
def test_bad_input_gets_one_message(cli, flags, message):
    code, _, err = cli("--env", *flags.replace("V:", "vector_environments:").split())
    assert code != 0 and message in err and "Traceback" not in err


def test_envpool_trains_with_skipped_episodes_and_one_note(tmp_path, capsys, recwarn):
    envpool = pytest.importorskip("envpool", reason="`make peers` installs it")

    def create_pool(num_envs):
        return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, num_threads=1)

    run = mpi_es.train(env=create_pool, target=475, out=tmp_path)
    assert run.attrs["stop_reason"] == "target"
    output = "".join(capsys.readouterr())
    assert output.count(UNSEEDED_NOTE) == 1 and "no step limit" not in output
    assert not [x for x in recwarn if "seed" in str(x.message)]
