"""C tokens, with each bracketed group folded into one token."""

import re
from collections.abc import Iterator, Sequence

from .._errors import DeclarationError
from . import annotations

MAX_NESTING = 32

COMMENT = r"/\*(?s:.*?)(?:\*/|\Z)|//[^\n]*"
# Closing quotes are optional, so that an unclosed one is never searched for twice.
STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
CHARACTER = r"'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"
# For a search that passes over words and numbers: a literal from its quote, or a digit separator.
QUOTED = (
    r'"(?<=R")(?P<raw>[^\s()\\"]{0,16})\((?s:.*?)(?:\)(?P=raw)"|\Z)'
    rf"|{STRING}|'(?<=[0-9a-fA-F]')[0-9a-fA-F](?!')|{CHARACTER}"
)
TOKEN = re.compile(
    rf"(?P<space>\s+|{COMMENT})"
    r"|(?P<directive>#[^\n]*)"
    r'|(?:u8|[uUL])?R"(?P<raw>[^\s()\\"]{0,16})\((?s:.*?)(?:\)(?P=raw)"|\Z)'
    rf"|(?:u8|[uUL])?(?:{STRING}|{CHARACTER})"
    r"|\.?[0-9](?:[eEpP][+-]|'?\w|\.)*"
    r"|(?P<word>(?:[\w$]|\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5})+)"
    r"|\.\.\.|<<|>>|[<>=!]=|&&|\|\||::|\+\+|--|."
)
_MARKER = re.compile(r'#\s*(?:line\s+)?([0-9]{1,10})(?:\s+"((?:[^"\\]|\\.)*)")?')
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|x[0-9a-fA-F]+|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_ESCAPED = dict(zip(b"abefnrtv\\'\"?", b"\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

_NOISE = {"__extension__", "_Nonnull", "_Nullable", "_Null_unspecified", "__cdecl"}
_NOISE |= {"__grid_constant__", "__noinline__"}
_CALLED_NOISE = {"__declspec", "_Pragma", "__launch_bounds__", "__maxnreg__", "__cluster_dims__"}
_MEANINGFUL = {
    *("aligned", "packed", "mode", "vector_size", "ext_vector_type"),
    *("ms_struct", "scalar_storage_order", "ms_abi", "global", "nonnull"),
}


class Refusal(Exception):
    """A reason, raised where the file, the function and the parameter are not known."""


class Token(str):
    """A token that knows its place.

    A group is one token, "()", "[]" or "{}", and holds its content in `inner`. So do annotations
    with an argument, and the attributes that change a type, which are spelled "@aligned".
    """

    __slots__ = ("called", "file", "inner", "line")
    called: bool  # an annotation that parentheses follow, empty or not
    file: str
    line: int
    inner: Sequence["Token"]

    @property
    def is_word(self) -> bool:
        return self.isidentifier() or ("$" in self and self.replace("$", "_").isidentifier())


Tokens = Sequence[Token]


def make_token(text: str, file: str, line: int, inner: Tokens = ()) -> Token:
    token = Token(text)
    token.file, token.line, token.inner, token.called = file, line, inner, False
    return token


def error_at(file: str, line: int, message: str) -> DeclarationError:
    return DeclarationError(f"{file}:{line}: {message}")


def quoted(text: str) -> str:
    return repr(text[:60] + "..." if len(text) > 60 else str(text))


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace")


def unescape(text: str) -> bytes:
    """The bytes that the inside of a C string stands for."""

    def replace(match: re.Match[bytes]) -> bytes:
        body = match[1]
        try:
            if body[0] in b"uU":
                return chr(int(body[1:], 16)).encode()
            if body[0] in b"x":
                return bytes([int(body[1:], 16)])
            return bytes([int(body, 8) if body.isdigit() else _ESCAPED[body[0]]])
        except (ValueError, KeyError, OverflowError):
            raise Refusal(f"{quoted(text)} has an invalid escape sequence") from None

    return _ESCAPE.sub(replace, to_bytes(text))


def read_marker(directive: str, file: str) -> tuple[str, int] | None:
    """The place of the line that follows a line marker. None for other directives."""
    match = _MARKER.match(directive)
    if not match:
        return None
    if match[2] is not None:
        try:
            file = unescape(match[2]).decode("utf-8", "surrogateescape")
        except Refusal:
            file = match[2]
    return file.partition("\0")[0], int(match[1])  # as compilers end a name


def tokenize(text: str, file: str, line: int) -> list[Token]:
    """Splits text into a tree of tokens, without the decoration that changes no type."""
    stack: list[tuple[Token, list[Token]]] = []
    tokens: list[Token] = []
    for match in TOKEN.finditer(text):
        word, kind = match[0], match.lastgroup
        if kind == "space":
            line += word.count("\n")
        elif kind == "directive":
            if place := read_marker(word, file):
                file, line = place[0], place[1] - 1
        elif word in _CLOSERS:
            if len(stack) == MAX_NESTING:
                raise Refusal(f"brackets nest more than {MAX_NESTING} deep")
            stack.append((make_token(word + _CLOSERS[word], file, line), tokens))
            tokens = []
        elif word in (")", "]", "}"):
            if not stack or stack[-1][0][1] != word:
                raise Refusal(f"'{word}' closes nothing")
            group, outer = stack.pop()
            group.inner, tokens = tokens, outer
            _append_group(tokens, group)
        elif word not in _NOISE:
            if kind == "word" and "\\" in word:
                word = unescape(word).decode()
            tokens.append(make_token(word, file, line))
            line += word.count("\n") if kind == "raw" else 0
    if stack:
        raise Refusal(f"'{stack[-1][0][0]}' is never closed")
    return tokens


def _append_group(tokens: list[Token], group: Token) -> None:
    before = tokens[-1] if tokens and group == "()" else ""
    doubled = len(group.inner) == 1 and group.inner[0] == group
    if before in ("__attribute__", "__attribute") and doubled:
        tokens[-1:] = _attributes(group.inner[0].inner)
    elif group == "[]" and doubled:
        tokens.extend(_attributes(group.inner[0].inner))
    elif before in ("__asm__", "__asm", "asm"):
        tokens[-1] = make_token("@asm", group.file, group.line, group.inner)
    elif before in ("_Alignas", "alignas"):
        tokens[-1] = make_token("@alignas", group.file, group.line, group.inner)
    elif before in _CALLED_NOISE:
        tokens.pop()
    elif before in annotations.CALLED and not tokens[-1].called:
        tokens[-1].inner, tokens[-1].called = group.inner, True
    else:
        tokens.append(group)


def _attributes(tokens: Tokens) -> Iterator[Token]:
    for attribute in split_commas(tokens):
        for i, token in enumerate(attribute):
            if token.strip("_") in _MEANINGFUL:
                inner = attribute[i + 1].inner if i + 1 < len(attribute) else ()
                yield make_token("@" + token.strip("_"), token.file, token.line, inner)


def split_commas(tokens: Tokens, separator: str = ",") -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def split_at(tokens: Tokens, word: str) -> tuple[Tokens, Tokens]:
    """What comes before the first `word`, and what after."""
    index = next((i for i, token in enumerate(tokens) if token == word), len(tokens))
    return tokens[:index], tokens[index + 1 :]


def walk(tokens: Tokens) -> Iterator[Token]:
    """Each token and all that it holds, attributes too."""
    for token in tokens:
        yield token
        yield from walk(token.inner)


def flatten(tokens: Tokens) -> Iterator[str]:
    for token in tokens:
        if token in ("()", "[]", "{}"):
            yield token[0]
            yield from flatten(token.inner)
            yield token[1]
        elif token in annotations.CALLED:
            yield from (str(token), "(", *flatten(token.inner), ")")
        elif token[0] != "@":
            yield str(token)


def show(tokens: Tokens) -> str:
    """The tokens as people write them."""
    text: list[str] = []
    last = "("
    for word in flatten(tokens):
        called = word == "(" and (last == ")" or last.isidentifier())
        tight = last in ("(", "[", "*", "~", "!") or word in (")", "[", "]", ",") or called
        sign = last == "-" and len(text) > 1 and text[-2] == "("
        text.append(word if tight or sign else " " + word)
        last = word
    return "".join(text)
