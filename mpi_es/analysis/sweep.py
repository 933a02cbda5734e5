"""Find many runs, read those that are readable, and compare their settings."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from mpi_es.analysis.text import escape_unprintable
from mpi_es.config.schema import (
    CALLBACK_SETTINGS,
    ENVIRONMENT_ONLY,
    OBJECTIVE_ONLY,
    SETTINGS,
    STRATEGY_SETTINGS,
)
from mpi_es.errors import UserError
from mpi_es.storage import FILE_NAME
from mpi_es.storage.reader import Run

T = TypeVar("T")

OUTPUT_SETTINGS = ("out", *CALLBACK_SETTINGS)
# A missing setting counts as unset if it is one of these, and otherwise as inapplicable.
COMMON_SETTINGS = SETTINGS.keys() - {*STRATEGY_SETTINGS, *ENVIRONMENT_ONLY, *OBJECTIVE_ONLY}
COMMON_SETTINGS |= {"env", "objective"}


def find_run_files(paths: Sequence[str]) -> list[Path]:
    """Return every run file at or under `paths`, without duplicates."""
    files: dict[str, Path] = {}
    for path in (Path(os.path.expanduser(path)) for path in paths):
        # A path with no run under it is kept, so that `Run` opens it or reports why it cannot.
        for file in sorted(_walk_run_files(path), key=_get_natural_sort_key) or [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def read_runs(
    files: Sequence[Path | Run], read: Callable[[Run], T]
) -> tuple[list[T], list[UserError]]:
    """Return the results of `read` for the readable runs, and the errors for the others."""
    results, errors = [], []
    for file in files:
        try:
            results.append(read(file if isinstance(file, Run) else Run(file)))
        except UserError as error:
            errors.append(UserError(escape_unprintable(str(error))))
    return results, errors


def list_setting_names(configs: Iterable[dict[str, Any]]) -> list[str]:
    """Return the schema's setting names in order, then other keys, such as a user strategy's."""
    return list(dict.fromkeys([*SETTINGS, *(name for config in configs for name in config)]))


def find_differing_settings(configs: Sequence[dict[str, Any]]) -> list[str]:
    """Return the settings that have several values among the configs to which they apply."""
    names = []
    for name in list_setting_names(configs):
        values = [c.get(name) for c in configs if name in c or name in COMMON_SETTINGS]
        if name not in OUTPUT_SETTINGS and any(value != values[0] for value in values):
            names.append(name)
    return names


def _walk_run_files(root: Path) -> Iterator[Path]:
    visited = set()
    for directory, subdirectories, file_names in os.walk(root, followlinks=True):
        subdirectories.sort()
        if (real_path := os.path.realpath(directory)) in visited:  # symbolic links can form a cycle
            subdirectories.clear()
        elif FILE_NAME in file_names:
            yield Path(directory, FILE_NAME)
        visited.add(real_path)


def _get_natural_sort_key(path: Path) -> list[Any]:
    """Return a sort key that puts seed2 before seed10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
