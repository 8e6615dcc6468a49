"""Passing a named tuple of arrays between kernels by address.

Numba passes a tuple by value, which for a `View` is some 170 words a call.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"Reference({target})")


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        field = reference.target[reference.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, address, 0, position)
    if isinstance(reference.target[position], types.BaseNamedTuple):
        return field
    value = builder.load(field)
    # The tuple never changes, so loops may keep its arrays' addresses in registers.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@intrinsic
def by_reference(typing_context: Any, target: Any) -> Any:
    """The tuple's address, valid until the calling kernel returns. Its fields read as before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = cgutils.alloca_once_value(builder, arguments[0])
        # An empty instruction that hands the address back keeps every read after the store.
        barrier = ir.FunctionType(address.type, [address.type])
        return builder.asm(barrier, "", "=r,0,~{memory}", [address], side_effect=True)

    return Reference(target)(target), generate
