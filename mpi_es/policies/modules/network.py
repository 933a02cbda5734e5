"""A `torch.nn.Module` as a function of a flat parameter vector."""

import copy
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from mpi_es.arrays import Float32s, Shapes, create_view
from mpi_es.errors import UserError
from mpi_es.policies.model import get_noise_shape

Tensors = dict[str, Tensor]


class ModuleBuilder:
    """Calls a factory under a seed, and checks the module against the spaces."""

    def __init__(
        self,
        name: str,
        create_module: Callable[[], nn.Module],
        input_shape: tuple[int, ...],
        output_count: int,
    ) -> None:
        self.name, self.input_shape, self._output_count = name, input_shape, output_count
        self._create_module = create_module

    def build(self, seed: int = 0) -> nn.Module:
        with _seed_global_generators(seed):
            module = self._create_module()
            if not isinstance(module, nn.Module):
                raise UserError(
                    f"expected {self.name} to return a torch.nn.Module, "
                    f"got {type(module).__name__}."
                )
            has_meta_tensors = any(x.is_meta for x in module.parameters())
            if has_meta_tensors and torch.get_default_device().type != "meta":
                raise UserError(
                    f"{self.name} returned parameters with no data. It is first called on "
                    "PyTorch's meta device, so it must not cache what it creates. Remove the cache."
                )
            self._check_outputs(module.float().eval())  # also initializes lazy layers
        if not get_trainable(module):
            raise UserError(f"the module of {self.name} has no trainable parameter. Give it one.")
        return module

    @cached_property
    def template(self) -> nn.Module:
        """A module with the right shapes, which allocates no parameters if the factory allows."""
        with suppress(Exception), torch.device("meta"):  # `build` raises any real error again
            return self.build()
        return self.build()

    def owns_parameters(self, module: nn.Module) -> bool:
        """Whether `module`'s parameters are new, rather than those of an object of the user."""
        return set(map(id, module.parameters())).isdisjoint(map(id, self.template.parameters()))

    def _check_outputs(self, module: nn.Module) -> None:
        state_size = getattr(module, "state_size", 0)
        inputs = torch.zeros(1, *self.input_shape), torch.zeros(1, state_size)
        with torch.no_grad():
            result = module(*inputs[: 1 + bool(state_size)])
        results = result if isinstance(result, tuple) else (result,)
        actual = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in results]
        expected = [(1, self._output_count), (1, state_size)][: 1 + bool(state_size)]
        if actual != expected or isinstance(result, tuple) != bool(state_size):
            raise UserError(
                f"expected the module of {self.name} to map a batch of shape "
                f"{tuple(inputs[0].shape)} to {' and '.join(map(str, expected))}, got "
                f"{' and '.join(map(str, actual))}. Return one output per choice of a discrete "
                "action, and one per continuous entry; a recurrent module sets `state_size`."
            )


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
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
    """The weights of linear layers are matrices. Every other parameter counts as a vector."""
    weights = {id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Linear)}
    parameters = get_trainable(module).values()
    return [get_noise_shape(*x.shape) if id(x) in weights else (x.numel(),) for x in parameters]


def write_parameters(module: nn.Module, vector: np.ndarray) -> None:
    start_index = 0
    for parameter in get_trainable(module).values():
        vector[start_index : start_index + parameter.numel()] = parameter.detach().reshape(-1)
        start_index += parameter.numel()


class ModuleNetwork:
    """Keeps the module's buffers and frozen parameters. The others are arguments."""

    def __init__(self, builder: ModuleBuilder) -> None:
        self.module, self.input_shape = builder.build(), builder.input_shape
        self.state_size: int = getattr(self.module, "state_size", 0)
        self._shapes = {name: x.shape for name, x in get_trainable(self.module).items()}
        # `functional_call` would search for tied parameters again in every step.
        names = {id(x): name for name, x in get_trainable(self.module).items()}
        parameters = self.module.named_parameters(remove_duplicate=False)
        self._sources = {alias: names[id(x)] for alias, x in parameters if x.requires_grad}
        if builder.owns_parameters(self.module):
            for parameter in get_trainable(self.module).values():
                parameter.data = torch.zeros(()).expand(parameter.shape)  # frees its memory
        if constants := get_constants(self.module):
            repeated = get_constants(builder.build())
            for name, tensor in constants.items():
                if not torch.equal(tensor.nan_to_num(), repeated[name].nan_to_num()):
                    raise UserError(
                        f"{name} differs between two calls of {builder.name}, and a run stores no "
                        "buffer or frozen parameter. Create it from a fixed seed."
                    )

    def split_parameters(self, vector: Float32s) -> Tensors:
        """Views of `vector`."""
        sizes = [math.prod(shape) for shape in self._shapes.values()]
        parts = torch.from_numpy(create_view(vector, writable=True)).split(sizes)
        return {k: x.view(shape) for (k, shape), x in zip(self._shapes.items(), parts, strict=True)}

    def run_step(self, tensors: Tensors, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the next state of one member, all flat."""
        arguments = (inputs.view(1, *self.input_shape), state[None])[: 1 + bool(self.state_size)]
        tensors = {alias: tensors[name] for alias, name in self._sources.items()}
        result = torch.func.functional_call(self.module, tensors, arguments, tie_weights=False)
        return (result[0][0], result[1][0]) if self.state_size else (result[0], state)


def load_module(builder: ModuleBuilder, vector: np.ndarray) -> nn.Module:
    """A new module that holds a copy of the parameters in `vector`."""
    module = builder.build()
    module = module if builder.owns_parameters(module) else copy.deepcopy(module)
    parameters = torch.tensor(vector, dtype=torch.float32)
    nn.utils.vector_to_parameters(parameters, get_trainable(module).values())
    return module
