"""Seeds a factory's call, and tells whether its module holds random or pretrained parameters."""

import math
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

RANDOM_FUNCTION_NAMES = {"rand", "randn", "rand_like", "randn_like", "normal_", "uniform_"}
FINGERPRINT_SIZE = 64
MIN_BOUND_TEST_SIZE = 32  # a smaller pretrained layer can lie within the default bounds by chance
WEIGHT_NORM_SUFFIXES = ("weight_g", "original0")  # these parameters are norms of other ones


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


class InitializationTracker(TorchFunctionMode):
    """While active, records the values that `torch.nn.init` and the random functions produce."""

    def __init__(self) -> None:
        super().__init__()
        self._fingerprints: set[tuple[float, ...]] = set()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        # Only some initializers dispatch here. The others appear as the callers of their steps.
        modules = getattr(function, "__module__", None), sys._getframe(1).f_globals.get("__name__")
        is_random = getattr(function, "__name__", None) in RANDOM_FUNCTION_NAMES
        is_dense = isinstance(result, Tensor) and not (result.is_meta or result.is_sparse)
        if is_dense and (is_random or nn.init.__name__ in modules):
            self._fingerprints.add(_compute_fingerprint(result))
        return result

    def has_produced(self, tensor: Tensor) -> bool:
        return _compute_fingerprint(tensor) in self._fingerprints

    def is_pretrained(self, module: nn.Module) -> bool:
        """Whether any parameter was loaded, optimized or set to chosen values."""
        parameters = [
            x for name, x in module.named_parameters() if not name.endswith(WEIGHT_NORM_SUFFIXES)
        ]
        fingerprints = [_compute_fingerprint(x) for x in parameters]
        if all(len(set(values)) <= 1 for values in fingerprints):
            return any(map(any, fingerprints))
        # A layer that was created before the factory's call has no recorded values.
        default_ids = {
            id(x)
            for layer in module.modules()
            if _has_default_bounds(layer)
            for x in layer.parameters(recurse=False)
        }
        return not all(
            len(set(values)) <= 1 or values in self._fingerprints or id(x) in default_ids
            for x, values in zip(parameters, fingerprints, strict=True)
        )


def _compute_fingerprint(tensor: Tensor) -> tuple[float, ...]:
    """Evenly spaced entries. The stride is odd, so that they come from different columns."""
    values = tensor.detach().reshape(-1)
    return tuple(values[:: len(values) // FINGERPRINT_SIZE | 1].real.float().tolist())


def _has_default_bounds(layer: nn.Module) -> bool:
    """PyTorch draws a layer's parameters uniformly within ±1 / √fan_in. Training exceeds that."""
    parameters = [x.detach() for x in layer.parameters(recurse=False)]
    if not isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d) or not parameters:
        return False
    if layer.weight.numel() < MIN_BOUND_TEST_SIZE:
        return False
    maximum = max(float(torch.linalg.vector_norm(x, math.inf)) for x in parameters)
    return 0.8 < maximum * math.sqrt(layer.weight[0].numel()) < 1 + 1e-6
