"""A PyTorch module as an ONNX model, with a batch axis of any length."""

import io
import warnings
from contextlib import suppress

import numpy as np
import torch
from onnx.reference import ReferenceEvaluator
from torch import Tensor, nn
from torch.jit import TracerWarning

from mpi_es.errors import UserError


def convert_to_onnx(module: nn.Module, input_shape: tuple[int, ...], opset: int) -> bytes:
    inputs = {"inputs": torch.zeros(1, *input_shape)}
    if state_size := getattr(module, "state_size", 0):
        inputs["state"] = torch.zeros(1, state_size)
    stream = io.BytesIO()
    try:
        # The tracing exporter is deprecated, but the other one needs onnxscript and a later opset.
        with warnings.catch_warnings(action="ignore", record=True) as caught:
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
    except torch.onnx.OnnxExporterError as error:
        cause = str(error).partition(". ")[0]
        raise UserError(f"ONNX cannot express the module: {cause}. Use .safetensors.") from None
    if caught:
        raise UserError(
            f"ONNX cannot express the branch on a tensor at {caught[0].filename}:"
            f"{caught[0].lineno}. Replace it with torch.where, or use .safetensors."
        )
    _require_equal_outputs(stream.getvalue(), module, inputs)
    return stream.getvalue()


def _require_equal_outputs(model: bytes, module: nn.Module, inputs: dict[str, Tensor]) -> None:
    """A trace can also fix the batch size, so this uses other values and another size."""
    generator = torch.Generator().manual_seed(0)
    batch = {name: torch.randn(3, *x.shape[1:], generator=generator) for name, x in inputs.items()}
    with torch.no_grad():
        result = module(*batch.values())
    expected = (result[0] if isinstance(result, tuple) else result).numpy()
    with suppress(ValueError, TypeError):  # raised for a shape that the trace has fixed
        arrays = {name: x.numpy() for name, x in batch.items()}
        actual = ReferenceEvaluator(model).run(None, arrays)[0]  # type: ignore[index]
        if np.allclose(actual, expected, atol=1e-3 * np.abs(expected).max()):
            return
    raise UserError("the ONNX model's outputs differ from the module's. Use .safetensors.")
