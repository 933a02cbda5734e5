"""Seeds a factory's call, and tells whether its module holds random or pretrained parameters."""

import math
import random
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

RANDOM_FUNCTION_NAMES = {"rand", "randn", "rand_like", "randn_like", "normal_", "uniform_"}
CONSTANT_FUNCTION_NAMES = {"constant_", "fill_", "zero_"}
# Rescaled random values are still random. In-place and reflected forms add underscores, i or r.
SCALING_FUNCTION_NAME = re.compile(r"_*[ir]?(mul|multiply|(true_?)?div(ide)?|normalize)_*")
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
        name = getattr(function, "__name__", "")
        scales_random_values = bool(SCALING_FUNCTION_NAME.fullmatch(name)) and any(
            _is_dense(x) and self.has_produced(x) for x in args[:1]
        )
        result = function(*args, **kwargs or {})
        # Only some initializers dispatch here. The others appear as the callers of their steps.
        modules = getattr(function, "__module__", None), sys._getframe(1).f_globals.get("__name__")
        is_initializer = nn.init.__name__ in modules and name not in CONSTANT_FUNCTION_NAMES
        is_random = is_initializer or scales_random_values or name in RANDOM_FUNCTION_NAMES
        if is_random and _is_dense(result):
            self._fingerprints.add(_compute_fingerprint(result))
        return result

    def has_produced(self, tensor: Tensor) -> bool:
        return _compute_fingerprint(tensor) in self._fingerprints

    def is_pretrained(self, module: nn.Module) -> bool:
        """Return whether any parameter was loaded, optimized or set to chosen values."""
        parameters = [
            x for name, x in module.named_parameters() if not name.endswith(WEIGHT_NORM_SUFFIXES)
        ]
        # A layer that was created before the factory's call has no recorded values.
        default_ids = {
            id(x)
            for layer in module.modules()
            if _has_default_bounds(layer)
            for x in layer.parameters(recurse=False)
        }
        chosen = [x for x in parameters if not (self.has_produced(x) or id(x) in default_ids)]
        value_sets = [set(_compute_fingerprint(x)) for x in chosen]
        if len(chosen) == len(parameters):
            return any(map(any, value_sets))
        # Beside random parameters, a constant one is an initial value, such as a layer norm's gain.
        return any(len(values) > 1 for values in value_sets)


def _is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and not (value.is_meta or value.is_sparse)


def _compute_fingerprint(tensor: Tensor) -> tuple[float, ...]:
    """Return evenly spaced entries. The stride is odd, so they come from different columns."""
    values = tensor.detach().reshape(-1)
    return tuple(values[:: len(values) // FINGERPRINT_SIZE | 1].real.float().tolist())


def _has_default_bounds(layer: nn.Module) -> bool:
    """Return whether the largest parameter is just within PyTorch's initial bound, 1 / √fan_in."""
    parameters = [x.detach() for x in layer.parameters(recurse=False)]
    if not isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d) or not parameters:
        return False
    if layer.weight.numel() < MIN_BOUND_TEST_SIZE:
        return False
    maximum = max(float(torch.linalg.vector_norm(x, math.inf)) for x in parameters)
    return 0.8 < maximum * math.sqrt(layer.weight[0].numel()) < 1 + 1e-6
