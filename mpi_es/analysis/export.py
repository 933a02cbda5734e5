"""`export`: a policy as plain arrays, an ONNX graph or a PyTorch `state_dict`."""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np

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
    policy = run.policy(factory)
    if package == "npz":
        np.savez(path, **policy.export_arrays())  # type: ignore[arg-type]
    elif package == "onnx":
        from mpi_es.analysis.onnx_graph import build_model

        path.write_bytes(build_model(policy).SerializeToString())
    else:
        _write_state_dict(policy, path)


def _write_state_dict(policy: Policy, path: Path) -> None:
    """Write safetensors, with the normaliser as metadata so that `load_state_dict` works."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    model = policy.policy_model
    tensors = model.export_state_dict(policy.parameters)
    clip = min(model.clip, sys.float_info.max)  # JSON has no infinity
    normaliser = {"mean": policy.mean.tolist(), "scale": policy.scale.tolist(), "clip": clip}
    metadata = {name: json.dumps(value) for name, value in normaliser.items()}
    metadata |= {"architecture": model.to_json(), "format": "pt"}
    arrays = {name: np.asarray(x, order="C") for name, x in tensors.items()}
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        _, is_io_error, cause = str(error).partition("I/O error: ")
        if is_io_error:
            raise OSError(cause.partition(" (os error")[0]) from None
        raise UserError(f"safetensors cannot hold the policy: {error}. Use .npz.") from None
