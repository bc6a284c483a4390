"""The statements and macros of headers, and the files that they come from."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import cast

from .._c import declarators as syntax
from .._c.functions import Function
from .._c.headers import HEADER_MACROS
from .._c.macros import Macro, define
from .._c.scanner import Statement, split_statements
from .._c.scope import Scope
from .._c.tokens import CHARACTER, STRING, Refusal, Token, read_marker, split_at
from .._errors import DeclarationError
from .._prototypes.declarations import functions_of

# It skips from slash to slash, since most of a header can be comments.
_COMMENT = r"/\*/?[^/]*(?:(?<!\*)/[^/]*)*/?|//[^\n]*"
_DIRECTIVE = re.compile(rf"{_COMMENT}|{STRING}|{CHARACTER}|#(?<![^\n]#)[^\n]*")
_DEFINITION = re.compile(r"#(define|undef) ([\w$]+)(.*)")
_DEFINES_A_TYPE = re.compile(r"typedef|\{")
_THREAD_LOCAL = ("__thread", "_Thread_local", "thread_local")
_NO_DECLARATION = ("static_assert", "_Static_assert", "@asm")


class Declaration:
    """A statement. Most of the C library's are never needed, and tokens cost the most."""

    def __init__(self, statement: Statement, tokens: list[Token] | None = None) -> None:
        self.statement, self.file = statement, statement.file
        self.defines_a_type = bool(_DEFINES_A_TYPE.search(statement.text))
        self._given = tokens
        self.flaw = ""  # why it turned out to have no tokens

    @cached_property
    def all_tokens(self) -> list[Token]:
        try:
            tokens = self.statement.tokens() if self._given is None else self._given
        except DeclarationError as error:
            self.flaw = str(error)
            return []
        return [] if tokens and tokens[0] in _NO_DECLARATION else tokens

    @cached_property
    def tokens(self) -> list[Token]:
        return [token for token in self.all_tokens if token not in _THREAD_LOCAL]

    @property
    def is_thread_local(self) -> bool:
        return len(self.tokens) < len(self.all_tokens)

    @cached_property
    def declarators(self) -> dict[str, list[Token]]:
        """By the names of the functions, variables or typedefs that it declares."""
        found = (split_at(each, "=")[0] for each in syntax.split_declarators(self.tokens)[1])
        return {name: list(each) for each in found if (name := syntax.declared_name(each))}

    @property
    def is_typedef(self) -> bool:
        return "typedef" in self.tokens

    @property
    def names(self) -> list[Token]:
        return cast(list[Token], list(self.declarators))

    @property
    def objects(self) -> list[Token]:
        """The names of its functions and variables."""
        return [] if self.is_typedef else self.names

    def only(self, name: str) -> list[Token]:
        """The statement, as if it declared nothing else."""
        return [*syntax.split_specifiers(self.tokens)[0], *self.declarators[name]]

    def functions(self, name: str, scope: Scope) -> list[Function]:
        """Empty if `name` is a variable."""
        return list(functions_of(self.statement, self.only(name), scope))


class Unit:
    def __init__(self) -> None:
        self.declarations: list[Declaration] = []
        self.macros: dict[str, Macro] = {}
        self.places: dict[str, tuple[str, int]] = {}  # of the macros
        self.includers: dict[str, str] = {}  # of each file, in the order of first inclusion
        self.system_files: set[str] = set()

    @classmethod
    def of_compiler(cls, output: str) -> "Unit":
        """From the output of `cc -E -dD`."""
        unit = cls()
        stack = [""]
        file, line, offset = "", 1, 0

        def follow(match: re.Match[str]) -> str:
            nonlocal file, line, offset
            text = match[0]
            if text.startswith("/*") and not text.startswith("/**"):
                return "/*" + "\n" * text.count("\n") + "*/"  # it need not be scanned twice
            if text[0] != "#":
                return text
            if definition := _DEFINITION.match(text):
                line += output.count("\n", offset, match.start())
                offset = match.start()
                unit._define(definition[1], definition[2], definition[3], file, line)
                return ""
            if place := read_marker(text, file):
                file, line, offset = place[0], place[1] - 1, match.end()
                flags = text.rpartition('"')[2].split()
                unit.includers.setdefault(file, stack[-1])
                if "1" in flags:
                    stack.append(file)
                    unit.system_files.update([file] * ("3" in flags))
                elif "2" in flags and stack[1:]:
                    stack.pop()
            return text

        text = _DIRECTIVE.sub(follow, output)
        # A function in a namespace is not the C symbol of its name.
        statements = split_statements(text, "<header>")
        unit.declarations = [Declaration(each) for each in statements if not each.spaces]
        return unit

    @classmethod
    def of_text(cls, text: str, file: str) -> "Unit":
        """From what `dlcall declare` printed."""
        from .._c.preprocessor import preprocess

        unit = cls()
        macros = unit.with_standard_macros()
        standard = dict(macros)
        statements = split_statements(preprocess(text, file, macros), file, strict=True)
        unit.declarations = [Declaration(each, each.tokens()) for each in statements]
        unit.macros = {
            name: each for name, each in macros.items() if each is not standard.get(name)
        }
        unit.places = dict.fromkeys(unit.macros, (file, 0))
        unit.includers[file] = ""
        return unit

    def _define(self, directive: str, name: str, rest: str, file: str, line: int) -> None:
        self.macros.pop(name, None)
        if directive == "define":
            with suppress(Refusal):
                self.macros[name], self.places[name] = define(name, rest), (file, line)

    def with_standard_macros(self) -> dict[str, Macro]:
        """`declare=` knows NULL and its like anywhere. But a header may have its own `complex`."""
        standard = {name: Macro(body) for name, body in HEADER_MACROS.items() if name != "complex"}
        return standard | self.macros


def scope_of(declarations: Iterable[Declaration]) -> Scope:
    scope = Scope(declared=True, existing=True)
    for each in declarations:
        if each.defines_a_type or "tokens" in vars(each):
            scope.symbols.add(each.tokens, each.statement.packing)
        else:
            scope.symbols.defer(each.statement)
    scope.plain_parameters = {}
    return scope
