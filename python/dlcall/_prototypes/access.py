"""What a kernel does with an array: DLC_IN, DLC_ZEROED and DLC_SCRATCH."""

from collections.abc import Iterator, Sequence

from .._c.functions import Function, Parameter, Promises, parameter_location
from .._c.headers import CUDA_VECTORS
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, make_token
from .._c.types import number, qualify
from .._c.vectors import vector_of
from .model import Prototype, Slot
from .reserved import is_record

EXCLUSIVE = (
    ("DLC_IN", "DLC_OUT", "an output is written"),
    ("DLC_IN", "DLC_INPLACE", "what is only read overwrites nothing"),
    ("DLC_ZEROED", "DLC_INPLACE", "clearing it would wipe the input that it stands on"),
)
APPLIES = {
    "DLC_IN": "applies only to a pointer to data that the caller gives",
    "DLC_ZEROED": "applies only beside DLC_OUT or DLC_SCRATCH, to an array or a number",
}
_CAN_BE_READ = ("array", "tensor", "string", "address", "handle")
_NOT_ON_SCRATCH = ("DLC_OUT", "DLC_IN", "DLC_INPLACE", "DLC_OPTIONAL", "DLC_DEFAULT", "DLC_FIXED")
_MALLOC_ALIGNMENT = 16


def spelled_out(function: Function, scope: Scope) -> Function:
    """With `const` for each DLC_IN, and each scratch array as the output that it is to a kernel."""
    parameters = list(function.parameters)
    for index, parameter in enumerate(parameters):
        if _is_one_struct(parameter):
            parameter = parameters[index] = parameter._replace(axes=((),))
        if "DLC_SCRATCH" in parameter.annotations:
            with parameter_location(function, index):
                parameters[index] = _as_output(parameter, scope)
        elif "DLC_IN" in parameter.annotations and parameter.type.kind == "pointer":
            target = qualify(parameter.type.below, [make_token("const", "", 0)])
            parameters[index] = parameter._replace(type=parameter.type._replace(target=target))
    return function._replace(parameters=tuple(parameters))


def _is_one_struct(parameter: Parameter) -> bool:
    """An array of one, as GMP's mpz_t, is how C makes a struct pass by reference."""
    return (
        [list(axis) for axis in parameter.axes] == [["1"]]
        and not parameter.shaped
        and "DLC_SCRATCH" not in parameter.annotations
        and is_record(parameter.element)
        and parameter.element.name not in CUDA_VECTORS
    )


def _as_output(parameter: Parameter, scope: Scope) -> Parameter:
    annotations = parameter.annotations
    for other in filter(annotations.__contains__, _NOT_ON_SCRATCH):
        raise Refusal(
            f"DLC_SCRATCH and {other} cannot be combined, as scratch is always allocated, and "
            "neither passed nor returned"
        )
    if parameter.type.kind != "pointer" or not (
        parameter.element.kind in ("number", "void")
        or is_record(parameter.element)
        or vector_of(parameter.element, scope, is_array=True)
    ):
        raise Refusal("DLC_SCRATCH applies only to an array of numbers, or a void * to bytes")
    if parameter.element.const:
        raise Refusal("DLC_SCRATCH is written, so it cannot be const")
    if not parameter.has_shape or any(list(axis) in ([], ["*"]) for axis in parameter.axes):
        raise Refusal(
            "dlcall allocates a DLC_SCRATCH array, so give every dimension, as in tmp[n] or "
            "DLC_SHAPE(n)"
        )
    if parameter.element.kind == "void":
        parameter = parameter._replace(
            type=parameter.type._replace(target=number("uint8")),
            promises=parameter.promises | Promises(alignment=_MALLOC_ALIGNMENT),
        )
    return parameter._replace(annotations={**annotations, "DLC_OUT": annotations["DLC_SCRATCH"]})


def apply(slot: Slot, left: dict[str, Token]) -> Slot:
    """Takes those of the annotations that suit the slot out of `left`."""
    if slot.kind in _CAN_BE_READ:
        left.pop("DLC_IN", None)
    if left.pop("DLC_SCRATCH", None):
        slot = slot._replace(flags=(*slot.flags, "scratch"))
    can_be_zeroed = slot.kind in ("array", "number") or slot.has("whole")
    if slot.has("out") and can_be_zeroed and "DLC_ZEROED" in left:
        del left["DLC_ZEROED"]
        # A struct always starts as zeros, and so does a number outside the debug mode.
        return slot._replace(flags=slot.flags + ("zeroed",) * (not slot.has("whole")))
    return slot


def mark_saved(prototypes: Sequence[Prototype]) -> Iterator[Prototype]:
    """Flags each scratch array that a backward of its function takes as an input."""
    taken = {
        (each.backward_of, slot.name)
        for each in prototypes
        if each.backward_of
        for slot in each.parameters
        if slot.is_given and not slot.has("out")
    }
    for each in prototypes:
        slots = (
            slot._replace(flags=(*slot.flags, "saved"))
            if "scratch" in slot.flags and (each.name, slot.name) in taken
            else slot
            for slot in each.parameters
        )
        yield each._replace(parameters=tuple(slots))
