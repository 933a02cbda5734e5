import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec

ARGUMENTS = ("reward_near_weight", "reward_dist_weight", "reward_control_weight")
BODIES = ("tips_arm", "object", "goal")


def observe(sim: Sim, args: Args) -> Floats:
    tip, object_position, goal = sim.xpos[args.tips_arm], sim.xpos[args.object], sim.xpos[args.goal]
    return np.concatenate((sim.qpos[:7], sim.qvel[:7], tip, object_position, goal))


@jitable
def compute_reward_terms(sim: Sim, args: Args) -> tuple[float, float, float]:
    reach_cost = args.reward_near_weight * terms.compute_distance(sim, args.object, args.tips_arm)
    distance_cost = args.reward_dist_weight * terms.compute_distance(sim, args.object, args.goal)
    return -distance_cost, -args.reward_control_weight * terms.sum_squares(sim.ctrl), -reach_cost


def reward(sim: Sim, args: Args) -> float:
    distance_reward, control_reward, reach_reward = compute_reward_terms(sim, args)
    return distance_reward + control_reward + reach_reward


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return compute_reward_terms(sim, args)


INFO = InfoSpec(("reward_dist", "reward_ctrl", "reward_near"), compute_info)
create_simulator = MujocoTaskSpec(
    "pusher", observe, reward, INFO, arguments=ARGUMENTS, bodies=BODIES
).create_simulator
