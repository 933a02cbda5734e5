"""The environment variables of mpirun and srun, which can be read without initializing MPI."""

import os
import time

from mpi_es.errors import UserError, suppress_error_report

LAUNCHER_VARIABLES = {
    "rank": ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"),
    "size": ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"),
}


def read_launcher_value(key: str) -> int | None:
    """Return this process's "rank" or the job's "size", or None without a launcher."""
    values = (os.environ.get(name, "") for name in LAUNCHER_VARIABLES[key])
    return next((int(value) for value in values if value.isdigit()), None)


def limit_threads() -> None:
    """Limit BLAS to one thread under a launcher, or each MPI rank starts one thread per core."""
    if read_launcher_value("size"):
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")


def make_startup_error(message: str) -> UserError:
    """Return an error for every process to raise before MPI starts. Only rank 0 prints it."""
    error = UserError(message)
    if read_launcher_value("rank"):
        suppress_error_report(error)
        time.sleep(3)  # a launcher may kill rank 0 as soon as this process exits
    return error
