"""Configures MuJoCo's OpenGL back end and SDL's drivers to render with or without a display."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from mpi_es.errors import UserError

PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).close()"
NO_BACKEND = "disable"  # the value of MUJOCO_GL with which MuJoCo imports no OpenGL library
# Some environments, such as highway-env's, draw nothing if the video driver is "dummy".
SDL_VARIABLES = {
    "SDL_VIDEODRIVER": "offscreen",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


@contextmanager
def render_offscreen() -> Iterator[None]:
    """Set the offscreen drivers. Enter before importing MuJoCo, which reads MUJOCO_GL once.

    Whether an environment renders with MuJoCo is unknown until it does, so a missing OpenGL
    library is reported only once the block fails.
    """
    requested = os.environ.get("MUJOCO_GL")
    backend = find_gl_backend(requested)
    with patch.dict(os.environ, SDL_VARIABLES, MUJOCO_GL=backend or NO_BACKEND):
        try:
            yield
        except Exception as error:
            if backend or "mujoco" not in sys.modules or isinstance(error, UserError):
                raise
            raise _create_opengl_error(requested) from None


def require_gl_backend() -> None:
    """Raise if OpenGL is missing, before Gymnasium's half-built viewer prints a traceback."""
    if os.environ["MUJOCO_GL"] == NO_BACKEND:
        raise RuntimeError("no OpenGL back end")  # `render_offscreen` adds the advice


@functools.cache
def find_gl_backend(requested: str | None) -> str | None:
    """Return a working MUJOCO_GL value or None. Probes run in subprocesses, as they can crash."""
    candidates = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("glfw",)
    for backend in [requested] if requested else candidates:
        variables = os.environ | {"MUJOCO_GL": backend}
        probe = subprocess.run([sys.executable, "-c", PROBE], env=variables, capture_output=True)
        if probe.returncode == 0:
            return backend
    return None


def _create_opengl_error(requested: str | None) -> UserError:
    cause = f"MUJOCO_GL={requested} does not work" if requested else "no OpenGL library works"
    return UserError(
        f"MuJoCo cannot render: {cause} here. {'Unset it, or install' if requested else 'Install'} "
        "libosmesa6 (Debian, Ubuntu), mesa-libOSMesa (RHEL, Rocky) or mesalib (conda-forge)."
    )
