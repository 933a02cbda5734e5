"""Hopper-v5: the task functions of Walker2d-v5, with a bound on the whole state."""

from mpi_es.jit import jitable
from mpi_es.tasks.mujoco import terms, walker2d
from mpi_es.tasks.mujoco.engine import Sim
from mpi_es.tasks.mujoco.info import InfoData
from mpi_es.tasks.mujoco.spec import Args, InfoSpec, MujocoTaskSpec

ARGUMENTS = (*walker2d.ARGUMENTS, "healthy_state_range")


@jitable
def is_healthy(sim: Sim, args: Args) -> bool:
    for values in (sim.qpos[2:], sim.qvel):
        for value in values:
            if not terms.is_within(value, args.healthy_state_range):
                return False
    return walker2d.is_upright(sim, args)


def reward(sim: Sim, args: Args) -> float:
    return terms.compute_root_forward_reward(sim, args) + args.healthy_reward * is_healthy(
        sim, args
    )


def terminated(sim: Sim, args: Args) -> bool:
    return bool(args.terminate_when_unhealthy) and not is_healthy(sim, args)


def compute_info(sim: Sim, args: Args, data: InfoData) -> tuple[float, ...]:
    survival_bonus = args.healthy_reward * is_healthy(sim, args)
    return *walker2d.compute_motion_info(sim, args, data), survival_bonus


INFO = InfoSpec(walker2d.INFO.keys, compute_info)
create_simulator = MujocoTaskSpec(
    "hopper", walker2d.observe, reward, INFO, terminated, ARGUMENTS
).create_simulator
