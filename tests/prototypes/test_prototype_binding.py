"""What each C parameter becomes in the signature text."""

import pytest
from prototype_tools import declared, records, scan

from dlcall._errors import DeclarationError
from dlcall._prototypes import parse_declarations, signature_text

TYPES = """
typedef struct cache cache_t; typedef struct { int x; } *anon_p, anon; typedef anon other;
typedef struct { int x; } *only_p; typedef struct { void *data; } DLTensor;
typedef float vec3[3]; typedef const float *input; typedef int (*callback)(int);
typedef float wide __attribute__((aligned(32))); typedef int tiny __attribute__((mode(QI)));
typedef float simd __attribute__((vector_size(16)));
enum plain { ZERO, ONE, EIGHT = ONE << 3 }; enum minus { LOW = -1 }; enum big { BIG = 1L << 40 };
enum __attribute__((packed)) small { SMALL = 200 };
"""

BOUND = {
    "bool a, signed char b, unsigned short int c, long unsigned d, long long e, size_t g": [
        "number a type=bool",
        "number b type=int8",
        "number c type=uint16",
        "number d type=uint64",
        "number e type=int64",
        "number g type=uint64",
    ],
    "enum plain a, enum minus b, enum big c, enum small d, tiny e": [
        "number a type=uint32",
        "number b type=int32",
        "number c type=uint64",
        "number d type=uint8",
        "number e type=int8",
    ],
    "void": [],
    "int n, const float x[static restrict n], double y[n][3]": [
        "number n type=int32 inferred",
        "array x type=float32 dim=n",
        "array y type=float64 dim=n dim=3 write",
    ],
    "int n, DLC_OUT float y[n]": ["number n type=int32", "array y type=float32 dim=n write out"],
    "DLC_BATCH long n, const float x[(n)][2]": [
        "number n type=int64 inferred batch",
        "array x type=float32 dim=n dim=2",
    ],
    "input a, float b[], float c[][3], float (*d)[3], const vec3 e, vec3 *g": [
        "array a type=float32 flat",
        "array b type=float32 write flat",
        "array c type=float32 dim=* dim=3 write",
        "array d type=float32 dim=* dim=3 write",
        "array e type=float32 dim=3",
        "array g type=float32 dim=* dim=3 write",
    ],
    "const dlc_f16 *a, const _Float16 *b, const dlc_bf16 *c, const dlc_f8e4m3 *d": [
        "array a type=float16 flat",
        "array b type=float16 flat",
        "array c type=bfloat16 flat",
        "array d type=float8_e4m3fn flat",
    ],
    "const dlc_f8e5m2 *a, const float _Complex *b, const _Complex double *c, long double *d": [
        "array a type=float8_e5m2 flat",
        "array b type=complex64 flat",
        "array c type=complex128 flat",
        "array d type=float128 write flat",
    ],
    "const char *a, const char b[], const char c[4], char *d, const unsigned char *e": [
        "string a",
        "string b",
        "array c type=char dim=4",
        "array d type=char write flat",
        "array e type=uint8 flat",
    ],
    "const dlc_tensor *a, DLC_INPLACE DLC_ALIGNED(64) DLTensor *b": [
        "tensor a",
        "tensor b write inplace align=64",
    ],
    "dlc_ctx *a, dlc_value b, dlc_function *c, const void *d, DLC_OPTIONAL dlc_value e": [
        "ctx a",
        "value b",
        "function c",
        "address d const",
        "value e optional",
    ],
    "cache_t *a, const struct cache *b, anon_p c, const other *d, only_p e": [
        "handle a type=cache",
        "handle b type=cache const",
        "handle c type=anon",
        "handle d type=anon const",
        "handle e type=only_p",
    ],
    "DLC_OUT int *a, DLC_OUT dlc_f16 *b, DLC_OUT cache_t **c, DLC_OUT void **d": [
        "number a type=int32 out",
        "array b type=float16 write out",
        "handle c type=cache out",
        "address d out",
    ],
    "DLC_OUT const char **a, DLC_OUT dlc_value *b, DLC_OUT const anon **c": [
        "string a out",
        "value b out",
        "handle c type=anon const out",
    ],
    "const float *a DLC_DEFAULT(NULL), DLC_OPTIONAL void *b, const char *c DLC_DEFAULT(0)": [
        "array a type=float32 flat optional",
        "address b default=0",
        "string c optional",
    ],
    r"""const char *a DLC_DEFAULT("it's " "5%\n"), const char *b DLC_FIXED("")""": [
        "string a default='it%27s 5%25%0A'",
        "string b fixed=''",
    ],
    "callback a DLC_FIXED(NULL), float **b DLC_FIXED(0), void *c DLC_FIXED((void *)-1)": [
        "address a fixed=0",
        "address b fixed=0",
        f"address c fixed={2**64 - 1}",
    ],
    "int n DLC_FIXED(EIGHT), const float x[n]": [
        "number n type=int32 fixed=8",
        "array x type=float32 dim=n",
    ],
    "long lda DLC_FIXED(k), int k, const float a[lda][lda + 1]": [
        "number lda type=int64 derived=k",
        "number k type=int32 inferred",
        "array a type=float32 dim=k dim='int64(k) + 1'",
    ],
    "float a, double b DLC_FIXED(a)": ["number a type=float32", "number b type=float64 derived=a"],
    "const wide *x": ["array x type=float32 flat align=32"],
    "int lambda, const float in[lambda + 1], float, int arg2": [
        "number lambda_ type=int32",
        "array in_ type=float32 dim='lambda_ + 1'",
        "number arg2_ type=float32",
        "number arg2 type=int32",
    ],
    "int größe": ["number gr%C3%B6%C3%9Fe type=int32"],
}


