"""The robot constants of an export, read from the run file without loading an environment."""

import json
from typing import Any

from mpi_es.storage.reader import Run


def read_robot_constants(run: Run) -> dict[str, Any]:
    """Return the constants. One that differs between environments gets their indices as suffix."""
    robots, constants = _read_robots(run), {}
    for index, robot in enumerate(robots):
        for name, value in robot.items():
            is_common = all(other.get(name) == value for other in robots)
            constants[name if is_common else f"{name}_{index}"] = value
    return constants


def list_robot_notes(run: Run) -> list[str]:
    """Return a note for each reason why the export lacks a constant."""
    if "robots" not in run.attrs and "env" in run.config:
        return [
            "this run file has no robot constants, such as control_period. For a MuJoCo task, "
            f"`resume {run.folder}` adds them"
        ]
    robots, notes = _read_robots(run), []
    for task, robot in zip(run.tasks, robots, strict=False):
        if robot and "control_period" not in robot:
            notes.append(
                f"a wrapper of {task} may transform or repeat actions, so the export has no "
                "action_offset, action_scale or control_period"
            )
        elif robot and "action_scale" not in robot:
            notes.append(
                f"{task} computes its controls in its own code, so the export has no action_offset "
                "or action_scale. With register_mujoco(action_scale=...) it has both"
            )
    if suffixed_names := read_robot_constants(run).keys() - {x for robot in robots for x in robot}:
        notes.append(
            "the environments' constants differ, so the export has them by environment index: "
            + ", ".join(sorted(suffixed_names))
        )
    return notes


def _read_robots(run: Run) -> list[dict[str, Any]]:
    return json.loads(run.attrs.get("robots", "[]")) if "env" in run.config else []
