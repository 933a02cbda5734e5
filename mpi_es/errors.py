"""`UserError`, the one exception that users are meant to see, and how errors are reported."""

import difflib
import os
import sys
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> UserError:
    """Return an error for a `name` that is not among `choices`, which suggests the closest one."""
    known, typed = {choice.lower(): choice for choice in choices}, name.lower()
    completions = [word for word in known if word.startswith(typed) and len(typed.strip("-")) > 2]
    closest = completions or difflib.get_close_matches(typed, known, n=1)
    listing = ", ".join(known.values())
    fix = f"Did you mean {known[closest[0]]!r}?" if closest else f"Choose from: {listing}."
    return UserError(f"unknown {kind} {name!r}. {fix}")


def suppress_error_report(error: BaseException) -> None:
    """Keep this process from printing an uncaught `error`, which another MPI rank reports."""
    error.reported_elsewhere = True  # type: ignore[attr-defined]
    previous = sys.excepthook
    sys.excepthook = lambda kind, e, trace: None if e is error else previous(kind, e, trace)


def is_report_suppressed(error: BaseException) -> bool:
    return hasattr(error, "reported_elsewhere")


def format_user_error(error: UserError) -> str:
    return " ".join(("error:", str(error), *getattr(error, "__notes__", ())))


def report_error(error: UserError) -> None:
    if not is_report_suppressed(error):
        print(format_user_error(error), file=sys.stderr, flush=True)


def discard_stdout() -> None:
    """After a failed write, keep later writes and the flush at exit from raising too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
