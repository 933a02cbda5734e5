"""An episode of a user's task, as both its Gymnasium environment and compiled code run it."""

import inspect
from collections import namedtuple
from typing import Any, NamedTuple, cast

from mpi_es.arrays import Floats, Ints
from mpi_es.compat.numba_references import pass_by_reference, set_field
from mpi_es.jit import allocating, compile_as, jitable, label_closure
from mpi_es.tasks.mujoco.definition import TaskFunctions
from mpi_es.tasks.mujoco.engine import (
    Engine,
    Sim,
    advance_simulation,
    compute_start_values,
    copy_array,
    mj_rne_post_constraint,
    reset_simulation,
    store_previous_state,
)
from mpi_es.tasks.mujoco.history import History, fill_buffers, set_sensor_delays
from mpi_es.tasks.mujoco.info import store_metrics
from mpi_es.tasks.mujoco.rng import STATE_SIZE
from mpi_es.tasks.mujoco.spec import has_diverged, never_terminate

# Arrays of MjData beyond those of `Sim`.
DATA_FIELDS = (
    *("xmat", "site_xmat", "geom_xpos", "geom_xmat", "subtree_com", "actuator_force"),
    *("act", "mocap_pos", "mocap_quat", "xfrc_applied", "qfrc_applied"),
)
OWN_FIELDS = (
    *("contacts", "contact_forces", "action", "last_action"),
    *("default_qpos", "default_ctrl", "state", "random"),
)
_FIELDS = ("step_count", "time", *Sim._fields, *DATA_FIELDS, *OWN_FIELDS)
TaskSim = cast(Any, namedtuple("TaskSim", _FIELDS))  # the `sim` of a user's task functions
pass_by_reference(TaskSim)


@pass_by_reference
class EpisodeData(NamedTuple):
    """The episode's arrays and constants that are not fields of `sim`."""

    args: Any
    memory: Ints  # backs `args`, `sim.state`, `sim.random`, the actions and the step count
    initial_memory: Ints
    step_count: Ints  # one element
    keyframe: int
    start_act: Floats
    history: History
    action_scale: Floats
    action_offset: Floats
    metrics: Floats  # of the last step


Context = tuple[Engine, Any, EpisodeData]


class EpisodeFunctions(NamedTuple):
    begin: Any
    step: Any
    finish: Any

    def compile(self, functions: TaskFunctions, label: str) -> "EpisodeFunctions":
        for function in filter(inspect.isfunction, functions):
            jitable(function)
        return EpisodeFunctions(*(allocating(label_closure(x, label)) for x in self))


def update_clock(sim: Any, step_count: int) -> Any:
    """Return `sim` with `step_count` and the matching `time`, which are its first two fields."""
    return TaskSim(int(step_count), int(step_count) * sim.dt, *sim[2:])


def _update_clock_in_place(sim: Any, step_count: int) -> Any:
    set_field(sim, "step_count", step_count)  # type: ignore[call-arg]
    set_field(sim, "time", step_count * sim.dt)  # type: ignore[call-arg]
    return sim


compile_as(update_clock, _update_clock_in_place)


@jitable
def do_nothing(sim: Any, args: Any) -> None:
    pass


@jitable
def get_ctrl(sim: Any, args: Any) -> Floats:
    return sim.ctrl


@jitable
def write_info(context: Context, info_data: Any, values: Floats) -> None:
    copy_array(context[2].metrics, values)


jitable(never_terminate)


def create_episode_functions(
    functions: TaskFunctions, metric_keys: tuple[str, ...] = ()
) -> EpisodeFunctions:
    """`metric_keys` are those of the mapping that `functions.metrics` returns."""
    observe, reward = functions.observe, functions.reward
    terminated = functions.terminated or never_terminate
    reset, before_step = functions.reset or do_nothing, functions.before_step or do_nothing
    control, compute_descriptor = functions.control or get_ctrl, functions.descriptor or get_ctrl
    has_reset, has_control = functions.reset is not None, functions.control is not None
    compute_metrics, has_metrics = functions.metrics or do_nothing, functions.metrics is not None

    def begin(context: Context, start: Floats, observation: Floats) -> None:
        """Start an episode from `start`: qpos, qvel and the random generator's state."""
        engine, sim, episode = context
        sim = update_clock(sim, 0)
        copy_array(episode.initial_memory, episode.memory)
        copy_array(start[-STATE_SIZE:], sim.random.state)
        reset_simulation(engine, sim, start, episode.keyframe)
        copy_array(sim.default_ctrl, sim.ctrl)
        copy_array(episode.start_act, sim.act)
        history = episode.history
        fill_buffers(history, history.control_indices, sim.ctrl)
        set_sensor_delays(history, False)
        compute_start_values(engine, sim)
        if has_reset:
            reset(sim, episode.args)
            compute_start_values(engine, sim)
        set_sensor_delays(history, True)
        fill_buffers(history, history.sensor_indices, sim.sensordata)
        if engine.computes_cfrc_ext and engine.refresh_level:
            mj_rne_post_constraint(engine)
        copy_array(observe(sim, episode.args), observation)

    def step(context: Context, action: Floats, observation: Floats) -> tuple[float, bool]:
        engine, sim, episode = context
        sim = update_clock(sim, episode.step_count[0])
        store_previous_state(sim)
        copy_array(sim.action, sim.last_action)
        copy_array(action, sim.action)
        sim.xfrc_applied.fill(0.0)
        sim.qfrc_applied.fill(0.0)
        if has_control:
            copy_array(control(sim, episode.args), sim.ctrl)
        else:
            for i in range(len(action)):
                sim.ctrl[i] = episode.action_offset[i] + episode.action_scale[i] * sim.action[i]
        before_step(sim, episode.args)
        if not advance_simulation(engine, sim):
            return 0.0, True
        episode.step_count[0] += 1
        sim = update_clock(sim, episode.step_count[0])
        result = float(reward(sim, episode.args)), bool(terminated(sim, episode.args))
        if has_metrics:
            store_metrics(compute_metrics(sim, episode.args), metric_keys, episode.metrics)
        copy_array(observe(sim, episode.args), observation)
        return result

    def finish(context: Context, descriptor: Floats) -> bool:
        _, sim, episode = context
        if has_diverged(context, descriptor):
            return True
        if len(descriptor):
            sim = update_clock(sim, episode.step_count[0])
            copy_array(compute_descriptor(sim, episode.args), descriptor)
        return False

    return EpisodeFunctions(begin, step, finish)
