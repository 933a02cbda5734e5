"""The user's module of `--module`, which holds a block of members during a function's call."""

import gc
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mpi_es.arrays import Float32s, Perturbation, Shapes, create_view, is_shared
from mpi_es.compat.c_heap import trim_heap
from mpi_es.errors import UserError
from mpi_es.policies.model import get_noise_shape
from mpi_es.policies.modules.initialization import seed_global_generators
from mpi_es.policies.modules.member_tensor import (
    Block,
    BlockError,
    MemberTensor,
    Terms,
    list_tensors,
    map_tensors,
)
from mpi_es.policies.modules.network import (
    Tensors,
    call_factory,
    get_constants,
    get_trainable,
    use_one_thread,
)
from mpi_es.policies.modules.substitution import copy_module, get_tensor_entries, substitute_entries
from mpi_es.references import find_signature_error

# A run stores no frozen parameter, so every run, `eval` and warm start must get the same ones.
FACTORY_SEED = 0


class ModuleSize(NamedTuple):
    """The memory that a module takes on each rank."""

    total_bytes: int
    freed_bytes: int  # once views of the node's mean have replaced the factory's parameters


class SearchedModule:
    """Its parameter vector is the trainable parameters, in the order of `named_parameters`."""

    def __init__(self, name: str, factory: Callable[[], nn.Module]) -> None:
        self._name, self._factory = name, factory
        self.module, self._is_private = _create_private_module(name, factory)
        self._parameters, constants = get_trainable(self.module), get_constants(self.module)
        self._has_initial_parameters = True
        self._constant_ids = set(map(id, constants.values()))
        byte_count = sum(x.nbytes for x in (self._parameters | constants).values())
        freed = [x for x in self._parameters.values() if x.dtype == torch.float32]
        self.size = ModuleSize(byte_count, self._is_private * sum(x.nbytes for x in freed))
        self.tensor_shapes: Shapes = [
            get_noise_shape(len(x), x[0].numel()) if x.ndim > 1 else (x.numel(),)
            for x in self._parameters.values()
        ]
        self.dim = sum(x.numel() for x in self._parameters.values())
        names = {id(x): name for name, x in self._parameters.items()}
        self._entries = [
            (dictionary, key, names[id(x)])
            for dictionary, key, x in get_tensor_entries(self.module)
            if id(x) in names
        ]
        layers = list(self.module.modules())
        self._mode_entries = [(vars(x), "training", False) for x in layers if "training" in vars(x)]
        self._is_scripted = any(isinstance(x, torch.jit.ScriptModule) for x in layers)
        # An embedding with `max_norm` rescales its weight in place, so it gets a copy.
        self._modified_names = {
            names.get(id(x.weight)) for x in layers if getattr(x, "max_norm", None) is not None
        }
        self._converted: Tensors = {}
        self._get_converted_owner: Callable[[], np.ndarray | None] = lambda: None

    def write_initial_parameters(self, vector: np.ndarray) -> None:
        """Move the factory's values into `vector`. Each is freed once it has been copied."""
        if not self._has_initial_parameters:
            return SearchedModule(self._name, self._factory).write_initial_parameters(vector)
        for name, part in self._split_vector(vector).items():
            part.copy_(self._parameters[name].detach())
            self._release_parameter(name)

    def call_function(
        self,
        function: Callable[[nn.Module], Any],
        seed: int,
        mean: Float32s | None,
        perturbations: Sequence[Perturbation] = (),
        is_trial: bool = False,
    ) -> Any:
        """Return `function(module)`, with arrays in place of any tensors.

        A `mean` of None stands for the factory's values. With `is_trial`, the members must be
        equal, and `BlockError` reports a layer whose input is not equal for all of them.
        """
        tensors = self._get_bases(mean)
        tensors = tensors | {x: tensors[x].clone() for x in self._modified_names if x}
        if perturbations:
            tensors = self._perturb_tensors(tensors, perturbations, is_trial)
        entries = [(dictionary, key, tensors[name]) for dictionary, key, name in self._entries]
        with (
            substitute_entries(self._mode_entries + entries),
            seed_global_generators(seed),
            torch.no_grad(),
            torch.jit.optimized_execution(False),  # it would change the rounding after a few calls
        ):
            return map_tensors(lambda x: x.detach().cpu().double().numpy(), function(self.module))

    @contextmanager
    def record_outputs(self) -> Iterator[list[np.ndarray]]:
        """Yield a list that gets, on exit, the last layer's output in the first forward pass.

        Later passes are ignored, since in `generate` their inputs depend on earlier outputs.
        """
        outputs: list[np.ndarray] = []
        latest: list[Tensor] = []
        seen_ids: set[int] = set()

        def record_output(layer: nn.Module, _: Any, result: Any) -> None:
            tensors = [x for x in list_tensors(result) if x.is_floating_point()]
            if id(layer) not in seen_ids and tensors:
                seen_ids.add(id(layer))
                latest[:] = [tensors[0].clone()]

        with ExitStack() as stack:
            for layer in self.module.modules():
                if layer._parameters and not isinstance(layer, torch.jit.ScriptModule):
                    stack.enter_context(layer.register_forward_hook(record_output))
            yield outputs
        outputs += [x.float().cpu().numpy() for x in latest]

    def load_parameters(self, vector: np.ndarray) -> nn.Module:
        """Return a module that holds `vector` in its own dtypes. Do not use `self` afterwards."""
        module = self._get_modifiable_module()
        parts = self._split_vector(vector).values()
        for parameter, part in zip(get_trainable(module).values(), parts, strict=True):
            parameter.data = part.to(parameter.device, parameter.dtype, copy=True)
        return module.eval()

    def _get_modifiable_module(self) -> nn.Module:
        """Return `module`, or a copy if its parameters are those of an object of the user."""
        if self._is_private:
            return self.module
        # A new module is not copied, since a closure in the copy would call the original layers.
        other_ids = set(map(id, _create_module(self._name, self._factory).parameters()))
        is_new = other_ids.isdisjoint(map(id, self.module.parameters()))
        return self.module if is_new else copy_module(self.module)

    def _get_bases(self, mean: Float32s | None) -> Tensors:
        """Return the unperturbed parameters. Those of dtype float32 are views of `mean`."""
        if mean is None:
            return {name: x.detach() for name, x in self._parameters.items()}
        for name in self._parameters if self._has_initial_parameters else ():
            self._release_parameter(name)
        parts = self._split_vector(mean)
        # Only conversions are cached, since a view would keep an old mean in memory.
        owner = _get_owner(mean)
        if not is_shared(mean) or self._get_converted_owner() is not owner:
            self._converted.clear()
            self._get_converted_owner = weakref.ref(owner)
        for name, x in self._parameters.items():
            if name not in self._converted and not (x.is_cpu and x.dtype == torch.float32):
                self._converted[name] = parts[name].to(x.device, x.dtype)
        return parts | self._converted

    def _perturb_tensors(
        self, bases: Tensors, perturbations: Sequence[Perturbation], is_trial: bool
    ) -> Tensors:
        member_count, tensors = len(perturbations[0][0]), {}
        if self._is_scripted and member_count > 1:
            raise BlockError("calls a TorchScript module")
        block = Block(member_count, self._constant_ids, set(bases) if is_trial else set())
        for (name, base), arrays in zip(bases.items(), perturbations, strict=True):
            factors = tuple(torch.tensor(x, dtype=base.dtype, device=base.device) for x in arrays)
            is_low_rank = len(factors) == 2
            factors = factors if is_low_rank else (factors[0].view(-1, *base.shape),)
            terms = Terms(block, name, base, factors)
            is_built = self._is_scripted or (member_count == 1 and not is_low_rank)
            tensors[name] = terms.build_member(0) if is_built else MemberTensor.create(terms)
        return tensors

    def _split_vector(self, vector: np.ndarray) -> Tensors:
        shapes = [x.shape for x in self._parameters.values()]
        parts = torch.from_numpy(create_view(vector, True)).split(list(map(math.prod, shapes)))
        return dict(zip(self._parameters, map(Tensor.view, parts, shapes), strict=True))

    def _release_parameter(self, name: str) -> None:
        if self._is_private:
            self._has_initial_parameters, parameter = False, self._parameters[name]
            parameter.data = parameter.new_zeros(()).expand(parameter.shape)
            trim_heap()


