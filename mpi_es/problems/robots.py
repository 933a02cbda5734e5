"""The robot constants that a run file stores, so that `export` needs no environment."""

import sys
from typing import Any

import gymnasium

from mpi_es.problems.base import Problem


def describe_robots(problem: Problem) -> list[dict[str, Any]]:
    """Return the constants of each environment. They are empty unless it is a `MujocoEnv`."""
    return [_describe_environment(x.env) for x in getattr(problem, "environments", ())]


def _describe_environment(env: gymnasium.Env) -> dict[str, Any]:
    module = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")  # importing it loads MuJoCo
    if not (module and isinstance(env.unwrapped, module.MujocoEnv)):
        return {}
    from mpi_es.tasks.mujoco.description import describe_robot

    return describe_robot(env)
