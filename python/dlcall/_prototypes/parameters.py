"""What each parameter's annotations and dimensions make of it."""

import math

from .._c import constants
from .._c.constants import Constant
from .._c.functions import Function, Parameter, parameter_location
from .._c.headers import CUDA_VECTORS
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, make_token, quoted, show
from .._c.types import (
    KEYWORD_TYPES,
    NUMBERS,
    CType,
    derive,
    fits,
    integer_range,
    is_integer,
    number,
)
from .._c.vectors import vector_of
from . import access, callbacks, conventions, kinds, ownership
from .conditions import bind_conditions
from .lanes import Lanes, with_lane_axis
from .launches import bind_launch, restated
from .model import SUPPLIED, Condition, Launch, Slot
from .promises import check_promises
from .records import records_of
from .reserved import is_record
from .shapes import Shapes

MAX_ALIGNMENT = 4096

_EXCLUSIVE = (
    *access.EXCLUSIVE,
    ("DLC_OUT", "DLC_DEFAULT", "an output is always passed"),
    ("DLC_OUT", "DLC_FIXED", "an output is always passed"),
    ("DLC_FIXED", "DLC_DEFAULT", "the caller never gives a fixed parameter"),
    ("DLC_FIXED", "DLC_OPTIONAL", "the caller never gives a fixed parameter"),
    ("DLC_FIXED", "DLC_SHAPE", "the caller never gives a fixed parameter"),
    ("DLC_FIXED", "DLC_STRIDES", "the caller never gives a fixed parameter"),
)
_APPLIES = {
    **access.APPLIES,
    **conventions.APPLIES,
    "DLC_UNPACK": "applies only to a function's own parameter, in its source or in declare=",
    "DLC_OUT": "applies only to an array or a pointer",
    "DLC_BATCH": "applies only to a size that is the first dimension of an input, as in x[rows][d]",
    "DLC_INPLACE": "applies only to an array or tensor that is written",
    "DLC_OPTIONAL": "applies only to a pointer or dlc_value that the caller gives; "
    "a number takes DLC_DEFAULT",
    "DLC_ALIGNED": "applies only to an array or tensor",
    "DLC_DEFAULT": "applies only to a number or pointer that the caller gives; "
    "a dlc_value takes DLC_OPTIONAL",
    "DLC_FIXED": "applies only to a number or a pointer",
    "DLC_SHAPE": "applies only to a pointer to numbers or structs",
    "DLC_STRIDES": "applies only to an array with a shape, from DLC_SHAPE or from brackets",
}


def bind_parameters(
    function: Function, scope: Scope
) -> tuple[list[Slot], list[Slot], tuple[Condition, ...], Launch | None]:
    """The C parameters, the sizes that are none, and the conditions and launch over both."""
    function = conventions.spelled_out(access.spelled_out(function, scope), scope)
    return _Binder(function, scope).bind()


def _number_text(constant: Constant, dtype: str) -> str:
    source, value = constant
    if source in ("pointer", "string"):
        raise Refusal(f"a {source} is not a value for a number")
    if is_integer(dtype):
        if not is_integer(source) and not value.is_integer():
            raise Refusal(f"{value} is not an integer")
        if not fits(int(value), dtype):
            low, high = integer_range(dtype)
            raise Refusal(f"{value} does not fit {dtype}, which holds {low} to {high}")
        return str(int(value))
    if is_integer(source):
        value = constants.convert(constant, dtype).value
    if dtype == "float32" and math.isfinite(value) and math.isinf(constants.round_float32(value)):
        raise Refusal(f"{value} does not fit float32")
    return str(value.hex())


