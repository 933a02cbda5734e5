"""The arguments of `register_mujoco`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco

TaskFunction = Callable[[Any, Any], Any]  # (sim, args)
# Model elements for `args`: their names, or a mapping from a field to one name or to several.
ElementNames = Sequence[str] | Mapping[str, str | Sequence[str]]
# Geoms or bodies: one, for its contacts with anything, or a pair.
ContactNames = Sequence[str] | Mapping[str, str | tuple[str, str]]


class TaskFunctions(NamedTuple):
    observe: TaskFunction
    reward: TaskFunction
    terminated: TaskFunction | None
    reset: TaskFunction | None
    control: TaskFunction | None
    before_step: TaskFunction | None
    descriptor: TaskFunction | None
    metrics: TaskFunction | None


@dataclass(frozen=True)
class TaskDefinition:
    env_id: str
    functions: TaskFunctions
    argument_names: tuple[str, ...]
    state: Mapping[str, Any]
    elements: Mapping[str, Mapping[str, Any]]  # "body", "site", ... -> field of `args` -> names
    contacts: Mapping[str, Any]
    keyframe: str | bool
    action_scale: float | Sequence[float] | None
    action_size: int | None
    timestep: float | None
    edit_spec: Callable[[mujoco.MjSpec], Any] | None
    refresh: bool
