"""From a unit to a catalogue, whose entries `_catalogue` describes."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from .. import _catalogue
from .._c.cplusplus import as_c
from .._c.functions import Function, symbol_in
from .._c.macros import Macro
from .._c.members import Structs
from .._c.scanner import split_statements, words_in
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, Tokens, make_token, quoted, show, split_commas
from .._errors import DeclarationError, LoadError
from .._library import is_dunder
from .._prototypes import Prototype, signature_text
from .._prototypes.declarations import functions_of, identity, merge
from .._prototypes.unpacking import UNPACK, in_statement, with_members
from . import macros as macro_forms
from .types import Records, restate
from .unit import Declaration, Unit, scope_of

if TYPE_CHECKING:
    from .._catalogue import Catalogue, Entry, SharedObject
    from .agreement import Agreement

_COMPILE_IT = (
    "to use it, write a C function that does, and build that with "
    "dlcall.compile(..., libraries=[...])"
)


def _is_annotated(function: Function) -> bool:
    return bool(function.annotations) or any(each.annotations for each in function.parameters)


class _Entries:
    """Makes the entries of one catalogue."""

    def __init__(self, scope: Scope, macros: dict[str, Macro], library: SharedObject) -> None:
        self.scope, self.macros, self.library = scope, macros, library
        self.entries: dict[str, Entry] = {}
        self.records = Records(scope)

    def put(self, name: str, *entry: object) -> None:
        if not is_dunder(name):
            self.entries[_catalogue.attribute(name)] = entry

    def refuse(self, name: Token, reason: str, kind: str = _catalogue.REFUSED) -> None:
        place = f"{name.file}:{name.line}" if name.line else name.file
        self.put(name, kind, f"{place}: {reason}")

    def lacks(self, name: Token, symbol: str) -> bool:
        if self.library.has(symbol):
            return False
        called = f" as {quoted(symbol)}" * (symbol != name)
        reason = f"{name} is declared{called}, but this build of the library does not have it"
        self.refuse(name, reason, _catalogue.ABSENT)
        return True

    def is_there(self, function: Function) -> bool:
        name = function.name
        if function.static or (function.inline and not self.library.has(function.symbol)):
            reason = f"{name}() is an inline function, whose code is not in the library"
            self.refuse(name, f"{reason}; {_COMPILE_IT}")
            return False
        return not self.lacks(name, function.symbol)

    def function(self, function: Function) -> None:
        if self.is_there(function):
            try:
                self._bound(function)
            except DeclarationError as error:
                self.put(function.name, _catalogue.REFUSED, str(error))

    def _bound(self, function: Function) -> None:
        prototype = self.records.bind(function)
        self.put(function.name, _catalogue.FUNCTION, signature_text([prototype]))

    def annotated(self, functions: Iterable[Function]) -> bytes:
        """They are bound together and at once, as destructors and overloads need."""
        prototypes: list[Prototype] = []
        for function in functions:
            if self.is_there(function):
                prototypes.append(self.records.bind(function))
                self.entries[prototypes[-1].name] = (_catalogue.ANNOTATED,)
        return signature_text(prototypes)

    def variable(self, name: Token, declarations: list[Declaration]) -> None:
        if "static" in declarations[-1].tokens:
            return self.constant(name, [name])
        try:
            if any(each.is_thread_local for each in declarations):
                raise Refusal(f"each thread has its own; {_COMPILE_IT}")
            symbol = symbol_in([t for each in declarations for t in each.only(name)], name)
            if not self.lacks(name, symbol):
                variable = self.records.variable(name, symbol, declarations, self.library.size_of)
                self.put(name, _catalogue.VARIABLE, *variable)
        except (Refusal, DeclarationError) as refusal:
            self.refuse(name, f"the variable {name} cannot be bound: {refusal}")

    def constant(self, name: Token, tokens: Tokens) -> None:
        try:
            self.put(name, _catalogue.CONSTANT, self._value(tokens))
        except (Refusal, DeclarationError, RecursionError) as refusal:
            shown = quoted(show(tokens))
            stands = f" stands for {shown}, which" * (list(tokens) != [name])
            why = f": {refusal}" * (not str(refusal).startswith(f"{shown} is not a"))
            self.refuse(name, f"{name}{stands} is no constant that dlcall reads{why}")

    def enumerators(self, files: Container[str]) -> None:
        for name in self.scope.symbols.enumerators:
            if isinstance(name, Token) and name.file in files:
                self.constant(name, [name])

    def macro(self, name: Token, functions: dict[str, Function], objects: Container[str]) -> None:
        """`objects` are the names of the functions and variables that have entries."""
        macro = self.macros[name]
        if not macro.body or name.startswith("__"):
            return
        if macro.parameters is not None and name in objects:
            return  # a faster way to do what the function does
        try:
            tokens = macro_forms.expansion(name, self.macros)
        except Refusal as refusal:
            return self.refuse(name, f"the macro {name} cannot be read: {refusal}")
        if macro.parameters is not None:
            self._call(name, tokens, functions.get(macro_forms.called(tokens)))
        elif len(tokens) == 1 and tokens[0] in objects:
            if tokens[0] != name:
                self.put(name, _catalogue.ALIAS, _catalogue.attribute(tokens[0]))
        elif tokens[:1] == ["&"] and tokens[1:] and self._is_struct(tokens[1:], objects):
            self.put(name, _catalogue.ALIAS, _catalogue.attribute(tokens[1]))
        elif not tokens or self.scope.is_type(tokens[0]) or tokens[0][0] == "@":
            return  # it is part of a declaration
        elif not self._prepared(name, tokens, functions, objects):
            self.constant(name, tokens)

    def _can_call(self, function: Function | None) -> bool:
        return bool(function and not function.static and self.library.has(function.symbol))

    def _is_struct(self, tokens: Tokens, objects: Container[str]) -> bool:
        """Such a variable passes as its own address."""
        variable = (
            not tokens[1:] and tokens[0] in objects and self.scope.symbols.variable(tokens[0])
        )
        with suppress(Refusal):
            return bool(variable and self.scope.declare(*variable[:2])[1].kind == "struct")
        return False

    def _value(self, tokens: Tokens) -> object:
        if tokens[:1] == ["{}"]:
            raise Refusal("it is an initialiser; a struct starts as zeros, so set the other fields")
        dtype, value = self.scope.evaluate(self.scope.parse(tokens))
        return value.decode("utf-8", "surrogateescape") if dtype == "string" else value

    def _prepared(
        self, name: Token, tokens: Tokens, functions: dict[str, Function], objects: Container[str]
    ) -> bool:
        """Calls with constant arguments, and then perhaps a value, as in HDF5's constants."""
        calls = split_commas(tokens)
        last = [] if macro_forms.called(calls[-1]) else calls.pop()
        callees = [macro_forms.called(each) for each in calls]
        if not calls or not all(self._can_call(functions.get(each)) for each in callees):
            return False
        if not last and functions[callees[-1]].returns.kind == "void":
            return False  # a statement, which a look at the attribute must not run
        try:
            made = [
                (callee, self._arguments(each, functions[callee]))
                for callee, each in zip(callees, calls, strict=True)
            ]
            if len(last) == 1 and last[0] in objects:
                self.put(name, _catalogue.PREPARED, made, _catalogue.attribute(last[0]), None)
            else:
                self.put(name, _catalogue.PREPARED, made, None, self._value(last) if last else None)
        except (Refusal, DeclarationError):
            return False
        return True

    def _arguments(self, call: Tokens, function: Function) -> list[object]:
        """Only numbers and text, since they are passed from Python."""
        values = [*map(self._value, macro_forms.arguments(call))]
        pointers = [each.type.kind == "pointer" for each in function.parameters]
        if pointers != [isinstance(each, str) for each in values]:
            raise Refusal("it passes an address")
        return values

    def _call(self, name: Token, tokens: Tokens, target: Function | None) -> None:
        macro = self.macros[name]
        if target and self._can_call(target):
            try:
                function = macro_forms.as_function(name, macro, tokens, target, self.scope)
                if function.parameters == target.parameters:
                    return self.put(name, _catalogue.ALIAS, _catalogue.attribute(target.name))
                if "DLC_DESTRUCTOR" not in target.annotations:
                    return self._bound(function)
            except (Refusal, DeclarationError):
                pass
        head = f"{name}({', '.join(macro.parameters or ())})"
        self.refuse(name, f"{head} is a macro for {quoted(macro.body)}; {_COMPILE_IT}")

    def catalogue(self, annotated: bytes, files: Container[str]) -> Catalogue:
        return self.records.text(files), annotated, self.entries


