import numpy as np

from mpi_es.arrays import Floats
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args, MujocoTaskSpec

ARGUMENTS = ("reward_near_weight", "reward_dist_weight", "reward_control_weight")
BODIES = ("tips_arm", "object", "goal")


def observe(sim: Sim, args: Args) -> Floats:
    tip, object_position, goal = sim.xpos[args.tips_arm], sim.xpos[args.object], sim.xpos[args.goal]
    return np.concatenate((sim.qpos[:7], sim.qvel[:7], tip, object_position, goal))


def reward(sim: Sim, args: Args) -> float:
    reach_cost = args.reward_near_weight * terms.compute_distance(sim, args.object, args.tips_arm)
    distance_cost = args.reward_dist_weight * terms.compute_distance(sim, args.object, args.goal)
    return -distance_cost - args.reward_control_weight * terms.sum_squares(sim.ctrl) - reach_cost


create_simulator = MujocoTaskSpec(
    "pusher", observe, reward, arguments=ARGUMENTS, bodies=BODIES
).create_simulator
