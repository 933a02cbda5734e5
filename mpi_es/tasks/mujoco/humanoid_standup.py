from typing import Any

from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import humanoid, terms
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec
from mpi_es.tasks.simulator import Simulator

ARGUMENTS = (
    *humanoid.OBSERVATION_ARGUMENTS,
    "exclude_current_positions_from_observation",
    "uph_cost_weight",  # Gymnasium accepts and ignores it
    "ctrl_cost_weight",
    "impact_cost_weight",
    "impact_cost_range",
)


@jitable
def compute_reward_terms(sim: Sim, args: Args) -> tuple[float, float, float]:
    control_cost = args.ctrl_cost_weight * terms.sum_squares(sim.ctrl)
    contact_cost = humanoid.compute_impact_cost(
        sim, args.impact_cost_weight, args.impact_cost_range
    )
    return sim.qpos[2] / args.timestep, -control_cost, -contact_cost


def reward(sim: Sim, args: Args) -> float:
    height_reward, control_reward, contact_reward = compute_reward_terms(sim, args)
    return height_reward + control_reward + contact_reward + 1


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    position = sim.qpos[0], sim.qpos[1], sim.qpos[2] - data.init_qpos[2]
    return *position, *compute_reward_terms(sim, args)


POSITION_KEYS = ("x_position", "y_position", "z_distance_from_origin")
INFO = InfoSpec(
    (*POSITION_KEYS, "reward_linup", "reward_quadctrl", "reward_impact"),
    compute_info,
    has_tendons=True,
)
SPEC = MujocoTaskSpec(
    "humanoid_standup",
    humanoid.observe,
    reward,
    INFO,
    arguments=ARGUMENTS,
    reads_cfrc_ext=True,
    observes_bodies=True,
)


def create_simulator(env: Any) -> Simulator:
    return SPEC.create_simulator(env, timestep=env.model.opt.timestep)
