"""Mistakes that only a function's definition shows, and the correct code that resembles them."""

import pytest
from prototype_tools import HEADER, preprocess, run_compiler

import dlcall
from dlcall import DeclarationError
from dlcall import _prototypes as front
from dlcall._prototypes.definitions import check_scanned
from dlcall._prototypes.distribution import distribute

SURROUNDINGS = """
typedef float real;
struct pair { float y[4]; };
static struct pair s, *p = &s;
static float buffer[4], *q;
float *pass(float *);
void fill(float *, float *), repoint(float **);
#define AT(a, i) ((a)[(i)])
#define WITH_LOCAL(code) do { real y[4]; code; } while (0)
"""
CPLUSPLUS = """
void rebind(float *&);
template <class A, class B> struct two { A a; B b; };
namespace other { float y[4]; }
"""

ARRAYS = [
    "for (int i = 0; i < n; i++) y[i] = 2 * x[i];",
    "for (int i = 0; i < n; i++) { if (x[i] > 0) { y[i] = 1; } else y[0] = 0; }",
    "y[0] = 1; y[1] = 2;",
    "if (n) *y = 0; else y[n - 1] = 0;",
    "do y[n] = 0; while (n--);",
    "while (n--) *y++ = *x++;",
    "for (; n--; ++y) *y = 0;",
    "for (; n--; y += 2) *y = 0;",
    "*y = 0; y += 1; *y = 1;",
    "*(y + n) = 0;",
    "*(y + 1) = 0;",
    "float *row = y + 4 * n; *row = 0;",
    "fill(q, y + n);",
    "fill(q, &y[n]);",
    "AT(y, n) = 0;",
    "if (n) (y)[n] = 0;",
    "*y = x[0] * y[n];",
    "*y = (float)y[2];",
    "*y = (float)(y[2]);",
    "if (x[0] > y[n]) return;",
    "if (!y) return; y[n] = s.y[1] + p->y[1];",
    "switch (n) { case 1: { *y = 0; } break; default: y[n] = 0; }",
    "switch (n) { case 1: y[n] = 0; }",
    "goto end; end: y[n] = 0;",
    "*y = sizeof *y; y[n] = 0;",
    "*y = ({ y[n]; });",
]
C_ARRAYS = ["__builtin_memset(y, 0, n * sizeof(float)); y[n - 1] = 1;"]
CPLUSPLUS_ARRAYS = [
    "auto set = [&](int i) { y[i] = 0; }; set(n);",
    "int all[] = {1, 2}; for (int i : all) y[i] = 0;",
]

