"""The run file's attributes that record how it was produced."""

import json
import os
import platform
import shlex
import sys
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import mpi_es
from mpi_es.distributed.communicator import Communicator
from mpi_es.training.setup import Setup

LIBRARIES = ("numpy", "numba", "gymnasium", "mujoco", "h5py", "mpi4py")


def collect_provenance(
    setup: Setup, communicator: Communicator, previous: dict[str, Any]
) -> dict[str, Any]:
    """The command and the date are the first launch's. The rest is this launch's."""
    versions = {"mpi_es": mpi_es.__version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in LIBRARIES} | {"mpi": communicator.library}
    if torch := sys.modules.get("torch"):
        versions["torch"] = str(torch.__version__)
    command = shlex.join(["python", *sys.orig_argv[1:]])
    return {
        "config": json.dumps(setup.config.to_dict()),
        "command": previous.get("command", command.encode(errors="replace").decode()),
        "created": previous.get("created", datetime.now(UTC).isoformat(timespec="seconds")),
        "launches": previous.get("launches", 0) + 1,
        "versions": json.dumps(versions),
        "ranks": communicator.size,
        "nodes": communicator.node_count,
        "job_id": _get_job_id(),
        "rollout": setup.problem.backend_name,
        "notes": previous.get("notes", []),
    }


def _get_job_id() -> str:
    array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    return f"{array}_{task}" if array else os.environ.get("SLURM_JOB_ID", "")
