"""The tasks, and the held-out score in plain Gymnasium that every method gets."""

import shlex
from collections.abc import Callable
from statistics import fmean
from typing import Any

import gymnasium

from benchmarks.harness import ROOT

# Held-out seeds are above those of any training episode, and within the 32 bits of dm_control.
FIRST_HELD_OUT_SEED = 2**31
GO1_SCENE = ROOT / "mujoco_menagerie" / "unitree_go1" / "scene.xml"
# The Gymnasium id and arguments of each task whose name is not sufficient to create it.
ENVIRONMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Go1": ("examples.quadruped:Quadruped-v0", {"xml_file": str(GO1_SCENE)}),
    "LunarLander-v3": ("LunarLander-v3", {"continuous": True}),
    "Breakout": ("benchmarks.harness.minatar_ids:MinAtar/Breakout-v1", {}),
    "cartpole-swingup": ("shimmy:dm_control/cartpole-swingup-v0", {}),
    "cheetah-run": ("shimmy:dm_control/cheetah-run-v0", {}),
    "reacher-easy": ("shimmy:dm_control/reacher-easy-v0", {}),
}

Policy = Callable[[Any], Any]


def make_environment(task: str) -> gymnasium.Env:
    env_id, arguments = ENVIRONMENTS.get(task, (task, {}))
    return gymnasium.make(env_id, disable_env_checker=True, **arguments)


def format_task_flags(task: str) -> str:
    env_id, arguments = ENVIRONMENTS.get(task, (task, {}))
    argument_flags = [f"--env-arg={name}={value}" for name, value in arguments.items()]
    return shlex.join(["--env", env_id, *argument_flags])


def run_episode(env: gymnasium.Env, policy: Policy, seed: int) -> tuple[float, bool]:
    """Return the episode's return, and whether it terminated before its step limit."""
    observation, _ = env.reset(seed=seed)
    if hasattr(policy, "reset"):
        policy.reset()
    total, terminated, truncated = 0.0, False, False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total += float(reward)
    return total, not truncated


def score_policy(env: gymnasium.Env, policy: Policy, episode_count: int = 50) -> dict[str, float]:
    episodes = [run_episode(env, policy, FIRST_HELD_OUT_SEED + x) for x in range(episode_count)]
    returns, terminations = zip(*episodes, strict=True)
    return {"score": fmean(returns), "terminated_fraction": fmean(terminations)}
