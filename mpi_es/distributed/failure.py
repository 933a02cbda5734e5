"""An exception of one rank, in a form that other ranks can raise and report."""

import pickle
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from mpi_es.errors import UserError, format_user_error


class Failure(NamedTuple):
    rank: int
    report: str  # what the process would print if nothing caught the exception
    summary: str
    pickled_error: bytes  # empty if the exception cannot be pickled

    def create_error(self) -> BaseException:
        """Return a copy of the exception, or a RuntimeError with its text if pickle fails."""
        with suppress(Exception):
            error = pickle.loads(self.pickled_error)
            if summarize_error(error) == self.summary:
                return error
        return RuntimeError(self.summary)


def create_failure(error: BaseException, rank: int, host_names: Sequence[str]) -> Failure:
    """Return the `Failure` for `error`, and add a note to `error` with its MPI rank and host."""
    # Bad input is found by every rank or by rank 0 on behalf of all, so "rank 0" would mislead.
    if rank or not isinstance(error, UserError):
        host = f", host {host_names[rank]}" if len(set(host_names)) > 1 else ""
        error.add_note(f"(on rank {rank} of {len(host_names)}{host})")
    if isinstance(error, UserError):
        report = format_user_error(error) + "\n"
    else:
        report = "".join(traceback.format_exception(error))
    pickled_error = b""
    with suppress(Exception):
        pickled_error = pickle.dumps(error)
    return Failure(rank, report, summarize_error(error), pickled_error)


def summarize_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def convert_system_exit(error: SystemExit) -> RuntimeError:
    """Convert user code's `sys.exit` to an error, so that an unfinished job cannot exit with 0."""
    converted = RuntimeError(f"sys.exit({error.code!r}) was called before the job had finished")
    return converted.with_traceback(error.__traceback__)
