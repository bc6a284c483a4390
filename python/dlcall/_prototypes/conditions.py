"""DLC_REQUIRE: what a function needs of its sizes, strides and integers."""

import re
from collections.abc import Iterator

from .._c.annotations import OF_LAUNCHES
from .._c.functions import Function
from .._c.tokens import Refusal, Token, Tokens, flatten, make_token, show, split_commas
from .dimensions import Sizes, renamed
from .model import Condition, Prototype

MAX_CONDITIONS = 64


def stated(function: Function) -> Iterator[Token]:
    return (token for token in function.annotations.values() if token == "DLC_REQUIRE")


def over_parameters(function: Function) -> Iterator[Token]:
    """The annotations of the function itself that name its parameters."""
    return (each for each in function.annotations.values() if each in ("DLC_REQUIRE", *OF_LAUNCHES))


def text_of(annotation: Token) -> str:
    """`show` takes each star for a pointer's."""
    text = re.sub(r"(?<=[\w)] \*)(?=[^\s)*])", " ", show(annotation.inner))
    return re.sub(r"(?<=[-+*/%<>=&|^?:,] -) ", "", text)


def tokens_of(annotation: Token) -> Tokens:
    """Without the message in `test && "message"`, as assertions are often written."""
    tokens = annotation.inner
    if not tokens or len(split_commas(tokens)) > 1:
        raise Refusal("DLC_REQUIRE takes one condition, as in DLC_REQUIRE(n % 4 == 0)")
    return tokens[:-2] if tokens[-2:-1] == ["&&"] and tokens[-1].endswith('"') else tokens


def bind_conditions(function: Function, sizes: Sizes) -> tuple[Condition, ...]:
    found: dict[str, Condition] = {}
    for annotation in stated(function):
        tokens, text = tokens_of(annotation), text_of(annotation)
        try:
            term = sizes.condition(tokens)
            if term.value == 0:
                raise Refusal("it is never true, so every call would be refused")
        except Refusal as refusal:
            raise Refusal(f"DLC_REQUIRE({text}): {refusal}") from None
        if term.value is None:
            found.setdefault(term.text, Condition(term.text, text))
    if len(found) > MAX_CONDITIONS:
        raise Refusal(f"it has more than {MAX_CONDITIONS} DLC_REQUIRE conditions")
    return tuple(found.values())


def in_names_of(main: Function, other: Function) -> dict[str, Token] | None:
    """Another declaration's conditions and launch. None if `main` lacks a name in them."""
    pairs = zip(other.parameters, main.parameters, strict=False)
    names = {str(theirs.name): ours.name for theirs, ours in pairs if theirs.name}
    taken = {str(each.name) for each in main.parameters if each.name} - names.keys()

    def in_ours(token: Token) -> Token:
        new = make_token(names.get(token) or token, token.file, token.line)
        new.inner, new.called = [*map(in_ours, token.inner)], token.called
        return new

    used = {word for token in over_parameters(other) for word in flatten(token.inner)}
    if used & taken or not all(names[word] for word in used & names.keys()):
        return None
    return {
        str(token) if token in OF_LAUNCHES else f"{token}({show(token.inner)})": token
        for token in map(in_ours, over_parameters(other))
    }


def united(main: Prototype, other: Prototype) -> tuple[Condition, ...]:
    """Those of two files' declarations of one function, in the names of `main`."""
    pairs = zip(other.parameters + other.sizes, main.parameters + main.sizes, strict=False)
    names = {theirs.name: ours.name for theirs, ours in pairs}
    added = [
        Condition(renamed(test, names), renamed(text, names)) for test, text in other.conditions
    ]
    known = {each.test for each in main.conditions}
    return (*main.conditions, *(each for each in added if each.test not in known))
