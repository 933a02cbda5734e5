"""The forward pass of a PyTorch module for a block of members with low-rank perturbations."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mpi_es.arrays import Float32s, Perturbation, create_zero_perturbations
from mpi_es.policies.modules.network import ModuleNetwork

FINITE_DIFFERENCE_SIGMA = 1e-5
METADATA_GETTERS = (
    *(getattr(Tensor, name).__get__ for name in ("dtype", "device", "shape", "ndim")),
    *(Tensor.size, Tensor.dim),
)


class LowRankWeight(Tensor):
    """The weight base + leftᵀ right. Only linear and embedding layers avoid building it."""

    terms: tuple[Tensor, ...]

    @classmethod
    def create(cls, base: Tensor, left: Tensor, right: Tensor) -> Tensor:
        weight = base.as_subclass(cls)
        weight.terms = base, left, right
        return weight

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.linear and len(args) > 1 and isinstance(args[1], cls):
            x, (base, left, right) = cls._build(args[0]), args[1].terms
            return function(x, base, *args[2:], **kwargs or {}) + (x @ right.T) @ left
        if function is functional.embedding and not (kwargs or {}).get("max_norm"):
            indices, (base, left, right) = args[0], args[1].terms
            return function(indices, base) + function(indices, left.T) @ right
        if function in METADATA_GETTERS:
            return function(args[0].terms[0], *args[1:], **kwargs or {})
        return function(*cls._build(args), **cls._build(kwargs or {}))

    @classmethod
    def _build(cls, value: Any) -> Any:
        if isinstance(value, cls):
            base, left, right = value.terms
            return base + left.T @ right
        if isinstance(value, dict):
            return {key: cls._build(item) for key, item in value.items()}
        return type(value)(map(cls._build, value)) if type(value) in (list, tuple) else value


class ModuleBlock:
    """Runs several members. `torch.vmap` merges their products with a weight into one."""

    def __init__(
        self,
        network: ModuleNetwork,
        mean: Float32s,
        perturbations: list[Perturbation],
        is_vectorized: bool,
    ) -> None:
        self._network, self._means = network, network.split_parameters(mean)
        self._is_low_rank = [len(perturbation) == 2 for perturbation in perturbations]
        # For each parameter, both factors or its perturbed values. vmap is slow on nested lists.
        self._terms: list[Tensor] = []
        for base, arrays in zip(self._means.values(), perturbations, strict=True):
            terms = list(map(torch.tensor, arrays))  # copies, for torch's alignment
            self._terms += terms if len(terms) == 2 else [terms[0].view(-1, *base.shape).add_(base)]
        self._state = torch.zeros(len(self._terms[0]), network.state_size, dtype=torch.float32)
        self._is_vectorized = is_vectorized

    def compute_outputs(self, inputs: np.ndarray) -> Float32s:
        # Storing this as an attribute would make a reference cycle, which delays freeing the mean.
        run_members = torch.vmap(self._run_member) if self._is_vectorized else self._run_each
        with torch.no_grad(), warnings.catch_warnings():
            # vmap loops over an operation that has no batching rule, and still batches the others.
            warnings.filterwarnings("ignore", "There is a performance drop")
            arguments = torch.tensor(inputs), self._state, *self._terms
            outputs, self._state = run_members(*arguments)
        return outputs.float().contiguous().numpy()

    def keep_rows(self, is_kept: np.ndarray) -> None:
        rows = torch.from_numpy(is_kept.nonzero()[0])
        self._state, *self._terms = (x.index_select(0, rows) for x in (self._state, *self._terms))

    def _run_member(self, inputs: Tensor, state: Tensor, *terms: Tensor) -> tuple[Tensor, ...]:
        tensors, remaining = {}, iter(terms)
        for (name, base), is_low_rank in zip(self._means.items(), self._is_low_rank, strict=True):
            tensors[name] = term = next(remaining)
            if is_low_rank:
                tensors[name] = LowRankWeight.create(base, term, next(remaining))
        return self._network.run_step(tensors, inputs, state)

    def _run_each(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        results = [self._run_member(*row) for row in zip(*arguments, strict=True)]
        return tuple(map(torch.stack, zip(*results, strict=True)))


def measure_derivatives(
    network: ModuleNetwork, mean: Float32s, inputs: np.ndarray, rng: np.random.Generator
) -> tuple[Float32s, Float32s]:
    """Return each input row's outputs, and their change per unit of sigma under random noise."""
    pairs = []
    for row in inputs:
        perturbations = create_zero_perturbations(network.tensor_shapes, 2)
        for perturbation in perturbations:  # the first member stays unperturbed
            for factor in perturbation:
                factor[1] = rng.standard_normal(factor.shape[1:], np.float32)
            perturbation[0][1] *= FINITE_DIFFERENCE_SIGMA
        block = ModuleBlock(network, mean, perturbations, is_vectorized=False)
        pairs.append(block.compute_outputs(np.stack((row, row))))
    outputs, perturbed_outputs = np.stack(pairs, axis=1)
    return outputs, (perturbed_outputs - outputs) / FINITE_DIFFERENCE_SIGMA


def find_vmap_incompatibility(network: ModuleNetwork, input_dtype: type) -> str | None:
    """Return why `torch.vmap` cannot run the module (`nn.LSTM`, a branch on a value), or None."""
    perturbations, shapes = (
        create_zero_perturbations(network.tensor_shapes, 2),
        network.tensor_shapes,
    )
    mean = np.zeros(sum(map(math.prod, shapes)), np.float32)  # never written, so it takes no memory
    inputs: np.ndarray = np.zeros((2, math.prod(network.spec.input_shape)), input_dtype)
    try:
        ModuleBlock(network, mean, perturbations, is_vectorized=True).compute_outputs(inputs)
    except RuntimeError as error:
        return str(error).strip().splitlines()[-1].partition(". ")[0]
    return None
