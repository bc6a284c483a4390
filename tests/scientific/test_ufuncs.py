"""dlcall.ufunc, against the same arithmetic in NumPy."""

import gc
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from ufunc_support import kernels, ufunc

import dlcall
from support import build, run_python

X = np.arange(1.0, 13).reshape(3, 4)

# ---- Numbers ----


def test_a_function_of_numbers_broadcasts_and_casts():
    skew = ufunc("skew")
    assert isinstance(skew, np.ufunc)
    assert (skew.__name__, skew.nin, skew.types, skew.signature) == ("skew", 2, ["dd->d"], None)
    assert "The first, less twice" in skew.__doc__
    assert_array_equal(skew(X.T[::-1], np.arange(3)), X.T[::-1] - 2 * np.arange(3))
    assert skew(5, 1) == 3
    assert skew([], 1).shape == (0,)
    assert_array_equal(ufunc("four", c=1)(X, 2, X[0]), X + 8 + 8 * X[0])


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17, 32, 39])
def test_contiguous_operands_of_any_length_stay_in_their_bounds(count):
    x, out = np.arange(39.0)[:count], np.full(40, -1.0)
    ufunc("four")(x, 2 * x, 3 * x, 4 * x, out=out[:count])
    assert out.tolist() == [*(49 * x), *[-1] * (40 - count)]
    assert_array_equal(ufunc("narrow", by=2)(x.astype("f4")), 2 * x)


def test_a_fixed_copy_follows_the_running_result_over_a_broadcast_array():
    assert ufunc("again").reduce(np.broadcast_to(1.0, 5)) == 31


def test_out_and_where_are_heeded():
    out = np.zeros((4, 3), "f4").T
    assert ufunc("skew")(X, 1, out=out, where=X > 6) is out
    assert_array_equal(out, np.where(X > 6, X - 2, 0))
    x = X.ravel().copy()
    ufunc("skew")(x[:-1], 1, out=x[1:])
    assert_array_equal(x[1:], X.ravel()[:-1] - 2)


@pytest.mark.parametrize("name", ["skew", "minus", "root"])
def test_reduce_and_its_kin_go_in_order(name):
    ours = ufunc(name)
    theirs = np.frompyfunc(lambda a, b: float(ours(a, b)), 2, 1)
    for axis in 0, 1:
        assert_array_equal(ours.reduce(X, axis), theirs.reduce(X, axis))
        assert_array_equal(ours.accumulate(X, axis), theirs.accumulate(X, axis, object))
    assert_array_equal(ours.outer(X[0], X[1]), theirs.outer(X[0], X[1]))
    row = X.ravel()
    assert_array_equal(ours.reduceat(row, [0, 5]), theirs.reduceat(row, [0, 5], dtype=object))
    changed = row.copy()
    ours.at(changed, [1, 1], 3)
    assert changed[1] == ours(ours(2, 3), 3)


def test_a_default_or_a_fixed_number_is_bound():
    x = X.astype("f4")
    assert_array_equal(ufunc("narrow")(x), 3 * x, strict=True)
    assert_array_equal(ufunc("narrow", by=0.5)(x), x / 2, strict=True)
    assert_array_equal(ufunc("narrow")(X), 3 * x, strict=True)


def test_a_wider_number_passes_if_it_fits():
    assert ufunc("power")(2, np.arange(4)).tolist() == [1, 2, 4, 8]
    assert ufunc("add")(np.array([100, -100]), 100).tolist() == [127, 0]
    assert ufunc("add").reduce(np.full(3, 100, "i1")) == 127
    with pytest.raises(OverflowError, match=r"add\(\): 'a' .*300"):
        ufunc("add")(np.array([1, 2, 300]), 1)
    with pytest.raises(OverflowError, match=r"narrow\(\): 'x'"):
        ufunc("narrow")(np.array([1, 1e300]))
    with pytest.raises(TypeError, match="not supported for the input types"):
        ufunc("power")(2, np.array([0.5]))


def test_a_condition_is_checked_for_each_element():
    with pytest.raises(ValueError, match=r"n >= 0.*n = -1"):
        ufunc("power")(2, np.array([1, 2, -1]))


def test_each_result_is_an_output():
    good, whole, rest = ufunc("split")([2.5, -1, 7.25])
    assert_array_equal(good, np.array([True, False, True]), strict=True)
    assert_array_equal(whole, np.array([2, 0, 7], "i2"), strict=True)
    assert_array_equal(rest, np.array([0.5, 0, 0.25], "f4"), strict=True)


