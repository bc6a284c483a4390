"""A DLC_BACKWARD must fit its forward."""

import pytest
from prototype_tools import scan

from dlcall import DeclarationError
from dlcall import _prototypes as front

FORWARD = """void f(DLC_BATCH long r, long d, const float x[r][d], const int index[d],
    DLC_OPTIONAL const float b[d], DLC_OUT float y[r][d], float eps DLC_DEFAULT(1));\n"""
SIZES = "DLC_BATCH long r, long d, "
IN, OUT = "const float grad_y[r][d], ", "DLC_OUT float grad_x[r][d]"


def table(text):
    return front.signature_text(front.parse_declarations(text)).decode()


def test_backward_is_exported_and_recorded():
    source = """DLC_EXPORT void in(const float lambda[1], DLC_OUT float y[1]) {}
        DLC_BACKWARD(in) void g(const float grad_y[1], DLC_OUT float grad_lambda[1]) {}"""
    lines = front.signature_text(scan(source)).decode().splitlines()
    assert ["backward=in_" in line for line in lines if line.startswith("function")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "parameters",
    [
        SIZES + IN + OUT,
        SIZES + IN + "const float y[r][d], double eps, DLC_OPTIONAL const float b[d], " + OUT,
        "DLC_BATCH long m, long n, const float grad_y[m][n], DLC_OUT float grad_b[n]",
        "long r, long d, const float *grad_y, const dlc_tensor *index, dlc_ctx *ctx, " + OUT,
    ],
)
def test_parameters_match_by_name(parameters):
    assert "backward=f" in table(f"DLC_BACKWARD(f) void g({parameters});" + FORWARD)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (SIZES + IN + "float epsilon DLC_DEFAULT(1), " + OUT, "'epsilon' is no input, size or"),
        (SIZES + IN + "float eps DLC_FIXED(1), " + OUT, "'eps' is fixed"),
        (SIZES + IN + "int eps, " + OUT, "'eps' has type int32, but the forward's has float32"),
        (SIZES + IN + "const float eps[1], " + OUT, "'eps' is of kind array"),
        (SIZES + IN + "const float b[d], " + OUT, "'b' must be DLC_OPTIONAL"),
        (SIZES + IN + "float x[r][d], " + OUT, "'x' must be const"),
        (SIZES + IN + "DLC_OUT double grad_x[r][d]", "'grad_x' has type float64"),
        (SIZES + IN + "DLC_OUT float grad_x[r]", "does not match the forward's x"),
        (SIZES + IN + "DLC_OUT float grad_b[d][1]", "does not match the forward's b"),
        (SIZES + IN + "DLC_OUT int grad_index[d]", "there is no 'grad_index'"),
        (SIZES + IN + "DLC_OUT float dx[r][d]", "it can give grad_x, grad_index, grad_b"),
        (SIZES + IN + "DLC_OUT float *grad_x", "must be DLC_OUT arrays"),
        ("long r, long d, " + IN + OUT, "does not match the forward's y"),
        (SIZES + "const float x[r][d], " + OUT, "takes no incoming gradient"),
        (SIZES + "const float grad_y[r][d]", "gives no gradient"),
    ],
)
def test_misfit_is_refused_with_its_line(parameters, message):
    with pytest.raises(DeclarationError, match=f"<declare>:3: g\\(\\): .*{message}"):
        table(f"{FORWARD}DLC_BACKWARD(f) void g({parameters});")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("float grad_x[2], const float old_x[2], const float new_x[2]", None),
        ("float grad_x[2], const int old_count[1], DLC_OUT float grad_w[2]", None),
        ("float grad_x[2], const float x[2]", "writes 'x' in place, so .* old_x .* new_x"),
        ("float grad_x[2], const int count[1]", "writes 'count' in place, so .* old_count"),
        ("const float grad_x[2], DLC_OUT float grad_w[2]", "'grad_x' must be written in place"),
        ("const float new_x[2], DLC_OUT float grad_x[2]", "'grad_x' must be written in place"),
        ("float grad_x[2], float grad_w[2]", "'grad_w' must be DLC_OUT, since .* only reads 'w'"),
        ("float grad_x[2], float old_x[2]", "'old_x' must be const"),
        ("float grad_x[2], const float old_w[2]", "it can take grad_x, old_x, new_x, w, "),
        ("float grad_x[2], int grad_count[1]", "there is no 'grad_count'"),
        ("double grad_x[2]", "'grad_x' has type float64"),
        ("float grad_x[3]", "does not match the forward's x"),
        ("const float old_x[2], DLC_OUT float grad_w[2]", "takes no incoming gradient"),
    ],
)
def test_rules_for_a_forward_that_writes_in_place(parameters, message):
    forward = "void f(float x[2], const float w[2], int count[1]);"
    text = f"{forward} DLC_BACKWARD(f) void g({parameters});"
    if message:
        with pytest.raises(DeclarationError, match=message):
            table(text)
    else:
        assert "backward=f" in table(text)


