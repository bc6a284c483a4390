"""What DLC_SHAPE and DLC_STRIDES become in the signature text, and what they refuse."""

import pytest
from prototype_tools import (
    HEADER,
    STRICT,
    BuildFailed,
    build,
    declared,
    preprocess,
    records,
    run_compiler,
    scan,
)

from dlcall import _prototypes as front
from dlcall._errors import DeclarationError
from dlcall._prototypes.distribution import distribute

CONSTANTS = "#define WIDTH 4\nenum { HEADS = 3 }; typedef float row[3];\n"

BOUND = {
    "const float *x DLC_SHAPE(n, d), int n, long d": [
        "array x type=float32 dim=n dim=d",
        "number n type=int32 inferred",
        "number d type=int64 inferred",
    ],
    "float *x DLC_SHAPE(*, WIDTH, HEADS), float y[] DLC_SHAPE(*)": [
        "array x type=float32 dim=* dim=4 dim=3 write",
        "array y type=float32 dim=* write",
    ],
    "const float *x DLC_SHAPE(), DLC_OUT float *y DLC_SHAPE() DLC_STRIDES()": [
        "array x type=float32",
        "array y type=float32 write out",
    ],
    "int n, const char *s DLC_SHAPE(n), DLC_OUT float *y DLC_SHAPE(n + 1)": [
        "number n type=int32 inferred",
        "array s type=char dim=n",
        "array y type=float32 dim='n + 1' write out",
    ],
    "const int *x DLC_SHAPE(DLC_BATCH rows, in), DLC_OUT int *y DLC_SHAPE(rows, 2 * in)": [
        "array x type=int32 dim=rows dim=in_",
        "array y type=int32 dim=rows dim='2 * in_' write out",
        "size rows batch",
        "size in_",
    ],
    "const int *x DLC_SHAPE(DLC_BATCH n), int n": [
        "array x type=int32 dim=n",
        "number n type=int32 inferred batch",
    ],
    "const int *x DLC_SHAPE(half, half)": ["array x type=int32 dim=half dim=half", "size half"],
    "const int *x DLC_SHAPE(n) DLC_STRIDES(s), long bytes DLC_FIXED(n * s * sizeof(int))": [
        "array x type=int32 dim=n stride=s",
        "number bytes type=int64 derived='n * s * 4ul'",
        "size n",
        "size s",
    ],
    "int n, double *a DLC_SHAPE(n, n) DLC_STRIDES(1, lda), int lda": [
        "number n type=int32 inferred",
        "array a type=float64 dim=n dim=n stride=1 stride=lda write",
        "number lda type=int32 inferred",
    ],
    "int n, const float x[n] DLC_STRIDES(inc), int inc, const int *b DLC_SHAPE(n) DLC_STRIDES(0)": [
        "number n type=int32 inferred",
        "array x type=float32 dim=n stride=inc",
        "number inc type=int32 inferred",
        "array b type=int32 dim=n stride=0",
    ],
    # An output's stride is inferred too. One that a dimension needs, or that is computed, is given.
    "DLC_OUT float *y DLC_SHAPE(k + 1, 2, 2) DLC_STRIDES(k, 2 * j, ld), int k, int j, int ld": [
        "array y type=float32 dim='k + 1' dim=2 dim=2 stride=k stride='2 * j' stride=ld write out",
        "number k type=int32",
        "number j type=int32",
        "number ld type=int32 inferred",
    ],
    "int k, int m DLC_FIXED(2 * k), const float *x DLC_SHAPE(m) DLC_STRIDES(k)": [
        "number k type=int32",
        "number m type=int32 derived='2 * k'",
        "array x type=float32 dim='2 * k' stride=k",
    ],
    "const int *a DLC_SHAPE(m, max), int max, DLC_OUT int *s DLC_SHAPE(max(1, min(m, max)))": [
        "array a type=int32 dim=m dim=max",
        "number max type=int32 inferred",
        "array s type=int32 dim='max(1, min(m, max))' write out",
        "size m",
    ],
    "const int *x DLC_SHAPE(min(WIDTH, 9) + max(HEADS, -1)), double e DLC_DEFAULT(max(1, 0.5))": [
        "array x type=int32 dim=7",
        "number e type=float64 default=0x1.0000000000000p+0",
    ],
    # A lone number cannot be the memory that an array of rows overwrites.
    "const int *restrict s DLC_SHAPE(), const int *x DLC_SHAPE(2), DLC_INPLACE int y[2]": [
        "array s type=int32",
        "array x type=int32 dim=2",
        "array y type=int32 dim=2 write inplace",
    ],
}

