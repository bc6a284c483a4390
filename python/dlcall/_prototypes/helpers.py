"""The functions that DLC_FREE and DLC_CHECK name, which dlcall calls for the user."""

from typing import NamedTuple

from .._c import annotations
from .._c.functions import read_parameters, symbol_in
from .._c.scope import Scope
from .._c.tokens import Refusal, Tokens, quoted, show
from .._c.types import CType
from .names import short


class Named(NamedTuple):
    identifier: str
    symbol: str
    # Both are None unless dlcall has seen its declaration.
    returns: CType | None = None
    takes: tuple[CType, ...] | None = None


def named(tokens: Tokens, scope: Scope, example: str) -> Named:
    if not tokens or not all(token == "::" or token.is_word for token in tokens):
        raise Refusal(f"{quoted(show(tokens))} is not a function's name, as in {example}")
    identifier = short("".join(tokens))
    variable = scope.symbols.variable(identifier)
    # C++ may have overloads of it, among which the compiler chooses.
    if variable is None or scope.cplusplus:
        return Named(identifier, identifier)
    specifiers, declarator = (
        [token for token in part if token not in annotations.ALL] for part in variable[:2]
    )
    name, ctype = scope.declare(specifiers, declarator)
    if name is None or ctype.kind != "function" or ctype.is_variadic:
        raise Refusal(f"{quoted(identifier)} is not a function with fixed parameters")
    symbol = symbol_in(declarator, identifier)
    takes = tuple(each.type for each in read_parameters(name, ctype.inner, scope))
    return Named(identifier, short(symbol), ctype.below, takes)
