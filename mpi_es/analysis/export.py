"""`export`: a policy as plain arrays, an ONNX graph or a PyTorch `state_dict`."""

import importlib.util
import json
from pathlib import Path

import numpy as np

from mpi_es.errors import UserError
from mpi_es.policies.normaliser import CLIP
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
    """The normaliser is metadata, so that `load_state_dict` accepts every tensor."""
    from safetensors.numpy import save_file

    model = policy.policy_model
    tensors = model.export_state_dict(policy.parameters)
    normaliser = {"mean": policy.mean.tolist(), "scale": policy.scale.tolist(), "clip": CLIP}
    metadata = {name: json.dumps(value) for name, value in normaliser.items()}
    metadata |= {"architecture": model.to_json(), "format": "pt"}
    save_file({name: np.asarray(x, order="C") for name, x in tensors.items()}, path, metadata)
