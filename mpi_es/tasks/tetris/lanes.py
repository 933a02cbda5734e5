"""A Numba type for sixteen 32-bit integers, so that one instruction evaluates sixteen moves.

Lanes support `+ - * & | ^ << >> ~`, with each other or with an integer. `>>` shifts zeros in, and
`<=` gives all ones where it holds and 0 elsewhere. LLVM splits them to fit the vectors of any CPU.
They exist in compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

COUNT = 16
Lanes = Any  # for annotations
intrinsic: Callable[..., Any] = extending.intrinsic  # its stub counts the hidden first argument

_VECTOR = ir.VectorType(ir.IntType(32), COUNT)
_DOUBLES = ir.VectorType(ir.DoubleType(), COUNT)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _splat(builder: Any, scalar: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _broadcast_arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments of a call, with each integer repeated in every lane."""
    return [
        value
        if numba_type == _LANES
        else _splat(builder, context.cast(builder, value, numba_type, types.int32), _VECTOR)
        for numba_type, value in zip(signature.args, values, strict=True)
    ]


def _lower_lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, *call: emit(
        builder, *_broadcast_arguments(context, builder, *call)
    )


def _call_llvm_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    function_type = ir.FunctionType(_VECTOR, [value.type for value in values])
    name = f"llvm.{name}.v{COUNT}i32"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _define_operator(emit: Callable[..., Any], *operators: Any) -> None:
    for function in operators:
        type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for operands in ((_LANES, _LANES), (_LANES, types.Integer), (types.Integer, _LANES)):
            lower_builtin(function, *operands)(_lower_lanewise(emit))


_define_operator(ir.IRBuilder.add, operator.add, operator.iadd)
_define_operator(ir.IRBuilder.sub, operator.sub)
_define_operator(ir.IRBuilder.mul, operator.mul)
_define_operator(ir.IRBuilder.and_, operator.and_, operator.iand)
_define_operator(ir.IRBuilder.or_, operator.or_, operator.ior)
_define_operator(ir.IRBuilder.xor, operator.xor)
_define_operator(ir.IRBuilder.shl, operator.lshift)
_define_operator(ir.IRBuilder.lshr, operator.rshift)
_define_operator(
    lambda builder, a, b: builder.sext(builder.icmp_signed("<=", a, b), _VECTOR), operator.le
)
type_callable(operator.invert)(lambda _: lambda a: _LANES if a == _LANES else None)
lower_builtin(operator.invert, _LANES)(_lower_lanewise(ir.IRBuilder.not_))


def _get_element_pointer(
    context: Any, builder: Any, signature: Any, values: Any, vector_type: Any
) -> Any:
    """Return the element pointer for the first two arguments: an array and an index tuple."""
    numba_type = signature.args[0]
    array = context.make_array(numba_type)(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    item = cgutils.get_item_pointer(context, builder, numba_type, array, index)
    return builder.bitcast(item, vector_type.as_pointer())


def _is_contiguous(array: Any, dtype: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == dtype and array.layout == "C"


@intrinsic
def fill(_: Any, integer: Any) -> Any:
    return _LANES(integer), _lower_lanewise(lambda _, vector: vector)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load 16 int32 values from the tuple `index` on, without checking bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _get_element_pointer(context, builder, signature, values, _VECTOR)
        return builder.load(address, align=4, typ=_VECTOR)

    return (_LANES(array, index), emit) if _is_contiguous(array, types.int32) else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _get_element_pointer(context, builder, signature, values, _VECTOR), align=4
        )

    return (types.void(array, index, _LANES), emit) if _is_contiguous(array, types.int32) else None


@intrinsic
def store_scaled(_: Any, array: Any, index: Any, lanes: Any, scale: Any) -> Any:
    """Write `lanes * scale` to a float64 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        scales = _splat(builder, values[3], _DOUBLES)
        doubles = builder.fmul(builder.sitofp(values[2], _DOUBLES), scales)
        builder.store(
            doubles, _get_element_pointer(context, builder, signature, values, _DOUBLES), align=8
        )

    signature = types.void(array, index, _LANES, types.float64)
    return (signature, emit) if _is_contiguous(array, types.float64) else None


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), _lower_lanewise(
        lambda builder, a, b: _call_llvm_intrinsic(builder, "smax", a, b)
    )


@intrinsic
def bit_count(_: Any, lanes: Any) -> Any:
    return _LANES(lanes), _lower_lanewise(
        lambda builder, vector: _call_llvm_intrinsic(builder, "ctpop", vector)
    )


@intrinsic
def bit_length(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        return builder.sub(
            _VECTOR(32), _call_llvm_intrinsic(builder, "ctlz", vector, cgutils.false_bit)
        )

    return _LANES(lanes), _lower_lanewise(emit)


@intrinsic
def any_set(_: Any, lanes: Any) -> Any:
    """Return whether some lane is not 0."""

    def emit(builder: Any, vector: Any) -> Any:
        flags = builder.bitcast(builder.icmp_signed("!=", vector, _VECTOR(0)), ir.IntType(COUNT))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(lanes), _lower_lanewise(emit)
