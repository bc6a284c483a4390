"""From text to prototypes."""

import re
from collections.abc import Container

from .. import _tvm_ffi
from .._c.cplusplus import as_c
from .._c.functions import Function, called_names
from .._c.members import Structs
from .._c.scanner import mentioning, split_statements
from .._c.scope import Scope
from .._c.tokens import error_at, show
from .._errors import DeclarationError
from .binding import bind
from .declarations import EXPORT_WORD, functions_of, identity, is_exported, merge
from .model import Prototype
from .records import records_of
from .unpacking import in_statement

_CPLUSPLUS = re.compile(r"DLC_UNPACK|namespace|template|::|>\s*\(|_Complex\s*<")
_TYPE_STATEMENT = re.compile(r"typedef|enum")


def scan(preprocessed: str) -> list[Prototype]:
    """The exported functions in the output of `cc -E -DDLC_SCANNING` with SCAN_FLAGS."""
    if not EXPORT_WORD.search(preprocessed):
        return []
    scope = Scope(declared=False)
    found: dict[str, list[Function]] = {}
    others = []
    every = list(split_statements(preprocessed, "<source>"))
    structs = Structs(every, None)
    for statement in every:
        tokens = statement.tokens() if EXPORT_WORD.search(statement.text) else None
        if _TYPE_STATEMENT.search(statement.text):
            scope.symbols.add(tokens or statement.readable_tokens(), statement.packing)
        elif not tokens:
            scope.symbols.defer(statement)
        if tokens and is_exported(tokens):
            for function in functions_of(statement, in_statement(tokens, structs), scope):
                found.setdefault(function.name, []).append(function)
        elif statement.has_body or "DLC_" in statement.text:
            others.append(statement)
    # A definition need not repeat DLC_EXPORT, but it must not contradict its prototype.
    undefined = {name for name, group in found.items() if not any(f.defined for f in group)}
    others = [each for each in others if undefined or "DLC_" in each.text]
    for statement in mentioning(others, set(found)):
        tokens = statement.readable_tokens()
        if any(name in found for name in called_names(tokens)):
            for function in functions_of(statement, in_statement(tokens, structs), scope):
                if function.name in found:
                    found[function.name].append(function)
    return _with_structs([bind(merge(group), scope) for group in found.values()], scope)


def scan_cplusplus(preprocessed: str, skip: Container[str] = ()) -> list[Prototype]:
    """As `scan`, for C++ and CUDA. It reads no function whose full name is in `skip`."""
    if not EXPORT_WORD.search(preprocessed):
        return []
    from .cplusplus import scan_functions

    scope = Scope(declared=False, cplusplus=True)
    statements = list(split_statements(preprocessed, "<source>"))
    return _with_structs(scan_functions(statements, scope, skip), scope)


def _with_structs(prototypes: list[Prototype], scope: Scope) -> list[Prototype]:
    names = {slot.type for each in prototypes for slot in each.handles}
    bodies = {name: scope.symbols.members(name) for name in names}
    # A header that C and C++ share has `bool` as a macro in one of them.
    members = {
        name: re.sub(r"\b_Bool\b", "bool", show(body))
        for name, body in bodies.items()
        if body is not None
    }
    return [
        each._replace(
            structs=tuple((s.type, members[s.type]) for s in each.handles if s.type in members)
        )
        for each in prototypes
    ]


def parse_declarations(
    text: str, filename: str = "<declare>", *, existing: bool = False
) -> list[Prototype]:
    """The functions in `declare=` text. Runs no compiler. `existing`: they are built already."""
    from .._c.preprocessor import preprocess

    scope = Scope(declared=True, existing=existing)
    text = preprocess(text, filename)
    every = list(split_statements(text, filename, strict=True))
    reader = None
    if _CPLUSPLUS.search(text):
        from .cplusplus import Reader

        reader = Reader(every, scope)
    statements = []
    others = []  # the functions that C could not have
    for position, statement in enumerate(every):
        tokens = statement.tokens()
        if not tokens or tokens[0] in ("static_assert", "_Static_assert"):
            continue
        is_wanted = "static" not in tokens or "DLC_GRID" in tokens or is_exported(tokens)
        source = reader and reader.written(position, tokens)
        if source and not source.is_plain:
            others += [source] * is_wanted
            continue
        if source:
            tokens = source.signature.tokens
        else:
            tokens = reader.definition(position, tokens) if reader else as_c(tokens)
        scope.symbols.add(tokens, statement.packing)
        if tokens and is_wanted:
            statements.append((statement, tokens))
    found: dict[object, list[Function]] = {}
    for statement, tokens in statements:
        for function in functions_of(statement, tokens, scope):
            if statement.space:
                place = function.name
                raise error_at(place.file, place.line, f"{place}(): declare it by itself")
            if function.symbol.startswith(_tvm_ffi.PREFIX):
                raise error_at(
                    function.name.file,
                    function.name.line,
                    f"{function.name}(): it is a tvm-ffi entry point, which takes packed "
                    f"arguments; declare it as {function.symbol.removeprefix(_tvm_ffi.PREFIX)}",
                )
            found.setdefault(identity(function), []).append(function)
    prototypes = []
    described: set[str] = set()
    for group in found.values():
        prototypes.append(bind(merge(group), scope, described))
        if existing:  # a build parts them among its units, each of which must check the structs
            described.update(record.name for record in prototypes[-1].records)
    if reader and others:
        prototypes = sorted(prototypes + reader.prototypes(others), key=lambda each: each.line)
    for prototype in prototypes:
        if existing and prototype.mangled:
            raise prototype.error(
                "only a compiler knows its symbol; outside any namespace or template, give the "
                'function\'s mangled symbol, as in int f(int) __asm__("_ZN2ns1fEi")'
            )
    if existing and prototypes:
        every_struct = records_of(scope).defined() + prototypes[0].records
        prototypes[0] = prototypes[0]._replace(records=every_struct)
    return prototypes


def require_declarations(text: str, filename: str, *, existing: bool = True) -> list[Prototype]:
    prototypes = parse_declarations(text, filename, existing=existing)
    if not prototypes:
        raise DeclarationError(f"{filename}: there is no function prototype in it")
    return prototypes
