import errno
import fcntl
import os
import resource
import shutil
import stat
import tempfile
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es import UserError
from mpi_es.storage.layout import Checkpoint, Rows
from mpi_es.storage.lock import LOCK_FILE_NAME
from mpi_es.storage.writer import CheckpointWriter, create_unique_directory


def make_checkpoint(start_index, row_count, value=0.0, population=3, **extra_columns):
    columns = {
        "generation": start_index + np.arange(row_count),
        "fitness": np.full((row_count, population), value),
    }
    tables = {"history": Rows(start_index, columns | extra_columns)}
    return Checkpoint({"/": {"value": value}}, {"state/mean": np.full(2, value)}, tables, ["task"])


@pytest.fixture
def writer(tmp_path):
    with closing(CheckpointWriter(tmp_path / "run")) as writer:
        writer.save(make_checkpoint(0, 3, 1.0))
        yield writer


def read_dataset(writer, path):
    with h5py.File(writer.path) as file:
        return file[path][...].tolist()


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4), st.integers(1, 1500)), min_size=1))
def test_table_equals_list_of_nan_padded_rows(operations):
    expected, width = [], 0
    with tempfile.TemporaryDirectory() as name, closing(CheckpointWriter(Path(name))) as writer:
        for value, (replaced_count, row_count, population) in enumerate(operations[:6]):
            start_index, width = max(0, len(expected) - replaced_count), max(width, population)
            writer.save(make_checkpoint(start_index, row_count, float(value), population))
            expected[start_index:] = [[value] * population] * row_count
        padded = [row + [np.nan] * (width - len(row)) for row in expected]
        np.testing.assert_array_equal(read_dataset(writer, "history/fitness"), padded)
        assert read_dataset(writer, "history/generation") == [*range(len(expected))]


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_widened_and_added_columns_keep_named_dimensions(writer, engine):
    writer.save(make_checkpoint(3, 1, 2.0, population=5, failed=np.array([7])))
    with xarray.open_dataset(writer.path, group="history", engine=engine) as history:
        assert dict(history["fitness"].sizes) == {"generation": 4, "member": 5}
        assert history["member"].values.tolist() == [0, 1, 2, 3, 4]
        assert history["fitness"].count("member").values.tolist() == [3, 3, 3, 5]
        assert history["failed"].dims == ("generation",)
        assert history["failed"].values.tolist() == [0, 0, 0, 7]


def test_array_can_appear_and_change_shape_or_type(writer):
    for array in (np.ones((2, 3)), np.ones((2, 0)), np.arange(4), np.arange(4) / 2, np.array(5)):
        writer.save(Checkpoint({}, {"policy/returns": array}, {}, []))
        assert read_dataset(writer, "policy/returns") == array.tolist()
    assert read_dataset(writer, "state/mean") == [1.0, 1.0]


def test_repeated_checkpoints_do_not_grow_file(writer):
    sizes = []
    for index in range(40):
        attributes = {"/": {"config": "x" * 50_000, "status": "running", "seconds": index / 2}}
        writer.save(Checkpoint(attributes, {"returns": np.ones(1000 + index % 3)}, {}, []))
        sizes.append(writer.path.stat().st_size)
    assert sizes[-1] - sizes[5] < 20_000


@pytest.mark.parametrize(
    "disturb",
    [
        lambda path: path.unlink(),
        lambda path: path.rename(path.parents[1] / "moved.h5"),
        lambda path: [file.unlink() for file in path.parent.iterdir()],
        lambda path: path.parent.rename(path.parents[1] / "renamed"),
        lambda path: (path.unlink(), path.write_text("not a run")),
    ],
    ids=["delete file", "move file", "empty directory", "rename directory", "replace file"],
)
def test_next_checkpoint_is_complete_after_external_change(writer, disturb):
    disturb(writer.path)
    writer.save(make_checkpoint(3, 1, 2.0))
    assert read_dataset(writer, "history/fitness") == [[1.0] * 3] * 3 + [[2.0] * 3]


def test_directory_follows_rename_even_if_old_name_is_reused(writer, tmp_path):
    writer.directory.rename(tmp_path / "renamed")
    (tmp_path / "run").mkdir()
    writer.save(make_checkpoint(3, 1))
    writer.close()
    assert writer.directory == tmp_path / "renamed"
    assert (os.listdir(writer.directory), os.listdir(tmp_path / "run")) == (["run.h5"], [])


