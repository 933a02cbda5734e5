import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate((sim.qpos, sim.qvel))


def terminated(sim: Sim, args: Args) -> bool:
    return abs(sim.qpos[1]) > 0.2


def reward(sim: Sim, args: Args) -> float:
    return 0.0 if terminated(sim, args) else 1.0


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return (reward(sim, args),)


INFO = InfoSpec(("reward_survive",), compute_info)
create_simulator = MujocoTaskSpec(
    "inverted_pendulum", observe, reward, INFO, terminated
).create_simulator
