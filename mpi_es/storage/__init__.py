"""The only layer that imports h5py: the run file's reader, its writer and the directory lock."""

import functools

FILE_NAME = "run.h5"
FORMAT_VERSION = 3
PHASES = ("playing", "evaluating", "waiting", "updating", "saving")  # history columns, in seconds
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
EXPORT_SUFFIXES = (".npz", ".onnx", ".safetensors")
METRIC_PREFIX = "metric_"


@functools.cache
def get_metric_column(name: str) -> str:
    """Return a metric's column in the history and the evaluation. A slash would make a group."""
    return METRIC_PREFIX + name.replace("/", ".")
