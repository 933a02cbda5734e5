"""Real jobs under each MPI: the default one, Debian's Open MPI, and MPICH split into two nodes."""

import functools
import os
import shutil
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path

import psutil
import pytest

from tests.distributed.drivers import train_cases
from tests.distributed.support import wait_until

DRIVERS = Path(__file__).with_name("drivers.py")


class Job:
    def __init__(self, command, directory, env, log_path):
        self._log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=directory, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log_path.read_text()

    def find_rank_processes(self):
        """The Python processes that have started so far."""
        rank_processes, launcher = [], psutil.Process(self.process.pid)
        for process in (launcher, *launcher.children(recursive=True)):
            with suppress(psutil.Error):
                if process.name().startswith(("python", "mpi-es")):
                    rank_processes.append(process)
        return rank_processes

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output

    def wait_for_exit(self):
        return self.process.wait(300)

    def expect_success(self):
        assert self.wait_for_exit() == 0, self.output
        return self.output

    def expect_failure(self):
        assert self.wait_for_exit() != 0, self.output
        return self.output

    def kill_ranks(self):
        """The launcher then cleans up and exits."""
        for process in self.find_rank_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait_for_exit()


class MpiLauncher:
    def __init__(self, name, directory):
        self.directory, self.node_count, self.jobs, self._env = directory, 1, [], {}
        search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._mpirun = shutil.which("mpirun", path=search_path)
        if name == "openmpi":
            self._mpirun = shutil.which("mpirun.openmpi")
            library = min(Path("/usr/lib").glob("*/libmpi.so.40"), default="")
            self._env = {"MPI4PY_LIBMPI": str(library)}
        if not self._mpirun:
            pytest.skip(f"{name} is not installed")
        if name == "two-nodes":
            if "HYDRA" not in subprocess.getoutput(f"'{self._mpirun}' --version"):
                pytest.skip("only MPICH can split a machine into nodes")
            self.node_count, self._env = 2, {"MPIR_CVAR_NUM_CLIQUES": "2"}

    def start_command(self, rank_count, *command, env=None, prefix=()):
        """With rank_count=0, one process without a launcher."""
        launcher = [self._mpirun, "-n", rank_count] if rank_count else []
        arguments = [str(argument) for argument in (*prefix, *launcher, *command)]
        env = os.environ | (self._env if rank_count else {}) | (env or {})
        log_path = self.directory / f"log{len(self.jobs)}"
        self.jobs.append(Job(arguments, self.directory, env, log_path))
        return self.jobs[-1]

    def start_program(self, rank_count, *arguments, **options):
        return self.start_command(rank_count, sys.executable, "-m", "mpi_es", *arguments, **options)

    def start_driver(self, rank_count, *arguments, **options):
        return self.start_command(rank_count, sys.executable, DRIVERS, *arguments, **options)


@pytest.fixture(
    params=["default", *(pytest.param(n, marks=pytest.mark.slow) for n in ("openmpi", "two-nodes"))]
)
def mpi(request, tmp_path):
    launcher = MpiLauncher(request.param, tmp_path)
    yield launcher
    for job in launcher.jobs:
        if job.process.poll() is None:
            job.kill_ranks()


@pytest.fixture(scope="session")
def get_reference_directory(tmp_path_factory):
    """The runs of one group of `drivers.CASES`, trained by this process."""

    @functools.cache
    def train_group(group):
        directory = tmp_path_factory.mktemp(group)
        with chdir(directory):
            train_cases(group)
        return directory

    return train_group
