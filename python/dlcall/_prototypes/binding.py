"""A function's declaration into a Prototype."""

from collections.abc import Container, Sequence

from .._c.functions import Function, Parameter, error_location
from .._c.scope import Scope
from .._c.tokens import Refusal, Tokens
from .._c.types import CType
from .._signature.model import is_castable
from . import kinds, launches, names, ownership
from .conditions import stated
from .declarations import claims_of
from .defaults import with_defaults
from .model import Condition, Prototype, Slot
from .outcomes import bind_outcome
from .parameters import bind_parameters
from .records import records_of
from .spelling import assumptions, spellings
from .unpacking import bind_packed

_VARIADIC = ("int32", "*dlc_ctx", "*const dlc_value", "int32", "*dlc_value")
_FUNCTION_FLAGS = {
    "DLC_GIL": "gil",
    "DLC_NOGIL": "nogil",
    "DLC_DESTRUCTOR": "destructor",
    "DLC_CUDA": "cuda",
    "DLC_AUTOCAST": "autocast",
    "DLC_PARALLEL": "parallel",
}


def bind(function: Function, scope: Scope, described: Container[str] = ()) -> Prototype:
    """The caller has the records of the `described` structs already, from earlier prototypes."""
    claims = claims_of(function)
    flags = [flag for key, flag in _FUNCTION_FLAGS.items() if key in function.annotations]
    with error_location(function.name, f"{function.name}(): "):
        if function.variadic:
            raise kinds.refuse_variadic(scope)
        name = names.of_function(function)
        if "gil" in flags and "nogil" in flags:
            raise Refusal("DLC_GIL and DLC_NOGIL contradict each other; keep one")
        launches.check_function(function, scope)
        flags += ["cuda"] * (function.is_kernel and "cuda" not in flags)
        launch = None
        returns = ownership.returned(function, scope)
        sizes: list[Slot] = []
        conditions: tuple[Condition, ...] = ()
        if claims.types == _VARIADIC and returns.kind == "status" and _is_unannotated(function):
            if any(stated(function)):
                raise Refusal("DLC_REQUIRE cannot apply, as a variadic function has no prototype")
            flags.append("variadic")
            slots = [Slot("ctx"), Slot("address"), Slot("number", type="int32"), Slot("address")]
        else:
            slots, sizes, conditions, launch = bind_parameters(function, scope)
            if any(each.default for each in function.parameters):
                defaulted = with_defaults(function, slots, scope)
                slots, sizes, conditions, launch = bind_parameters(defaulted, scope)
        returns, slots, check = bind_outcome(function, returns, slots, sizes, scope)
        flags += ["unreturned"] * bool(check and check.drops_result)
        if "destructor" in flags:
            _check_destructor(slots)
        if "autocast" in flags:
            _check_autocast(function, slots)
        packed = bind_packed(function, slots, scope)
        assumed = assumptions(scope)
        returns = _spelled(returns, function.returns, (), scope, returned=True)
        slots = [
            _spelled(slot, each.type, _rows(each, slot), scope)
            for slot, each in zip(slots, function.parameters, strict=True)
        ]
        types = (function.returns, *(each.type for each in function.parameters))
        records = records_of(scope).reached_by(types, described)
        assumed += records_of(scope).assumed_of(records)
        assumptions(scope)  # spelling a type relies on nothing that it looked at
        return Prototype(
            name=name,
            symbol=names.short(function.symbol),
            identifier=str(function.name),
            file=function.name.file,
            line=min(max(function.name.line, 1), 2**31 - 1),  # what #line and the table allow
            doc=function.doc,
            text=function.text,
            flags=tuple(flags),
            backward_of=names.of_forward(function),
            returns=returns,
            parameters=tuple(slots),
            sizes=tuple(sizes),
            overload="DLC_EXPORT_AS" in function.annotations,
            declared=scope.declared,
            static=function.static,
            inline=function.inline,
            claims=claims,
            assumptions=assumed,
            records=records + tuple(record for each in packed for record in each.records),
            conditions=conditions,
            check=check,
            launch=launch,
            packed=packed,
        )


def _spelled(
    slot: Slot, ctype: CType, rows: Sequence[Tokens], scope: Scope, *, returned: bool = False
) -> Slot:
    """No compiler sees a function of an existing library, and only handles' tags are compared."""
    if scope.existing and slot.kind != "handle":
        return slot
    return slot._replace(
        spellings=spellings(ctype, scope, rows, returned=returned),
        enum=slot.enum if returned else ctype.enum,
        enum_name=_enum_name(ctype),
    )


def _enum_name(ctype: CType) -> str:
    while ctype.kind in ("pointer", "array"):
        ctype = ctype.below
    return ctype.written.removeprefix("enum ") if ctype.enum else ""


def _rows(parameter: Parameter, slot: Slot) -> Sequence[Tokens]:
    """The lengths of the arrays that a definition may point to. None can follow strides."""
    return () if slot.strides or slot.has("bytes") else parameter.axes[1:]


def _is_unannotated(function: Function) -> bool:
    return not any(p.annotations or p.member or len(p.axes) > 1 for p in function.parameters)


def _check_autocast(function: Function, slots: list[Slot]) -> None:
    if "DLC_BACKWARD" in function.annotations:
        raise Refusal(
            "a DLC_BACKWARD gets its tensors as the forward did, already cast; put DLC_AUTOCAST "
            "on the forward only"
        )
    if not any(is_castable(slot.kind, slot.type, slot.has("write")) for slot in slots):
        raise Refusal(
            "DLC_AUTOCAST casts only const arrays of float16, bfloat16, float or double, and it "
            "takes none; an array that is only read needs const or DLC_IN"
        )


def _check_destructor(slots: list[Slot]) -> None:
    others = [slot for slot in slots if slot.kind != "ctx"]
    if len(others) != 1 or len(slots) > 2 or others[0].kind != "handle" or others[0].flags:
        raise Refusal(
            "a DLC_DESTRUCTOR takes one struct pointer that is not const, optional or DLC_OUT, "
            "and at most a dlc_ctx * besides"
        )
