"""Start-up of several ranks: threads, compilation and MPI settings."""

import json
import re
from collections import Counter

import pytest

from mpi_es import load_run
from tests.distributed.drivers import CASES
from tests.distributed.support import SPHERE_FLAGS

pytestmark = pytest.mark.mpi


def test_blas_has_one_thread_per_rank(mpi):
    flags = (
        *SPHERE_FLAGS,
        "--objective",
        "faulty:count_blas_threads",
        "--generations",
        1,
        "--out",
        "run",
    )
    mpi.start_program(2, *flags, env={"OPENBLAS_NUM_THREADS": "2"}).expect_success()
    assert (load_run(mpi.directory / "run").history["fitness"] == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("cases", [None, tuple(CASES)])
@pytest.mark.parametrize("mpi", ["default"], indirect=True)
def test_a_cold_cache_is_compiled_once_per_node(mpi, cases):
    settings = {"env": "CartPole-v1", "algo": "nes", "generations": 2}
    driver = ("train_cases", *cases) if cases else ("train_from_json", json.dumps(settings))
    env = {"NUMBA_CACHE_DIR": str(mpi.directory / "cache")}
    output = mpi.start_driver(3, "print_cache_writes", *driver, env=env).expect_success()
    compiled = Counter(re.findall(r"compiled (.*\.nbc)", output))
    assert set(compiled.values()) == {1}, compiled


@pytest.mark.slow
def test_an_unwritable_cache_directory_is_tolerated(mpi):
    (mpi.directory / "file").touch()
    env = {"NUMBA_CACHE_DIR": str(mpi.directory / "file/cache")}
    mpi.start_program(2, *SPHERE_FLAGS, "--generations", 1, env=env).expect_success()