def test_complex_numbers_pass_by_value():
    assert_array_equal(ufunc("turn")(X + 1j, np.complex64(1j)), X * 1j - 1)
    assert_array_equal(ufunc("turn", by=2j)(X), X * 2j)


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: f(x, 0),
        lambda f, x: f(x.astype("f4").reshape(100, -1)[:, ::2], 0, out=np.empty((100, 500), "f4")),
        lambda f, x: f.reduce(x),
        lambda f, x: f.reduce(x.reshape(-1, 4), 1),
        lambda f, x: f.accumulate(x),
        lambda f, x: f.reduceat(x, [0, 50]),
        lambda f, x: f.at(np.zeros(len(x)), np.arange(len(x)), x),
    ],
)
def test_a_kernels_error_is_raised_and_ends_the_loop(call):
    x = np.zeros(100_000)
    x[2] = x[10] = -4
    kernels().take_root_calls()
    with pytest.raises(ValueError, match="-4 is negative"):
        call(ufunc("root"), x)
    assert kernels().take_root_calls() <= 3
    assert ufunc("root")(4, 5) == 3


def test_a_kernels_error_outlasts_the_cast_of_what_was_computed_before_it():
    with pytest.raises(ValueError, match="-4 is negative"):
        ufunc("root")([1e200, -4.0], 0, out=np.empty(2, "f4"))


def test_a_cplusplus_exception_is_raised():
    source = """#include <dlcall.h>
        DLC_EXPORT double f(double x) { if (x < 0) throw 1; return x; }"""
    f = dlcall.ufunc(dlcall.compile(source, language="c++").f)
    assert f([1, 2]).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="exception"):
        f([1, -2])


def test_the_gil_is_released_unless_the_function_keeps_it():
    lib = build("""
        int PyGILState_Check(void) __attribute__((weak));
        DLC_EXPORT int usual(int n, const float x[n]) { return PyGILState_Check(); }
        DLC_EXPORT DLC_GIL int keeps(double x) { return PyGILState_Check(); }""")
    assert dlcall.ufunc(lib.usual)(np.ones((2, 1000), "f4")).tolist() == [0, 0]
    assert dlcall.ufunc(lib.keeps)(np.ones(1000)).all()


# ---- Arrays ----


def test_the_core_axes_are_those_that_are_no_batch_axes():
    assert ufunc("scale").signature == "(d),(d),()->(d)"
    assert ufunc("columns").signature == "(m,n),(n)->(m)"
    assert ufunc("count_rows").signature == "(2)->()"
    assert ufunc("powers", count=3).signature == "()->(3)"
    assert ufunc("minus").signature is None


def test_overloads_are_loops_and_the_narrowest_is_taken():
    inner = ufunc("inner")
    assert inner.types == ["ii->i", "ff->f", "dd->d"]
    for given_dtype, dtype in ("i2", "i4"), ("f2", "f4"), ("i8", "f8"):
        x = X.astype(given_dtype)
        assert_array_equal(inner(x, x[0]), (X @ X[0]).astype(dtype), strict=True)
    assert_array_equal(inner(X, X, axis=0), (X * X).sum(0))
    assert inner(X[:, :0], X[0, :0]).tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="mismatch in its core dimension"):
        inner(X, X.T)


def test_batch_rows_go_to_the_kernel_together():
    assert ufunc("count_rows")(np.zeros((50, 2), "u1")).tolist() == [50] * 50
    assert ufunc("count_rows")(np.zeros((2, 50), "u1").T).tolist() == [50] * 50


def laid_out(random, shape, dtype):
    """Small whole numbers, in a view that is stepped, reversed, permuted or broadcast."""
    order = random.permutation(len(shape)) if random.random() < 0.6 else np.arange(len(shape))
    steps = [random.choice([1, 1, 1, 2, -1]) for _ in shape]
    whole = random.integers(-3, 4, [shape[i] * abs(steps[i]) for i in order]).astype(dtype)
    view = whole.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    if random.random() < 0.2:
        record = np.zeros(shape, [("value", dtype), ("other", "f8")])
        record["value"] = view
        return record["value"]
    return view


REFERENCES = {
    "scale": ("f4", ["d", "d", ""], lambda x, w, by: x[..., ::-1] * w * by[..., None]),
    "minus": ("f8", ["", ""], np.subtract),
    "inner": ("f4", ["d", "d"], lambda a, b: (a * b).sum(-1)),
    "columns": ("f8", ["md", "d"], lambda a, x: (a * x[..., None, :]).sum(-1)),
    "aligned": ("i2", ["d"], lambda x: x),
    "reverse": ("c16", ["d"], lambda x: x[..., ::-1]),
}


@pytest.mark.parametrize("name", REFERENCES)
@settings(max_examples=80)
@given(seed=st.integers(0, 2**32))
def test_any_strides_give_the_same_result(name, seed):
    random = np.random.default_rng(seed)
    dtype, cores, reference = REFERENCES[name]
    sizes = {axis: random.choice([0, 1, 2, 5, 8, 37]) for axis in "md"}
    outer = [(), (1,), (7,), (701,), (3, 18)][random.integers(5)]
    shapes = [outer[random.integers(2) * i :] for i in range(len(cores))]
    args = [
        laid_out(random, (*shape, *map(sizes.get, core)), dtype)
        for shape, core in zip(shapes, cores, strict=True)
    ]
    expected = np.array(reference(*args))
    assert_array_equal(ufunc(name)(*args), expected)
    is_in_place = args[0].shape == expected.shape and random.random() < 0.5
    out = args[0] if is_in_place else laid_out(random, expected.shape, dtype)
    ufunc(name)(*args, out=out)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_transposed_rows_of_any_shape_are_copied_whole(dtype):
    for rows, d in np.ndindex(10, 10):
        x, w = np.arange(rows * d, dtype=dtype).reshape(d, rows).T, np.arange(d, dtype=dtype) + 1
        assert_array_equal(ufunc("inner")(x, w), x @ w, strict=True)