REFUSED = {
    "float x[k]": "'k' is neither .* a size of its own with DLC_SHAPE",
    "float *x DLC_SHAPE(typo)": "'typo' is neither .* must occur twice",
    "float *x DLC_SHAPE(2) DLC_STRIDES(typo)": "'typo' is neither .* must occur twice",
    "float *x DLC_SHAPE(k + 1, k + 2)": "nothing gives the size 'k'",
    "DLC_OUT float *x DLC_SHAPE(k, k)": "nothing gives the size 'k'",
    "float *x DLC_SHAPE(2 * k) DLC_STRIDES(k)": "nothing gives the size 'k'",
    "float *x DLC_SHAPE(in, in), int in_": "has a parameter's name",
    "float *x DLC_SHAPE(2, )": "is empty",
    "float *x DLC_SHAPE": "needs its list",
    "float *x DLC_SHAPE(2) DLC_SHAPE(2)": "given twice",
    "float *x DLC_SHAPE(-1)": "cannot be -1",
    "float *x DLC_SHAPE(1.5)": "integers alone",
    "float *x DLC_SHAPE(e), float e": "not an integer parameter",
    "float *x DLC_SHAPE(min(1))": "takes two values",
    "float *x DLC_SHAPE(" + "1, " * 16 + "1)": "limit is 16",
    "float *x DLC_SHAPE(n, n)" + ", int" * 126: "'n' counts as a parameter, and the limit is 127",
    "float x[2] DLC_SHAPE(2)": "has dimensions already",
    "row *x DLC_SHAPE(2)": "has dimensions already",
    "float x DLC_SHAPE(2)": "only to a pointer to numbers",
    "void *x DLC_SHAPE()": "its last dimension counts bytes",
    "dlc_tensor *x DLC_SHAPE(2)": "only to a pointer to numbers",
    "struct s *x DLC_SHAPE()": "its members are not declared",
    "DLC_OUT void **x DLC_SHAPE()": "DLC_OUT needs an array of numbers",
    "DLC_OUT float *x DLC_SHAPE(*)": "give every dimension",
    "float *x DLC_SHAPE(2) DLC_FIXED(NULL)": "cannot be combined",
    "float *x DLC_SHAPE(n, DLC_BATCH n)": "must be the first dimension",
    "float *x DLC_SHAPE(DLC_BATCH 2)": "goes before the name",
    "float *x DLC_SHAPE(DLC_BATCH n + 1), int n": "goes before the name",
    "float *x DLC_SHAPE(DLC_BATCH n), int n DLC_FIXED(2)": "'n' is fixed",
    "DLC_OUT float *x DLC_SHAPE(DLC_BATCH n), int n": "first dimension of none",
    "float *y DLC_SHAPE(2) DLC_STRIDES(x), DLC_BATCH int x": "DLC_BATCH applies only",
    "float *x DLC_SHAPE(2) DLC_STRIDES(DLC_BATCH s), int s": "not a stride",
    "float *x DLC_STRIDES(1)": "only to an array with a shape",
    "const char *x DLC_STRIDES(1)": "only to an array with a shape",
    "int x DLC_STRIDES(1)": "only to an array with a shape",
    "DLC_OUT int *x DLC_STRIDES(1)": "only to an array with a shape",
    "float *x DLC_SHAPE(2, 2) DLC_STRIDES(1)": "one stride for each axis, so 2, not 1",
    "float *x DLC_SHAPE(2) DLC_STRIDES()": "one stride for each axis, so 1, not 0",
    "float *x DLC_SHAPE(2, 2) DLC_STRIDES(1, )": "a value is missing",
    "float *x DLC_SHAPE(2) DLC_STRIDES(*)": "a stride cannot be \\*",
    "const float *x DLC_SHAPE(2) DLC_STRIDES(-1)": "cannot be negative",
    "const float *x DLC_SHAPE(2) DLC_STRIDES(s), int s DLC_FIXED(-1)": "cannot be negative",
    "float *x DLC_SHAPE(2) DLC_STRIDES(0)": "a stride of 0",
    "DLC_OUT float *x DLC_SHAPE(2) DLC_STRIDES(s), int s DLC_FIXED(0)": "a stride of 0",
    "float *x DLC_SHAPE(2) DLC_STRIDES(b), bool b": "cannot be a stride",
    "float *y DLC_SHAPE(2) DLC_STRIDES(x), int x DLC_DEFAULT(1)": "inferred from a stride",
    "const int *restrict x DLC_SHAPE(n) DLC_STRIDES(2), DLC_INPLACE int *y DLC_SHAPE(n)": "rules",
}


