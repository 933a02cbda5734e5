"""Memory that the ranks of a node share, through a memory-mapped file.

MPI's shared windows are not used: Open MPI provides them only in its `sm` component, which sites
disable with `osc=ucx`, and that cannot be changed once the caller has initialized MPI.
"""

import errno
import fcntl
import mmap
import os
import re
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import numpy as np

from mpi_es.distributed.communicator import Communicator
from mpi_es.errors import UserError

SHARED_MEMORY_DIRECTORY = "/dev/shm" if os.path.isdir("/dev/shm") else tempfile.gettempdir()
MAX_BATCH_COUNT = 256  # per call of `RolloutExecutor.run_episodes`


def open_shared_file(communicator: Communicator, byte_count: int) -> IO[bytes]:
    """Open one zeroed file per node. It is unlinked at once, so a killed job leaves nothing."""
    with ExitStack() as stack:

        def create_file() -> str:
            if communicator.node_rank:
                return ""
            owner = tempfile.NamedTemporaryFile(prefix="mpi_es-", dir=SHARED_MEMORY_DIRECTORY)  # noqa: SIM115
            _reserve_space(stack.enter_context(owner), byte_count)
            return owner.name

        path = communicator.run_on_all(create_file)
        file = open(communicator.allgather_in_node(path)[0], "r+b")  # noqa: SIM115
        communicator.node_barrier()
    return file


def map_array(file: IO[bytes], dtype: type) -> np.ndarray:
    """Map `file` as an array, which stays valid after `file` is closed."""
    return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype)


def unlink_mpich_segments() -> None:
    """Remove the names of the MPICH segments that this process maps. The mappings stay valid.

    MPICH 5 names them after the job, and removes them only in MPI_Finalize. A job that SLURM
    requeues after a kill has the same name, and would fail in MPI_Init on the stale contents.
    """
    with suppress(OSError):  # there is no /proc, or another rank has removed them
        maps = Path("/proc/self/maps").read_bytes()
        for path in set(re.findall(rb"/dev/shm/mpich_(?:shm|vci)_\w+$", maps, re.MULTILINE)):
            os.unlink(path)


class WorkCounters:
    """One counter per rank of the node and batch, guarded by one record lock per rank."""

    def __init__(self, communicator: Communicator) -> None:
        shape = (2, len(communicator.node_ranks), MAX_BATCH_COUNT)
        self._file = open_shared_file(communicator, 8 * int(np.prod(shape)))
        self._active, self._inactive = map_array(self._file, np.int64).reshape(shape)
        self._node_rank = communicator.node_rank

    def fetch_and_add(self, node_rank: int, batch_index: int, amount: int) -> int:
        fcntl.lockf(self._file, fcntl.LOCK_EX, 1, node_rank)
        try:
            previous = self._active.item(node_rank, batch_index)
            self._active[node_rank, batch_index] = previous + amount
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, node_rank)
        return previous

    def read(self, batch_index: int) -> np.ndarray:
        return self._active[:, batch_index]

    def reset(self) -> None:
        # Two sets of counters alternate, because other ranks may still be using the active one.
        self._active, self._inactive = self._inactive, self._active
        self._active[self._node_rank] = 0

    def close(self) -> None:
        self._file.close()


def _reserve_space(file: IO[bytes], byte_count: int) -> None:
    """Allocate the file's space now, since writing to a sparse map on a full disk is a SIGBUS."""
    try:
        if hasattr(os, "posix_fallocate"):  # macOS lacks it
            os.posix_fallocate(file.fileno(), 0, byte_count)
        file.truncate(byte_count)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        free_bytes = shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free
        raise UserError(
            f"the ranks need {byte_count / 1e6:.0f} MB in {SHARED_MEMORY_DIRECTORY}, which "
            f"has {free_bytes / 1e6:.0f} MB free. Enlarge it (in Docker, with --shm-size=1g)."
        ) from None
