"""All ranks of a communicator train one run, so they must be given the same settings."""

import reprlib
import zlib
from collections.abc import Mapping
from typing import Any

from mpi_es.config.schema import CALLBACK_SETTINGS
from mpi_es.distributed.communicator import Communicator
from mpi_es.errors import UserError


def require_equal_settings(communicator: Communicator, settings: Mapping[str, Any]) -> None:
    if communicator.size == 1:
        return
    local = {
        name: (zlib.crc32(ascii(value).encode()), reprlib.repr(value))
        for name, value in settings.items()
        if name not in CALLBACK_SETTINGS  # which only rank 0 uses
    }
    root, *others = communicator.allgather_objects(local)
    for rank, other in enumerate(others, 1):
        if other != root:
            unset = (0, "unset")
            differences = "; ".join(
                f"{name} is {root.get(name, unset)[1]} on rank 0 and "
                f"{other.get(name, unset)[1]} on rank {rank}"
                for name in sorted(root.keys() | other.keys())
                if root.get(name) != other.get(name)
            )
            raise UserError(
                f"the ranks were given different settings: {differences}. Pass the same on every "
                "rank, or give each run its own communicator with comm=."
            )
