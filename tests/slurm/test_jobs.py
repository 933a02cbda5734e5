"""The scripts in jobs/, submitted to the one-node SLURM that run.sh starts."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from mpi_es import load_run
from tests.distributed.support import (
    SPHERE_FLAGS,
    assert_bitwise_equal,
    get_saved_generations,
    wait_until,
)

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("MPI_ES_TEST_SLURM" not in os.environ, reason="run tests/slurm/run.sh"),
]
JOBS = Path(__file__).parents[2] / "jobs"
SLOW_FLAGS = (
    "--objective",
    "faulty:compute_sphere_slowly",
    "--dim",
    5,
    "--population",
    6,
    "--generations",
    400,
)
FREQUENT_CHECKPOINTS = ("--save-every", 0.5)


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def get_job_field(job, name):
    return re.search(rf"\b{name}=(\S+)", run_command("scontrol", "show", "job", job))[1]


def wait_for_job(job):
    """(state, restarts), once the job has left the queue."""
    wait_until(lambda: not run_command("squeue", "--noheader", "--jobs", job), 180, 0.5)
    return get_job_field(job, "JobState"), int(get_job_field(job, "Restarts"))


def send_usr1(job):
    run_command("scancel", "--batch", "--signal=USR1", job)


@pytest.fixture
def sbatch(tmp_path):
    """Submits from outside the checkout. `compute_sphere_slowly` is initially slow."""
    (tmp_path / "slow").touch()
    job_ids = []

    def submit(script, *arguments, options=(), env=None):
        command = ("sbatch", "--parsable", "--ntasks=2", "--output=log", *options, JOBS / script)
        job_ids.append(
            run_command(*command, *arguments, cwd=tmp_path, env=os.environ | (env or {}))
        )
        return job_ids[-1]

    yield submit
    subprocess.run(["scancel", "--quiet", *job_ids])
    print(*(log.read_text() for log in tmp_path.glob("log*")))


def test_a_job_is_requeued_at_its_time_limit_and_is_bitwise_reproducible(sbatch, program, tmp_path):
    # SLURM itself sends SIGUSR1, at its next half-minute check of the reduced limit.
    job = sbatch(
        "train.sh", *SLOW_FLAGS, *FREQUENT_CHECKPOINTS, "--out", "my run", options=["--time=30"]
    )
    wait_until(lambda: get_saved_generations(tmp_path / "my run") > 0)
    run_command("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_until(lambda: get_job_field(job, "Restarts") == "1", interval=0.5)
    run_command("scontrol", "update", f"JobId={job}", "TimeLimit=30")
    (tmp_path / "slow").unlink()

    assert wait_for_job(job) == ("COMPLETED", 1)
    attrs = load_run(tmp_path / "my run").attrs
    assert (attrs["status"], attrs["launches"], attrs["ranks"]) == ("finished", 2, 2)
    assert "stopped on SIGUSR1" in (tmp_path / "log").read_text()  # the first launch's log is kept
    program(*SLOW_FLAGS, "--out", "direct")
    assert_bitwise_equal(tmp_path / "my run", tmp_path / "direct")


def test_a_requeued_task_does_not_affect_the_rest_of_its_array(sbatch, program, tmp_path):
    array = sbatch(
        "array.sh",
        *SLOW_FLAGS,
        *FREQUENT_CHECKPOINTS,
        options=["--array=1,3", "--output=log%a"],
    )
    other, last = (tmp_path / f"runs/array-{array}" / n for n in ("pgpe-seed0", "ars-seed1"))
    wait_until(lambda: get_saved_generations(other) > 0 and get_saved_generations(last) > 0)
    assert (
        get_job_field(f"{array}_3", "JobId") == array
    )  # the task whose plain id is that of the whole array
    send_usr1(f"{array}_3")
    wait_until(lambda: get_job_field(f"{array}_3", "Restarts") == "1", interval=0.5)
    (tmp_path / "slow").unlink()

    assert wait_for_job(f"{array}_3") == ("COMPLETED", 1)
    assert wait_for_job(f"{array}_1") == ("COMPLETED", 0)
    for directory, algo, seed, launches in ((other, "pgpe", 0, 1), (last, "ars", 1, 2)):
        assert load_run(directory).attrs["launches"] == launches
        program(*SLOW_FLAGS, "--algo", algo, "--seed", seed, "--out", algo)
        assert_bitwise_equal(directory, tmp_path / algo)


def test_a_sweep_is_requeued_and_continues(sbatch, program, tmp_path):
    job = sbatch("sweep.sh", *SLOW_FLAGS, *FREQUENT_CHECKPOINTS, "--grid", "seed=0..2")
    directories = [tmp_path / f"runs/job-{job}/seed={seed}" for seed in range(3)]
    wait_until(lambda: all(get_saved_generations(path) > 0 for path in directories[:2]))
    send_usr1(job)
    wait_until(lambda: get_job_field(job, "Restarts") == "1", interval=0.5)
    (tmp_path / "slow").unlink()

    assert wait_for_job(job) == ("COMPLETED", 1)
    assert "2 stopped, 1 not started" in (tmp_path / "log").read_text()
    assert [load_run(path).status for path in directories] == ["finished"] * 3
    program(*SLOW_FLAGS, "--seed", 1, "--out", "direct")
    assert_bitwise_equal(directories[1], tmp_path / "direct")


def test_a_cancelled_job_stays_cancelled_and_can_be_resumed_by_name(sbatch, tmp_path):
    job = sbatch("train.sh", *SLOW_FLAGS, *FREQUENT_CHECKPOINTS)
    directory = tmp_path / f"runs/job-{job}"
    wait_until(lambda: get_saved_generations(directory) > 0)
    run_command("scancel", job)
    assert wait_for_job(job) == ("CANCELLED", 0)

    total = get_saved_generations(directory) + 1
    assert wait_for_job(sbatch("train.sh", "resume", "--generations", total, directory)) == (
        "COMPLETED",
        0,
    )
    assert get_saved_generations(directory) == total


def test_a_preempted_job_is_requeued_and_can_still_be_cancelled(sbatch, program, tmp_path):
    program(*SLOW_FLAGS, "--generations", 1, "--out", "run")
    job = sbatch("train.sh", "resume", "--generations", 400, *FREQUENT_CHECKPOINTS, "run")
    wait_until(lambda: get_saved_generations(tmp_path / "run") > 1)
    run_command("sbatch", "--partition=urgent", "--ntasks=32", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: get_job_field(job, "Restarts") == "1", 50, 0.5)  # within the GraceTime
    attrs = load_run(tmp_path / "run").attrs
    assert attrs["stop_reason"] == "SIGTERM"
    assert f"at generation {attrs['generations']}" in (tmp_path / "log").read_text()

    wait_until(lambda: get_saved_generations(tmp_path / "run") > attrs["generations"])
    assert "PreemptTime=2" not in run_command("scontrol", "show", "job", job)
    run_command("scancel", job)
    assert wait_for_job(job) == ("CANCELLED", 1)


def test_a_launch_without_progress_is_not_requeued(sbatch, tmp_path):
    job = sbatch(
        "train.sh", "--objective", "faulty:sleep_two_seconds", "--dim", 5, "--population", 1000
    )
    wait_until(lambda: list(tmp_path.glob("started-*")))
    send_usr1(job)
    assert wait_for_job(job) == ("FAILED", 0)
    assert load_run(tmp_path / f"runs/job-{job}").attrs["stop_reason"] == "SIGUSR1"
    assert "not requeued" in (tmp_path / "log").read_text()


def test_a_stalled_job_is_requeued_until_a_launch_makes_no_progress(sbatch, tmp_path):
    flags = ("--objective", "long_calls:suspend_rank_1", "--stall-timeout", 15, "--out", "run")
    job = sbatch("train.sh", *SLOW_FLAGS, *FREQUENT_CHECKPOINTS, *flags)
    wait_until(lambda: get_saved_generations(tmp_path / "run") > 0)
    (tmp_path / "suspend").touch()
    assert wait_for_job(job) == ("FAILED", 1)
    attrs, log = load_run(tmp_path / "run").attrs, (tmp_path / "log").read_text()
    assert (attrs["status"], attrs["launches"]) == ("failed", 2)
    assert log.count(f"error: stall: rank 1 on {socket.gethostname()}") == 2
    assert log.count("requeueing job") == log.count("not requeued") == 1


def test_a_stalled_sweep_is_requeued_and_continues(sbatch, program, tmp_path):
    flags = (*SLOW_FLAGS, "--objective", "long_calls:suspend_rank_1", "--stall-timeout", 15)
    job = sbatch("sweep.sh", *flags, *FREQUENT_CHECKPOINTS, "--grid", "seed=0,1", "--out", "sweep")
    wait_until(lambda: get_saved_generations(tmp_path / "sweep/seed=1") > 0)
    (tmp_path / "suspend").touch()
    wait_until(lambda: "requeueing job" in (tmp_path / "log").read_text())
    for name in ("suspend", "slow"):
        (tmp_path / name).unlink()
    assert wait_for_job(job) == ("COMPLETED", 1)
    program(*SLOW_FLAGS, "--seed", 1, "--out", "direct")
    assert_bitwise_equal(tmp_path / "sweep/seed=1", tmp_path / "direct")


def test_the_site_file_leaves_the_choice_of_mpi_plugin_to_slurm():
    script = f"source '{JOBS}/site.sh'; echo ${{SLURM_MPI_TYPE-unset}}"
    assert run_command("bash", "-c", script) == "unset"


def test_sigusr1_during_startup_ends_the_job(sbatch, tmp_path):
    jobs = shutil.copytree(JOBS, tmp_path / "site jobs")
    with (jobs / "site.sh").open("a") as site:
        site.write("kill -USR1 $$\n")
    assert wait_for_job(sbatch(jobs / "train.sh", *SLOW_FLAGS)) == ("FAILED", 0)
    assert "not requeued" in (tmp_path / "log").read_text()


def test_the_run_of_another_job_is_not_modified(sbatch, program, tmp_path):
    program(*SPHERE_FLAGS, "--generations", 2, "--out", "old")
    before = (tmp_path / "old/run.h5").read_bytes()
    (tmp_path / "settings.toml").write_text('out = "old"')
    job = sbatch(
        "train.sh", *SLOW_FLAGS, "--config", "settings.toml", env={"SLURM_RESTART_COUNT": "1"}
    )
    assert wait_for_job(job) == ("FAILED", 0)
    assert (tmp_path / "log").read_text().count("already holds a run") == 1
    assert (tmp_path / "old/run.h5").read_bytes() == before


def test_srun_without_mpi_is_rejected(sbatch, tmp_path):
    assert wait_for_job(sbatch("train.sh", *SLOW_FLAGS, env={"SLURM_MPI_TYPE": "none"})) == (
        "FAILED",
        0,
    )
    assert (tmp_path / "log").read_text().count("COMM_WORLD has size 1") == 1
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    "problem",
    [
        # With one parameter, the default population is too small for five ranks, and is raised.
        ("--objective", "faulty:compute_sphere", "--dim", 1),
        ("--env", "Swimmer-v5"),  # for which --population would select another strategy
    ],
)
def test_the_scaling_job_repeats_one_search_on_fewer_ranks(sbatch, tmp_path, problem):
    job = sbatch("scaling.sh", *problem, "--generations", 3, options=["--ntasks=5"])
    assert wait_for_job(job) == ("COMPLETED", 0)
    rows = [line.split() for line in (tmp_path / "log").read_text().splitlines()[-3:]]
    assert [(row[0], row[-1]) for row in rows] == [("1", "yes"), ("2", "yes"), ("5", "yes")]
