"""Each example learns, with the command in its docstring."""

import importlib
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
