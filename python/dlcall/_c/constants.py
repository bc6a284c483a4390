"""Arithmetic on constants, with C's types, conversions and rounding."""

import math
import operator
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from .tokens import Refusal, Tokens, quoted, unescape
from .types import CHAR_IS_SIGNED, NUMBERS, fits, integer_range, is_integer

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]*)(u?l{0,2}|l{1,2}u)")
_FLOAT = re.compile(
    r"(0x[0-9a-f.]+p[+-]?[0-9]{1,5}|[0-9]*\.[0-9]*(?:e[+-]?[0-9]{1,5})?|[0-9]+e[+-]?[0-9]{1,5})"
    r"(|f|l|f32|f64)"
)
_RAW = re.compile(r'R"([^(]*)\((.*)\)\1"', re.DOTALL)
_FLOAT_SUFFIXES = {"f": "float32", "f32": "float32", "l": "float128"}
_RANKS = ("int32", "uint32", "int64", "uint64", "float32", "float64", "float128")
INTEGER_SUFFIXES = {"int32": "", "uint32": "u", "int64": "l", "uint64": "ul"}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


class Constant(NamedTuple):
    type: str  # a dtype, "pointer" or "string"
    value: Any


BUILTIN_CALLS = {
    f"__builtin_{name}{suffix}": Constant(_FLOAT_SUFFIXES.get(suffix, "float64"), value)
    for name, value in (("inf", math.inf), ("huge_val", math.inf), ("nan", math.nan))
    for suffix in ("", "f", "l")
}
KEYWORD_CONSTANTS = {
    "true": Constant("bool", 1),
    "false": Constant("bool", 0),
    "nullptr": Constant("pointer", 0),
    "__null": Constant("pointer", 0),
}


def read_literal(tokens: Tokens) -> Constant:
    token = tokens[0]
    if token[-1] == '"':
        pieces = [_cooked(piece.removeprefix("u8")) for piece in tokens]
        if all(piece[0] == '"' and len(piece) > 1 for piece in pieces):
            return Constant("string", b"".join(unescape(piece[1:-1]) for piece in pieces))
        raise Refusal(f"{quoted(token)} is not a plain or UTF-8 string")
    if token[0] == token[-1] == "'" and len(data := unescape(token[1:-1])) == 1:
        return Constant("int32", int.from_bytes(data, signed=CHAR_IS_SIGNED))
    text = token.lower().replace("'", "") if len(token) <= 1000 and token[0] != "'" else ""
    if match := _INTEGER.fullmatch(text):
        return _integer_literal(match[1], match[2])
    if match := _FLOAT.fullmatch(text):
        try:
            return _float_literal(match[1], _FLOAT_SUFFIXES.get(match[2], "float64"))
        except OverflowError:
            raise Refusal(f"{quoted(token)} is too large") from None
        except ValueError:
            pass
    raise Refusal(f"{quoted(token)} is not a constant that dlcall reads")


def _cooked(string: str) -> str:
    """A raw string as an ordinary one."""
    raw = _RAW.fullmatch(string)
    return '"' + raw[2].replace("\\", "\\\\") + '"' if raw else string


def _integer_literal(digits: str, suffix: str) -> Constant:
    value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    for dtype in _RANKS[2 * ("l" in suffix) : 4]:
        allowed = "u" in suffix or digits[0] == "0" if dtype[0] == "u" else "u" not in suffix
        if allowed and fits(value, dtype):
            return Constant(dtype, value)
    raise Refusal(f"{quoted(digits)} is too large for its type; an unsigned one ends in 'u'")


def _float_literal(digits: str, dtype: str) -> Constant:
    is_hex = digits.startswith("0x")
    value = float.fromhex(digits) if is_hex else float(digits)
    if dtype == "float32" and _is_float32_tie(value):
        from fractions import Fraction

        if is_hex:
            mantissa, exponent = digits[2:].split("p")
            shift = int(exponent) - 4 * len(mantissa.partition(".")[2])
            exact = int(mantissa.replace(".", ""), 16) * Fraction(2) ** shift
        else:
            exact = Fraction(digits)
        value = _toward(value, exact)
    value = round_float32(value) if dtype == "float32" else value
    if math.isinf(value):
        raise OverflowError
    return Constant(dtype, value)


def _is_float32_tie(value: float) -> bool:
    below, above = (round_float32(math.nextafter(value, end)) for end in (-math.inf, math.inf))
    return below != above


