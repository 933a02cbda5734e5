"""Whole sweeps, in this process and under mpirun."""

import os
import subprocess
import time
from contextlib import closing

import pytest

from mpi_es import load_run
from mpi_es.storage.writer import CheckpointWriter
from tests.distributed.support import assert_bitwise_equal

RUN_FLAGS = ("--objective", "sweep_inputs:compute_sphere", "--dim", 3, "--generations", 30)
SWEEP_FLAGS = ("sweep", *RUN_FLAGS, "--out", "sweep")


def read_statuses(directory):
    return {path.parent.name: load_run(path).status for path in directory.glob("*/run.h5")}


def read_run_files(directory):
    return {path: path.read_bytes() for path in directory.glob("*/run.h5")}


def test_runs_equal_separate_runs_and_log_two_lines_each(cli, tmp_path):
    exit_code, stdout, _ = cli(*SWEEP_FLAGS, "--grid", "seed=0..1", "algo=cmaes,pgpe")
    assert exit_code == 0 and len(stdout.splitlines()) == 2 + 2 * 4
    assert len(os.listdir(tmp_path / "sweep")) == 4
    cli(*RUN_FLAGS, "--algo", "pgpe", "--seed", 1, "--out", "alone")
    assert_bitwise_equal(tmp_path / "sweep/algo=pgpe,seed=1", tmp_path / "alone")


def test_finished_runs_are_skipped_and_other_settings_are_rejected(cli, tmp_path):
    cli(*SWEEP_FLAGS, "--grid", "seed=0")
    files = read_run_files(tmp_path / "sweep")
    for flag in ("--sigma", "--generations"):
        exit_code, _, stderr = cli(*SWEEP_FLAGS, "--grid", "seed=1,0", flag, 7)
        assert exit_code == 2 and f"seed=0 holds a run whose {flag[2:]} is" in stderr
    assert "0 to train" in cli(*SWEEP_FLAGS, "--grid", "seed=0")[1]
    assert read_run_files(tmp_path / "sweep") == files
    assert "1 to train" in cli(*SWEEP_FLAGS, "--grid", "seed=1,0", "--save-every", 5)[1]
    assert read_run_files(tmp_path / "sweep").items() > files.items()


def test_grid_sets_table_keys_and_user_defined_settings_over_a_file(cli, tmp_path):
    (tmp_path / "base.toml").write_text(
        'algo = "sweep_inputs:HillClimber"\nstep_factor = 3\nobjective_arg = {mode = "other"}'
    )
    grid = ("step-factor=0.5", "objective_arg.center=1,2")
    assert cli(*SWEEP_FLAGS, "--config", "base.toml", "--grid", *grid)[0] == 0
    configs = [load_run(path).config for path in sorted((tmp_path / "sweep").iterdir())]
    assert [(config["step_factor"], config["objective_arg"]) for config in configs] == [
        (0.5, {"mode": "other", "center": center}) for center in (1, 2)
    ]
    assert "0 to train" in cli(*SWEEP_FLAGS, "--config", "base.toml", "--grid", *grid)[1]


def test_failed_run_does_not_stop_the_others_and_is_retried(cli, tmp_path):
    arguments = (*SWEEP_FLAGS, "--grid", "objective_arg.mode=broken,normal")
    (tmp_path / "broken").touch()
    exit_code, _, stderr = cli(*arguments)
    error_path = tmp_path / "sweep/objective_arg.mode=broken/error.log"
    assert exit_code == 1 and "1 finished, 1 failed" in stderr and "broken objective" in stderr
    assert "in compute_sphere" in error_path.read_text()
    (tmp_path / "broken").unlink()
    assert cli(*arguments)[0] == 0 and not error_path.exists()


def test_time_limit_stops_the_sweep_and_keeps_default_criteria(cli, tmp_path):
    (tmp_path / "slow").touch()
    flags = (*RUN_FLAGS[:4], "--objective-arg", "mode=slow")
    arguments = ("sweep", *flags, "--grid", "seed=0,1", "--out", "sweep")
    # The launch time is estimated from the CPU time, which includes that of earlier tests.
    exit_code, stdout, _ = cli(*arguments, "--time-limit", time.thread_time() + 2)
    assert exit_code == 0 and "1 stopped, 1 not started" in stdout
    config = load_run(tmp_path / "sweep/seed=0").config
    assert config["generations"] == 1000 and "time_limit" not in config
    (tmp_path / "slow").unlink()
    assert "resumed  seed=0" in cli(*arguments)[1]
    cli(*flags, "--out", "alone")
    assert_bitwise_equal(tmp_path / "sweep/seed=0", tmp_path / "alone")


