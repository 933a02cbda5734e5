"""A run's utilization and modeled times, in its closing lines and in `info`."""

import json
import time

import h5py
import numba
import pytest
from numba.extending import overload

import mpi_es
from mpi_es.storage.scaling import Scaling

SLEEPING = ("--env", "benchmarks.harness.sleeping_env:Sleeping-v0", "--algo", "ars")
SLEEPING += ("--env-arg", "step_seconds=0.002", "--final-episodes", 2, "--eval-episodes", 1)


def read_info(cli, directory="run"):
    return json.loads(cli("info", directory, "--json")[1])[0]


def sum_sleeping_seconds(info):
    return 0.002 * info["env_steps"]


def test_the_closing_lines_and_info_show_the_model(cli):
    output = cli(*SLEEPING, "--population", 32, "--generations", 2, "--out", "run")[1]
    info = read_info(cli)
    seconds = info["modeled_seconds"]
    assert list(seconds) == ["1", "4", "16", "64", "256", "1024"]
    assert sum_sleeping_seconds(info) < seconds["1"] < info["wall_seconds"]
    assert seconds["1"] > seconds["4"] > seconds["64"] > 12 * 0.002  # the step limit
    assert sum_sleeping_seconds(info) / seconds["1"] < info["utilization"] <= 1
    for text in (output, cli("info", "run")[1]):
        assert "% utilization" in text and "modeled for ranks" in text


def test_a_resume_adds_to_the_totals(cli):
    cli(*SLEEPING, "--population", 16, "--generations", 3, "--out", "run")
    first = read_info(cli)["modeled_seconds"]
    cli("resume", "run", "--generations", 4)
    info = read_info(cli)
    assert all(info["modeled_seconds"][name] > x for name, x in first.items())
    assert sum_sleeping_seconds(info) < info["modeled_seconds"]["1"] < info["wall_seconds"]


def test_an_older_run_stays_unknown_after_a_resume(cli):
    cli("--objective", "math:fsum", "--dim", 2, "--generations", 1, "--out", "run")
    with h5py.File("run/run.h5", "r+") as file:
        for name in Scaling._fields:
            del file.attrs[name]
    code, output, _ = cli("resume", "run", "--generations", 2)
    assert code == 0 and "utilization" not in output and "modeled" not in output
    assert read_info(cli)["utilization"] is read_info(cli)["modeled_seconds"] is None
    assert "scaling   unknown" in cli("info", "run")[1]


def test_a_compilation_counts_as_start_up(tmp_path):
    def get_constant():
        raise NotImplementedError

    @overload(get_constant)
    def compile_slowly():
        time.sleep(1)
        return lambda: 7

    function = numba.njit(lambda: get_constant())
    run = mpi_es.train(objective=lambda x: function(), dim=2, generations=2, out=tmp_path)
    playing = run.history["playing"].sum() + run.history["evaluating"].sum()
    assert playing > 1 and run.attrs["modeled_seconds"][0] < run.attrs["wall_seconds"] - 1
    assert run.attrs["episode_core_seconds"] <= run.attrs["training_core_seconds"]


@pytest.mark.mpi
def test_idle_ranks_lower_the_utilization_but_not_the_modeled_times(program, cli):
    """The evaluation, its confirmation and the final score each sleep for 0.5 s on one rank."""
    arguments = "--objective", "black_boxes:sleep_in_evaluations", "--dim", 1, "--out", "run"
    counts = "--eval-episodes", 1, "--confirm-episodes", 1, "--final-episodes", 1
    program(*arguments, *counts, "--target", 0, "--generations", 1, ranks=3)
    info = read_info(cli)
    assert 0 < info["utilization"] < 0.4 and min(info["modeled_seconds"].values()) >= 1.5
