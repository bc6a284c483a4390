"""The structs of a catalogue, its variables, and the types that `declare=` restates."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from .._c import declarators as syntax
from .._c.functions import Function
from .._c.scope import Scope
from .._c.symbols import Symbols
from .._c.tokens import Refusal, Token, Tokens, make_token
from .._prototypes import Prototype
from .._prototypes.binding import bind
from .._prototypes.model import Record
from .._prototypes.record_table import record_text, records_text
from .._prototypes.records import records_of
from .unit import Declaration


class Variable(NamedTuple):
    """It is the one field of a struct that lies at its address."""

    symbol: str
    struct: str
    field: str
    text: bytes  # the struct's records
    size: int
    is_exact: bool  # its length is the symbol's, so it must have that very size
    is_const: bool


class Records:
    """They go to the runtime once, and not with each function."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._reached: dict[str, Record] = {}

    def _note(self, records: Iterable[Record]) -> None:
        self._reached.update((each.name, each) for each in records)

    def bind(self, function: Function) -> Prototype:
        """Its records stay here."""
        prototype = bind(function, self._scope, self._reached)
        self._note(prototype.records)
        return prototype._replace(records=())

    def text(self, files: Container[str]) -> bytes:
        self._note(records_of(self._scope).defined(files.__contains__))
        return records_text(self._reached.values()).encode("ascii")

    def variable(
        self,
        name: Token,
        symbol: str,
        declarations: Sequence[Declaration],
        size_of: Callable[[str], int],
    ) -> Variable:
        """The last declaration gives its type, and any may make it const."""
        scope = self._scope
        tokens = [t for t in declarations[-1].only(name) if t not in syntax.STORAGE and t != "@asm"]
        ctype = scope.declaration(tokens)[1]
        is_exact = ctype.kind == "array" and not ctype.inner
        if is_exact:
            count = size_of(symbol) // max(scope.layouts.of(ctype.below).size, 1)
            if not count:
                raise Refusal("neither the header nor the library gives its length")
            tokens = _with_length(tokens, name, count)

        def token(text: str, inner: Tokens = ()) -> Token:
            return make_token(text, "", 0, inner)

        # No identifier of Python's has a $, so the struct is no attribute.
        spelled = [token("struct"), token(f"{name}$")]
        scope.symbols.add([*spelled, token("{}", [*tokens, token(";")])], 0)
        record, *reached = records_of(scope).reached_by([scope.type_name(spelled)], self._reached)
        if why := record.why or record.fields[0].why:
            raise Refusal(why)
        self._note(reached)
        record = record._replace(name=f"variable {name}")
        text = record_text(record).encode("ascii")
        field = record.fields[0]
        earlier = (scope.declaration(each.only(name))[1] for each in declarations[:-1])
        is_const = any(each.element.const for each in (ctype, *earlier))
        return Variable(symbol, record.name, field.name, text, field.size, is_exact, is_const)


def _with_length(tokens: Tokens, name: Token, count: int) -> list[Token]:
    """The brackets follow the name, which may stand in parentheses."""
    result: list[Token] = []
    for token in tokens:
        if token == "[]" and result[-1:] == [name]:
            token = make_token("[]", "", 0, [make_token(str(count), "", 0)])
        elif token == "()":
            token = make_token("()", "", 0, _with_length(token.inner, name, count))
        result.append(token)
    return result


def restate(declarations: Iterable[Declaration], scope: Scope) -> dict[Token, list[Token]]:
    """Adds them to a scope that has the header's. Gives the types that they define anew, each with
    the tokens that name it."""
    found: dict[Token, list[Token]] = {}
    symbols = scope.symbols
    for each in declarations:
        alone = Symbols()
        alone.add(each.tokens, 0)
        for name in (name for name in each.names if each.is_typedef):
            if symbols.forget_typedef(name):
                found[name] = [name]
        for tag in alone.tags.values():
            if alone.struct(tag[1]) and symbols.struct(tag[1]):
                found[tag[1]] = list(tag)
        symbols.add(each.tokens, each.statement.packing)
    return found
