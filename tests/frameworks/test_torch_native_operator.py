"""dlcall::call, given by hand what Inductor would give it."""

import ctypes
import functools

import pytest
import torch
from framework_tools import PRELUDE
from torch.testing import assert_close

import dlcall
from dlcall._frameworks.contract import contract_of
from dlcall._frameworks.torch_tensors.dtypes import dtype_words
from support import build, run_python

pytestmark = pytest.mark.needs(package="torch_2_10")

SOURCE = """
DLC_EXPORT void dtype_of(const dlc_tensor *x, DLC_OUT int32_t word[1]) {
    *word = x->dtype.code | x->dtype.bits << 8 | x->dtype.lanes << 16;
}
DLC_EXPORT DLC_PARALLEL void twice(DLC_BATCH int64_t n, const float x[n], DLC_OUT float y[n]) {
    for (int64_t i = 0; i < n; i++) y[i] = 2 * x[i];
}
DLC_EXPORT bool is_positive(const float x[1]) { return *x > 0; }
"""


def head_of(function):
    return f"dlcall::{contract_of(function).key},{dlcall._core._fingerprint(function):x}"


def call(function, fields, read, written, *sizes):
    dlcall.torch_op(function)
    torch.ops.dlcall.call(f"{head_of(function)},{fields}", read, written, *sizes)


def test_it_knows_every_dtype_that_the_extension_does():
    word = torch.zeros(1, dtype=torch.int32)
    for dtype, expected in dtype_words(torch).items():
        call(
            build(SOURCE).dtype_of, "t,o", [torch.zeros(16, dtype=torch.uint8).view(dtype)], [word]
        )
        assert word.item() == expected, dtype


def test_layouts_that_do_not_fit_are_copied_there_and_back(lib):
    x, y = torch.rand(6)[::2], torch.zeros(3, 2)
    call(lib.aligned, "t,o", [x], [y[:, 1]])
    assert_close(y, torch.stack([torch.zeros(3), x], 1))
    x = torch.arange(3.0)
    call(lib.reverse_into, "t,o", [x], [x])
    assert x.tolist() == [2, 1, 0]


def test_numbers_come_in_sizes_and_tensors_and_leave_in_tensors(lib):
    x, y = torch.tensor([-1.0, 2, 3]), torch.zeros(3)
    count, total = torch.tensor(0), torch.tensor(0, dtype=torch.float64)
    call(lib.positives, "t,d,o,r0,r2", [x], [y, count, total], [10])
    assert (count.item(), y.tolist(), total.item()) == (12, [0, 2, 3], 5)
    call(lib.axpy, "n,t,o", [total, x], [y])
    assert y.tolist() == [-5, 12, 18]
    flag = torch.tensor(False)
    call(build(SOURCE).is_positive, "t,r0", [x[1:2]], [flag])
    assert flag.item() is True


def test_rows_are_split_over_threads_and_no_tensor_is_left_held():
    x, y = torch.rand(1 << 20), torch.zeros(1 << 20)
    for fields in ("t,o", "t,q"):
        try:
            call(build(SOURCE).twice, fields, [x, x], [y, y])
        except RuntimeError:
            assert fields == "t,q"
        assert (x._use_count(), y._use_count()) == (1, 1)
    assert torch.equal(y, 2 * x)


def test_the_entry_point_of_generated_cplusplus_only_borrows_tensors(lib):
    pointer, count = ctypes.c_void_p, ctypes.c_size_t
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p, pointer, count, count, pointer, count)
    dlcall.torch_op(lib.positives)
    entry_point = prototype(torch.ops.dlcall.call.entry_point())
    tensors = [torch.tensor([-1.0, 2, 3]), torch.zeros(6)[::2], torch.tensor(0)]
    capsules = torch._C._aoti.unsafe_alloc_void_ptrs_from_tensors(tensors)
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)
    handles = [unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(each, None) for each in capsules]
    text = f"{head_of(lib.positives)},t,d,o,r0".encode()
    entry_point(text, (pointer * 3)(*handles), 1, 2, (ctypes.c_int64 * 1)(10), 1)
    assert [each._use_count() for each in tensors] == [2, 2, 2]
    _, y, total = torch._C._aoti.alloc_tensors_by_stealing_from_void_ptrs(capsules)
    assert (y.tolist(), total.item()) == ([0, 2, 3], 12)


def shrunk():
    x = torch.zeros(3)
    x.untyped_storage().resize_(8)
    return x


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (functools.partial(torch.zeros, 3, dtype=torch.int32), "TypeError: add_one.*'x' has dtype"),
        (functools.partial(torch.zeros, 4), r"ValueError: add_one.*'y' has shape \(3,\)"),
        (lambda: torch.zeros(3).to_sparse(), "'x' is no plain tensor"),
        (shrunk, "'x' reaches past the end of its storage"),
    ],
)
def test_a_wrong_tensor_is_refused(lib, make, message):
    with pytest.raises(RuntimeError, match=message):
        call(lib.add_one, "t,o", [make()], [torch.zeros(3)])
    assert lib.take_calls() == 0


@pytest.mark.parametrize("fields", ["", "t", "t,", "t,t", "t,d", "n,o", "t,o,r5", "t,o,x", "t,?"])
def test_a_malformed_call_is_refused(lib, fields):
    with pytest.raises(RuntimeError, match="not one that this dlcall made"):
        call(lib.add_one, fields, [torch.zeros(3)], [torch.zeros(3)])


def test_an_unknown_name_and_another_prototype_are_refused(lib):
    dlcall.torch_op(lib.add_one)
    for text, message in [
        ("dlcall::f_0,0,t,o", "no function is known as 'dlcall::f_0'; load the very library"),
        ("mine::f,0,t,o", r"give one that name with dlcall\.torch_op"),
        (head_of(lib.add_one) + "0,t,o", "the prototype of .* has changed"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            torch.ops.dlcall.call(text, [torch.zeros(1)], [torch.zeros(1)])


def test_loading_the_library_is_enough_for_a_new_process(lib):
    script = f"""if True:
        import torch, framework_tools
        framework_tools.kernels()
        y = torch.zeros(1)
        torch._C._dispatch_call_boxed(
            torch._C._dispatch_find_schema_or_throw("dlcall::call", ""),
            {head_of(lib.add_one) + ",t,o"!r}, [torch.ones(1)], [y],
        )
        print(y.item())
    """
    assert run_python(PRELUDE + script) == "2.0\n"
