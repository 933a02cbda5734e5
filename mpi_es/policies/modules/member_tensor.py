"""Parameters that have one value per member, for a module whose batch holds a block of members.

The batch axis is the first, and has an equal share of rows for each member. `torch.vmap` would hide
that axis, but it rejects the branches on values that a function such as `generate` takes.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# These functions return a tensor's values as Python objects, which cannot differ by member.
VALUE_READERS = {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero"}
VALUE_READERS |= {"__array__", "__bool__", "__float__", "__index__", "__int__"}
IN_PLACE_FUNCTION_NAME = re.compile(r".*[^_]_|__setitem__")
REPETITION_TOLERANCE = 0.02  # relative to the largest entry; it allows for bfloat16's rounding


class BlockError(Exception):
    """The members cannot share one call. The argument completes a sentence about the function."""


@dataclass
class Block:
    member_count: int
    constant_ids: set[int]  # of the module's buffers and frozen parameters
    # In a trial with equal members, the parameters whose first use is still to be checked.
    unchecked_names: set[str] = field(default_factory=set)
    batch_lengths: set[int] = field(default_factory=set)  # of the inputs so far

    def is_batch(self, tensor: Any) -> bool:
        """Return whether `tensor` has rows for each member. A single row is broadcast to all."""
        if not isinstance(tensor, Tensor) or isinstance(tensor, MemberTensor):
            return False
        has_rows = tensor.ndim > 0 and (len(tensor) != 1 or self.member_count == 1)
        return has_rows and id(tensor) not in self.constant_ids

    def group_rows(self, batch: Tensor, name: str) -> Tensor:
        """Return a view of `batch`, an input of the parameter `name`, with a member axis first."""
        if len(batch) % self.member_count == 0:
            groups = batch.unflatten(0, (self.member_count, len(batch) // self.member_count))
            if name not in self.unchecked_names or _has_equal_groups(groups):
                self.unchecked_names.discard(name)
                self.batch_lengths.add(len(batch))
                return groups
        raise BlockError(
            f"gives {name} an input of shape {tuple(batch.shape)}, whose first axis does not "
            f"repeat one batch for each of {self.member_count} members"
        )


@dataclass(frozen=True)
class Terms:
    """The members' values: `base` plus a perturbation, or else the results of `compute_member`."""

    block: Block
    name: str
    base: Tensor
    # The members' noise, or the factors (left, right) of leftᵀ right, each (members, rank, length).
    perturbation: tuple[Tensor, ...] = ()
    compute_member: Callable[[int], Tensor] | None = None

    def build_member(self, index: int) -> Tensor:
        if self.compute_member:
            return self.compute_member(index)
        noise, *right = (x[index] for x in self.perturbation)
        return self.base + (noise.T @ right[0] if right else noise).view(self.base.shape)