CORRECT = [
    "*y = 1; *y = *y + 1; *y += 1; (*y)++; ++*y; *(y) = *(y) + n; *y = n + *y + n;",
    "y[0] = 1; ++y[0]; y[0]++; y[0] += n; y[(0)] = y[0u] + y[0x0] + y[00L]; AT(y, 0) = 1;",
    "0[y] = 1;",
    "y[1 - 1] = 1; y[0 * n] = 1; y[(long)0] = 1; y['\\0'] = 1; *(y + 0) = 1; y += 0;",
    "*y = s.y[n] + p->y[n] + *(s.y + n) + *(p->y + n) + (&s) -> y[1];",
    "*y = sizeof y[1];",
    "*y = sizeof(y[1]) + sizeof(y + 2);",
    "*y = sizeof (y)[1];",
    "*y = sizeof *y++;",
    "__typeof__(y[1]) a = 1; *y = a;",
    "*y = __builtin_offsetof(struct pair, y[1]);",
    "fill(y, y + 1);",
    "fill(y, &y[1]);",
    "for (float *at = y; at < y + 1; at++) *at = 0;",
    "*y = *(y + 1 - 1);",
    "((char *)y)[n] = 0;",
    "*((char *)y + n) = 0;",
    "*((char *)(y) + n) = 0;",
    "pass(y)[n] = 0;",
    "*y = *(pass(y) + n);",
    "*y = q - y + n;",
    "if (y) ++n;",
    '*y = "y[n]"[n]; /* y[n] */ // y++\n',
    "--y; y[1] = 0;",
    "y -= 1; y[1] = 0;",
    "*y = 0; y = buffer; y[n] = 0;",
    "*y = 0; (y) = buffer; y[n] = 0;",
    "*y = 0; if (n) (y) = buffer; y[n] = 0;",
    "*y = 0; repoint(&y); y[n] = 0;",
    "*y = 0; repoint(&(y)); y[n] = 0;",
    '*y = 0; __asm__("" : "=r"(y) : "0"(q)); y[n] = 0;',
    '*y = 0; __asm__ volatile("" : "=r"(y) : "0"(q)); y[n] = 0;',
    "{ float y[4]; y[n] = 0; }",
    "{ real *y = buffer; y[n] = 0; }",
    "{ real *y[4]; y[n] = 0; }",
    "{ real *const *y[4]; y[n] = 0; }",
    "{ real (y)[4]; y[n] = 0; }",
    "{ real (y[4]); y[n] = 0; }",
    "{ real (*y)[4] = &buffer; y[n][0] = 0; }",
    "{ real a = 1, y[4]; y[n] = a; }",
    "{ real a[] = {1, 2}, *y[4]; y[n] = a; }",
    "{ __typeof__(n) y[4]; y[n] = 0; }",
    "{ __attribute__((aligned(16))) real *y[4]; y[n] = 0; }",
    "{ struct { int a; } y[4]; y[n].a = 0; }",
    "{ struct local { int a, y[4]; } b; b.y[n] = 0; }",
    "{ enum { y }; n = y + n; }",
    "{ enum { a, y }; n = y + n; }",
    "{ void g(int a, real *y[4]); }",
    "void (*g)(real *y[4]) = (void (*)(real *y[4]))0;",
    "for (int y = 0; y < n; y++) buffer[y] = 0;",
    "for (int a = 0, y; a < n; a++) y++;",
    "switch (n) { case 1: { real *y[4]; y[n] = 0; } }",
    "*y = ({ real *y[4]; y[n] = q; 1; });",
    "WITH_LOCAL(y[n] = 0);",
    "*y = " + "(" * 40 + "1" + ")" * 40 + ";",
]
C_CORRECT = [
    "struct pair a = {.y[1] = 2}; *y = a.y[1];",
    "*y = _Generic(y[1], float: 1, default: y[2]);",
    "*y = __builtin_choose_expr(1, 0, y[2]);",
]
CPLUSPLUS_CORRECT = [
    "*y = 0; rebind(y); y[n] = 0;",
    "*y = 0; decltype(q) &same = y; same = buffer; y[n] = 0;",
    "*y = 0; auto &same = y; same = buffer; y[n] = 0;",
    "*y = 0; (n ? y : q) = buffer; y[n] = 0;",
    "auto g = [](real *y) { return y[1]; }; *y = g(buffer);",
    "auto g = [y = buffer] { return y[1]; }; *y = g();",
    "auto g = [y{q}] { return y[1]; }; *y = g();",
    "{ auto [a, y] = two<int, real *>{1, buffer}; y[n] = a; }",
    "{ two<int, int> y[4]; y[n].a = 0; }",
    "{ using other::y; y[n] = 0; }",
    "*y = other::y[n];",
    "real *all[] = {buffer}; for (real *y : all) y[n] = 0;",
    "if (real *y{buffer}) y[n] = 0;",
    "try { throw buffer; } catch (real *y) { y[n] = 0; }",
    "struct local : pair { float at(int i) { return y[i]; } };",
    "reinterpret_cast<char *>(y)[n] = 0;",
    "decltype(y[1]) a = *y; a = 0;",
    "if constexpr (sizeof(real) == 8) y[1] = 0;",
    '*y = *R"(" y[n] ")";',
]


def definition(body, name="f"):
    return f"DLC_EXPORT void {name}(int n, const float *x, DLC_OUT float *y) {{ {body} }}\n"


def check_c(source):
    text = preprocess(HEADER + source)
    prototypes = front.scan(text)
    check_scanned(prototypes, text)
    return [prototype.name for prototype in prototypes]


def check_declared(text, declare, language="c++"):
    """`text` stands for the preprocessor's output."""
    units = distribute(front.parse_declarations(declare), [text], [language])
    return [prototype.identifier for prototype in units[0]]


def check_cplusplus(body):
    source = SURROUNDINGS + CPLUSPLUS + f"void f(int n, const float *x, float *y) {{ {body} }}"
    declare = "void f(int n, const float x[n], DLC_OUT float *y);"
    return check_declared(preprocess(source, "g++"), declare)


# An output of one element, used as an array


@pytest.mark.parametrize("body", ARRAYS + C_ARRAYS)
def test_one_element_used_as_an_array_is_refused_in_c(body):
    with pytest.raises(DeclarationError, match=r"f\(\): parameter 'y'.* DLC_OUT float y\[n\]$"):
        check_c(SURROUNDINGS + definition(body))


