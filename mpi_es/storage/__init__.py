"""The only layer that imports h5py: the run file's reader, its writer and the directory lock."""

FILE_NAME = "run.h5"
FORMAT_VERSION = 3
PHASES = ("playing", "evaluating", "waiting", "updating", "saving")  # history columns, in seconds
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
EXPORT_SUFFIXES = (".npz", ".onnx", ".safetensors")
