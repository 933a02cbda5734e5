"""Find and open a run file for reading. Each failure names its cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import h5py

from mpi_es.errors import UserError
from mpi_es.storage import FILE_NAME, FORMAT_VERSION, HDF5_SIGNATURE

EXPORT_SUFFIXES = (".npz", ".onnx", ".safetensors")
RUN_PATH_HINT = f"Specify a run directory, or its {FILE_NAME}."


def find_run_file(path: str | os.PathLike[str]) -> Path:
    expanded = Path(path).expanduser()
    file_path = expanded / FILE_NAME if os.path.isdir(expanded) else expanded
    if not os.path.isfile(file_path):
        raise UserError(f"there is no run at {expanded}. {RUN_PATH_HINT}")
    return file_path


@contextmanager
def open_run_file(path: Path) -> Iterator[h5py.File]:
    with open_with_raw_file(path) as (file, _):
        yield file


@contextmanager
def open_with_raw_file(path: Path) -> Iterator[tuple[h5py.File, IO[bytes]]]:
    # A checkpoint never modifies a file in place, so reading needs no lock. Given a Python file
    # object, HDF5 also accepts a file that this process has open in another mode.
    try:
        with path.open("rb") as raw_file:
            if not HDF5_SIGNATURE.startswith(raw_file.read(len(HDF5_SIGNATURE))):
                kind = "an exported policy" if path.suffix in EXPORT_SUFFIXES else "not HDF5"
                raise UserError(f"{path} is not a run file: it is {kind}. {RUN_PATH_HINT}")
            with h5py.File(raw_file, "r") as file:
                _check_format_version(file, path)
                yield file, raw_file
    except UserError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno:  # from the operating system, not from HDF5
            raise UserError(f"cannot read {path}: {error.strerror}.") from None
        raise UserError(f"{path} is damaged or incomplete. Copy it again.") from None


def _check_format_version(file: h5py.File, path: Path) -> None:
    version = file.attrs.get("format_version")
    if version is None:
        raise UserError(f"{path} is not a run file: it has no format_version. {RUN_PATH_HINT}")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format {version}, and this mpi_es reads up to {FORMAT_VERSION}. "
            "Upgrade mpi_es."
        )
