import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mpi_es import load_run


def test_documented_commands_run(cli, copy_run, read_snippet):
    copy_run("cartpole", "runs/first")
    for line in read_snippet("Analyzing runs").splitlines():
        assert cli(*line.split()[3:])[0] == 0, line


@pytest.mark.parametrize(
    "title", ["load_policy", "load_run", "load_sweep", "plot_runs", "xarray and pandas"]
)
def test_documented_python_runs(copy_run, read_snippet, monkeypatch, title):
    monkeypatch.chdir(copy_run("cartpole", "runs/first").parents[1])
    exec(read_snippet(title), {})


def test_reference_lists_every_name_in_run_file(get_trained_run):
    page = (Path(__file__).parents[2] / "docs" / "run-file.md").read_text()
    paths = []
    with h5py.File(get_trained_run("cartpole") / "run.h5") as file:
        file.visit(paths.append)
        names = {*file.attrs, *file["policy"].attrs, *(p.split("/")[-1] for p in paths)}
    assert not names - set(re.findall(r"(?:`|## )(\w+)[`/]", page))


def test_tensorboard_log_matches_run_file(get_trained_run):
    run = load_run(get_trained_run("cartpole"))
    log = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    for table, name in (("history", "mean_fitness"), ("evaluation", "mean_return")):
        last, columns = log.Scalars(f"{table}/{name}")[-1], getattr(run, table)
        assert last.step == columns["env_steps"][-1]
        assert last.value == np.float32(columns[name][-1])
