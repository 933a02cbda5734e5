"""The run file of a real training job."""

from unittest import mock

import numpy as np
import pytest

import mpi_es

SETTINGS = {"dim": 3, "population": 8, "generations": 20, "save_every": 1e-9}
FLAGS = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]


@pytest.fixture(scope="module")
def expected_fitness(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    run = mpi_es.train(SETTINGS, objective="objectives:sphere", out=out, quiet=True)
    return run.history["fitness"]


@pytest.mark.parametrize(
    "ranks", [None, pytest.param(2, marks=[pytest.mark.mpi, pytest.mark.slow])]
)
@pytest.mark.parametrize(
    ("objective", "directory"), [("move_run_file", "run"), ("rename_run_directory", "renamed")]
)
def test_moving_files_loses_no_row(
    program, tmp_path, expected_fitness, ranks, objective, directory
):
    program("--objective", f"file_moves:{objective}", *FLAGS, "--out", "run", ranks=ranks)
    run = mpi_es.load_run(tmp_path / directory)
    assert run.status == "finished" and (directory == "renamed" or (tmp_path / "moved.h5").exists())
    np.testing.assert_array_equal(run.history["fitness"], expected_fitness)


def test_full_row_buffer_triggers_checkpoint_and_loses_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr("mpi_es.training.tables.BUFFER_ROWS", 3)
    run = mpi_es.train(SETTINGS, objective="objectives:sphere", save_every=1000, out=tmp_path)
    assert run.history["generation"].tolist() == [*range(1, 21)]


@pytest.mark.slow
def test_frequent_checkpoints_with_long_config_grow_file_as_documented(tmp_path):
    start = np.random.default_rng(0).normal(size=2000).tolist()  # 40 kB of JSON
    settings = {"objective": "math:fsum", "dim": 2000, "start": start, "algo": "nes"}
    settings |= {"population": 8, "generations": 15, "quiet": True}
    rare = mpi_es.train(settings, save_every=1000, out=tmp_path / "rare")
    with mock.patch("mpi_es.training.tables.BUFFER_ROWS", 1):  # a checkpoint per generation
        frequent = mpi_es.train(settings, out=tmp_path / "frequent")
    assert frequent.path.stat().st_size - rare.path.stat().st_size < 30_000


def test_growing_population_pads_fitness_rows_and_is_plotted(cli):
    settings = {"objective": "objectives:flat", "dim": 2, "population": 4, "restarts": 1}
    run = mpi_es.train(settings, generations=60, out="run", quiet=True)
    member_counts = np.isfinite(run.history["fitness"]).sum(axis=1)
    assert member_counts.tolist() == (4 * 2 ** run.history["restarts"]).tolist()
    assert member_counts[-1] == 8 and not run.history["invalid"].any()
    assert cli("info", "run")[0] == cli("plot", "run", "--panels", "all")[0] == 0
