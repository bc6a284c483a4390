"""Function declarations: their types, parameters and annotations."""

from collections.abc import Iterator
from typing import NamedTuple

from . import declarators as syntax
from .annotations import DEFAULT, MEMBER, OF_FUNCTIONS, OF_PARAMETERS
from .constants import read_literal
from .scanner import Statement, clean_doc
from .scope import Scope
from .tokens import (
    Refusal,
    Token,
    Tokens,
    error_at,
    flatten,
    make_token,
    quoted,
    show,
    split_at,
    split_commas,
)
from .types import MS_ABI, NUMBERS, CType, derive

MAX_PARAMETERS = 127
MAX_SPECIFIERS = 64


class Promises(NamedTuple):
    """What a declaration lets the compiler assume of a pointer, unchecked."""

    not_null: bool = False
    restrict: bool = False
    alignment: int = 0  # from an aligned typedef, if that is stricter than the element's

    def __or__(self, other: "Promises") -> "Promises":
        return Promises(
            self.not_null or other.not_null,
            self.restrict or other.restrict,
            max(self.alignment, other.alignment),
        )


class Parameter(NamedTuple):
    name: Token | None
    first: Token
    type: CType  # a pointer, where the source has an array or a function
    annotations: dict[str, Token]
    axes: tuple[Tokens, ...]  # the lengths, from the outermost; that of a pointer is empty
    bracketed: bool
    promises: Promises
    shaped: bool = False  # an annotation has replaced its axes
    default: Token | None = None  # C++'s `= value`, as the annotation that it would be
    member: Token | None = None  # its MEMBER token

    @property
    def has_shape(self) -> bool:
        return self.type.kind == "pointer" and (self.shaped or any(self.axes) or len(self.axes) > 1)

    @property
    def element(self) -> CType:
        """What the pointer leads to, through every axis."""
        return self.type.below.element


class Function(NamedTuple):
    name: Token
    symbol: str
    text: str
    doc: str
    returns: CType
    parameters: tuple[Parameter, ...]
    variadic: bool  # `...` follows them
    annotations: dict[str, Token]
    static: bool
    inline: bool
    defined: bool
    is_kernel: bool = False  # it is __global__


class error_location:
    """Turns a refusal into an error that has a place. Each parameter enters several, and
    `contextmanager` would make that a tenth of the time that a header takes."""

    __slots__ = ("_subject", "_where")

    def __init__(self, where: Token, subject: str | tuple[str, Token | None, int]) -> None:
        """`subject` is the start of the message, or a parameter's function, name and index."""
        self._where, self._subject = where, subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, (Refusal, RecursionError)):
            subject = self._subject if isinstance(self._subject, str) else _describe(*self._subject)
            why = error if isinstance(error, Refusal) else "it is nested too deeply"
            raise error_at(self._where.file, self._where.line, f"{subject}{why}") from None


def _describe(function: str, name: Token | None, index: int) -> str:
    return f"{function}(): parameter {quoted(name) if name else index + 1}: "


def parameter_location(function: Function, index: int) -> error_location:
    parameter = function.parameters[index]
    return error_location(parameter.name or parameter.first, (function.name, parameter.name, index))


def called_names(tokens: Tokens) -> Iterator[Token]:
    """The names that a statement declares as global functions, found without knowing any type."""
    if tokens[:1] == ["using"] and tokens[-2:-1] == ["::"]:
        yield tokens[-1]
    if "typedef" in tokens:
        return
    for i, token in enumerate(tokens[:-1]):
        if token == ":" or (token == "=" and tokens[0] != "template"):
            return
        if tokens[i + 1] == "()" and (i == 0 or tokens[i - 1] != "::"):
            name = token.inner[0] if token == "()" and len(token.inner) == 1 else token
            if syntax.is_name(name):
                yield name


def symbol_in(tokens: Tokens, name: str) -> str:
    """That of a declaration: its asm label, or else its name."""
    for token in tokens:
        if token == "@asm" and token.inner:
            label = read_literal(token.inner)
            if label.type != "string" or b"\0" in label.value:
                raise Refusal("an asm label must be a string, with no NUL")
            return str(label.value.decode("utf-8", "surrogateescape"))
    return str(name)