def _toward(value: float, exact: Any) -> float:
    """Undoes the harm of rounding twice, where the first rounding landed on a tie."""
    if exact == value or round_float32(value) == value:
        return value
    moved = math.nextafter(value, math.inf if exact > value else -math.inf)
    is_tie = struct.pack("<d", value)[:3] == bytes(3)
    return moved if is_tie else value


def round_float32(value: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def promote(dtype: str) -> str:
    if dtype in _RANKS:
        return dtype
    if is_integer(dtype):
        return "int32"
    raise Refusal(f"a {dtype} cannot be used in arithmetic")


def common_type(a: str, b: str) -> str:
    return max(promote(a), promote(b), key=_RANKS.index)


def convert(constant: Constant, dtype: str) -> Constant:
    """What a cast gives."""
    source, value = constant
    if source == dtype:
        return constant
    if source == "string" and dtype == "pointer":
        return constant
    if dtype == "pointer" and is_integer(source):
        return Constant(dtype, value % 2**64)
    if source == "string" or not (is_integer(dtype) or dtype in _RANKS):
        raise Refusal(f"a {source} constant cannot be cast to {dtype}")
    if dtype == "bool":
        return Constant(dtype, int(value != 0))
    if dtype == "float32":
        return Constant(dtype, round_float32(_toward(float(value), value)))
    if not is_integer(dtype):
        return Constant(dtype, float(value))
    if isinstance(value, float) and not (math.isfinite(value) and fits(int(value), dtype)):
        raise Refusal(f"{value} does not fit {dtype}")
    low, high = integer_range(dtype)
    return Constant(dtype, (int(value) - low) % (high - low + 1) + low)


def unary(op: str, operand: Constant) -> Constant:
    dtype = promote(operand.type)
    if op == "!":
        return Constant("int32", int(operand.value == 0))
    if op == "~":
        _require_integer(op, dtype)
        return _result(dtype, ~operand.value)
    return _result(dtype, -operand.value if op == "-" else operand.value)


def result_type(op: str, left: str, right: str) -> str:
    common = common_type(left, right)
    if op in COMPARISONS or op in ("&&", "||"):
        return "int32"
    if op not in ("+", "-", "*", "/"):
        _require_integer(op, common)
    return promote(left) if op in ("<<", ">>") else common


def binary(op: str, left: Constant, right: Constant) -> Constant:
    dtype = result_type(op, left.type, right.type)
    if op in ("&&", "||"):
        return Constant(dtype, int((all if op == "&&" else any)((left.value, right.value))))
    if op in ("<<", ">>"):
        return _shift(op, dtype, left.value, right.value)
    common = common_type(left.type, right.type)
    if common == "float128":
        raise Refusal("dlcall does no arithmetic in long double; cast the operands to double")
    a, b = convert(left, common).value, convert(right, common).value
    if op in COMPARISONS:
        return Constant(dtype, int(COMPARISONS[op](a, b)))
    if op not in ("/", "%"):
        return _result(dtype, (_ARITHMETIC | _BITWISE)[op](a, b))
    if not is_integer(dtype):
        return _result(dtype, a / b if b else a * math.copysign(math.inf, b))
    if b == 0:
        raise Refusal("a constant is divided by zero")
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return _result(dtype, quotient if op == "/" else a - quotient * b)


def extreme(op: str, left: Constant, right: Constant) -> Constant:
    """min or max, as `?:` would give it."""
    first = binary("<" if op == "min" else ">", left, right).value
    return convert(left if first else right, common_type(left.type, right.type))


def _shift(op: str, dtype: str, value: int, count: int) -> Constant:
    if not 0 <= count < 8 * NUMBERS[dtype][0]:
        raise Refusal(f"{dtype} cannot be shifted by {count}")
    value = value << count if op == "<<" else value >> count
    # Compilers let a bit move into the sign, and enums of flags rely on it.
    if dtype[0] == "i" and fits(value, "u" + dtype):
        return convert(Constant("u" + dtype, value), dtype)
    return _result(dtype, value)


def _require_integer(op: str, dtype: str) -> None:
    if not is_integer(dtype):
        raise Refusal(f"'{op}' needs integers")


def _result(dtype: str, value: Any) -> Constant:
    if dtype == "float32":
        value = round_float32(value)
    elif dtype[0] == "u":
        value %= integer_range(dtype)[1] + 1
    elif dtype[0] == "i" and not fits(value, dtype):
        raise Refusal(f"a constant overflows {dtype}; use a wider type, as in 1L")
    return Constant(dtype, value)
