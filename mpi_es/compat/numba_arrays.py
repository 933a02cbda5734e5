"""An array copy that compiles quickly, unlike Numba's slice assignment."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _copy_in_loop(source: Any, target: Any) -> None:
    source_elements, target_elements = source.flat, target.flat
    for i in range(target.size):
        target_elements[i] = source_elements[i]


@intrinsic
def copy_elements(typing_context: Any, source: Any, target: Any) -> Any:
    """Copy between arrays of equal size, in compiled code.

    It calls `memmove` where the types allow, because LLVM vectorizes and unrolls each inlined loop.
    """
    is_bitwise = source.dtype == target.dtype and source.layout == target.layout == "C"

    def generate_copy(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not is_bitwise:
            return context.compile_internal(builder, _copy_in_loop, signature, arguments)
        first = context.make_array(source)(context, builder, arguments[0])
        second = context.make_array(target)(context, builder, arguments[1])
        cgutils.raw_memmove(builder, second.data, first.data, second.nitems, second.itemsize)
        return context.get_dummy_value()

    return types.none(source, target), generate_copy
