"""The constants of a MuJoCo task that a robot's controller needs besides the policy."""

import sys
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import wrappers

from mpi_es.tasks.environments import iterate_wrappers

# Any other wrapper may transform or repeat an action.
ACTION_PRESERVING_WRAPPERS = (
    gymnasium.ObservationWrapper,
    gymnasium.RewardWrapper,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


def describe_robot(env: gymnasium.Env) -> dict[str, Any]:
    """Return JSON-serializable constants of a `MujocoEnv`, without those that are unknown."""
    robot: Any = env.unwrapped
    model = robot.model
    is_limited = model.actuator_ctrllimited.astype(bool)[:, None]
    is_limited &= not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    unlimited_range = -sys.float_info.max, sys.float_info.max  # JSON has no infinity
    joint_sizes = np.diff(model.jnt_qposadr, append=model.nq)
    values = {
        "default_qpos": robot.init_qpos,
        "joint_names": _repeat_names(model, mujoco.mjtObj.mjOBJ_JOINT, joint_sizes),
        "actuator_names": _repeat_names(
            model, mujoco.mjtObj.mjOBJ_ACTUATOR, model.actuator_ctrlnum
        ),
        "ctrl_range": np.where(is_limited, model.actuator_ctrlrange, unlimited_range),
    }
    action_mapping = {}
    custom = sys.modules.get("mpi_es.tasks.mujoco.custom")  # importing it slows start-up
    if custom and isinstance(robot, custom.CustomEnv):
        _, sim, episode = robot.context
        values["default_ctrl"] = sim.default_ctrl
        if not robot.definition.functions.control:
            action_mapping = {"action_scale": episode.action_scale}
            action_mapping["action_offset"] = episode.action_offset
    elif type(robot).step.__module__.startswith("gymnasium.envs.mujoco."):
        action_mapping = {"action_scale": np.ones(model.nu), "action_offset": np.zeros(model.nu)}
    if all(isinstance(wrapper, ACTION_PRESERVING_WRAPPERS) for wrapper in iterate_wrappers(env)):
        values |= action_mapping | {"control_period": robot.dt}
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def _repeat_names(model: mujoco.MjModel, object_type: Any, sizes: np.ndarray) -> list[str]:
    """Return the name of each element, once for each of its `sizes[index]` entries."""
    names = (mujoco.mj_id2name(model, object_type, index) or "" for index in range(len(sizes)))
    return [name for name, size in zip(names, sizes, strict=True) for _ in range(size)]
