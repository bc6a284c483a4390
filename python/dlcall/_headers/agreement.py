"""A declaration in `declare=` against the header's.

It may say more than the header does, such as what a `void *` points to, but nothing else.
"""

import math
from collections.abc import Sequence

from .._c.functions import Function, Parameter, error_location, read_parameters
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, Tokens, make_token, quoted
from .._c.types import NUMBERS, CType
from .._prototypes.spelling import spell
from .unit import Declaration
from .variadic import as_use

_MAX_CALLBACK_NESTING = 4
_PARTS = {"complex64": "float32", "complex128": "float64"}


def _is_byte(ctype: CType) -> bool:
    return ctype.kind == "number" and ctype.name in ("int8", "uint8")


class Agreement:
    """`ours` has the types as `declare=` restates them, and `theirs` as the header has them."""

    def __init__(self, ours: Scope, theirs: Scope) -> None:
        self._ours, self._theirs = ours, theirs

    def types(self, ours: CType, theirs: CType, depth: int = 0) -> bool:
        if ours.kind != theirs.kind:
            return False
        if ours.kind == "pointer":
            return self._targets(ours.below.element, theirs.below.element, depth)
        if ours.kind == "array":
            lengths = [
                scope.integer(each.inner)
                for scope, each in ((self._ours, ours), (self._theirs, theirs))
                if each.inner
            ]
            return len(set(lengths)) < 2 and self.types(ours.below, theirs.below, depth)
        if ours.kind == "function":
            return depth == _MAX_CALLBACK_NESTING or self._callbacks(ours, theirs, depth + 1)
        if ours.is_integer and theirs.is_integer and (ours.enum or theirs.enum):
            return NUMBERS[ours.name][0] == NUMBERS[theirs.name][0]
        return ours.name == theirs.name

    def _targets(self, ours: CType, theirs: CType, depth: int) -> bool:
        if "void" in (ours.kind, theirs.kind):
            return True
        if _is_byte(ours):
            return _is_byte(theirs) or theirs.kind == "struct"
        if theirs.kind == "pointer" and ours.kind == "number":
            return ours.name == "uint64"  # a list of addresses
        if ours.kind == "number" and ours.name in _PARTS and _PARTS[ours.name] == theirs.name:
            return True  # FFTW's complex numbers are pairs
        return _PARTS.get(theirs.name) == ours.name or self.types(ours, theirs, depth)

    def _callbacks(self, ours: CType, theirs: CType, depth: int) -> bool:
        if not theirs.inner:  # `()` says nothing of the parameters
            return self.types(ours.below, theirs.below, depth)
        name = make_token("callback", "", 0)
        mine = read_parameters(name, ours.inner, self._ours)
        other = read_parameters(name, theirs.inner, self._theirs)
        return (
            (len(mine), ours.is_variadic) == (len(other), theirs.is_variadic)
            and self.types(ours.below, theirs.below, depth)
            and all(self.types(a.type, b.type, depth) for a, b in zip(mine, other, strict=True))
        )

    def require(self, what: str, ours: CType, theirs: CType, place: str) -> None:
        if not self.types(ours, theirs):
            raise Refusal(
                f"{what} is `{spell(ours, self._ours)}` here, and `{spell(theirs, self._theirs)}` "
                f"at {place}"
            )

    def restated(self, name: Token, spelled: Tokens) -> None:
        """A typedef or a struct that both define."""
        symbols = self._theirs.symbols
        source = symbols.struct(name) if spelled[1:] else symbols.typedefs[name][1]
        with error_location(name, ""):
            ours, theirs = self._ours.type_name(spelled), self._theirs.type_name(spelled)
            if ours.kind == "struct" and self._theirs.definition(theirs):
                source = self._theirs.definition(theirs)
            place = f"{source[0].file}:{source[0].line}"
            if ours.kind == theirs.kind == "struct" and ours.name != theirs.name:
                raise Refusal(f"{name} is `{theirs.canonical}` at {place}; give it that name too")
            # Each function that has it other than behind a pointer is then refused.
            if self._is_refined(ours, theirs):
                return
            self.require(name, ours, theirs, place)
            if ours.kind == "struct" and self._theirs.definition(theirs):
                self._members(name, ours, theirs, place)

    def _is_refined(self, ours: CType, theirs: CType) -> bool:
        """`void` as a handle, bytes as other bytes, or a pair of reals as a complex number."""
        if theirs.kind == "void":
            return ours.kind == "struct" and not self._ours.definition(ours)
        if theirs.kind == "array" and list(theirs.inner) == ["2"]:
            return ours.kind == "number" and _PARTS.get(ours.name) == theirs.below.name
        return _is_byte(ours) and _is_byte(theirs)

    def _members(self, name: str, ours: CType, theirs: CType, place: str) -> None:
        mine = self._ours.layouts.placed(self._ours.definition(ours))
        other = self._theirs.layouts.placed(self._theirs.definition(theirs))
        if [each.member.name for each in mine] != [each.member.name for each in other]:
            raise Refusal(f"{name} has other members here than at {place}; list them all, in order")
        for (a, *_), (b, *_) in zip(mine, other, strict=True):
            self.require(f"{quoted(a.name)} of {name}", a.type, b.type, place)
            if a.type.kind == "unsupported" and a.type.inner:  # a struct with no name
                self._members(name, a.type, b.type, place)
        shapes = [[(e.start, e.size, e.member.width) for e in each] for each in (mine, other)]
        is_alike = self._ours.layouts.of(ours) == self._theirs.layouts.of(theirs)
        if shapes[0] != shapes[1] or not is_alike:
            raise Refusal(f"{name} has another layout here than at {place}")

    def variable(self, name: Token, ours: Declaration, theirs: Declaration) -> None:
        place = f"{theirs.file}:{theirs.statement.line}"
        with error_location(name, ""):
            mine = self._ours.declaration(ours.only(name))[1]
            self.require(name, mine, self._theirs.declaration(theirs.only(name))[1], place)

    def _check_room(self, what: str, ours: Parameter, theirs: Parameter, place: str) -> None:
        """The header's brackets may promise the function more memory than ours would give it."""
        is_one = "DLC_OUT" in ours.annotations or "DLC_SCALAR" in ours.annotations
        if not theirs.has_shape or not (all(ours.axes) if ours.has_shape else is_one):
            return
        given, needed = _fixed_size(ours, self._ours), _fixed_size(theirs, self._theirs)
        if given and needed and given < needed:
            raise Refusal(
                f"{what} has {given} bytes here, and {needed} at {place}; give it that shape"
            )

    def function(self, ours: Function, theirs: Function) -> Function:
        """`ours`, with what the header adds: its symbol, its comment and its promises."""
        place = f"{theirs.name.file}:{theirs.name.line}"
        count = len(theirs.parameters)
        is_open = theirs.variadic or f"{theirs.name}()" in theirs.text  # as before prototypes
        with error_location(ours.name, f"{ours.name}(): "):
            if len(ours.parameters) < count or (ours.parameters[count:] and not is_open):
                raise Refusal(
                    f"it has {len(ours.parameters)} parameters here, and {count} at {place}"
                )
            if ours.symbol not in (ours.name, theirs.symbol):
                raise Refusal(f"its symbol is {quoted(theirs.symbol)} at {place}")
            self.require("the return type", ours.returns, theirs.returns, place)
            pairs = list(zip(ours.parameters, theirs.parameters, strict=False))
            for index, (mine, other) in enumerate(pairs):
                what = f"parameter {quoted(mine.name) if mine.name else index + 1}"
                self.require(what, mine.type, other.type, place)
                _check_const(what, mine, other, place)
                self._check_room(what, mine, other, place)
            _check_order(pairs, place)
        if is_open and not ours.variadic:
            ours = as_use(ours, count)
        promised = (a._replace(promises=a.promises | b.promises) for a, b in pairs)
        return ours._replace(
            symbol=theirs.symbol,
            doc=ours.doc or theirs.doc,
            parameters=(*promised, *ours.parameters[count:]),
        )


def _fixed_size(parameter: Parameter, scope: Scope) -> int:
    """In bytes, with an open axis as one. 0 if that depends on the call."""
    element = parameter.element
    try:
        size = 1 if element.kind == "void" else scope.layouts.of(element).size
        return size * math.prod(scope.integer(axis) for axis in parameter.axes if axis)
    except Refusal:
        return 0


def _check_const(what: str, ours: Parameter, theirs: Parameter, place: str) -> None:
    if ours.type.kind == "pointer" and ours.element.const and not theirs.element.const:
        raise Refusal(
            f"{what} is const here, but not at {place}; if the function only reads it, write "
            "DLC_IN in place of const"
        )


def _check_order(pairs: Sequence[tuple[Parameter, Parameter]], place: str) -> None:
    """Names may differ, but the header's own in another order are a mistake."""
    renamed = {a.name: b.name for a, b in pairs if a.name and b.name and a.name != b.name}
    for ours, theirs in renamed.items():
        if renamed.get(theirs) == ours:
            raise Refusal(f"{quoted(ours)} and {quoted(theirs)} are the other way round at {place}")
