"""C text about types: how a definition may spell them, and what binding assumed of them."""

from collections.abc import Sequence

from .._c.functions import Parameter, read_parameters
from .._c.scope import Scope
from .._c.tokens import Refusal, Tokens, make_token
from .._c.types import NUMBERS, CType, integer_range
from .._errors import DeclarationError
from .model import Assumption


def _length(tokens: Tokens, scope: Scope) -> str:
    try:
        return str(max(scope.integer(tokens), 1))
    except Refusal:
        return "1"  # any length is compatible with a variable one


def spell(ctype: CType, scope: Scope, declarator: str = "", shallow: bool = False) -> str:
    """The type, without the user's typedefs or its own outermost qualifiers.

    `shallow` leaves out the parameters of functions, whose nesting could grow without bound.
    """
    qualifiers = ("const " * ctype.const + "volatile " * ctype.volatile) if declarator else ""
    if ctype.kind == "pointer":
        declarator = f"*{qualifiers}{declarator}"
        nested = ctype.below.kind in ("array", "function")
        return spell(ctype.below, scope, f"({declarator})" if nested else declarator, shallow)
    if ctype.kind == "array":
        return spell(ctype.below, scope, f"{declarator}[{_length(ctype.inner, scope)}]", shallow)
    if ctype.kind == "function":
        parameters: tuple[Parameter, ...] = ()
        try:
            if not shallow:
                parameters = read_parameters(make_token("", "", 0), ctype.inner, scope)
        except (Refusal, DeclarationError):
            pass  # only a build compares this type, and it will report the difference
        listed = ", ".join(spell(each.type, scope, "", True) for each in parameters)
        listed += ", ..." * bool(listed and ctype.is_variadic)
        return spell(ctype.below, scope, f"{declarator}({listed or 'void'})", shallow)
    return f"{qualifiers}{ctype.canonical} {declarator}".rstrip()


def _alike(ctype: CType, text: bool) -> list[CType]:
    """The types that hold the same values in the same bits."""
    if not ctype.is_integer or ctype.name == "bool":
        return [ctype]
    names = [ctype.canonical, *NUMBERS[ctype.name][1]]
    if ctype.enum and ctype.name == "uint32":
        names.append("int")
    if ctype.is_char and text:
        names += ["signed char", "unsigned char"]
    return [ctype._replace(canonical=name) for name in names]


def spellings(
    ctype: CType, scope: Scope, rows: Sequence[Tokens] = (), *, returned: bool = False
) -> tuple[str, ...]:
    """The types that a definition may have where the declaration has this one.

    A pointer may lead to its elements, or to arrays of them with the lengths in `rows`.
    """
    if ctype.kind != "pointer":
        return tuple(dict.fromkeys(each.canonical for each in _alike(ctype, False)))
    lengths = "".join(f"[{_length(row, scope)}]" for row in rows)
    element = ctype.below.element
    if element.kind == "function":
        return (spell(ctype, scope),)
    # A definition may promise more than its declaration, never less.
    consts = dict.fromkeys((element.const, not returned))
    shapes = dict.fromkeys(("*", f"(*){lengths}" if lengths else "*"))
    found = (
        spell(each._replace(const=const), scope, shape)
        for shape in shapes
        for const in consts
        for each in _alike(element, True)
    )
    return tuple(dict.fromkeys(found))


def assumptions(scope: Scope) -> tuple[Assumption, ...]:
    """Takes what the scope has been asked since the last call."""
    found = []
    if scope.declared:
        # The compiler never sees these typedefs, so only plain char is in doubt.
        scope.used_types = {t.canonical: t for t in scope.used_types.values() if t.is_char}
    for written, ctype in scope.used_types.items():
        size = NUMBERS[ctype.name][0]
        tests = [f"sizeof({written}) == {size}"]
        if ctype.is_integer and ctype.name != "bool":
            signed = integer_range(ctype.name)[0] < 0
            integer = f"__underlying_type({written})" if ctype.enum and scope.cplusplus else written
            tests.append(f"({integer})-1 {'< 1' if signed else '> 0'}")
        if written != ctype.canonical:
            tests.append(f"__alignof__({written}) <= {max(size, ctype.align or 0)}")
        message = f"dlcall reads {written} as {ctype.name}, but a flag or attribute changes it"
        found.append(Assumption(" && ".join(tests), message + "; use a fixed-width type"))
    for name, value in scope.used_values.items():
        literal = f"{value}ULL" if value >= 2**63 else f"{value + 1}LL - 1" if value < 0 else value
        message = f"dlcall reads {name} as {value}"
        if scope.declared:
            message = f"declare= gives {name} the value {value}, and the source gives it another"
        test = f"{name} == {literal}"
        if scope.cplusplus or "::" in name:  # a scoped enum is no integer
            test = f"(long long){name} == (long long)({literal})"
        found.append(Assumption(test, message, name * scope.declared))
    for struct, size in scope.used_sizes.items():
        message = f"dlcall reads {struct} as {size} bytes, but a flag or attribute changes that"
        if scope.declared:
            message = f"declare= gives {struct} {size} bytes, and the source gives it another size"
        found.append(Assumption(f"sizeof({struct}) == {size}", message, struct * scope.declared))
    scope.used_sizes.clear()
    scope.used_types.clear()
    scope.used_values.clear()
    return tuple(found)
