"""Structs and unions, as the `struct` and `field` records of docs/abi.md."""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from weakref import WeakKeyDictionary, proxy

from .._c.declarators import declared_name, is_name
from .._c.layout import Member
from .._c.members import MAX_DEPTH
from .._c.scope import Scope
from .._c.tokens import Refusal, Tokens, flatten, make_token, quoted
from .._c.types import NUMBERS, CType
from . import callbacks, names
from .model import Assumption, Field, Record
from .reserved import is_record

MAX_SIZE = 2**31 - 1
MAX_ALIGNMENT = 4096
MAX_AXES = 16
MAX_BY_VALUE = 65536  # it is copied to the stack

_ONLY_STORED = ("float8", "float4")  # Python has no such numbers, so a field gives their bits
_LARGEST_IN_REGISTERS = 64

_of_scopes: "WeakKeyDictionary[Scope, Records]" = WeakKeyDictionary()


def records_of(scope: Scope) -> "Records":
    if scope not in _of_scopes:
        _of_scopes[scope] = Records(proxy(scope))
    return _of_scopes[scope]


def _bits_alignment(width: int, start: int, is_in_union: bool) -> int:
    bits = max(1 << (width - 1).bit_length(), 8)
    return bits // 8 if is_in_union or (width == bits and start % bits == 0) else 1


