"""The C and C++ that unpacks a call's arguments for one function.

A thunk calls through a volatile pointer. Called by name, a function such as `fabs` would be
replaced by the compiler's builtin, whatever the library defines.
"""

import re
from collections.abc import Iterable, Sequence

from .._c.declarators import KEYWORDS, TAGS
from .._c.tokens import CHARACTER, COMMENT, STRING, to_bytes
from .._c.types import NUMBERS, STORAGE_STRUCTS
from .._prototypes.model import Assumption, Prototype, Slot
from .._prototypes.shapes import constant_as_size
from . import cpu_launches, helpers, launches, packing
from .cplusplus import AGREEMENT, SUPPORT, agreements

_SIGNATURE = "(dlc_ctx *dlc_ctx_, const dlc_payload *dlc_args, dlc_value *dlc_result)"
_SHORT_PARAMETERS = 6
_SHORT_SIGNATURE = f"({', '.join(f'dlc_payload dlc_{k}' for k in range(_SHORT_PARAMETERS))})"
_SHORT_KINDS = ("number", "array", "tensor", "string", "address", "callback")
HIDDEN = '__attribute__((__visibility__("hidden")))'
_UNSAFE = re.compile(rb'[^ -~]|["\\?]')
_ESCAPES = {b"\n": b"\\n", b'"': b'\\"', b"\\": b"\\\\", b"?": b"\\?"}
_INTEGER = re.compile(r"\b(?:(?:unsigned|signed|char|short|int|long|_Bool)\b ?)+")
_WORD = re.compile(r"(?<![\w$])(?!\d)[\w$]+")
# What the generated code names besides the user's own words and reserved ones.
_MEMBERS = ("as", "i", "u", "f", "p")
_FAILURE_MEMBERS = ("api", "fail")
_CXX_MEMBERS = ("what", "exception", "std", "abi", "imag")
_LONG_DOUBLE = """#if defined(__x86_64__) && __LDBL_MANT_DIG__ != 64
#error "a flag has changed the format of long double, so that it is not NumPy's"
#endif"""


def thunk_name(unit: int, index: int) -> str:
    return f"dlc_thunk_{unit}_{index}"


def short_thunk_name(unit: int, index: int) -> str:
    return f"dlc_short_{unit}_{index}"


def bare_name(unit: int, index: int) -> str:
    """Of the constant that holds a function's address."""
    return f"dlc_bare_{unit}_{index}"


def has_bare(prototype: Prototype) -> bool:
    """Whether the CPU can call it with the parameters of its signature."""
    return not (prototype.launch or prototype.packed)


def suits_short_thunk(prototype: Prototype) -> bool:
    """Whether it gets one in a C unit. Only functions that the tuned paths take are worth it."""
    return (
        prototype.returns.kind == "void"
        and len(prototype.parameters) <= _SHORT_PARAMETERS
        and "cuda" not in prototype.flags
        and not prototype.packed
        and all(slot.kind in _SHORT_KINDS for slot in prototype.parameters)
    )


def c_string(data: bytes) -> str:
    escaped = _UNSAFE.sub(lambda match: _ESCAPES.get(match[0], b"\\%03o" % match[0][0]), data)
    return f'"{escaped.decode()}"'


def _undefine(words: Iterable[str]) -> list[str]:
    """Takes the user's macros off the words that generated code needs."""
    special = ("defined", "sizeof", "enum", "bool", "true", "false", "NULL")
    return [
        f"#undef {word}"
        for word in dict.fromkeys(words)
        if word not in special and not word.startswith(("__", "dlc_", "DLC"))
    ]


def _header_words(path: str) -> list[str]:
    with open(path, encoding="utf-8") as file:
        text = file.read()
    text = re.sub(rf"{COMMENT}|{STRING}|{CHARACTER}|#\s*(?:include.*|\w+)", " ", text)
    words = sorted(set(_WORD.findall(text)) - KEYWORDS)
    return [word for word in words if word.islower() and not word.endswith("_t")]


