"""Selects an OpenGL back end that MuJoCo can render with, with or without a display."""

import functools
import os
import subprocess
import sys

from mpi_es.errors import UserError

PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).close()"


@functools.cache
def select_gl_backend() -> None:
    """Set MUJOCO_GL. Each probe is a subprocess, since a failed one can crash the interpreter."""
    requested = os.environ.get("MUJOCO_GL")
    candidates = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("glfw",)
    for backend in [requested] if requested else candidates:
        variables = os.environ | {"MUJOCO_GL": backend}
        probe = subprocess.run([sys.executable, "-c", PROBE], env=variables, capture_output=True)
        if probe.returncode == 0:
            os.environ["MUJOCO_GL"] = backend
            return
    cause = f"MUJOCO_GL={requested} does not work" if requested else "no OpenGL library works"
    raise UserError(
        f"MuJoCo cannot render: {cause} here. {'Unset it, or install' if requested else 'Install'} "
        "libosmesa6 (Debian, Ubuntu), mesa-libOSMesa (RHEL, Rocky) or mesalib (conda-forge)."
    )