PLAIN = "(const float x[2], DLC_OUT float y[2]);"
BACK = "(const float grad_y[2], DLC_OUT float grad_x[2]);"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"DLC_BACKWARD(f) void g{BACK}", "'f', which is not exported"),
        (f"DLC_BACKWARD(g) void g{BACK}", "its own backward"),
        (f"DLC_BACKWARD(a b) void g{BACK}", "one bare name"),
        (f"DLC_EXPORT_AS(h) void f{PLAIN} DLC_BACKWARD(f) void g{BACK}", r"DLC_BACKWARD\(h\)"),
        (f"void f{PLAIN} DLC_BACKWARD(f) void g{BACK} DLC_BACKWARD(f) void h{BACK}", "already has"),
        (f"void f{PLAIN} DLC_CUDA DLC_BACKWARD(f) void g{BACK}", "only one of them is DLC_CUDA"),
        (f"void f{PLAIN} DLC_BACKWARD(f) int g{BACK}", "returns void or dlc_status"),
        (f"void f{PLAIN} DLC_BACKWARD(f) void g{BACK.replace('x[2]', 'x[3]')}", "does not match"),
        (f"void f(const float x[2], float y[2]); DLC_BACKWARD(f) void g{BACK}", "writes 'y' in"),
        (f"void f(dlc_value v, {PLAIN[1:]} DLC_BACKWARD(f) void g{BACK}", "could hide a tensor"),
        (
            f"void f(float a, {PLAIN[1:]} DLC_BACKWARD(f) void g(DLC_SCALAR float *a, {BACK[1:]}",
            "'a' must be const",
        ),
        (
            "void f(int m, int n, const float x[m][n], DLC_OUT float y[m][n]);"
            "DLC_BACKWARD(f) void g(int m, int n, const float grad_y[m][n],"
            "DLC_OUT float grad_x[n][m]);",
            r"declared \[n\]\[m\], which does not match",
        ),
    ],
)
def test_wrong_pairing_is_refused(text, message):
    with pytest.raises(DeclarationError, match=message):
        table(text)


def test_backward_must_fit_one_overload():
    forwards = (
        f"DLC_EXPORT_AS(f) void a{PLAIN} DLC_EXPORT_AS(f) void b{PLAIN.replace('float', 'double')}"
    )
    assert "backward=f" in table(
        f"{forwards} DLC_BACKWARD(f) void g{BACK.replace('float', 'double')}"
    )
    with pytest.raises(DeclarationError, match=r"does not fit a\(\) .*; nor b\(\) "):
        table(f"{forwards} DLC_BACKWARD(f) void g{BACK.replace('float', 'dlc_f16')}")


RESIZE = (
    "void f(int n, const float x[n], DLC_OPTIONAL const float b[n], int k, DLC_OUT float y[k]);"
)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (
            "int k, const float x[k], const float *grad_y, DLC_OUT float grad_x[k]",
            "'k' is inferred",
        ),
        ("int n, int k, const float grad_y[k], DLC_OUT float grad_x[n]", None),
        (
            "int n, DLC_OPTIONAL const float b[n], const float *grad_y, DLC_OUT float grad_b[n]",
            "'n' would be 0 without 'b'",
        ),
    ],
)
def test_inferred_size_cannot_hide_a_value_of_the_forward(parameters, message):
    text = f"{RESIZE} DLC_BACKWARD(f) void g({parameters});"
    if message:
        with pytest.raises(DeclarationError, match=message):
            table(text)
    else:
        assert "backward=f" in table(text)


def pair(name, x="float x[2]", y="float y[2]", optional=""):
    """A forward, and a backward called `back` that takes its input and its output's gradient."""
    grad_x, grad_y = x.replace(" x", " grad_x"), y.replace(" y", " grad_y")
    return f"""void {name}({optional} const {x}, DLC_OUT {y});
        DLC_EXPORT_AS(back) DLC_BACKWARD({name})
        void {name}_back(DLC_OPTIONAL const {x}, const {grad_y}, DLC_OUT {grad_x});"""


@pytest.mark.parametrize(
    "second", [pair("b", x="double x[2]"), pair("b", y="double y[2]"), pair("b", y="float y[2][2]")]
)
def test_backwards_share_a_name_if_their_arguments_tell_them_apart(second):
    assert table(pair("a") + second).count("function back ") == 2


@pytest.mark.parametrize(
    "second",
    [
        pair("b", x="double x[2]", optional="DLC_OPTIONAL"),
        """void b(const float x[2], DLC_OUT float y[2]); DLC_EXPORT_AS(back) DLC_BACKWARD(b)
        void b_back(DLC_OPTIONAL const float x[2], const float *grad_y,
                    DLC_OUT float grad_x[2]);""",
    ],
)
def test_backward_that_an_earlier_overload_could_replace_is_refused(second):
    with pytest.raises(DeclarationError, match=r"b_back\(\): a_back\(\) .* earlier overload"):
        table(pair("a") + second)


STRIDED = """void f(const float *x DLC_SHAPE(m, n) DLC_STRIDES(ld, 1), int ld,
    DLC_OUT float *y DLC_SHAPE(m, n));"""


@pytest.mark.parametrize(
    "parameters",
    [
        "long m, long n, const float *grad_y, DLC_OUT float grad_x[m][n]",
        "const float *grad_y DLC_SHAPE(a, b) DLC_STRIDES(1, ld), int ld, "
        "DLC_OUT float *grad_x DLC_SHAPE(a, b)",
    ],
)
def test_backward_takes_the_forwards_free_sizes_and_has_its_own_strides(parameters):
    assert "backward=f" in table(f"{STRIDED} DLC_BACKWARD(f) void g({parameters});")


def test_backward_cannot_take_a_stride_that_the_forward_infers():
    rest = "int ld, const float *grad_y DLC_SHAPE(m, n), DLC_OUT float *grad_x DLC_SHAPE(m, n));"
    start = f"{STRIDED} DLC_BACKWARD(f) void g(const float *x DLC_SHAPE(m, n)"
    with pytest.raises(DeclarationError, match=r"'ld' is a stride that the forward .* DLC_STRIDES"):
        table(f"{start}, {rest}")
    assert "backward=f" in table(f"{start} DLC_STRIDES(ld, 1), {rest}")


def test_a_namespace_alone_names_no_forward():
    text = f"template <int N = 1> DLC_BACKWARD(a::) void g{BACK}"
    with pytest.raises(DeclarationError, match="'a::' is not a valid name"):
        front.scan_cplusplus(text)
