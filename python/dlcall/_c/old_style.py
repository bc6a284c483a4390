"""K&R definitions, whose types no compiler compares with a prototype's."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from .declarators import declared_name, is_name, split_declarators
from .functions import MAX_PARAMETERS
from .scanner import Statement
from .tokens import Token, Tokens, show, split_commas

_PROMOTED = {"float": "double", "char": "int", "short": "int", "_Bool": "int"}


def restated(statements: Iterable[Statement]) -> Iterator[Statement]:
    """The scanner cuts such a definition at each semicolon. This gives it whole, as in ISO C."""
    pending: deque[Statement] = deque()
    for statement in statements:
        pending.append(statement)
        if statement.has_body:
            yield from pending if statement.text else _joined([*pending])
            pending.clear()
        elif len(pending) > MAX_PARAMETERS:
            yield pending.popleft()
    yield from pending


def _joined(statements: Sequence[Statement]) -> Sequence[Statement]:
    """The last is a body alone."""
    declarations: list[Tokens] = []
    for start in reversed(range(len(statements) - 1)):
        tokens = statements[start].readable_tokens()
        for i, group in enumerate(tokens[1:-1], 1):
            names = _names(group)
            if names and is_name(tokens[i - 1]) and tokens[i + 1].is_word:
                parameters = _parameters(names, [tokens[i + 1 :], *declarations])
                text = f"{show(tokens[:i])}({parameters})"
                whole = text + statements[-1].whole
                definition = statements[start]._replace(
                    text=text, has_body=True, whole=whole, old_style=parameters
                )
                return [*statements[:start], definition]
        declarations.append(tokens)
    return statements


def _names(group: Token) -> list[Token]:
    parts = split_commas(group.inner) if group == "()" else []
    is_list = all(len(part) == 1 and is_name(part[0]) for part in parts)
    return [part[0] for part in parts] if is_list else []


def _parameters(names: Sequence[Token], declarations: Sequence[Tokens]) -> str:
    """As the caller passes them, so with the default promotions."""
    written = {}
    for specifiers, declarators in map(split_declarators, declarations):
        promoted = next((_PROMOTED[each] for each in specifiers if each in _PROMOTED), None)
        for declarator in declarators:
            start = promoted if promoted and len(declarator) == 1 else show(specifiers)
            written[declared_name(declarator)] = f"{start} {show(declarator)}"
    return ", ".join(written.get(name, f"int {name}") for name in names)
