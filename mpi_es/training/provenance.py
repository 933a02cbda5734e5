"""The run file's attributes that record how it was produced."""

import json
import os
import platform
import shlex
import socket
import sys
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import mpi_es
from mpi_es.distributed.communicator import Communicator
from mpi_es.planning.setup import Setup
from mpi_es.problems.robots import describe_robots

LIBRARIES = ("numpy", "numba", "gymnasium", "mujoco", "h5py", "mpi4py")
CPU_INFO_PATH = Path("/proc/cpuinfo")
# Linux names the model in different fields on x86, on POWER and on ARM.
CPU_MODEL_FIELDS = (("model name",), ("cpu",), ("CPU implementer", "CPU part"))

_get_version = cache(metadata.version)  # each run of a sweep would parse the metadata again

HostsByCpu = dict[str, list[str]]  # CPU model -> host names


def gather_hosts(communicator: Communicator) -> HostsByCpu:
    """Every node of the job. All ranks must call this."""
    node = (_read_cpu_model(), socket.gethostname()) if communicator.node_rank == 0 else None
    hosts: HostsByCpu = {}
    for model, name in dict.fromkeys(filter(None, communicator.allgather_objects(node))):
        hosts.setdefault(model, []).append(name)
    return hosts


def collect_provenance(
    setup: Setup, communicator: Communicator, hosts: HostsByCpu, previous: dict[str, Any]
) -> dict[str, Any]:
    """The command and the date are the first launch's, and `hosts` has an entry per launch."""
    versions = {"mpi_es": mpi_es.__version__, "python": platform.python_version()}
    versions |= {name: _get_version(name) for name in LIBRARIES} | {"mpi": communicator.library}
    if torch := sys.modules.get("torch"):
        versions["torch"] = str(torch.__version__)
    command = shlex.join(["python", *sys.orig_argv[1:]])
    launch_count = previous.get("launches", 0) + 1
    return {
        "config": json.dumps(setup.config.to_dict()),
        "command": previous.get("command", command.encode(errors="replace").decode()),
        "created": previous.get("created", datetime.now(UTC).isoformat(timespec="seconds")),
        "launches": launch_count,
        "hosts": json.dumps([*previous.get("hosts", []), {"launch": launch_count, "cpus": hosts}]),
        "versions": json.dumps(versions),
        "ranks": communicator.size,
        "nodes": communicator.node_count,
        "job_id": _get_job_id(),
        "rollout": setup.problem.backend_name,
        "robots": json.dumps(describe_robots(setup.problem)),
        "notes": previous.get("notes", []),
    }


def _read_cpu_model() -> str:
    fields: dict[str, str] = {}
    with suppress(OSError):  # only Linux has the file
        for line in CPU_INFO_PATH.read_text(errors="replace").splitlines():
            name, _, value = line.partition(":")
            fields.setdefault(name.strip(), " ".join(value.split()))
    for names in CPU_MODEL_FIELDS:
        if all(map(fields.get, names)):
            return " ".join(map(fields.__getitem__, names))
    return platform.machine()


def _get_job_id() -> str:
    array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    return f"{array}_{task}" if array else os.environ.get("SLURM_JOB_ID", "")
