"""Objectives whose calls are long, and a command line with a short default stall timeout."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

from faulty import RANK, compute_sphere, compute_sphere_slowly


def compute_sphere_with_pause(x):
    """A file `pause-RANK` makes one call on that rank hold the GIL for the seconds in the file."""
    path = Path(f"pause-{RANK}")
    if path.exists():
        seconds = float(path.read_text())
        path.rename(f"paused-{RANK}")
        # A signal would end `sleep` early, but `system` waits again.
        ctypes.PyDLL(None).system(f"sleep {seconds}".encode())
    time.sleep(0.01)
    return compute_sphere(x)


def suspend_rank_1(x):
    """Rank 1 stops its own process while a file named `suspend` exists."""
    if RANK == 1 and Path("suspend").exists():
        os.kill(os.getpid(), signal.SIGSTOP)
    return compute_sphere_slowly(x)


def sleep_once_on_rank_1(x):
    if RANK == 1 and not Path("slept").exists():
        Path("slept").touch()
        time.sleep(12)
    return compute_sphere(x)


if __name__ == "__main__":
    from mpi_es.cli.main import main
    from mpi_es.distributed import stall_monitor

    stall_monitor.DEFAULT_STALL_TIMEOUT_SECONDS = float(sys.argv[1])
    sys.exit(main(sys.argv[2:]))