def in_c(source):
    return records(scan(source))


@pytest.fixture(params=[in_c, declared])
def read(request):
    return lambda parameters: request.param(f"{CONSTANTS}DLC_EXPORT void f({parameters});")


@pytest.mark.parametrize("parameters", BOUND)
def test_shapes_and_strides_become_records(read, parameters):
    assert read(parameters) == BOUND[parameters]


@pytest.mark.parametrize("parameters", REFUSED)
def test_a_misuse_names_the_parameter_and_the_rule(read, parameters):
    with pytest.raises(DeclarationError, match=f"f\\(\\): parameter 'x': .*{REFUSED[parameters]}"):
        read(parameters)


@pytest.mark.parametrize(
    ("cc", "standard"),
    [("gcc", "c11"), ("clang", "c11"), ("g++", "c++11"), ("clang++", "c++11")],
)
def test_the_macros_leave_ordinary_code(cc, standard):
    source = """float f(const float *x DLC_SHAPE(DLC_BATCH rows, *) DLC_STRIDES(max(ld, 1), 1),
                        const float *s DLC_SHAPE(), int ld) { return x[ld] * *s; }\n"""
    text = run_compiler(cc, HEADER + source, "-E", f"-std={standard}", *STRICT)
    assert "DLC_" not in text[text.index("float f(") :]
    run_compiler(cc, HEADER + source, "-fsyntax-only", f"-std={standard}", *STRICT)


def test_a_size_of_its_own_serves_in_brackets_that_no_compiler_reads():
    text = "DLC_EXPORT void f(const float *x DLC_SHAPE(n), DLC_OUT float y[n]);"
    assert declared(text)[1:] == ["array y type=float32 dim=n write out", "size n"]
    with pytest.raises(DeclarationError, match="use a pointer with DLC_SHAPE"):
        scan("int n; " + text)


@pytest.mark.parametrize("array", ["float x[n][2]", "float (*x)[2]", "float x[][2]", "row *x"])
def test_strides_on_an_array_of_arrays_are_for_declarations_only(array):
    text = f"{CONSTANTS}DLC_EXPORT void f(int n, int ld, {array} DLC_STRIDES(ld, 1));"
    assert "stride=ld stride=1" in declared(text)[2]
    with pytest.raises(DeclarationError, match=r"'x': .* x\[i\]\[j\] would ignore them"):
        scan(text)


