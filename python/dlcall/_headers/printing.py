"""The part of a unit that belongs to a library, as text that needs no other file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from .. import _catalogue
from .._c.macros import Expander
from .._c.scanner import words_in
from .._c.symbols import Symbols
from .._c.tokens import Refusal, Token, Tokens, make_token, show, split_commas, walk
from .macros import MAX_CONSTANT_EXPANSION
from .unit import Declaration, Unit

if TYPE_CHECKING:
    from .._catalogue import Entry

_WORD = re.compile(r"[\w$]+")
_USABLE = (_catalogue.CONSTANT, _catalogue.ALIAS, _catalogue.FUNCTION, _catalogue.PREPARED)


def printed(unit: Unit, files: Collection[str], entries: dict[str, Entry]) -> str:
    """Its own declarations and macros, and the types from other files that those need."""
    macros = {
        name: text
        for name in unit.macros
        if unit.places[name][0] in files
        and _catalogue.entry_kind(entries, name) in _USABLE
        and (text := _definition(name, unit))
    }
    own = [each for each in unit.declarations if each.file in files and _is_kept(each, entries)]
    needed = _with_types(own, unit, {w for text in macros.values() for w in _WORD.findall(text)})
    declarations = [_statement(each) for each in unit.declarations if each in needed]
    # The declarations have been expanded already, so a name that they use is defined after them.
    used = set().union(*(words_in(each.statement) for each in needed))
    declared = {name for each in needed for name in each.objects}
    before = [text for name, text in macros.items() if name not in used]
    after = [text for name, text in macros.items() if name in used and name not in declared]
    return "\n".join([*before, *declarations, *after])


def _is_kept(declaration: Declaration, entries: dict[str, Entry]) -> bool:
    if declaration.statement.has_body and "static" in declaration.tokens:
        return False
    kinds = {_catalogue.entry_kind(entries, name) for name in declaration.objects}
    return bool(declaration.tokens) and kinds != {_catalogue.ABSENT}


def _definition(name: str, unit: Unit) -> str:
    """With no other macro left in it. Empty for one that stands for itself."""
    parameters = unit.macros[name].parameters
    head = name if parameters is None else f"{name}({', '.join(parameters)})"
    macros = unit.macros
    if not macros.keys().isdisjoint(parameters or ()):
        macros = {key: macro for key, macro in macros.items() if key not in (parameters or ())}
    try:
        body = " ".join(_pieces(Expander(macros, MAX_CONSTANT_EXPANSION).expand(head)))
    except Refusal:
        return ""
    return "" if body == name else f"#define {head} {body}"


def _pieces(words: list[str]) -> Iterator[str]:
    """Joins the words that no space parts."""
    piece = ""
    for word in [*words, " "]:
        if word.strip():
            piece += word
        elif piece:
            yield piece
            piece = ""


def _with_types(own: list[Declaration], unit: Unit, words: set[str]) -> set[Declaration]:
    definers: dict[str, list[Declaration]] = {}
    for each in unit.declarations:
        if each.defines_a_type and not each.statement.has_body:
            symbols = Symbols()
            symbols.add(each.tokens, 0)
            tags = [tag for tag in symbols.tags if symbols.struct(tag) or tag in symbols.enum_tags]
            for name in (*symbols.typedefs, *symbols.enumerators, *tags):
                definers.setdefault(name, []).append(each)
    needed = set(own)
    waiting = [*words, *(word for each in own for word in walk(each.tokens))]
    while waiting:
        for each in definers.pop(waiting.pop(), ()):
            if each not in needed:
                needed.add(each)
                waiting += walk(each.tokens)
    return needed


def _spelled_out(tokens: Tokens) -> list[Token]:
    """With the attributes that matter as C writes them, since `show` leaves those out."""
    result = []
    for token in tokens:
        inner = _spelled_out(token.inner)
        if token[0] != "@":
            result.append(make_token(token, "", 0, inner))
            continue
        arguments = f"({show(inner)})" * bool(inner)
        special = {"@asm": f"__asm__{arguments}", "@alignas": f"_Alignas{arguments}"}
        text = special.get(token, f"__attribute__(({token[1:]}{arguments}))")
        result.append(make_token(text, "", 0))
    return result


def _statement(declaration: Declaration) -> str:
    statement = declaration.statement
    tokens = _spelled_out(declaration.all_tokens)
    body = next((i for i, token in enumerate(tokens) if token == "{}"), None)
    text = show(tokens)
    if body is not None:
        end = ";" if ";" in tokens[body].inner else ","
        members = [show(each) for each in split_commas(tokens[body].inner, end) if each]
        lines = "".join(f"    {member}{end}\n" for member in members)
        text = f"{show(tokens[:body])} {{\n{lines}}} {show(tokens[body + 1 :])}".rstrip()
    text = f"{statement.doc}\n" * bool(statement.doc) + text + ";"
    if statement.packing == 0 or body is None:
        return text
    return f"#pragma pack({statement.packing or 'unknown'})\n{text}\n#pragma pack()"
