"""Find and open a run file. Each failure names its cause."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import h5py

from mpi_es.errors import UserError
from mpi_es.storage import EXPORT_SUFFIXES, FILE_NAME, FORMAT_VERSION, HDF5_SIGNATURE

T = TypeVar("T")
MAX_READ_ATTEMPTS, RETRY_DELAY_SECONDS = 10, 0.05
RUN_PATH_HINT = f"Specify a run directory, or its {FILE_NAME}."


def find_run_file(path: str | os.PathLike[str]) -> Path:
    expanded = Path(path).expanduser()
    file_path = expanded / FILE_NAME if os.path.isdir(expanded) else expanded
    if not os.path.isfile(file_path):
        raise UserError(f"there is no run at {expanded}. {RUN_PATH_HINT}")
    return file_path


def read_run_file(path: Path, read: Callable[[h5py.File], T]) -> T:
    """Return `read(file)` for one checkpoint. `read` may be called again, on a newer one."""
    return read_with_raw_file(path, lambda file, _: read(file))


def read_with_raw_file(path: Path, read: Callable[[h5py.File, IO[bytes]], T]) -> T:
    try:
        return retry_if_stale(lambda: _read_checkpoint(path, read))
    except UserError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno:  # from the operating system, not from HDF5
            raise UserError(f"cannot read {path}: {error.strerror}.") from None
        raise UserError(f"{path} is damaged or incomplete. Copy it again.") from None


def retry_if_stale(open_and_read: Callable[[], T]) -> T:
    """Call `open_and_read`, retrying on ESTALE, which NFS gives for a replaced file."""
    for attempt_index in range(MAX_READ_ATTEMPTS - 1):
        try:
            return open_and_read()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
        time.sleep(attempt_index * RETRY_DELAY_SECONDS)
    return open_and_read()


def _read_checkpoint(path: Path, read: Callable[[h5py.File, IO[bytes]], T]) -> T:
    # A checkpoint never modifies a file in place, so reading needs no lock. Given a Python file
    # object, HDF5 also accepts a file that this process has open in another mode.
    with path.open("rb") as raw_file:
        if not HDF5_SIGNATURE.startswith(raw_file.read(len(HDF5_SIGNATURE))):
            kind = "an exported policy" if path.suffix in EXPORT_SUFFIXES else "not HDF5"
            raise UserError(f"{path} is not a run file: it is {kind}. {RUN_PATH_HINT}")
        with open_hdf5(raw_file, mode="r") as file:
            _check_format_version(file, path)
            return read(file, raw_file)


@contextmanager
def open_hdf5(raw_file: IO[bytes], **options: Any) -> Iterator[h5py.File]:
    """Open `raw_file` in h5py. At the end, raise its first I/O error, which h5py may obscure."""
    recording_file = _ErrorRecordingFile(raw_file)
    try:
        with h5py.File(recording_file, **options) as file:
            yield file
    finally:
        if recording_file.error:
            raise recording_file.error


class _ErrorRecordingFile:
    """Records the first I/O error. A write does not raise it: HDF5 could not close the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.error: OSError | None = None
        self._file = file

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call_method, getattr(self._file, name))

    def write(self, data: Any) -> None:
        remaining = memoryview(data)
        with suppress(OSError):
            while remaining:
                remaining = remaining[self._call_method(self._file.write, remaining) :]

    def truncate(self, size: int) -> None:
        with suppress(OSError):
            self._call_method(self._file.truncate, size)

    def _call_method(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            self.error = self.error or error
            raise


def _check_format_version(file: h5py.File, path: Path) -> None:
    version = file.attrs.get("format_version")
    if version is None:
        raise UserError(f"{path} is not a run file: it has no format_version. {RUN_PATH_HINT}")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format {version}, and this mpi_es reads up to {FORMAT_VERSION}. "
            "Upgrade mpi_es."
        )
