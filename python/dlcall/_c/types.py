"""C types, as the 64-bit targets have them."""

import os
from typing import NamedTuple

from .declarators import CONST, QUALIFIERS, RESTRICT, VOLATILE
from .tokens import Refusal, Tokens

MAX_DEPTH = 64

VECTOR = "it is a SIMD vector"  # why such a type is unsupported
MS_ABI = "only the platform's own calling convention is supported"

# Generated code asserts this wherever it matters.
CHAR_IS_SIGNED = not os.uname().machine.startswith(("aarch64", "ppc", "riscv", "s390"))

# For each dtype, its size and the C types that have it, the usual one first.
NUMBERS: dict[str, tuple[int, tuple[str, ...]]] = {
    "bool": (1, ("_Bool",)),
    "int8": (1, ("signed char",)),
    "uint8": (1, ("unsigned char",)),
    "int16": (2, ("short",)),
    "uint16": (2, ("unsigned short",)),
    "int32": (4, ("int",)),
    "uint32": (4, ("unsigned",)),
    "int64": (8, ("long", "long long")),
    "uint64": (8, ("unsigned long", "unsigned long long")),
    "float16": (2, ("dlc_f16",)),
    "bfloat16": (2, ("dlc_bf16",)),
    "float8_e4m3fn": (1, ("dlc_f8e4m3",)),
    "float8_e5m2": (1, ("dlc_f8e5m2",)),
    "float8_e8m0fnu": (1, ("dlc_f8e8m0",)),
    "float4_e2m1fn_x2": (1, ("dlc_f4e2m1x2",)),
    "float32": (4, ("float",)),
    "float64": (8, ("double",)),
    "float128": (16, ("long double",)),
    "complex64": (8, ("float _Complex",)),
    "complex128": (16, ("double _Complex",)),
}


class CType(NamedTuple):
    kind: str  # void, number, struct, pointer, array, function or unsupported
    name: str = ""  # a number's dtype, a struct's name, or why the type is unsupported
    canonical: str = ""  # a spelling that needs none of the user's typedefs
    written: str = ""  # a number's spelling in the user's source
    const: bool = False
    volatile: bool = False
    restrict: bool = False
    static: bool = False  # an array declared as x[static n]
    enum: bool = False
    status: bool = False
    align: int | None = 0  # from an `aligned` attribute; None if that cannot be read
    layout: tuple[int, int] | None = None  # the size and alignment, if nothing else gives them
    target: "CType | None" = None
    inner: Tokens = ()  # an array's length, a function's parameters, or a struct with no tag
    depth: int = 0
    lane: "CType | None" = None  # of a SIMD vector, or one of CUDA's
    lanes: int = 0

    @property
    def below(self) -> "CType":
        assert self.target is not None
        return self.target

    @property
    def element(self) -> "CType":
        """What an array holds, through every axis. Any other type is its own."""
        ctype = self
        while ctype.kind == "array":
            ctype = ctype.below
        return ctype

    @property
    def is_integer(self) -> bool:
        return self.kind == "number" and is_integer(self.name)

    @property
    def is_scalar(self) -> bool:
        """Whether it passes by value."""
        return self.is_integer or (self.kind == "number" and self.name in ("float32", "float64"))

    @property
    def is_char(self) -> bool:
        return self.canonical == "char"

    @property
    def is_variadic(self) -> bool:
        return self.kind == "function" and list(self.inner[-1:]) == ["..."]

    def is_struct(self, *names: str) -> bool:
        return self.kind == "struct" and self.name in names


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint", "bool"))