def test_no_row_of_an_output_may_overwrite_a_fixed_array():
    memory = X.copy()
    with pytest.raises(ValueError, match="an output overlaps 'w'"):
        ufunc("window", w=memory[1, :1])(X, 2, out=memory)
    with pytest.raises(ValueError, match="an output overlaps 'b'"):
        ufunc("inner", b=memory[1])(X, out=memory[::-1, 3])
    assert_array_equal(memory, X)
    ufunc("inner", b=memory[1, :3])(X[:, :3], out=memory[::-1, 3])
    assert_array_equal(memory[::-1, 3], X[:, :3] @ X[1, :3])


def test_an_outputs_size_may_be_an_expression():
    window = ufunc("window")
    expected = 2 * (X[:, 1:] - X[:, :-1])
    assert_array_equal(window(X, [-1, 1], 2, out=np.empty((3, 3))), expected)
    with pytest.raises(ValueError, match=r"'y' has shape \(2,\)"):
        window(X, [-1, 1], 2, out=np.empty((3, 2)))
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        assert_array_equal(window(X, [-1, 1], [2, 2, 2]), expected)
        with pytest.raises(ValueError, match=r"window\(\)"):
            window(X, np.ones(9), 1)


def test_a_fixed_array_chooses_the_overload():
    assert ufunc("times", w=np.array([0.5]))(np.int32([1, 3])).tolist() == [0.5, 1.5]
    assert ufunc("times", w=np.int32([2]))([1, 3]).dtype == np.int32
    assert ufunc("inner", b=X[0])(X.astype("f4")).tolist() == (X @ X[0]).tolist()


def test_a_number_cannot_choose_the_dtype_of_a_result():
    with pytest.raises(TypeError, match="two overloads take arrays of the same dtypes"):
        ufunc("sized")


def test_a_mask_is_kept_by_elements_and_refused_along_a_core_axis():
    masked = np.ma.masked_equal([1.0, 99, 2], 99)
    assert ufunc("skew")(masked, 1).tolist() == [-1, None, 0]
    with pytest.raises(TypeError, match=r"reverse\(\) has core axes, and would ignore the mask"):
        ufunc("reverse")(masked)


def test_arrays_and_strings_can_be_fixed():
    look_up = ufunc("look_up", table=np.array([10.0, 20, 30]), mode="wrap")
    gc.collect()
    assert look_up(np.arange(5)).tolist() == [10, 20, 30, 10, 20]
    assert ufunc("powers", count=3)([2, 3]).tolist() == [[1, 2, 4], [1, 3, 9]]
    with pytest.raises(ValueError, match=r"'table' .*contiguous"):
        ufunc("look_up", table=X[:, 0], mode="wrap")(1)


@pytest.mark.parametrize(
    ("name", "fixed", "message"),
    [
        ("total", {}, "without DLC_BATCH, that axis would be a core axis"),
        ("nearest", {}, "reads all of 'among'.*without DLC_BATCH, 'm' would be a core axis"),
        ("clear", {}, "writes 'x' in place"),
        ("negate", {}, "DLC_OUT if it is only written. If it is both, write a C function"),
        ("nothing", {}, "has no result"),
        ("first", {}, "'x' has no declared shape"),
        ("name_of", {}, "is a string"),
        ("powers", {}, "a shape depends on 'count'; fix it with count="),
        ("look_up", {}, "'mode' cannot broadcast; fix it with mode="),
        ("skew", {"a": 1, "b": 2}, "no parameter is left"),
        ("skew", {"c": 1}, "has no input 'c' to fix"),
        ("minus", {"a": X[0]}, "'a' has DLC_BATCH rows"),
    ],
)
def test_what_cannot_be_a_ufunc_is_refused(name, fixed, message):
    with pytest.raises(TypeError, match=message):
        ufunc(name, **fixed)


def test_only_a_function_of_dlcalls_is_taken():
    with pytest.raises(TypeError, match=r"takes a dlcall\.Function, not builtin"):
        dlcall.ufunc(abs)


def test_a_pickle_holds_the_function_and_what_is_fixed(tmp_path):
    path = tmp_path / "pickle"
    path.write_bytes(pickle.dumps([ufunc("narrow", by=5), np.add]))
    run_python(f"""
        import pickle, numpy
        narrow, add = pickle.load(open({str(path)!r}, "rb"))
        assert narrow([1, 2]).tolist() == [5, 10] and add is numpy.add""")
