"""Collectives, error propagation and sub-communicators, under real MPI libraries."""

import sys
from pathlib import Path

import pytest

import mpi_es
from tests.distributed.support import SPHERE_FLAGS, assert_bitwise_equal

pytestmark = pytest.mark.mpi


def start_checks(mpi, rank_count, *names, env=None):
    script = Path(__file__).with_name("rank_checks.py")
    return mpi.start_command(rank_count, sys.executable, script, *names, env=env)


def run_checks(mpi, rank_count, *names):
    return start_checks(mpi, rank_count, *names).expect_success()


def test_collectives_errors_and_stops_on_three_ranks(mpi):
    """One job runs all of these, because starting a job takes longer than they do."""
    output = run_checks(
        mpi,
        3,
        "check_thread_level",
        "check_allgather",
        "check_compilation_order",
        "check_error_interrupts_blocked_ranks",
        "check_skip",
        "check_blocked_rank_is_reported_and_stopped",
    )
    assert not output


@pytest.mark.slow
def test_an_error_outside_episodes_is_raised_on_every_rank(mpi):
    run_checks(mpi, 3, "check_error_outside_episodes")


@pytest.mark.slow
@pytest.mark.parametrize("rank_count", [4, 7])
def test_allgather_on_more_ranks(mpi, rank_count):
    run_checks(mpi, rank_count, "check_allgather")


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_run_on_root_returns_more_than_2_gib(mpi):
    run_checks(mpi, 2, "check_large_broadcast")


@pytest.mark.slow
@pytest.mark.parametrize("blocked_rank", [0, 2])
def test_an_error_aborts_a_job_with_an_unresponsive_rank(mpi, blocked_rank):
    env = {"FAULT": f"native:{blocked_rank}"}
    job = start_checks(mpi, 3, "raise_while_another_rank_is_unresponsive", env=env)
    assert job.expect_failure().count("ZeroDivisionError: the only report") == 1


@pytest.mark.slow
def test_a_long_checkpoint_is_not_cut_short(mpi):
    run_checks(mpi, 2, "check_long_checkpoint")


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_open_mpi_runs_with_ucx_as_its_only_window_component(mpi):
    flags = (*SPHERE_FLAGS, "--generations", 3, "--out", "run")
    mpi.start_program(2, *flags, env={"OMPI_MCA_osc": "ucx"}).expect_success()
    assert "Open MPI" in mpi_es.load_run(mpi.directory / "run").attrs["versions"]["mpi"]


@pytest.mark.slow
def test_two_trainings_run_on_split_communicators(mpi):
    run_checks(mpi, 3, "train_on_split_communicators")
    for seed in (0, 1):
        reference = mpi.directory / f"reference{seed}"
        settings = {"dim": 5, "population": 6, "generations": 5, "quiet": True}
        mpi_es.train(settings, objective="faulty:compute_sphere", seed=seed, out=reference)
        assert_bitwise_equal(mpi.directory / f"run{seed}", reference)