@pytest.mark.parametrize("parameters", BOUND)
def test_parameters_bind_alike_when_compiled_and_declared(parameters):
    source = f"{TYPES} DLC_EXPORT void f({parameters});"
    assert declared(source) == BOUND[parameters]
    assert records(scan(source)) == BOUND[parameters]


@pytest.mark.parametrize(
    ("ctype", "record"),
    [
        ("dlc_status", "status"),
        ("int32_t", "number type=int32"),
        ("float", "number type=float32"),
        ("const char *", "string"),
        ("void *", "address"),
        ("const cache_t *", "handle type=cache const"),
        ("dlc_value", "value"),
    ],
)
def test_return_types(ctype, record):
    source = f"{TYPES} DLC_EXPORT {ctype} f(void);"
    assert declared(source) == records(scan(source)) == [f"returns {record}"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2 * n + 1", "2 * n + 1"),
        ("2 * (n + 1)", "2 * (n + 1)"),
        ("n - (m - 1)", "n - (m - 1)"),
        ("n * (4 - 6) * -1", "n * -2 * -1"),
        ("n * sizeof(float)", "n * 4ul"),
        ("(long)n * n", "int64(n) * n"),
        ("(m + 7) & ~7", "m + 7 & -8"),
        ("m & ~7UL", "m & -8l"),
        ("n & ~7UL", "uint64(n & -8l)"),
        ("n & ~(m - 1)", "n - (n & m - 1)"),
        ("n < 1 ? 1 : n > 9 ? 9 : n", "n < 1 ? 1 : (n > 9 ? 9 : n)"),
        ("!n", "n == 0"),
        ("n && m", "n ? m != 0 : 0"),
        ("n || m", "n ? 1 : m != 0"),
        ("- -n", "-(-n)"),
        ("~n", "-1 - n"),
        ("n + EIGHT", "n + 8"),
        ("1L << 33", f"{2**33}l"),
    ],
)
def test_dimensions_keep_the_types_and_precedence_of_c(written, expected):
    record = declared(f"{TYPES} void f(int n, size_t m, const float x[{written}]);")[-1]
    assert record.split("dim=")[1].strip("'") == expected


def test_a_parameter_does_not_capture_a_name_in_a_typedef():
    text = "enum { n = 3 }; typedef float row[n]; void f(int n, const row x);"
    assert declared(text) == ["number n type=int32", "array x type=float32 dim=3"]


def test_the_variadic_form_has_no_parameter_records():
    text = "dlc_status f(dlc_ctx *c, const dlc_value *a, int32_t n, dlc_value *r);"
    function, *rest = signature_text(parse_declarations(text)).decode().splitlines()
    assert function.endswith(" variadic")
    assert rest == ["returns status"]


def test_function_annotations_become_flags():
    text = "DLC_NOGIL DLC_DESTRUCTOR void del(struct s *p);"
    line = signature_text(parse_declarations(text)).decode().splitlines()[0]
    assert line.startswith("function del_ symbol=del ")
    assert line.endswith(" nogil destructor")


