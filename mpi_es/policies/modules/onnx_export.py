"""A PyTorch module as an ONNX model, with a batch axis of any length."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from onnx.reference import ReferenceEvaluator
from torch import Tensor, nn
from torch.jit import TracerWarning

from mpi_es.arrays import Float32s
from mpi_es.errors import UserError
from mpi_es.policies.modules.network import ModuleNetwork, Tensors

STDOUT_DESCRIPTOR = 1


def convert_to_onnx(
    network: ModuleNetwork, vector: Float32s, input_dtype: type, opset: int
) -> bytes:
    inputs = {"inputs": torch.from_numpy(np.zeros((1, *network.spec.input_shape), input_dtype))}
    if network.state_size:
        inputs["state"] = torch.zeros(1, network.state_size)
    tensors: Tensors = {
        name: nn.Parameter(x) for name, x in network.split_parameters(vector).items()
    }
    with network.use_parameters(tensors), _hide_extra_state(network.module):
        model = _trace_module(network.module, inputs, opset)
        _require_equal_outputs(model, network.module, inputs, network.has_embedding)
    return model


@contextmanager
def _hide_extra_state(module: nn.Module) -> Iterator[None]:
    """Remove non-tensors from the `state_dict`, since the tracer expects only tensors."""

    def remove_objects(_: nn.Module, values: dict[str, Any], *__: Any) -> None:
        for name in [name for name, x in values.items() if not isinstance(x, Tensor)]:
            del values[name]

    # A TorchScript module disables its own method, but runs the hook.
    with nn.Module.register_state_dict_post_hook(module, remove_objects):
        yield


def _trace_module(module: nn.Module, inputs: Tensors, opset: int) -> bytes:
    stream = io.BytesIO()
    try:
        # The tracing exporter is deprecated, but the other one needs onnxscript and a later opset.
        with warnings.catch_warnings(action="ignore", record=True) as caught, _discard_output():
            # A trace warns where the user's code branches on a value, and fixes that branch.
            warnings.filterwarnings("always", "Converting", TracerWarning, r"(?!torch\.)")
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                stream,  # type: ignore[arg-type]
                input_names=list(inputs),
                dynamic_axes={name: {0: "batch"} for name in inputs},
                opset_version=opset,
                dynamo=False,
            )
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise UserError(f"ONNX cannot express the module: {cause}. Use .safetensors.") from None
    if caught:
        raise UserError(
            f"ONNX cannot express the branch on a tensor at {caught[0].filename}:"
            f"{caught[0].lineno}. Replace it with torch.where, or use .safetensors."
        )
    return stream.getvalue()


@contextmanager
def _discard_output() -> Iterator[None]:
    """Discard standard output, where PyTorch's C++ code prints the whole graph after an error."""
    sys.stdout.flush()
    original = os.dup(STDOUT_DESCRIPTOR)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), STDOUT_DESCRIPTOR)
        yield
    finally:
        os.dup2(original, STDOUT_DESCRIPTOR)
        os.close(original)


def _require_equal_outputs(
    model: bytes, module: nn.Module, inputs: Tensors, has_embedding: bool
) -> None:
    """Compare the outputs on a new batch of another size, since a trace can fix the batch size."""
    generator = torch.Generator().manual_seed(0)
    batch = {name: torch.randn(3, *x.shape[1:], generator=generator) for name, x in inputs.items()}
    if has_embedding or not inputs["inputs"].is_floating_point():  # 0 and 1 are valid indices
        batch["inputs"] = (batch["inputs"] > 0).to(inputs["inputs"].dtype)
    with torch.no_grad():
        result = module(*batch.values())
    expected = (result[0] if isinstance(result, tuple) else result).numpy()
    with suppress(ValueError, TypeError):  # raised for a shape that the trace has fixed
        arrays = {name: x.numpy() for name, x in batch.items()}
        actual = ReferenceEvaluator(model).run(None, arrays)[0]  # type: ignore[index]
        if np.allclose(actual, expected, atol=1e-3 * np.abs(expected).max()):
            return
    raise UserError("the ONNX model's outputs differ from the module's. Use .safetensors.")