class MemberTensor(Tensor):
    """A function without a handler runs once per member, on that member's values and rows."""

    terms: Terms

    @classmethod
    def create(cls, terms: Terms) -> "MemberTensor":
        tensor = terms.base.as_subclass(cls)
        tensor.terms = terms
        return tensor

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        handler, kwargs = HANDLERS.get(function), kwargs or {}
        is_handled = not kwargs or function in FUNCTIONS_WITH_OPTIONS
        result = handler(*args, **kwargs) if handler and is_handled else None
        return _call_per_member(function, args, kwargs) if result is None else result


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply `function` to each tensor in nested lists, tuples and dictionaries."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple) and list_tensors(value):
        items = [map_tensors(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def list_tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple | dict):
        items: Iterable[Any] = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in list_tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _call_per_member(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    tensors = list_tensors((args, kwargs))
    first = next(x for x in tensors if isinstance(x, MemberTensor))
    block, name, function_name = first.terms.block, first.terms.name, function.__name__

    def call_member(index: int) -> Any:
        def select(x: Tensor) -> Tensor:
            if isinstance(x, MemberTensor):
                return x.terms.build_member(index)
            return groups[id(x)][index] if id(x) in groups else x

        return function(*map_tensors(select, args), **map_tensors(select, kwargs))

    def call_unperturbed() -> Any:
        return function(*map_tensors(_get_base, args), **map_tensors(_get_base, kwargs))

    is_trial = name in block.unchecked_names
    batches = [x for x in tensors if block.is_batch(x) and block.member_count > 1]
    groups = {id(x): block.group_rows(x, name) for x in batches}
    is_in_place = bool(IN_PLACE_FUNCTION_NAME.fullmatch(function_name))
    reads_values = function_name in VALUE_READERS
    if block.member_count == 1 and (
        is_in_place or reads_values or any(map(block.is_batch, tensors))
    ):
        return call_member(0)
    if reads_values or (is_in_place and not (args and block.is_batch(args[0]))):
        raise BlockError(f"calls {function_name} on {name}, or on a result of it")
    if batches:
        results = [call_member(index) for index in range(block.member_count)]
        columns = zip(*map(list_tensors, results), strict=True)
        result = map_tensors(lambda _: torch.cat(next(columns)), results[0])
        if is_trial and not is_in_place and _get_shapes(result) != _get_shapes(call_unperturbed()):
            raise BlockError(f"passes {name} to {function_name}, which has no leading batch axis")
        return result

    # With no batch among the arguments, the result again has one value per member.
    result = call_unperturbed()
    if result is first.terms.base:  # a conversion that changes nothing
        return first
    if block.member_count == 1 and list_tensors(result):
        return call_member(0)
    positions = iter(range(len(list_tensors(result))))

    def defer_result(base: Tensor) -> Tensor:
        position = next(positions)
        return MemberTensor.create(
            Terms(block, name, base, (), lambda index: list_tensors(call_member(index))[position])
        )

    return map_tensors(defer_result, result)


def _apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """Compute one product for all members, and add each member's correction to its rows."""
    terms = [x.terms for x in (weight, bias) if isinstance(x, MemberTensor)]
    if not (terms and terms[0].block.is_batch(inputs) and all(x.perturbation for x in terms)):
        return None
    if inputs.ndim < 2 or _get_base(weight).ndim != 2:
        return None
    block = terms[0].block
    rows = block.group_rows(inputs, terms[0].name).flatten(1, -2)
    outputs = functional.linear(rows, _get_base(weight), map_tensors(_get_base, bias)).contiguous()
    if isinstance(weight, MemberTensor):
        left, *right = (x.to(outputs.dtype) for x in weight.terms.perturbation)  # for autocast
        coefficients = (right[0] @ rows.mT).mT if right else rows.to(outputs.dtype)
        outputs.baddbmm_(coefficients, left if right else left.mT)
    if isinstance(bias, MemberTensor):
        outputs += bias.terms.perturbation[0][:, None]
    return outputs.view(*inputs.shape[:-1], outputs.shape[-1])


def _apply_matmul(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    transposed = _transpose(weight)
    return None if transposed is None else _apply_linear(inputs, transposed, bias)


def _apply_addmm(bias: Tensor, inputs: Tensor, weight: Tensor) -> Tensor | None:
    return _apply_matmul(inputs, weight, bias) if _get_base(bias).ndim == 1 else None


def _transpose(matrix: Tensor) -> Tensor | None:
    if not (isinstance(matrix, MemberTensor) and matrix.terms.perturbation):
        return None
    terms = matrix.terms
    if terms.base.ndim != 2:
        return None
    left, *right = terms.perturbation
    perturbation = (right[0], left) if right else (left.mT,)
    return MemberTensor.create(replace(terms, base=terms.base.T, perturbation=perturbation))


def _apply_embedding(indices: Tensor, weight: Tensor, **options: Any) -> Tensor | None:
    if not isinstance(weight, MemberTensor) or options.get("max_norm"):
        return None
    terms = weight.terms
    if len(terms.perturbation) != 2 or not terms.block.is_batch(indices):
        return None
    left, right = terms.perturbation
    rows = terms.block.group_rows(indices, terms.name).flatten(1).long()
    outputs = functional.embedding(rows, terms.base)
    outputs.baddbmm_(left.gather(2, rows[:, None].expand(-1, left.shape[1], -1)).mT, right)
    return outputs.view(*indices.shape, outputs.shape[-1])


def _apply_attention(*args: Any, **options: Any) -> Any:
    """Run attention per member. Its inputs and its first output have the batch axis second."""
    common_options = {}
    if getattr(options.get("attn_mask"), "ndim", 0) == 2:  # such a mask has no batch axis
        common_options["attn_mask"] = options.pop("attn_mask")

    def attend(*args: Any, **options: Any) -> Any:
        inputs = [x.transpose(0, -2) for x in args[:3]]
        outputs, weights = functional.multi_head_attention_forward(
            *inputs, *args[3:], **options | common_options
        )
        return outputs.transpose(0, -2), weights

    inputs = [x.transpose(0, -2) for x in args[:3]]
    outputs, weights = _call_per_member(attend, (*inputs, *args[3:]), options)
    return outputs.transpose(0, -2), weights


def _apply_expand(tensor: Tensor, *sizes: Any) -> Tensor | None:
    """Return a batch if one row, such as a class token, is expanded to the batch's length."""
    if not isinstance(tensor, MemberTensor) or tensor.terms.base.shape[:1] != (1,):
        return None
    terms, shape = tensor.terms, tensor.terms.base.expand(*sizes).shape
    if shape[0] not in terms.block.batch_lengths:
        return None
    count = terms.block.member_count
    members = map(terms.build_member, range(count))
    return torch.cat([x.expand(shape[0] // count, *shape[1:]) for x in members])


def _create_elementwise_handler(function: Callable[..., Tensor]) -> Callable[..., Tensor | None]:
    """Return the handler of a commutative `function` of a batch and a vector, as in a norm."""

    def apply_function(first: Any, second: Any) -> Tensor | None:
        vector, batch = (first, second) if isinstance(first, MemberTensor) else (second, first)
        terms = vector.terms
        if len(terms.perturbation) != 1 or not terms.block.is_batch(batch):
            return None
        if (axis_count := batch.ndim - terms.base.ndim) < 1:
            return None
        values = (terms.base + terms.perturbation[0])[:, *[None] * axis_count]
        return function(terms.block.group_rows(batch, terms.name), values).flatten(0, 1)

    return apply_function


def _get_base(tensor: Tensor) -> Tensor:
    return tensor.terms.base if isinstance(tensor, MemberTensor) else tensor


def _get_shapes(value: Any) -> list[torch.Size]:
    return [x.shape for x in list_tensors(value)]


def _has_equal_groups(groups: Tensor) -> bool:
    if not (groups.is_floating_point() and groups.numel()):
        return bool((groups == groups[0]).all())
    groups = groups.nan_to_num(0.0, 0.0, 0.0)
    return bool((groups - groups[0]).abs().max() <= REPETITION_TOLERANCE * groups.abs().max())


FUNCTIONS_WITH_OPTIONS = (functional.embedding, functional.multi_head_attention_forward)
# A handler returns None for arguments that it does not support.
HANDLERS: dict[Any, Callable[..., Tensor | None]] = {
    functional.linear: _apply_linear,
    functional.embedding: _apply_embedding,
    functional.multi_head_attention_forward: _apply_attention,
    torch.addmm: _apply_addmm,
    Tensor.expand: _apply_expand,
    **dict.fromkeys((torch.matmul, Tensor.matmul, Tensor.__matmul__), _apply_matmul),
    **dict.fromkeys((Tensor.t, Tensor.T.__get__), _transpose),  # type: ignore[attr-defined]
    **dict.fromkeys((torch.mul, Tensor.mul), _create_elementwise_handler(torch.mul)),
    **dict.fromkeys((torch.add, Tensor.add), _create_elementwise_handler(torch.add)),
}
