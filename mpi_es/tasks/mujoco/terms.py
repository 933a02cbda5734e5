"""Observation, reward and `info` terms that several tasks share."""

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args

LOCOMOTION_ARGUMENTS = (
    "forward_reward_weight",
    "ctrl_cost_weight",
    "exclude_current_positions_from_observation",
)
HEALTH_ARGUMENTS = ("healthy_reward", "terminate_when_unhealthy", "healthy_z_range")
FORWARD_KEYS = ("x_velocity", "reward_forward", "reward_ctrl")
PLANE_KEYS = ("x_position", "y_position", "distance_from_origin", "y_velocity")


@jitable
def sum_squares(values: Floats) -> float:
    total = 0.0
    for value in values.flat:
        total += value * value
    return total


@jitable
def clip_values(values: Floats, low: float, high: float) -> Floats:
    result = np.empty(len(values))
    for i in range(len(values)):
        result[i] = min(max(values[i], low), high)
    return result


@jitable
def is_within(value: float, bounds: Floats) -> bool:
    return bounds[0] < value < bounds[1]


@jitable
def compute_distance(sim: Sim, body: int, other_body: int) -> float:
    return np.sqrt(sum_squares(sim.xpos[body] - sim.xpos[other_body]))


@jitable
def get_joint_positions(sim: Sim, args: Args, excluded_count: int) -> Floats:
    """Return qpos, by default without the horizontal position: `excluded_count` entries."""
    return sim.qpos[excluded_count if args.exclude_current_positions_from_observation else 0 :]


@jitable
def compute_forward_reward(sim: Sim, args: Args, displacement: float) -> float:
    """Return the reward for a forward `displacement` in meters, minus the control cost."""
    return args.forward_reward_weight * displacement / sim.dt - args.ctrl_cost_weight * sum_squares(
        sim.ctrl
    )


@jitable
def compute_root_forward_reward(sim: Sim, args: Args) -> float:
    return compute_forward_reward(sim, args, sim.qpos[0] - sim.last_qpos[0])


@jitable
def compute_forward_info(sim: Sim, args: Args, displacement: float) -> tuple[float, float, float]:
    """Return the values of FORWARD_KEYS."""
    velocity, control_cost = displacement / sim.dt, args.ctrl_cost_weight * sum_squares(sim.ctrl)
    return velocity, args.forward_reward_weight * velocity, -control_cost


@jitable
def compute_plane_info(sim: Sim, y_displacement: float) -> tuple[float, float, float, float]:
    """Return the values of PLANE_KEYS."""
    return sim.qpos[0], sim.qpos[1], np.sqrt(sum_squares(sim.qpos[:2])), y_displacement / sim.dt