@pytest.mark.parametrize("shaped", ["float x[n][3]", "float *x DLC_SHAPE(n, 3)"])
def test_a_definition_that_indexes_by_brackets_takes_a_shape_but_no_strides(tmp_path, shaped):
    def built(definition, strides):
        source = f"{CONSTANTS}void f(int n, {definition}) {{ x[n - 1][2] = 7; }}"
        return build(tmp_path, [("gcc", source)], f"void f(int n, {shaped} {strides});")

    assert b"dim=n dim=3 write" in built("float x[n][3]", "").text
    for definition in ("float x[n][3]", "float (*x)[3]"):
        with pytest.raises(DeclarationError, match="would ignore them"):
            built(definition, "DLC_STRIDES(4, 1)")
    with pytest.raises(BuildFailed, match="disagree on a parameter"):
        built("row *x", "DLC_STRIDES(4, 1)")


def test_annotations_in_a_cplusplus_header_hide_no_mistake_in_the_definition():
    source = """void f(const float *x, float *y DLC_SHAPE(3));
                void f(const float *x, float *y) { y[2] = *x; }"""
    prototypes = front.parse_declarations("void f(const float *x, DLC_OUT float *y);")
    with pytest.raises(DeclarationError, match="uses it as an array"):
        distribute(prototypes, [preprocess(HEADER + source, "g++")])


FULL = "int n, DLC_OUT float *y DLC_SHAPE(n) DLC_STRIDES(2)"


@pytest.mark.parametrize(
    "other", ["int m, float *z", "int m, float z[m]", "int m, DLC_OUT float z[m] DLC_STRIDES(2)"]
)
def test_a_redeclaration_may_leave_things_out(other):
    for first, second in ((FULL, other), (other, FULL)):
        found = in_c(f"DLC_EXPORT void f({first}); void f({second}) {{}}")
        assert found[1].split()[4:] == ["stride=2", "write", "out"]


@pytest.mark.parametrize(
    ("one", "other", "problem"),
    [
        (FULL, FULL.replace("(2)", "(3)"), "annotations"),
        (FULL, "int n, DLC_OUT float *y DLC_SHAPE(n)", "annotations"),
        (FULL, "int n, float y[n + 1]", "dimensions"),
        ("float *y DLC_SHAPE(2, 3)", "float *y DLC_SHAPE(*, 3)", "dimensions"),
        ("float *y DLC_SHAPE()", "float *y DLC_SHAPE(1)", "dimensions"),
        ("int n, float *y DLC_SHAPE(n)", "int n, float *y DLC_SHAPE(DLC_BATCH n)", "dimensions"),
    ],
)
def test_a_redeclaration_cannot_differ(one, other, problem):
    with pytest.raises(DeclarationError, match=f"disagree on the {problem} of 'y'"):
        scan(f"DLC_EXPORT void f({one}); void f({other}) {{}}")


@pytest.mark.parametrize(("shape", "dims"), [("", ""), ("*, *", " dim=* dim=*")])
def test_a_plain_redeclaration_loses_no_rank(shape, dims):
    source = f"DLC_EXPORT void f(const float *x); void f(const float *x DLC_SHAPE({shape}));"
    assert in_c(source) == [f"array x type=float32{dims}"]


@pytest.mark.parametrize("other", ["enum { K = 3 };", ""])
def test_two_files_must_mean_one_thing_by_a_name(other):
    prototype = "DLC_EXPORT void f(float *x DLC_SHAPE(2) DLC_STRIDES(K), long k DLC_FIXED(K + 1));"
    with pytest.raises(DeclarationError, match="disagree on the value of a constant"):
        records(scan("enum { K = 2 };" + prototype) + scan(other + prototype))


def test_min_and_max_may_be_the_sources_own_macros():
    text = """#define min(a, b) ((a) < (b) ? (a) : (b))
              #define max(a, b) ((a) > (b) ? (a) : (b))
              DLC_EXPORT void f(int max, float *x DLC_SHAPE(min(max, 4)));"""
    assert in_c(text)[1] == "array x type=float32 dim='max < 4 ? max : 4' write"
    assert declared(text)[1] == "array x type=float32 dim='min(max, 4)' write"
