import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec


def observe(sim: Sim, args: Args) -> Floats:
    angles = sim.qpos[1:]
    velocities = terms.clip_values(sim.qvel, -10.0, 10.0)
    rail_force = terms.clip_values(sim.qfrc_constraint[:1], -10.0, 10.0)
    return np.concatenate((sim.qpos[:1], np.sin(angles), np.cos(angles), velocities, rail_force))


def terminated(sim: Sim, args: Args) -> bool:
    return sim.site_xpos[0, 2] <= 1


@jitable
def compute_reward_terms(sim: Sim, args: Args) -> tuple[float, float, float]:
    tip = sim.site_xpos[0]
    distance_penalty = 0.01 * tip[0] ** 2 + (tip[2] - 2) ** 2
    velocity_penalty = 0.001 * sim.qvel[1] ** 2 + 0.005 * sim.qvel[2] ** 2
    survival_bonus = 0.0 if terminated(sim, args) else args.healthy_reward
    return survival_bonus, -distance_penalty, -velocity_penalty


def reward(sim: Sim, args: Args) -> float:
    survival_bonus, distance_reward, velocity_reward = compute_reward_terms(sim, args)
    return survival_bonus + distance_reward + velocity_reward


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return compute_reward_terms(sim, args)


INFO = InfoSpec(("reward_survive", "distance_penalty", "velocity_penalty"), compute_info)
create_simulator = MujocoTaskSpec(
    "double_pendulum", observe, reward, INFO, terminated, ("healthy_reward",)
).create_simulator
