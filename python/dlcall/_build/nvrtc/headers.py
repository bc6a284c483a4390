"""What stands in for the headers of the host, which NVRTC lacks, and for CUDA's own in a scan."""

import re
from collections.abc import Container

from ..._c.headers import CUDA_VECTORS, HEADER_MACROS, HEADER_TYPES
from ..._c.types import NUMBERS


def _integers() -> dict[str, str]:
    """As CCCL has them under NVRTC, since it repeats these typedefs."""
    widths = {8: "char", 16: "short", 32: "int", 64: "long long"}
    found = {}
    for prefix, sign in (("", "signed"), ("u", "unsigned")):
        for bits, name in widths.items():
            for family in ("", "_least", "_fast"):
                found[f"{prefix}int{family}{bits}_t"] = f"{sign} {name}"
        for name in ("intptr_t", "intmax_t"):
            found[prefix + name] = f"{sign} long long"
    return found


def _limits() -> dict[str, str]:
    limits = {
        name: re.sub(r"(\d{19,})(u?)", r"\1\2ll", value) if "INT" in name or "LL" in name else value
        for name, value in HEADER_MACROS.items()
        if re.fullmatch(r"M_\w+|[A-Z0-9]+_(MIN|MAX|EPSILON|BIT)", name)
    }
    infinity = "__builtin_huge_valf()"
    return limits | {
        **{"INFINITY": infinity, "HUGE_VALF": infinity, "HUGE_VAL": "__builtin_huge_val()"},
        **{"NAN": '__builtin_nanf("")', "M_1_PI": "0.31830988618379067154"},
        **{"M_2_PI": "0.63661977236758134308", "M_2_SQRTPI": "1.12837916709551257390"},
        "M_LOG10E": "0.43429448190325182765",
    }


# A scan knows these by name, and NVRTC does not. So only the compiler gets them.
BUILTINS = """\
#define __builtin_huge_valf() (1.0f / 0.0f)
#define __builtin_huge_val() (1.0 / 0.0)
#define __builtin_nanf(tag) (0.0f / 0.0f)
#define __builtin_offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))
#define offsetof __builtin_offsetof
template <class T> struct dlc_referred_ { typedef T type; };
template <class T> struct dlc_referred_<T &> { typedef T type; };
#define __typeof__(value) typename dlc_referred_<decltype(value)>::type
"""
_LITERALS = """\
#define INT32_C(x) x
#define UINT32_C(x) x##u
#define INT64_C(x) x##ll
#define UINT64_C(x) x##ull
"""


def _typedefs(taken: Container[str] = ()) -> str:
    return "".join(
        f"typedef {ctype} {name};\n" for name, ctype in _integers().items() if name not in taken
    )


def _in_std(names: str) -> str:
    return f"namespace std {{ {' '.join(f'using ::{name};' for name in names.split())} }}\n"


def _from_cccl(name: str) -> str:
    return f"#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"


_MATH = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 "
    "expm1 fabs floor fma fmax fmin fmod frexp hypot isfinite isinf isnan ldexp lgamma llrint "
    "llround log log10 log1p log2 lrint lround modf nearbyint pow remainder rint round signbit sin "
    "sinh sqrt tan tanh tgamma trunc"
)
_EXTREMES = """namespace std {
template <class T> constexpr const T &min(const T &a, const T &b) { return b < a ? b : a; }
template <class T> constexpr const T &max(const T &a, const T &b) { return a < b ? b : a; }
}
"""
# NVRTC has built in what device code can use of these.
_BUILT_IN = (
    "cfloat climits cuda.h float.h initializer_list limits.h stdbool.h stddef.h stdio.h stdlib.h "
    "string.h"
)
# NVRTC's own `assert` is defined before any NDEBUG of the user's.
ASSERT = """\
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#define DLC_ASSERT_REPLACED_
#elif defined(DLC_ASSERT_REPLACED_)
#undef assert
#define assert(x) ((x) ? (void)0 : __assertfail(#x, __FILE__, __LINE__, __func__, 1))
#endif
"""
_ONCE = {
    **dict.fromkeys(_BUILT_IN.split(), ""),
    **{name: _from_cccl(name) for name in ("array", "limits", "tuple", "type_traits", "utility")},
    "algorithm": _EXTREMES,
    "cmath": _in_std(_MATH),
    "cstddef": _in_std("size_t ptrdiff_t"),
    "cstdio": _in_std("printf size_t"),
    "cstdlib": _in_std("abs free labs llabs malloc size_t"),
    "cstring": _in_std("memcpy memset size_t"),
    "cstdint": "#include <stdint.h>\n" + _in_std(" ".join(_integers())),
    "inttypes.h": "#include <stdint.h>\n",
    "math.h": "#include <cmath>\n",
    "stdint.h": _typedefs(),
}
STANDARD = {name: "#pragma once\n" + text for name, text in _ONCE.items()}
STANDARD |= dict.fromkeys(("assert.h", "cassert"), ASSERT)


