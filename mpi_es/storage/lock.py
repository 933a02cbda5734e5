"""A lock for one writer per directory. It has a heartbeat, since clusters may lack flock."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from mpi_es.errors import UserError
from mpi_es.storage.directory import OpenDirectory, refresh_directories
from mpi_es.threads import StoppableThread

LOCK_FILE_NAME = "run.claim"
HEARTBEAT_SECONDS = 1.0
STALE_LOCK_TIMEOUT_SECONDS = 10.0
MAX_CLOCK_SKEW_SECONDS = 120.0


class LockState(NamedTuple):
    owner: str = ""  # "HOST PID TOKEN"
    heartbeat_time: float = 0.0  # 0 if there is no lock file


class DirectoryLock:
    def __init__(self, path: Path) -> None:
        self.token = secrets.token_hex(8)
        self._owner = f"{socket.gethostname()} {os.getpid()} {self.token}"
        try:
            path.mkdir(parents=True, exist_ok=True)
            self.directory = OpenDirectory(path)
            try:
                while not self.try_acquire():
                    self._remove_stale_lock()
            except BaseException:
                self.directory.close()
                raise
        except OSError as error:
            raise UserError(
                f"cannot write in {path}: {error.strerror}. Choose a writable directory."
            ) from None
        self._heartbeat_thread = StoppableThread("lock heartbeat", self._send_heartbeats)

    def is_held(self) -> bool:
        return self._read_state().owner == self._owner

    def try_acquire(self) -> bool:
        """Create the lock file, or return False if it exists."""
        try:
            with self.directory.open_file(LOCK_FILE_NAME, "x") as file:
                file.write(self._owner)
        except FileExistsError:
            return False
        except OSError:
            self.directory.remove_file(LOCK_FILE_NAME)  # a full disk leaves an empty file
            raise
        return True

    def release(self) -> None:
        self._heartbeat_thread.close()
        with suppress(OSError):  # a lock file that remains becomes stale
            if self.is_held():
                self.directory.remove_file(LOCK_FILE_NAME)
        self.directory.close()

    def _read_state(self) -> LockState:
        return _read_lock_file(self.directory.open_file, LOCK_FILE_NAME)

    def _remove_stale_lock(self) -> None:
        """Wait for the owner's next heartbeat: raise if it arrives, else remove the lock file."""
        initial, deadline = self._read_state(), time.monotonic() + STALE_LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not _has_exited(initial.owner):
            time.sleep(0.1)
            current = self._read_state()
            if not current.heartbeat_time:
                return
            if current != initial:
                host, pid, *_ = (*current.owner.split(), "?", "?")
                raise UserError(
                    f"another job is writing in {self.directory.path} (process {pid} on {host}). "
                    "Stop it first, or give this run its own --out."
                )
        if self._read_state() == initial:  # otherwise another job has just acquired it
            self.directory.remove_file(LOCK_FILE_NAME)

    def _send_heartbeats(self, is_released: threading.Event) -> None:
        while not is_released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                if self.is_held():
                    self.directory.touch_file(LOCK_FILE_NAME)


def is_locked(directory: Path) -> bool:
    """Return whether a job seems to be writing in `directory`.

    This does not wait for a heartbeat, so use the result only for display.
    """
    owner, heartbeat_time = _read_lock_file(open, directory / LOCK_FILE_NAME)
    return time.time() - heartbeat_time < MAX_CLOCK_SKEW_SECONDS and not _has_exited(owner)


def is_directory_shared(directory: Path, token: str) -> bool:
    """Return whether this host can write in the very directory that is locked with `token`."""
    refresh_directories(directory)
    with suppress(OSError):
        owner = _read_lock_file(open, directory / LOCK_FILE_NAME).owner
        return owner.endswith(token) and os.access(directory, os.W_OK)
    return False


def _read_lock_file(open_file: Callable[..., IO[Any]], path: str | Path) -> LockState:
    # Unlike stat, open makes an NFS client refresh its cached attributes.
    try:
        with open_file(path, "r", errors="replace") as file:
            return LockState(file.read(), os.fstat(file.fileno()).st_mtime)
    except FileNotFoundError:
        return LockState()


def _has_exited(owner: str) -> bool:
    """Return whether `owner` is a process on this host that is known to have exited."""
    host, pid, *_ = (*owner.split(), "", "")
    if host != socket.gethostname() or not pid.isdigit() or not Path("/proc/self").exists():
        return False
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True
