"""Damaged and oversized input gives a DeclarationError or a result, and never hangs."""

import contextlib
import re
import sys
from functools import partial
from pathlib import Path

import fuzzing
import random_declarations
from prototype_tools import HEADER_PATH

from dlcall import _generate as generate
from dlcall import _prototypes as front
from dlcall._errors import DeclarationError
from dlcall._prototypes.definitions import check_scanned
from dlcall._prototypes.distribution import distribute

SEEDS = [
    """# 1 "k.c"
    typedef long int64_t; typedef struct s { enum { N = 1 << 2, M } e; } s, *sp;
    typedef float v[N];
    /** Doc. */ DLC_EXPORT void f(DLC_BATCH int64_t n, int d, const float x[n][d],
        DLC_OUT v y[(d + 7) & ~7 ? (long)n : sizeof(int)], float e DLC_DEFAULT(1e-6f / 0x1p2)) { ; }
    DLC_EXPORT DLC_DESTRUCTOR void g(sp p); void g(s *q) { "}"; }""",
    """typedef int t __attribute__((aligned(8), mode(SI))); enum e : char { A = 'a', B = -(A % 3) };
    DLC_EXPORT_AS(h) const char *a(DLC_ALIGNED(16) t *x, const char *s DLC_DEFAULT("a\\x41" "b"));
    DLC_EXPORT_AS(h) void *b(double (*x)[B + 9], DLC_OPTIONAL const char *s) __asm__("d");
    DLC_EXPORT int c(int k DLC_FIXED(m * 2), enum e m,
        void (*f)(t, int[2]) DLC_FIXED((void *)0));""",
    """#ifndef H
    #define H
    #define N (3u + 1)
    #if defined(H) && N > 2
    extern "C" { using r = float; class C; r f(const r x[N], std::size_t, C *c) noexcept; }
    #else
    #endif
    dlc_status v(dlc_ctx *c, const dlc_value *a, int32_t n, dlc_value *r);
    void w(float a DLC_DEFAULT(-INFINITY), double b DLC_FIXED(a), DLC_OUT dlc_value *r);
    #endif""",
    """#pragma pack(push, 2)
    struct r { char c : 3, : 0; _Alignas(8) union { long l; struct r *p; }; float t[]; };
    #pragma pack(pop)
    constexpr int W = sizeof(struct r); static const auto H = W / 2; extern short table[H];
    DLC_EXPORT void s(const typeof_unqual(*table) *x DLC_SHAPE(DLC_BATCH rows, *, max)
        DLC_STRIDES(ld, 0, 1), typeof(W + 1) ld, int max, long z DLC_FIXED(rows * sizeof(x[0])),
        DLC_OUT float *y DLC_SHAPE(rows, min(max, max(H, 1))) DLC_STRIDES(1, rows),
        const char *t DLC_SHAPE(({ typeof(z) _a = (z); (void)(&_a); _a + _a; })),
        DLC_INPLACE double *u DLC_SHAPE());""",
    """namespace a::inline v { using r = float; constexpr int K{2}; enum class E : int { x, y = x };
    struct S final { static const int n = K; }; template <class T> struct Op; }
    namespace b { using namespace a; namespace c = ::a; using a::r;
    template <typename T DLC_ONE_OF(r, std::complex<double>), int N DLC_ONE_OF(K, 3),
        bool B DLC_ONE_OF(true, false) = true, class = Op<T>>
    DLC_EXPORT auto f(const T *x DLC_SHAPE(N), E e = c::E::y, r k = static_cast<r>(1)) -> int;
    template <E e = E::x, class O = Op<r>> DLC_BACKWARD(b::h) void g(
        const r grad_y[1], DLC_OUT r grad_x[1]) noexcept {}
    template <> DLC_EXPORT void h<r, -1>(const r x[1], DLC_OUT r y[1], a::S *s = {}); }""",
    """constexpr int B = 256; template <class T> struct P { const T *x DLC_SHAPE(n); int n; };
    extern "C" DLC_EXPORT DLC_GRID((n + B - 1) / B, k, 2) DLC_BLOCK(min(n, B)) DLC_SHARED(n * 4)
    DLC_REQUIRE(n % 2 == 0 && "even") __attribute__((global, launch_bounds(B))) void a(long n,
        int k, const float *__restrict__ x DLC_SHAPE(n), DLC_OUT DLC_ZEROED float y[1]) {}
    template <class T DLC_ONE_OF(float, int)> DLC_EXPORT DLC_GRID(1) DLC_BLOCK(n)
    __attribute__((global)) void b(DLC_UNPACK P<T> p) {}
    DLC_EXPORT DLC_CUDA DLC_AUTOCAST void c(int n, DLC_IN float *x DLC_SHAPE(n));""",
    """struct at { float u, v DLC_DEFAULT(2); }; typedef struct { signed char tag; long rows, ld;
        const float *x DLC_SHAPE(DLC_BATCH rows, 4) DLC_STRIDES(ld, 1); DLC_UNPACK struct at at;
        DLC_OUT float *y DLC_SHAPE(rows), *z DLC_SHAPE(rows, 2); void *p DLC_FIXED(0); } args;
    DLC_EXPORT DLC_PARALLEL DLC_NOGIL void a(DLC_UNPACK const args *a) { a->y[0] = 1; }
    DLC_EXPORT void b(int n, const float x[n], DLC_OUT float y[n], DLC_SCRATCH float w[n]);
    DLC_BACKWARD(b) void c(int n, const float w[n], const float grad_y[n],
        DLC_OUT DLC_OPTIONAL float grad_x[n]);
    DLC_EXPORT void d(DLC_OUT float *one, DLC_UNPACK struct at q) { *one = q.u; }""",
    """struct db; const char *why(struct db *); int bad(long); void drop(void *);
    DLC_EXPORT DLC_CHECK(result == 0, why) int a(DLC_KEEP struct db *d, DLC_OUT struct db **e);
    DLC_EXPORT DLC_DESTRUCTOR DLC_CHECK(result != -1, errno) int b(struct db *d);
    DLC_EXPORT DLC_CHECK(result) DLC_FREE(drop) DLC_SHAPE(h, 3) unsigned char *c(
        const void *data DLC_SHAPE(size), int size, DLC_OUT int *h);
    DLC_EXPORT DLC_CHECK(!bad(result), s) long d(DLC_FREE(drop) DLC_OUT char **s);
    DLC_EXPORT DLC_BORROWED struct db *e(struct db *d, DLC_BORROWED DLC_OUT const char **t);
    DLC_EXPORT DLC_CHECK(info == 0) void g(DLC_SCALAR const int *n, double *x DLC_SHAPE(n),
        DLC_SCALAR double *sum, DLC_OUT int *info);""",
    """typedef double unary(double); typedef struct __attribute__((packed)) source {
        void (*fill)(double *y DLC_SHAPE(size), struct source *self); int size; unary *table[2];
        unsigned low : 3, : 2, high : 27; struct { char name[8]; double _Complex z; }; } source;
    typedef float v4 __attribute__((vector_size(16)));
    DLC_EXPORT DLC_GIL unary *a(DLC_KEEP DLC_OPTIONAL unary *f, DLC_OUT unary **g, source s);
    DLC_EXPORT source b(int n, const v4 x[n], DLC_OUT source *t, double _Complex z, char c,
        int (*h)(DLC_SCALAR const int *k, float *a DLC_SHAPE(n, k) DLC_STRIDES(1, ld), int ld,
            char *const words[2], const void *data DLC_SHAPE(k)), int (*v)(const char *, ...));""",
]
DECLARED = front.parse_declarations("void f(void); void b::g(char *x DLC_SHAPE(n, n));")
READERS = [
    front.scan,
    front.scan_cplusplus,
    front.parse_declarations,
    partial(front.parse_declarations, existing=True),
]


