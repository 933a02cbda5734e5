"""`register_mujoco`: one definition gives a Gymnasium environment and a compiled task."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import gymnasium
import mujoco

from mpi_es.errors import UserError
from mpi_es.tasks.mujoco.custom import CustomEnv
from mpi_es.tasks.mujoco.definition import (
    ContactNames,
    ElementNames,
    TaskDefinition,
    TaskFunction,
    TaskFunctions,
)

# Keywords that `gymnasium.make` or the environment's constructor would take for itself.
RESERVED_ARGUMENTS = {
    *("xml_file", "frame_skip", "reset_noise_scale"),
    *("id", "max_episode_steps", "disable_env_checker", "render_mode"),
}


def register_mujoco(
    env_id: str,
    xml_file: str | os.PathLike[str],
    observe: TaskFunction,
    reward: TaskFunction,
    terminated: TaskFunction | None = None,
    *,
    reset: TaskFunction | None = None,
    control: TaskFunction | None = None,
    before_step: TaskFunction | None = None,
    descriptor: TaskFunction | None = None,
    metrics: TaskFunction | None = None,
    arguments: Mapping[str, Any] | None = None,
    state: Mapping[str, Any] | None = None,
    bodies: ElementNames = (),
    sites: ElementNames = (),
    geoms: ElementNames = (),
    joints: ElementNames = (),
    sensors: ElementNames = (),
    actuators: ElementNames = (),
    contacts: ContactNames = (),
    keyframe: str | bool = True,
    action_scale: float | Sequence[float] | None = None,
    action_size: int | None = None,
    timestep: float | None = None,
    edit_spec: Callable[[mujoco.MjSpec], Any] | None = None,
    refresh: bool = True,
    frame_skip: int = 5,
    reset_noise_scale: float = 0.01,
    max_episode_steps: int = 1000,
) -> None:
    """Register a model and its task functions as an environment for the compiled back end.

    Each task function takes `(sim, args)`. Numba compiles them, so any function that they call
    must be `jitable`. docs/robots.md describes the parameters.
    """
    arguments = dict(arguments or {})
    elements = {"body": bodies, "site": sites, "geom": geoms}
    elements |= {"joint": joints, "sensor": sensors, "actuator": actuators}
    definition = TaskDefinition(
        env_id=env_id,
        functions=TaskFunctions(
            observe, reward, terminated, reset, control, before_step, descriptor, metrics
        ),
        argument_names=tuple(arguments),
        state=dict(state or {}),
        elements={kind: _to_mapping(names) for kind, names in elements.items()},
        contacts=_to_mapping(contacts),
        keyframe=keyframe,
        action_scale=action_scale,
        action_size=action_size,
        timestep=timestep,
        edit_spec=edit_spec,
        refresh=refresh,
    )
    if contradiction := _find_contradiction(definition):
        raise UserError(f"register_mujoco({env_id!r}): {contradiction}")

    def make_mujoco_env(**kwargs: Any) -> CustomEnv:
        return CustomEnv(definition, **kwargs)

    make_mujoco_env.metadata = CustomEnv.metadata  # type: ignore[attr-defined]
    kwargs = {"xml_file": str(Path(xml_file).expanduser().resolve()), "frame_skip": frame_skip}
    kwargs |= {"reset_noise_scale": reset_noise_scale, **arguments}
    gymnasium.register(env_id, make_mujoco_env, max_episode_steps=max_episode_steps, kwargs=kwargs)


def _to_mapping(names: Any) -> dict[str, Any]:
    if isinstance(names, Mapping):
        return dict(names)
    return {name: name for name in ([names] if isinstance(names, str) else names)}


def _find_contradiction(definition: TaskDefinition) -> str | None:
    """Return the first error in `definition` that is visible without the model, or None."""
    for name, function in definition.functions._asdict().items():
        if not callable(function) and (function is not None or name in ("observe", "reward")):
            return f"{name} must be a function of (sim, args), got {function!r}."
    groups = (definition.argument_names, definition.contacts, *definition.elements.values())
    reserved = RESERVED_ARGUMENTS.intersection(definition.argument_names)
    if any("dtype" in group for group in (*groups, definition.state)):
        reserved.add("dtype")  # Numba reads this attribute of a record
    if reserved:
        return f"the name {min(reserved)!r} is reserved. Rename it."
    for field, count in Counter(field for group in groups for field in group).items():
        if not isinstance(field, str):
            return f'{field!r} is not a name. Give a group as a mapping: {{"field": {field!r}}}.'
        if count > 1:
            return f'args.{field} is declared {count} times. Rename one: {{"field": {field!r}}}.'
    for field, names in definition.contacts.items():
        if not isinstance(names, str) and len(names) != 2:
            return f"contacts[{field!r}] must be one name or a pair of names, got {names!r}."
    size, scale, timestep = definition.action_size, definition.action_scale, definition.timestep
    if scale is not None and definition.functions.control:
        return f"action_scale={scale!r} and control both map actions to controls. Remove one."
    if size is not None and not definition.functions.control:
        return f"action_size={size!r} needs a control function that maps actions to controls."
    if size is not None and not (isinstance(size, Integral) and size > 0):
        return f"action_size must be a positive integer, got {size!r}."
    if timestep is not None and not (isinstance(timestep, Real) and 0 < timestep < float("inf")):
        return f"timestep must be a positive number of seconds, got {timestep!r}."
    return None
