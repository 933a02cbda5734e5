"""Builds the compiled implementation of a Gymnasium MuJoCo task from its task functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import allocating, jitable, label_closure
from mpi_es.tasks.mujoco.engine import (
    NO_KEYFRAME,
    REFRESH_NOTHING,
    Engine,
    Sim,
    advance_simulation,
    compute_start_values,
    copy_array,
    create_engine,
    create_sim,
    is_state_valid,
    reset_simulation,
    store_previous_state,
)
from mpi_es.tasks.mujoco.errors import convert_fatal_errors
from mpi_es.tasks.mujoco.info import TENDON_KEYS, InfoData
from mpi_es.tasks.mujoco.records import create_record
from mpi_es.tasks.simulator import Simulator

Args = Any  # a record of the task's arguments: floats, float arrays and indices
Context = tuple[Engine, Sim, Args]
# Constructor arguments that affect only the model, the start state or the rendering.
COMMON_ARGUMENTS = ("xml_file", "frame_skip", "reset_noise_scale", "default_camera_config")


def never_terminate(sim: Sim, args: Args) -> bool:
    return False


@jitable
def has_diverged(context: Context, descriptor: Floats) -> bool:
    return not is_state_valid(context[0].warning_counts, context[1].qvel)


class InfoSpec(NamedTuple):
    """The `info` of a step in Gymnasium."""

    keys: tuple[str, ...]
    compute_values: Callable[[Sim, Args, InfoData], tuple[float, ...]]  # one float per key
    has_tendons: bool = False  # whether the vectors of TENDON_KEYS follow


@dataclass(frozen=True)
class MujocoTaskSpec:
    name: str
    observe: Callable[[Sim, Args], Floats]
    reward: Callable[[Sim, Args], float]
    info: InfoSpec
    terminated: Callable[[Sim, Args], bool] = never_terminate
    arguments: tuple[str, ...] = ()  # constructor arguments, which the environment keeps as `_name`
    bodies: tuple[str, ...] = ()  # bodies whose indices the task functions need
    reads_cfrc_ext: bool = False
    observes_bodies: bool = False

    def create_simulator(self, env: Any, **extra_fields: Any) -> Simulator:
        """Return the compiled implementation of `env`. `extra_fields` are added to `args`."""

        @convert_fatal_errors()
        def sample_start(seed: int) -> Floats:
            env.np_random = np.random.default_rng(seed)
            mujoco.mj_resetData(env.model, env.data)
            env.reset_model()
            return np.concatenate((env.data.qpos, env.data.qvel))

        fields = {name: np.asarray(getattr(env, f"_{name}"), float) for name in self.arguments}
        fields |= {name: env.model.body(name).id for name in self.bodies}
        engine = create_engine(env, self.reads_cfrc_ext, REFRESH_NOTHING).with_addresses()
        context = engine, create_sim(env), create_record(fields | extra_fields)[()]
        supported = frozenset((*COMMON_ARGUMENTS, *self.arguments, *extra_fields))
        begin, step, write_info = self._episode_functions
        info_sizes = dict.fromkeys(self.info.keys, 1)
        info_sizes |= dict.fromkeys(TENDON_KEYS * self.info.has_tendons, env.model.ntendon)
        return Simulator(
            self.name,
            context,
            sample_start,
            begin,
            step,
            supported,
            self.observes_bodies,
            has_diverged,
            write_info=write_info,
            info_sizes=info_sizes,
            info_data=InfoData(env.init_qpos, env.data.ten_length, env.data.ten_velocity),
        )

    @cached_property
    def _episode_functions(self) -> list[Any]:
        observe, reward, terminated = map(jitable, (self.observe, self.reward, self.terminated))
        compute_info, has_tendons = jitable(self.info.compute_values), self.info.has_tendons

        def write_observation(sim: Sim, args: Args, observation: Floats) -> None:
            copy_array(observe(sim, args), observation)

        def evaluate_step(sim: Sim, args: Args) -> tuple[float, bool]:
            return float(reward(sim, args)), bool(terminated(sim, args))

        def begin(context: Context, start: Floats, observation: Floats) -> None:
            engine, sim, args = context
            reset_simulation(engine, sim, start, NO_KEYFRAME)
            compute_start_values(engine, sim)
            write_observation(sim, args, observation)

        def step(context: Context, action: Floats, observation: Floats) -> tuple[float, bool]:
            engine, sim, args = context
            store_previous_state(sim)
            copy_array(action, sim.ctrl)
            if not advance_simulation(engine, sim):
                return 0.0, True
            write_observation(sim, args, observation)
            return evaluate_step(sim, args)

        def write_info(context: Context, data: InfoData, values: Floats) -> None:
            scalars = compute_info(context[1], context[2], data)
            for index in range(len(scalars)):
                values[index] = scalars[index]
            if has_tendons:
                stop_index = len(scalars) + len(data.tendon_length)
                copy_array(data.tendon_length, values[len(scalars) : stop_index])
                copy_array(data.tendon_velocity, values[stop_index:])

        for function in (write_observation, evaluate_step, write_info):
            allocating(label_closure(function, self.name))
        return [*(jitable(label_closure(x, self.name)) for x in (begin, step)), write_info]