class Records:
    """Those of one translation unit, each made when it is first needed."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._made: dict[str, Record] = {}
        self._types: dict[str, CType] = {}  # of every name that has been met
        self._depths: dict[str, int] = {}
        self._neighbours: dict[str, tuple[str, ...]] = {}
        self._assumed: dict[str, tuple[list[Assumption], set[str]]] = {}
        self._typedefs: dict[str, list[str]] = {}  # by the name that each is made from
        self._indexed = 0

    def of(self, ctype: CType) -> Record:
        return self._named(self._meet(ctype, ctype.name))

    def complete(self, ctype: CType, use: str) -> Record:
        """Refuses one whose layout is unknown. `use` says what needs it."""
        record = self.of(ctype)
        if not record.size:
            why = record.why or "its members are not declared; define it"
            raise Refusal(f"the struct {quoted(ctype.name)} cannot {use}: {why}")
        return record

    def reached_by(self, ctypes: Iterable[CType], known: Container[str] = ()) -> tuple[Record, ...]:
        """Of the structs that these types are, hold or point to, at any remove.

        It leaves out the `known` ones, among which must be all that those reach.
        """
        found: dict[str, Record] = {}
        for ctype in ctypes:
            for struct in callbacks.structs_in(ctype, self._scope):
                with suppress(Refusal):
                    waiting = [self.of(struct).name]
                    for name in waiting:
                        if name not in found and name not in known:
                            found[name] = self._named(name)
                            waiting += self._named_in(name)
        return tuple(found.values())

    def defined(self, keep: Callable[[str], bool] = lambda file: True) -> tuple[Record, ...]:
        """All that the unit defines in the files that `keep` accepts, and those that they reach."""
        ctypes = []
        for spelled in self._scope.symbols.struct_names(keep):
            with suppress(Refusal):
                ctypes.append(self._scope.type_name(spelled))
        return self.reached_by(ctypes)

    def assumed_of(self, records: Iterable[Record]) -> tuple[Assumption, ...]:
        """A struct within another is reached through it, since it may have no name of its own."""
        covered: set[str] = set()
        found: list[Assumption] = []
        for record in () if self._scope.existing else records:
            if not record.size or record.name in covered or "." in record.name:
                continue
            if record.name not in self._assumed:
                self._assumed[record.name] = _assumed(record, self._named, self._scope.declared)
            found += self._assumed[record.name][0]
            covered |= self._assumed[record.name][1]
        return tuple(found)

    def _named_in(self, name: str) -> tuple[str, ...]:
        """The structs that a struct's fields are, point to or pass."""
        if name not in self._neighbours:
            fields = self._named(name).fields
            others = [f.type for f in fields if f.names_struct]
            others += [other for f in fields for other in f.passed_structs]
            self._neighbours[name] = tuple(dict.fromkeys(others))
        return self._neighbours[name]

    def _meet(self, ctype: CType, name: str) -> str:
        self._types.setdefault(names.short(name), ctype._replace(align=0))
        return name

    def _named(self, name: str) -> Record:
        if name not in self._made:
            ctype = self._types[name]
            aliases = self._aliases(ctype) if ctype.kind == "struct" else {}
            record = Record(name, tuple(aliases), canonical=ctype.canonical)
            try:
                if self._scope.definition(ctype):
                    record = self._laid_out(record, ctype, max(aliases.values(), default=0))
            except Refusal as refusal:
                record = record._replace(why=str(refusal))
            except RecursionError:
                record = record._replace(why="it is nested too deeply")
            self._made[name] = record
        return self._made[name]

    # Names

    def _aliases(self, ctype: CType) -> dict[str, int]:
        """Its typedef names, each with the alignment that it asks for."""
        typedefs = self._scope.symbols.typedefs
        for name in list(typedefs)[self._indexed :] if len(typedefs) > self._indexed else ():
            specifiers, declarator, owner = typedefs[name]
            sources = [str(word) for word in specifiers if is_name(word)] or [owner]
            if "*" not in declarator and "()" not in declarator and declared_name(declarator):
                self._typedefs.setdefault(sources[0], []).append(name)
        self._indexed = len(typedefs)
        found = {ctype.name: 0} if "::" in ctype.name else {}
        candidates = [ctype.name]
        for source in candidates:
            for name in self._typedefs.get(source, ()):
                with suppress(Refusal):
                    named = self._scope.type_name([make_token(name, "", 0)])
                    # An array of one, as GMP's mpz_t, is how C makes a struct pass by reference.
                    if named.kind == "array" and list(named.inner) == ["1"]:
                        named = named.below
                    if named.is_struct(ctype.name):
                        found[name] = max(named.align or 0, found.get(name, 0))
                        candidates += [name] * (name not in candidates)
        ordered = sorted(found, key=lambda name: name.startswith("_"))
        return {names.of_member(name.rpartition("::")[2]): found[name] for name in ordered}

    # Fields

    def _laid_out(self, record: Record, ctype: CType, asked: int) -> Record:
        if "@encapsulated" in self._scope.definition(ctype):
            raise Refusal("it is a C++ class with a destructor, or members that are not public")
        typedef = self._scope.symbols.typedefs.get(record.name)
        if typedef and self._scope.symbols.struct(record.name):
            named = self._scope.type_name([make_token(record.name, "", 0)])
            if named.is_struct(record.name) and named.inner:
                raise Refusal("its name is both a tag and the typedef of another struct")
        size, natural = self._scope.layouts.of(ctype)
        alignment = max(natural, asked)
        if size > MAX_SIZE:
            raise Refusal(f"it has {size} bytes, and the limit is {MAX_SIZE}")
        if alignment > MAX_ALIGNMENT:
            raise Refusal(f"it is aligned to {alignment} bytes, and the limit is {MAX_ALIGNMENT}")
        fields = tuple(self._fields(record.name, self._scope.definition(ctype), 0))
        if len({each.name for each in fields if each.path}) < sum(bool(f.path) for f in fields):
            raise Refusal("two of its members have one name in Python")
        inner = [self._made[each.type] for each in fields if each.kind == "struct"]
        self._depths[record.name] = 1 + max((self._depths[each.name] for each in inner), default=0)
        has_vectors = any(each.is_vector for each in fields) and size <= _LARGEST_IN_REGISTERS
        is_disputed = size <= 16 and any(map(self._is_disputed, fields))
        is_unusual = has_vectors or is_disputed or alignment > natural
        return record._replace(
            size=size,
            alignment=alignment,
            fields=fields,
            is_unusual=is_unusual or any(each.is_unusual for each in inner),
            bits_alignment=max(each.bits_alignment for each in fields),
        )

    def _is_disputed(self, field: Field) -> bool:
        """Whether gcc and clang may differ on the x86-64 registers of the struct that has it."""
        step = field.size // math.prod(field.dims)
        if (field.offset | step * bool(field.dims)) % field.bits_alignment:
            return True
        if field.kind != "struct" or step == field.size:
            return False
        # gcc judges both halves by the first element, even where another is cut between them.
        parts = self._made[field.type].fields
        is_uniform = len({(each.kind, each.type, each.width) for each in parts}) == 1
        is_dense = parts[0].kind == "number" and not parts[0].width
        is_dense &= parts[-1].offset + parts[-1].size == step == sum(each.size for each in parts)
        is_cut = field.offset < 8 < field.offset + field.size and (8 - field.offset) % step > 0
        return is_cut and not (is_uniform and is_dense)

    def _fields(self, parent: str, definition: Tokens, base: int) -> Iterator[Field]:
        placed = self._scope.layouts.placed(definition)
        integers = {
            each.name: each.type
            for each, _, _ in placed
            if each.name and each.type.is_integer and each.width is None
        }
        for member, start, size in placed:
            offset, bit = divmod(8 * base + start, 8)
            unit = _bits_alignment(member.width or 0, start, definition[0] == "union")
            if member.name:
                field = Field(names.of_member(member.name), "opaque", offset, size, member.name)
                field = field._replace(bits_alignment=unit)
                try:
                    found = self._field(field, parent, member, bit)
                    if found.kind == "function":
                        found = self._function(found, member, integers)
                    yield found
                except Refusal as refusal:
                    yield field._replace(why=str(refusal))
            elif member.width is None:
                yield from self._fields(parent, self._scope.definition(member.type), offset)
            else:
                size = (bit + member.width + 7) // 8 * bool(member.width)
                yield Field("-", "padding", offset, size, bits_alignment=unit)

    def _field(self, field: Field, parent: str, member: Member, bit: int) -> Field:
        ctype, dims = member.type, []
        if member.width:
            size = (bit + member.width + 7) // 8
            return field._replace(
                kind="number", type=ctype.name, size=size, bit=bit, width=member.width
            )
        if not field.size:
            raise Refusal("it is an array whose length only the library knows")
        while ctype.kind == "array":
            dims.append(self._scope.integer(ctype.inner))
            ctype = ctype.below
        is_vector = bool(ctype.lane)
        if ctype.lane:
            dims.append(ctype.lanes)
            ctype = ctype.lane._replace(canonical=NUMBERS[ctype.lane.name][1][0])
        if len(dims) > MAX_AXES:
            raise Refusal(f"it has more than {MAX_AXES} axes")
        found = self._element(field, ctype, f"{parent}.{field.name}")
        return found._replace(dims=tuple(dims), is_vector=is_vector)

    def _function(self, field: Field, member: Member, integers: dict[str, CType]) -> Field:
        ctype = member.type
        while ctype.kind != "function":
            ctype = ctype.below
        holder = [
            (make_token(word, "", 0), names.of_member(word), integers[word])
            for word in dict.fromkeys(flatten(ctype.inner))
            if word in integers and not field.dims
        ]
        slot = callbacks.slot(ctype, field.name, self._scope, holder)
        structs = callbacks.structs_in(ctype, self._scope)
        return field._replace(
            type=slot.type,
            values=slot.values,
            passed_structs=tuple(self._meet(each, each.name) for each in structs),
        )

    def _element(self, field: Field, ctype: CType, name: str) -> Field:
        if ctype.kind == "pointer":
            return self._pointer(field, ctype.below)
        if ctype.kind == "number":
            dtype = "uint8" if ctype.name.startswith(_ONLY_STORED) else ctype.name
            is_wrapped = ctype.canonical.startswith(("dlc_", "struct "))
            flags = ("char",) * ctype.is_char + ("wrapped",) * is_wrapped
            is_plain = not (is_wrapped or ctype.enum or dtype.startswith(("bool", "complex")))
            return field._replace(kind="number", type=dtype, flags=flags, is_plain=is_plain)
        if ctype.kind == "struct" and not is_record(ctype):
            raise Refusal(f"it is a {ctype.name}, which only C may change")
        if not self._scope.definition(ctype):
            raise Refusal(ctype.name)
        inner = self._named(self._meet(ctype, ctype.name if ctype.kind == "struct" else name))
        if not inner.size or self._depths[inner.name] >= MAX_DEPTH:
            raise Refusal(inner.why or f"structs are nested more than {MAX_DEPTH} deep")
        strictest = max(inner.bits_alignment, inner.alignment)
        return field._replace(kind="struct", type=inner.name, bits_alignment=strictest)

    def _pointer(self, field: Field, target: CType) -> Field:
        if target.kind == "function":
            return field._replace(kind="function")
        target = target.element
        field = field._replace(flags=("const",) * target.const + ("char",) * target.is_char)
        if is_record(target):
            return field._replace(kind="handle", type=self._meet(target, target.name))
        if target.kind == "number":
            return field._replace(kind="pointer", type=target.name)
        return field._replace(kind="address")


