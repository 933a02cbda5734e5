"""Fixtures that run the real program, alone or under a real mpirun."""

import compileall
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
MPIRUN = shutil.which("mpirun", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")

# Tests start more ranks than there are cores, and CI runs them as root.
os.environ.update(
    OMPI_MCA_rmaps_base_oversubscribe="1",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    PYTHONPATH=os.pathsep.join((str(ROOT), str(ROOT / "tests" / "inputs"))),
)
sys.path.append(str(ROOT / "tests" / "inputs"))


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, every process of a test would compile the package again."""
    compileall.compile_dir(ROOT / "mpi_es", quiet=2)


@pytest.fixture(scope="session", autouse=True)
def share_noise_blocks():
    """Fill each small noise block once, since that takes a third of a short in-process run."""
    from mpi_es.distributed import shared_noise

    fill_block = shared_noise.fill_block

    @functools.lru_cache(maxsize=8)
    def create_block(size, seed):
        fill_block(block := np.empty(size, np.float32), seed)
        return block

    def copy_block(block, seed, part_index, part_count):
        if part_count > 1 or block.nbytes > 2**25:
            fill_block(block, seed, part_index, part_count)
        else:
            block[:] = create_block(len(block), seed)

    with mock.patch.object(shared_noise, "fill_block", copy_block):
        yield


@pytest.fixture
def command():
    """The argument list for `python -m mpi_es ...`, under mpirun if `ranks` is given."""

    def build(*arguments, ranks=None):
        launcher = [MPIRUN, "-n", str(ranks)] if ranks else []
        return [*launcher, sys.executable, "-m", "mpi_es", *map(str, arguments)]

    return build


@pytest.fixture
def program(command, tmp_path):
    """Run the program in a process of its own, in `tmp_path`. `env` adds variables."""

    def run(*arguments, ranks=None, env=None, check=True, timeout=300):
        done = subprocess.run(
            command(*arguments, ranks=ranks),
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, which is quicker. Gives (exit code, out, err)."""
    from mpi_es.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
