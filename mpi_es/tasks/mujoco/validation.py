"""Runs one step of a user's task as Python, because compiled code checks no index or shape."""

import traceback
from typing import Any

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.errors import UserError
from mpi_es.tasks.mujoco.definition import TaskDefinition, TaskFunction, TaskFunctions
from mpi_es.tasks.mujoco.episode import Context, create_episode_functions

ARRAY_FUNCTIONS = ("observe", "control", "descriptor")
SCALAR_FUNCTIONS = ("reward", "terminated")


def validate_functions(
    definition: TaskDefinition, context: Context, start: Floats
) -> tuple[int, int]:
    """Check the task functions, and return the lengths of the observation and the descriptor."""
    sim, lengths = context[1], {"control": len(context[1].ctrl)}
    placeholder = np.zeros(1)  # replaces results whose length is not known in advance

    def add_checks(name: str, function: TaskFunction) -> TaskFunction:
        label = f"`{name}` of {definition.env_id}"

        def call_function(sim: Any, args: Any) -> Any:
            result = _call_function(label, function, sim, args)
            if name in SCALAR_FUNCTIONS and not isinstance(
                result, int | float | np.number | np.bool
            ):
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
    if definition.functions.descriptor and finish(context, placeholder):
        raise UserError(f"{definition.env_id} diverges in its first step. Reduce its timestep.")
    return lengths["observe"], lengths.get("descriptor", 0)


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