def _member(slot: Slot) -> str:
    if slot.kind not in ("number", "status") or slot.has("out") or slot.has("reference"):
        return "p"
    return "f" if slot.type.startswith("float") else "u" if slot.type.startswith("u") else "i"


def _neutral_type(slot: Slot) -> str:
    """A type that passes as the slot's own does, and needs nothing of the user's source."""
    if slot.kind in ("void", "status"):
        return "void" if slot.kind == "void" else "dlc_status"
    if slot.kind == "value" and not slot.has("out"):
        return "dlc_value"
    if slot.is_whole:
        return slot.spellings[0] if slot.kind == "handle" else NUMBERS[slot.type][1][0]
    return "void *" if _member(slot) == "p" else NUMBERS[slot.type][1][0]


def _argument(slot: Slot, index: int, ctype: str = "") -> str:
    value = f"dlc_args[{index}].{_member(slot)}"
    if slot.kind == "packed":
        struct = f"dlc_packed_<{ctype}>::dlc_type" if ctype else slot.spellings[0]
        return f"({ctype or struct}){value}" if slot.has("pointer") else f"*({struct} *){value}"
    neutral = _neutral_type(slot)
    if neutral == "dlc_value":
        return f"*(const dlc_value *){value}"
    ctype = ctype or neutral
    if slot.is_whole:
        return f"*({ctype} *){value}"
    return value if ctype == "void *" else f"({ctype}){value}"


def _with_enum(slot: Slot) -> str:
    """The declared type, with the source's enum in place of the integer that holds it."""
    exact = slot.spellings[0]
    if not slot.enum_name:
        return exact
    return _INTEGER.sub(lambda _: slot.enum_name, exact, count=1)


def _finish(returns: Slot, call: str, cplusplus: bool) -> str:
    if returns.kind == "status":
        return f"return {call};"
    if returns.is_whole:
        # Not by assignment, which a const member forbids.
        made = f"{'auto' if cplusplus else f'__typeof__({call})'} dlc_made = {call};"
        store = "__builtin_memcpy(dlc_result->as.p, (const void *)&dlc_made, sizeof dlc_made);"
        return f"{made} {store} return DLC_OK;"
    if returns.kind == "void":
        store = ""
    elif returns.kind == "value":
        store = "*dlc_result = "
    elif _member(returns) != "p":
        store = f"dlc_result->as.{_member(returns)} = ({_neutral_type(returns)})"
    else:
        store = "dlc_result->as.p = (void *)" + ("" if cplusplus else "(__UINTPTR_TYPE__)")
    return f"{store}{call}; return DLC_OK;"


def _mismatch(prototype: Prototype, part: str) -> str:
    sides = "declare= and the source" if prototype.declared else "dlcall and the compiler"
    message = f"{prototype.identifier}(): {sides} disagree on {part}"
    return c_string(to_bytes(message))


