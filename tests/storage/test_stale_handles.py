"""Reading a run whose file another NFS client replaces, which makes open handles stale."""

import errno
import io
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import mpi_es
from mpi_es import UserError, load_policy, load_run
from mpi_es.storage import opening, reader

STALE_ERROR = errno.ESTALE, os.strerror(errno.ESTALE)


class SimulatedNfs:
    """At operation number `replacement_index`, `replacement` is renamed over the open file."""

    def __init__(self, monkeypatch, replacement):
        self.replacement_index, self.operation_count = None, 0
        nfs, open_path = self, Path.open

        class RemoteFile(io.FileIO):
            def run_operation(self, name, *arguments):
                if nfs.operation_count == nfs.replacement_index:
                    os.replace(shutil.copy(replacement, f"{self.name}.tmp"), self.name)
                nfs.operation_count += 1
                if not os.fstat(self.fileno()).st_nlink:
                    raise OSError(*STALE_ERROR)
                return getattr(super(), name)(*arguments)

            def readinto(self, buffer):
                return self.run_operation("readinto", buffer)

            def seek(self, *arguments):
                return self.run_operation("seek", *arguments)

        def open_file(path, *arguments, **options):
            if path.suffix == ".h5":
                return RemoteFile(path)
            return open_path(path, *arguments, **options)

        monkeypatch.setattr(Path, "open", open_file)


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """An earlier and a later checkpoint of one run with shared vectors."""
    directory = tmp_path_factory.mktemp("checkpoints")
    settings = {"env": "CartPole-v1", "preset": "none", "algo": "nes", "rollout": "gymnasium"}
    settings |= {"perturbation_rank": 1, "population": 16, "final_episodes": 2, "quiet": True}
    run = mpi_es.train(settings, generations=1, out=directory / "run")
    earlier = shutil.copy(run.path, directory / "earlier.h5")
    return earlier, mpi_es.resume(run.path, generations=3).path


def read_metadata(run):
    run = load_run(run.path)
    return [run.attrs["generations"], run.history.row_count, run.policy_attrs["generation"]]


READS = {
    "metadata": read_metadata,
    "array": lambda run: run.array("state/mean"),
    "arrays": lambda run: run.arrays("policy"),
    "policy": lambda run: run.read_policy_arrays(),
    "table": lambda run: run.history.read("fitness", "wall_seconds"),
}


@pytest.mark.parametrize("name", READS)
def test_read_restarts_on_the_new_checkpoint(checkpoints, tmp_path, monkeypatch, name):
    earlier, later = checkpoints
    run = load_run(shutil.copy(earlier, tmp_path / "run.h5"))
    shutil.copy(later, run.path)
    expected, nfs = READS[name](run), SimulatedNfs(monkeypatch, later)
    for index in itertools.count():
        shutil.copy(earlier, run.path)
        nfs.replacement_index, nfs.operation_count = index, 0
        actual = READS[name](run)
        if nfs.operation_count <= index:
            break
        np.testing.assert_equal(actual, expected)
    assert index > 5


def test_handle_that_stays_stale_gives_one_message(checkpoints, monkeypatch):
    def open_file(*_):
        raise OSError(*STALE_ERROR)

    monkeypatch.setattr(opening, "RETRY_DELAY_SECONDS", 0)
    monkeypatch.setattr(Path, "open", open_file)
    with pytest.raises(UserError, match=f"cannot read .*: {STALE_ERROR[1]}"):
        load_run(checkpoints[0])


def test_stale_lock_file_is_reopened(checkpoints, monkeypatch):
    run, errors = load_run(checkpoints[0]), [OSError(*STALE_ERROR)]

    def is_locked(_):
        if errors:
            raise errors.pop()
        return True

    run.attrs["status"] = "running"
    monkeypatch.setattr(reader, "is_locked", is_locked)
    assert run.status == "running"


def test_readers_without_the_lock_use_no_memory_map(checkpoints, monkeypatch, cli):
    monkeypatch.setattr(np, "memmap", None)
    parameters = load_policy(checkpoints[1]).parameters
    np.testing.assert_array_equal(parameters, load_run(checkpoints[1]).parameters)
    assert cli("eval", checkpoints[1], "--episodes", 2)[0] == 0
    assert cli("--warm-start", checkpoints[1], "--generations", 1, "--algo", "nes")[0] == 0
