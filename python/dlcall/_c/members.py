"""The data members of a struct, each as the tokens of a parameter with its type and name.

Nothing is laid out here, so base classes, templates and member functions are no obstacle.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from . import declarators as syntax
from .cplusplus import as_c
from .functions import MAX_PARAMETERS
from .scanner import Statement, words_in
from .spelled import Name, folded, group, make_name, template_arguments, with_inner
from .templates import TemplateParameter, substituted, without_template
from .tokens import Refusal, Token, Tokens, make_token, quoted, show, split_at, split_commas, walk

if TYPE_CHECKING:
    from .namespaces import Meaning, Namespaces

MAX_DEPTH = 32

_DEFINING = re.compile(r"\b(?:struct|class|union|typedef|using)\b")
_RECORDS = ("struct", "class", "union")
_ACCESS = ("public", "protected", "private")
_NO_DATA = {"template", "friend", "static_assert", "_Static_assert", "operator"}


class Context(NamedTuple):
    """Where some tokens are written."""

    space: str
    position: int
    values: Mapping[str, Written]  # of the template's parameters, and the struct's own names
    hidden: frozenset[str] = frozenset()  # the template parameters of the function


class Written(NamedTuple):
    tokens: Tokens
    context: Context


class Struct(NamedTuple):
    members: list[Written]
    is_pointer: bool  # the name is a typedef for a pointer to it
    is_template: bool


class _Definition(NamedTuple):
    tokens: Tokens  # from `struct` to the body, or the type that an alias stands for
    template: tuple[TemplateParameter, ...]
    position: int
    stars: int


class Structs:
    """Those of one unit. `namespaces` is None for C."""

    def __init__(self, statements: Sequence[Statement], namespaces: Namespaces | None) -> None:
        self._statements, self._namespaces = statements, namespaces
        self._found: dict[tuple[str, bool], list[_Definition]] = {}

    def named_by(self, written: Written, depth: int = 0) -> Struct:
        """`written` is a type's specifiers, which may hold the body itself."""
        tokens = [t for t in written.tokens if t not in syntax.QUALIFIERS and t[0] != "@"]
        context = written.context
        if depth > MAX_DEPTH:
            raise Refusal(f"its structs and aliases depend on each other over {MAX_DEPTH} deep")
        if tokens[:1] == ["union"]:
            raise Refusal("the members of a union share their memory, so it cannot be unpacked")
        if tokens[-1:] == ["{}"] and tokens[0] in _RECORDS:
            return Struct(self._members(tokens, context, depth), False, False)
        is_tag = len(tokens) == 2 and tokens[0] in _RECORDS
        if len(tokens) != 1 + is_tag or not syntax.is_name(name := tokens[-1]):
            raise Refusal(f"{quoted(show(tokens))} is no struct")
        if name in context.values:
            return self.named_by(context.values[name], depth + 1)
        if name in context.hidden:
            raise Refusal(
                f"its type is the template parameter {quoted(name)}, whose members dlcall cannot "
                "tell; in declare=, name one instance of the function, and restate the struct"
            )
        arguments = template_arguments(name)
        found = self._definition(name if arguments is None else name.inner[0], is_tag, context)
        values: dict[str, Written] = {}
        space = self._statements[found.position].space
        # The compiler never sees `declare=`, where a struct may use the function's T as it is.
        inside = Context(
            space, found.position, values, context.hidden if self.is_declared else frozenset()
        )
        for index, parameter in enumerate(found.template):
            is_given = index < len(arguments or ())
            given = Written(arguments[index], context) if arguments and is_given else None
            if not given and not parameter.default:
                raise Refusal(f"{quoted(name)} lacks a template argument")
            default = Written(parameter.default, inside._replace(values=dict(values)))
            values[parameter.name or ""] = given or default
        struct = self.named_by(Written(found.tokens, inside), depth + 1)
        if found.stars + struct.is_pointer > 1:
            raise Refusal(f"{quoted(name)} is no struct")
        return Struct(
            struct.members,
            struct.is_pointer or bool(found.stars),
            struct.is_template or bool(found.template),
        )

    @property
    def is_declared(self) -> bool:
        return bool(self._namespaces and self._namespaces.declared)

    def resolved(self, written: Written, own: frozenset[str] = frozenset()) -> list[Token]:
        """With names that mean the same anywhere. `own` are those of parameters."""
        tokens, context = written
        if self._namespaces:
            seen: dict[str, Meaning] = {}
            hidden = own | context.hidden | context.values.keys()
            tokens = self._namespaces.qualified(
                tokens, context.space, context.position, hidden, seen
            )
            tokens = _rooted(tokens, {each.name for each in seen.values()})
        used = (context.values.keys() - own) & set(walk(tokens))
        return substituted(tokens, {name: self._value(context.values[name]) for name in used})

    def _value(self, written: Written) -> list[Token]:
        tokens = self.resolved(written)
        if "*" in tokens[-1:]:
            return [make_token("typeof", tokens[0].file, tokens[0].line), group(tokens[0], tokens)]
        return tokens if all(each.is_word for each in tokens) else [group(tokens[0], tokens)]

    # Finding a definition

    def _definition(self, name: Token, is_tag: bool, context: Context) -> _Definition:
        meaning = self._namespaces and self._namespaces.meaning(name, *context[:2])
        key = (meaning.name if meaning else str(name), is_tag)
        if key not in self._found:
            self._found[key] = list(self._definitions(*key))
        found = self._found[key]
        bodies = [each for each in found if "{}" in each.tokens]
        if len(bodies) > 1:
            raise Refusal(f"{quoted(name)} has several definitions; restate one in declare=")
        if not found:
            raise Refusal(
                f"the members of {quoted(name)} are not known; define the struct outside any "
                "class, or restate it in declare= with the members that the function needs"
            )
        return (bodies or found)[0]

    def _definitions(self, full: str, is_tag: bool) -> Iterator[_Definition]:
        space, _, name = full.rpartition("::")
        for position, statement in enumerate(self._statements):
            if statement.space != space or name not in statement.text:
                continue
            if not _DEFINING.search(statement.text) or name not in words_in(statement):
                continue
            if statement.has_body and "(" in statement.text:
                continue
            tokens: Tokens = statement._replace(text=statement.whole or statement.text).tokens()
            template = None
            if self._namespaces:
                template, tokens = without_template(tokens)
                tokens = [t for t in folded(tokens) if t not in ("final", "typename")]
            for defined, stars in _defining(tokens, name, is_tag):
                yield _Definition(defined, template or (), position, stars)

    # Reading a body

    def _members(self, definition: Tokens, context: Context, depth: int) -> list[Written]:
        found: list[Written] = []
        values = dict(context.values)
        bases = split_at(definition[:-1], ":")[1]
        for base in split_commas(bases) if bases else ():
            named = [token for token in base if token not in (*_ACCESS, "virtual")]
            inherited = self.named_by(Written(named, context), depth + 1).members
            values = {**(inherited[-1].context.values if inherited else {}), **values}
            found += inherited
            check_count(found)
        for tokens in _declarations(definition[-1].inner, bool(self._namespaces)):
            inside = context._replace(values=dict(values))
            if tokens[:1] == ["using"]:
                values.update({tokens[1]: Written(tokens[3:], inside)} if "=" in tokens else {})
                continue
            specifiers, declarators = syntax.split_declarators(tokens)
            for declarator in declarators:
                head, value = split_at(declarator, "=")
                name = syntax.declared_name(head)
                if "typedef" in specifiers and name:
                    alias = [t for t in (*specifiers, *head) if t not in ("typedef", name)]
                    values[name] = Written(alias, inside)
                elif "static" in specifiers:
                    values.update({name: Written(value, inside)} if name and value else {})
                else:
                    found.append(Written([*specifiers, *declarator], inside))
            if not declarators and specifiers[-1:] == ["{}"] and specifiers[-2] in _RECORDS:
                found += self.named_by(Written(specifiers, inside), depth + 1).members
        return found


