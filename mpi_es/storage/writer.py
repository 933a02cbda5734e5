"""Atomic checkpoints: update a copy of the last one, fsync it, and rename it over the run file."""

import errno
import os
import shutil
import stat
from contextlib import ExitStack, suppress
from fnmatch import filter as filter_names
from pathlib import Path
from typing import IO, Any

import h5py

from mpi_es.errors import UserError
from mpi_es.storage import FILE_NAME
from mpi_es.storage.layout import Checkpoint, MissingRowsError, apply_checkpoint, rebuild_file
from mpi_es.storage.lock import DirectoryLock
from mpi_es.storage.opening import open_hdf5

COPY_BUFFER_BYTES = 2**22
SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT)


class CheckpointWriter:
    """Holds the directory's lock until it is closed. Not thread-safe.

    The directory and the last checkpoint stay open, so the directory can be renamed, and the run
    file moved or deleted, without loss: the next checkpoint is complete.
    """

    def __init__(self, directory: Path, file_name: str = FILE_NAME) -> None:
        self._lock = DirectoryLock(directory)
        self._directory, self._file_name = self._lock.directory, file_name
        self._temporary_name = f".{FILE_NAME}.{self._lock.token}.tmp"
        self._last_checkpoint: IO[bytes] | None = None
        try:
            for name in filter_names(self._directory.list_files(), f".{FILE_NAME}.*.tmp"):
                self._directory.remove_file(name)  # left by a killed job
            with suppress(FileNotFoundError):
                self._last_checkpoint = self._directory.open_file(file_name, "rb", buffering=0)
        except OSError as error:
            self.close()
            raise UserError(f"cannot open {self.path}: {error.strerror}.") from None

    @property
    def directory(self) -> Path:
        """The run directory's current absolute path."""
        return self._directory.path

    @property
    def path(self) -> Path:
        """The run file's current absolute path."""
        return self.directory / self._file_name

    def save(self, checkpoint: Checkpoint) -> None:
        try:
            with ExitStack() as cleanup:
                file = self._directory.open_file(self._temporary_name, "w+b", buffering=0)
                cleanup.callback(self._directory.remove_file, self._temporary_name)
                cleanup.enter_context(file)
                self._write_file(file, checkpoint)
                self._require_lock()
                self._directory.replace_file(self._temporary_name, self._file_name)
                cleanup.pop_all()
        except (OSError, MissingRowsError) as error:
            cause = self._describe_failure(error)
            raise UserError(f"cannot write a checkpoint in {self.directory}: {cause}") from None
        self._set_last_checkpoint(file)

    def discard_run(self) -> None:
        """Remove the existing run file, so that the next checkpoint starts a new run."""
        self._directory.remove_file(self._file_name)
        self._set_last_checkpoint(None)

    def close(self) -> None:
        self._set_last_checkpoint(None)
        self._lock.release()

    def _set_last_checkpoint(self, file: IO[bytes] | None) -> None:
        if self._last_checkpoint:
            self._last_checkpoint.close()
        self._last_checkpoint = file

    def _write_file(self, file: IO[bytes], checkpoint: Checkpoint) -> None:
        # With fs_persist, later checkpoints reuse the space of an array that changed shape.
        options: dict[str, Any] = {"mode": "w", "fs_strategy": "fsm", "fs_persist": True}
        if source := self._last_checkpoint:
            with suppress(OSError):  # some file systems have no permission bits
                os.fchmod(file.fileno(), stat.S_IMODE(os.fstat(source.fileno()).st_mode))
        if source and not checkpoint.has_shared_vectors:  # shared vectors make a copy wasteful
            source.seek(0)
            with open(file.fileno(), "wb", closefd=False) as buffered:  # retries short writes
                shutil.copyfileobj(source, buffered, COPY_BUFFER_BYTES)
            options = {"mode": "r+"}
        with open_hdf5(file, **options) as hdf5_file:
            if source and checkpoint.has_shared_vectors:
                with h5py.File(source, "r") as source_file:
                    rebuild_file(source_file, hdf5_file, checkpoint)
            else:
                apply_checkpoint(hdf5_file, checkpoint)
        os.fsync(file.fileno())

    def _require_lock(self) -> None:
        """Raise if another job has taken over. Recreate the lock file if it was only deleted."""
        if not (self._lock.is_held() or (not self._is_replaced() and self._lock.try_acquire())):
            raise UserError(f"another job has taken over {self.directory}, so this job stops.")

    def _is_replaced(self) -> bool:
        last = self._last_checkpoint
        with suppress(FileNotFoundError), self._directory.open_file(self._file_name, "rb") as file:
            return not (last and os.path.sameopenfile(file.fileno(), last.fileno()))
        return False

    def _describe_failure(self, error: Exception) -> str:
        if not self.directory.exists():
            return "the directory was deleted, or moved to another file system."
        if not isinstance(error, OSError) or not error.errno:  # HDF5 could not parse the copy
            return f"another program has overwritten {self._file_name} ({error})."
        remedy = "free disk space" if error.errno in SPACE_ERRORS else "correct the cause"
        return f"{error.strerror}. The last checkpoint is intact: {remedy}, then resume."


def create_unique_directory(stem: Path) -> Path:
    """Create `stem`, or else the first of `stem-2`, `stem-3`, ... that does not exist."""
    path, suffix = stem, 1
    while True:
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if not os.path.lexists(path):
                raise UserError(f"cannot create {path}: {error.strerror}. Use --out.") from None
            suffix += 1
            path = Path(f"{stem}-{suffix}")
        else:
            return path
