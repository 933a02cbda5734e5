import os
import socket
import subprocess
import sys

import pytest

from mpi_es import UserError
from mpi_es.storage import lock
from mpi_es.storage.lock import LOCK_FILE_NAME, DirectoryLock, is_locked


def test_directory_has_one_writer_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.02)
    first = DirectoryLock(tmp_path)
    with pytest.raises(UserError, match=f"another job is writing .*process {os.getpid()}"):
        DirectoryLock(tmp_path)
    assert first.is_held() and is_locked(tmp_path)
    first.release()
    assert not is_locked(tmp_path)
    DirectoryLock(tmp_path).release()
    assert not list(tmp_path.iterdir())


def test_lock_of_exited_local_process_is_acquired_without_waiting(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        (tmp_path / LOCK_FILE_NAME).write_text(f"{socket.gethostname()} {process.pid} token")
    monkeypatch.setattr(lock.time, "sleep", lambda _: pytest.fail("it waited"))
    assert not is_locked(tmp_path)
    assert DirectoryLock(tmp_path).is_held()


@pytest.mark.parametrize("text", [b"other-host 1 token", b"", b"\xff\xfe"])
def test_lock_without_heartbeat_is_acquired_after_timeout(tmp_path, monkeypatch, text):
    monkeypatch.setattr(lock, "STALE_LOCK_TIMEOUT_SECONDS", 0.2)
    (tmp_path / LOCK_FILE_NAME).write_bytes(text)
    assert DirectoryLock(tmp_path).is_held()


def test_only_first_of_two_jobs_acquires_stale_lock(tmp_path, monkeypatch):
    (tmp_path / LOCK_FILE_NAME).write_text("stale 1 token")
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.02)

    def acquire_from_another_job(text):
        if text.startswith("stale"):
            (tmp_path / LOCK_FILE_NAME).unlink()
            DirectoryLock(tmp_path)
        return text.startswith("stale")

    monkeypatch.setattr(lock, "_has_exited", acquire_from_another_job)
    with pytest.raises(UserError, match="another job"):
        DirectoryLock(tmp_path)


def test_release_keeps_lock_file_of_another_owner(tmp_path):
    superseded = DirectoryLock(tmp_path)
    (tmp_path / LOCK_FILE_NAME).write_text("other-host 1 token")
    superseded.release()
    assert (tmp_path / LOCK_FILE_NAME).exists()


def test_uncreatable_directory_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cannot write in"):
        DirectoryLock(tmp_path / "file" / "run")
