"""Configures the renderer of a Gymnasium MuJoCo environment for a video."""

from typing import Any

import mujoco
import numpy as np

from mpi_es.errors import make_unknown_name_error

FREE_CAMERA_ID = -1
FOLLOW, FREE = "follow", "free"  # cameras that every model has
TRACKING_MODES = (mujoco.mjtCamLight.mjCAMLIGHT_TRACK, mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM)


def set_frame_size(env: Any, size: int) -> None:
    """Set a frame's longer side to `size` pixels. Call this before the first frame."""
    renderer, buffer = env.mujoco_renderer, env.model.vis.global_
    scale = size / max(renderer.width, renderer.height)
    renderer.width, renderer.height = (
        max(1, round(scale * side)) for side in (renderer.width, renderer.height)
    )
    buffer.offwidth = max(buffer.offwidth, renderer.width)
    buffer.offheight = max(buffer.offheight, renderer.height)


class Camera:
    """A camera that can follow the robot, which soon leaves Gymnasium's static view."""

    def __init__(self, env: Any, name: str | None) -> None:
        """Select the camera `name`. The default follows a robot that has no fixed base."""
        model, self._env = env.model, env
        camera_ids = {FOLLOW: FREE_CAMERA_ID, FREE: FREE_CAMERA_ID}
        camera_ids |= {x: i for i in range(model.ncam) if (x := model.camera(i).name)}
        name = name or _select_default_camera(model)
        if name not in camera_ids:
            raise make_unknown_name_error("--camera", name, camera_ids)
        env.mujoco_renderer.camera_id = camera_ids[name]
        self._viewer: Any = None
        self._followed_body = _find_robot_root(model) if name == FOLLOW else None

    def update(self) -> None:
        """Point the camera at the followed body. Call this before each frame."""
        if self._viewer is None:
            self._create_viewer()
        if self._followed_body is not None:
            self._viewer.cam.lookat[:] = self._env.data.subtree_com[self._followed_body]

    def _create_viewer(self) -> None:
        self._env.render()
        model, self._viewer = self._env.model, self._env.mujoco_renderer.viewer
        # A model without visual meshes may have only collision geoms, in a hidden group.
        is_robot = model.body_rootid[model.geom_bodyid] == _find_robot_root(model)
        groups = model.geom_group[is_robot].clip(0, mujoco.mjNGROUP - 1)
        if not self._viewer.vopt.geomgroup[groups].any():
            self._viewer.vopt.geomgroup[groups] = 1
        if self._followed_body is not None:
            self._viewer.cam.distance = 2 * _compute_robot_size(self._env, is_robot)


def _select_default_camera(model: mujoco.MjModel) -> str:
    cameras = [model.camera(i) for i in range(model.ncam)]
    names = [x.name for x in cameras if x.name == "track"]
    names += [x.name for x in cameras if x.name and int(x.mode[0]) in map(int, TRACKING_MODES)]
    is_root_joint = model.jnt_bodyid == _find_robot_root(model)
    is_unbounded = (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE) | (
        (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE) & ~model.jnt_limited.astype(bool)
    )
    return names[0] if names else FOLLOW if (is_root_joint & is_unbounded).any() else FREE


def _find_robot_root(model: mujoco.MjModel) -> int:
    """Return the top-level body of the kinematic tree that has the most joints."""
    return int(np.bincount(model.body_rootid[model.jnt_bodyid], minlength=1).argmax())


def _compute_robot_size(env: Any, is_robot: np.ndarray) -> float:
    """Return the diameter of the robot's bounding sphere around its center of mass."""
    center = env.data.subtree_com[_find_robot_root(env.model)]
    radii = np.linalg.norm(env.data.geom_xpos - center, axis=1) + env.model.geom_rbound
    return 2 * radii[is_robot].max(initial=0.0) or env.model.stat.extent
