"""Allocates the arrays that an episode of a user's task works on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from mpi_es.arrays import Floats, create_view
from mpi_es.errors import UserError
from mpi_es.tasks.mujoco import engine
from mpi_es.tasks.mujoco.definition import TaskDefinition
from mpi_es.tasks.mujoco.episode import DATA_FIELDS, Context, EpisodeData, TaskSim
from mpi_es.tasks.mujoco.fingerprint import Fingerprint
from mpi_es.tasks.mujoco.history import create_history
from mpi_es.tasks.mujoco.model import StartPose, resolve_elements
from mpi_es.tasks.mujoco.records import create_record
from mpi_es.tasks.mujoco.rng import STATE_SIZE, EpisodeRandom

KINEMATIC_FIELDS = {
    *("xpos", "xquat", "xmat", "xipos", "last_xpos", "last_xipos", "site_xpos", "site_xmat"),
    *("geom_xpos", "geom_xmat", "subtree_com", "cinert", "cvel"),
}
DYNAMIC_FIELDS = {
    *("sensordata", "contacts", "contact_forces", "cfrc_ext"),
    *("actuator_force", "qfrc_actuator", "qfrc_constraint"),
}


def get_fields_read(fingerprint: Fingerprint) -> set[str]:
    """Return the derived quantities that the task functions may read."""
    fields = KINEMATIC_FIELDS | DYNAMIC_FIELDS
    return fields & fingerprint.names if fingerprint.is_complete else fields


def create_action_space(model: Any, definition: TaskDefinition, pose: StartPose) -> Box:
    if definition.action_scale is not None or definition.functions.control:
        return Box(-1, 1, (definition.action_size or model.nu,), np.float32)
    has_range = model.actuator_ctrllimited.astype(bool)
    bounds = np.where(has_range, model.actuator_ctrlrange.T, [pose.ctrl - 1, pose.ctrl + 1])
    return Box(*bounds.astype(np.float32), dtype=np.float32)


def create_context(
    env: Any, pose: StartPose, arguments: Mapping[str, Any], fields_read: set[str]
) -> Context:
    """Create the context for the Python back end. Compiled code uses the same arrays."""
    definition, data = env.definition, env.data
    args = {name: _to_array(f"argument {name}", value) for name, value in arguments.items()}
    state = {
        name: _to_array(f"state {name}", value, keeps_integers=True)
        for name, value in definition.state.items()
    }
    record: Any = create_record(
        {
            "args": args | resolve_elements(env.model, definition),
            "state": state,
            "random": np.zeros(STATE_SIZE, np.int64),
            "step_count": np.zeros(1, np.int64),
            **dict.fromkeys(("action", "last_action"), np.zeros(env.action_space.shape)),
        }
    )
    fields = engine.create_sim(env)._asdict() | {x: getattr(data, x) for x in DATA_FIELDS}
    fields |= {x: fields[x].reshape(-1, 3, 3) for x in ("xmat", "site_xmat", "geom_xmat")}
    count = len(definition.contacts)
    sensordata, contacts, forces = np.split(
        data.sensordata, len(data.sensordata) - count * np.array([4, 3])
    )
    fields |= {"sensordata": sensordata, "contacts": contacts}
    sim = TaskSim(
        **fields,
        step_count=0,
        time=0.0,
        contact_forces=forces.reshape(count, 3),
        action=record["action"],
        last_action=record["last_action"],
        default_qpos=create_view(pose.qpos, writable=False),
        default_ctrl=create_view(pose.ctrl, writable=False),
        state=record["state"][()],
        random=EpisodeRandom(record["random"]),
    )
    memory = record.reshape(1).view(np.int64)
    episode = EpisodeData(
        record["args"][()],
        memory,
        memory.copy(),
        record["step_count"],
        pose.keyframe,
        pose.act,
        create_history(env.model, data),
        *_get_action_mapping(definition, pose),
        metrics=np.zeros(0),  # replaced once the names are known
    )
    level = engine.REFRESH_NOTHING
    if definition.refresh and fields_read:
        needs_dynamics = fields_read & DYNAMIC_FIELDS
        level = engine.REFRESH_DYNAMICS if needs_dynamics else engine.REFRESH_KINEMATICS
    return engine.create_engine(env, "cfrc_ext" in fields_read, level), sim, episode


def _get_action_mapping(definition: TaskDefinition, pose: StartPose) -> tuple[Floats, Floats]:
    """Return the scale and offset that turn an action into controls."""
    count = len(pose.ctrl)
    if definition.action_scale is None:
        return np.ones(count), np.zeros(count)
    scale = _to_array("action_scale", definition.action_scale)
    if scale.shape not in ((), (count,)) or not np.isfinite(scale).all():
        raise UserError(
            f"action_scale={definition.action_scale!r} of {definition.env_id} must be one finite "
            f"number, or one for each of the {count} controls of its actuators."
        )
    return np.full(count, scale), pose.ctrl.copy()


def _to_array(label: str, value: Any, keeps_integers: bool = False) -> np.ndarray:
    is_integer = keeps_integers and np.issubdtype(getattr(value, "dtype", float), np.integer)
    try:
        return np.asarray(value).astype(np.int64 if is_integer else float, casting="same_kind")
    except (TypeError, ValueError):
        raise UserError(
            f"{label} must be a number or an array of numbers, got {value!r}."
        ) from None