class _Writer:
    pointer = "static const volatile auto"
    reads_macros = True  # the scan has seen all that the compiler does

    def __init__(
        self, unit: int, cplusplus: bool, standalone: bool, cuda: bool, on_cpu: bool = False
    ) -> None:
        self.on_cpu = on_cpu
        self.unit, self.cplusplus, self.standalone, self.cuda = unit, cplusplus, standalone, cuda
        self.lines: list[str] = []
        self.words: list[str] = []
        self.emitted: set[str] = set()
        self.assumed: set[Assumption] = set()
        self.unions: dict[tuple[str, ...], str] = {}
        self.place = ""

    def emit(self, code: str) -> None:
        """Every line points at the prototype, whichever of them the compiler objects to."""
        if self.cplusplus:
            code = re.sub(r"\b_Bool\b", "bool", code)
        self.lines += (self.place, code)

    def once(self, code: str) -> None:
        if code not in self.emitted:
            self.emitted.add(code)
            self.emit(code)

    def require(self, condition: str, message: str, within: Sequence[str] = ()) -> None:
        keyword = "static_assert" if self.cplusplus else "_Static_assert"
        opening = "".join(f"{each} {{ " for each in within)
        self.once(f"{opening}{keyword}({condition}, {message});{' }' * len(within)}")

    def check(self, index: int, prototype: Prototype) -> tuple[str, list[str]]:
        """Defines a pointer to the function. Gives its name, and the arguments of a call."""
        self.place = f"#line {prototype.line} {c_string(to_bytes(prototype.file))}"
        self.lines.append("")
        target = f"dlc_target_{self.unit}_{index}"
        unpacked, prototype = prototype, prototype.as_in_c
        arguments = [_argument(slot, k) for k, slot in enumerate(prototype.parameters)]
        for assumption in prototype.assumptions:
            condition, message, needs, within, _ = assumption
            if needs or assumption in self.assumed:
                continue
            self.assumed.add(assumption)
            self.words += [word for word in _WORD.findall(condition) if word not in TAGS]
            self.require(condition, c_string(to_bytes(message)), within)
        self._mention_whole(unpacked)
        if self.standalone:
            self._external(prototype, target)
        else:
            self.words += _WORD.findall(prototype.identifier)
            for size in prototype.own_sizes if prototype.declared or not self.reads_macros else ():
                message = f"{prototype.identifier}(): {constant_as_size(size.name)}"
                self.lines.append(f"#ifdef {size.name}")
                self.emit(f"#error {c_string(to_bytes(message))}")
                self.lines.append("#endif")
            if self.cplusplus:
                arguments = self._cxx_target(prototype, target)
            else:
                self._c_target(prototype, target, arguments)
            self._check_members(unpacked, target)
        return target, arguments

    def _check_members(self, prototype: Prototype, target: str) -> None:
        """Names each DLC_UNPACK struct's type, and those of its members."""
        slots = prototype.as_in_c.parameters
        places = [k for k, slot in enumerate(slots, 1) if slot.kind == "packed"]
        for place, packed in zip(places, prototype.packed, strict=True):
            self.words += [word for path in packed.paths for word in path.split(".")]
            self._mention(prototype)
            if self.cplusplus:
                actual = f"dlc_at_<{place}, {target}t>"
                parts = packing.cplusplus_types(prototype, packed, target, actual)
            else:
                parts = packing.c_types(prototype, packed, target)
            for code, subject in parts:
                if subject:
                    self.require(code, _mismatch(prototype, subject))
                else:
                    self.emit(code)

    def write(self, index: int, prototype: Prototype) -> None:
        target, arguments = self.check(index, prototype)
        if prototype.launch and not self.on_cpu:
            self.once(launches.NEEDS_KERNEL_HANDLES)
            body = packing.giving_layout(prototype, target) + launches.finding_kernel(target)
            self.emit(f"DLC_THUNK_({thunk_name(self.unit, index)}) {{ {body} }}")
            return
        if has_bare(prototype):
            # C needs a constant, which the volatile target is not.
            in_c = f"{target}f" if self.standalone else prototype.identifier
            self.emit(
                f"DLC_BARE_({bare_name(self.unit, index)}) = "
                f"(dlc_any_function_){target if self.cplusplus else in_c};"
            )
        call = f"{target}({', '.join(arguments)})"
        launching = self.cuda and "cuda" in prototype.flags
        if launching and self.cplusplus and prototype.returns.kind == "number":
            call = f"dlc_noted_({call})"
        body = _finish(prototype.returns, call, self.cplusplus)
        if prototype.launch:
            body = cpu_launches.running_grid(call)
        if self.cplusplus:
            body = f"DLC_GUARDED_({body})"
        for wrapper in ["dlc_launch_"] * launching + ["dlc_on_cpu_"] * self.on_cpu:
            inner = f"{target}_{wrapper[4:]}"
            self.emit(f"static dlc_status {inner}{_SIGNATURE} {{ {body} }}")
            owns = prototype.returns.kind == "value" or "variadic" in prototype.flags
            body = (
                f"return {wrapper}({inner}, dlc_ctx_, dlc_args, dlc_result, {int(owns)}, "
                f"{c_string(to_bytes(prototype.name))}, __FILE__, __LINE__);"
            )
        if prototype.packed:
            self.emit(f"static dlc_status {target}_packed_{_SIGNATURE} {{ {body} }}")
            body = packing.packing(
                prototype, target, f"{target}_packed_", self.cplusplus, _argument
            )
        body = helpers.answer(self._helpers(prototype, target)) + body
        self.emit(f"DLC_THUNK_({thunk_name(self.unit, index)}) {{ {body} }}")
        if not self.cplusplus and suits_short_thunk(prototype):
            by_value = re.sub(r"dlc_args\[(\d)\]", r"dlc_\1", call)
            self.emit(f"DLC_SHORT_({short_thunk_name(self.unit, index)}) {{ {by_value}; }}")

    def _mention_whole(self, prototype: Prototype) -> None:
        """The structs that dlcall copies or allocates, which only the compiler's types can pass."""
        if prototype.packed and self.standalone:
            raise prototype.error(
                "it has DLC_UNPACK, and no source declares it; #include its header in a source"
            )
        for packed in prototype.packed if not self.cplusplus else ():
            if not packed.spelling:
                raise prototype.error(f"in C, the struct of {packed.name} needs its name")
        for slot in prototype.handles:
            if self.standalone and slot.is_whole:
                raise prototype.error(
                    f"it passes {slot.type} by value, and no source declares it; #include its "
                    "header in a source"
                )
            if slot.is_whole:
                self.words += [w for w in _WORD.findall(slot.spellings[0]) if w not in KEYWORDS]
            if slot.is_whole and self.cplusplus:
                message = f"{prototype.identifier}(): {slot.type} cannot be copied as bytes"
                test = f"__is_trivially_copyable({slot.spellings[0]})"
                self.require(test, c_string(to_bytes(message)))

    def _helpers(self, prototype: Prototype, target: str) -> list[str]:
        names = [f"{target}h{k}" for k in range(len(prototype.helpers))]
        for name, helper in zip(names, prototype.helpers, strict=True):
            if self.standalone:
                linkage = 'extern "C"' if self.cplusplus else "extern"
                label = c_string(to_bytes(helper.symbol))
                self.emit(f"{linkage} void {name}(void) __asm__({label});")
            else:
                self.words += _WORD.findall(helper.identifier)
                returned = f"dlc_at_<0, {target}t>" * self.cplusplus
                self.emit(helpers.adapter(helper, name, prototype, returned))
        return names

    def _external(self, prototype: Prototype, target: str) -> None:
        """Under a name of our own, which no header or builtin can contradict."""
        types = ", ".join(map(_neutral_type, prototype.parameters)) or "void"
        # It may be variadic, and on x86-64 must then be told of the floating registers.
        types += ", ..." * ("double" in types)
        label = c_string(to_bytes(prototype.symbol))
        linkage = 'extern "C"' if self.cplusplus else "extern"
        self.emit(
            f"{linkage} {_neutral_type(prototype.returns)} {target}f({types}) __asm__({label});"
        )
        self.emit(f"static __typeof__({target}f) *const volatile {target} = {target}f;")

    def _c_target(self, prototype: Prototype, target: str, arguments: list[str]) -> None:
        name = prototype.identifier
        if prototype.declared:
            self._c_agreement(prototype, arguments)
        if prototype.inline or prototype.declared:
            # An inline definition has no address until some declaration says extern.
            self.emit(f"extern __typeof__({name}) {name};")
        self.emit(f"static __typeof__({name}) *const volatile {target} = {name};")

    def _c_agreement(self, prototype: Prototype, arguments: list[str]) -> None:
        name = prototype.identifier
        self._mention(prototype)
        self.once("extern const dlc_payload dlc_sample_[];")
        returned = f"__typeof__({name}({', '.join(arguments).replace('dlc_args', 'dlc_sample_')}))"
        self.require(
            " || ".join(
                f"__builtin_types_compatible_p({returned}, {spelling})"
                for spelling in prototype.returns.spellings
            ),
            _mismatch(prototype, "the return type"),
        )
        fixed = prototype.parameters[: prototype.fixed_count]
        choices = [slot.spellings for slot in fixed]
        if prototype.old_style:  # such code is older than const
            choices = [(*each, each[0].removeprefix("const ")) for each in choices]
        types = ", ".join(self._any_of(tuple(dict.fromkeys(each))) for each in choices) or "void"
        types += ", ..." * (prototype.fixed_count is not None)
        theirs = (
            f"{returned}({prototype.old_style})" if prototype.old_style else f"__typeof__({name})"
        )
        self.words += [w for w in _WORD.findall(prototype.old_style) if w not in KEYWORDS]
        self.require(
            f"__builtin_types_compatible_p({theirs}, {returned}({types}))",
            _mismatch(prototype, "a parameter"),
        )

    def _mention(self, prototype: Prototype) -> None:
        """Declares each tag at file scope, where a parameter list would keep it to itself."""
        for slot in (prototype.returns, *prototype.parameters):
            self.words += [w for w in _WORD.findall(slot.spellings[0]) if w not in KEYWORDS]
            for tag in re.findall(r"\b(?:struct|union) (?!dlc_)[\w$]+", slot.spellings[0]):
                if not self.cplusplus:
                    self.once(f"{tag};")

    def _any_of(self, spellings: tuple[str, ...]) -> str:
        """In a function's type, a transparent union is compatible with each of its members."""
        if len(spellings) == 1:
            return spellings[0]
        if spellings not in self.unions:
            name = self.unions[spellings] = f"dlc_any_{self.unit}_{len(self.unions)}"
            members = " ".join(f"__typeof__({s}) dlc_{k};" for k, s in enumerate(spellings))
            self.emit(
                f"typedef union __attribute__((__transparent_union__)) {{ {members} }} {name};"
            )
        return self.unions[spellings]

    def _cxx_target(self, prototype: Prototype, target: str) -> list[str]:
        self._mention(prototype)
        returns = prototype.returns.spellings[0]
        fixed = prototype.parameters[: prototype.fixed_count]
        slots = (prototype.returns, *fixed)
        self.words += [word for slot in slots for word in _WORD.findall(slot.enum_name)]
        exact = ", ".join(
            f"dlc_same_<{first}>({', '.join(rest)})"
            for first, *rest in (map(_with_enum, slots), (slot.spellings[0] for slot in slots))
        )
        picked = f"dlc_pick_<{exact}>::dlc_from({prototype.identifier}, 0, 0)"
        self.emit(f"{self.pointer} {target} = {picked};")
        self.emit(f"typedef decltype(dlc_parts_({target})) {target}t;")
        self.require(
            f"{target}t::dlc_count == {len(fixed)}",
            _mismatch(prototype, "the number of parameters"),
        )
        actual = [f"dlc_at_<{k}, {target}t>" for k in range(len(slots))]
        actual += [""] * (len(prototype.parameters) - len(fixed))
        self.require(
            f"dlc_agrees_<{actual[0]}, {returns}, {int(prototype.returns.enum)}>::dlc_yes",
            _mismatch(prototype, "the return type"),
        )
        for k, slot in enumerate(fixed, 1):
            if slot.kind == "packed":
                continue
            self.require(
                " || ".join(agreements(slot, actual[k])),
                _mismatch(prototype, f"parameter {slot.name or k}"),
            )
        return [_argument(slot, k, actual[k + 1]) for k, slot in enumerate(prototype.parameters)]


