"""Two searches that run in the same generations equal the same searches alone."""

import subprocess
import sys

import numpy as np
import pytest
from two_searches import FIRST, SECOND, SECOND_POPULATION, TASK, train_or_resume

import mpi_es
from mpi_es.arrays import extract_group
from mpi_es.storage.names import rename_from_disk
from tests.conftest import MPIRUN

GENERATION_COUNT = 16


def assert_equal_to_separate_runs(run, train):
    first = train(TASK | FIRST, generations=GENERATION_COUNT)
    second = train(TASK | SECOND, population=SECOND_POPULATION, generations=GENERATION_COUNT)
    assert second.history["restarts"].any()
    expected = np.hstack([first.history["fitness"], second.history["fitness"]])
    np.testing.assert_array_equal(run.history["fitness"], expected)
    assert run.attrs["env_steps"] == first.attrs["env_steps"] + second.attrs["env_steps"]
    state = rename_from_disk(run.arrays("state"))
    for actual, alone in ((state, first), (extract_group(state, "searches/1"), second)):
        for name in ("mean", "normaliser/mean", "normaliser/scale"):
            np.testing.assert_array_equal(actual[name], alone.array(f"state/{name}"))


@pytest.mark.parametrize("stops", [[], [5, 11]], ids=["uninterrupted", "resumed"])
def test_on_one_rank(train, stops):
    for generation_count in (*stops, GENERATION_COUNT):
        run = train_or_resume("run", generation_count)
    assert_equal_to_separate_runs(run, train)


@pytest.mark.mpi
def test_on_three_ranks_with_a_resume(train):
    for count in (7, GENERATION_COUNT):
        arguments = MPIRUN, "-n", "3", sys.executable, "-m", "two_searches", "run", str(count)
        subprocess.run(arguments, check=True, timeout=300)
    assert_equal_to_separate_runs(mpi_es.load_run("run"), train)
