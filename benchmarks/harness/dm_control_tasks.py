"""Compiled equivalents of two tasks of dm_control, on its own model files.

Their observations are those of the originals, so that a policy is scored in dm_control itself.
"""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import mpi_es

SUITE_DIRECTORY = Path(str(find_spec("dm_control").origin)).with_name("suite")  # type: ignore[union-attr]
REACH_RADIUS = 0.06  # the target's radius plus the finger's


def reset_cartpole(sim: Any, args: Any) -> None:
    sim.qpos[0], sim.qpos[1] = (
        0.01 * sim.random.normal(0.0, 1.0),
        math.pi + 0.01 * sim.random.normal(0.0, 1.0),
    )
    sim.qvel[0], sim.qvel[1] = (
        0.01 * sim.random.normal(0.0, 1.0),
        0.01 * sim.random.normal(0.0, 1.0),
    )


def observe_cartpole(sim: Any, args: Any) -> np.ndarray:
    position, angle = sim.qpos[0], sim.qpos[1]
    return np.array([position, math.cos(angle), math.sin(angle), sim.qvel[0], sim.qvel[1]])


def reward_cartpole(sim: Any, args: Any) -> float:
    upright, effort = (1 + math.cos(sim.qpos[1])) / 2, 1 - sim.ctrl[0] ** 2 / 5
    centered, slow = (
        (1 + 0.1 ** (sim.qpos[0] / 2) ** 2) / 2,
        (1 + 0.1 ** (sim.qvel[1] / 5) ** 2) / 2,
    )
    return upright * effort * centered * slow


@mpi_es.jitable
def compute_target_offset(sim: Any) -> tuple[float, float]:
    shoulder, hand = sim.qpos[0], sim.qpos[0] + sim.qpos[1]
    x, y = math.cos(shoulder) + math.cos(hand), math.sin(shoulder) + math.sin(hand)
    return sim.state.target[0] - 0.12 * x, sim.state.target[1] - 0.12 * y


def reset_reacher(sim: Any, args: Any) -> None:
    sim.qpos[0] = sim.random.uniform(-math.pi, math.pi)
    sim.qpos[1] = math.radians(sim.random.uniform(-160.0, 160.0))
    angle, radius = sim.random.uniform(0.0, math.tau), sim.random.uniform(0.05, 0.2)
    sim.state.target[0], sim.state.target[1] = radius * math.sin(angle), radius * math.cos(angle)


def observe_reacher(sim: Any, args: Any) -> np.ndarray:
    x, y = compute_target_offset(sim)
    return np.array([sim.qpos[0], sim.qpos[1], x, y, sim.qvel[0], sim.qvel[1]])


def reward_reacher(sim: Any, args: Any) -> float:
    x, y = compute_target_offset(sim)
    return 1.0 * (math.hypot(x, y) <= REACH_RADIUS)


COMMON: dict[str, Any] = {"frame_skip": 1, "reset_noise_scale": 0.0, "refresh": False}
mpi_es.register_mujoco(
    "cartpole-swingup-v0",
    SUITE_DIRECTORY / "cartpole.xml",
    observe_cartpole,
    reward_cartpole,
    reset=reset_cartpole,
    **COMMON,
)
mpi_es.register_mujoco(
    "reacher-easy-v0",
    SUITE_DIRECTORY / "reacher.xml",
    observe_reacher,
    reward_reacher,
    reset=reset_reacher,
    state={"target": np.zeros(2)},
    **COMMON,
)
