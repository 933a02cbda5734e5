import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args, MujocoTaskSpec


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate((sim.qpos, sim.qvel))


def terminated(sim: Sim, args: Args) -> bool:
    return abs(sim.qpos[1]) > 0.2


def reward(sim: Sim, args: Args) -> float:
    return 0.0 if terminated(sim, args) else 1.0


create_simulator = MujocoTaskSpec("inverted_pendulum", observe, reward, terminated).create_simulator