# What the compiler is to confirm


def _assumed(
    record: Record, by_name: Callable[[str], Record], is_declared: bool
) -> tuple[list[Assumption], set[str]]:
    """With the names of the structs that they cover."""
    root = record.canonical
    covered: set[str] = set()
    tests = [f"sizeof({root}) == {record.size}", f"__alignof__({root}) <= {record.alignment}"]
    tests += _tests(root, "", 0, record, by_name, covered, is_declared)
    message = (
        f"declare= gives {root} other members than the source does; make them the same, or "
        "leave the members out"
        if is_declared
        else f"dlcall reads a layout for {root} that a flag or attribute changes"
    )
    found = [
        Assumption(" && ".join(tests[i : i + 32]), message, root * is_declared, of_record=True)
        for i in range(0, len(tests), 32)
    ]
    return found, covered


def _tests(
    root: str,
    path: str,
    base: int,
    record: Record,
    by_name: Callable[[str], Record],
    covered: set[str],
    with_types: bool,
) -> Iterator[str]:
    """C has no constant expression for where a bit-field lies."""
    covered.add(record.name)
    for field in record.fields:
        if not field.path or field.width:
            continue
        member, offset = path + field.path, base + field.offset
        yield f"__builtin_offsetof({root}, {member}) == {offset}"
        if field.size:
            yield f"sizeof((({root} *)0)->{member}) == {field.size}"
        element = member + "[0]" * len(field.dims)
        if with_types and field.is_plain and not field.is_vector:
            cast = f"(__typeof__((({root} *)0)->{element}))"
            is_float = "float" in field.type
            # By the usual conversions, since clang's C compares no floats in a static assertion.
            floats = f"(sizeof({cast}0 + 0LL) < 8 || sizeof({cast}0 + 0.0F) >= 8)"
            yield floats if is_float else f"!{floats}"
            if not is_float and "char" not in field.flags:
                yield f"{cast}-1 {'> 0' if field.type[0] == 'u' else '< 1'}"
        if field.kind == "struct" and field.type not in covered:
            inner = by_name(field.type)
            yield from _tests(root, f"{element}.", offset, inner, by_name, covered, with_types)
