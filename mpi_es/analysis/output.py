"""Atomic writes of output files."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mpi_es.errors import UserError
from mpi_es.storage import HDF5_SIGNATURE


@contextmanager
def write_atomically(path: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` on success. A bad `path` fails on entry."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"cannot infer a format from {path}. End --out in {' or '.join(suffixes)}.")
    temporary_path = path.with_name(f".{secrets.token_hex(8)}{path.suffix.lower()}")
    try:
        _require_replaceable(path)
        temporary_path.touch(exist_ok=False)
        mode = temporary_path.stat().st_mode
        yield temporary_path
        if temporary_path.stat().st_mode != mode:  # safetensors replaces it with a private file
            temporary_path.chmod(mode)
        os.replace(temporary_path, path)
    except OSError as error:
        cause = error.strerror or str(error).strip().partition("\n")[0]
        raise UserError(f"cannot write {path}: {cause}. Choose another --out.") from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _require_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise UserError(f"there is no directory {path.parent}. Create it, or choose another --out.")
    if not path.exists():
        return
    if not path.is_file():
        raise UserError(f"{path} exists, and is not a file. Choose another --out.")
    with path.open("rb") as file:
        if file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE:
            raise UserError(f"{path} holds a run, or other HDF5 data. Choose another --out.")