def read_functions(
    statement: Statement, tokens: Tokens, scope: Scope, *, exported: bool
) -> Iterator[Function]:
    """An `exported` statement must declare nothing but functions."""
    specifiers, declarators = syntax.split_declarators(tokens)
    if "typedef" in specifiers or not declarators:
        if exported:
            raise error_at(statement.file, statement.line, "only a function can be exported")
        if scope.declared and syntax.KEYWORDS.isdisjoint(specifiers):
            message = f"{quoted(show(tokens))} is not a declaration"
            raise error_at(statement.file, statement.line, message)
        return
    # A condition is no word of the type, and those have a limit of their own, well below this.
    if len(specifiers) - min(specifiers.count("DLC_REQUIRE"), 1024) > MAX_SPECIFIERS:
        message = f"a type is spelled with more than {MAX_SPECIFIERS} words"
        raise error_at(statement.file, statement.line, message)
    for each in declarators:
        if "=" in each and "auto" in specifiers and not exported:
            continue
        declarator = split_at(each, "=")[0]
        guess = next(called_names(declarator), None) or syntax.declared_name(declarator)
        if not exported and "()" not in declarator and "extern" in specifiers:
            continue
        with error_location(guess or tokens[0], f"{guess}(): " if guess else ""):
            annotations, clean = syntax.take_annotations([*specifiers, *declarator], OF_FUNCTIONS)
            name, ctype = scope.declaration(clean)
            if not name:
                raise Refusal(f"{quoted(show(clean))} needs a return type and a name")
            if ctype.name == MS_ABI:
                raise Refusal(MS_ABI)
            if ctype.kind != "function":
                if exported:
                    raise Refusal("only a function can be exported")
                continue
            symbol = symbol_in(clean, name)
            parameters = read_parameters(name, ctype.inner, scope)
            for attribute in (token for token in clean if token == "@nonnull"):
                parameters = _not_null(parameters, attribute, scope)
        shown = [t for t in clean if t not in syntax.STORAGE]
        yield Function(
            name=name,
            symbol=symbol,
            text=show(shown),
            doc=clean_doc(statement.doc),
            returns=ctype.below,
            parameters=parameters,
            variadic=ctype.is_variadic,
            annotations=annotations,
            static="static" in specifiers,
            inline=not syntax.INLINE.isdisjoint(specifiers),
            defined=statement.has_body,
            is_kernel="@global" in clean,
        )


def _not_null(
    parameters: tuple[Parameter, ...], attribute: Token, scope: Scope
) -> tuple[Parameter, ...]:
    """Without arguments, the attribute covers every pointer."""
    listed = [scope.integer(part) for part in split_commas(attribute.inner) if part]
    return tuple(
        each._replace(promises=each.promises | Promises(not_null=not listed or i in listed))
        for i, each in enumerate(parameters, 1)
    )


def _promises(ctype: CType, tokens: Tokens) -> Promises:
    alignment, element = ctype.align or 0, ctype
    while element.target:
        element = element.target
        alignment = max(alignment, element.align or 0)
    is_stricter = element.kind == "number" and alignment > NUMBERS[element.name][0]
    return Promises(ctype.static or "@nonnull" in tokens, ctype.restrict, alignment * is_stricter)


def _refuse_hidden(tokens: Tokens, hiding: set[Token]) -> None:
    """A type's name is read as such, though these parameters have taken it over."""
    for before, token in zip(("", *tokens), tokens, strict=False):
        if before == "sizeof" or before in syntax.TYPEOF:
            for word in filter(hiding.__contains__, flatten([token])):
                raise Refusal(
                    f"{before} sees the parameter {quoted(word)}, which hides a type or "
                    "enumerator; rename it"
                )
        _refuse_hidden(token.inner, hiding)


def _is_plain(part: Tokens) -> bool:
    """Whether its words alone say what it is, wherever it stands."""
    return all(token == "*" or (token.is_word and not token.startswith("DLC_")) for token in part)


def read_parameters(function: Token, tokens: Tokens, scope: Scope) -> tuple[Parameter, ...]:
    parts = split_commas(tokens) if tokens else []
    if len(parts) > MAX_PARAMETERS:
        raise Refusal(f"it has {len(parts)} parameters, and the limit is {MAX_PARAMETERS}")
    parameters = []
    hiding: set[Token] = set()
    earlier: dict[str, CType] = {}
    known: dict[tuple[Token, ...], Parameter] | None = scope.plain_parameters
    for index, part in enumerate(parts):
        if not part:
            raise Refusal(f"parameter {index + 1} is empty")
        if part == ["..."] and index == len(parts) - 1:
            break
        if known and (same := known.get(tuple(part))):
            name = same.name and part[part.index(same.name)]
            parameters.append(Parameter(name, part[0], same.type, {}, *same[4:]))
            earlier[name or ""] = same.type
            continue
        guess = syntax.declared_name(syntax.split_specifiers(part)[1])
        with error_location(part[0], (function, guess, index)):
            annotations, clean = syntax.take_annotations(part, OF_PARAMETERS)
            default = None
            if "=" in clean and (scope.declared or scope.cplusplus):
                before, value = split_at(clean, "=")
                clean, default = (
                    list(before),
                    make_token(DEFAULT, part[0].file, part[0].line, value),
                )
            if hiding:
                _refuse_hidden(part, hiding)
            with scope.within(earlier):
                name, ctype = scope.declaration(clean)
        if name and scope.defines(name):
            hiding.add(name)
        if ctype.kind == "void" and len(parts) == 1 and not name and not annotations:
            break
        bracketed = ctype.kind == "array"
        axes = []
        if bracketed or ctype.kind == "pointer":
            axes, below = [ctype.inner], ctype.below
            while below.kind == "array":
                axes.append(below.inner)
                below = below.below
            ctype = ctype._replace(kind="pointer", inner=(), align=ctype.align if bracketed else 0)
        elif ctype.kind == "function":
            ctype, axes = derive("pointer", ctype), [()]
        if name:
            earlier[name] = ctype._replace(static=False)
        promises = _promises(ctype, clean)
        parameter = Parameter(name, part[0], ctype, annotations, tuple(axes), bracketed, promises)
        member = part[0] if part[0] == MEMBER else None
        parameters.append(parameter._replace(default=default, member=member))
        if known is not None and ctype.kind != "void" and name not in hiding and _is_plain(part):
            known[tuple(part)] = parameters[-1]
    return tuple(parameters)
