"""Runs a user's module with other tensors, and leaves the user's object as it was."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

Entry = tuple[Any, str, Any]  # a layer's dictionary, a key of it, and a value for that key


@contextmanager
def substitute_entries(entries: Iterable[Entry]) -> Iterator[None]:
    """Set `entries` temporarily. `functional_call` fails on shared layers and TorchScript."""
    originals = []
    try:
        for dictionary, key, value in entries:
            originals.append((dictionary, key, dictionary[key]))
            dictionary[key] = value
        yield
    finally:
        for dictionary, key, value in reversed(originals):
            dictionary[key] = value


def get_tensor_entries(module: nn.Module) -> list[Entry]:
    """Return the parameters and buffers. A tied tensor has an entry for each of its layers."""
    return [
        (dictionary, key, tensor)
        for layer in module.modules()
        for dictionary in (layer._parameters, layer._buffers)
        for key, tensor in dictionary.items()
        if tensor is not None
    ]


def get_inference_entries(module: nn.Module) -> list[Entry]:
    """Return the entries that `module.float().eval()` would change."""
    entries = [(vars(x), "training", False) for x in module.modules() if vars(x).get("training")]
    return entries + [
        (dictionary, key, tensor.detach().float())
        for dictionary, key, tensor in get_tensor_entries(module)
        if tensor.is_floating_point() and tensor.dtype != torch.float32
    ]


def copy_module(module: nn.Module) -> nn.Module:
    """Return a copy whose parameters are new objects that share the original ones' memory."""
    memo: dict[int, Tensor] = {
        id(x): nn.Parameter(x.detach(), x.requires_grad)
        for x in module.parameters()
        if not nn.parameter.is_lazy(x)
    }
    for layer in module.modules():  # `deepcopy` rejects a computed weight, as of `weight_norm`
        memo |= {id(x): x.detach() for x in vars(layer).values() if isinstance(x, Tensor)}
    duplicate = copy.deepcopy(module, memo)
    # A TorchScript module ignores `memo`, and copies its parameters as intermediate results.
    for (*_, tensor), (dictionary, key, _) in zip(
        get_tensor_entries(module), get_tensor_entries(duplicate), strict=True
    ):
        if id(tensor) in memo:
            dictionary[key] = memo[id(tensor)]
    return duplicate
