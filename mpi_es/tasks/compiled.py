"""Finds the compiled implementation of an environment."""

import importlib
from typing import Any

import gymnasium
from gymnasium import wrappers

from mpi_es.tasks.environments import iterate_wrappers
from mpi_es.tasks.simulator import Simulator

_MUJOCO, _CLASSIC = "gymnasium.envs.mujoco", "gymnasium.envs.classic_control"

# Environment class -> the module, relative to `tasks`, whose `create_simulator(env)` implements it.
COMPILED_TASK_MODULES = {
    f"{_MUJOCO}.ant_v5.AntEnv": ".mujoco.ant",
    f"{_MUJOCO}.half_cheetah_v5.HalfCheetahEnv": ".mujoco.half_cheetah",
    f"{_MUJOCO}.hopper_v5.HopperEnv": ".mujoco.hopper",
    f"{_MUJOCO}.humanoid_v5.HumanoidEnv": ".mujoco.humanoid",
    f"{_MUJOCO}.humanoidstandup_v5.HumanoidStandupEnv": ".mujoco.humanoid_standup",
    f"{_MUJOCO}.inverted_double_pendulum_v5.InvertedDoublePendulumEnv": ".mujoco.double_pendulum",
    f"{_MUJOCO}.inverted_pendulum_v5.InvertedPendulumEnv": ".mujoco.inverted_pendulum",
    f"{_MUJOCO}.pusher_v5.PusherEnv": ".mujoco.pusher",
    f"{_MUJOCO}.reacher_v5.ReacherEnv": ".mujoco.reacher",
    f"{_MUJOCO}.swimmer_v5.SwimmerEnv": ".mujoco.swimmer",
    f"{_MUJOCO}.walker2d_v5.Walker2dEnv": ".mujoco.walker2d",
    f"{_CLASSIC}.acrobot.AcrobotEnv": ".classic.acrobot",
    f"{_CLASSIC}.cartpole.CartPoleEnv": ".classic.cartpole",
    f"{_CLASSIC}.continuous_mountain_car.Continuous_MountainCarEnv": (
        ".classic.mountain_car_continuous"
    ),
    f"{_CLASSIC}.mountain_car.MountainCarEnv": ".classic.mountain_car",
    f"{_CLASSIC}.pendulum.PendulumEnv": ".classic.pendulum",
    "mpi_es.tasks.tetris.env.TetrisEnv": ".tetris.env",
    "mpi_es.tasks.mujoco.custom.CustomEnv": ".mujoco.custom",
}

_SUPPORTED_WRAPPERS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class UnsupportedTaskError(Exception):
    """The reason why an environment needs the Gymnasium back end."""


def create_simulator(env: gymnasium.Env) -> Simulator:
    """Return the compiled implementation of a registered `env`. It may share `env`'s arrays."""
    base_env: Any = env.unwrapped
    module = COMPILED_TASK_MODULES.get(f"{type(base_env).__module__}.{type(base_env).__qualname__}")
    if module is None:
        raise UnsupportedTaskError("it has no compiled implementation")
    for wrapper in iterate_wrappers(env):
        if type(wrapper) not in _SUPPORTED_WRAPPERS:
            raise UnsupportedTaskError(
                f"the compiled implementation lacks the {type(wrapper).__name__} wrapper"
            )
    try:
        simulator = importlib.import_module(module, __package__).create_simulator(base_env)
    except AttributeError as error:
        raise UnsupportedTaskError(f"this Gymnasium release has changed it ({error})") from None
    argument_names = {key for key, value in base_env.spec.kwargs.items() if value is not None}
    if unsupported := argument_names - simulator.arguments:
        raise UnsupportedTaskError(
            f"the compiled implementation lacks the argument {min(unsupported)!r}"
        )
    return simulator
