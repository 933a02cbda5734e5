"""The Gymnasium environment of a user's MuJoCo task, and its compiled implementation."""

import inspect
import os
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from numba.extending import is_jitted

from mpi_es.arrays import Floats
from mpi_es.errors import UserError
from mpi_es.tasks.compiled import UnsupportedTaskError
from mpi_es.tasks.mujoco import context
from mpi_es.tasks.mujoco.definition import TaskDefinition
from mpi_es.tasks.mujoco.episode import EpisodeFunctions, create_episode_functions, write_info
from mpi_es.tasks.mujoco.errors import convert_fatal_errors
from mpi_es.tasks.mujoco.fingerprint import Fingerprint
from mpi_es.tasks.mujoco.model import find_start_pose, load_model
from mpi_es.tasks.mujoco.rng import sample_generator_state
from mpi_es.tasks.mujoco.spec import COMMON_ARGUMENTS
from mpi_es.tasks.mujoco.validation import validate_functions
from mpi_es.tasks.simulator import Simulator

_compiled_functions: dict[Any, EpisodeFunctions] = {}


class CustomEnv(MujocoEnv):
    """Runs the task functions as plain Python."""

    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012
    model: Any

    def __init__(
        self,
        definition: TaskDefinition,
        /,
        xml_file: str,
        frame_skip: int,
        reset_noise_scale: float,
        **kwargs: Any,
    ) -> None:
        if not isinstance(frame_skip, int | np.integer) or frame_skip < 1:
            raise UserError(f"frame_skip must be a positive integer, got {frame_skip!r}.")
        if (
            not isinstance(reset_noise_scale, int | float | np.number)
            or not 0 <= reset_noise_scale < np.inf
        ):
            raise UserError(f"reset_noise_scale must be 0 or more, got {reset_noise_scale!r}.")
        arguments = {name: kwargs.pop(name) for name in definition.argument_names}
        self.definition, self._reset_noise_scale = definition, reset_noise_scale
        self._healthy_reward = arguments.get("healthy_reward", 0.0)  # as in Gymnasium's tasks
        path = os.path.abspath(os.path.expanduser(str(xml_file)))
        self.model = load_model(path, definition)
        super().__init__(path, frame_skip, None, **kwargs)
        self.metadata = {**self.metadata, "render_fps": round(1 / self.dt)}

        pose = find_start_pose(self.model, definition.keyframe)
        self.init_qpos, self.init_qvel = pose.qpos.copy(), pose.qvel.copy()
        self.action_space = context.create_action_space(self.model, definition, pose)
        self.fingerprint = Fingerprint(definition.functions)
        fields_read = context.get_fields_read(self.fingerprint)
        engine, sim, episode = context.create_context(self, pose, arguments, fields_read)
        start = self.sample_start(np.random.default_rng(0))
        with convert_fatal_errors():
            size, self.descriptor_size, self.metric_keys = validate_functions(
                definition, (engine, sim, episode), start
            )
        self.context = engine, sim, episode._replace(metrics=np.zeros(len(self.metric_keys)))
        self._functions = create_episode_functions(definition.functions, self.metric_keys)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self._observation = np.zeros(size)

    def sample_start(self, rng: np.random.Generator) -> Floats:
        pose = np.concatenate((self.init_qpos, self.init_qvel))
        noise = rng.uniform(-self._reset_noise_scale, self._reset_noise_scale, len(pose))
        return np.concatenate((pose + noise, sample_generator_state(rng)))

    @convert_fatal_errors()
    def reset_model(self) -> Floats:
        self._functions.begin(self.context, self.sample_start(self.np_random), self._observation)
        return self._observation.copy()

    @convert_fatal_errors()
    def step(self, action: Any) -> tuple[Floats, Any, bool, bool, dict[str, Any]]:
        action = np.asarray(action, np.float64)
        if action.shape != (expected_shape := self.action_space.shape):
            raise UserError(f"expected an action of shape {expected_shape}, got {action.shape}.")
        reward, terminated = self._functions.step(self.context, action, self._observation)
        if self.render_mode == "human":
            self.render()
        info = dict(zip(self.metric_keys, self.context[2].metrics.tolist(), strict=True))
        if self.descriptor_size:
            info["descriptor"] = self._compute_descriptor()
        return self._observation.copy(), reward, terminated, False, info

    def _compute_descriptor(self) -> Floats:
        """Call `descriptor` and undo its side effects, as compiled code calls it only once."""
        descriptor, memory = np.full(self.descriptor_size, np.nan), self.context[2].memory
        saved_memory = memory.copy()
        self._functions.finish(self.context, descriptor)
        memory[:] = saved_memory
        return descriptor

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        buffer = self.model.vis.global_
        buffer.offwidth = max(buffer.offwidth, self.width)
        buffer.offheight = max(buffer.offheight, self.height)
        return self.model, mujoco.MjData(self.model)


def create_simulator(env: CustomEnv) -> Simulator:
    definition, fingerprint = env.definition, env.fingerprint
    for role, function in definition.functions._asdict().items():
        if function and not (inspect.isfunction(function) or is_jitted(function)):
            raise UnsupportedTaskError(f"`{role}` is a {type(function).__name__}, not a function")
    name = f"user-{mujoco.__version__}-{fingerprint.digest}"
    key = name if fingerprint.is_complete else (name, definition.functions)
    if key not in _compiled_functions:
        fingerprint.discard_compiled_code()
        functions = create_episode_functions(definition.functions, env.metric_keys)
        _compiled_functions[key] = functions.compile(definition.functions, name)
    begin, step, finish = _compiled_functions[key]
    engine, sim, episode = env.context
    return Simulator(
        name if fingerprint.is_complete else None,
        (engine.with_addresses(), sim, episode),
        lambda seed: env.sample_start(np.random.default_rng(seed)),
        begin,
        step,
        frozenset((*COMMON_ARGUMENTS, *definition.argument_names)),
        observes_bodies=bool(context.get_fields_read(fingerprint) & context.KINEMATIC_FIELDS),
        finish=finish,
        descriptor_size=env.descriptor_size,
        write_info=write_info,
        info_sizes=dict.fromkeys(env.metric_keys, 1),
    )
