"""HalfCheetah-v5: the reward of Swimmer-v5, with one horizontal axis."""

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args, MujocoTaskSpec
from mpi_es.tasks.mujoco.swimmer import reward


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate((terms.get_joint_positions(sim, args, 1), sim.qvel))


create_simulator = MujocoTaskSpec(
    "half_cheetah", observe, reward, arguments=terms.LOCOMOTION_ARGUMENTS
).create_simulator
