"""C++ functions, in a source or in `declare=`: each as the C declarations of its instances."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from .._c import annotations
from .._c import declarators as syntax
from .._c.functions import MAX_PARAMETERS, Function, error_location
from .._c.members import Context, Structs
from .._c.namespaces import Meaning, Namespaces, full_name
from .._c.scanner import Statement, mentioning
from .._c.scope import Scope
from .._c.spelled import with_inner
from .._c.templates import Signature, signature_of, substituted, with_c_casts
from .._c.tokens import Refusal, Token, Tokens, error_at, flatten, make_token, quoted, split_commas
from .._errors import DeclarationError
from . import instances, names
from .binding import bind
from .declarations import EXPORT_WORD, claims_of, functions_of, is_exported, merge
from .definitions import check_definition
from .instances import Instance
from .model import Assumption, Prototype, Slot
from .unpacking import unpacked

_ON_DEVICE = re.compile(r"__attribute__\s*\(\(\s*(device|host)\s*\)\)")
_SAME = {
    "type": "::dlc_equal_<{0}, ::{1}>::dlc_yes",
    "variable": "::dlc_one_(&{0}, &::{1})",
    "enumerator": "(long long){0} == (long long)::{1}",
}


class Written(NamedTuple):
    """A statement that declares a function."""

    statement: Statement
    signature: Signature  # with full names
    name: str  # in full, as a lookup sees it
    path: str  # in full, with inline namespaces too
    lookups: tuple[Assumption, ...]

    @property
    def is_exported(self) -> bool:
        return is_exported([*self.signature.before, *self.signature.after])

    @property
    def is_plain(self) -> bool:
        """Whether C could have it."""
        signature = self.signature
        return "::" not in self.path and not signature.template and signature.arguments is None


class _Read(NamedTuple):
    function: Function
    source: Written
    instance: Instance
    arguments: str  # with the angle brackets


class Reader:
    def __init__(self, statements: Sequence[Statement], scope: Scope) -> None:
        self._statements, self._scope = statements, scope
        self.namespaces = Namespaces(statements, scope.symbols, scope.declared)
        self._structs = Structs(statements, self.namespaces)

    def written(self, position: int, tokens: Tokens) -> Written | None:
        statement = self._statements[position]
        with error_location(tokens[0], ""):
            signature = signature_of(tokens)
        if signature is None:
            return None
        space = statement.space
        path = [each.name for each in statement.spaces if each.name]
        if signature.qualifier:
            outer = self.namespaces.meaning(signature.qualifier, space, position)
            if outer and (outer.kind == "namespace" or self._scope.declared):
                space = outer.name
            else:
                space = full_name(space, signature.qualifier.removeprefix("::"))
            path = space.split("::")
            if not self._scope.declared and not (outer and outer.kind == "namespace"):
                if is_exported(tokens):
                    raise _member_error(statement)
                return None
        seen: dict[str, Meaning] = {}
        templated = frozenset(each.name for each in signature.template if each.name)
        context = Context(space, position, {}, templated)
        parameters = unpacked(signature.parameters, signature.name, self._structs, context)
        signature = signature._replace(parameters=parameters)
        with error_location(signature.name, f"{signature.name}(): "):
            signature = self._qualified(signature, space, position, seen)
        name = signature.name
        return Written(
            statement,
            signature,
            full_name(space, name),
            "::".join([*path, name]),
            () if self._scope.declared else _lookups(statement, name, space, seen),
        )

    def definition(self, position: int, tokens: Tokens) -> list[Token]:
        """For a statement of `declare=` that is no function. Empty if it only steers lookups."""
        with error_location(tokens[0], ""):
            if "template" in tokens and is_exported(tokens):
                raise Refusal("only a function can be exported")
            is_alias = tokens[0] == "namespace" and tokens[2:3] == ["="]
            if is_alias or tokens[0] == "template" or (tokens[0] == "using" and "=" not in tokens):
                return []
            return self.namespaces.definition(self._statements[position], position)

    def _qualified(
        self, signature: Signature, space: str, position: int, seen: dict[str, Meaning]
    ) -> Signature:
        templated = {each.name for each in signature.template if each.name}
        parts = [syntax.split_specifiers(part) for part in split_commas(signature.parameters.inner)]
        named = signature.names
        if clashing := templated & named:
            raise Refusal(f"two parameters are called {quoted(min(clashing))}; rename one")
        own = templated | named

        def qualified(tokens: Tokens, hidden: Container[str] = templated) -> list[Token]:
            result: list[Token] = []
            # An annotation sees the parameters, wherever it stands.
            for sees, run in groupby(tokens, lambda token: token in annotations.CALLED):
                visible = own if sees else hidden
                result += self.namespaces.qualified(list(run), space, position, visible, seen)
            return result

        def is_type(token: Token) -> bool:
            return token in templated or (token not in own and self._scope.is_type(token))

        def with_casts(tokens: Tokens) -> list[Token]:
            end = tokens.index("=") + 1 if "=" in tokens else len(tokens)
            head = [
                with_inner(each, with_c_casts(each.inner, is_type))
                if each in annotations.CALLED or each == "[]"
                else each
                for each in tokens[:end]
            ]
            value = tokens[end:]
            if list(value) == ["{}"]:
                value = value[0].inner or [make_token("0", value[0].file, value[0].line)]
            return head + with_c_casts(value, is_type)

        inner: list[Token] = []
        for specifiers, rest in parts:
            inner += [
                make_token(",", "", 0),
                *with_casts(qualified(specifiers) + qualified(rest, own)),
            ]
        return signature._replace(
            before=[_unqualified_label(each) for each in with_casts(qualified(signature.before))],
            parameters=with_inner(signature.parameters, inner[1:]),
            template=tuple(
                each._replace(
                    kind=qualified(each.kind),
                    listed=each.listed and qualified([each.listed])[0],
                    default=qualified(each.default),
                )
                for each in signature.template
            ),
            arguments=signature.arguments and [qualified(each) for each in signature.arguments],
        )

    def _functions(self, source: Written, instance: Instance) -> list[Function]:
        signature = source.signature
        tokens = substituted(signature.tokens, instances.values_of(signature, instance))
        return list(functions_of(source.statement, tokens, self._scope))

    def _read(self, source: Written, instance: Instance) -> list[_Read]:
        signature = source.signature
        with _in_instance(source, instance):
            given: Sequence[instances.Argument] = instance
            if signature.arguments:  # which may be made of its parameters, as in f<Traits<T>>
                values = instances.values_of(signature, instance)
                listed = (substituted(each, values) for each in signature.arguments)
                given = [instances.argument_of(each, self._scope) for each in listed]
            is_instance = signature.template or signature.arguments is not None
            arguments = f"<{', '.join(each.text for each in given)}>" if is_instance else ""
            return [
                _Read(f, source, instance, arguments) for f in self._functions(source, instance)
            ]

    def prototypes(self, sources: Sequence[Written]) -> list[Prototype]:
        """In a source, a declaration without DLC_EXPORT counts if it repeats one with it."""
        groups: dict[object, list[_Read]] = {}
        templates: dict[str, list[tuple[Written, list[Instance]]]] = {}

        def is_wanted(source: Written) -> bool:
            return self._scope.declared or source.is_exported

        for source in sorted(
            sources, key=lambda each: not (is_wanted(each) and instances.lists_all(each.signature))
        ):
            try:
                listed = self._repeated(source, templates.get(source.name, ()), groups)
                if listed is None and is_wanted(source):
                    with _in_instance(source, ()):
                        listed = instances.instances_of(source.signature, self._scope)
                    if source.signature.template:
                        templates.setdefault(source.name, []).append((source, listed))
                for read in (each for one in listed or () for each in self._read(source, one)):
                    if is_wanted(source) or self._key(read) in groups:
                        groups.setdefault(self._key(read), []).append(read)
            except DeclarationError:
                if is_wanted(source) or "DLC_" in source.statement.text:
                    raise
        counts = Counter(group[0].source.name for group in groups.values())
        checked: set[int] = set()
        result = []
        for group in groups.values():
            prototype = self._bind(group, counts[group[0].source.name] > 1)
            for statement in (each.source.statement for each in group):
                if statement.has_body and not self._scope.declared and id(statement) not in checked:
                    checked.add(id(statement))
                    check_definition(prototype, [(statement, statement.tokens())], cplusplus=True)
            result.append(prototype)
        return result

    def _key(self, read: _Read) -> object:
        function = read.function
        claims = claims_of(function)
        alias = function.annotations.get("DLC_EXPORT_AS") if self._scope.declared else None
        variant = alias and (tuple(alias.inner), claims)
        return read.source.name, function.name, read.arguments, claims.types[1:], variant

    def _repeated(
        self,
        source: Written,
        templates: Sequence[tuple[Written, list[Instance]]],
        groups: Container[object],
    ) -> list[Instance] | None:
        """The instances of the template that it declares again, if it does."""
        ours = source.signature.template
        if not ours:
            return [()]
        for other, listed in templates:
            theirs = other.signature.template
            try:
                reads = self._read(source, listed[0]) if len(ours) == len(theirs) else []
            except DeclarationError:
                if instances.lists_all(source.signature):
                    continue
                raise
            if not reads or self._key(reads[0]) not in groups:
                continue
            for one, another in zip(ours, theirs, strict=True):
                if one.listed and (
                    not another.listed or _words(one.listed) != _words(another.listed)
                ):
                    place = other.signature.name
                    raise error_at(
                        one.listed.file,
                        one.listed.line,
                        f"{source.name}(): this declaration and the one at {place.file}:"
                        f"{place.line} disagree on the DLC_ONE_OF of {quoted(one.name or '')}; "
                        "make them the same, or keep only the one beside DLC_EXPORT",
                    )
            return listed
        return None

    def _bind(self, group: list[_Read], has_siblings: bool) -> Prototype:
        first, source, instance, arguments = group[0]
        statements = [each.source.statement for each in group]
        identifier = source.path.removesuffix(source.signature.name) + first.name + arguments
        with _in_instance(source, instance):
            if len({each.is_anonymous for each in statements}) > 1:
                raise Refusal("it is declared both in an unnamed namespace and outside; rename one")
            choices = instances.choices_of(source.signature, instance, self._scope)
            prototype = bind(merge([each.function for each in group]), self._scope)
            _check_choices(prototype, choices)
            is_mangled = prototype.symbol == first.name and (
                bool(arguments) or not any(each.c_linkage for each in statements)
            )
            symbol = names.short(identifier) if is_mangled else prototype.symbol
        text = prototype.text.replace(f"{first.name}(", f"{identifier}(", 1)
        return prototype._replace(
            identifier=identifier,
            symbol=symbol,
            text=re.sub(r"std::complex (\w+)", r"std::complex<\1>", text),
            sizes=choices + prototype.sizes,
            overload=prototype.overload or has_siblings or bool(arguments),
            static=prototype.static or statements[0].is_anonymous,
            assumptions=source.lookups + prototype.assumptions,
            mangled=is_mangled,
            template=tuple(each.name or "" for each in source.signature.template),
            unlisted=instances.unlisted_values(source.signature),
        )


@contextmanager
def _in_instance(source: Written, instance: Instance) -> Iterator[None]:
    """Gives a refusal its place, and says which instance an error is about."""
    signature = source.signature
    with error_location(signature.name, f"{signature.name}(): "):
        try:
            yield
        except DeclarationError as error:
            pairs = zip(signature.template, instance, strict=False)
            values = ", ".join(f"{each.name} = {argument.text}" for each, argument in pairs)
            raise DeclarationError(f"{error}" + f" [with {values}]" * bool(values)) from None


def _words(token: Token) -> list[str]:
    return list(flatten(token.inner))


def _unqualified_label(token: Token) -> Token:
    """DLC_BACKWARD(a::f) means f, its name in Python."""
    if token != "DLC_BACKWARD" or len(token.inner) != 1:
        return token
    name = token.inner[0].rpartition("::")[2]
    return with_inner(token, [make_token(name, token.file, token.line)]) if name else token


def _check_choices(prototype: Prototype, choices: Sequence[Slot]) -> None:
    taken = [slot.name for slot in (*prototype.parameters, *prototype.sizes)]
    for slot in choices:
        if slot.name in taken:
            raise Refusal(f"two parameters are called {quoted(slot.name)} in Python; rename one")
        if len(taken) == MAX_PARAMETERS:
            raise Refusal(
                f"template parameter {quoted(slot.name)} counts as a parameter, and the limit is "
                f"{MAX_PARAMETERS}"
            )
        taken.append(slot.name)
    if choices and "variadic" in prototype.flags:
        raise Refusal(f"a variadic function takes no keywords, so not {quoted(choices[0].name)}")


def _lookups(
    statement: Statement, function: str, space: str, seen: dict[str, Meaning]
) -> tuple[Assumption, ...]:
    """Has the compiler look each name up again, from where the function stands."""
    within = [each.opening for each in statement.spaces]
    inner = space.removeprefix(statement.space).removeprefix("::")
    within += [f"namespace {name}" for name in inner.split("::") if name]
    return tuple(
        Assumption(
            _SAME[found.kind].format(name, found.name),
            f"{function}(): dlcall takes {name} for ::{found.name}, and the compiler does not; "
            "write the name in full",
            within=tuple(within),
        )
        for name, found in seen.items()
        if found.kind in _SAME and (within or name != found.name)
    )


def _member_error(statement: Statement) -> DeclarationError:
    return error_at(
        statement.file,
        statement.line,
        "a class or its member cannot be exported; export a function that takes a pointer to it, "
        "or name a static member in declare=, as in void Class::f(int n);",
    )


def _exported(
    reader: Reader, statements: Sequence[Statement], skip: Container[str]
) -> Iterator[Written]:
    for position, statement in enumerate(statements):
        if not EXPORT_WORD.search(statement.text):
            continue
        tokens = statement.tokens()
        if not is_exported(tokens):
            if any(each == "{}" and is_exported(each.inner) for each in tokens):
                raise _member_error(statement)
            continue
        source = reader.written(position, tokens)
        if source is None:
            if tokens[0] == "class" or "{}" in tokens:
                raise _member_error(statement)
            raise error_at(statement.file, statement.line, "only a function can be exported")
        if source.name in skip or source.path in skip:
            continue
        with _in_instance(source, ()):
            if set(_ON_DEVICE.findall(statement.text)) == {"device"}:
                raise Refusal("it is a __device__ function, which the host cannot call")
            if "auto" in source.signature.before:
                raise Refusal("dlcall does not deduce a return type; write it in place of auto")
        yield source


def scan_functions(
    statements: Sequence[Statement], scope: Scope, skip: Container[str]
) -> list[Prototype]:
    """What a C++ unit exports, but for the functions whose full names are in `skip`."""
    reader = Reader(statements, scope)
    sources = list(_exported(reader, statements, skip))
    wanted = {each.name for each in sources}
    spaces = {name.rpartition("::")[0] for name in wanted}
    positions = {id(statement): position for position, statement in enumerate(statements)}
    near = (each for each in statements if each.space in spaces or not each.spaces)
    kinds = {(each.name, "@global" in each.signature.tokens) for each in sources}
    for statement in mentioning(near, {str(each.signature.name) for each in sources}):
        tokens = statement.readable_tokens()
        if tokens and not is_exported(tokens):
            source = reader.written(positions[id(statement)], tokens)
            sources += [source] if source and (source.name, "@global" in tokens) in kinds else []
    return reader.prototypes(sources)
