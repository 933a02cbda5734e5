"""Reads the `info` of a vector environment's step, with its masks and its `final_info`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats


class InfoEntry(NamedTuple):
    values: Floats  # one row per sub-environment
    is_present: np.ndarray


def convert_to_numpy(array: Any) -> np.ndarray:
    """Convert a list, or an array of NumPy, JAX or PyTorch on any device."""
    if not hasattr(array, "detach"):
        return np.asarray(array)
    try:
        return array.numpy()  # several times faster than the general conversion
    except (TypeError, RuntimeError):  # it has a gradient, is on a GPU, or is bfloat16
        return (array.double() if array.is_floating_point() else array).numpy(force=True)


def read_info_entry(info: Mapping[str, Any], key: str, is_done: np.ndarray) -> InfoEntry | None:
    """Return the numbers that the step reports under `key`, or None if there are none.

    After a same-step autoreset, `info` describes the next episode, and `final_info` this step.
    """
    entry, final_info = _read_entry(info, key, len(is_done)), info.get("final_info")
    if not isinstance(final_info, Mapping):
        return entry
    is_final = convert_to_numpy(info.get("_final_info", is_done))
    final = _read_entry(final_info, key, len(is_done))
    if entry and final:
        values = np.where(is_final[:, None], final.values, entry.values)
        return InfoEntry(values, np.where(is_final, final.is_present, entry.is_present))
    if final:
        return InfoEntry(final.values, final.is_present & is_final)
    return entry and InfoEntry(entry.values, entry.is_present & ~is_final)


def _read_entry(info: Mapping[str, Any], key: str, count: int) -> InfoEntry | None:
    if (value := info.get(key)) is None or isinstance(value, Mapping):
        return None
    mask = info.get(f"_{key}")
    is_present = np.ones(count, np.bool_) if mask is None else convert_to_numpy(mask)
    try:
        array = convert_to_numpy(value)
        if array.dtype == object and array.shape == (count,):  # lists, np.bool_ and None
            is_present = is_present & [x is not None for x in array]
            example = array[is_present.argmax()]
            array = np.array([example if x is None else x for x in array])
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "biuf" or not array.size or array.shape[:1] not in ((count,), ()):
        return None
    rows = array.reshape(count, -1) if array.ndim else np.full((count, 1), array)
    return InfoEntry(rows.astype(np.float64, copy=False), is_present)
