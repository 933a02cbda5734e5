"""A job that loses a host ends with a checkpoint, which resumes to the result of one process."""

import signal
import sys
import time

import pytest

from mpi_es import load_run
from tests.distributed.support import (
    NO_GENERATION_LIMIT,
    SPHERE_FLAGS,
    assert_bitwise_equal,
    get_saved_generations,
    wait_until,
)

pytestmark = pytest.mark.nodes
with_mpich = pytest.mark.parametrize("cluster", ["mpich"], indirect=True)
with_open_mpi = pytest.mark.parametrize("cluster", ["openmpi"], indirect=True)
RUN_FLAGS = (*SPHERE_FLAGS, "--objective", "long_calls:compute_sphere_with_pause")
ENDLESS_FLAGS = (*RUN_FLAGS, *NO_GENERATION_LIMIT, "--save-every", 0.2)
STALL_SECONDS = 6
ONE_RANK_PER_HOST = (1, 1, 1)


def start_with_short_default(cluster, *arguments, **options):
    """Unlike --stall-timeout, the default cannot expire because this machine is overloaded."""
    command = (sys.executable, "-m", "long_calls", STALL_SECONDS, *arguments)
    return cluster.start_command(*command, **options)


def start_training(cluster, *flags, **options):
    job = start_with_short_default(cluster, *ENDLESS_FLAGS, "--out", "run", *flags, **options)
    wait_for_generations(job, cluster.directory / "run")
    return job


def wait_for_generations(job, directory):
    previous_count = max(get_saved_generations(directory), 0)
    job.wait_until(lambda: get_saved_generations(directory) > previous_count + 1)


def start_long_call(cluster, job, rank, seconds):
    (cluster.directory / "pause").write_text(str(seconds))
    (cluster.directory / "pause").rename(cluster.directory / f"pause-{rank}")
    job.wait_until((cluster.directory / f"paused-{rank}").exists)


def expect_stall(cluster, job, text):
    output, attributes = job.expect_failure(), load_run(cluster.directory / "run").attrs
    assert attributes["status"] == "failed" and text in attributes["stop_reason"], output
    assert output.count(f"error: {attributes['stop_reason']}") == 1, output


def assert_resume_is_bitwise_equal(cluster, cli):
    limit_flags = ("--generations", get_saved_generations(cluster.directory / "run") + 3)
    job = cluster.start_program("resume", "run", *limit_flags, rank_counts=(1, 2, 1))
    assert cli(*SPHERE_FLAGS, *limit_flags, "--out", "direct")[0] == 0
    job.expect_success()
    assert_bitwise_equal(cluster.directory / "run", cluster.directory / "direct")


def test_a_signal_to_a_remote_rank_stops_every_host(cluster, cli):
    job = start_training(cluster)
    cluster.find_rank_processes("gamma")[-1].send_signal(signal.SIGUSR1)
    job.expect_success()
    run = load_run(cluster.directory / "run")
    assert (run.status, run.attrs["stop_reason"]) == ("stopped", "SIGUSR1")
    assert_resume_is_bitwise_equal(cluster, cli)


def test_a_killed_host_ends_the_job(cluster, cli):
    job = start_training(cluster)
    cluster.hosts["gamma"].kill_processes()
    job.expect_failure()
    wait_until(lambda: not any(host.find_processes() for host in cluster.hosts.values()))
    # A job that SLURM requeues would open the same segments of MPICH again.
    assert "mpich" not in cluster.hosts["gamma"].run_script("ls /dev/shm")
    assert_resume_is_bitwise_equal(cluster, cli)


def test_a_partitioned_host_is_named_and_ends_the_job(cluster, cli):
    job = start_training(cluster)
    cluster.disconnect_host("gamma")
    expect_stall(cluster, job, "rank 3 on gamma did not respond")
    wait_until(lambda: not cluster.find_rank_processes("gamma"))
    cluster.connect_host("gamma")
    assert_resume_is_bitwise_equal(cluster, cli)


