"""The C and C++ that rebuilds a DLC_UNPACK struct from its members.

Members go by name, so the compiler places them, however few of them `declare=` restates.
"""

from collections.abc import Callable, Iterator

from .._prototypes.model import Packed, Prototype, Slot
from .cplusplus import agreements

# Device code can have it too.
SUPPORT = r"""
template <class dlc_T> struct dlc_packed_ {
    typedef dlc_T dlc_type;
    static constexpr char dlc_passing = 'v';
};
template <class dlc_T> struct dlc_packed_<const dlc_T> : dlc_packed_<dlc_T> {};
template <class dlc_T> struct dlc_packed_<dlc_T *> : dlc_packed_<dlc_T> {
    static constexpr char dlc_passing = 'p';
};
template <class dlc_T> struct dlc_packed_<dlc_T &> : dlc_packed_<dlc_T> {
    static constexpr char dlc_passing = 'r';
};

/* A member's type, without qualifiers. No parameter's value can fill an array or a reference. */
struct dlc_absent_ {};
template <class dlc_T> dlc_T dlc_plain_(dlc_T);
template <class dlc_T> struct dlc_stored_ : dlc_equal_<char, char> {};
template <class dlc_T> struct dlc_stored_<dlc_T &> : dlc_equal_<char, int> {};
template <class dlc_T> struct dlc_stored_<dlc_T[]> : dlc_equal_<char, int> {};
template <class dlc_T, decltype(sizeof 0) dlc_n>
struct dlc_stored_<dlc_T[dlc_n]> : dlc_equal_<char, int> {};

template <class dlc_From, class dlc_To> struct dlc_typed_ : dlc_equal_<char, int> {};
template <class dlc_T> struct dlc_typed_<dlc_T *, void *> : dlc_equal_<char, char> {};
template <class dlc_T> struct dlc_typed_<const dlc_T *, const void *> : dlc_equal_<char, char> {};
"""

# NVRTC gives no value back but a kernel's symbol, which spells its template arguments.
LAYOUT_KERNEL = "template <unsigned... dlc_n> __global__ void dlc_layout_() {}\n"


def struct_name(target: str, packed: Packed) -> str:
    return f"{target}s{packed.first}"


def member_name(target: str, index: int) -> str:
    return f"{target}m{index}"


def members(prototype: Prototype, packed: Packed) -> Iterator[tuple[int, str, Slot]]:
    for index, path in enumerate(packed.paths, packed.first):
        yield index, path, prototype.parameters[index]


def c_types(prototype: Prototype, packed: Packed, target: str) -> Iterator[tuple[str, str]]:
    """Declarations, and conditions with what it is that they are about."""
    struct = struct_name(target, packed)
    named = f"*({packed.spelling})0" if packed.passing == "pointer" else packed.spelling
    yield f"typedef __typeof__({named}) {struct};", ""
    for index, path, slot in members(prototype, packed):
        member = member_name(target, index)
        yield f"typedef __typeof__(((__typeof__({named}) *)0)->{path}) {member};", ""
        spellings = [*slot.spellings]
        if "*" in spellings[0] and slot.kind != "callback":
            spellings += ["void *", *["const void *"] * spellings[0].startswith("const ")]
        tests = (f"__builtin_types_compatible_p({member}, {each})" for each in spellings)
        if prototype.declared:
            yield " || ".join(tests), f"the type of {packed.name}.{path}"