def prelude(source: str, version: tuple[int, int]) -> str:
    """What nvcc's implicit headers give every source. One that was written for NVRTC may define the
    integers itself, and in another way."""
    own = re.findall(r"\btypedef\b[\w ]*?\b(u?int\w+_t) *;|\busing +(u?int\w+_t) *=", source)
    number = str(1000 * version[0] + 10 * version[1])
    macros = _limits() | {"CUDA_VERSION": number, "CUDART_VERSION": number}
    return (
        "#pragma nv_diag_suppress 47\n"  # such a source, or CCCL, may define the macros again
        + "".join(f"#define {name} {value}\n" for name, value in macros.items())
        + _LITERALS
        + "typedef unsigned uint; typedef unsigned short ushort; typedef long ssize_t;\n"
        + _typedefs({name for pair in own for name in pair})
    )


def predefined(version: tuple[int, int], architecture: str, standard: str) -> dict[str, str]:
    """NVRTC's macros, as far as a scan needs them. The compiler corrects any #if on the others."""
    places = ("global", "device", "host", "shared", "constant", "managed")
    years = {"11": 201103, "14": 201402, "20": 202002}
    macros = {
        **{f"__{name}__": f"__attribute__(({name}))" for name in places},
        **dict.fromkeys(("__CUDACC__", "__CUDACC_RTC__", "__LP64__"), "1"),
        "__CUDACC_VER_MAJOR__": str(version[0]),
        "__CUDACC_VER_MINOR__": str(version[1]),
        "__CUDA_ARCH__": architecture.partition("_")[2].rstrip("af") + "0",
        "__cplusplus": f"{years.get(standard[-2:], 201703)}L",
        "__forceinline__": "inline",
        "NULL": "0",
    }
    return {name: f" {value}" for name, value in macros.items()} | {
        "__align__": "(n) __attribute__((aligned(n)))"
    }


# CUDA has these only as typedefs, so no check may put `struct` before them.
_PAIRS = {"half2": "__half2", "nv_bfloat162": "__nv_bfloat162"}


def known_types(expanded: str, has_headers: bool) -> str:
    """For a scan alone: those of CUDA's types that the text names. `has_headers` says that it
    includes one of CUDA's, without which a name such as `half` can only be its own."""
    words = set(re.findall(r"\w+", expanded))
    words |= {_PAIRS[name] for name in words & _PAIRS.keys()}
    lines = [
        '#line 1 "vector_types.h"',
        "typedef unsigned long size_t; typedef long ptrdiff_t;",
        "typedef struct CUstream_st *cudaStream_t;",
    ]
    for name in sorted(words & HEADER_TYPES.keys()):
        ctype = HEADER_TYPES[name]
        is_vector = name in CUDA_VECTORS
        if ("half" in name or "nv_" in name) and not has_headers:
            continue
        if name in _PAIRS:
            lines.append(f"typedef struct {_PAIRS[name]} {name};")
        elif is_vector and ctype.layout and ctype.lane:
            # The compiler is asked to confirm each named member, and a class's are not known.
            members = f"unsigned : {8 * NUMBERS[ctype.lane.name][0] * ctype.lanes};"
            if ctype.lane.is_scalar:
                members = f"{ctype.lane.canonical} {', '.join('xyzw'[: ctype.lanes])};"
            aligned = f"__attribute__((aligned({ctype.layout[1]})))"
            lines.append(f"struct {aligned} {name} {{ {members} }};")
        elif ctype.kind == "number" and ctype.canonical.startswith("struct __"):
            lines.append(f"{ctype.canonical}; typedef {ctype.canonical} {name};")
    return "\n".join(lines) + "\n"
