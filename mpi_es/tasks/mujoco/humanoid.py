import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec

OBSERVATION_ARGUMENTS = tuple(
    f"include_{name}_in_observation" for name in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
)
ARGUMENTS = (
    *terms.LOCOMOTION_ARGUMENTS,
    *terms.HEALTH_ARGUMENTS,
    *OBSERVATION_ARGUMENTS,
    "contact_cost_weight",
    "contact_cost_range",
)


@jitable
def flatten_if(values: Floats, is_included: float) -> Floats:
    return values.ravel()[: values.size if is_included else 0]


@jitable
def compute_impact_cost(sim: Sim, weight: float, bounds: Floats) -> float:
    return min(max(weight * terms.sum_squares(sim.cfrc_ext), bounds[0]), bounds[1])


@jitable
def compute_mass_center_displacement(sim: Sim, axis: int) -> float:
    moment, mass = 0.0, 0.0
    for body in range(len(sim.body_mass)):
        moment += sim.body_mass[body] * (sim.xipos[body, axis] - sim.last_xipos[body, axis])
        mass += sim.body_mass[body]
    return moment / mass


def observe(sim: Sim, args: Args) -> Floats:
    return np.concatenate(
        (
            terms.get_joint_positions(sim, args, 2),
            sim.qvel,
            flatten_if(sim.cinert[1:], args.include_cinert_in_observation),
            flatten_if(sim.cvel[1:], args.include_cvel_in_observation),
            flatten_if(sim.qfrc_actuator[6:], args.include_qfrc_actuator_in_observation),
            flatten_if(sim.cfrc_ext[1:], args.include_cfrc_ext_in_observation),
        )
    )


def reward(sim: Sim, args: Args) -> float:
    survival_bonus = args.healthy_reward * terms.is_within(sim.qpos[2], args.healthy_z_range)
    contact_cost = compute_impact_cost(sim, args.contact_cost_weight, args.contact_cost_range)
    return (
        terms.compute_forward_reward(sim, args, compute_mass_center_displacement(sim, 0))
        + survival_bonus
        - contact_cost
    )


def terminated(sim: Sim, args: Args) -> bool:
    return bool(args.terminate_when_unhealthy) and not terms.is_within(
        sim.qpos[2], args.healthy_z_range
    )


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    return (
        *terms.compute_forward_info(sim, args, compute_mass_center_displacement(sim, 0)),
        *terms.compute_plane_info(sim, compute_mass_center_displacement(sim, 1)),
        args.healthy_reward * terms.is_within(sim.qpos[2], args.healthy_z_range),
        -compute_impact_cost(sim, args.contact_cost_weight, args.contact_cost_range),
    )


INFO = InfoSpec(
    (*terms.FORWARD_KEYS, *terms.PLANE_KEYS, "reward_survive", "reward_contact"),
    compute_info,
    has_tendons=True,
)
create_simulator = MujocoTaskSpec(
    "humanoid",
    observe,
    reward,
    INFO,
    terminated,
    ARGUMENTS,
    reads_cfrc_ext=True,
    observes_bodies=True,
).create_simulator
