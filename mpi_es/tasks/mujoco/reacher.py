import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec

ARGUMENTS = ("reward_dist_weight", "reward_control_weight")
BODIES = ("fingertip", "target")


def observe(sim: Sim, args: Args) -> Floats:
    angles = sim.qpos[:2]
    tip_offset = sim.xpos[args.fingertip] - sim.xpos[args.target]
    return np.concatenate(
        (np.cos(angles), np.sin(angles), sim.qpos[2:], sim.qvel[:2], tip_offset[:2])
    )


@jitable
def compute_reward_terms(sim: Sim, args: Args) -> tuple[float, float]:
    distance_cost = args.reward_dist_weight * terms.compute_distance(
        sim, args.fingertip, args.target
    )
    return -distance_cost, -args.reward_control_weight * terms.sum_squares(sim.ctrl)


def reward(sim: Sim, args: Args) -> float:
    distance_reward, control_reward = compute_reward_terms(sim, args)
    return distance_reward + control_reward


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return compute_reward_terms(sim, args)


INFO = InfoSpec(("reward_dist", "reward_ctrl"), compute_info)
create_simulator = MujocoTaskSpec(
    "reacher", observe, reward, INFO, arguments=ARGUMENTS, bodies=BODIES, observes_bodies=True
).create_simulator
