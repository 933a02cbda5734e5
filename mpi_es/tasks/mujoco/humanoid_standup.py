from typing import Any

from mpi_es.tasks.mujoco import humanoid, terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.spec import Args, MujocoTaskSpec
from mpi_es.tasks.simulator import Simulator

ARGUMENTS = (
    *humanoid.OBSERVATION_ARGUMENTS,
    "exclude_current_positions_from_observation",
    "uph_cost_weight",  # Gymnasium accepts and ignores it
    "ctrl_cost_weight",
    "impact_cost_weight",
    "impact_cost_range",
)


def reward(sim: Sim, args: Args) -> float:
    control_cost = args.ctrl_cost_weight * terms.sum_squares(sim.ctrl)
    contact_cost = humanoid.compute_impact_cost(
        sim, args.impact_cost_weight, args.impact_cost_range
    )
    return sim.qpos[2] / args.timestep - control_cost - contact_cost + 1


SPEC = MujocoTaskSpec(
    "humanoid_standup",
    humanoid.observe,
    reward,
    arguments=ARGUMENTS,
    reads_cfrc_ext=True,
    observes_bodies=True,
)


def create_simulator(env: Any) -> Simulator:
    return SPEC.create_simulator(env, timestep=env.model.opt.timestep)