def _create_private_module(name: str, factory: Callable[[], nn.Module]) -> tuple[nn.Module, bool]:
    """Return the factory's module, and whether no other code can refer to its parameters."""
    original = _create_module(name, factory)
    get_original = weakref.ref(original)
    references: list[Callable[[], Any]] = [get_original]
    references += map(weakref.ref, get_trainable(original).values())
    with suppress(TypeError, RuntimeError):  # an attribute cannot be copied
        duplicate = copy_module(original)
        del original
        if any(reference() is not None for reference in references):
            gc.collect()  # a reference cycle may be all that holds them
        if all(reference() is None for reference in references):
            return duplicate, True
    # The user's code holds the module, or a closure in it holds some of its layers.
    module = get_original()
    return _create_module(name, factory) if module is None else module, False


def _create_module(name: str, factory: Callable[[], nn.Module]) -> nn.Module:
    if not isinstance(factory, nn.Module) and (error := find_signature_error(factory)):
        raise UserError(
            f"the factory {name} cannot be called without arguments: {error}. Give them defaults."
        )
    with seed_global_generators(FACTORY_SEED), use_one_thread():
        module = factory if isinstance(factory, nn.Module) else call_factory(name, factory)
    trainable = get_trainable(module)
    if not trainable:
        raise UserError(f"the module of {name} has no trainable parameter. Unfreeze one.")
    for key, x in trainable.items():
        if nn.parameter.is_lazy(x) or x.is_meta or not (x.is_floating_point() and x.numel()):
            raise UserError(
                f"the parameter {key} of {name} holds no real numbers: it is lazy, empty, complex "
                "or on the meta device. Initialize it in the factory, or freeze it."
            )
    return module


def _get_owner(vector: np.ndarray) -> np.ndarray:
    """Return the array whose memory `vector` views, which identifies a shared vector."""
    return _get_owner(vector.base) if isinstance(vector.base, np.ndarray) else vector
