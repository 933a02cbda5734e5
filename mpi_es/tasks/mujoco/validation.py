"""Runs one step of a user's task as Python, because compiled code checks no index or shape."""

import reprlib
import traceback
from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.errors import UserError
from mpi_es.tasks.mujoco.definition import TaskDefinition, TaskFunction, TaskFunctions
from mpi_es.tasks.mujoco.episode import Context, create_episode_functions

ARRAY_FUNCTIONS = ("observe", "control", "descriptor")
SCALAR_FUNCTIONS = ("reward", "terminated")
SCALAR_TYPES = (int, float, np.number, np.bool)


def validate_functions(
    definition: TaskDefinition, context: Context, start: Floats
) -> tuple[int, int, tuple[str, ...]]:
    """Check the task functions. Return the observation's and descriptor's lengths, and the names
    of the metrics.
    """
    metric_keys: list[str] = []
    sim, lengths = context[1], {"control": len(context[1].ctrl)}
    placeholder = np.zeros(1)  # replaces results whose length is not known in advance

    def add_checks(name: str, function: TaskFunction) -> TaskFunction:
        label = f"`{name}` of {definition.env_id}"

        def call_function(sim: Any, args: Any) -> Any:
            result = _call_function(label, function, sim, args)
            if name == "metrics":
                metric_keys.extend(_read_metric_keys(label, result))
            if name in SCALAR_FUNCTIONS and not isinstance(result, SCALAR_TYPES):
                raise UserError(f"{label} must return a scalar, got {_describe_value(result)}.")
            if name in ARRAY_FUNCTIONS:
                if not isinstance(result, np.ndarray) or result.ndim != 1 or not result.size:
                    raise UserError(
                        f"{label} must return one flat NumPy array, got {_describe_value(result)}."
                    )
                if lengths.setdefault(name, len(result)) != len(result):
                    raise UserError(
                        f"{label} must return {lengths[name]} values, got {len(result)}."
                    )
            return placeholder if name in ("observe", "descriptor") else result

        return call_function

    checked = {
        name: x and add_checks(name, x) for name, x in definition.functions._asdict().items()
    }
    begin, step, finish = create_episode_functions(TaskFunctions(**checked))
    begin(context, start, placeholder)
    step(context, np.zeros(len(sim.action)), placeholder)
    needs_step = definition.functions.descriptor or definition.functions.metrics
    if needs_step and finish(context, placeholder[: bool(definition.functions.descriptor)]):
        raise UserError(f"{definition.env_id} diverges in its first step. Reduce its timestep.")
    return lengths["observe"], lengths.get("descriptor", 0), tuple(metric_keys)


def _read_metric_keys(label: str, result: Any) -> list[str]:
    if not isinstance(result, dict) or not result:
        raise UserError(
            f'{label} must return a dictionary such as {{"energy": 0.5}}, '
            f"got {reprlib.repr(result)}."
        )
    for key, value in result.items():
        if not isinstance(key, str) or not isinstance(value, SCALAR_TYPES):
            raise UserError(
                f"{label} must map names to scalars, and maps {key!r} to {_describe_value(value)}."
            )
    return list(result)


def _call_function(label: str, function: TaskFunction, sim: Any, args: Any) -> Any:
    try:
        return function(sim, args)
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = [x for x in frames if not x.filename.endswith("records.py")][-1]
        location = f"{frame.filename}:{frame.lineno}, `{frame.line}`"
        raise UserError(f"{label} fails at {location}: {error}") from error


def _describe_value(value: Any) -> str:
    is_array = isinstance(value, np.ndarray)
    return f"an array of shape {value.shape}" if is_array else f"a {type(value).__name__}"
