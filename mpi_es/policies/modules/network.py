"""A `torch.nn.Module` as a function of a flat parameter vector."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mpi_es.arrays import Float32s, Shapes, State, create_view
from mpi_es.errors import UserError
from mpi_es.policies.model import get_noise_shape
from mpi_es.policies.modules.initialization import InitializationTracker, seed_global_generators
from mpi_es.policies.modules.substitution import (
    copy_module,
    get_inference_entries,
    get_tensor_entries,
    substitute_entries,
)

Tensors = dict[str, Tensor]
# The suffixes of a normalized parameter and of its buffer, in PyTorch's two interfaces.
SPECTRAL_NORM_SUFFIXES = (("_orig", "_u"), (".original", ".0._u"))


class ModuleSpec(NamedTuple):
    """How to build a module, and what it must compute."""

    name: str
    create_module: Callable[[], nn.Module]
    seed: int
    input_shape: tuple[int, ...]
    input_dtypes: tuple[type, ...]  # in order of preference
    output_count: int


class ModuleNetwork:
    """A module from one call of a factory, which takes its trainable parameters as arguments."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec, self._tracker = spec, InitializationTracker()
        with seed_global_generators(spec.seed), use_one_thread():
            with self._tracker:
                original = call_factory(spec.name, spec.create_module)
            self._original_parameters = [weakref.ref(x) for x in original.parameters()]
            self.state_size: int = getattr(original, "state_size", 0)
            self.module = self._isolate_module(original)
        self._is_copy, self._has_initial_parameters = self.module is not original, True
        trainable = get_trainable(self.module)
        if not trainable:
            raise UserError(f"the module of {spec.name} has no trainable parameter. Give it one.")
        self.is_pretrained = self._tracker.is_pretrained(self.module)
        self.tensor_shapes = get_tensor_shapes(self.module)
        self._shapes = {name: x.shape for name, x in trainable.items()}
        names = {id(x): name for name, x in trainable.items()}
        self._inference_entries = get_inference_entries(self.module)
        self._parameter_entries = [
            (dictionary, key, names[id(x)])
            for dictionary, key, x in get_tensor_entries(self.module)
            if id(x) in names
        ]

    @property
    def has_embedding(self) -> bool:
        return any(isinstance(x, nn.Embedding | nn.EmbeddingBag) for x in self.module.modules())

    def require_searchable(self) -> None:
        """Reject spectral norms, and buffers or frozen parameters that differ between builds."""
        constants = get_constants(self.module)
        for name in self._shapes:
            if any(name.removesuffix(a) + b in constants for a, b in SPECTRAL_NORM_SUFFIXES):
                raise UserError(
                    f"{name} of {self.spec.name} has a spectral_norm, whose power iteration needs "
                    "training mode, so the norm would not stay 1. Remove it, or freeze the layer."
                )
        names = [
            name
            for name, x in constants.items()
            if not (self.is_pretrained or self._tracker.has_produced(x) or x.eq(x != 0).all())
        ]
        # A second call is cheap, since the factory loads no weights.
        repeated = get_constants(ModuleNetwork(self.spec).module) if names else {}
        for name in names:
            if not torch.equal(constants[name].nan_to_num(), repeated[name].nan_to_num()):
                raise UserError(
                    f"{name} differs between two calls of {self.spec.name}, and a run stores no "
                    "buffer or frozen parameter. Create it from a fixed seed."
                )

    def write_initial_parameters(self, vector: np.ndarray) -> None:
        network = self if self._has_initial_parameters else ModuleNetwork(self.spec)
        start_index = 0
        for parameter in get_trainable(network.module).values():
            values = parameter.detach().reshape(-1).float().numpy()
            vector[start_index : start_index + len(values)] = values
            start_index += len(values)

    def release_initial_parameters(self) -> None:
        """Free the initial parameters' memory. A restart then calls the factory again."""
        if self._is_copy and self._has_initial_parameters:
            self._has_initial_parameters = False
            for parameter in get_trainable(self.module).values():
                parameter.data = torch.zeros(()).expand(parameter.shape)

    def split_parameters(self, vector: Float32s) -> Tensors:
        """Return the module's trainable tensors by name, as views of `vector`."""
        sizes = [math.prod(shape) for shape in self._shapes.values()]
        parts = torch.from_numpy(create_view(vector, writable=True)).split(sizes)
        return {k: x.view(shape) for (k, shape), x in zip(self._shapes.items(), parts, strict=True)}

    def use_parameters(self, tensors: Tensors) -> AbstractContextManager[None]:
        """Within this context, `module` holds `tensors`, in float32 and in evaluation mode."""
        entries = [(x, key, tensors[name]) for x, key, name in self._parameter_entries]
        return substitute_entries(self._inference_entries + entries)

    def run_step(self, tensors: Tensors, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs and the next state of one member, all flat."""
        arguments = inputs.view(1, *self.spec.input_shape), state[None]
        # TorchScript optimizes a function after a few calls, which may change its rounding.
        with self.use_parameters(tensors), torch.jit.optimized_execution(False):
            result = self.module(*arguments[: 1 + bool(self.state_size)])
        return (result[0][0], result[1][0]) if self.state_size else (result[0], state)

    def export_state_dict(self, vector: Float32s) -> State:
        """Return the `state_dict` for `vector`, less non-tensors, which the factory recreates."""
        with self.use_parameters(self.split_parameters(vector)):
            values = self.module.state_dict()
        return {name: x.numpy() for name, x in values.items() if isinstance(x, Tensor)}

    def load_module(self, vector: np.ndarray) -> nn.Module:
        """Return a new module that holds a copy of the parameters in `vector`."""
        network = ModuleNetwork(self.spec)
        parameter_ids = {id(reference()) for reference in self._original_parameters}
        if not parameter_ids.isdisjoint(map(id, network.module.parameters())):
            raise UserError(
                f"{self.spec.name} returns an existing module that cannot be copied. "
                "Create a new module in each call."
            )
        module = network.module.float().eval()
        parameters = torch.tensor(vector, dtype=torch.float32)
        nn.utils.vector_to_parameters(parameters, get_trainable(module).values())
        return module

    def _isolate_module(self, original: nn.Module) -> nn.Module:
        """Return a checked copy, whose parameters can be freed, or else the checked `original`.

        A copy is useless if it still calls the original's layers, as through a closure. Empty
        tensors in the original make such a call raise.
        """
        with suppress(Exception):  # the second check raises any real error again
            module = copy_module(original).float().eval()
            entries = get_tensor_entries(original)
            with substitute_entries((x, key, torch.empty(0, 0, 0)) for x, key, _ in entries):
                self._check_outputs(module)
            return module
        with substitute_entries(get_inference_entries(original)):
            self._check_outputs(original)
        return original

    def _check_outputs(self, module: nn.Module) -> None:
        """Check the output shapes, initialize lazy layers, and set the accepted `input_dtypes`."""
        spec, state_size = self.spec, self.state_size
        results: dict[type, Any] = {}
        for dtype in spec.input_dtypes:
            inputs = torch.from_numpy(np.zeros((1, *spec.input_shape), dtype))
            arguments = (inputs, torch.zeros(1, state_size))[: 1 + bool(state_size)]
            try:
                with torch.no_grad(), self._tracker:
                    results[dtype] = module(*arguments)
            except (RuntimeError, TypeError, ValueError, AssertionError):
                if not results and dtype is spec.input_dtypes[-1]:
                    raise
        self.input_dtypes, result = list(results), next(iter(results.values()))
        outputs = result if isinstance(result, tuple) else (result,)
        actual = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in outputs]
        expected = [(1, spec.output_count), (1, state_size)][: 1 + bool(state_size)]
        if actual != expected or isinstance(result, tuple) != bool(state_size):
            raise UserError(
                f"expected the module of {spec.name} to map a batch of shape "
                f"{(1, *spec.input_shape)} to {' and '.join(map(str, expected))}, got "
                f"{' and '.join(map(str, actual))}. Return one output per choice of a discrete "
                "action, and one per continuous entry; a recurrent module sets `state_size`."
            )


def call_factory(name: str, create_module: Callable[[], nn.Module]) -> nn.Module:
    try:
        module = create_module()
    except RuntimeError as error:
        if "can't allocate memory" not in str(error):  # PyTorch has no exception type for this
            raise
        raise UserError(
            f"{name} needs more memory than is free on this node. Use fewer parameters."
        ) from None
    if not isinstance(module, nn.Module):
        raise UserError(
            f"expected {name} to return a torch.nn.Module, got {type(module).__name__}."
        )
    return module


@contextmanager
def use_one_thread() -> Iterator[None]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def get_trainable(module: nn.Module) -> Tensors:
    return {name: x for name, x in module.named_parameters() if x.requires_grad}


def get_constants(module: nn.Module) -> Tensors:
    frozen = {name: x for name, x in module.named_parameters() if not x.requires_grad}
    return frozen | dict(module.named_buffers())


def get_tensor_shapes(module: nn.Module) -> Shapes:
    """Return the noise shapes. Only linear and embedding weights can count as matrices."""
    weights = {id(x.weight) for x in module.modules() if isinstance(x, nn.Linear | nn.Embedding)}
    parameters = get_trainable(module).values()
    return [get_noise_shape(*x.shape) if id(x) in weights else (x.numel(),) for x in parameters]


def compute_tensor_shapes(create_module: Callable[[], nn.Module]) -> Shapes:
    """Return the noise shapes of a module built on the meta device, which allocates nothing."""
    with torch.device("meta"):
        return get_tensor_shapes(create_module())
