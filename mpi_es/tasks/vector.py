"""A `gymnasium.vector.VectorEnv` with NumPy inputs and outputs, whatever array library it uses."""

import inspect
import reprlib
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from mpi_es.arrays import Ints
from mpi_es.errors import UserError
from mpi_es.tasks.vector_info import convert_to_numpy, read_info_entry

_STEP_RESULT = "5 values (observations, rewards, terminations, truncations, info)"
# (observations, rewards, terminations, truncations, info), with a row per stepped sub-environment.
# The observations are an array, or a dict or tuple of arrays.
VectorStep = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Mapping[str, Any]]
_REWARD_TYPES, _FLAG_TYPES = (np.float64, np.float32), (np.bool_,)  # any other becomes the first


class VectorSimulator:
    def __init__(self, env: Any, name: str, num_envs: int) -> None:
        """`env` is what `name` returned when it was called with `num_envs`."""
        _require_vector_env(env, name, num_envs)
        self.env, self.size, self._name = env, num_envs, name
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.has_autoreset = mode not in (AutoresetMode.DISABLED, AutoresetMode.DISABLED.value)
        self.steps_subsets = "env_id" in inspect.signature(env.step).parameters  # as EnvPool does
        # Without a vector wrapper, stepping these directly equals stepping `env`.
        self.separate_envs = env.envs if type(env) is SyncVectorEnv else None
        self.reset_count = 0
        self.is_usable = True  # False after an interrupted call, whose state `reset` may not clear
        self._convert_actions: Callable[[np.ndarray], Any] | None = None

    @property
    def skips_finished_episodes(self) -> bool:
        return self.steps_subsets or bool(self.separate_envs)

    def reset(self, seed: Any) -> Any:
        """Reset every sub-environment, and return the observations."""
        jax_module, base = sys.modules.get("gymnasium.envs.functional_jax_env"), self.env.unwrapped
        if jax_module and isinstance(base, jax_module.FunctionalJaxVectorEnv):
            base.prev_done &= False  # its `reset` keeps these flags, which cause an autoreset
        self.reset_count += 1
        with warnings.catch_warnings():  # the run has its own note on ignored seeds
            warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
            return self._call_reset(seed=seed)

    def reset_rows(self, mask: np.ndarray) -> Any:
        return self._call_reset(options={"reset_mask": mask})

    def step(self, actions: Any, rows: Ints | None = None) -> VectorStep:
        """Step every sub-environment, or with `steps_subsets` only `rows`."""
        if self._convert_actions:
            actions = map_arrays(self._convert_actions, actions)
        self.is_usable = False
        result = self.env.step(actions) if rows is None else self.env.step(actions, env_id=rows)
        self.is_usable = True
        try:
            observations, rewards, terminations, truncations, info = result
        except (TypeError, ValueError):
            actual = f"{len(result)} values" if isinstance(result, tuple) else reprlib.repr(result)
            raise self._make_error("step", _STEP_RESULT, actual) from None
        shape = (self.size if rows is None else len(rows),)
        return (
            _convert_observations(observations),
            self._read_column("rewards", rewards, shape, _REWARD_TYPES),
            self._read_column("terminations", terminations, shape, _FLAG_TYPES),
            self._read_column("truncations", truncations, shape, _FLAG_TYPES),
            info if type(info) is dict or isinstance(info, Mapping) else {},
        )

    def _call_reset(self, **arguments: Any) -> Any:
        self.is_usable = False
        result = self.env.reset(**arguments)
        self.is_usable = True
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not (is_pair and isinstance(result[1], Mapping | None)):
            raise self._make_error("reset", "(observations, info)", reprlib.repr(result))
        self._convert_actions = _find_array_converter(result[0])
        return _convert_observations(result[0])

    def _read_column(
        self, name: str, values: Any, shape: tuple[int], dtypes: tuple[type, ...]
    ) -> np.ndarray:
        array = values if type(values) is np.ndarray else convert_to_numpy(values)
        if array.shape == shape and array.dtype.type in dtypes:
            return array
        if (array.size,) != shape or array.dtype.kind in "OSU":
            actual = reprlib.repr(values) if (array.size,) == shape else f"shape {array.shape}"
            raise self._make_error("step", f"{name} of shape {shape}", actual)
        return array.astype(dtypes[0]).ravel()

    def _make_error(self, method: str, expected: str, actual: str) -> UserError:
        return UserError(
            f"expected {method}() of {self._name} to return {expected}, got {actual}. "
            "Follow the API of gymnasium.vector.VectorEnv."
        )


