"""Properties that the analysis commands share: atomic output, lazy imports, and live runs."""

import json
import re
import shutil

import h5py
import pytest

import mpi_es
from mpi_es.analysis.output import write_atomically
from mpi_es.storage.writer import CheckpointWriter

SCORE_COLUMNS = ("evaluation/mean_return", "evaluation/standard_error")


@pytest.mark.parametrize(
    ("command", "suffix"), [("plot", "png"), ("video", "gif"), ("export", "npz")]
)
@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("run/run.h5", "End --out in"),
        ("nowhere/a.{}", "no directory nowhere"),
        ("directory.{}", "not a file"),
        ("renamed.{}", "holds a run"),
        ("x" * 300 + ".{}", "too long"),
    ],
    ids=range(5),
)
def test_invalid_output_path_is_rejected(cli, copy_run, tmp_path, command, suffix, output, message):
    shutil.copy(copy_run("cartpole", "run") / "run.h5", tmp_path / f"renamed.{suffix}")
    (tmp_path / f"directory.{suffix}").mkdir()

    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = read_files()
    exit_code, _, stderr = cli(command, "run", "--out", output.format(suffix))
    assert (
        exit_code == 2 and message in stderr and stderr.count("\n") == 1 and read_files() == before
    )


def test_interrupted_output_keeps_previous_file(tmp_path):
    path = tmp_path / "a.png"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path, [".png"]) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "forbidden"),
    [
        ("--help", {"numba", "mujoco", "matplotlib"}),
        ("info run", {"numba", "mujoco", "matplotlib"}),
        ("plot run", {"numba", "mujoco"}),
        ("export run -o a.onnx", {"mujoco"}),
    ],
)
def test_commands_import_only_what_they_need(program, copy_run, arguments, forbidden):
    copy_run("cartpole", "run")
    log = program(*arguments.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "mpi_es" in imported and not imported & {"mpi4py", *forbidden}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("info", {"history/env_steps", "history/seconds", "history/wall_seconds"}),
        ("plot", {"evaluation/env_steps", *SCORE_COLUMNS}),
        (
            "plot --x time --panels sigma",
            {"evaluation/wall_seconds", *SCORE_COLUMNS} | {"history/wall_seconds", "history/sigma"},
        ),
    ],
)
def test_only_displayed_columns_are_read(cli, get_trained_run, monkeypatch, arguments, expected):
    runs, read, original = (
        (get_trained_run("sphere"), get_trained_run("cartpole")),
        set(),
        h5py.Dataset.__getitem__,
    )

    def record_read(dataset, key):
        read.add(dataset.name[1:])
        return original(dataset, key)

    monkeypatch.setattr(h5py.Dataset, "__getitem__", record_read)
    command, *flags = arguments.split()
    assert cli(command, *runs, *flags)[0] == 0 and read == expected


@pytest.mark.slow
def test_live_run_is_readable_from_its_first_checkpoint(cli, tmp_path, monkeypatch):
    save_checkpoint, snapshots = CheckpointWriter.save, []

    def save_and_snapshot(writer, checkpoint):
        save_checkpoint(writer, checkpoint)
        snapshots.append(shutil.copytree(writer.directory, tmp_path / str(len(snapshots))))

    monkeypatch.setattr(CheckpointWriter, "save", save_and_snapshot)
    mpi_es.train(env="CartPole-v1", generations=20, save_every=1e-9, out="live", quiet=True)
    first, later = snapshots[0], snapshots[-2]
    summaries = json.loads(cli("info", first, later, "--json")[1], parse_constant=pytest.fail)
    assert [(run["status"], run["fresh"]) for run in summaries] == [("running", False)] * 2
    assert (summaries[0]["generations"], summaries[0]["score"]) == (0, None)
    for directory in (first, later):
        for command, *flags in (["info"], ["plot", "--panels", "all", "--log"], ["export"]):
            assert cli(command, directory, *flags)[0] == 0


@pytest.mark.parametrize(
    "arguments", ["info a b", "--objective objectives:sphere --dim 2 --generations 1"]
)
def test_scipy_stats_is_imported_only_for_replicates(program, copy_run, arguments):
    copy_run("sphere", "a")
    copy_run("minimized", "b")
    log = program(*arguments.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "h5py" in log and "scipy.stats" not in log