class Reading:
    """`files` are those of the unit that belong to the library."""

    def __init__(self, unit: Unit, files: Collection[str], library: SharedObject) -> None:
        self._unit, self._files, self._library = unit, files, library
        self._objects: dict[Token, list[Declaration]] = {}
        for each in unit.declarations:
            for name in each.objects if each.file in files else ():
                self._objects.setdefault(name, []).append(each)
        self._scope = scope_of(unit.declarations)

    def _macros(self) -> Iterator[Token]:
        for name in self._unit.macros:
            if self._unit.places[name][0] in self._files:
                yield make_token(name, *self._unit.places[name])

    def catalogue(self) -> Catalogue:
        made = _Entries(self._scope, self._unit.macros, self._library)
        for each in self._unit.declarations:
            if each.flaw and each.file in self._files:
                for name in filter(self._library.owns, sorted(words_in(each.statement))):
                    made.put(name, _catalogue.REFUSED, each.flaw)
        made.enumerators(self._files)
        functions = self._add(made, self._objects)
        _check_some_are_there(functions.values(), self._library)
        annotated = made.annotated(filter(_is_annotated, functions.values()))
        for name in self._macros():
            made.macro(name, functions, self._objects)
        return made.catalogue(annotated, self._files)

    def _add(
        self, made: _Entries, names: Iterable[Token], agreement: Agreement | None = None
    ) -> dict[str, Function]:
        """Gives the functions among them. Those with annotations get no entry yet."""
        functions: dict[str, Function] = {}
        for name in names:
            declarations = self._objects[name]
            try:
                function = _function(name, made.scope, declarations)
                theirs = agreement and _function(name, self._scope, declarations)
                if agreement and function and theirs:
                    agreement.function(function, theirs)
            except DeclarationError as error:
                if any("DLC_" in each.statement.text for each in declarations):
                    raise
                made.put(name, _catalogue.REFUSED, str(error))
                continue
            if function is None:
                made.variable(name, declarations)
                continue
            functions[name] = function
            if not _is_annotated(function):
                made.function(function)
        return functions

    def overlay(self, text: str, file: str) -> Catalogue:
        """What `declare=` adds to the catalogue, or replaces in it."""
        from .._c.preprocessor import preprocess
        from .agreement import Agreement

        known = self._unit.with_standard_macros()
        # A prototype would be taken for a use of the macro that shadows its function.
        macros = {
            name: macro
            for name, macro in known.items()
            if macro.parameters is None or not self._is_callable(name, text)
        }
        statements = split_statements(preprocess(text, file, macros), file, strict=True)
        declarations = [Declaration(each, as_c(each.tokens())) for each in statements]
        scope = scope_of(self._unit.declarations)
        types = restate(declarations, scope)
        agreement = Agreement(scope, self._scope)
        for name, spelled in types.items():
            agreement.restated(name, spelled)

        made = _Entries(scope, {**known, **macros}, self._library)
        made.enumerators({file})
        declared = self._declared(declarations, agreement, made)
        replaced = {f.name for f in declared if "DLC_EXPORT_AS" not in f.annotations}
        # The header's own annotations are bound with these, and a restated type changes its users.
        changed = self._with_derived(types)
        affected = [
            name
            for name, group in self._objects.items()
            if name not in replaced and any(_mentions(each, changed) for each in group)
        ]
        functions = self._add(made, affected, agreement)
        annotated = made.annotated([*filter(_is_annotated, functions.values()), *declared])
        functions |= {str(each.name): each for each in declared if each.name in replaced}
        objects = {*self._objects, *(name for each in declarations for name in each.objects)}
        for name in self._macros():
            macro = known[name]
            if macro.parameters is not None and self._callee(name) in functions:
                made.macro(name, functions, objects)
        for word, macro in macros.items():
            if macro is not known.get(word):
                made.macro(make_token(word, file, 0), functions, objects)
        return made.catalogue(annotated, {*self._files, file})

    def _with_derived(self, types: Iterable[str]) -> set[str]:
        """With the typedefs that are made from them."""
        found = set(types)
        for each in self._unit.declarations if found else ():
            if each.defines_a_type and "{}" not in each.tokens and _mentions(each, found):
                found.update(each.names)
        return found

    def _callee(self, macro: str) -> str:
        try:
            return macro_forms.called(macro_forms.expansion(macro, self._unit.macros))
        except Refusal:
            return ""

    def _is_callable(self, macro: str, text: str) -> bool:
        return macro in text and (macro in self._objects or self._callee(macro) in self._objects)

    def _declared(
        self, declarations: list[Declaration], agreement: Agreement, made: _Entries
    ) -> list[Function]:
        groups: dict[object, list[Function]] = {}
        unpacked: dict[object, Function] = {}  # the header is compared with the struct whole
        structs = Structs([each.statement for each in declarations], None)
        for each in declarations:
            found = (
                list(functions_of(each.statement, each.tokens, made.scope)) if each.tokens else []
            )
            for function in found:
                groups.setdefault(identity(function), []).append(function)
            if found and UNPACK in each.statement.text:
                flat = functions_of(each.statement, in_statement(each.tokens, structs), made.scope)
                unpacked.update(zip(map(identity, found), flat, strict=True))
            for name in set(each.objects) - {function.name for function in found}:
                if name in self._objects:
                    agreement.variable(name, each, self._objects[name][-1])
                made.variable(name, [*self._objects.get(name, ()), each])
        checked = {key: self._checked(merge(group), agreement) for key, group in groups.items()}
        return [with_members(each, unpacked.get(key)) for key, each in checked.items()]

    def _checked(self, function: Function, agreement: Agreement) -> Function:
        name = function.name
        declarations = self._objects.get(name) or [
            each
            for each in self._unit.declarations
            if name in each.statement.text and name in each.objects
        ]
        subject = f"{name.file}:{name.line}: {name}(): "
        if declarations:
            theirs = _function(name, self._scope, declarations)
            if theirs is None:
                place = declarations[0].statement
                raise DeclarationError(f"{subject}it is a variable at {place.file}:{place.line}")
            return agreement.function(function, theirs)
        if self._library.has(function.symbol):
            return function
        if name in self._unit.macros and (callee := self._callee(name)):
            raise DeclarationError(
                f"{subject}it is a macro that calls {callee}(); declare that, and the macro follows"
            )
        import difflib

        close = difflib.get_close_matches(name, map(str, self._objects), 1, 0.8)
        raise DeclarationError(
            f"{subject}neither the header nor the library has it"
            + "".join(f"; did you mean {each}?" for each in close)
        )


def _function(name: str, scope: Scope, declarations: list[Declaration]) -> Function | None:
    """None for a variable."""
    found = [f for each in declarations for f in each.functions(name, scope)]
    return merge(found) if found else None


def _mentions(declaration: Declaration, types: Collection[str]) -> bool:
    statement = declaration.statement
    return "DLC_" in statement.text or bool(types and not words_in(statement).isdisjoint(types))


def _check_some_are_there(functions: Iterable[Function], library: SharedObject) -> None:
    external = [each for each in functions if not each.static and not each.inline]
    if external and not any(library.has(each.symbol) for each in external):
        name = external[0].name
        raise LoadError(
            f"cannot load {library.name}: it has none of the functions in {name.file}, such as "
            f"{name}(); is that another library's header?"
        )
