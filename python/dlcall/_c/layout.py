"""The size and alignment of a type, as gcc and clang have them on 64-bit Linux.

For a library that exists no compiler checks the answer, so whatever is in doubt is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from . import declarators as syntax
from .annotations import ALL as ANNOTATIONS
from .symbols import tag_and_body
from .tokens import Refusal, Tokens, quoted, show, split_at, split_commas
from .types import NUMBERS, CType, fits

if TYPE_CHECKING:
    from .scope import Scope

_ALIGNING = ("@aligned", "@alignas")


class Layout(NamedTuple):
    size: int
    alignment: int


class Member(NamedTuple):
    type: CType
    attributes: Tokens
    width: int | None  # of a bit-field
    name: str  # empty for an anonymous struct or union, or a bit-field that only pads


class Placed(NamedTuple):
    member: Member
    start: int  # in bits
    size: int  # of its type, in bytes


class Layouts:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        # By the identity of the body's token. Text is why a struct has no known layout.
        self._structs: dict[int, Layout | str] = {}
        self._placed: dict[int, list[Placed]] = {}

    def of(self, ctype: CType) -> Layout:
        if ctype.align is None:
            raise Refusal("dlcall cannot read an `aligned` attribute in the type")
        size, alignment = self._natural(ctype)
        if not fits(size, "int64"):
            raise Refusal("the type is too large")
        return Layout(size, ctype.align or alignment)

    def placed(self, definition: Tokens) -> list[Placed]:
        self._struct(definition)
        return self._placed[id(tag_and_body(definition)[1])]

    def _natural(self, ctype: CType) -> Layout:
        if ctype.kind == "pointer":
            return Layout(8, 8)
        if ctype.kind == "number":
            size = NUMBERS[ctype.name][0]
            return Layout(size, size // 2 if ctype.name.startswith("complex") else size)
        if (
            ctype.kind == "array"
            and ctype.inner
            and (count := self._scope.integer(ctype.inner)) >= 0
        ):
            size, alignment = self.of(ctype.below)
            return Layout(count * size, alignment)
        if definition := self._scope.definition(ctype):
            return self._struct(definition)
        if ctype.layout:
            return Layout(*ctype.layout)
        if ctype.kind == "struct":
            raise Refusal(f"the members of {quoted(ctype.name)} are not known; define it")
        raise Refusal(ctype.name or f"this {ctype.kind} has no size")

    def _struct(self, definition: Tokens) -> Layout:
        tag, body = tag_and_body(definition)
        assert body is not None
        if id(body) not in self._structs:
            packing = self._scope.symbols.packings.get(id(body))
            if packing is None:
                raise Refusal("dlcall cannot tell which #pragma pack applies to the struct")
            if ":" in definition:
                raise Refusal("dlcall does not lay out a struct that has a base class")
            if "@ms_struct" in definition or "@scalar_storage_order" in definition:
                raise Refusal("dlcall does not lay out a struct for another platform")
            with self._scope.resolving(f"struct {tag or id(body)}"):
                try:
                    placed = self._placed[id(body)] = []
                    layout = self._arranged(definition, body.inner, packing, placed)
                    self._structs[id(body)] = layout
                except Refusal as refusal:
                    self._structs[id(body)] = str(refusal)
        found = self._structs[id(body)]
        if isinstance(found, str):
            raise Refusal(found)
        return found

    def _arranged(
        self, definition: Tokens, body: Tokens, packing: int, placed: list[Placed]
    ) -> Layout:
        end = padding_alignment = 0  # `end` is in bits
        alignment = self._asked(definition)
        members = list(self._members(body))
        for member in members:
            ctype, start = member.type, 0 if definition[0] == "union" else end
            if ctype.kind == "array" and not ctype.inner and member is members[-1]:
                size, natural = 0, self.of(ctype.below).alignment
            else:
                size, natural = self.of(ctype)
            packed = "@packed" in definition or "@packed" in member.attributes
            needed = max(1 if packed else natural, self._asked(member.attributes))
            needed = min(needed, packing or needed)
            if member.width is None:
                start = _round_up(start, 8 * needed)
                end = max(end, start + 8 * size)
            elif ctype.align or self._asked(member.attributes) > 1 or (packed and packing):
                raise Refusal("dlcall does not lay out a bit-field with an alignment of its own")
            else:
                straddles = start % (8 * size) + member.width > 8 * size
                if not member.width or (straddles and not packed and not packing):
                    start = _round_up(start, 8 * size)
                end = max(end, start + member.width)
            placed.append(Placed(member, start, size))
            if member.name or member.width is None:
                alignment = max(alignment, needed)
            else:
                padding_alignment = max(padding_alignment, needed if member.width else natural)
        if padding_alignment > alignment:
            raise Refusal("CPUs differ on whether an unnamed bit-field aligns its struct")
        if not end:
            raise Refusal("C and C++ differ on the size of an empty struct")
        return Layout(_round_up(end, 8 * alignment) // 8, alignment)

    def members(self, definition: Tokens) -> Iterator[Member]:
        body = tag_and_body(definition)[1]
        return self._members(body.inner if body else ())

    def _members(self, body: Tokens) -> Iterator[Member]:
        for tokens in split_commas([t for t in body if t not in ANNOTATIONS], ";"):
            if not tokens or tokens[0] in ("static_assert", "_Static_assert"):
                continue
            specifiers, declarators = syntax.split_declarators(tokens)
            if not syntax.STORAGE.isdisjoint(specifiers):
                raise Refusal(f"{quoted(show(tokens))} is not a member that C has")
            shared = syntax.own_attributes(specifiers)
            # The alignment of a member and that of its type count differently.
            apart = {id(token) for token in shared if token in _ALIGNING}
            specifiers = [token for token in specifiers if id(token) not in apart]
            for each in declarators or [[]]:
                declarator, width = split_at([t for t in each if t not in _ALIGNING], ":")
                name, ctype = self._scope.declare(specifiers, declarator)
                bits = self._scope.integer([t for t in width if t[0] != "@"]) if width else None
                if bits is not None and not (
                    ctype.is_integer and bool(name) <= bits <= 8 * NUMBERS[ctype.name][0]
                ):
                    raise Refusal(f"{quoted(show(tokens))} is not a bit-field")
                is_anonymous = "{}" in specifiers and ctype.kind == "unsupported" and ctype.inner
                if not (name or width or is_anonymous):
                    raise Refusal(f"{quoted(show(tokens))} declares no member")
                yield Member(ctype, [*shared, *syntax.own_attributes(each)], bits, str(name or ""))

    def _asked(self, tokens: Tokens) -> int:
        """The strictest alignment that the attributes among `tokens` ask for."""
        asked = [1]
        for token in (each for each in tokens if each in _ALIGNING):
            if token.inner and self._scope.is_type(token.inner[0]):
                asked.append(self.of(self._scope.type_name(token.inner)).alignment)
            else:
                asked.append(self._scope.alignment(token))
        return max(asked)


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
