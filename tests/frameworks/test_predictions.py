"""What tracers are told of a call is what the runtime does, for known and for symbolic sizes."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dlcall
from dlcall import _core, _loading
from dlcall._frameworks.contract import contract_of
from dlcall._signature import shapes


class Symbol:
    """An integer that is no `int`, as a framework's symbolic ones are not."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value

    def __neg__(self):
        return Symbol(-self.value)


def _define(name, wrap):
    def method(self, other):
        return wrap(getattr(self.value, f"__{name}__")(int(other)))

    setattr(Symbol, f"__{name}__", method)


for _name in ("add", "sub", "mul", "floordiv", "mod", "and"):
    _define(_name, Symbol), _define("r" + _name, Symbol)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _define(_name, bool)


def declared(parameters):
    """getpid ignores its arguments."""
    return dlcall.load("libc.so.6", declare=f"void getpid({parameters});").getpid


def predict(function, *args, wrap=int):
    contract = contract_of(function)
    described = [
        shapes.Abstract(arg.dtype.name, tuple(map(wrap, arg.shape)))
        if isinstance(arg, np.ndarray)
        else arg
        for arg in args
    ]
    index = shapes.choose(contract.overloads, described)
    return shapes.resolve(contract.name, contract.overloads[index], described)


def plain(nested):
    return [[int(size) for size in each] for each in nested]


@pytest.mark.parametrize(
    ("parameters", "args"),
    [
        ("int8_t n, const float x[n], DLC_OUT float y[n]", [np.ones(200, "f4")]),
        ("int n, const float x[n], DLC_OUT float y[n * 2000000000]", [np.ones(2, "f4")]),
        ("int n, const float x[n], DLC_OUT float y[n - 3]", [np.ones(2, "f4")]),
        ("int n, const float x[n], int k, DLC_OUT float y[n / k]", [np.ones(2, "f4"), 0]),
        ("int n, const float x[n], int8_t m DLC_FIXED(n * 100)", [np.ones(2, "f4")]),
        ("int n, const float x[n], const float w[n]", [np.ones(2, "f4"), np.ones(3, "f4")]),
        ("const float x[2], uint8_t k", [np.ones(2, "f4"), 256]),
        ("const float x[2], int k", [np.ones(2, "f4"), 1.5]),
        ("const float x[2]", [np.ones(2)]),
        ("const float x[2]", [np.ones((2, 1), "f4")]),
    ],
)
def test_a_predicted_refusal_is_the_real_one(parameters, args):
    function = declared(parameters)
    with pytest.raises((TypeError, ValueError, OverflowError)) as real:
        function(*args)
    with pytest.raises(real.type) as predicted:
        predict(function, *args)
    assert str(predicted.value) == str(real.value)


EXPRESSIONS = st.recursive(
    st.sampled_from(["m", "n", "k", "1", "2", "3", "7"]),
    lambda inner: st.one_of(
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(
                ["+", "-", "*", "/", "%", "&", "<<", ">>", "<", "<=", ">", ">=", "==", "!="]
            ),
            inner,
        ),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("({} ? {} : {})".format, inner, inner, inner),
        st.builds("(-{})".format, inner),
        st.builds("((long){})".format, inner),
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(EXPRESSIONS)
def test_symbolic_dimensions_have_the_runtimes_values(expression):
    try:
        function = declared(
            "const float *x DLC_SHAPE(m, n), int m, int n, int k, "
            f"DLC_OUT float *y DLC_SHAPE(1000 + {expression})"
        )
    except dlcall.DeclarationError:
        return  # It divides by a constant zero, or the like.
    for m, n, k in [(2, 3, -5), (0, 1, 4), (7, 2, 0)]:
        x = np.ones((m, n), "f4")
        try:
            expected = predict(function, x, k).shapes
        except (ValueError, OverflowError):
            continue
        assert plain(predict(function, x, k, wrap=Symbol).shapes) == plain(expected)


@pytest.mark.parametrize(
    "strides",
    [
        *map(", ".join, itertools.permutations(["1", "s", "t"])),
        *("s, t, u", "n, s, 1", "m * n, n, 1", "m, 1, m * rows", "s, 1, m", "1, rows * n, rows"),
    ],
)
@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4), (5, 2, 3, 4), (1, 3, 4), (2, 1, 4)], ids=str)
def test_symbolic_strides_are_those_of_a_real_output(strides, shape):
    named = "".join(f", int {name}" for name in "stu" if name in strides.split(", "))
    function = declared(
        "DLC_BATCH int rows, int m, int n, const float x[rows][m][n], "
        f"DLC_OUT float *y DLC_SHAPE(rows, m, n) DLC_STRIDES({strides}){named}"
    )
    x = np.ones(shape, "f4")

    def telling(strides):
        return [int(stride) for stride, length in zip(strides, shape, strict=True) if length > 1]

    real = telling(stride // 4 for stride in function(x).strides)
    assert telling(predict(function, x).strides[0]) == real
    assert telling(predict(function, x, wrap=Symbol).strides[0]) == real


def test_a_symbolic_number_that_sizes_nothing_leaves_the_checks_to_the_runtime():
    function = declared("int8_t n, const float x[n], int k, DLC_OUT float y[n]")
    k = Symbol(5)
    assert predict(function, np.ones(3, "f4"), k).sizes["k"] is k
    with pytest.raises(OverflowError, match="int8"):
        predict(function, np.ones(200, "f4"), k)


def test_a_symbolic_number_gets_no_stand_in_where_another_is_computed_from_it():
    function = declared(
        "int n, const float x[n], int k, int q DLC_FIXED(n / k), DLC_OUT float y[n]"
    )
    assert predict(function, np.ones(3, "f4"), Symbol(1)).shapes == ((3,),)


def test_a_table_written_by_other_means_loads_without_its_flawed_backwards():
    forward = (
        "function {} symbol=getpid\nparam array x type={} dim=2\n"
        "param array y type=float32 write out\n"
    )
    backward = (
        "function {} symbol=getpid backward={}\nparam array grad_y type=float32\n"
        "param array grad_x type={} dim=2 write out\n"
    )
    text = "".join(
        [
            forward.format("narrow", "float32"),
            forward.format("wide", "float64"),
            backward.format("orphan", "missing", "float32"),
            backward.format("misfit", "narrow", "float64"),
            backward.format("shared", "narrow", "float32"),
            backward.format("shared", "wide", "float64"),  # The first would get its calls.
            backward.format("second", "narrow", "float32"),
        ]
    )
    lib = _loading.load_named("libc.so.6", text.encode())
    (found,) = contract_of(lib.narrow).backwards
    assert (found.contract.function, found.link.targets) == (lib.shared, (0,))
    assert contract_of(lib.wide).backwards == [None]


def test_a_library_is_paired_once_for_all_of_its_functions(monkeypatch):
    pair = """DLC_EXPORT_AS(f{0}) void getpid(const float x[1], DLC_OUT float y[1]);
        DLC_EXPORT_AS(g{0}) DLC_BACKWARD(f{0})
        void getppid(const float grad_y[1], DLC_OUT float grad_x[1]);"""
    lib = dlcall.load("libc.so.6", declare="".join(map(pair.format, range(20))))
    calls, pair_library = [], _core._library_links
    monkeypatch.setattr(_core, "_library_links", lambda f: calls.append(f) or pair_library(f))
    found = [contract_of(getattr(lib, f"f{i}")).backwards[0].contract.name for i in range(20)]
    assert (found, calls) == ([f"g{i}" for i in range(20)], [lib.f0])
