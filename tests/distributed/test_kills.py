"""kill -9 at any moment leaves a file that opens and resumes."""

import random
import time

import h5py
import pytest

from mpi_es import load_run
from tests.distributed.support import (
    NO_GENERATION_LIMIT,
    SPHERE_FLAGS,
    assert_bitwise_equal,
    get_saved_generations,
    wait_until,
)

pytestmark = pytest.mark.mpi
PENDULUM_FLAGS = ("--env", "Pendulum-v1", "--algo", "pgpe", "--population", 32)


def suspend_during_checkpoint(job, directory):
    """Suspend the ranks while the temporary file of a checkpoint exists."""
    ranks = job.find_rank_processes()

    def try_suspend():
        time.sleep(random.uniform(0, 0.02))
        for rank in ranks:
            rank.suspend()
        wait_until(lambda: all(rank.status() == "stopped" for rank in ranks), interval=0.001)
        if any(directory.glob(".*.tmp")):
            return True
        for rank in ranks:
            rank.resume()

    wait_until(try_suspend, interval=0)


@pytest.mark.parametrize(
    ("mpi", "kill_count"),
    [
        ("default", 5),
        pytest.param("default", 100, marks=pytest.mark.slow),
        pytest.param("openmpi", 5, marks=pytest.mark.slow),
        pytest.param("two-nodes", 5, marks=pytest.mark.slow),
    ],
    indirect=["mpi"],
)
def test_a_repeatedly_killed_run_is_bitwise_reproducible(mpi, kill_count, cli):
    directory, saved_count = mpi.directory / "run", 0
    arguments = (*PENDULUM_FLAGS, *NO_GENERATION_LIMIT, "--save-every", 0.01, "--out", "run")
    for kill_index in range(kill_count):
        job = mpi.start_program((2, 1, 3)[kill_index % 3], *arguments)
        job.wait_until(
            lambda saved_count=saved_count: get_saved_generations(directory) > saved_count
        )
        time.sleep(random.uniform(0, 0.1))
        if kill_index % 2 == 0:
            suspend_during_checkpoint(job, directory)
        job.kill_ranks()

        run, arguments = load_run(directory), ("resume", "run")
        saved_count = run.attrs["generations"]
        assert run.status == "killed"
        assert run.history["generation"].tolist() == [*range(1, saved_count + 1)]
        assert run.arrays("state")["counters/generation"] == saved_count

    mpi.start_program(3, "resume", "run", "--generations", saved_count + 3).expect_success()
    assert cli(*PENDULUM_FLAGS, "--generations", saved_count + 3, "--out", "direct")[0] == 0
    assert_bitwise_equal(directory, mpi.directory / "direct")
    assert [path.name for path in directory.iterdir()] == ["run.h5"]


def test_a_run_continues_beside_a_reader_and_rejects_a_second_writer(mpi):
    directory = mpi.directory / "run"
    job = mpi.start_program(
        2, *SPHERE_FLAGS, *NO_GENERATION_LIMIT, "--save-every", 0.1, "--out", "run"
    )
    job.wait_until(lambda: get_saved_generations(directory) > 0)
    with h5py.File(directory / "run.h5") as reader:
        output = mpi.start_program(2, "resume", "run").expect_failure()
        assert output.count("another job is writing") == 1
        previous_count = get_saved_generations(directory)
        job.wait_until(lambda: get_saved_generations(directory) > previous_count)
        assert len(reader["history/fitness"][:]) == reader.attrs["generations"]
    assert job.process.poll() is None


def test_a_resume_with_different_noise_adds_a_note(mpi):
    output = mpi.start_driver(2, "resume_with_different_noise").expect_success()
    assert output.count("on new noise") == 1
    assert get_saved_generations(mpi.directory / "run") == 4
