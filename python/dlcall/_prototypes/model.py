"""A bound function: all that signatures and thunks are written from."""

from typing import NamedTuple

from .._c.tokens import error_at
from .._errors import DeclarationError


class Helper(NamedTuple):
    """A function that DLC_FREE or DLC_CHECK names."""

    role: str  # free, predicate or explain, as its field is called
    identifier: str
    symbol: str
    argument: str  # the C type that it is given; empty if it takes nothing
    returns: str = ""  # the dtype of a predicate


class Slot(NamedTuple):
    """A parameter or a return value. Most fields are those of its record in docs/abi.md."""

    kind: str
    name: str = ""
    type: str = ""
    dims: tuple[str, ...] = ()
    strides: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    values: tuple[tuple[str, str], ...] = ()  # default, fixed, derived and align
    # The C types that a definition may give it. A pointer has its exact type first.
    spellings: tuple[str, ...] = ()
    enum: bool = False
    enum_name: str = ""  # of it or its elements, by which a C++ source can tell it from an integer
    releaser: Helper | None = None
    lanes: int = 1  # of the vectors that its C array holds
    is_one: bool = False  # it points to one vector, though its tensor has an axis

    def has(self, field: str) -> bool:
        return field in self.flags or field in dict(self.values)

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("array", "tensor")

    @property
    def is_whole(self) -> bool:
        """Whether it is a struct or a complex number by value, to which its slot points."""
        is_large = self.kind == "complex" or "whole" in self.flags
        return is_large and "out" not in self.flags and "reference" not in self.flags

    @property
    def has_shape(self) -> bool:
        return self.kind == "array" and not self.has("flat")

    @property
    def is_given(self) -> bool:
        """Whether it is in the Python signature."""
        hidden = self.kind in (*SUPPLIED, "size") or any(
            map(self.has, ("inferred", "fixed", "derived", "scratch"))
        )
        return not hidden and (self.is_tensor or not self.has("out"))


SUPPLIED = ("ctx", "stream")  # the kinds of parameter that dlcall gives itself


class Field(NamedTuple):
    """Most of these are the fields of its record in docs/abi.md."""

    name: str
    kind: str
    offset: int
    size: int
    path: str = ""  # its name in C
    type: str = ""
    dims: tuple[int, ...] = ()
    flags: tuple[str, ...] = ()
    bit: int = 0
    width: int = 0
    why: str = ""
    is_plain: bool = False  # an integer or a real number that C can cast to
    is_vector: bool = False
    bits_alignment: int = 1  # as `Record` has it
    values: tuple[tuple[str, str], ...] = ()  # of a function pointer, like the next
    passed_structs: tuple[str, ...] = ()

    @property
    def names_struct(self) -> bool:
        return self.kind in ("struct", "handle")


class Record(NamedTuple):
    """A struct or a union. Its size is 0 if it is opaque."""

    name: str
    aliases: tuple[str, ...] = ()
    size: int = 0
    alignment: int = 0
    fields: tuple[Field, ...] = ()
    why: str = ""  # it is opaque, though it is defined
    is_unusual: bool = False  # its fields do not tell how it passes by value
    bits_alignment: int = 1  # that only gcc (of a bit-field) or clang (of a struct) requires
    canonical: str = ""


class Claims(NamedTuple):
    """What one declaration of a function says, with positions in place of parameters' names."""

    types: tuple[str, ...]  # the return type first
    annotations: tuple[str, ...]  # but for DLC_SHAPE, which is compared as brackets are
    axes: tuple[tuple[str, ...], ...]
    annotated: bool


class Assumption(NamedTuple):
    condition: str  # a C constant expression
    message: str
    # It holds only in a unit that defines this constant or struct, which `declare=` cannot know.
    needs: str = ""
    within: tuple[str, ...] = ()  # what opens each of the namespaces in which it is asserted
    of_record: bool = False  # it confirms the layout that a `Record` gives


class Condition(NamedTuple):
    test: str  # as the runtime evaluates it
    text: str  # as it was written


