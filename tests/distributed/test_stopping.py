"""Signals and the time limit stop every rank together, in mid-episode, with the run saved."""

import os
import signal

import pytest

from mpi_es import load_run
from tests.distributed.support import (
    NO_GENERATION_LIMIT,
    SPHERE_FLAGS,
    assert_bitwise_equal,
    get_saved_generations,
)

pytestmark = pytest.mark.mpi
ENDLESS_FLAGS = ("--env", "faulty:Endless-v0", *NO_GENERATION_LIMIT, "--out", "run")
QUICK_CASES = {("SIGTERM", "last"), ("SIGINT", "all"), ("SIGUSR1", "first")}
RECIPIENTS = {"first": slice(1), "last": slice(-1, None), "all": slice(None)}


def assert_stopped(mpi, reason):
    run = load_run(mpi.directory / "run")
    assert (run.status, run.attrs["stop_reason"]) == ("stopped", reason)
    assert [path.name for path in run.folder.iterdir()] == ["run.h5"]


@pytest.mark.parametrize(
    ("name", "recipients"),
    [
        pytest.param(
            name, recipients, marks=[] if (name, recipients) in QUICK_CASES else pytest.mark.slow
        )
        for name in ("SIGTERM", "SIGINT", "SIGUSR1")
        for recipients in RECIPIENTS
    ],
)
def test_a_signal_cancels_endless_episodes(mpi, name, recipients):
    job = mpi.start_program(3, *ENDLESS_FLAGS)
    job.wait_until(lambda: len(list(mpi.directory.glob("started-*"))) == 3)
    for file in sorted(mpi.directory.glob("started-*"))[RECIPIENTS[recipients]]:
        os.kill(int(file.name.split("-")[-1]), signal.Signals[name])
    assert job.wait_for_exit() == (130 if name == "SIGINT" else 0), job.output
    assert_stopped(mpi, name)


@pytest.mark.parametrize("mpi", ["two-nodes"], indirect=True)
def test_stop_requests_from_two_nodes_reach_rank_0(mpi):
    test_a_signal_cancels_endless_episodes(mpi, "SIGTERM", "first")


@pytest.mark.slow
def test_a_signal_ends_a_long_compiled_game_of_tetris(mpi):
    """Dellacherie's weights give episodes of several days on a tall board."""
    mpi.start_driver(0, "create_tetris_expert").expect_success()
    board_flags = ("--env", "Tetris-v0", "--env-arg", "features=dellacherie", "height=28")
    start_flags = ("--warm-start", "expert", "--sigma", 1e-6, "--extra-variance", 0)
    job = mpi.start_program(2, *board_flags, *start_flags, *NO_GENERATION_LIMIT, "--out", "run")
    job.wait_until(lambda: "time left" in job.output)
    rank = job.find_rank_processes()[-1]
    start_cpu_time = rank.cpu_times().user
    job.wait_until(lambda: rank.cpu_times().user > start_cpu_time + 0.3)
    rank.send_signal(signal.SIGUSR1)
    job.expect_success()
    assert_stopped(mpi, "SIGUSR1")
    assert get_saved_generations(mpi.directory / "run") == 0


def test_a_signal_during_mpi_initialization_is_not_lost(mpi):
    # As in the program, which limits BLAS before NumPy loads: a BLAS thread would take the signal.
    env = {"OPENBLAS_NUM_THREADS": "1"}
    mpi.start_driver(2, "train_with_signal_during_mpi_init", env=env).expect_success()
    assert_stopped(mpi, "SIGUSR1")


def test_the_time_limit_cancels_endless_episodes(mpi):
    mpi.start_driver(
        2, "run_with_short_timeouts", *ENDLESS_FLAGS, "--time-limit", 0.1
    ).expect_success()
    assert_stopped(mpi, "time-limit")


@pytest.mark.slow
def test_a_run_stopped_through_its_launcher_is_bitwise_reproducible(mpi):
    job = mpi.start_program(
        2, *SPHERE_FLAGS, *NO_GENERATION_LIMIT, "--save-every", 0.1, "--out", "run"
    )
    job.wait_until(lambda: get_saved_generations(mpi.directory / "run") > 0)
    job.process.terminate()  # Open MPI follows this with a SIGKILL
    job.wait_for_exit()
    limit_flags = ("--generations", get_saved_generations(mpi.directory / "run") + 3)
    direct = mpi.start_program(0, *SPHERE_FLAGS, *limit_flags, "--out", "direct")
    mpi.start_program(3, "resume", "run", *limit_flags).expect_success()
    direct.expect_success()
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")
