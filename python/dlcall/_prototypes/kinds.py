"""Which kind of slot a C type is, or why it is none."""

from .._c.scope import Scope
from .._c.tokens import Refusal, quoted
from .._c.types import STREAM, VECTOR, CType
from . import callbacks
from .model import Slot
from .names import short
from .records import MAX_BY_VALUE, records_of
from .reserved import is_record, is_reserved

_TENSORS = ("dlc_tensor", "DLTensor")
_RETURN_A_TENSOR = (
    "to return a tensor, take a DLC_OUT array such as `DLC_OUT float y[n]`, put DLC_FREE(free) "
    "DLC_SHAPE(n) before the function, or return a dlc_value made by dlc_tensor_new or "
    "dlc_tensor_wrap"
)
_WRAP = "call it from a C function of your own, built by dlcall.compile(..., libraries=[...])"


def _pointed(target: CType) -> Slot | None:
    """What a pointer to `target` is, if it crosses whole in both directions."""
    if target.kind == "void":
        return Slot("address")
    if target.is_char and target.const:
        return Slot("string")
    if is_record(target):
        return Slot("handle", type=short(target.name), flags=("const",) * target.const)
    return None


def _received(target: CType, scope: Scope) -> Slot | None:
    """The same for one that a function hands out with no annotation. An existing library cannot be
    asked to say more, so a pointer to any other data is its address."""
    if target.kind == "function":
        return callbacks.slot(target, "function", scope)
    is_address = scope.existing and not is_reserved(target)
    return _pointed(target) or (Slot("address") if is_address else None)


def _refusal(reason: str, scope: Scope, *, change: str, declare: str = _WRAP) -> Refusal:
    """`change` is advice for whoever has the source. A declaration that followed it would give an
    existing function what it does not expect, so that one gets `declare`."""
    return Refusal(f"{reason}; {declare if scope.existing else change}")


def refuse_variadic(scope: Scope) -> Refusal:
    return _refusal(
        "a C variadic function cannot be bound as it is",
        scope,
        declare="in declare=, write the argument types of one call in place of `...`, and "
        "name each further form with DLC_EXPORT_AS",
        change="give it fixed parameters, or take "
        "(dlc_ctx *ctx, const dlc_value *args, int32_t count, dlc_value *result)",
    )


def whole(ctype: CType, scope: Scope, use: str) -> Slot:
    return Slot("handle", type=records_of(scope).complete(ctype, use).name, flags=("whole",))


def by_value(ctype: CType, scope: Scope) -> Slot:
    if ctype.is_scalar:
        return Slot("number", type=scope.use(ctype).name, enum=ctype.enum)
    if ctype.is_struct("dlc_value"):
        return Slot("value")
    if is_record(ctype):
        if (size := records_of(scope).of(ctype).size) > MAX_BY_VALUE:
            reason = (
                f"{quoted(ctype.name)} has {size} bytes, and at most {MAX_BY_VALUE} pass by value"
            )
            raise _refusal(reason, scope, change="use a pointer to it")
        return whole(ctype, scope, "pass by value")
    if ctype.kind == "number" and ctype.name.startswith("complex"):
        return Slot("complex", type=scope.use(ctype).name)
    if ctype.kind == "number":
        reason = f"{ctype.canonical} can be an array's element but cannot pass by value"
        raise _refusal(reason, scope, change="use float or double, or a pointer")
    if ctype.is_struct("dlc_dtype", "dlc_device"):
        raise _refusal(f"a {ctype.name} crosses only inside a dlc_value", scope, change="use that")
    if ctype.kind == "struct":
        reason = f"the struct {quoted(ctype.name)} cannot pass by value"
        raise _refusal(reason, scope, change="use a pointer to it")
    if ctype.name == VECTOR:
        raise _refusal(_unsupported(ctype), scope, change="use an array of its elements")
    raise Refusal(_unsupported(ctype))


def _unsupported(ctype: CType) -> str:
    why = ctype.name if ctype.kind == "unsupported" else f"{ctype.kind} is no value"
    return f"the type is not supported: {why}"