class _KernelWriter(_Writer):
    """For NVRTC, which names a kernel by a constant, and shows no scan its headers."""

    pointer = "[[maybe_unused]] constexpr auto"
    reads_macros = False


def kernel_support(unit: str) -> str:
    """What follows a flattened unit, before any kernel_checks."""
    names = [name for name in STORAGE_STRUCTS if f"struct {name} " not in unit]
    declared = "".join(f"typedef struct {name} {name};\n" for name in names)
    structs = packing.SUPPORT + packing.LAYOUT_KERNEL
    return f'\n#line 1 "<dlcall checks>"\n{declared}{AGREEMENT}{structs}'


def kernel_checks(prototype: Prototype, index: int) -> tuple[list[str], str]:
    """The names of pointers to a kernel and to any that spells the layout of its structs, and
    device code that defines them and checks its types."""
    writer = _KernelWriter(0, cplusplus=True, standalone=False, cuda=True)
    target, _ = writer.check(index, prototype)
    if prototype.packed:
        writer.emit(f"{writer.pointer} {target}l = {packing.layout_kernel(prototype, target)};")
    return [target, *[f"{target}l"] * bool(prototype.packed)], "\n".join([*writer.lines, ""])


def thunk_source(
    prototypes: Sequence[Prototype],
    unit: int,
    header: str,
    *,
    cplusplus: bool = False,
    standalone: bool = False,
    cuda: bool = False,
    on_cpu: bool = False,
) -> str:
    """Thunks to append to the source that declares these functions. `header` is dlcall.h's path.

    With `standalone` the text is a translation unit of its own, for functions that no source
    declares: it reaches them by their symbols, and nothing checks their types. `cuda` says that
    the library links the CUDA runtime, which is then asked how DLC_CUDA functions fared. With
    `on_cpu`, that runtime is the one of backend="cpu".
    """
    writer = _Writer(unit, cplusplus, standalone, cuda, on_cpu)
    for index, prototype in enumerate(prototypes):
        writer.write(index, prototype)
    lines = ["", "", '#line 1 "<dlcall thunks>"']
    if not standalone:
        lines += _undefine(_FAILURE_MEMBERS if cplusplus or cuda else ())
        lines += _undefine([*_MEMBERS, *(_CXX_MEMBERS if cplusplus else ()), *writer.words])
        if not prototypes or any(prototype.declared for prototype in prototypes):
            lines += ["#ifndef DLCALL_H", *_undefine(_header_words(header)), "#endif"]
    lines.append("#include <dlcall.h>")
    # -Wpedantic would object to void * becoming a function pointer.
    for warning in ("pedantic", "deprecated-declarations", "redundant-decls", "unused-parameter"):
        lines.append(f'#pragma GCC diagnostic ignored "-W{warning}"')
    linkage = 'extern "C" ' if cplusplus else ""
    lines.append(f"#define DLC_THUNK_(name) {linkage}{HIDDEN} dlc_thunk name; \\")
    lines.append(f"    dlc_status name{_SIGNATURE}")
    if prototypes:
        declared = f"{linkage or 'extern '}{HIDDEN} const dlc_any_function_ name"
        lines.append(f"#define DLC_BARE_(name) {declared}; const dlc_any_function_ name")
    if not cplusplus and any(map(suits_short_thunk, prototypes)):
        lines.append(f"#define DLC_SHORT_(name) {HIDDEN} dlc_short_thunk name; \\")
        lines.append(f"    void name{_SHORT_SIGNATURE}")
    if any(slot.type == "float128" for each in prototypes for slot in each.parameters):
        lines.append(_LONG_DOUBLE)
    if cplusplus:
        lines.append(SUPPORT + packing.SUPPORT * any(each.packed for each in prototypes))
    if cuda:
        lines.append(launches.SUPPORT)
    if on_cpu:
        lines.append(cpu_launches.SUPPORT)
    return "\n".join(lines + writer.lines) + "\n"
