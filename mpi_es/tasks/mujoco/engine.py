"""Resets and steps a MuJoCo simulation. Every function runs both compiled and as Python."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from mpi_es.arrays import Floats, create_view
from mpi_es.compat.mujoco_calls import bind_function
from mpi_es.compat.mujoco_library import get_address
from mpi_es.compat.numba_arrays import copy_elements
from mpi_es.compat.numba_references import pass_by_reference
from mpi_es.errors import UserError
from mpi_es.jit import compile_as, jitable, kernel, label_closure
from mpi_es.tasks.mujoco.errors import OVERFLOW_MESSAGE, CompiledMujocoError

MAX_VALUE = mujoco.mjMAXVAL
NO_KEYFRAME = -1
# These levels say what is recomputed after an action, since `mj_step` leaves stale values.
REFRESH_NOTHING, REFRESH_KINEMATICS, REFRESH_DYNAMICS = range(3)


@pass_by_reference
class Sim(NamedTuple):
    """What a built-in task's functions can read: MuJoCo's own arrays, under MuJoCo's names."""

    qpos: Floats
    qvel: Floats
    ctrl: Floats
    xpos: Floats
    xquat: Floats
    xipos: Floats
    site_xpos: Floats
    cinert: Floats
    cvel: Floats
    cfrc_ext: Floats
    qfrc_actuator: Floats
    qfrc_constraint: Floats
    sensordata: Floats
    body_mass: Floats
    last_qpos: Floats  # these three hold the values from before the action
    last_xpos: Floats
    last_xipos: Floats
    dt: float  # duration of an action, in seconds


@pass_by_reference
class Engine(NamedTuple):
    model: Any  # MjModel and MjData in Python; their addresses in compiled code
    data: Any
    substeps: int
    computes_cfrc_ext: bool
    warning_counts: np.ndarray
    refresh_level: int = REFRESH_NOTHING

    def with_addresses(self) -> "Engine":
        return self._replace(model=get_address(self.model), data=get_address(self.data))


def create_engine(env: Any, computes_cfrc_ext: bool, refresh_level: int) -> Engine:
    counts = get_warning_counts(env.data)
    return Engine(
        env.model, env.data, int(env.frame_skip), computes_cfrc_ext, counts, refresh_level
    )


def create_sim(env: Any) -> Sim:
    fields = {f"last_{name}": getattr(env.data, name).copy() for name in ("qpos", "xpos", "xipos")}
    fields |= {"body_mass": create_view(env.model.body_mass, writable=False), "dt": float(env.dt)}
    return Sim(
        *(fields[name] if name in fields else getattr(env.data, name) for name in Sim._fields)
    )


def get_warning_counts(data: mujoco.MjData) -> np.ndarray:
    """Return a view of the counts of contact and constraint overflows and bad qpos, qvel, qacc."""
    first, last = mujoco.mjtWarning.mjWARN_CONTACTFULL, mujoco.mjtWarning.mjWARN_BADQACC
    return data.warning.number[int(first) : int(last) + 1]


def _wrap_function(name: str) -> Any:
    """Wrap `mujoco.NAME(model, data[, index])` so that it runs in Python and in compiled code."""
    python_function, c_function = getattr(mujoco, name), bind_function(name)

    def call_python(engine: Engine, index: int | None = None) -> None:
        python_function(engine.model, engine.data, *(() if index is None else (index,)))

    def call_c(engine: Engine, index: int = 0) -> None:
        if not c_function(engine.model, engine.data, index):
            raise CompiledMujocoError

    compile_as(call_python, label_closure(call_c, name))
    return call_python


mj_step, mj_forward, mj_reset_data_keyframe, mj_rne_post_constraint = map(
    _wrap_function, ("mj_step", "mj_forward", "mj_resetDataKeyframe", "mj_rnePostConstraint")
)
mj_kinematics, mj_com_pos, mj_com_vel = map(
    _wrap_function, ("mj_kinematics", "mj_comPos", "mj_comVel")
)


@jitable
def reset_simulation(engine: Engine, sim: Sim, start: Floats, keyframe: int) -> None:
    """Clear everything, including the solver's warm start. `start` begins with qpos and qvel."""
    mj_reset_data_keyframe(engine, keyframe)
    position_count = len(sim.qpos)
    copy_array(start[:position_count], sim.qpos)
    copy_array(start[position_count : position_count + len(sim.qvel)], sim.qvel)


@jitable
def compute_start_values(engine: Engine, sim: Sim) -> None:
    """Derive poses, forces and sensor readings from the start state."""
    mj_forward(engine)
    store_previous_state(sim)


@jitable
def advance_simulation(engine: Engine, sim: Sim) -> bool:
    """Simulate one action. Return False if the state diverged, which makes MuJoCo reset it."""
    for _ in range(engine.substeps):
        mj_step(engine)
    if engine.refresh_level == REFRESH_DYNAMICS:
        mj_forward(engine)
    if engine.computes_cfrc_ext:
        mj_rne_post_constraint(engine)
    if engine.refresh_level == REFRESH_KINEMATICS:
        mj_kinematics(engine)
        mj_com_pos(engine)
        mj_com_vel(engine)
    return is_state_valid(engine.warning_counts, sim.qvel)


def is_state_valid(warning_counts: np.ndarray, qvel: Floats) -> bool:
    """Return False if the simulation diverged. Raise if it dropped contacts or constraints."""
    return is_state_valid_kernel(warning_counts, qvel)  # much faster than the loop in Python


def _check_state(warning_counts: np.ndarray, qvel: Floats) -> bool:
    if warning_counts[0] or warning_counts[1]:
        raise UserError(OVERFLOW_MESSAGE)
    is_valid = warning_counts[2] + warning_counts[3] + warning_counts[4] == 0
    for velocity in qvel:  # MuJoCo checks these only at the start of the next step
        is_valid &= abs(velocity) < MAX_VALUE
    return is_valid


is_state_valid_kernel = kernel(_check_state, allocates=False)
compile_as(is_state_valid, _check_state)


@jitable
def store_previous_state(sim: Sim) -> None:
    copy_array(sim.qpos, sim.last_qpos)
    copy_array(sim.xpos, sim.last_xpos)
    copy_array(sim.xipos, sim.last_xipos)


SIZE_MESSAGE = "an array that a task function returns has changed its length since the first call."


def copy_array(source: np.ndarray, target: np.ndarray) -> None:
    """Do `target[...] = source`, but raise if the sizes differ instead of broadcasting."""
    if source.size != target.size:
        raise UserError(SIZE_MESSAGE)
    target[...] = source


def _copy_array_compiled(source: np.ndarray, target: np.ndarray) -> None:
    if source.size != target.size:
        raise UserError(SIZE_MESSAGE)
    copy_elements(source, target)  # type: ignore[call-arg]


compile_as(copy_array, _copy_array_compiled)
