"""MuJoCo's failures as `UserError`."""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

from mpi_es.compat.mujoco_calls import get_last_error_message
from mpi_es.errors import UserError

MEMORY_ADVICE = 'Increase <size memory="..."/> in the model, for example to "100M".'
OVERFLOW_MESSAGE = (
    "MuJoCo ran out of memory for contacts or constraints and dropped some, so the simulation is "
    f"wrong. {MEMORY_ADVICE}"
)


def format_fatal_error(message: str) -> str:
    is_memory_error = any(word in message for word in ("memory", "arena", "overflow"))
    advice = MEMORY_ADVICE if is_memory_error else "Correct the model."
    return f"fatal MuJoCo error: {' '.join(message.split()).rstrip('.')}. {advice}"


class CompiledMujocoError(UserError):
    """A fatal MuJoCo error. Compiled code cannot format strings, so it passes no `message`."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or format_fatal_error(get_last_error_message()))


@contextmanager
def convert_fatal_errors() -> Iterator[None]:
    """Convert a fatal error from MuJoCo's Python bindings to a `UserError`."""
    try:
        yield
    except mujoco.FatalError as error:
        raise UserError(format_fatal_error(str(error))) from None
