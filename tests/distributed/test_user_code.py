"""Whole jobs whose user code raises, exits, blocks, forks or changes directory."""

import signal

import pytest

from mpi_es import load_run
from tests.distributed.support import (
    NO_GENERATION_LIMIT,
    SPHERE_FLAGS,
    assert_bitwise_equal,
    get_saved_generations,
)

pytestmark = [pytest.mark.mpi, pytest.mark.slow]
on_1_and_2_ranks = pytest.mark.parametrize(
    ("mpi", "rank_count"), [("default", 0), ("default", 2), ("openmpi", 2)], indirect=["mpi"]
)
PROBLEMS = {
    "objective": (*SPHERE_FLAGS, "--objective", "faulty:fail_on_call_300"),
    "step": ("--env", "faulty:Faulty-v0", "--population", 6),
}


def start_faulty_job(mpi, rank_count, fault, *flags, problem="objective"):
    """The fault occurs on the last rank."""
    flags = (*PROBLEMS[problem], *NO_GENERATION_LIMIT, "--out", "run", *flags)
    env = {"FAULT": f"{fault}:{max(rank_count - 1, 0)}"}
    return mpi.start_driver(rank_count, "run_with_short_timeouts", *flags, env=env)


def wait_for_fault(mpi, job):
    job.wait_until(lambda: list(mpi.directory.glob("started-*")))


def assert_saved(mpi, status, reason):
    run = load_run(mpi.directory / "run")
    assert run.attrs["status"] == status and reason in run.attrs["stop_reason"]
    assert run.attrs["generations"] >= 5
    return run


@on_1_and_2_ranks
def test_an_error_saves_every_generation_and_skip_finishes_the_run(mpi, rank_count):
    flags = (*SPHERE_FLAGS, "--objective", "faulty:raise_rarely", "--generations", 100)
    output = mpi.start_program(rank_count, *flags, "--out", "run").expect_failure()
    assert output.count("RuntimeError: solver") == 1 and "--on-error skip" in output
    generation_count = get_saved_generations(mpi.directory / "run")
    mpi.start_program(0, "resume", "run").expect_failure()  # completes no further generation
    assert get_saved_generations(mpi.directory / "run") == generation_count > 0

    output = mpi.start_program(rank_count, "resume", "run", "--on-error", "skip").expect_success()
    assert output.count("RuntimeError: solver") == 1
    mpi.start_program(0, *flags, "--on-error", "skip", "--out", "direct").expect_success()
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")
    assert load_run(mpi.directory / "run").history["failed"].sum() > 0


@on_1_and_2_ranks
def test_sys_exit_is_a_saved_failure(mpi, rank_count):
    assert start_faulty_job(mpi, rank_count, "exit").expect_failure().count("was called") == 1
    assert_saved(mpi, "failed", "sys.exit(0)")


@on_1_and_2_ranks
@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_blocked_call_is_reported_and_a_signal_stops_it(mpi, rank_count, problem):
    job = start_faulty_job(mpi, rank_count, "sleep", problem=problem)
    job.wait_until(lambda: f"on rank {max(rank_count - 1, 0)} has been running" in job.output)
    job.find_rank_processes()[0].terminate()
    job.expect_success()
    assert_saved(mpi, "stopped", "SIGTERM")


@on_1_and_2_ranks
def test_an_episode_timeout_ends_the_job_or_is_counted(mpi, rank_count):
    start_faulty_job(mpi, rank_count, "sleep", "--episode-timeout", 1).expect_failure()
    generation_count = assert_saved(mpi, "failed", "--episode-timeout").attrs["generations"]
    flags = ("resume", "run", "--on-error", "skip", "--generations", generation_count + 150)
    mpi.start_program(rank_count, *flags, env={"FAULT": "sleep:all"}).expect_success()
    assert 1 <= load_run(mpi.directory / "run").history["timed_out"].sum() <= 2


@on_1_and_2_ranks
def test_a_signal_ends_a_call_that_is_blocked_in_native_code(mpi, rank_count):
    job = start_faulty_job(mpi, rank_count, "native")
    wait_for_fault(mpi, job)
    for process in job.find_rank_processes():
        process.send_signal(signal.SIGUSR1)
    assert "rank 0 did not stop" in job.expect_failure()
    assert_saved(mpi, "stopped", "SIGUSR1")


def test_the_time_limit_ends_a_call_that_holds_the_gil(mpi):
    job = start_faulty_job(mpi, 0, "gil", "--time-limit", 10, "--save-every", 0.001)
    assert "block_in_native_code" in job.expect_failure()
    assert get_saved_generations(mpi.directory / "run") >= 0


@on_1_and_2_ranks
def test_the_time_limit_ends_a_step_that_blocks_during_startup(mpi, rank_count):
    job = start_faulty_job(mpi, rank_count, "startup", "--time-limit", 1, problem="step")
    assert "did not stop" in job.expect_failure()


def test_a_suspended_rank_is_reported_and_a_signal_ends_the_job(mpi):
    job = start_faulty_job(mpi, 2, "none", "--save-every", 0.1)
    job.wait_until(lambda: get_saved_generations(mpi.directory / "run") >= 5)
    processes = {
        process.environ().get("PMI_RANK") or process.environ()["OMPI_COMM_WORLD_RANK"]: process
        for process in job.find_rank_processes()
    }
    processes["1"].suspend()
    job.wait_until(lambda: "no response from rank 1" in job.output)
    processes["0"].terminate()
    job.expect_failure()
    assert_saved(mpi, "stopped", "SIGTERM")


@on_1_and_2_ranks
@pytest.mark.parametrize("function", ["use_process_pool", "change_directory"])
def test_user_code_may_fork_and_change_directory(mpi, rank_count, function):
    flags = (*SPHERE_FLAGS, "--objective", f"faulty:{function}", "--generations", 5, "--out", "run")
    mpi.start_program(rank_count, *flags).expect_success()
    assert_saved(mpi, "finished", "generations")
