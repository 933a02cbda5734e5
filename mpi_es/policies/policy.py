"""A trained policy, as a function from a raw observation to a valid action."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mpi_es.arrays import Floats, State, allocate_vector, create_view, is_shared
from mpi_es.jit import compile_entry_point
from mpi_es.policies.actions import create_action_reader, export_action_head
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import create_sums


class Policy:
    """A callable from an observation to an action. Call `reset()` at the start of each episode.

    It holds copies of `parameters`, `mean` and `scale`, which can be modified in place. Only a
    shared vector is not copied.
    """

    def __init__(
        self, model: PolicyModel, parameters: np.ndarray, mean: Floats, scale: Floats
    ) -> None:
        self.policy_model, size = model, model.observation_size
        self.parameters = _take_parameters(model, parameters)
        self.mean, self.scale = _copy_vector("mean", mean, size), _copy_vector("scale", scale, size)
        self.sums = create_sums(size)  # accumulates the observations since `reset`
        self._state = model.create_state(self.mean, self.scale)
        self.flat_observation, self.flat_action = np.zeros(size), np.zeros(len(model.action_head))
        self.write_observation = model.create_observation_writer(self.flat_observation)
        self._read_action = create_action_reader(model.action_space)

    @functools.cached_property
    def compute_action(self) -> Callable[[], None]:
        """Writes `flat_action`. It compiles on first use, so reading weights does not."""
        model = self.policy_model
        arguments = self._state, self.parameters, self.flat_observation, self.sums, self.flat_action
        if model.action_kernel is None:
            return functools.partial(model.compute_action, *arguments)
        return functools.partial(compile_entry_point(model.action_kernel, *arguments), *arguments)

    def reset(self) -> None:
        self.policy_model.reset_state(self._state)
        self.sums[:] = 0.0

    def __call__(self, observation: Any) -> Any:
        self.write_observation(observation)
        self.compute_action()
        return self._read_action(self.flat_action)

    def export_arrays(self) -> State:
        """Return the contents of an exported .npz file."""
        model = self.policy_model
        values = {
            "architecture": model.to_json(),
            "scores_moves": model.describe()["scores_moves"],
            **{"mean": self.mean, "scale": self.scale, "clip": model.clip},
            **model.export_parameters(self.parameters),
            **export_action_head(model.action_space),
        }
        return {name: np.array(value) for name, value in values.items()}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Policy, (self.policy_model, self.parameters, self.mean, self.scale)


def _take_parameters(model: PolicyModel, values: Floats) -> np.ndarray:
    _require_size("parameters", values, model.dim)
    if isinstance(values, np.ndarray) and is_shared(values) and values.flags.c_contiguous:
        with suppress(ValueError):  # the caller's memory may itself be read-only
            return create_view(values, writable=True)
    is_float32 = model.parameter_dtype is np.float32
    parameters = allocate_vector(model.dim) if is_float32 else np.empty(model.dim)
    parameters[:] = values
    return parameters


def _copy_vector(name: str, values: Floats, size: int) -> Floats:
    _require_size(name, values, size)
    return np.array(values, np.float64)


def _require_size(name: str, values: Floats, size: int) -> None:
    if np.shape(values) != (size,):  # compiled code does not check its indices
        raise ValueError(f"expected {name}.shape == ({size},), got {np.shape(values)}")