REFUSED_PARAMETERS = {
    "long double x": "cannot pass by value",
    "dlc_f16 x": "cannot pass by value",
    "__int128 x": "128-bit",
    "simd x": "SIMD",
    "_Atomic int *x": "_Atomic",
    "cache_t x": "its members are not declared",
    "cache_t *x DLC_SHAPE(2)": "cannot be an array's element",
    "float **x": "pointer to pointers",
    "dlc_value *x": "by value",
    "mystery x": "'mystery' is not a known type",
    "float &x": "reference",
    "float x = g()": "DLC_DEFAULT",
    "DLC_OUT int x": "only to an array or a pointer",
    "DLC_OUT const float *x": "cannot be const",
    "DLC_OUT float x[]": "every dimension",
    "DLC_OUT float x[][3]": "every dimension",
    "DLC_OUT dlc_tensor *x": "dlc_tensor_new",
    "DLC_OUT DLC_OPTIONAL float x[2]": "cannot be combined",
    "DLC_OUT DLC_OUT float x[2]": "twice",
    "DLC_NOGIL int x": "belongs on a function",
    "DLC_BATCH int x": "first dimension of an input",
    "DLC_BATCH int n, const float x[2][n]": "must be the first dimension",
    "DLC_INPLACE const float *x": "is written",
    "DLC_OPTIONAL int x": "takes DLC_DEFAULT",
    "DLC_ALIGNED(24) float *x": "power of two",
    "DLC_ALIGNED(16) void *x": "array or tensor",
    "int x DLC_DEFAULT(1), const float a[x]": "inferred",
    "int x DLC_DEFAULT(1.5)": "not an integer",
    "uint8_t x DLC_DEFAULT(256)": "0 to 255",
    "unsigned x DLC_DEFAULT(-1)": "does not fit",
    "float x DLC_DEFAULT(1e39)": "does not fit float32",
    "int x DLC_DEFAULT(INT_MAX + 1)": "overflows",
    "int x DLC_DEFAULT(1 / 0)": "zero",
    "int x DLC_DEFAULT(rand())": "called",
    "int x DLC_DEFAULT()": "missing",
    "int n, int x DLC_DEFAULT(n)": "needs a constant",
    "int ONE, int x DLC_DEFAULT(2 * (ONE))": "needs a constant",
    r'const char *x DLC_DEFAULT("a\0b")': "NUL",
    "const int *x DLC_FIXED(1)": "only to NULL",
    "int x DLC_FIXED(y), int y DLC_FIXED(x)": "itself",
    "int n, float x DLC_FIXED(n)": "floating",
    "float n, const float x[n]": "not an integer parameter",
    "int *n, const float x[*n]": "not an expression",
    "bool n, const float x[n]": "bool",
    "int n, const float x[n * 1.5]": "integers alone",
    "size_t n, const float x[n % SIZE_MAX]": "INT64_MAX",
    "const float x[-1]": "cannot be -1",
    "const float x[m]": "'m' is neither",
    "int x, int x": "two parameters",
}


@pytest.mark.parametrize("parameters", REFUSED_PARAMETERS)
def test_a_refusal_gives_the_place_the_parameter_and_the_reason(parameters):
    with pytest.raises(DeclarationError) as caught:
        parse_declarations(TYPES.replace("\n", " ") + f"\nvoid f(int first,\n{parameters});", "a.h")
    assert str(caught.value).startswith("a.h:3: f(): parameter 'x': ")
    assert REFUSED_PARAMETERS[parameters] in str(caught.value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("float *f(void);", "to return a tensor"),
        ("char *f(void);", "const char"),
        ("struct s f(void);", "return value"),
        ("int printf(const char *format, ...);", "variadic"),
        ("DLC_GIL DLC_NOGIL void f(void);", "contradict"),
        ("DLC_OUT void f(void);", "belongs on a parameter"),
        ('DLC_EXPORT_AS("g") void f(void);', "bare name"),
        ("DLC_EXPORT int x;", "only a function"),
        ("void __class__(void);", "reserves"),
        ("void f$(void);", "not a valid name"),
        ("DLC_DESTRUCTOR void f(const struct s *p);", "DLC_DESTRUCTOR takes"),
        ("DLC_DESTRUCTOR void f(struct s *p, int n);", "DLC_DESTRUCTOR takes"),
        ("DLC_DESTRUCTOR void f(struct s *p); DLC_DESTRUCTOR void g(struct s *p);", "already has"),
        ("typedef struct {int x;} s; void f(s *a, struct s *b);", "rename one"),
    ],
)
def test_refused_functions(text, reason):
    with pytest.raises(DeclarationError, match=reason):
        declared(text)


def overloads(*lists):
    return "".join(f"DLC_EXPORT_AS(f) void f{i}({each});\n" for i, each in enumerate(lists))


@pytest.mark.parametrize(
    "lists",
    [
        ("const float *x", "const double *x", "const dlc_tensor *x"),
        ("int n, float x[n]", "int n, int m, float x[n][m]", "float *x"),
        ("int n, float x[n]", "DLC_BATCH int b, int n, float x[b][n]"),
        ("int8_t *x", "char *x"),
    ],
)
def test_overloads_may_go_from_narrow_to_wide(lists):
    text = signature_text(parse_declarations(overloads(*lists)))
    assert text.count(b"function f ") == len(lists)