def test_deleted_directory_is_named_as_cause(writer):
    shutil.rmtree(writer.directory)
    with pytest.raises(UserError, match="directory was deleted"):
        writer.save(make_checkpoint(3, 1))


@pytest.mark.parametrize("content", ["earlier checkpoint", b"", b"not a run"])
def test_file_overwritten_in_place_is_never_padded_with_unmeasured_rows(writer, content):
    earlier = writer.path.read_bytes()
    writer.save(make_checkpoint(3, 2))
    writer.path.write_bytes(earlier if isinstance(content, str) else content)
    with pytest.raises(UserError, match="another program has overwritten"):
        writer.save(make_checkpoint(5, 1))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS])
def test_only_a_full_disk_is_blamed_on_space(writer, monkeypatch, code):
    def fail(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(UserError, match=os.strerror(code)) as raised:
        writer.save(make_checkpoint(3, 1))
    assert ("free disk space" in str(raised.value)) == (code in (errno.ENOSPC, errno.EDQUOT))


def test_discarded_run_leaves_nothing_in_next_checkpoint(writer):
    writer.discard_run()
    assert not writer.path.exists()
    writer.save(make_checkpoint(0, 1, 2.0, population=2))
    assert read_dataset(writer, "history/fitness") == [[2.0, 2.0]]


def test_permissions_are_preserved(writer):
    writer.path.chmod(0o640)
    writer.save(make_checkpoint(3, 1))
    assert stat.S_IMODE(writer.path.stat().st_mode) == 0o640


def test_reader_with_flock_keeps_its_checkpoint_and_does_not_block_writer(writer):
    with writer.path.open("rb") as raw_file, h5py.File(raw_file) as file:
        fcntl.flock(raw_file, fcntl.LOCK_EX)
        writer.save(make_checkpoint(3, 1, 2.0))
        assert file["state/mean"][0] == 1.0
        assert read_dataset(writer, "state/mean") == [2.0, 2.0]


@pytest.mark.parametrize("size_limit_ratio", [0.5, 1.0, 1.5, 4.0])
def test_write_error_at_any_offset_keeps_last_checkpoint(writer, size_limit_ratio):
    before, limits = writer.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size_limit_ratio * len(before)), limits[1]))
    try:
        with pytest.raises(UserError, match="File too large"):
            writer.save(make_checkpoint(3, 500_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert writer.path.read_bytes() == before
    assert set(os.listdir(writer.directory)) == {"run.h5", LOCK_FILE_NAME}
    writer.save(make_checkpoint(3, 1))
    assert read_dataset(writer, "history/generation") == [0, 1, 2, 3]


def test_file_is_synced_before_rename_and_directory_sync_may_fail(writer, monkeypatch):
    calls = []

    def record_fsync(descriptor):
        is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        calls.append((is_directory, read_dataset(writer, "state/mean")[0]))
        if is_directory:
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", record_fsync)
    writer.save(make_checkpoint(3, 1, 2.0))
    assert calls == [(False, 1.0), (True, 2.0)]


@pytest.mark.parametrize("has_successor_exited", [False, True])
def test_writer_that_lost_its_lock_writes_nothing(writer, has_successor_exited):
    (writer.directory / LOCK_FILE_NAME).unlink()
    with closing(CheckpointWriter(writer.directory)) as successor:
        successor.save(make_checkpoint(3, 1, 3.0))
        if has_successor_exited:
            successor.close()
        with pytest.raises(UserError, match="another job has taken over"):
            writer.save(make_checkpoint(3, 1, 2.0))
    assert read_dataset(writer, "state/mean") == [3.0, 3.0]


def test_temporary_file_of_killed_writer_is_removed(tmp_path):
    (tmp_path / ".run.h5.token.tmp").touch()
    CheckpointWriter(tmp_path).close()
    assert not list(tmp_path.iterdir())


def test_default_directories_are_never_reused(tmp_path):
    assert [create_unique_directory(tmp_path / "a").name for _ in range(3)] == ["a", "a-2", "a-3"]