def check_count(members: Sized) -> None:
    if len(members) > MAX_PARAMETERS:
        raise Refusal(f"it has more members than the limit of {MAX_PARAMETERS} parameters")


def _defining(tokens: Tokens, name: str, is_tag: bool) -> Iterator[tuple[Tokens, int]]:
    """What a statement makes of the name, and through how many pointers."""
    if list(tokens[:3]) == ["using", name, "="]:
        yield [t for t in tokens[3:] if t != "*"], tokens.count("*")
        return
    tokens = [token for token in tokens if token[0] != "@"]
    start = next((i for i, token in enumerate(tokens) if token in _RECORDS), len(tokens))
    if "{}" in tokens[start:]:
        end = [*map(str, tokens)].index("{}", start) + 1
        specifiers, rest = tokens[start:end], tokens[end:]
        tag = specifiers[1]
        if name in (tag, *(tag.inner[:1] if isinstance(tag, Name) else ())):
            yield specifiers, 0
            return
    else:
        specifiers, rest = map(list, syntax.split_specifiers(tokens))
    for declarator in split_commas(rest) if "typedef" in tokens and not is_tag else ():
        if [t for t in declarator if t != "*" and t not in syntax.QUALIFIERS] == [name]:
            yield [t for t in specifiers if t != "typedef"], sum(t == "*" for t in declarator)


def _declarations(body: Tokens, cplusplus: bool) -> Iterator[list[Token]]:
    """Without those of functions, and with an initialiser in braces as `= value`."""
    member: list[Token] = []
    for token in body:
        is_function = token in (";", "{}") and cplusplus and _is_function(member)
        if is_function or (token == ":" and cplusplus and member[-1:] and member[-1] in _ACCESS):
            member = []
        elif token == ";":
            if member[:1] not in ([], [","]) and member[0] != "_Static_assert":
                plain = [t for t in member if t not in ("mutable", "typename") or not cplusplus]
                yield plain if plain[0] == "using" or not cplusplus else as_c(plain)
            member = []
        elif token == "{}" and member and {"=", "enum", *_RECORDS}.isdisjoint(member):
            member += [make_token("=", token.file, token.line), token]
        else:
            member.append(token)


def _is_function(member: Tokens) -> bool:
    head = split_at(member, "=")[0]
    return not _NO_DATA.isdisjoint(head) or any(
        syntax.is_name(name) and name != "decltype" and after == "()" and after.inner[:1] != ["*"]
        for name, after in pairwise(head)
    )


def _rooted(tokens: Tokens, names: set[str]) -> list[Token]:
    """With `::` before these full names."""
    return [
        with_inner(token, _rooted(token.inner, names))
        if token.inner
        else make_name(f"::{token}", token)
        if isinstance(token, Name) and token in names
        else token
        for token in tokens
    ]
