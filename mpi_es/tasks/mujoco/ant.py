from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec
from mpi_es.tasks.simulator import Simulator

ARGUMENTS = (
    *terms.LOCOMOTION_ARGUMENTS,
    *terms.HEALTH_ARGUMENTS,
    "contact_cost_weight",
    "contact_force_range",
    "include_cfrc_ext_in_observation",
)


@jitable
def get_contact_forces(sim: Sim, args: Args) -> Floats:
    bounds = args.contact_force_range
    return terms.clip_values(sim.cfrc_ext.ravel(), bounds[0], bounds[1])


@jitable
def compute_contact_cost(sim: Sim, args: Args) -> float:
    return args.contact_cost_weight * terms.sum_squares(get_contact_forces(sim, args))


@jitable
def is_healthy(sim: Sim, args: Args) -> bool:
    return args.healthy_z_range[0] <= sim.qpos[2] <= args.healthy_z_range[1]


def observe(sim: Sim, args: Args) -> Floats:
    forces = get_contact_forces(sim, args)[6:]  # the first body is the world
    observed_forces = forces if args.include_cfrc_ext_in_observation else forces[:0]
    return np.concatenate((terms.get_joint_positions(sim, args, 2), sim.qvel, observed_forces))


def reward(sim: Sim, args: Args) -> float:
    displacement = sim.xpos[args.main_body, 0] - sim.last_xpos[args.main_body, 0]
    return (
        terms.compute_forward_reward(sim, args, displacement)
        + args.healthy_reward * is_healthy(sim, args)
        - compute_contact_cost(sim, args)
    )


def terminated(sim: Sim, args: Args) -> bool:
    return bool(args.terminate_when_unhealthy) and not is_healthy(sim, args)


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    position, last_position = sim.xpos[args.main_body], sim.last_xpos[args.main_body]
    return (
        *terms.compute_forward_info(sim, args, position[0] - last_position[0]),
        *terms.compute_plane_info(sim, position[1] - last_position[1]),
        args.healthy_reward * is_healthy(sim, args),
        -compute_contact_cost(sim, args),
    )


INFO = InfoSpec(
    (*terms.FORWARD_KEYS, *terms.PLANE_KEYS, "reward_survive", "reward_contact"), compute_info
)
SPEC = MujocoTaskSpec("ant", observe, reward, INFO, terminated, ARGUMENTS, reads_cfrc_ext=True)


def create_simulator(env: Any) -> Simulator:
    return SPEC.create_simulator(env, main_body=env.model.body(env._main_body).id)