class Launch(NamedTuple):
    """Expressions, as the runtime evaluates them."""

    grid: tuple[str, ...]
    block: tuple[str, ...]
    shared: str  # empty if there is no dynamic shared memory


class Check(NamedTuple):
    """The fields of a `check` record in docs/abi.md."""

    test: str
    text: str
    code: str  # a parameter's name, or "return"
    predicate: Helper | None
    explainer: Helper | None
    explained: str  # the handle that the explainer takes, or with none, the text that is stored
    sets_errno: bool
    drops_result: bool


class Packed(NamedTuple):
    """A DLC_UNPACK struct. Its members are the parameters from `first` on."""

    name: str
    first: int
    paths: tuple[str, ...]  # the members' names, such as `inner.n`
    passing: str  # value, pointer or reference
    spelling: str  # of its type, without any `&`; empty if the source may call it otherwise
    # Only where no compiler sees it.
    records: tuple[Record, ...] = ()  # its own is the first
    offsets: tuple[int, ...] = ()


class Prototype(NamedTuple):
    name: str  # in Python
    symbol: str  # in the library
    identifier: str  # in the source; in C++ with its namespaces and template arguments
    file: str
    line: int
    doc: str
    text: str
    flags: tuple[str, ...]  # of its `function` record
    backward_of: str  # the Python name of the function whose gradient it computes, or empty
    returns: Slot  # of kind "void" if there is none
    parameters: tuple[Slot, ...]
    sizes: tuple[Slot, ...]  # choices, and names in shapes and strides that are no C parameter
    overload: bool  # it has DLC_EXPORT_AS
    declared: bool  # it comes from `declare=`, so the compiler has not seen it
    static: bool
    inline: bool
    claims: Claims
    assumptions: tuple[Assumption, ...]
    # The name and the members of each of its handle types that its unit defines.
    structs: tuple[tuple[str, str], ...] = ()
    records: tuple[Record, ...] = ()  # of the structs that it reaches; see `bind`
    conditions: tuple[Condition, ...] = ()
    launch: Launch | None = None  # of a __global__ function
    check: Check | None = None
    fixed_count: int | None = None  # of its parameters, if the source has `...` for the rest
    old_style: str = ""  # the source's parameters, if its definition is K&R's
    packed: tuple[Packed, ...] = ()
    mangled: bool = False  # `symbol` is its identifier, and only a C++ compiler can reach it
    template: tuple[str, ...] = ()  # the names of its template parameters
    unlisted: tuple[str, ...] = ()  # those of them that are values, and always take their default

    @property
    def full_name(self) -> str:
        """Its identifier without template arguments."""
        return self.identifier.partition("<")[0]

    @property
    def bare_name(self) -> str:
        return self.full_name.rpartition("::")[2]

    @property
    def as_in_c(self) -> "Prototype":
        """With one parameter for each DLC_UNPACK struct, in place of its members."""
        slots = list(self.parameters)
        for each in reversed(self.packed):
            spelling = each.spelling and each.spelling + " &" * (each.passing == "reference")
            slot = Slot("packed", each.name, flags=(each.passing,), spellings=(spelling or "int",))
            slots[each.first : each.first + len(each.paths)] = [slot]
        return self._replace(parameters=tuple(slots), packed=())

    @property
    def own_sizes(self) -> list[Slot]:
        return [slot for slot in self.sizes if slot.kind in ("size", "given")]

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def handles(self) -> list[Slot]:
        return [slot for slot in (self.returns, *self.parameters) if slot.kind == "handle"]

    @property
    def helpers(self) -> list[Helper]:
        """In the order of the signature."""
        named = [slot.releaser for slot in (self.returns, *self.parameters)]
        named += [self.check.predicate, self.check.explainer] if self.check else []
        return [helper for helper in named if helper]

    def error(self, message: str) -> DeclarationError:
        return error_at(self.file, self.line, f"{self.identifier}(): {message}")
