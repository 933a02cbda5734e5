import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate((terms.get_joint_positions(sim, args, 2), sim.qvel))


def reward(sim: Sim, args: Args) -> float:
    return terms.compute_root_forward_reward(sim, args)


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return (
        *terms.compute_forward_info(sim, args, sim.qpos[0] - sim.last_qpos[0]),
        *terms.compute_plane_info(sim, sim.qpos[1] - sim.last_qpos[1]),
    )


INFO = InfoSpec((*terms.FORWARD_KEYS, *terms.PLANE_KEYS), compute_info)
create_simulator = MujocoTaskSpec(
    "swimmer", observe, reward, INFO, arguments=terms.LOCOMOTION_ARGUMENTS
).create_simulator