def test_second_job_is_rejected(cli, tmp_path):
    with closing(CheckpointWriter(tmp_path / "sweep")):
        exit_code, _, stderr = cli(*SWEEP_FLAGS, "--grid", "seed=0")
    assert exit_code == 2 and "another job is writing" in stderr


@pytest.mark.slow
def test_signal_to_one_rank_stops_every_group(program, cli, tmp_path):
    arguments = (*SWEEP_FLAGS, "--grid", "objective_arg.mode=slow,signal,normal,other")
    for name in ("slow", "signal"):
        (tmp_path / name).touch()
    assert "2 stopped, 2 not started" in program(*arguments, ranks=2).stdout
    run = load_run(tmp_path / "sweep/objective_arg.mode=slow")
    assert run.attrs["stop_reason"] == "SIGUSR1"

    for name in ("slow", "signal"):
        (tmp_path / name).unlink()
    stdout = program(*arguments, ranks=2).stdout
    assert (stdout.count("resumed "), stdout.count("started ")) == (2, 2)
    cli(*RUN_FLAGS, "--out", "alone")
    for directory in (tmp_path / "sweep").iterdir():
        assert_bitwise_equal(directory, tmp_path / "alone")


@pytest.mark.slow
def test_failure_on_one_rank_of_a_group_is_reported_once(program, tmp_path):
    (tmp_path / "broken").touch()
    grid = ("--grid", "objective_arg.mode=broken,normal", "--population", 1024)
    process = program(*SWEEP_FLAGS, *grid, ranks=3, check=False)
    assert process.returncode == 1 and process.stderr.count("broken objective") == 1
    assert "mode=broken on 2 ranks" in process.stdout
    assert read_statuses(tmp_path / "sweep") == {
        "objective_arg.mode=broken": "failed",
        "objective_arg.mode=normal": "finished",
    }


@pytest.mark.slow
def test_population_does_not_depend_on_group_size(program, cli, tmp_path):
    flags = (*RUN_FLAGS, "--dim", 1)  # the default population is 4
    stdout = program("sweep", *flags, "--grid", "seed=0", "--out", "sweep", ranks=5).stdout
    assert "4 episodes per generation for 5 ranks" in stdout
    cli(*flags, "--out", "alone")
    assert_bitwise_equal(tmp_path / "sweep/seed=0", tmp_path / "alone")


@pytest.mark.slow
def test_bad_setting_found_by_another_rank_is_reported_once(program, tmp_path):
    process = program(*SWEEP_FLAGS, "--grid", "sigma=1,-1", ranks=2, check=False)
    assert process.returncode == 2 and process.stderr.count("error: with sigma=-1") == 1
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
def test_environment_sweep_is_recognized_as_finished(cli, tmp_path):
    flags = ("--env", "CartPole-v1", "--generations", 2, "--env-arg", "max_episode_steps=20")
    arguments = ("sweep", *flags, "--grid", "hidden=[],[4,4]", "--out", "sweep")
    assert cli(*arguments)[0] == 0 and "0 to train" in cli(*arguments)[1]
    cli(*flags, "--hidden", 4, 4, "--out", "alone")
    assert_bitwise_equal(tmp_path / "sweep/hidden=4_4", tmp_path / "alone")


@pytest.mark.slow
def test_idle_ranks_join_the_remaining_run(command, cli, tmp_path):
    (tmp_path / "slow").touch()
    arguments = command(*SWEEP_FLAGS, "--grid", "objective_arg.mode=slow,a,b,c", ranks=2)
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        events = []
        for line in process.stdout:
            events.append(line.split()[0])
            if "mode=slow on 2 ranks" in line:
                (tmp_path / "slow").unlink()
    assert process.returncode == 0 and events.count("started") == 4
    assert events[-5:] == ["finished", "paused", "resumed", "finished", "4"]
    cli(*RUN_FLAGS, "--out", "alone")
    assert_bitwise_equal(tmp_path / "sweep/objective_arg.mode=slow", tmp_path / "alone")
