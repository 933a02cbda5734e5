"""Evolution strategies for reinforcement learning over MPI."""

import importlib
from typing import TYPE_CHECKING, Any

from mpi_es.distributed.launcher import limit_threads

if TYPE_CHECKING:
    from mpi_es.analysis.api import Sweep as Sweep
    from mpi_es.analysis.api import load_sweep as load_sweep
    from mpi_es.analysis.api import plot_runs as plot_runs
    from mpi_es.analysis.trained_module import load_module as load_module
    from mpi_es.callbacks.base import Callback as Callback
    from mpi_es.errors import UserError as UserError
    from mpi_es.jit import jitable as jitable
    from mpi_es.problems.base import Problem as Problem
    from mpi_es.storage.reader import Run as Run
    from mpi_es.storage.reader import load_policy as load_policy
    from mpi_es.storage.reader import load_run as load_run
    from mpi_es.strategies.base import Strategy as Strategy
    from mpi_es.tasks.mujoco.registration import register_mujoco as register_mujoco
    from mpi_es.training.api import resume as resume
    from mpi_es.training.api import train as train
    from mpi_es.training.open_problem import open_problem as open_problem

__version__ = "0.1.0"

# Imported on first use, so that reading a run needs neither MPI nor MuJoCo.
_EXPORT_MODULES = {
    "Callback": "callbacks.base",
    "Problem": "problems.base",
    "Run": "storage.reader",
    "Strategy": "strategies.base",
    "Sweep": "analysis.api",
    "UserError": "errors",
    "jitable": "jit",
    "load_module": "analysis.trained_module",
    "load_policy": "storage.reader",
    "load_run": "storage.reader",
    "load_sweep": "analysis.api",
    "open_problem": "training.open_problem",
    "plot_runs": "analysis.api",
    "register_mujoco": "tasks.mujoco.registration",
    "resume": "training.api",
    "train": "training.api",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'mpi_es' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mpi_es.{_EXPORT_MODULES[name]}"), name)


limit_threads()  # before Gymnasium imports NumPy
importlib.import_module("mpi_es.tasks").register_environments()
