"""Expressions over parameters, written in the form that the runtime evaluates."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._c import constants
from .._c.constants import Constant
from .._c.functions import Parameter
from .._c.grammar import EXTREMES, Node
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, Tokens, quoted
from .._c.types import CType, fits, integer_range, is_integer

MAX_TERMS = 64

_PRECEDENCE = {
    **dict.fromkeys(("*", "/", "%"), 9),
    **dict.fromkeys(("+", "-"), 8),
    **dict.fromkeys(("<<", ">>"), 7),
    **dict.fromkeys(("<", "<=", ">", ">="), 6),
    **dict.fromkeys(("==", "!="), 5),
    "&": 4,
    "^": 3,
    "|": 2,
}
_CONDITIONAL, _UNARY, _PRIMARY = 1, 10, 11
NAME = re.compile(r"\b[^\W\d]\w*+(?!\()")  # of an integer in a term's text, and not of a function


class Term(NamedTuple):
    text: str
    type: str
    precedence: int = _PRIMARY
    size: int = 1  # operands and operators
    parameter: int | None = None  # set if it is a lone parameter
    value: int | None = None  # set if it is a constant
    uses: frozenset[int] = frozenset()  # the parameters in it

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def _literal(constant: Constant) -> Term:
    if not is_integer(constant.type):
        raise Refusal("a size must be computed from integers alone")
    dtype, value = constants.promote(constant.type), constant.value
    suffix = constants.INTEGER_SUFFIXES[dtype]
    if value >= 0:
        return Term(f"{value}{suffix}", dtype, value=value)
    if value == integer_range(dtype)[0]:
        return Term(f"({value + 1}{suffix} - 1)", dtype, size=4, value=value)
    return Term(f"{value}{suffix}", dtype, _UNARY, 2, value=value)


def _is_huge(term: Term) -> bool:
    return term.value is not None and not fits(term.value, "int64")


def _combine(text: str, dtype: str, precedence: int, *operands: Term) -> Term:
    if any(map(_is_huge, operands)):
        raise Refusal("a step of this size would pass INT64_MAX")
    size = 1 + sum(operand.size for operand in operands)
    if size > MAX_TERMS:
        raise Refusal(f"an expression has more than {MAX_TERMS} operands and operators")
    uses = frozenset(index for operand in operands for index in operand.uses)
    return Term(text, dtype, precedence, size, uses=uses)


def _binary(op: str, left: Term, right: Term) -> Term:
    if op in ("&&", "||"):
        truth = _binary("!=", right, _ZERO)
        return _choice(left, truth, _ZERO) if op == "&&" else _choice(left, _ONE, truth)
    dtype = constants.result_type(op, left.type, right.type)
    if op in ("/", "%") and right.value == 0:
        raise Refusal("a size is divided by zero")
    if op == "&" and _is_huge(left) != _is_huge(right):
        # The runtime computes in int64, where a mask such as ~7UL is negative.
        mask, other = (left, right) if _is_huge(left) else (right, left)
        signed = _literal(constants.convert(Constant(mask.type, mask.value), "int64"))
        return _cast(_binary(op, other, signed), dtype)
    level = _PRECEDENCE[op]
    return _combine(
        f"{left.within(level)} {op} {right.within(level + 1)}", dtype, level, left, right
    )


def _choice(test: Term, yes: Term, no: Term) -> Term:
    test_text, yes_text, no_text = (term.within(_CONDITIONAL + 1) for term in (test, yes, no))
    dtype = constants.common_type(yes.type, no.type)
    return _combine(f"{test_text} ? {yes_text} : {no_text}", dtype, _CONDITIONAL, test, yes, no)


def _extreme(op: str, left: Term, right: Term) -> Term:
    dtype = constants.common_type(left.type, right.type)
    return _combine(f"{op}({left.text}, {right.text})", dtype, _PRIMARY, left, right)


def _untyped(term: Term, role: str) -> Term:
    """A constant dimension or stride is written without its C type."""
    if term.value is None:
        return term
    if not 0 <= term.value <= integer_range("int64")[1]:
        raise Refusal(f"a {role} cannot be {term.value}")
    return _literal(Constant("int32" if fits(term.value, "int32") else "int64", term.value))


def _negate(term: Term) -> Term:
    return _combine("-" + term.within(_PRIMARY), constants.promote(term.type), _UNARY, term)


def _complement(term: Term) -> Term:
    inverted = _literal(constants.unary("~", Constant(term.type, term.value or 0)))
    return inverted if term.value is not None else _binary("-", inverted, term)


def _cast(term: Term, dtype: str) -> Term:
    if dtype == "bool":
        return _binary("!=", term, _ZERO)
    return term if dtype == term.type else _combine(f"{dtype}({term.text})", dtype, _PRIMARY, term)


_ZERO, _ONE = _literal(Constant("int32", 0)), _literal(Constant("int32", 1))


def renamed(text: str, names: Mapping[str, str]) -> str:
    """An expression with something else in place of these integers."""
    return NAME.sub(lambda found: names.get(found[0], found[0]), text)


def names_in(node: Node) -> Iterator[Token]:
    if node.op == "atom":
        yield node.tokens[0]
    for operand in node.operands:
        yield from names_in(operand)


class Sizes:
    """The expressions of one function."""

    def __init__(self, parameters: tuple[Parameter, ...], names: list[str], scope: Scope) -> None:
        self._parameters, self._names, self._scope = parameters, names, scope
        self.everyone = {str(each.name): i for i, each in enumerate(parameters) if each.name}
        self.all_types = self._types(self.everyone)
        self._derived: dict[int, Term | None] = {}

    def dimension(self, tokens: Tokens, owner: int | None) -> Term:
        """`owner` is set for brackets that the compiler reads, which see only what is before it."""
        if not tokens or tokens == ["*"]:
            return Term("*", "int64")
        visible = self.everyone
        if owner is not None:
            visible = {name: i for name, i in visible.items() if i < owner}
        node = self._scope.parse(tokens, visible)
        try:
            with self._scope.within(self._types(visible)):
                term = self._term(node, visible, alone=True)
        except Refusal:
            for name in names_in(node):
                if name in self.everyone and name not in visible:
                    raise Refusal(
                        f"in C, brackets can only name an earlier parameter; move {quoted(name)} "
                        "before this one, or use a pointer with DLC_SHAPE, which can name any"
                    ) from None
            raise
        return _untyped(term, "dimension")

    def stride(self, tokens: Tokens) -> Term:
        node = self._scope.parse(tokens, self.everyone)
        term = self._annotated(node)
        if (value := self.value_of(term)) is not None and value < 0:
            raise Refusal(f"a stride cannot be negative, and this one is {value}")
        return _untyped(term, "stride")

    def condition(self, tokens: Tokens) -> Term:
        node = self._scope.parse(tokens, self.everyone)
        for name in names_in(node):
            if name in self.everyone and not self.all_types[name].is_integer:
                is_pointer = self.all_types[name].kind == "pointer"
                raise Refusal(
                    f"parameter {quoted(name)} is no integer, and a condition is over sizes, "
                    "strides and integers"
                    + "; for an address, use DLC_ALIGNED or leave out DLC_OPTIONAL"
                    * is_pointer
                )
        return self._annotated(node)

    def geometry(self, tokens: Tokens) -> Term:
        """A size of a launch."""
        return _untyped(self._annotated(self._scope.parse(tokens, self.everyone)), "size")

    def term(self, node: Node) -> Term:
        return self._annotated(node)

    def value_of(self, term: Term) -> int | None:
        """Of a constant, or of a lone parameter that is fixed to one."""
        if term.parameter is None:
            return term.value
        fixed = self._parameters[term.parameter].annotations.get("DLC_FIXED")
        constant = fixed and self.constant(fixed)
        return constant.value if constant and is_integer(constant.type) else None

    def _types(self, visible: Mapping[str, int]) -> dict[str, CType]:
        return {name: self._parameters[index].type for name, index in visible.items()}

    def fixed_node(self, index: int) -> Node | None:
        """The argument of a parameter's DLC_FIXED, if that names other parameters."""
        fixed = self._parameters[index].annotations.get("DLC_FIXED")
        if fixed is None:
            return None
        node = self._scope.parse(fixed.inner, self.everyone)
        return node if any(name in self.everyone for name in names_in(node)) else None

    def derived(self, index: int) -> Term | None:
        """The value of an integer that is fixed to other parameters."""
        if index in self._derived:
            if self._derived[index] is None:
                raise Refusal(f"DLC_FIXED makes {quoted(self._names[index])} depend on itself")
            return self._derived[index]
        node = self.fixed_node(index)
        if node is None:
            return None
        self._derived[index] = None
        term = self._derived[index] = self._annotated(node)
        return term

    def constant(self, annotation: Token) -> Constant:
        node = self._scope.parse(annotation.inner)
        for token in names_in(node):
            if token in self.everyone:
                raise Refusal(f"{annotation} needs a constant here, not {quoted(token)}")
        with self._scope.within(self.all_types):
            return self._scope.evaluate(node)

    def _annotated(self, node: Node) -> Term:
        """An annotation sees every parameter."""
        with self._scope.within(self.all_types):
            return self._term(node, self.everyone, alone=True)

    def _term(self, node: Node, visible: Mapping[str, int], alone: bool = False) -> Term:
        op, tokens, operands = node
        if not any(name in visible for name in names_in(node)):
            return _literal(self._scope.evaluate(node))
        if op == "atom":
            return self._parameter(visible[tokens[0]], alone)
        if op == "&" and operands[1].op == "unary ~":
            mask = self._term(operands[1].operands[0], visible)
            whole = self._term(operands[0], visible)
            if mask.type == "uint64" and mask.value is None:  # its complement passes INT64_MAX
                return _binary("-", whole, _binary("&", whole, mask))
            return _binary("&", whole, _complement(mask))
        terms = [self._term(operand, visible) for operand in operands]
        if op == "cast":
            ctype = self._scope.use(self._scope.type_name(tokens))
            if not ctype.is_integer:
                raise Refusal("a size must be computed from integers alone")
            return _cast(terms[0], ctype.name)._replace(parameter=None)
        if op == "unary +":
            return terms[0]._replace(parameter=None)
        if op == "unary -":
            return _negate(terms[0])
        if op == "unary !":
            return _binary("==", terms[0], _ZERO)
        if op == "unary ~":
            return _complement(terms[0])
        if op in EXTREMES:
            return _extreme(op, *terms)
        return _choice(*terms) if op == "?:" else _binary(op, *terms)

    def _parameter(self, index: int, alone: bool) -> Term:
        parameter, name = self._parameters[index], self._names[index]
        if not parameter.type.is_integer:
            raise Refusal(f"{quoted(name)} is not an integer parameter, so no size can name it")
        dtype = parameter.type.name
        if derived := self.derived(index):
            # The runtime checks the derived parameter's own range, so a lone one needs no cast.
            return derived if alone else _cast(derived, dtype)
        return Term(name, dtype, parameter=index, uses=frozenset([index]))
