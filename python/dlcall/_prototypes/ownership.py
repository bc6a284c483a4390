"""Pointers that a function hands out: DLC_FREE, DLC_BORROWED, and DLC_SHAPE before a function."""

from .._c.annotations import OF_RESULTS
from .._c.functions import Function
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, quoted
from .._c.types import CType, unqualified
from . import helpers, kinds
from .conventions import APPLIES
from .model import Helper, Slot
from .names import short
from .reserved import is_record, is_reserved
from .spelling import spell


def returned(function: Function, scope: Scope) -> Slot:
    """Memory still lacks its dimensions, which may name the parameters."""
    left = {key: function.annotations[key] for key in OF_RESULTS if key in function.annotations}
    if not left:
        return kinds.returned(function.returns, scope)
    slot = handed_out(function.returns, left, scope, is_shaped="DLC_SHAPE" in left)
    if slot is None:
        key = next(iter(left))
        raise Refusal(f"{key} {APPLIES.get(key, 'before a function needs a returned pointer')}")
    return slot


def handed_out(
    pointer: CType, left: dict[str, Token], scope: Scope, *, is_shaped: bool = False
) -> Slot | None:
    """None unless annotations say whose it is. It takes those out of `left`."""
    is_annotated = is_shaped or "DLC_FREE" in left or "DLC_BORROWED" in left
    if pointer.kind != "pointer" or not is_annotated:
        return None
    free, is_borrowed = left.pop("DLC_FREE", None), bool(left.pop("DLC_BORROWED", None))
    if free and is_borrowed:
        raise Refusal("DLC_FREE and DLC_BORROWED contradict each other; keep one")
    target = pointer.below
    if target.kind == "function" or is_reserved(target):
        raise Refusal("DLC_FREE, DLC_BORROWED and DLC_SHAPE need a pointer to data or to a struct")
    slot = _memory(target, scope) if is_shaped else _unshaped(target)
    if free:
        return slot._replace(releaser=_releaser(free, pointer, scope))
    if not is_borrowed and not slot.has("const"):
        raise Refusal(
            "nothing says who frees the returned memory; add DLC_FREE(function), or DLC_BORROWED "
            "if the caller must not"
        )
    return slot._replace(flags=(*slot.flags, "borrowed"))


def _unshaped(target: CType) -> Slot:
    if target.is_char or (target.const and target.canonical == "unsigned char"):
        return Slot("string")
    name = short(target.name) if is_record(target) else "void"
    return Slot("handle", type=name, flags=("const",) * target.const)


def _memory(target: CType, scope: Scope) -> Slot:
    rows = []
    while target.kind == "array":
        rows.append(str(scope.integer(target.inner)))
        target = target.below
    if target.kind not in ("number", "void"):
        raise Refusal(
            "DLC_SHAPE before a function needs a pointer to numbers, or a void * whose shape "
            "counts bytes"
        )
    dtype = "uint8" if target.kind == "void" or target.is_char else scope.use(target).name
    return Slot("memory", type=dtype, dims=tuple(rows), flags=("const",) * target.const)


def _releaser(annotation: Token, pointer: CType, scope: Scope) -> Helper:
    function = helpers.named(annotation.inner, scope, "DLC_FREE(free)")
    if function.takes is not None:
        taken = function.takes[0] if len(function.takes) == 1 else None
        if not taken or taken.kind != "pointer" or not _may_free(taken.below, pointer.below):
            raise Refusal(
                f"DLC_FREE: {quoted(function.identifier)} must take just this pointer, or a void *"
            )
        if function.returns and function.returns.kind == "struct":
            raise Refusal(f"DLC_FREE: {quoted(function.identifier)} cannot return a struct")
    argument = spell(pointer._replace(target=unqualified(pointer.below)), scope)
    return Helper("free", function.identifier, function.symbol, argument)


def _may_free(taken: CType, target: CType) -> bool:
    are_structs = "struct" in (taken.kind, target.kind)
    return "void" in (taken.kind, target.kind) or not are_structs or taken.name == target.name