def cplusplus_types(
    prototype: Prototype, packed: Packed, target: str, actual: str
) -> Iterator[tuple[str, str]]:
    """As c_types. `actual` is the parameter's type."""
    struct = struct_name(target, packed)
    yield f"typedef dlc_packed_<{actual}>::dlc_type {struct};", ""
    yield (
        f"dlc_packed_<{actual}>::dlc_passing == '{packed.passing[0]}'",
        f"whether {packed.name} passes by {packed.passing}",
    )
    yield (
        f"__is_class({struct}) && __is_trivially_copyable({struct})",
        f"whether {packed.name} is a struct that can be copied as bytes",
    )
    for index, path, slot in members(prototype, packed):
        member = member_name(target, index)
        yield (
            (
                f"template <class dlc_S> auto {member}f(dlc_S *dlc_p) -> dlc_list_<"
                f"decltype(dlc_plain_(dlc_p->{path})), decltype(dlc_p->{path})>; "
                f"dlc_list_<dlc_absent_, void> {member}f(void *); "
                f"typedef decltype({member}f(({struct} *)0)) {member}t; "
                f"typedef dlc_at_<0, {member}t> {member};"
            ),
            "",
        )
        is_absent = f"dlc_equal_<{member}, dlc_absent_>::dlc_yes"
        yield f"!{is_absent}", f"whether {packed.name} has a public member {path}"
        tests = agreements(slot, member)
        tests += [f"dlc_typed_<{slot.spellings[0]}, {member}>::dlc_yes", is_absent]
        yield (
            f"dlc_stored_<dlc_at_<1, {member}t>>::dlc_yes && ({' || '.join(tests)})",
            f"the type of {packed.name}.{path}",
        )


def _memory(target: str, packed: Packed) -> tuple[str, str]:
    """The name of a struct of zeros, and its definition, which needs no constructor."""
    struct, name = struct_name(target, packed), f"dlc_{packed.first}"
    union = f"union {{ char dlc_bytes[sizeof({struct})]; {struct} dlc_whole; }}"
    return name, f"{union} {name} = {{{{0}}}};"


def _offset(memory: str, path: str) -> str:
    return f"((const char *)&{memory}.dlc_whole.{path} - {memory}.dlc_bytes)"


def packing(
    prototype: Prototype,
    target: str,
    inner: str,
    cplusplus: bool,
    argument: Callable[[Slot, int, str], str],
) -> str:
    """The body of a thunk that gives `inner` one entry for each C parameter."""
    lines = []
    entries = [f" = dlc_args[{index}]" for index in range(len(prototype.parameters))]
    for packed in reversed(prototype.packed):
        memory, definition = _memory(target, packed)
        lines.append(definition)
        for index, path, slot in members(prototype, packed):
            member = member_name(target, index)
            value = argument(slot, index, member * cplusplus)
            lines.append(
                f"{{ {member} dlc_value_ = {value}; __builtin_memcpy("
                f"{memory}.dlc_bytes + {_offset(memory, path)}, (const void *)&dlc_value_, "
                "sizeof dlc_value_); }"
            )
        entries[packed.first : packed.first + len(packed.paths)] = [f".p = &{memory}"]
    lines.append(f"dlc_payload dlc_c_args[{len(entries)}];")
    lines += [f"dlc_c_args[{index}]{entry};" for index, entry in enumerate(entries)]
    return f"{' '.join(lines)} return {inner}(dlc_ctx_, dlc_c_args, dlc_result);"


def giving_layout(prototype: Prototype, target: str) -> str:
    """How the thunk of a CUDA kernel starts: with each struct's size, and its members' offsets."""
    lines = ["uint32_t *dlc_to = (uint32_t *)dlc_result->as.p;"] * bool(prototype.packed)
    for packed in prototype.packed:
        memory, definition = _memory(target, packed)
        numbers = [f"sizeof {memory}", *(_offset(memory, path) for path in packed.paths)]
        lines += [definition, *(f"*dlc_to++ = (uint32_t){number};" for number in numbers)]
    return "".join(f"{line} " for line in lines)


def layout_kernel(prototype: Prototype, target: str) -> str:
    """The same numbers for NVRTC, whose offsetof this is."""
    numbers = []
    for packed in prototype.packed:
        struct = struct_name(target, packed)
        numbers.append(f"sizeof({struct})")
        numbers += [f"__INTADDR__(&(({struct} *)0)->{path})" for path in packed.paths]
    return f"dlc_layout_<{', '.join(numbers)}>"
