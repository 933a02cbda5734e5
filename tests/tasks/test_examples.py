"""Each example learns, with the command in its docstring."""

import importlib
import runpy
import shlex

import gymnasium
import numpy as np
import pytest

import mpi_es


def train_example(program, tmp_path, name):
    text = importlib.import_module(f"examples.{name}").__doc__
    arguments = shlex.split(text.partition("python -m mpi_es")[2])
    process = program(*arguments, "--generations", 150, "--out", "run")
    run = mpi_es.load_run(tmp_path / "run")
    assert run.attrs["stop_reason"] == "target"
    return process.stdout, run, float(arguments[arguments.index("--target") + 1])


def test_the_objective_finds_the_true_curve(program, tmp_path):
    _, run, _ = train_example(program, tmp_path, "curve_fit")
    np.testing.assert_allclose(np.abs(run.parameters), [2, 0.5, 3], atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env_id", "backend_name"),
    [("docking", "Docking-v0", "Gymnasium"), ("crawler", "Crawler-v0", "compiled")],
)
def test_the_policy_reaches_its_target_in_a_gymnasium_loop(
    program, tmp_path, name, env_id, backend_name
):
    output, _, target = train_example(program, tmp_path, name)
    assert f"{backend_name} back end" in output
    env, policy, total = gymnasium.make(env_id), mpi_es.load_policy(tmp_path / "run"), 0.0
    for seed in range(10):
        (obs, _), done = env.reset(seed=seed), False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total, done = total + reward, terminated or truncated
    assert total / 10 > 0.8 * target


@pytest.mark.slow
def test_the_cloned_policy_swings_up_before_and_after_training(tmp_path, monkeypatch):
    from mpi_es.policies.modules.network import use_one_thread

    monkeypatch.chdir(tmp_path)
    with use_one_thread():  # on a busy machine, PyTorch's threads spin while they wait
        runpy.run_module("examples.cloned_policy", run_name="__main__")
    settings = {"env": "Pendulum-v1", "policy": "examples.cloned_policy:load_module"}
    settings |= {"episodes": 1, "eval_episodes": 2, "confirm_episodes": 0, "final_episodes": 10}
    run = mpi_es.train(settings, generations=1, population=4)
    assert not run.config["normalise"]  # the module was recognized as pretrained
    assert run.score > -400  # an untrained policy scores about -1,000


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "CartPole-v1"])
def test_the_ppo_actor_takes_the_agents_actions(tmp_path, monkeypatch, env_id):
    ppo_class = pytest.importorskip("stable_baselines3").PPO
    from examples import ppo_policy

    monkeypatch.chdir(tmp_path)
    agent = ppo_class("MlpPolicy", env_id, n_steps=64, seed=0, device="cpu").learn(64)
    agent.save(ppo_policy.AGENT_PATH)
    with mpi_es.open_problem(env=env_id, policy=ppo_policy.Actor) as problem:
        policy = problem.create_policy(problem.initial_parameters)
    for seed in range(10):
        observation, _ = gymnasium.make(env_id).reset(seed=seed)
        expected, _ = agent.predict(observation, deterministic=True)
        np.testing.assert_allclose(policy(observation), expected, atol=1e-6)
