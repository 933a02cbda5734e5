"""What a command prints when it ends."""

from collections.abc import Sequence
from pathlib import Path

from mpi_es.analysis.text import escape_unprintable
from mpi_es.errors import UserError, report_error


def report_output(path: Path, detail: str = "") -> None:
    print(escape_unprintable(f"wrote {path} ({path.stat().st_size / 1e3:,.0f} kB){detail}"))


def report_errors(errors: Sequence[UserError]) -> int:
    """Print each error, and return the exit code."""
    for error in errors:
        report_error(error)
    return 2 if errors else 0
