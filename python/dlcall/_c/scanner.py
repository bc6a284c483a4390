"""Cuts a translation unit into its top-level statements, without reading function bodies."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._errors import DeclarationError
from . import annotations
from .tokens import (
    COMMENT,
    MAX_NESTING,
    QUOTED,
    Refusal,
    Token,
    error_at,
    flatten,
    read_marker,
    split_commas,
    tokenize,
)

# Every branch starts with a literal character, which lets `re` skip quickly to the next one.
_OPAQUE = rf"{COMMENT}|#[^\n]*|{QUOTED}"
_LANDMARK = re.compile(r";|\{|\}|" + _OPAQUE)
_LINKAGE = re.compile(r'extern\s*"(C|C\+\+)"\s*')
_NAMESPACE = re.compile(r"(?:inline\s+)?namespace\b")
_ANNOTATION = re.compile(r"\bDLC_\w+")
_NO_CODE = re.compile(_OPAQUE)
_WORD = re.compile(r"[\w$]+")
_TAG_WORD = re.compile(r"struct|union|enum|class")
_DIRECTIVE = re.compile(r"#\s*(?:include|define|undef|if|ifdef|ifndef|else|elif|endif)\b")
_PACK = re.compile(r"#\s*pragma\s+pack\b(.*)")
_PACK_ARGUMENTS = re.compile(r"\((?:(?P<pop>pop)|(?P<push>push,?)?(?P<value>1|2|4|8|16)?)\)")
_PACK_OPERATOR = re.compile(r'_Pragma\s*\(\s*"\s*pack')
_TRIVIA = re.compile(rf"{COMMENT}|#[^\n]*")


class CommentsInterfere(DeclarationError):
    """Keeping comments changed the preprocessor's work: scan again without SCAN_FLAGS."""


class Space(NamedTuple):
    """A namespace."""

    name: str  # empty if it has none
    is_inline: bool = False

    @property
    def is_transparent(self) -> bool:
        """Whether its names are those of the namespace around it too."""
        return self.is_inline or not self.name

    @property
    def opening(self) -> str:
        return f"{'inline ' * self.is_inline}namespace {self.name}"


class _Block(NamedTuple):
    """What holds inside the braces of a namespace or of `extern "C"`."""

    spaces: tuple[Space, ...] = ()
    space: str = ""
    c_linkage: bool = False


class Statement(NamedTuple):
    text: str  # without the body of a function
    file: str
    line: int
    has_body: bool
    doc: str  # the comment, as written
    whole: str = ""  # with the body, if it has one
    packing: int | None = 0  # from `#pragma pack`; None if that cannot be told
    spaces: tuple[Space, ...] = ()  # the namespaces around it
    space: str = ""  # the full name of those that are not transparent
    c_linkage: bool = False
    old_style: str = ""  # the parameters of a K&R definition, as a prototype would have them

    @property
    def is_anonymous(self) -> bool:
        return any(not each.name for each in self.spaces)

    def tokens(self) -> list[Token]:
        try:
            return tokenize(self.text, self.file, self.line)
        except Refusal as refusal:
            raise error_at(self.file, self.line, str(refusal)) from None

    def readable_tokens(self) -> list[Token]:
        """For statements that are the compiler's business: empty if they are beyond us."""
        try:
            return self.tokens()
        except DeclarationError:
            return []


