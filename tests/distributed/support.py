"""Polling and run comparison, for tests of whole jobs."""

import time

import numpy as np

from mpi_es import UserError, load_run
from tests.training import support

SPHERE_FLAGS = (
    "--objective",
    "faulty:compute_sphere",
    "--dim",
    5,
    "--algo",
    "nes",
    "--population",
    6,
)
NO_GENERATION_LIMIT = ("--generations", 10**9)


def wait_until(condition, timeout=120, interval=0.05):
    """Return the first true value of `condition`. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was false for {timeout} s"
        time.sleep(interval)
    return value


def get_saved_generations(directory):
    """The generation count of the last checkpoint, or -1 before the first."""
    try:
        return load_run(directory).attrs["generations"]
    except UserError:
        assert not (directory / "run.h5").exists() or load_run(directory)
        return -1


def assert_bitwise_equal(directory, reference):
    expected = load_run(reference)
    assert np.isfinite(expected.history["fitness"]).any()
    support.assert_bitwise_equal(load_run(directory), expected)