@with_mpich
def test_the_first_host_writes_a_checkpoint_if_it_is_the_partitioned_one(cluster):
    job = start_training(cluster, "--save-every", 1, rank_counts=ONE_RANK_PER_HOST)
    cluster.disconnect_host("alpha")
    expect_stall(cluster, job, "on beta and rank 2 on gamma did not respond to rank 0 on alpha")


@with_mpich
def test_a_signal_ends_a_partitioned_job_before_the_stall_timeout(cluster):
    job = cluster.start_program(*ENDLESS_FLAGS, "--out", "run", rank_counts=(1, 1))
    wait_for_generations(job, cluster.directory / "run")
    cluster.disconnect_host("beta")
    job.wait_until(lambda: "no response from rank 1 on beta" in job.output)
    cluster.find_rank_processes("alpha")[0].send_signal(signal.SIGUSR1)
    job.expect_failure()
    assert load_run(cluster.directory / "run").attrs["stop_reason"] == "SIGUSR1"


@with_mpich
def test_a_partition_ends_an_evaluation(cluster, cli):
    assert cli(*RUN_FLAGS, "--generations", 1, "--out", "run")[0] == 0
    arguments = ("eval", "run", "--episodes", 10**5)
    job = start_with_short_default(cluster, *arguments, rank_counts=(1, 1))
    start_long_call(cluster, job, 1, 0)  # returns once rank 1 is running episodes
    cluster.disconnect_host("beta")
    assert job.expect_failure().count("error: stall: rank 1 on beta") == 1


@with_mpich
def test_a_host_without_a_heartbeat_connection_trains_with_a_note(cluster):
    cluster.hosts["beta"].run_script(
        "grep -v alpha /etc/hosts >/dev/shm/hosts; mount --bind /dev/shm/hosts /etc/hosts"
    )
    job = cluster.start_program(*SPHERE_FLAGS, "--generations", 2, rank_counts=ONE_RANK_PER_HOST)
    assert "--stall-timeout does not cover rank 1 on beta:" in job.expect_success()


@with_open_mpi
def test_a_partition_between_two_other_hosts_ends_the_job(cluster):
    """Rank 0 reaches every rank, as it does when a network recovers and MPI does not."""
    job = start_training(cluster, rank_counts=ONE_RANK_PER_HOST)
    cluster.isolate_hosts("beta", "gamma")
    expect_stall(cluster, job, "every rank waited in MPI")


@with_mpich
def test_a_partition_ends_a_sweep_with_a_checkpoint_of_each_run(cluster):
    arguments = ("sweep", *ENDLESS_FLAGS, "--grid", "seed=0..2", "--out", "sweep")
    job = start_with_short_default(cluster, *arguments, rank_counts=ONE_RANK_PER_HOST)
    directories = [cluster.directory / f"sweep/seed={seed}" for seed in range(3)]
    for directory in directories:
        wait_for_generations(job, directory)
    cluster.disconnect_host("gamma")
    assert job.expect_failure().count("error: stall: rank 2 on gamma") == 1
    for directory in directories[:2]:
        assert "on gamma" in load_run(directory).attrs["stop_reason"]
    assert (cluster.directory / "sweep/.stop").read_text().startswith("stall")


@with_mpich
def test_the_default_allows_long_native_calls_and_a_suspension(cluster):
    job, directory = (
        start_training(cluster, rank_counts=ONE_RANK_PER_HOST),
        cluster.directory / "run",
    )
    for rank in (2, 0):
        start_long_call(cluster, job, rank, 1.5 * STALL_SECONDS)
        time.sleep(1.5 * STALL_SECONDS)
        wait_for_generations(job, directory)
    processes = [x for name in cluster.hosts for x in cluster.find_rank_processes(name)]
    for process in processes:
        process.suspend()
    time.sleep(1.5 * STALL_SECONDS)
    for process in processes:
        process.resume()
    time.sleep(2)  # for several checks of the stall monitor
    wait_for_generations(job, directory)