def returned(ctype: CType, scope: Scope) -> Slot:
    if ctype.kind == "void" or ctype.status:
        return Slot("status" if ctype.status else "void")
    if ctype.kind != "pointer":
        try:
            return by_value(ctype, scope)
        except Refusal as refusal:
            raise Refusal(f"return value: {refusal}") from None
    target = ctype.below
    if slot := _received(target, scope):
        return slot
    if target.is_char:
        raise _refusal(
            "nothing says who frees a returned char *",
            scope,
            change="put DLC_FREE(free) or DLC_BORROWED before the function, or return const "
            "char * for text that is only copied",
        )
    address = "declare it as void * for the address"
    if target.kind in ("number", "array") or target.lane or target.is_struct(*_TENSORS):
        reason = "a returned pointer has no size or owner"
        raise _refusal(reason, scope, change=_RETURN_A_TENSOR, declare=address)
    raise _refusal(
        "this pointer cannot be returned",
        scope,
        change="return a dlc_value, or void * for an address",
        declare=address,
    )


def passed(target: CType) -> Slot | None:
    """What a parameter that points to one `target` is, unless it is an array."""
    if target.is_struct("dlc_ctx", "dlc_function"):
        return Slot(target.name.removeprefix("dlc_"))
    if target.is_struct(STREAM):
        return Slot("stream")
    if target.kind == "void":
        return Slot("address", flags=("const",) * target.const)
    return Slot("tensor") if target.is_struct(*_TENSORS) else _pointed(target)


def stored(element: CType, scope: Scope, *, is_array: bool) -> Slot:
    """What a DLC_OUT parameter holds, where that is no number."""
    slot = _stored(element)
    if element.kind == "pointer" and element.below.is_char and scope.existing:
        slot = Slot("string")  # as strtod's end, which C cannot declare const
    elif element.kind == "pointer":
        slot = slot or _received(element.below, scope)
    if slot and not is_array:
        return slot
    if is_record(element):
        return whole(element, scope, "be DLC_OUT, for which dlcall allocates it")
    if element.kind == "unsupported":
        raise refuse_element(element, scope)
    if element.kind == "pointer" and not is_array:
        raise Refusal(f"nothing says who frees what it points to; {_storing(element)}")
    raise _refusal(
        "DLC_OUT needs an array of numbers, or a pointer to one number, dlc_value, struct, struct "
        "pointer, void * or const char *",
        scope,
        change=_RETURN_A_TENSOR,
        declare="for other memory that it fills, declare DLC_OUT uint8_t *p DLC_SHAPE(bytes)",
    )


def _stored(element: CType) -> Slot | None:
    if element.is_struct("dlc_value"):
        return Slot("value")
    return _pointed(element.below) if element.kind == "pointer" else None


def _storing(pointer: CType) -> str:
    """How to declare a parameter through which the function stores such a pointer."""
    if _stored(pointer) or callbacks.is_function_pointer(pointer):
        return "add DLC_OUT"
    if pointer.below.is_char:
        return "write DLC_OUT const char ** for text that is only copied, or DLC_FREE(free) DLC_OUT"
    return "write DLC_OUT void ** for the address"


def refuse_element(element: CType, scope: Scope, *, is_array: bool = False) -> Refusal:
    if element.kind == "pointer":
        reason = "a pointer to pointers cannot be bound"
        if not is_array and not element.const:
            reason += f"; if the function only stores one pointer there, {_storing(element)}"
        return _refusal(
            reason,
            scope,
            change="for a list, take a dlc_value, or void * for an address",
            declare="for a list, declare an array of uintptr_t and pass the addresses",
        )
    if element.is_struct("dlc_value"):
        return _refusal(
            "a pointer to a dlc_value needs DLC_OUT, and returns one",
            scope,
            change="else take it by value; a variadic function is exactly "
            "dlc_status f(dlc_ctx *, const dlc_value *, int32_t, dlc_value *)",
        )
    if element.kind == "unsupported":
        fix = "; use a pointer to its elements, with DLC_ALIGNED" * (element.name == VECTOR)
        return Refusal(_unsupported(element) + fix)
    return _refusal(
        f"{quoted(element.canonical)} is not an element type",
        scope,
        change="use a number type (uint8_t for bytes), or a dlc_value",
        declare="declare it as uint8_t, with a shape that counts bytes"
        + ", such as (n, sizeof(T))" * (element.kind == "struct"),
    )
