"""HalfCheetah-v5: the reward of Swimmer-v5, with one horizontal axis."""

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec
from mpi_es.tasks.mujoco.swimmer import reward


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate((terms.get_joint_positions(sim, args, 1), sim.qvel))


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return sim.qpos[0], *terms.compute_forward_info(sim, args, sim.qpos[0] - sim.last_qpos[0])


INFO = InfoSpec(("x_position", *terms.FORWARD_KEYS), compute_info)
create_simulator = MujocoTaskSpec(
    "half_cheetah", observe, reward, INFO, arguments=terms.LOCOMOTION_ARGUMENTS
).create_simulator