@pytest.mark.parametrize(
    ("lists", "reason"),
    [
        (("int x", "double x"), "no dtype, rank, device"),
        (("float x[3]", "float x[3]"), "no dtype, rank, device or constant dimension"),
        (("int n, float x[n]", "float x[4]"), "put the narrower overload first"),
        (("float *x", "float x[4]"), "narrower overload first"),
        (("dlc_tensor *x", "float *x"), "narrower overload first"),
        (("DLC_BATCH int b, float x[b][2]", "float x[2]"), "narrower overload first"),
        (("float *x", "double *y"), "same Python parameters"),
        (("float *x", "const double *x"), "same Python parameters"),
        (("float *x, int k", "double *x, int k DLC_DEFAULT(1)"), "same Python parameters"),
    ],
)
def test_overloads_that_differ_wrongly_or_too_little_are_refused(lists, reason):
    with pytest.raises(DeclarationError, match=f"<declare>:2: f1.*{reason}"):
        declared(overloads(*lists))


def test_overloads_are_made_adjacent():
    text = "DLC_EXPORT_AS(f) void a(float *x); void b(void); DLC_EXPORT_AS(f) void c(int *x);"
    lines = signature_text(parse_declarations(text)).decode().splitlines()
    assert [line.split()[2] for line in lines if line[0] == "f"] == [f"symbol={s}" for s in "acb"]


def test_a_name_is_shared_only_by_overloads():
    with pytest.raises(DeclarationError, match="'f' is taken by f"):
        declared("void f(float *x); DLC_EXPORT_AS(f) void g(double *x);")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("void f(DLC_OPTIONAL const float x[static 1]);", "may be NULL"),
        ("void f(float x[static 1] DLC_FIXED(NULL));", "may be NULL"),
        ("__attribute__((nonnull)) void f(const char *x DLC_DEFAULT(NULL));", "may be NULL"),
        ("void f(int n, DLC_OPTIONAL void *x) __attribute__((__nonnull__(2)));", "may be NULL"),
        ("void f(DLC_OPTIONAL float x[1]); DLC_EXPORT void f(float x[static 1]);", "may be NULL"),
        ("void f(DLC_INPLACE float *restrict x);", "`restrict` rules out"),
        ("void f(DLC_INPLACE float x[restrict 2]);", "`restrict` rules out"),
        ("void f(DLC_INPLACE input_and_output __restrict x);", "`restrict` rules out"),
        ("void f(const float x[restrict 2], DLC_INPLACE DLC_OUT float y[2]);", "'y' may be"),
        ("void f(const float *a, const float *restrict x, DLC_INPLACE float y[2]);", "'y' may be"),
        ("void f(const int x[restrict 4], DLC_INPLACE float y[2][2]);", "'y' may be"),
    ],
)
def test_an_annotation_cannot_break_a_promise_to_the_compiler(text, reason):
    for read in (scan, parse_declarations):
        with pytest.raises(DeclarationError, match=f"'x': .*{reason}"):
            read(f"typedef float *input_and_output; DLC_EXPORT {text}")


def test_a_promise_covers_only_its_own_parameter():
    text = """__attribute__((nonnull(1))) void f(const float x[static 1],
        DLC_OPTIONAL DLC_INPLACE float *y);"""
    assert declared(text)[1] == "array y type=float32 write flat inplace optional"


@pytest.mark.parametrize(
    "others",
    [
        "const float x[4][2], const float w[restrict 2]",
        "const float x[4][2], const int positions[restrict 4][2]",
        "const float x[4][2], float z[restrict 4][2]",
        "const dlc_tensor *restrict x",
    ],
)
def test_what_is_not_meant_to_be_overwritten_in_place_may_be_restrict(others):
    assert declared(f"void f(DLC_INPLACE float y[4][2], {others});")[0].endswith("inplace")


def test_an_aligned_typedef_counts_in_the_definition_alone():
    source = TYPES + "DLC_EXPORT void f(float x[8]); void f(wide *x) {}"
    assert records(scan(source)) == ["array x type=float32 dim=8 write align=32"]


@pytest.mark.parametrize(
    "parameter",
    [
        "const __typeof__(input) x[2]",
        "const float x[sizeof(input)]",
        "const float x[1 + sizeof(char[ONE])]",
        "int x DLC_FIXED(sizeof(input))",
    ],
)
def test_a_name_that_a_parameter_hides_is_not_read_at_file_scope(parameter):
    with pytest.raises(DeclarationError, match=r"'x': .* hides a type or enumerator"):
        scan(f"{TYPES} DLC_EXPORT void f(float input, int ONE, {parameter});")


def test_an_array_that_binds_only_as_an_address_gives_no_size():
    constant = parse_declarations("void f(int n, _Atomic int x[2]);", existing=True)
    assert records(constant) == ["number n type=int32", "address x"]
    with pytest.raises(DeclarationError, match=r"'x': .*_Atomic"):
        parse_declarations("void f(int n, _Atomic int x[n]);", existing=True)
