"""Fills the buffers of delayed controls and sensors at a reset, where MuJoCo leaves zeros."""

from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.compat.numba_references import pass_by_reference
from mpi_es.jit import jitable

_HEADER_SIZE = 2  # a buffer is this header, then its timestamps, then its samples


@pass_by_reference
class History(NamedTuple):
    buffers: Floats  # mjData.history
    control_indices: Ints  # rows of (index in `buffers`, index in `ctrl`)
    sensor_indices: Ints  # rows of (index in `buffers`, index in `sensordata`)
    sensor_settings: np.ndarray  # mjModel.sensor_history: rows of (sample count, interpolation)
    sensor_sample_counts: Ints


def create_history(model: Any, data: Any) -> History:
    control_counts, sensor_counts = model.actuator_history[:, 0], model.sensor_history[:, 0]
    return History(
        data.history,
        _map_samples(
            model.actuator_historyadr,
            control_counts,
            model.actuator_ctrladr,
            model.actuator_ctrlnum,
        ),
        _map_samples(model.sensor_historyadr, sensor_counts, model.sensor_adr, model.sensor_dim),
        model.sensor_history,
        sensor_counts.astype(np.int64),
    )


def _map_samples(addresses: Ints, counts: Ints, source_addresses: Ints, sizes: Ints) -> Ints:
    rows = [
        (address + _HEADER_SIZE + count + offset, source_address + offset % size)
        for address, count, source_address, size in zip(
            addresses, counts, source_addresses, sizes, strict=True
        )
        for offset in range(count * size)
    ]
    return np.array(rows, np.int64).reshape(-1, 2)


@jitable
def fill_buffers(history: History, indices: Ints, values: Floats) -> None:
    """Make every past sample equal to the current `values`."""
    for row in range(len(indices)):
        history.buffers[indices[row, 0]] = values[indices[row, 1]]


@jitable
def set_sensor_delays(history: History, is_enabled: bool) -> None:
    """Enable or disable sensor buffers. `mj_forward` computes only unbuffered sensors' values."""
    for i in range(len(history.sensor_sample_counts)):
        history.sensor_settings[i, 0] = history.sensor_sample_counts[i] * is_enabled
