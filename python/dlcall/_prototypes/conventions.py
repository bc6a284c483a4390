"""Parameters that C passes otherwise than Python does: DLC_SCALAR, `void *` with a shape, and the
pointers of an existing library that have no better meaning than an address."""

from .._c.functions import Function, Parameter, parameter_location
from .._c.scope import Scope
from .._c.tokens import Refusal, Token
from .._c.types import VECTOR, CType, derive, number, unqualified
from .model import SUPPLIED, Slot

APPLIES = {
    "DLC_KEEP": "applies only to a pointer or dlc_value that the caller gives, or to an array",
    "DLC_BORROWED": "applies only to a returned pointer, or to one that is stored through DLC_OUT",
    "DLC_FREE": "applies only to a returned pointer, or to one that is stored through DLC_OUT",
}
# Keys among a parameter's annotations, for what its changed type no longer shows.
_BYTES, _UPDATED = "bytes", "updated"
COUNTS_BYTES = (
    "a void * takes contiguous memory, and its last dimension counts bytes, as in "
    "DLC_SHAPE(size); for strides or DLC_BATCH, give it an element type"
)
_NOT_ON_SCALAR = ("DLC_SCRATCH", "DLC_SHAPE", "DLC_STRIDES", "DLC_KEEP")


def spelled_out(function: Function, scope: Scope) -> Function:
    """With each DLC_SCALAR as the number that it points to, and shaped memory as an array."""
    parameters = list(function.parameters)
    for index, parameter in enumerate(parameters):
        if "DLC_SCALAR" in parameter.annotations:
            with parameter_location(function, index):
                if function.is_kernel:
                    raise Refusal("a __global__ function cannot reach a DLC_SCALAR on the host")
                parameters[index] = _as_number(parameter)
        elif parameter.has_shape and "DLC_FIXED" not in parameter.annotations:
            with parameter_location(function, index):
                parameters[index] = _as_array(parameter, scope)
    return function._replace(parameters=tuple(parameters))


def _as_number(parameter: Parameter) -> Parameter:
    annotations = dict(parameter.annotations)
    for other in filter(annotations.__contains__, _NOT_ON_SCALAR):
        raise Refusal(f"DLC_SCALAR and {other} cannot be combined, as it is one number")
    target = parameter.type.below if parameter.type.kind == "pointer" else None
    if not target or target.kind != "number" or parameter.has_shape:
        raise Refusal("DLC_SCALAR applies only to a pointer to one number")
    if "DLC_OUT" in annotations:
        del annotations["DLC_SCALAR"]
        return parameter._replace(annotations=annotations)
    if not target.is_scalar and not (target.const and target.name in ("complex64", "complex128")):
        raise Refusal(
            "DLC_SCALAR takes an integer, a float, a double or a const complex number; for one "
            f"{target.canonical}, declare an array with DLC_SHAPE(1)"
        )
    annotations.pop("DLC_IN", None)
    if not target.const:
        annotations[_UPDATED] = annotations["DLC_SCALAR"]
    return parameter._replace(type=unqualified(target), annotations=annotations, axes=())


def _as_array(parameter: Parameter, scope: Scope) -> Parameter:
    def of(dtype: str) -> CType:
        element = number(dtype)._replace(const=parameter.element.const)
        return derive("pointer", element)._replace(restrict=parameter.type.restrict)

    annotations = parameter.annotations
    if parameter.element.kind == "pointer" and scope.existing and "DLC_OUT" not in annotations:
        return parameter._replace(type=of("uint64"))
    if parameter.element.kind != "void" or not parameter.shaped:
        return parameter
    if not parameter.axes or "DLC_STRIDES" in annotations or "DLC_BATCH" in parameter.axes[0]:
        raise Refusal(COUNTS_BYTES)
    return parameter._replace(
        type=of("uint8"), annotations={**annotations, _BYTES: annotations["DLC_SHAPE"]}
    )


def as_address(element: CType, scope: Scope) -> Slot | None:
    """What a parameter that points to `element` is, where nothing else can bind it."""
    flags = ("const",) * element.const
    if scope.existing and element.kind == "pointer":
        return Slot("address", type="uint64", flags=flags)
    # A vector needs an alignment that an address would not check.
    if scope.existing and element.kind == "unsupported" and element.name != VECTOR:
        return Slot("address", flags=flags)
    return None


def apply(slot: Slot, left: dict[str, Token]) -> Slot:
    """Takes those of the annotations that suit the slot out of `left`."""
    keys = {"DLC_SCALAR": "reference", _UPDATED: "updated", _BYTES: "bytes"}
    can_be_kept = slot.is_tensor or (slot.is_given and slot.kind not in ("number", "complex"))
    if can_be_kept and slot.kind not in SUPPLIED and not slot.has("whole"):
        keys["DLC_KEEP"] = "keep"
    flags = [flag for key, flag in keys.items() if left.pop(key, None)]
    return slot._replace(flags=(*slot.flags, *flags))
