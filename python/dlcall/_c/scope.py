"""The types and constants of one translation unit, each read when it is first used."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from . import annotations, constants
from . import declarators as syntax
from .constants import Constant
from .grammar import EXTREMES, Node, parse
from .headers import HEADER_TYPES
from .layout import Layouts
from .symbols import Enum, Symbols, Variable, tag_and_body
from .tokens import Refusal, Token, Tokens, make_token, quoted, show, split_commas
from .types import (
    COMPILER_TYPES,
    KEYWORD_TYPES,
    NUMBERS,
    STORAGE_STRUCTS,
    CType,
    derive,
    fits,
    is_integer,
    number,
    qualify,
    simd,
    unqualified,
    unsupported,
    with_ms_abi,
)

MAX_CHAIN = 64

_MODES = {"QI": 8, "byte": 8, "HI": 16, "SI": 32, "DI": 64, "word": 64, "pointer": 64}


class Scope:
    """`declared` is for `declare=` text, which includes no header and is never compiled.

    With `existing`, its functions are in a library already, so that their types cannot change.
    `cplusplus` is for a source in that language.
    """

    def __init__(self, *, declared: bool, existing: bool = False, cplusplus: bool = False) -> None:
        self.declared, self.existing, self.cplusplus = declared, existing, cplusplus
        # What generated code must assert: number types, constants and structs, as they are spelled.
        self.used_types: dict[str, CType] = {}
        self.used_values: dict[str, int] = {}
        self.used_sizes: dict[str, int] = {}
        # A header repeats its parameters, so those that have been read are kept, by their words.
        self.plain_parameters: dict[tuple[Token, ...], Any] | None = None
        self.symbols = Symbols()
        self.layouts = Layouts(self)
        self._resolved: dict[str, CType] = {}
        self._variable_types: dict[str, CType] = {}
        self._constants: dict[str, Constant] = {}
        self._parameters: Mapping[str, CType] = {}
        self._pending: list[str] = []

    @contextmanager
    def within(self, parameters: Mapping[str, CType]) -> Iterator[None]:
        """Lets sizeof and typeof see these parameters, and no others."""
        outer, self._parameters = self._parameters, parameters
        try:
            yield
        finally:
            self._parameters = outer

    @contextmanager
    def resolving(self, name: str) -> Iterator[None]:
        """For reading a definition, which stands outside any function."""
        if name in self._pending:
            raise Refusal(f"{quoted(name)} is defined in terms of itself")
        if len(self._pending) == MAX_CHAIN:
            raise Refusal(f"definitions depend on each other more than {MAX_CHAIN} deep")
        self._pending.append(name)
        try:
            with self.within({}):
                yield
        finally:
            self._pending.pop()

    # Types

    def is_type(self, token: Token) -> bool:
        if token in syntax.KEYWORDS or token in self.symbols.typedefs or token in COMPILER_TYPES:
            return True
        if self._is_tag(token):
            return True
        # The text includes no header, so it may have given such a name to a constant.
        is_known = self.declared and token in HEADER_TYPES
        return is_known and not (token in self.symbols.enumerators or self.symbols.variable(token))

    def _is_tag(self, name: Token) -> bool:
        """Whether it names a struct or an enum by itself."""
        return (self.declared or self.cplusplus) and name in self.symbols.tags

    def defines(self, name: Token) -> bool:
        return self.is_type(name) or name in self.symbols.enumerators

    def is_constant(self, name: Token) -> bool:
        """Whether it is meant as an integer constant, even one whose value is not known."""
        if name in self.symbols.enumerators or name in constants.KEYWORD_CONSTANTS:
            return True
        variable = self.symbols.variable(name)
        try:
            ctype = variable and self._variable_type(name, variable)
        except Refusal:
            return False
        return bool(ctype and ctype.const and ctype.is_integer)

    def enum_of(self, name: Token) -> CType | None:
        """The type of an enumerator, if it has a name."""
        enum = self.symbols.enumerators.get(name)
        if enum is None:
            return None
        tag, body = tag_and_body(enum.tokens)
        if tag:
            return self._tagged(enum.tokens, "")
        for alias, (specifiers, declarator, _) in self.symbols.typedefs.items():
            if len(declarator) == 1 and any(each is body for each in specifiers):
                return self._named(make_token(alias, name.file, name.line))
        return None

    def definition(self, ctype: CType) -> Tokens:
        """That of a struct or union, from its keyword on. Empty if there is none."""
        if ctype.kind == "struct" and not ctype.inner:
            return self.symbols.struct(ctype.name)
        return ctype.inner if ctype.kind in ("struct", "unsupported") else ()

    def declaration(self, tokens: Tokens) -> tuple[Token | None, CType]:
        return self.declare(*syntax.split_specifiers(tokens))

    def declare(
        self, specifiers: Tokens, declarator: Tokens, owner: str = ""
    ) -> tuple[Token | None, CType]:
        base = self._base(specifiers, owner)
        attributes = [token for token in (*specifiers, *declarator) if token[0] == "@"]
        for attribute in attributes:
            base = self._reshape(base, attribute)
        name, ctype = self._declarator(declarator, base)
        if "@ms_abi" in attributes:
            ctype = with_ms_abi(ctype)
        if base.kind != "number":
            attributes = syntax.own_attributes([*specifiers, *declarator])
        if aligned := [attribute for attribute in attributes if attribute == "@aligned"]:
            try:
                ctype = ctype._replace(align=max(ctype.align or 0, *map(self.alignment, aligned)))
            except Refusal:
                if base.kind == "number":
                    raise
                ctype = ctype._replace(align=None)  # only sizeof would need it
        return name, ctype

    def alignment(self, attribute: Token) -> int:
        return self.integer(attribute.inner) if attribute.inner else 16

    def type_name(self, tokens: Tokens) -> CType:
        name, ctype = self.declaration(tokens)
        if name:
            raise Refusal(f"{quoted(show(tokens))} is not a type")
        return ctype

    def _operand_type(self, tokens: Tokens) -> CType:
        """The type in the parentheses of sizeof or typeof, or that of the expression there."""
        if tokens and self.is_type(tokens[0]):
            return self.type_name(tokens)
        stars = next((i for i, token in enumerate(tokens) if token != "*"), None)
        if stars is None or set(tokens[stars + 1 :]) - {"[]"}:
            return self._value_type(tokens)
        first = tokens[stars]
        if first == "()":
            ctype = self._operand_type(first.inner)
        elif first in self._parameters:
            ctype = self._parameters[first]
        elif variable := self.symbols.variable(first):
            ctype = self._variable_type(first, variable)
        elif first.is_word and not self.is_constant(first):
            return self._named(first)
        else:
            ctype = self._value_type([first])
        for _ in range(len(tokens) - 1):
            if ctype.kind not in ("pointer", "array"):
                raise Refusal(f"{quoted(show(tokens))} has no type")
            ctype = ctype.below
        return ctype

    def _value_type(self, tokens: Tokens) -> CType:
        dtype = self.evaluate(self.parse(tokens, self._parameters), live=False).type
        if dtype not in NUMBERS:
            raise Refusal(f"dlcall cannot tell the type of {quoted(show(tokens))}")
        return number(dtype)

    def _variable_type(self, name: Token, variable: Variable) -> CType:
        if name not in self._variable_types:
            with self.resolving(name):
                if "auto" in variable.specifiers:
                    ctype = qualify(self._operand_type(variable.initialiser), variable.specifiers)
                else:
                    ctype = self._freeze(self.declare(variable.specifiers, variable.declarator)[1])
            self._variable_types[name] = ctype
        return self._variable_types[name]

    def _base(self, specifiers: Tokens, owner: str) -> CType:
        found: list[CType] = []
        words: list[str] = []
        i = 0
        while i < len(specifiers):
            token, start = specifiers[i], i
            i += 1
            if token in syntax.TAGS:
                i = syntax.tag_end(specifiers, start)
                found.append(self._tagged(specifiers[start:i], owner))
            elif token == "_Atomic":
                return self._atomic(specifiers[:start], specifiers[i:])
            elif token in syntax.TYPEOF:
                if specifiers[i : i + 1] != ["()"]:
                    raise Refusal(f"{token} needs parentheses")
                ctype = self._operand_type(specifiers[i].inner)
                found.append(unqualified(ctype) if token in syntax.TYPEOF_UNQUALIFIED else ctype)
            elif token in syntax.TYPE_WORDS and token not in syntax.COMPLEX:
                words.append("signed" if token.startswith("__signed") else str(token))
            elif syntax.is_name(token):
                found.append(self._named(token))
        if key := tuple(sorted(words)):
            found += [KEYWORD_TYPES[key]] if key in KEYWORD_TYPES else [unsupported("")] * 2
        if len(found) != 1:
            raise Refusal(
                f"{quoted(show(specifiers))} is not a type" if found else "no type is given"
            )
        base = found[0]
        if not syntax.COMPLEX.isdisjoint(specifiers):
            dtype = {"float32": "complex64", "float64": "complex128"}.get(base.name)
            spelled = f"std::complex<{base.canonical}>" * (syntax.STD_COMPLEX in specifiers)
            base = (
                number(dtype, spelled)
                if dtype
                else unsupported("only float and double may be _Complex")._replace(
                    layout=(32, 16) if base.name == "float128" else None
                )
            )
        return qualify(base, specifiers)

    def _atomic(self, before: Tokens, after: Tokens) -> CType:
        """Only its size is of use, and that is sure only for a plain number or a pointer."""
        size = 0
        with suppress(Refusal):
            is_called = after[:1] == ["()"]
            plain = (
                self.type_name(after[0].inner) if is_called else self._base([*before, *after], "")
            )
            size = self.layouts.of(plain).size if plain.is_scalar or plain.kind == "pointer" else 0
        return unsupported("it is _Atomic", size=size)

    def _reshape(self, base: CType, attribute: Token) -> CType:
        if attribute in ("@vector_size", "@ext_vector_type"):
            count = 0
            with suppress(Refusal):
                count = self.integer(attribute.inner)
            if attribute == "@vector_size":
                return simd(base, count, f"__vector_size__({count})")
            size = count * NUMBERS[base.name][0] if base.kind == "number" else 0
            return simd(base, size, f"__ext_vector_type__({count})")._replace(layout=None)
        if attribute != "@mode":
            return base
        bits = _MODES.get(show(attribute.inner).strip("_"))
        if not bits or not base.is_integer or base.name == "bool":
            return unsupported("its mode attribute gives no known type")
        return number(base.name.rstrip("0123456789") + str(bits))._replace(const=base.const)

    def _named(self, name: Token) -> CType:
        if name in self._resolved:
            return self._resolved[name]
        if name not in self.symbols.typedefs:
            if name in COMPILER_TYPES:
                return COMPILER_TYPES[name]
            if self._is_tag(name):
                return self._tagged(self.symbols.tags[name], "")
            if self.declared and name in HEADER_TYPES:
                return HEADER_TYPES[name]
            if name.inner:
                raise Refusal(
                    f"{quoted(name)} comes from a template, which dlcall does not evaluate; "
                    "write the type that it stands for, or a pointer to its elements"
                )
            fix = "add its typedef or #define" if self.declared else "is a header missing?"
            raise Refusal(f"{quoted(name)} is not a known type; {fix}")
        with self.resolving(name):
            ctype = self._freeze(self.declare(*self.symbols.typedefs[name])[1])
        if ctype.kind == "number":
            ctype = ctype._replace(written=str(name), status=ctype.status or name == "dlc_status")
        elif ctype.kind == "struct" and name == "DLTensor":
            ctype = HEADER_TYPES[name]
        self._resolved[name] = ctype
        return ctype

    def _freeze(self, ctype: CType) -> CType:
        """Evaluates a typedef's lengths, out of reach of any parameter's name."""
        if ctype.kind not in ("array", "pointer"):
            return ctype
        inner = ctype.inner
        if inner:
            inner = [make_token(str(self.integer(inner)), inner[0].file, inner[0].line)]
        return ctype._replace(target=self._freeze(ctype.below), inner=inner)

    def _tagged(self, tokens: Tokens, owner: str) -> CType:
        tag, body = tag_and_body(tokens)
        if tokens[0] == "enum":
            enum = (
                self.symbols.enums.get(id(body)) if body else self.symbols.enum_tags.get(tag or "")
            )
            if enum is None:
                raise Refusal(f"{quoted(show(tokens))} must be defined before the prototype")
            return self._enum_type(enum)._replace(written=f"enum {tag}" if tag else "")
        if tag in STORAGE_STRUCTS:
            return number(STORAGE_STRUCTS[str(tag)])
        known = HEADER_TYPES.get(tag or "") if self.cplusplus else None
        if known and known.kind == "number" and known.canonical == f"struct {tag}":
            return known  # one of CUDA's classes
        if tag:
            return CType("struct", str(tag), f"{tokens[0]} {tag}")
        if not owner or not body:
            return unsupported("its struct has no name")._replace(inner=tokens if body else ())
        stars, star, name = owner.rpartition("*")
        canonical = f"__typeof__(**{stars}({name} *)0)" if star else name
        return CType("struct", name, canonical, inner=tokens)

    def _declarator(self, tokens: Tokens, ctype: CType) -> tuple[Token | None, CType]:
        tokens = [token for token in tokens if token[0] != "@" or len(token) == 1]
        i = 0
        while i < len(tokens) and (tokens[i] == "*" or tokens[i] in syntax.QUALIFIERS):
            if tokens[i] == "*":
                ctype = derive("pointer", ctype)
            ctype = qualify(ctype, [tokens[i]])
            i += 1
        name, nested = None, None
        if i < len(tokens) and syntax.is_name(tokens[i]):
            name = tokens[i]
        elif i < len(tokens) and tokens[i] == "()" and tokens[i].inner:
            nested = None if self.is_type(tokens[i].inner[0]) else tokens[i].inner
        suffixes = tokens[i + bool(name or nested) :]
        for k, token in enumerate(suffixes):
            if token in ("noexcept", "throw") and suffixes[k + 1 :] in ([], ["()"]) and k:
                suffixes = suffixes[:k]
                break
            if token not in ("[]", "()"):
                raise Refusal(self._unexpected(token, name))
        for token in reversed(suffixes):
            if token == "()":
                ctype = derive("function", ctype, token.inner)
            else:
                length = [t for t in token.inner if t not in syntax.QUALIFIERS and t != "static"]
                ctype = derive("array", ctype, length)._replace(
                    restrict=not syntax.RESTRICT.isdisjoint(token.inner),
                    static="static" in token.inner,
                )
        if nested and "@ms_abi" in nested:
            ctype = with_ms_abi(ctype)
        return self._declarator(nested, ctype) if nested else (name, ctype)

    def _unexpected(self, token: Token, name: Token | None) -> str:
        if token in ("&", "&&"):
            return "a reference cannot be bound; use a pointer"
        if token == "=":
            return (
                f"'=' cannot give a default; write {annotations.DEFAULT}(value) after the parameter"
            )
        message = f"{quoted(token)} is unexpected" + (f" after {quoted(name)}" if name else "")
        if self.declared and token.is_word:
            message += "; add a missing ';' or ',', or #define a macro that stands here"
        return message

    # Constants

    def _enum_type(self, enum: Enum) -> CType:
        if enum.type:
            return enum.type
        tokens = enum.tokens
        if "@mode" in tokens:
            raise Refusal("an enum with a mode attribute is not supported")
        tag, body = tag_and_body(tokens)
        entries = [entry for entry in split_commas(body.inner if body else ()) if entry]
        with self.resolving(f"enum {tag or (entries[0][0] if entries else '')}"):
            fixed = None
            if ":" in tokens:
                after = tokens[[*map(str, tokens)].index(":") + 1 :]
                fixed = self.type_name([token for token in after if token.is_word])
                if not fixed.is_integer:
                    raise Refusal("an enum's type must be an integer")
            value = -1
            for name, *rest in entries:
                rest = [token for token in rest if token[0] != "@"]
                if rest and rest[0] != "=":
                    raise Refusal(self._unexpected(rest[0], name))
                given = self._integer(rest[1:]) if rest else Constant("int64", value + 1)
                value = given.value
                narrow = "int32" if fits(value, "int32") else given.type
                enum.values[name] = Constant(fixed.name if fixed else narrow, value)
        values = [constant.value for constant in enum.values.values()] or [0]
        sign = "int" if min(values) < 0 else "uint"
        widths = (8, 16, 32, 64) if "@packed" in tokens else (32, 64)
        for dtype in [fixed.name] if fixed else [f"{sign}{bits}" for bits in widths]:
            if fits(min(values), dtype) and fits(max(values), dtype):
                break
        else:
            raise Refusal("an enum's values do not fit its type")
        for key, constant in enum.values.items():
            if constant.type != "int32":
                enum.values[key] = Constant(dtype, constant.value)
        enum.type = number(dtype)._replace(enum=True)
        return enum.type

    def parse(self, tokens: Tokens, variables: Container[str] = ()) -> Node:
        if not tokens:
            raise Refusal("a value is missing")
        return parse(tokens, lambda t: t not in variables and self.is_type(t))

    def _integer(self, tokens: Tokens) -> Constant:
        constant = self.evaluate(self.parse(tokens))
        if not is_integer(constant.type):
            raise Refusal(f"{quoted(show(tokens))} is not an integer")
        return constant

    def integer(self, tokens: Tokens) -> int:
        return int(self._integer(tokens).value)

    def use(self, ctype: CType) -> CType:
        if ctype.kind == "number" and ctype.written:
            self.used_types[ctype.written] = ctype
        return ctype

    def evaluate(self, node: Node, live: bool = True) -> Constant:
        """Where `live` is false C skips the operand, and only its type counts."""
        op, tokens, operands = node
        if op == "atom":
            return self._atom(tokens, live)
        if op == "call":
            if tokens[0] not in constants.BUILTIN_CALLS:
                raise Refusal(f"{quoted(tokens[0])} is called, which no constant can do")
            return constants.BUILTIN_CALLS[tokens[0]]
        if op == "sizeof":
            return Constant("uint64", self._size(self._operand_type(tokens)))
        first = self.evaluate(operands[0], live)
        if op == "cast":
            ctype = self.use(self.type_name(tokens))
            return constants.convert(first, ctype.name if ctype.kind == "number" else ctype.kind)
        if op.startswith("unary"):
            return constants.unary(op[-1], first)
        if op == "?:":
            yes = self.evaluate(operands[1], live and bool(first.value))
            no = self.evaluate(operands[2], live and not first.value)
            is_kept = yes.type == no.type and not is_integer(yes.type)
            dtype = yes.type if is_kept else constants.common_type(yes.type, no.type)
            return constants.convert(yes if first.value else no, dtype)
        if op in EXTREMES:
            return constants.extreme(op, first, self.evaluate(operands[1], live))
        skipped = op == ("||" if first.value else "&&")
        second = self.evaluate(operands[1], live and not skipped)
        if not live:
            return Constant(constants.result_type(op, first.type, second.type), 0)
        return constants.binary(op, first, second)

    def _atom(self, tokens: Tokens, live: bool) -> Constant:
        name = tokens[0]
        if not name.is_word:
            constant = constants.read_literal(tokens)
            if name[0] == "'" and not 0 <= constant.value < 128:
                self.use(KEYWORD_TYPES[("char",)])
            return constant
        if ctype := self._parameters.get(name):
            if live or not ctype.is_scalar:
                raise Refusal(f"a constant is needed here, not the parameter {quoted(name)}")
            return Constant(ctype.name, 0)
        if enum := self.symbols.enumerators.get(name):
            if name not in enum.values:
                self._enum_type(enum)
            self.used_values[str(name)] = enum.values[name].value
            return enum.values[name]
        if name in constants.KEYWORD_CONSTANTS:
            return constants.KEYWORD_CONSTANTS[name]
        if variable := self.symbols.variable(name):
            return self._variable(name, variable)
        raise Refusal(
            f"{quoted(name)} is neither a parameter nor a constant; "
            "name a constant with #define or an enum"
        )

    def _variable(self, name: Token, variable: Variable) -> Constant:
        if name not in self._constants:
            ctype = self._variable_type(name, variable)
            if not ctype.const or ctype.volatile or not variable.initialiser:
                raise Refusal(
                    f"{quoted(name)} is neither a parameter nor a constant, but a variable; "
                    "name a constant with #define or an enum"
                )
            with self.resolving(name):
                value = self.evaluate(self.parse(variable.initialiser))
            dtype = ctype.name if ctype.kind == "number" else ctype.kind
            self._constants[name] = constants.convert(value, dtype)
            self.use(ctype)
        constant = self._constants[name]
        # C lets no assertion name one that is only const.
        if is_integer(constant.type) and (self.declared or "constexpr" in variable.specifiers):
            self.used_values[str(name)] = constant.value
        return constant

    def _size(self, ctype: CType) -> int:
        element = ctype.element
        try:
            size = self.layouts.of(ctype).size
        except Refusal as refusal:
            raise Refusal(f"sizeof: {refusal}") from None
        if self.use(element).kind == "struct":
            self.used_sizes[element.canonical] = self.layouts.of(element).size
        return size
