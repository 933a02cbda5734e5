import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec

ARGUMENTS = (*terms.LOCOMOTION_ARGUMENTS, *terms.HEALTH_ARGUMENTS, "healthy_angle_range")


@jitable
def is_upright(sim: Sim, args: Args) -> bool:
    height, angle = sim.qpos[1], sim.qpos[2]
    return terms.is_within(height, args.healthy_z_range) and terms.is_within(
        angle, args.healthy_angle_range
    )


@jitable
def compute_motion_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    forward_info = terms.compute_forward_info(sim, args, sim.qpos[0] - sim.last_qpos[0])
    return sim.qpos[0], sim.qpos[1] - data.init_qpos[1], *forward_info


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate(
        (terms.get_joint_positions(sim, args, 1), terms.clip_values(sim.qvel, -10.0, 10.0))
    )


def reward(sim: Sim, args: Args) -> float:
    return terms.compute_root_forward_reward(sim, args) + args.healthy_reward * is_upright(
        sim, args
    )


def terminated(sim: Sim, args: Args) -> bool:
    return bool(args.terminate_when_unhealthy) and not is_upright(sim, args)


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return *compute_motion_info(sim, args, data), args.healthy_reward * is_upright(sim, args)


INFO = InfoSpec(
    ("x_position", "z_distance_from_origin", *terms.FORWARD_KEYS, "reward_survive"), compute_info
)
create_simulator = MujocoTaskSpec(
    "walker2d", observe, reward, INFO, terminated, ARGUMENTS
).create_simulator
