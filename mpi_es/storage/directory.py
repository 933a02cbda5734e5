"""File operations relative to a directory descriptor, which survives a rename or a chdir."""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO, Any


class OpenDirectory:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    @property
    def path(self) -> Path:
        """The directory's path, which follows renames while it is open and /proc exists."""
        with suppress(OSError):
            if not self._is_at(self._path):
                renamed = Path(os.readlink(f"/proc/self/fd/{self._descriptor}"))
                self._path = renamed if self._is_at(renamed) else self._path
        return self._path

    def open_file(self, name: str, mode: str, **options: Any) -> IO[Any]:
        def open_descriptor(name: str, flags: int) -> int:
            return os.open(name, flags, 0o666, dir_fd=self._descriptor)

        return open(name, mode, opener=open_descriptor, **options)

    def list_files(self) -> list[str]:
        return os.listdir(self._descriptor)

    def touch_file(self, name: str) -> None:
        os.utime(name, dir_fd=self._descriptor)

    def remove_file(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self._descriptor)

    def replace_file(self, source: str, destination: str) -> None:
        os.replace(source, destination, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)
        with suppress(OSError):  # some network file systems cannot fsync a directory
            os.fsync(self._descriptor)

    def close(self) -> None:
        self._path = self.path
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _is_at(self, path: Path) -> bool:
        return path.exists() and os.path.samestat(path.stat(), os.fstat(self._descriptor))


def refresh_directories(path: Path) -> None:
    """Open each directory of `path`, so that NFS forgets the cached absence of a newer file."""
    for directory in reversed((path, *path.parents)):
        with suppress(OSError):
            os.close(os.open(directory, os.O_RDONLY | os.O_DIRECTORY))
