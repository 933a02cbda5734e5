"""Loads a user's model, and resolves its start pose and named elements."""

import os
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mpi_es.arrays import Floats
from mpi_es.errors import UserError, make_unknown_name_error
from mpi_es.tasks.mujoco.actuators import hold_pose
from mpi_es.tasks.mujoco.definition import TaskDefinition
from mpi_es.tasks.mujoco.engine import NO_KEYFRAME
from mpi_es.tasks.mujoco.errors import convert_fatal_errors

_NET_FORCE = 3  # a contact sensor's reduce="netforce": the sum over contacts, in the world frame
_JOINT_SIZES = ((7, 6), (4, 3), (1, 1), (1, 1))  # qpos and qvel entries, indexed by mjtJoint
_COUNT_FIELDS = {"keyframe": "nkey", "joint": "njnt", "camera": "ncam"}


class StartPose(NamedTuple):
    keyframe: int
    qpos: Floats
    qvel: Floats
    ctrl: Floats
    act: Floats


def load_model(path: str, definition: TaskDefinition) -> mujoco.MjModel:
    if not os.path.isfile(path):
        raise UserError(
            f"the model {path} of {definition.env_id} does not exist. "
            "Give its path with --env-arg xml_file=PATH."
        )
    try:
        spec = mujoco.MjSpec.from_file(path)
        if definition.edit_spec:
            definition.edit_spec(spec)
        if definition.timestep:
            spec.option.timestep = definition.timestep
        _add_contact_sensors(spec, definition)
        model = spec.compile()
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
    if not model.nu:
        raise UserError(
            f"the model {path} has no actuator with a control. Add one to its <actuator> section."
        )
    return model


def _add_contact_sensors(spec: mujoco.MjSpec, definition: TaskDefinition) -> None:
    """Append sensors to `sensordata`: a count for each entry of `contacts`, then their forces."""
    types = {body.name: mujoco.mjtObj.mjOBJ_BODY for body in spec.bodies if body.name}
    types |= {geom.name: mujoco.mjtObj.mjOBJ_GEOM for geom in spec.geoms if geom.name}
    for field in (mujoco.mjtConDataField.mjCONDATA_FOUND, mujoco.mjtConDataField.mjCONDATA_FORCE):
        for names in definition.contacts.values():
            parameters = [1 << int(field), _NET_FORCE, 1]
            sensor = spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=parameters)
            # MuJoCo reports the force of the `obj` element on the `ref` element.
            for role, name in zip(("ref", "obj"), np.atleast_1d(names).tolist(), strict=False):
                if name not in types:
                    raise make_unknown_name_error("geom or body in contacts", name, types)
                setattr(sensor, f"{role}type", types[name])
                setattr(sensor, f"{role}name", name)


def find_element(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Return the index of a body, site, geom, joint, sensor, actuator, camera or keyframe."""
    object_type = mujoco.mju_str2Type("key" if kind == "keyframe" else kind)
    if (index := mujoco.mj_name2id(model, object_type, name)) >= 0:
        return index
    count = getattr(model, _COUNT_FIELDS.get(kind, f"n{kind}"))
    names = [x for i in range(count) if (x := mujoco.mj_id2name(model, object_type, i))]
    if not names:
        raise UserError(f"unknown {kind} {name!r}: the model has no named {kind}.")
    raise make_unknown_name_error(kind, name, names)


def resolve_elements(model: mujoco.MjModel, definition: TaskDefinition) -> dict[str, Any]:
    """Return the fields of `args` that hold indices. One name with one index gives a scalar."""
    fields: dict[str, Any] = {field: row for row, field in enumerate(definition.contacts)}
    for kind, entries in definition.elements.items():
        for field, names in entries.items():
            ids = [find_element(model, kind, name) for name in np.atleast_1d(names).tolist()]
            if kind == "joint":
                qpos_sizes, qvel_sizes = np.take(_JOINT_SIZES, model.jnt_type[ids], axis=0).T
                fields[field] = {
                    "qpos": _expand_ranges(names, model.jnt_qposadr[ids], qpos_sizes),
                    "qvel": _expand_ranges(names, model.jnt_dofadr[ids], qvel_sizes),
                }
            elif kind == "sensor":
                fields[field] = _expand_ranges(names, model.sensor_adr[ids], model.sensor_dim[ids])
            elif kind == "actuator":
                addresses, sizes = model.actuator_ctrladr[ids], model.actuator_ctrlnum[ids]
                fields[field] = _expand_ranges(names, addresses, sizes)
            else:
                fields[field] = _expand_ranges(names, ids, [1] * len(ids))
    return fields


def _expand_ranges(names: Any, starts: Any, sizes: Any) -> Any:
    indices = [int(x + i) for x, size in zip(starts, sizes, strict=True) for i in range(size)]
    return indices[0] if isinstance(names, str) and len(indices) == 1 else np.array(indices, int)


@convert_fatal_errors()
def find_start_pose(model: mujoco.MjModel, keyframe: str | bool) -> StartPose:
    """Return the start pose: by default `home`, else qpos0 if within limits, else keyframe 0."""
    index = NO_KEYFRAME
    if isinstance(keyframe, str):
        index = find_element(model, "keyframe", keyframe)
    elif keyframe:
        index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home")
        if index < 0 and model.nkey and (_clip_to_limits(model, model.qpos0) != model.qpos0).any():
            index = 0
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, index)
    if index == NO_KEYFRAME:
        data.qpos = _clip_to_limits(model, data.qpos)
    hold_pose(model, data)
    return StartPose(index, *(x.copy() for x in (data.qpos, data.qvel, data.ctrl, data.act)))


def _clip_to_limits(model: mujoco.MjModel, qpos: Floats) -> Floats:
    is_limited = model.jnt_limited.astype(bool) & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL)
    clipped, addresses = qpos.copy(), model.jnt_qposadr[is_limited]
    clipped[addresses] = np.clip(qpos[addresses], *model.jnt_range[is_limited].T)
    return clipped
