"""Named tuples that compiled functions pass as one pointer.

Numba passes a tuple as one argument per scalar, of which each array has seven or more, and it
counts references to every array at each assignment. For a tuple of dozens of arrays, that code
dominates the compilation time.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)


class TupleReference(types.Type):
    """A pointer to a named tuple on the stack of the kernel's wrapper. It has only attributes."""

    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        super().__init__(f"reference({tuple_type})")

    @property
    def key(self) -> Any:
        return self.tuple_type


def pass_by_reference(tuple_class: Any) -> Any:
    """Make kernels receive instances of a named tuple class as a `TupleReference`."""

    @typeof_impl.register(tuple_class)
    def infer_type(value: Any, context: Any) -> TupleReference:
        return TupleReference(typeof_impl.dispatch(tuple)(value, context))

    return tuple_class


@intrinsic(prefer_literal=True)
def set_field(typing_context: Any, reference: Any, name: Any, value: Any) -> Any:
    """Overwrite the scalar field `name`, a string literal, in compiled code's copy of a tuple."""
    index = reference.tuple_type.fields.index(name.literal_value)

    def generate_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], cgutils.gep_inbounds(builder, arguments[0], 0, index))

    return types.none(reference, name, reference.tuple_type[index]), generate_store


@register_model(TupleReference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: TupleReference) -> None:
        pointer_type = manager.lookup(reference.tuple_type).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer_type)


@infer_getattr
class _ReferenceAttributes(AttributeTemplate):
    key = TupleReference

    def generic_resolve(self, reference: TupleReference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(reference.tuple_type.fields, reference.tuple_type, strict=True)).get(name)


@lower_getattr_generic(TupleReference)
def _load_field(context: Any, builder: Any, reference: Any, pointer: Any, name: str) -> Any:
    index = reference.tuple_type.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, index))
    return impl_ret_borrowed(context, builder, reference.tuple_type[index], value)


@unbox(TupleReference)
def _unbox_reference(reference: TupleReference, value: Any, unboxer: Any) -> NativeValue:
    """Unbox the tuple field by field, because LLVM is slow to compile one large value."""
    context, builder, tuple_type = unboxer.context, unboxer.builder, reference.tuple_type
    pointer = cgutils.alloca_once(builder, context.get_value_type(tuple_type))
    fields, is_error = [], cgutils.false_bit
    for index, field_type in enumerate(tuple_type):
        field = unboxer.unbox(field_type, unboxer.pyapi.tuple_getitem(value, index))
        builder.store(field.value, cgutils.gep_inbounds(builder, pointer, 0, index))
        is_error = builder.or_(is_error, field.is_error)
        fields.append(field)

    def release_fields() -> None:
        for field_type, field in zip(tuple_type, fields, strict=True):
            if context.enable_nrt:
                context.nrt.decref(builder, field_type, field.value)
            if field.cleanup:
                field.cleanup()

    return NativeValue(pointer, is_error, release_fields)
