"""Join the job that this process belongs to."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.failure import convert_system_exit
from mpi_es.distributed.launcher import make_startup_error, read_launcher_value
from mpi_es.distributed.signal_handlers import defer_signal
from mpi_es.distributed.stall_monitor import StallMonitor
from mpi_es.distributed.stop_signals import StopSignalMonitor
from mpi_es.errors import UserError

INSTALL_HINT = "load your cluster's MPI module, or run `pip install mpich`"


@contextmanager
def join_job(
    launch_time: float | None = None, comm: Any = None, stall_monitor: StallMonitor | None = None
) -> Iterator[tuple[Communicator, StopSignalMonitor]]:
    """Join the job, in which a signal requests a stop and one rank's error is raised on all.

    `launch_time` is the monotonic time from which the time limit counts. `comm` is an mpi4py
    intracommunicator; the default is MPI.COMM_WORLD. `stall_monitor` is that of an enclosing job.
    """
    launch_time = time.monotonic() if launch_time is None else launch_time
    _raise_mmap_threshold()
    with ExitStack() as stack:
        with suppress(FileNotFoundError):  # the working directory may have been deleted
            stack.callback(_restore_working_directory, os.getcwd())
        with defer_signal(signal.SIGUSR1):  # MPICH's own handler would discard it
            communicator = create_communicator(comm)
            communicator.stall_monitor = stall_monitor or communicator.stall_monitor
            stop_monitor = StopSignalMonitor(communicator, launch_time)
            stack.enter_context(stop_monitor.watch_job())
        stack.enter_context(communicator.open_job())
        # More BLAS threads would compete with other ranks, and change the rounding of products.
        stack.enter_context(threadpool_limits(1))
        try:
            yield communicator, stop_monitor
        except SystemExit as system_exit:
            raise convert_system_exit(system_exit) from None


def _restore_working_directory(directory: str) -> None:
    with suppress(OSError):
        os.chdir(directory)


def _raise_mmap_threshold() -> None:
    """Free a large block, after which glibc reuses blocks up to that size; see mallopt(3).

    Otherwise each batch of large parameter vectors is mapped anew, and page faults dominate.
    """
    np.empty(2**24, np.uint8)


def create_communicator(comm: Any) -> Communicator:
    """Initialize MPI if a library is installed, and reject a launcher that does not match it."""
    process_count = read_launcher_value("size") or 1
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)  # the library is checked first
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        if comm is not None:
            raise _make_comm_error(comm) from None
        if process_count == 1:
            return Communicator()
        raise make_startup_error(
            f"{process_count} processes were launched, but Python finds no MPI library: "
            f"{INSTALL_HINT}."
        ) from None
    vendor, version = MPI.get_vendor()
    library = f"{vendor} {'.'.join(map(str, version))}"
    if not MPI.Is_initialized():
        # PyPI's MPICH has no PMIx, and would abort without naming the fix.
        if "PMIX_RANK" in os.environ and _is_from_pypi(library):
            raise _make_mismatch_error("PyPI's MPICH cannot start under PMIx", library)
        MPI.Init_thread(MPI.THREAD_FUNNELED)  # other threads call only MPI_Abort
    if process_count > 1 and MPI.COMM_WORLD.size == 1:
        symptom = f"{process_count} processes were launched, but MPI.COMM_WORLD has size 1"
        raise _make_mismatch_error(symptom, library)
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise _make_comm_error(comm)
    communicator = Communicator()
    if comm.size > 1:
        from mpi_es.distributed.mpi_communicator import MpiCommunicator

        communicator = MpiCommunicator(comm)
    communicator.library = library
    return communicator


def _is_from_pypi(library: str) -> bool:
    distributions = metadata.distributions(name="mpich")
    return any(f"MPICH {x.version}".startswith(library) for x in distributions)


def _make_comm_error(comm: Any) -> UserError:
    return UserError(
        f"comm={comm!r} is not an mpi4py intracommunicator that contains this process. "
        "Pass one such as MPI.COMM_WORLD.Split(color), on its own ranks only."
    )


def _make_mismatch_error(symptom: str, library: str) -> UserError:
    return make_startup_error(
        f"{symptom}: the launcher does not match Python's MPI library ({library}). Use that "
        "library's own mpirun, or the matching `srun --mpi=pmi2` or `--mpi=pmix`. If `pip list` "
        "shows mpich and you want the system's MPI, uninstall it."
    )
