import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args, MujocoTaskSpec


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate((terms.get_joint_positions(sim, args, 2), sim.qvel))


def reward(sim: Sim, args: Args) -> float:
    return terms.compute_root_forward_reward(sim, args)


create_simulator = MujocoTaskSpec(
    "swimmer", observe, reward, arguments=terms.LOCOMOTION_ARGUMENTS
).create_simulator
