"""Named values as a NumPy record, whose fields are attributes in Python and in compiled code."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Record(np.void):  # type: ignore[misc]
    """A record whose fields, unlike those of `np.record`, override attributes such as `size`."""

    def __getattribute__(self, name: str) -> Any:
        if name in super().__getattribute__("dtype").fields:
            return self[name]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        declared = ", ".join(x for x in self.dtype.names or () if x != "_padding") or "none"
        raise AttributeError(f"{name!r} is not declared in register_mujoco (declared: {declared}).")

    def __setattr__(self, name: str, value: Any) -> None:
        expected_shape = np.shape(getattr(self, name))
        if np.shape(value) != expected_shape:  # compiled code would not broadcast
            raise ValueError(
                f"{name} is declared with shape {expected_shape}, and was assigned a value of "
                f"shape {np.shape(value)}."
            )
        self[name] = value


def create_record(fields: Mapping[str, Any]) -> np.ndarray:
    """Return a zero-dimensional array of a `Record`. A mapping becomes a nested record."""
    arrays = {
        name: create_record(value) if isinstance(value, Mapping) else np.asarray(value)
        for name, value in fields.items()
    } or {"_padding": np.zeros(())}
    layout = np.dtype([(name, x.dtype, x.shape) for name, x in arrays.items()], align=True)
    record = np.zeros((), np.dtype((Record, layout)))
    for name, array in arrays.items():
        record[name] = array
    return record
