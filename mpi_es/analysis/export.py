"""`export`: a policy as plain arrays, an ONNX graph or a PyTorch `state_dict`."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from mpi_es.analysis.robot_constants import read_robot_constants
from mpi_es.errors import UserError
from mpi_es.policies.policy import Policy
from mpi_es.storage.reader import Run


def export_policy(run: Run, path: Path, factory: str | None = None) -> None:
    if "objective" in run.config:
        if path.suffix != ".npz":
            raise UserError(f"{run.folder} optimized an objective, so it has no network. Use .npz.")
        np.savez(path, x=run.parameters)
        return
    package = path.suffix[1:]
    if package != "npz" and not importlib.util.find_spec(package):
        raise UserError(f"{path.suffix} export needs a package: run `pip install {package}`.")
    policy, constants = run.policy(factory), read_robot_constants(run)
    if package == "npz":
        np.savez(path, **policy.export_arrays(), **constants)  # type: ignore[arg-type]
    elif package == "onnx":
        from mpi_es.analysis.onnx_graph import build_model

        path.write_bytes(build_model(policy, _encode_metadata(constants)).SerializeToString())
    else:
        _write_state_dict(policy, constants, path)


def _encode_metadata(values: dict[str, Any]) -> dict[str, str]:
    return {name: json.dumps(value) for name, value in values.items()}


def _write_state_dict(policy: Policy, constants: dict[str, Any], path: Path) -> None:
    """Write safetensors, with the normaliser as metadata so that `load_state_dict` works."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    model = policy.policy_model
    tensors = model.export_state_dict(policy.parameters)
    clip = min(model.clip, sys.float_info.max)  # JSON has no infinity
    normaliser = {"mean": policy.mean.tolist(), "scale": policy.scale.tolist(), "clip": clip}
    metadata = _encode_metadata(normaliser | constants)
    metadata |= {"architecture": model.to_json(), "format": "pt"}
    arrays = {name: np.asarray(x, order="C") for name, x in tensors.items()}
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        _, is_io_error, cause = str(error).partition("I/O error: ")
        if is_io_error:
            raise OSError(cause.partition(" (os error")[0]) from None
        raise UserError(f"safetensors cannot hold the policy: {error}. Use .npz.") from None