def integer_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    bits = 8 * NUMBERS[dtype][0]
    return (0, 2**bits - 1) if dtype[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def fits(value: int, dtype: str) -> bool:
    low, high = integer_range(dtype)
    return low <= value <= high


def number(dtype: str, canonical: str = "") -> CType:
    canonical = canonical or NUMBERS[dtype][1][0]
    return CType("number", dtype, canonical, canonical)


def unsupported(why: str, canonical: str = "void", size: int = 0) -> CType:
    return CType("unsupported", why, canonical, layout=(size, size) if size else None)


def simd(lane: CType, size: int, spelled: str) -> CType:
    """A vector of `size` bytes, which is 0 if that is not known. `spelled` is its attribute."""
    # Flags decide how a wider one is aligned.
    vector = unsupported(VECTOR, size=size if 0 < size <= 16 else 0)
    vector = vector._replace(const=lane.const, volatile=lane.volatile)
    if lane.kind != "number" or lane.name == "bool" or size <= 0 or size & (size - 1):
        return vector
    lanes = size // NUMBERS[lane.name][0]
    canonical = f"__typeof__({lane.canonical} __attribute__(({spelled})))"
    return vector._replace(canonical=canonical, lane=lane, lanes=lanes) if lanes else vector


def derive(kind: str, target: CType, inner: Tokens = ()) -> CType:
    if target.depth >= MAX_DEPTH:
        raise Refusal(f"the type has more than {MAX_DEPTH} levels")
    return CType(kind, target=target, inner=inner, depth=target.depth + 1)


def with_ms_abi(ctype: CType) -> CType:
    """Makes the function that it is, or leads to, unsupported."""
    if ctype.kind == "function":
        return unsupported(MS_ABI)
    return ctype._replace(target=with_ms_abi(ctype.target)) if ctype.target else ctype


def qualify(ctype: CType, words: Tokens) -> CType:
    """Applies the qualifiers among `words`."""
    if QUALIFIERS.isdisjoint(words):
        return ctype
    if ctype.kind == "array":
        return ctype._replace(target=qualify(ctype.below, words))
    return ctype._replace(
        const=ctype.const or not CONST.isdisjoint(words),
        volatile=ctype.volatile or not VOLATILE.isdisjoint(words),
        restrict=ctype.restrict or not RESTRICT.isdisjoint(words),
    )


def unqualified(ctype: CType) -> CType:
    if ctype.kind == "array":
        return ctype._replace(target=unqualified(ctype.below))
    return ctype._replace(const=False, volatile=False, restrict=False)


def _keyword_types() -> dict[tuple[str, ...], CType]:
    types = {
        "void": CType("void", canonical="void"),
        "char": number("int8" if CHAR_IS_SIGNED else "uint8", "char"),
    }
    for dtype, (size, spellings) in NUMBERS.items():
        for canonical in spellings:
            types[canonical] = number(dtype, canonical)
            if is_integer(dtype) and size > 1:
                stem = canonical.replace("int", "")
                for sign in ("", "signed") if dtype[0] == "i" else ("",):
                    types[f"{sign} {stem}"] = types[f"{sign} {stem} int"] = types[canonical]
    for sign in ("", "signed ", "unsigned "):
        types[f"{sign}__int128"] = unsupported("it is a 128-bit integer", f"{sign}__int128", 16)
    return {tuple(sorted(text.split())): ctype for text, ctype in types.items()}


# By their sorted words.
KEYWORD_TYPES = _keyword_types()

STORAGE_STRUCTS = {
    spellings[0]: dtype for dtype, (_, spellings) in NUMBERS.items() if "dlc_" in spellings[0]
}

# Keywords to some compilers and typedefs to others, so the source's own meaning comes first.
COMPILER_TYPES = {
    "bool": number("bool"),
    "_Float16": number("float16", "_Float16"),
    "__fp16": number("float16", "__fp16"),
    "__bf16": number("bfloat16", "__bf16"),
    "_Float32": number("float32", "_Float32"),
    "_Float64": number("float64", "_Float64"),
    "_Float32x": number("float64", "_Float32x"),
    **{
        name: unsupported(f"{name} has no dtype", name, 16)
        for name in ("_Float64x", "_Float128", "__float128", "__int128_t", "__uint128_t")
    },
    "__builtin_va_list": unsupported("it is a va_list", "__builtin_va_list"),
}


STREAM = "CUstream_st"