class _Binder:
    def __init__(self, function: Function, scope: Scope) -> None:
        self.function, self.scope = function, scope
        self.parameters = function.parameters
        self.is_cuda = "DLC_CUDA" in function.annotations or function.is_kernel
        self.shapes = Shapes(function, scope)
        self.names, self.sizes = self.shapes.names, self.shapes.sizes
        self.batches = [self.names[i] for i in self.shapes.batches]

    def bind(self) -> tuple[list[Slot], list[Slot], tuple[Condition, ...], Launch | None]:
        slots = []
        for i, parameter in enumerate(self.parameters):
            with parameter_location(self.function, i):
                slots.append(self._slot(i, parameter)._replace(name=self.names[i]))
        for i, parameter in enumerate(self.parameters):
            with parameter_location(self.function, i):
                check_promises(slots, i, parameter.promises, existing=self.scope.existing)
        count = len(slots)
        slots += [
            Slot("given", self.names[i], "int64")
            if i in self.shapes.given
            else Slot("size", self.names[i], flags=("batch",) * (i in self.shapes.batches))
            for i in range(count, len(self.names))
        ]
        conditions = bind_conditions(self.function, self.sizes)
        launch = bind_launch(self.function, self.sizes, slots)
        if any(slot.lanes > 1 for slot in slots):
            lanes = Lanes(slots)
            slots = lanes.restated()
            conditions = tuple(Condition(lanes.expression(test), text) for test, text in conditions)
            launch = launch and restated(launch, lanes.expression)
        return slots[:count], slots[count:], conditions, launch

    def _slot(self, index: int, parameter: Parameter) -> Slot:
        vector = None
        if parameter.type.kind == "pointer" and "DLC_FIXED" not in parameter.annotations:
            vector = vector_of(parameter.element, self.scope, is_array=parameter.has_shape)
            if not vector and parameter.has_shape and is_record(parameter.element):
                return self._records(index, parameter)
        if not vector:
            return self._plain_slot(index, parameter)
        # Not as plain char, which would make it text.
        lane = number(self.scope.use(vector.lane).name)._replace(const=parameter.element.const)
        alignment = max(vector.alignment, parameter.promises.alignment, NUMBERS[lane.name][0])
        as_numbers = parameter._replace(
            type=derive("pointer", lane), promises=parameter.promises._replace(alignment=alignment)
        )
        slot = self._plain_slot(index, as_numbers, is_vector=True)._replace(lanes=vector.lanes)
        element = parameter.element
        is_own = is_record(element) and element.name not in CUDA_VECTORS
        if is_own and records_of(self.scope).of(element).size:
            slot = _of_records(slot, element.name)
        return with_lane_axis(slot, self.batches) if vector.lanes > 1 else slot

    def _records(self, index: int, parameter: Parameter) -> Slot:
        """An array of structs is one of bytes, with a last axis for those of each."""
        element = parameter.element
        record = records_of(self.scope).complete(element, "be an array's element")
        byte = KEYWORD_TYPES[("char",)]._replace(const=element.const)
        as_bytes = parameter._replace(
            type=derive("pointer", byte),
            promises=parameter.promises._replace(alignment=record.alignment),
        )
        slot = _of_records(self._plain_slot(index, as_bytes, is_vector=True), record.name)
        strides = (*slot.strides, "1") if slot.strides else ()
        return slot._replace(
            dims=(*slot.dims, "1"), strides=strides, lanes=record.size, is_one=not slot.dims
        )

    def _plain_slot(self, index: int, parameter: Parameter, *, is_vector: bool = False) -> Slot:
        left = dict(parameter.annotations)  # each rule takes out those that it applies
        for one, other, why in _EXCLUSIVE:
            if one in left and other in left:
                raise Refusal(f"{one} and {other} cannot be combined, as {why}")
        if parameter.type.kind != "pointer":
            slot = kinds.by_value(parameter.type, self.scope)
            if slot.kind == "number":
                slot = self._number(index, slot, left)
                slot = slot._replace(
                    flags=slot.flags + ("char",) * (parameter.type.is_char and slot.is_given)
                )
            elif slot.kind == "handle":
                slot = slot._replace(flags=("const", *slot.flags))
        elif "DLC_FIXED" in left:
            slot = self._fixed_pointer(parameter, left.pop("DLC_FIXED"))
        elif left.pop("DLC_OUT", None):
            slot = self._output(index, parameter, left, is_vector)
        else:
            slot = self._default(self._pointer(index, parameter, left), left)
        if slot.has("out") and "DLC_OPTIONAL" in left:
            self._check_optional_output(slot)
        if (
            slot.kind not in ("number", "complex", *SUPPLIED)
            and not slot.is_whole
            and "DLC_OPTIONAL" in left
        ):
            del left["DLC_OPTIONAL"]
            slot = _optional(slot)
        slot = conventions.apply(access.apply(slot, left), left)
        for key in left:
            raise Refusal(f"{key} {_APPLIES[key]}")
        if slot.has("bytes") and not slot.has("out") and slot.dims[0] in self.batches:
            raise Refusal(conventions.COUNTS_BYTES)
        return slot

    def _check_optional_output(self, slot: Slot) -> None:
        if slot.kind != "array" or "DLC_BACKWARD" not in self.function.annotations:
            raise Refusal(
                "DLC_OUT and DLC_OPTIONAL cannot be combined, except on a gradient array of a "
                "DLC_BACKWARD, as any other output is always passed"
            )

    def _number(self, index: int, slot: Slot, left: dict[str, Token]) -> Slot:
        if fixed := left.pop("DLC_FIXED", None):
            if not self.sizes.fixed_node(index):
                return slot._replace(
                    values=(("fixed", _number_text(self.sizes.constant(fixed), slot.type)),)
                )
            return slot._replace(values=(("derived", self._derived(index, slot.type)),))
        is_size = index in self.shapes.from_dimensions
        if is_size or index in self.shapes.from_strides:
            if "DLC_DEFAULT" in left:
                raise Refusal(
                    f"it is inferred from a {'shape' if is_size else 'stride'}, so DLC_DEFAULT "
                    "would never apply; remove that, or use DLC_FIXED to require one value"
                )
            batch = is_size and index in self.shapes.batches
            if batch:
                left.pop("DLC_BATCH", None)
            return slot._replace(flags=("inferred",) + ("batch",) * batch)
        if default := left.pop("DLC_DEFAULT", None):
            text = _number_text(self.sizes.constant(default), slot.type)
            return slot._replace(values=(("default", text),))
        return slot

    def _derived(self, index: int, dtype: str) -> str:
        if is_integer(dtype):
            term = self.sizes.derived(index)
            assert term is not None
            return term.text
        node = self.sizes.fixed_node(index)
        if node and node.op == "atom":
            source = self.sizes.everyone[node.tokens[0]]
            ctype = self.sizes.all_types[node.tokens[0]]
            if ctype.is_scalar and not ctype.is_integer and not self.sizes.fixed_node(source):
                return self.names[source]
        raise Refusal(
            "a floating parameter can be fixed only to a constant, or to a floating parameter "
            "that the caller gives"
        )

    def _fixed_pointer(self, parameter: Parameter, annotation: Token) -> Slot:
        source, value = self.sizes.constant(annotation)
        target = parameter.type.below
        if source == "string" and target.is_char and target.const:
            return Slot("string", values=(("fixed", _text(value)),))
        if source == "pointer" or (is_integer(source) and (value == 0 or target.kind == "void")):
            return Slot("address", values=(("fixed", str(value % 2**64)),))
        raise Refusal(
            "a pointer can be fixed only to NULL or an address, or const char * to a string"
        )

    def _default(self, slot: Slot, left: dict[str, Token]) -> Slot:
        if slot.kind in SUPPLIED or not (default := left.pop("DLC_DEFAULT", None)):
            return slot
        source, value = self.sizes.constant(default)
        is_address = source == "pointer" or is_integer(source)
        if is_address and value == 0:
            left.pop("DLC_OPTIONAL", None)
            return _optional(slot)
        if "DLC_OPTIONAL" in left:
            raise Refusal("DLC_OPTIONAL makes None the default, so DLC_DEFAULT cannot give another")
        if source == "string" and slot.kind == "string":
            return slot._replace(values=(("default", _text(value)),))
        if is_address and slot.kind in ("address", "callback"):
            return slot._replace(values=(*slot.values, ("default", str(value % 2**64))))
        wanted = "a string or NULL" if slot.kind == "string" else "NULL"
        raise Refusal(f"its default can only be {wanted}, not {quoted(show(default.inner))}")

    def _pointer(self, index: int, parameter: Parameter, left: dict[str, Token]) -> Slot:
        element = parameter.element
        if callbacks.is_function_pointer(parameter.type) and not parameter.has_shape:
            return self._callback(index, parameter)
        if not parameter.has_shape and (slot := kinds.passed(element)):
            if slot.kind == "stream" and not self.is_cuda:
                raise Refusal(
                    "a stream is supplied only to a DLC_CUDA function; add DLC_CUDA if it should "
                    "run on the framework's current one, or make it a void * to pass your own"
                )
            return self._memory(slot, parameter, left) if slot.is_tensor else slot
        if element.kind == "number":
            slot = self._array(index, element, left)
            flags = ("flat",) * (not parameter.has_shape)
            return self._memory(slot._replace(flags=flags), parameter, left)
        layout = self.shapes.layouts[index]
        gives_size = layout and any(each.parameter is not None for each in layout.dims)
        address = conventions.as_address(element, self.scope)
        if address and not parameter.shaped and not gives_size:
            return address
        if parameter.shaped and element.kind != "unsupported":
            raise Refusal(f"DLC_SHAPE {_APPLIES['DLC_SHAPE']}")
        raise kinds.refuse_element(element, self.scope, is_array=parameter.has_shape)

    def _callback(self, index: int, parameter: Parameter) -> Slot:
        first = parameter.first
        holder = [
            (make_token(each, first.file, first.line), self.names[i], self.sizes.all_types[each])
            for each, i in self.sizes.everyone.items()
            if self.sizes.all_types[each].is_integer
        ]
        slot = callbacks.slot(parameter.type.below, self.names[index], self.scope, holder)
        # A header does not say which pointers may be NULL, and most of these may.
        is_nullable = self.scope.existing and not parameter.promises.not_null
        return slot._replace(flags=("nullable",) * is_nullable)

    def _array(self, index: int, element: CType, left: dict[str, Token]) -> Slot:
        slot = Slot("array", type="char" if element.is_char else self.scope.use(element).name)
        layout = self.shapes.layouts[index]
        if layout is None:
            return slot
        left.pop("DLC_SHAPE", None)
        left.pop("DLC_STRIDES", None)
        dims, strides = (tuple(term.text for term in terms) for terms in layout)
        return slot._replace(dims=dims, strides=strides)

    def _output(
        self, index: int, parameter: Parameter, left: dict[str, Token], is_vector: bool
    ) -> Slot:
        element, layout = parameter.element, self.shapes.layouts[index]
        if element.const:
            raise Refusal("DLC_OUT is written, so it cannot be const")
        if element.kind == "number":
            if any(t.text == "*" for t in layout.dims) if layout else parameter.bracketed:
                raise Refusal(
                    "dlcall allocates a DLC_OUT array, so give every dimension, as in y[n] or "
                    "DLC_SHAPE(n)"
                )
            if not layout and self.is_cuda:
                raise Refusal(
                    "a DLC_CUDA function cannot return a number through a pointer, since reading "
                    "it would wait for the device; if the device writes it, use "
                    f"DLC_OUT {element.written} {parameter.name or 'y'}[1], or DLC_SHAPE(1)"
                )
            if not layout and element.is_scalar and not is_vector:
                return kinds.by_value(element, self.scope)._replace(flags=("out",))
            return self._memory(
                self._array(index, element, left)._replace(flags=("out",)), parameter, left
            )
        owned = None if parameter.has_shape else ownership.handed_out(element, left, self.scope)
        slot = owned or kinds.stored(element, self.scope, is_array=parameter.has_shape)
        if slot.is_whole and self.is_cuda:
            raise Refusal(
                "a DLC_CUDA function cannot return a struct through a pointer, since that lies in "
                "the host's memory; if the device writes it, add DLC_SHAPE(1)"
            )
        return slot._replace(flags=(*slot.flags, "out"))

    def _memory(self, slot: Slot, parameter: Parameter, left: dict[str, Token]) -> Slot:
        flags = slot.flags
        if not parameter.element.const:
            flags = ("write", *flags) + ("inplace",) * bool(left.pop("DLC_INPLACE", None))
        align = 0
        if aligned := left.pop("DLC_ALIGNED", None):
            align = self.scope.integer(aligned.inner)
            _check_alignment(align)
        if parameter.promises.alignment:
            _check_alignment(parameter.promises.alignment)
            align = max(align, parameter.promises.alignment)
        return slot._replace(flags=flags, values=(("align", str(align)),) if align else ())


def _of_records(slot: Slot, name: str) -> Slot:
    return slot._replace(values=(*slot.values, ("record", name), ("axes", str(len(slot.dims)))))


def _check_alignment(align: int) -> None:
    if not 0 < align <= MAX_ALIGNMENT or align & (align - 1):
        raise Refusal(f"an alignment must be a power of two up to {MAX_ALIGNMENT}, not {align}")


def _optional(slot: Slot) -> Slot:
    if slot.kind == "address":
        return slot._replace(values=(("default", "0"),))
    return slot._replace(flags=(*slot.flags, "optional"))


def _text(value: bytes) -> str:
    if b"\0" in value:
        raise Refusal("a string cannot hold a NUL")
    return value.decode("utf-8", "surrogateescape")
