import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args, MujocoTaskSpec

ARGUMENTS = ("reward_dist_weight", "reward_control_weight")
BODIES = ("fingertip", "target")


def observe(sim: Sim, args: Args) -> Floats:
    angles = sim.qpos[:2]
    tip_offset = sim.xpos[args.fingertip] - sim.xpos[args.target]
    return np.concatenate(
        (np.cos(angles), np.sin(angles), sim.qpos[2:], sim.qvel[:2], tip_offset[:2])
    )


def reward(sim: Sim, args: Args) -> float:
    distance_cost = args.reward_dist_weight * terms.compute_distance(
        sim, args.fingertip, args.target
    )
    return -distance_cost - args.reward_control_weight * terms.sum_squares(sim.ctrl)


create_simulator = MujocoTaskSpec(
    "reacher", observe, reward, arguments=ARGUMENTS, bodies=BODIES, observes_bodies=True
).create_simulator
