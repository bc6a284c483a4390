import array
import ctypes

import numpy as np
import pytest

import dlcall


def test_it_takes_any_contiguous_memory(k):
    x = np.zeros((2, 3), "f8")
    for each in (x, memoryview(x), dlcall.from_dlpack(x), x.ctypes.data, x.view("u1")):
        assert k.address_of(each) == x.ctypes.data
    text = b"bytes"
    assert k.address_of(text) == ctypes.cast(text, ctypes.c_void_p).value
    assert k.address_of(None) == 0 != k.address_of(np.zeros(0))
    for each in (bytearray(2), np.zeros(1, "i2"), array.array("h", [0]), ctypes.c_int16()):
        k.poke(each, 7)
        assert bytes(each) == b"\7\0"


def test_it_takes_a_handle_that_is_alive(k):
    with k.node_new(ord("a")) as node:
        assert k.address_of(node) == node.address
        k.poke(node, ord("b"))
    assert k.take_events() == "b"
    for call in (k.address_of, lambda p: k.poke(p, 0)):
        with pytest.raises(ValueError, match="has been freed"):
            call(node)


@pytest.mark.parametrize("frozen", [b"ab", np.frombuffer(b"ab", "u1"), memoryview(b"ab")])
def test_read_only_memory_needs_const(k, frozen):
    assert k.address_of(frozen) and k.size_of(frozen) == 2
    with pytest.raises(ValueError, match="'p' is read-only"):
        k.poke(frozen, 0)
    with pytest.raises(ValueError, match="'to' is read-only"):
        k.copy(frozen, b"cd")


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        (np.zeros(4)[::2], ValueError, "not C-contiguous"),
        (np.zeros((2, 2), order="F"), ValueError, "not C-contiguous"),
        (np.array([None]), TypeError, "dtype object"),
        ("text", TypeError, "not str"),
        ([1], TypeError, "not list"),
        (1.5, TypeError, "not float"),
    ],
)
def test_what_is_no_contiguous_memory_is_refused(k, wrong, error, message):
    for function in (k.address_of, k.size_of):
        with pytest.raises(error, match=message):
            function(wrong)


def test_an_array_that_could_be_an_address_is_refused(k):
    with pytest.raises(TypeError, match=r"pass int\(\) of it, or .reshape\(1\)"):
        k.address_of(np.array(64))
    assert k.address_of(np.uint64(64)) == 64 != k.address_of(np.array(64.0))


def test_a_shape_counts_bytes(k):
    x = np.zeros((5, 3), "f4")
    assert k.size_of(x) == k.size_of(memoryview(x)) == 60
    assert (k.size_of(b""), k.size_of(np.array(1.0))) == (0, 8)
    assert (k.item_size(x), k.item_size(x[0]), k.item_size(memoryview(x))) == (12, 4, 12)
    with pytest.raises(ValueError, match="of rank 1 or more"):
        k.item_size(np.array(1.0))
    assert bytes(k.ones(3)) == b"\1\1\1"


def test_sizes_in_bytes_are_checked(k):
    to = np.zeros(2, "i2")
    k.copy(to, b"\1\0\2\0")
    assert to.tolist() == [1, 2]
    message = r"'from_' has shape \(2,\) of float32, expected \(size,\) in bytes with size = 4"
    with pytest.raises(ValueError, match=message):
        k.copy(to, np.zeros(2, "f4"))
    with pytest.raises(ValueError, match="overlaps"):
        k.copy(to, to.view("u1"))


@pytest.mark.parametrize(
    "parameters",
    [
        "const void *p DLC_SHAPE(DLC_BATCH n, d), long n, long d",
        "const void *p DLC_SHAPE(n, d), DLC_BATCH long n, long d",
        "void *p DLC_SHAPE(n), const float *x DLC_SHAPE(DLC_BATCH n)",
    ],
)
def test_an_input_in_bytes_has_no_batch(parameters):
    with pytest.raises(dlcall.DeclarationError, match="give it an element type"):
        dlcall.load("libc.so.6", declare=f"void getpid({parameters}, DLC_OUT float y[n]);")


def test_what_dlcall_allocates_in_bytes_may_have_a_batch():
    declare = "void memcpy(DLC_OUT void *to DLC_SHAPE(n), const char from[n], DLC_BATCH long n);"
    x = np.arange(6, dtype="u1").reshape(2, 3)
    assert dlcall.load("libc.so.6", declare=declare).memcpy(x).tolist() == x.tolist()