class FirstEnvironment(gymnasium.Env):
    """The first sub-environment as a plain environment, for start-up trials and for videos."""

    def __init__(self, simulator: VectorSimulator) -> None:
        self.simulator, env = simulator, simulator.env
        self.observation_space = env.single_observation_space
        self.action_space, self.metadata = env.single_action_space, env.metadata

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return map_arrays(self._get_first_row, self.simulator.reset(seed)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space, size = self.action_space, self.simulator.size
        buffer: Any = create_empty_array(space, size)
        actions = concatenate(space, [action] * size, buffer)
        observations, rewards, terminations, truncations, info = self.simulator.step(actions)
        is_done = terminations | truncations
        keys = [*info, *(final if isinstance(final := info.get("final_info"), Mapping) else ())]
        entries = {key: read_info_entry(info, key, is_done) for key in keys if str(key)[:1] != "_"}
        first_info = {key: x.values[0] for key, x in entries.items() if x and x.is_present[0]}
        observation = map_arrays(self._get_first_row, observations)
        return observation, rewards[0], terminations[0], truncations[0], first_info

    def render(self) -> Any:
        if self.simulator.env.render_mode != "rgb_array":
            raise UserError(
                "expected a vector environment with render_mode='rgb_array', got "
                f"{self.simulator.env.render_mode!r}. Give its factory a render_mode parameter."
            )
        frames = self.simulator.env.render()
        return None if frames is None else convert_to_numpy(frames[0])

    def close(self) -> None:
        self.simulator.env.close()

    def __str__(self) -> str:
        return f"<{type(self.simulator.env.unwrapped).__name__} instance>"

    def _get_first_row(self, array: np.ndarray) -> Any:
        """The policy's observation writer reports an array that has no batch axis."""
        return array[0] if array.shape[:1] == (self.simulator.size,) else array


def map_arrays(function: Callable[[Any], Any], batch: Any) -> Any:
    """Apply `function` to each array of a batch, which may be a nested dict or tuple."""
    if hasattr(batch, "ndim") and not hasattr(batch, "items"):  # faster than the checks below
        return function(batch)
    if isinstance(batch, tuple):
        is_text = all(isinstance(x, str) for x in batch)  # Gymnasium batches strings as a tuple
        return function(batch) if is_text else tuple(map_arrays(function, x) for x in batch)
    if isinstance(batch, Mapping):
        return {key: map_arrays(function, x) for key, x in batch.items()}
    return function(batch)


def _convert_observations(batch: Any) -> Any:
    return batch if type(batch) is np.ndarray else map_arrays(convert_to_numpy, batch)


def _find_array_converter(observations: Any) -> Callable[[np.ndarray], Any] | None:
    """Return a conversion to the library and device of `observations`, or None for NumPy."""
    arrays: list[Any] = []
    map_arrays(arrays.append, observations)
    torch = sys.modules.get("torch")
    for array in arrays:
        if torch and isinstance(array, torch.Tensor):
            is_on_cpu = array.device.type == "cpu"
            return torch.from_numpy if is_on_cpu else partial(torch.as_tensor, device=array.device)
        if hasattr(array, "__array_namespace__") and not isinstance(array, np.ndarray | np.generic):
            return array.__array_namespace__().asarray
    return None


def _require_vector_env(env: Any, name: str, num_envs: int) -> None:
    if not isinstance(env, VectorEnv):
        raise UserError(
            f"expected {name} to return a gymnasium.vector.VectorEnv, since it is called with "
            f"num_envs, got {type(env).__name__}. Return a subclass of VectorEnv."
        )
    for attribute in ("num_envs", "single_observation_space", "single_action_space"):
        if not hasattr(env, attribute):
            raise UserError(f"the vector environment {name} has no {attribute}. Set it.")
    if env.num_envs != num_envs:
        raise UserError(
            f"{name} was called with num_envs={num_envs}, and returned {env.num_envs} "
            "sub-environments. Create as many as requested; --block-size sets the search's number."
        )