class _Place:
    """The file and line of an offset that only moves forward."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file, self.line, self.offset = text, file, 1, 0

    def at(self, offset: int) -> tuple[str, int]:
        self.line += self.text.count("\n", self.offset, offset)
        self.offset = offset
        return self.file, self.line

    def follow(self, directive: re.Match[str]) -> None:
        if place := read_marker(directive[0], self.file):
            self.file, self.line, self.offset = place[0], place[1] - 1, directive.end()


class _Packing:
    """The strictest alignment that `#pragma pack` leaves a member: 0 for any, None if in doubt."""

    def __init__(self) -> None:
        self.value: int | None = 0
        self._stack: list[int | None] = []

    def follow(self, arguments: str) -> None:
        match = _PACK_ARGUMENTS.fullmatch("".join(_TRIVIA.sub("", arguments).split()))
        if not match:
            self.value, self._stack = None, [None] * (len(self._stack) + 1)
        elif match["pop"]:
            self.value = self._stack.pop() if self._stack else None
        else:
            self._stack += [self.value] * bool(match["push"])
            if match["value"] or not match["push"]:
                self.value = int(match["value"] or 0)


def split_statements(text: str, file: str, *, strict: bool = False) -> Iterator[Statement]:
    """With `strict`, refuses unbalanced braces, as no compiler will see the text."""
    place = _Place(text, file)
    start = segment = depth = parentheses = 0
    blocks = [_Block()]
    origin: tuple[str, int] | None = None  # None until the statement's first token
    comment, comment_end = "", ("", 0)
    head: str | None = None  # set inside a function's body
    packing, packed_at = _Packing(), -1
    has_operator = strict and bool(_PACK_OPERATOR.search(text))  # a compiler makes it a directive

    def finish(body: str, has_body: bool, whole: str = "") -> Statement:
        assert origin is not None
        doc = _doc_before(origin, comment, comment_end)
        is_settled = packed_at < start and not has_operator
        spaces, space, c_linkage = blocks[-1]
        if linkage := _LINKAGE.match(body):
            c_linkage = linkage[1] == "C"
        value = packing.value if is_settled else None
        return Statement(body, *origin, has_body, doc, whole, value, spaces, space, c_linkage)

    for match in _LANDMARK.finditer(text):
        at = match.start()
        mark = text[at]
        if origin is None:
            start = segment = at - len(text[start:at].lstrip())
            if start < at or mark not in "/#":
                origin = place.at(start)
            else:
                start = match.end()
                if text.startswith("/**", at):
                    comment, comment_end = match[0], place.at(start)
        if mark == "#":
            if _DIRECTIVE.match(match[0]) and text[max(at - 80, 0) : at].rstrip(" \t")[-2:] == "*/":
                file, line = place.at(at)
                raise CommentsInterfere(
                    f"{file}:{line}: a comment stands before this directive; move it after"
                )
            if pack := _PACK.match(match[0]):
                packing.follow(pack[1])
                packed_at = at
            place.follow(match)
            continue
        if mark == "{":
            before = "" if depth else text[segment:at]
            if block := _opened(before, blocks[-1]):
                blocks.append(block)
            else:
                if parentheses or "=" in before:  # as in the default argument `x = {}`
                    code = _NO_CODE.sub("", before)
                    parentheses += code.count("(") - code.count(")")
                if depth == 0 and parentheses <= 0 and not _opens_part(before):
                    head = text[start:at]
                depth += 1
                continue
        elif mark == "}" and depth:
            depth -= 1
            segment = match.end()
            if depth or head is None:
                continue
            yield finish(head, True, text[start:segment])
        elif mark == "}":
            if strict and len(blocks) == 1:
                raise error_at(*place.at(at), "'}' closes nothing")
            if start < at:
                yield finish(text[start:at], False)
            del blocks[max(len(blocks) - 1, 1) :]
        elif mark == ";" and depth == 0:
            if start < at:
                yield finish(text[start:at], False)
        else:
            continue
        start, origin, head, comment, parentheses = match.end(), None, None, "", 0

    if strict and (depth or blocks[1:]):
        raise error_at(*(origin or place.at(len(text))), "'{' is never closed")
    if blocks[1:]:  # clang expands no macro that has a comment before its arguments
        file, line = place.at(len(text))
        raise CommentsInterfere(f"{file}:{line}: a namespace is never closed")
    if rest := text[start:].lstrip():
        origin = origin or place.at(len(text) - len(rest))
        yield finish(rest if head is None else head, False)


def _opened(head: str, outer: _Block) -> _Block | None:
    """The block that a brace after `head` opens, if it holds statements."""
    if not head.startswith(("extern", "namespace", "inline")):
        return None
    head = _TRIVIA.sub(" ", head)
    if linkage := _LINKAGE.fullmatch(head):
        return outer._replace(c_linkage=linkage[1] == "C")
    if not _NAMESPACE.match(head):
        return None
    try:
        tokens = [token for token in tokenize(head, "", 0) if token != "namespace"]
    except Refusal:
        return None
    spaces = list(outer.spaces)
    for part in split_commas(tokens, "::"):
        words = [token for token in part if token != "inline"]
        if words[1:] or not all(word.is_word for word in words) or len(spaces) == MAX_NESTING:
            return None
        spaces.append(Space("".join(words), "inline" in part))
    space = "::".join(each.name for each in spaces if not each.is_transparent)
    return outer._replace(spaces=tuple(spaces), space=space)


def words_in(statement: Statement) -> set[str]:
    """All of its names and some more, found without making tokens where that can be done."""
    if "\\u" in statement.text or "\\U" in statement.text:
        return set(flatten(statement.readable_tokens()))
    return set(_WORD.findall(statement.text))


def annotations_in(text: str) -> set[str]:
    """Those outside comments and strings."""
    return annotations.ALL.intersection(_ANNOTATION.findall(_NO_CODE.sub(" ", text)))


def without_opaque(text: str) -> str:
    """With spaces in place of comments, directives and literals, so that offsets stay the same."""
    return _NO_CODE.sub(lambda match: " " * len(match[0]), text)


def mentioning(statements: Iterable[Statement], names: set[str]) -> Iterator[Statement]:
    return (each for each in statements if not names.isdisjoint(words_in(each)))


def _doc_before(origin: tuple[str, int], comment: str, end: tuple[str, int]) -> str:
    gap = origin[1] - end[1]
    # gcc turns each CRLF of a comment into two line feeds, then puts the count right again.
    if gap <= 0 and "\n" not in comment.replace("\n\n", ""):
        gap += comment.count("\n\n")
        comment = comment.replace("\n\n", "\n")
    return comment if origin[0] == end[0] and 0 <= gap <= 2 else ""


def _opens_part(head: str) -> bool:
    """Whether a brace after `head` opens a struct, an enum or a statement expression, after which
    the statement goes on."""
    if head.rstrip().endswith("("):
        return True
    if not _TAG_WORD.search(head):
        return False
    try:
        tokens = [token for token in tokenize(head, "", 0) if token[0] != "@"]
    except Refusal:
        return False
    if ":" in tokens:
        tokens = [*tokens[: [*map(str, tokens)].index(":")]]
    return any(_TAG_WORD.fullmatch(token) for token in tokens[-2:]) and tokens[-1].is_word


def clean_doc(comment: str) -> str:
    """The text of a doc comment. Banners, and comments on a file or a member, have none."""
    body = comment[3:-2]
    if body[:1] in ("*", "<") or "@file" in body or "\\file" in body:
        return ""
    first, *rest = body.rstrip("*").replace("\r\n", "\n").split("\n")
    if all(line.lstrip().startswith("*") for line in rest if line.strip()):
        rest = [line.lstrip()[1:] for line in rest]
    indent = min((len(line) - len(line.lstrip()) for line in rest if line.strip()), default=0)
    return "\n".join([first.strip(), *(line[indent:].rstrip() for line in rest)]).strip()
