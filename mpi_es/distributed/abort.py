"""End every process of the job at once, from any thread."""

import faulthandler
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

ABORT_TIMEOUT_SECONDS = 5.0
OPEN_MPI_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun")
STDERR_FD = 2


def abort_job(report: str) -> None:
    """Print `report` and exit with code 1.

    If a rank only exited, MPICH's launcher would wait forever for an unreachable host.
    """
    with suppress(OSError):
        os.write(STDERR_FD, report.encode(errors="replace"))
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and mpi.COMM_WORLD.size > 1:
        time.sleep(0.2)  # a launcher drops output that it has not forwarded
        # MPI_Abort blocks if the launcher is unreachable. This timer needs no GIL to exit.
        null_fd = os.open(os.devnull, os.O_WRONLY)
        faulthandler.dump_traceback_later(ABORT_TIMEOUT_SECONDS, exit=True, file=null_fd)
        with suppress(OSError):
            _terminate_open_mpi_launcher()
        mpi.COMM_WORLD.Abort(1)
    os._exit(1)


def _terminate_open_mpi_launcher() -> None:
    """Terminate Open MPI's mpirun, which waits for an unreachable host even after MPI_Abort.

    A second SIGTERM makes mpirun exit with code 1 at once, and the MPI ranks then exit too.
    """
    if os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == os.environ.get("OMPI_COMM_WORLD_SIZE"):
        return  # the job has another launcher, or only one host
    parent_pid = os.getppid()
    if Path(f"/proc/{parent_pid}/comm").read_text().startswith(OPEN_MPI_LAUNCHERS):
        for _ in range(2):
            os.kill(parent_pid, signal.SIGTERM)
            time.sleep(0.2)  # two pending signals would merge into one