@pytest.mark.parametrize("body", ARRAYS + CPLUSPLUS_ARRAYS)
def test_one_element_used_as_an_array_is_refused_in_cplusplus(body):
    with pytest.raises(DeclarationError, match=r"DLC_OUT float y\[n\]$"):
        check_cplusplus(body)


@pytest.mark.parametrize("body", CORRECT + C_CORRECT)
def test_correct_c_is_accepted(body):
    assert check_c(SURROUNDINGS + definition(body)) == ["f"]


@pytest.mark.parametrize("body", CORRECT + CPLUSPLUS_CORRECT)
def test_correct_cplusplus_is_accepted(body):
    assert check_cplusplus(body) == ["f"]


@pytest.mark.parametrize(
    ("cc", "before", "bodies"),
    [
        ("gcc", "", C_ARRAYS + C_CORRECT),
        ("g++", CPLUSPLUS, CPLUSPLUS_ARRAYS + CPLUSPLUS_CORRECT),
    ],
)
def test_the_samples_are_valid_code(cc, before, bodies):
    functions = [definition(body, f"f{i}") for i, body in enumerate(ARRAYS + CORRECT + bodies)]
    source = HEADER + SURROUNDINGS + before + "".join(functions)
    assert run_compiler(cc, source, "-fsyntax-only") == ""


def test_what_an_output_points_to_may_be_indexed():
    source = """
    DLC_EXPORT void f(int i, DLC_OUT const char **s, DLC_OUT int *c, DLC_OUT dlc_value *v) {
        *s = "ab"; *c = (*s)[i] + s[0][i] + *(*s + i) + **s; ++*s; (*s)++; *s += i;
        *v = (dlc_value){0}; ++v->tag; v->tag += 0;
    }
    DLC_EXPORT void g(int n, DLC_OUT float y[n], DLC_OUT float z[1], float *w) {
        y[n - 1] = z[n - 1] = w[n - 1] = 0;
    }"""
    assert check_c(source) == ["f", "g"]


@pytest.mark.parametrize(
    ("parameter", "advice"),
    [
        ("const char **y", "in one dlc_value"),
        ("struct thing **y", "in one dlc_value"),
        ("double _Complex *y", r"DLC_OUT double _Complex y\[n\]"),
    ],
)
def test_other_outputs_are_one_element_too(parameter, advice):
    with pytest.raises(DeclarationError, match=advice):
        check_c(f"struct thing; DLC_EXPORT void f(int n, DLC_OUT {parameter}) {{ y[n] = 0; }}")


