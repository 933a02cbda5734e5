"""Domain randomization: the same task with a scaled MuJoCo model or other arguments."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mpi_es.compat.mujoco_library import copy_model
from mpi_es.errors import UserError, make_unknown_name_error

# Short names for MuJoCo model fields. At a fixed shape, inertia is proportional to mass.
FIELD_ALIASES = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "pair_friction", "flex_friction"),
    "damping": (
        *("dof_damping", "dof_dampingpoly", "tendon_damping", "tendon_dampingpoly"),
        *("actuator_damping", "actuator_dampingpoly", "flex_damping", "flex_edgedamping"),
    ),
    "gear": ("actuator_gear",),
    "gravity": ("gravity",),
}


class RandomizationSample(NamedTuple):
    """Constructor arguments and model scale factors, as (name, value) pairs."""

    arguments: tuple[tuple[str, float], ...] = ()
    factors: tuple[tuple[str, float], ...] = ()


NOMINAL_SAMPLE = RandomizationSample()


class DomainRandomizer:
    """Samples from the ranges of `--vary` for one environment."""

    def __init__(
        self,
        env: gymnasium.Env,
        constructor: Callable[..., Any],
        arguments: Mapping[str, Any],
        ranges: Mapping[str, tuple[float, float]],
    ) -> None:
        """Take the `constructor` and the `arguments` from which `env` was created."""
        self.ranges = dict(sorted(ranges.items()))
        parameters = inspect.signature(constructor).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        self._arguments = {
            name: value
            for name, value in (defaults | dict(arguments)).items()
            if isinstance(value, int | float) and not isinstance(value, bool)
        }
        annotated_names = {name for name, p in parameters.items() if p.annotation in (int, "int")}
        self._integer_names = annotated_names & self._arguments.keys()
        for name, (low, high) in self.ranges.items():
            self._validate_range(env, name, low, high)

    def sample(self, point: np.ndarray) -> RandomizationSample:
        """Return the sample at a `point` of the unit cube, whose axes are the sorted names."""
        coordinates = zip(self.ranges, point.tolist(), strict=True)
        return self.create_sample({name: self.get_quantile(name, u) for name, u in coordinates})

    def create_sample(self, values: Mapping[str, float]) -> RandomizationSample:
        return RandomizationSample(
            tuple(item for item in values.items() if item[0] in self._arguments),
            tuple(item for item in values.items() if item[0] not in self._arguments),
        )

    def get_quantile(self, name: str, probability: float) -> float:
        low, high = self.ranges[name]
        if name in self._integer_names:
            return int(low) + int(probability * (high - low + 1))
        return low + probability * (high - low)

    def get_nominal_value(self, name: str) -> float:
        """Return the value that leaves the environment unmodified."""
        return self._arguments.get(name, 1.0)

    def _validate_range(self, env: gymnasium.Env, name: str, low: float, high: float) -> None:
        model = getattr(env.unwrapped, "model", None)
        is_mujoco = hasattr(model, "opt")
        if name in self._arguments:
            if name in self._integer_names and (low % 1 or high % 1):
                raise UserError(f"--vary {name} takes integers, not {low:g}:{high:g}.")
        elif not is_mujoco or not _find_fields(model, name):
            choices = [*(FIELD_ALIASES if is_mujoco else ()), *self._arguments]
            if not choices:
                raise UserError(f"{env.unwrapped} has nothing to vary. Remove --vary.")
            raise make_unknown_name_error("--vary name", name, choices)
        elif name == "timestep":
            raise UserError(
                "--vary timestep is not supported, because a task reads its time step once. "
                "Vary frame_skip instead."
            )
        elif low < 0 or (low == 0 and "body_mass" in FIELD_ALIASES.get(name, (name,))):
            raise UserError(
                f"--vary {name}={low:g}:{high:g} scales the model, so it takes positive "
                f"factors, such as {name}=0.8:1.2."
            )


class ModelScaler:
    """Scales an environment's MuJoCo model in place, always from its original values."""

    def __init__(self, env: gymnasium.Env) -> None:
        self._env: Any = env.unwrapped
        self._factors: tuple[tuple[str, float], ...] = ()
        self._original_model: Any = None

    def apply(self, factors: tuple[tuple[str, float], ...]) -> None:
        if factors == self._factors:
            return
        import mujoco

        model, data = self._env.model, self._env.data
        if self._original_model is None:
            self._original_model = copy.copy(model)
        # The whole model is restored, as `mj_setConst` need not reproduce compiled constants.
        copy_model(self._original_model, model)
        self._factors = factors
        for name, factor in factors:
            _scale_model(model, name, factor)
        if factors:
            mujoco.mj_resetData(model, data)
            mujoco.mj_setConst(model, data)


def _scale_model(model: Any, name: str, factor: float) -> None:
    from mpi_es.tasks.mujoco import actuators

    if name == "gear":
        actuators.scale_strength(model, factor)
        return
    if name == "damping":
        actuators.scale_servo_damping(model, factor)
    for owner, field in _find_fields(model, name):
        setattr(owner, field, getattr(owner, field) * factor)


def _find_fields(model: Any, name: str) -> list[tuple[Any, str]]:
    """Return (owner, attribute name) for each floating-point field that `name` scales."""
    return [
        (owner, field)
        for field in FIELD_ALIASES.get(name, (name,))
        for owner in (model, model.opt)
        if np.asarray(getattr(owner, field, None)).dtype.kind == "f"
    ]
