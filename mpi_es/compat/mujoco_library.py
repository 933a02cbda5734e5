"""Imports MuJoCo without its rendering libraries, disables its log file, and copies models."""

import ctypes
import functools
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


class _LazyModule(ModuleType):
    """A placeholder that imports the module on first attribute access."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


class _LogConfig(ctypes.Structure):
    """The layout of MuJoCo's C structure mjLogConfig."""

    _fields_ = (
        ("console", ctypes.c_bool),
        ("file", ctypes.c_bool),
        ("path", ctypes.c_char * 1024),
        ("topics", ctypes.c_int),
    )


def import_mujoco() -> None:
    """Import Gymnasium's MuJoCo tasks without `imageio`, or `glfw`, which starts a subprocess."""
    deferred = [name for name in ("glfw", "imageio") if name not in sys.modules]
    sys.modules.update({name: _LazyModule(name) for name in deferred})
    try:
        importlib.import_module("gymnasium.envs.mujoco")
    finally:
        for name in deferred:
            if isinstance(sys.modules.get(name), _LazyModule):
                del sys.modules[name]


def get_library_path() -> str:
    return str(next(Path(sys.modules["mujoco"].__path__[0]).glob("libmujoco.*")))


def copy_model(source: Any, target: Any) -> None:
    """Copy in place, so that views of `target` stay valid. MuJoCo's Python API lacks this."""
    _load_library().mj_copyModel(ctypes.c_void_p(target._address), ctypes.c_void_p(source._address))


def silence_mujoco() -> None:
    """Disable warnings and MUJOCO_LOG.TXT. The back ends check `mjData.warning` instead."""
    if "mujoco" in sys.modules:
        _disable_logging()


@functools.cache
def _disable_logging() -> None:
    sys.modules["mujoco"].set_mju_user_warning(lambda message: None)
    _load_library().mju_setLogConfig(_LogConfig(console=True, file=False))


@functools.cache
def _load_library() -> ctypes.CDLL:
    return ctypes.CDLL(get_library_path())


def get_address(structure: Any) -> int:
    """Return the address of the C structure behind an `MjModel` or `MjData`."""
    return structure._address