def test_only_the_function_itself_is_read():
    source = """
    static void helper(int f, float *y) { y[f] = 0; }
    DLC_EXPORT void f(int n, DLC_OUT float *y);
    void f(int n, float *z) { float y[2]; helper(n, y); *z = y[n]; }"""
    assert check_c(source) == ["f"]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_a_build_blames_the_line_of_the_use(cc, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", cc)
    (tmp_path / "k.h").write_text(
        "#include <dlcall.h>\nDLC_EXPORT void f(int n, DLC_OUT float *y);"
    )
    (tmp_path / "k.c").write_text(
        '#include "k.h"\nvoid f(int n,\n float *out) {\n/* two\nlines */\n#pragma GCC unroll 2\n'
        + "for (int i = 0; i < n; i++)"
        + "\n" * 20
        + "out[i] = 0;\n}\n"
    )
    with pytest.raises(DeclarationError, match=r"k\.c:27: f\(\): parameter 'out'.*float y\[n\]"):
        dlcall.compile(files=[tmp_path / "k.c"])


def test_a_declaration_takes_the_place_of_the_sources_annotations():
    source = HEADER + definition("for (int i = 0; i < n; i++) y[i] = x[i];")
    lib = dlcall.compile(source, declare="void f(int n, const float x[n], DLC_OUT float y[n]);")
    assert lib.f(memoryview(bytes(12)).cast("f")).shape == (3,)


def test_a_declared_c_function_is_read_as_c():
    source = "void f(int n, float *y) { __builtin_memset(y, 0, 4); y[n] = 0; }"
    with pytest.raises(DeclarationError, match=r"<source>:1: f\(\): parameter 'y'"):
        dlcall.compile(source, declare="void f(int n, DLC_OUT float *y);")


@pytest.mark.parametrize(
    "source",
    [
        "void f(int n, double *y) { y[n] = 0; } void f(int n, float *y) { *y = 0; }",
        "void f(int n, double *y) { y[n] = 0; } void f(int n, float *y);",
        "void f(int n, double *y) { y[n] = 0; } using other::f;",
        "template <class T> void f(int n, T *y) { y[n] = 0; } "
        "template <> void f<float>(int, float *y) { *y = 0; }",
        "namespace other { void f(int n, float *y) { y[n] = 0; } } void f(int, float *);",
        "void thing::f(int n, float *y) { y[n] = 0; } void f(int, float *);",
    ],
)
def test_a_namesake_is_not_taken_for_the_function(source):
    assert check_declared(source, "void f(int n, DLC_OUT float *y);") == ["f"]


# A launch on the CPU's memory

LAUNCHER = "void f(long n, float x[n]);"


def launcher(body):
    return f"void f(long n, float *x) {{\n{body} }}"


@pytest.mark.parametrize(
    "body",
    [
        "k<<<1, n>>>(x);",
        "if (n) { k<float><<<(n + 255) / 256, 256, 0, 0>>>(n, x, 1); }",
        "dim3 grid; grid.x = n; k<<<grid, p->x>>>((x));",
        "if (!x || x == nullptr) return; k<<<1, n>>>(x); k<<<1, n>>>(x);",
        "k<<<1, n>>>((float4 *)x);",
        "k<<<1, n>>>(reinterpret_cast<float4 *>(x));",
        "for (int i = 0; i < 2; i++) k<<<1, n>>>(x + i * (n / 2));",
        "k<<<1, n>>>(&x[1]);",
    ],
)
def test_a_launch_on_a_cpu_array_is_refused(body):
    with pytest.raises(DeclarationError, match=r"^<source>:2: f\(\): parameter 'x'.* DLC_CUDA"):
        check_declared(launcher(body), LAUNCHER, "cuda")
    assert check_declared(launcher(body), "DLC_CUDA " + LAUNCHER, "cuda") == ["f"]


@pytest.mark.parametrize(
    "body",
    [
        "float *d; cudaMalloc(&d, n); cudaMemcpy(d, x, n, kind); k<<<1, n>>>(d);",
        "k<<<1, n>>>(x[0]);",
        "k<<<1, n>>>(*x);",
        "k<<<1, n>>>(upload(x));",
        "k<<<1, n>>>(x != nullptr, (bool)x, sizeof x);",
        "k<<<1, n>>>(x + n - begin);",
        "k<<<1, n>>>(copy.x, p->x);",
        "k<<<size(x), n>>>(n);",
        "x = upload(x); k<<<1, n>>>(x);",
        "move_to_device(x); k<<<1, n>>>(x);",
        "cudaHostRegister(x, n, 0); k<<<1, n>>>(x);",
        "{ float *x = device; k<<<1, n>>>(x); }",
        "auto go = [&](float *x) { k<<<1, n>>>(x); }; go(device);",
        "k<<<1, n>>>(n); g<a<b<int>>>(x);",
        "operator<<<a<b<int>>>(x);",
        'puts("k<<<1, n>>>(x);"); // k<<<1, n>>>(x);\n',
    ],
)
def test_a_launcher_that_may_be_right_is_accepted(body):
    assert check_declared(launcher(body), LAUNCHER, "cuda") == ["f"]


@pytest.mark.parametrize("parameter", ["void *x", "struct buffer *x", "long x"])
def test_what_may_lead_to_device_memory_can_be_launched_on(parameter):
    source = f"void f({parameter}) {{ k<<<1, 1>>>(x); }}"
    assert check_declared(source, f"void f({parameter});", "cuda") == ["f"]


def test_a_cuda_build_asks_for_the_annotation():
    source = "__global__ void f(float *x) {}\nvoid f(long n, float *x) {\nf<<<1, n>>>(x); }"
    with pytest.raises(DeclarationError, match=r"^<source>:3: f\(\): parameter 'x'.* DLC_CUDA"):
        dlcall.compile(source, language="cuda", flags=["-arch=sm_80"], declare=LAUNCHER)


# Parameters in another order


@pytest.mark.parametrize(
    ("defined", "declared"),
    [
        ("long a, long b, const float *x", "long b, long a, const float x[a][b]"),
        ("long a, long b, long c", "long b, long c, long a"),
        ("long z, long a, float w, long b", "long other, long b, float w, long a"),
        ("long a, long b, long", "long long b, int64_t a, long c"),
        ("long m, long n, int a, int b", "long n, long k, int b, int a"),
        ("const float *__restrict__ a, const float (*b)[2]", "const float b[4], const float *a"),
        ("float *a, float *b", "DLC_OUT float *b, float a[2]"),
        ("float lambda, float in", "float in, float lambda"),
        ("std::size_t a, const ::std::size_t b = 1", "size_t b, size_t a"),
        ("std::complex<float> *a, std::complex<float> *b", "float _Complex *b, float _Complex *a"),
    ],
)
def test_swapped_parameters_are_refused(defined, declared):
    with pytest.raises(DeclarationError, match="use the definition's order"):
        check_declared(f"void f({defined}) {{}}", f"void f({declared});")


@pytest.mark.parametrize(
    ("defined", "declared"),
    [
        ("long a, long b", "long a, long b"),
        ("long a, long b", "long rows, long columns"),
        ("long m, long n", "long n, long k"),
        ("long a, long b, long c", "long b, long c, long d"),
        ("long a, long", "long b, long a"),
        ("long a, long b", "long b, long"),
        ("long arg1, long arg0", "long, long"),
        ("long a, double b", "long b, double a"),
        ("const float *x, float *y", "const float *y, float *x"),
        ("a, b", "long b, long a"),
        ("ns::a, const ns::b", "long b, long a"),
        ("decltype(a), same<b>", "long b, long a"),
        ("long a, long b, long c", "long b, long a"),
    ],
)
def test_other_names_are_accepted(defined, declared):
    assert check_declared(f"void f({defined}) {{}}", f"void f({declared});") == ["f"]


@pytest.mark.parametrize(
    "source",
    ["void f(long a, long b);", "void f(int a, int b) {} void f(long b, long a) {}"],
)
def test_order_is_judged_only_by_the_one_definition(source):
    assert check_declared(source, "void f(long b, long a);") == ["f"]


def test_a_header_does_not_hide_the_definition():
    source = 'extern "C" { void f(float *, float *); void f(float *__restrict a, float *b) {} }'
    with pytest.raises(DeclarationError, match="use the definition's order"):
        check_declared(source, "void f(float *b, float *a);")


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_build_names_both_orders(language):
    with pytest.raises(DeclarationError) as caught:
        dlcall.compile(
            "\nint f(long a, long b, const float *x) { return a; }",
            language=language,
            declare="int f(long b, long a, const float x[a][b]);",
        )
    assert str(caught.value) == (
        "<declare>:1: f(): it is declared with 'b', 'a' where its definition at <source>:2 has "
        "'a', 'b'; arguments pass by position, so use the definition's order"
    )


# Promises that only the source makes

INPLACE = "void f(long n, const float x[n], DLC_INPLACE float y[n]);"
OPTIONAL = "void f(long n, DLC_OPTIONAL const float x[n], float y[n]);"


@pytest.mark.parametrize(
    ("source", "declare", "reason"),
    [
        ("void f(long n, const float *__restrict__ a, float *b) {}", INPLACE, "'x': .*restrict"),
        ("void f(long n, const float *a, float *__restrict b) {}", INPLACE, "'y': .*restrict"),
        ("void f(long n, const float a[static 1], float *b) {}", OPTIONAL, "'x': .*NULL"),
        ("__attribute__((nonnull)) void f(long n, const float *a, float *b) {}", OPTIONAL, "NULL"),
        (
            "void f(long, const float *, float *) __attribute__((nonnull(3, 2)));"
            "void f(long n, const float *a, float *b) {}",
            OPTIONAL,
            "'x': .*NULL",
        ),
    ],
)
def test_a_declaration_cannot_break_a_promise_of_the_definition(source, declare, reason):
    with pytest.raises(DeclarationError, match=rf"^<source>:1: f\(\): .*{reason}"):
        check_declared(source, declare, "c")


@pytest.mark.parametrize(
    ("source", "declare"),
    [
        ("void f(long n, const float *__restrict__ a, float *__restrict__ b) {}", OPTIONAL),
        ("__attribute__((nonnull(3))) void f(long n, const float *a, float *b) {}", OPTIONAL),
        ("__attribute__((nonnull)) void f(long n, const float *a, float *b) {}", INPLACE),
        (
            "void f(long, const float *__restrict, float *);"
            "void f(long n, const float *a, float *b) {}",
            INPLACE,
        ),
    ],
)
def test_a_definitions_other_promises_are_accepted(source, declare):
    assert check_declared(source, declare) == ["f"]