def read(text, readers=READERS):
    """Runs every stage on `text`, and counts the readers that accept it."""
    accepted = 0
    with contextlib.suppress(DeclarationError):
        distribute(DECLARED, [text])
    for reader in readers:
        with contextlib.suppress(DeclarationError):
            prototypes = reader(text)
            fuzzing.check_runtime_agrees(front.signature_text(prototypes))
            if reader is front.scan:
                check_scanned(prototypes, text)
            if reader is not READERS[-1]:
                generate_all(prototypes, len(text))
            accepted += bool(prototypes)
    return accepted


def generate_all(prototypes, variant):
    options = {name: bool(variant >> i & 1) for i, name in enumerate(["cplusplus", "cuda"])}
    generate.table_source([prototypes], [0])
    generate.thunk_source(prototypes, 0, HEADER_PATH, on_cpu=variant % 8 == 7, **options)
    for index, prototype in enumerate(prototypes):
        if prototype.launch:
            generate.kernel_checks(prototype, index)


def oversized():
    n = 10_000
    read_large = partial(read, readers=READERS[:-1])

    def function(parameters):
        return f"DLC_EXPORT void f({parameters});"

    def chain(link, count):
        return "".join(link.format(i + 1, i) for i in range(count))

    limited = {
        function("int " + "(" * n + "x" + ")" * n): "nest more than 32",
        function("int " + "*" * n + "x"): "more than 64 levels",
        function("int x" + "[1]" * 17): "limit is 16",
        function("int," * n + "int"): "limit is 127",
        function("int " + "x" * n): "255 bytes",
        function("int x DLC_DEFAULT(" + "- " * n + "1)"): "more than 256 tokens",
        function("int x DLC_DEFAULT(" + "9" * n + ")"): "not a constant",
        function("int n, int x[" + "n + " * 40 + "n]"): "more than 64 operands",
        function(
            "int n0" + chain(", int n{0} DLC_FIXED(n{1} + n{1})", 99)
        ): "more than 64 operands",
        "typedef int t0;"
        + chain("typedef t{1} t{0};", 999)
        + function("t999"): "more than 64 deep",
        "enum {e0};" + chain("enum {{e{0} = e{1}}};", 999) + function("int x[e999]"): "64 deep",
        chain("#define m{0} m{1} m{1}\n", 60) + "m60": "expand to more than",
        "const " * n + "int " + "f(void)," * n + "g(void);": "more than 64 words",
        chain("DLC_EXPORT_AS(f) void f{0}(int *x);", 2): "never be chosen",
    }
    for text, reason in limited.items():
        try:
            front.signature_text(front.parse_declarations(text))
        except DeclarationError as error:
            assert reason in str(error) and len(str(error)) < 500, (reason, str(error)[:500])
        else:
            raise AssertionError(reason)
    repeated = ["{", "}", "(", "/*", '"', "'", "\\\n", "/**/", "struct {} ", 'R"(', "#if 1\n", " "]
    for piece in [*repeated, "enum ", "a ", "#", "1'", "[[", "namespace ", "\\", "#if !defined "]:
        read_large(piece * n + function("void"))
    for piece in ["a<", "a<b>::", "namespace a {", "using namespace a; namespace a {}"]:
        read_large(piece * (n // 4) + function("a::b x"))
    for expression in [
        "(int)(" * 30 + "1" + ")" * 30,
        "(1 + " * 30 + "1" + ")" * 30,
        "- " * 250 + "1",
    ]:
        read_large(function(f"int x DLC_DEFAULT({expression})"))
    # Each of these would take 2^50 steps if what it depends on were read each time it is named.
    doubling = {
        "char v0;" + chain("char v{0}[sizeof(v{1}) + sizeof(v{1})];", 50): "v50",
        "struct s0 { int i; };" + chain("struct s{0} {{ struct s{1} a, b; }};", 50): "struct s50",
        "struct s0 {};"
        + chain(
            "struct s{0} {{ int __attribute__((vector_size(sizeof(struct s{1})))) *a, *b, c; }};",
            50,
        ): "struct s50",
        "": "({ int a0 = 1;" + chain("int a{0} = a{1} + a{1};", 50) + "a50; })",
    }
    for text, operand in doubling.items():
        read_large(text + function(f"long x DLC_FIXED(sizeof({operand}))"))
    shaped = "struct s{0} {{}}; DLC_EXPORT void f{0}(struct s{0} *h, char *x DLC_SHAPE(n, n));"
    assert read_large(chain(shaped, 300)) == 3
    assert read_large(chain("DLC_EXPORT void f{0}(int n, float x[n + {0}]);\n", 1000)) == 3


def test_the_seeds_are_valid_and_hold_every_annotation():
    assert [read(seed) for seed in SEEDS] == [3, 4, 2, 3, 2, 2, 4, 4, 4]
    block = Path(HEADER_PATH).read_text().partition("#ifndef DLC_SCANNING")[2].partition("\n\n")[0]
    annotations = set(re.findall(r"#define (DLC_\w+)", block))
    assert len(annotations) > 30 and annotations <= set(re.findall(r"\w+", "".join(SEEDS)))


def test_mutated_input_fails_only_with_a_declaration_error():
    fuzzing.run_cases(__file__, "mutated", 400)


def test_any_mix_of_annotations_fails_only_with_a_declaration_error():
    fuzzing.run_cases(__file__, "mixed", 150)


def test_any_expression_fails_only_with_a_declaration_error():
    fuzzing.run_cases(__file__, "expressions", 200)


def test_oversized_input_meets_a_stated_limit():
    fuzzing.run(__file__, "oversized")


MODES = {
    "mutated": partial(fuzzing.try_cases, fuzzing.Mutator(SEEDS), read),
    "mixed": partial(fuzzing.try_cases, random_declarations.declarations, read),
    "expressions": partial(fuzzing.try_cases, random_declarations.with_expression, read),
    "oversized": oversized,
}

if __name__ == "__main__":
    MODES[sys.argv[1]](*sys.argv[2:])
