import weakref

import numpy as np
import pytest
from ownership_support import kernels

import dlcall


def test_owned_text_is_a_str_and_is_freed(k):
    assert (k.repeat(ord("a"), 3), k.repeat(0, -1)) == ("aaa", None)
    assert k.repeat_out(1) == (1, "xx")
    assert k.take_events() == "rr"


def test_a_failed_call_frees_what_it_stored(k):
    with pytest.raises(RuntimeError):
        k.repeat_out(-1)
    assert k.take_events() == "r"


def test_a_shaped_pointer_is_a_tensor_that_its_last_view_frees(k):
    tensor, rows = k.table(2, 3)
    assert (type(tensor), tensor.shape, tensor.dtype, rows) == (dlcall.Tensor, (3, 4), "int32", 3)
    row = np.from_dlpack(tensor)[1]
    assert row.ctypes.data == tensor.data_ptr() + 16
    del tensor
    assert row.tolist() == [4, 5, 6, 7] and k.take_events() == ""
    del row
    assert k.take_events() == "r"


def test_it_takes_the_librarys_tensor_class():
    assert type(kernels(tensor_cls=np.ndarray).table(1, 1)[0]) is np.ndarray


def test_null_is_none(k):
    assert k.table(2, 0) == (None, 0) and k.take_events() == ""


@pytest.mark.parametrize(
    ("columns", "rows", "message"),
    [(1, -1, r"\[rows\], which is negative"), (2**30, 1, r"\[2 \* columns\], which overflows")],
)
def test_an_impossible_shape_frees_the_memory(k, columns, rows, message):
    with pytest.raises(ValueError, match=message):
        k.table(columns, rows)
    assert k.take_events() == "r"


@pytest.mark.parametrize("how", ["drop", "with", "call"])
def test_an_owned_pointer_is_a_handle_that_is_freed_once(k, how):
    for handle in (k.leaf_new(), k.block_new(8)):
        if how == "with":
            with handle:
                assert k.address_of(handle) == handle.address
        elif how == "call":
            k.release(handle)
        assert ("freed" in repr(handle)) == (how != "drop")
    del handle
    assert k.take_events() == "rr"


def test_the_freeing_function_refuses_what_is_not_its_own(k):
    with pytest.raises(TypeError, match="'pointer' is a tensor, which is freed when"):
        k.release(k.table(1, 1)[0])
    with pytest.raises(TypeError, match=r"only free\(\) can free"):
        k.release(k.other_block_new())
    with pytest.raises(TypeError, match=r"only node_free\(\) can free"):
        k.release(k.node_new(ord("a")))
    k.release(None)
    assert k.take_events() == "rar"


@pytest.mark.parametrize("name", ["node_inner", "node_inner_out"])
def test_a_borrowed_handle_can_be_changed_but_not_freed(k, name):
    inner = getattr(k, name)(k.node_new(ord("a")))
    k.node_label(inner, ord("x"))
    with pytest.raises(TypeError, match="is a borrowed node handle, which cannot be freed"):
        k.node_free(inner)
    with inner:
        pass
    assert k.take_events() == ""
    del inner
    assert k.take_events() == "a"


def test_a_borrowed_handle_ends_with_its_owner(k):
    with k.node_new(ord("a")) as owner:
        inner = k.node_inner(owner)
    with pytest.raises(ValueError, match="borrowed from one that has been freed"):
        k.node_label(inner, 0)


def test_a_borrowed_tensor_holds_the_calls_handles(k):
    with k.node_new(ord("a")) as owner:
        cells, read = np.asarray(k.node_cells(owner)), k.node_cells_read(owner)
    cells[1, 0] = 5
    assert read.readonly and np.asarray(read).tolist() == [0, 0, 5, 0]
    del cells
    assert k.take_events() == ""
    del read
    assert k.take_events() == "a"


def test_a_borrowed_tensor_holds_the_calls_tensors_and_stays_read_only(k):
    whole = np.arange(3.0)
    whole.flags.writeable = False
    watch, rest = weakref.ref(whole), k.tail(whole)
    del whole
    assert rest.tolist() == [1, 2] and not rest.flags.writeable and watch() is not None
    del rest
    assert watch() is None


def test_help_tells_who_frees(k):
    assert "returns (int32[rows, 2 * columns] that release() frees, rows: int32)" in k.table.__doc__
    assert "returns handle of node, borrowed" in k.node_inner.__doc__
    assert "parent: handle of node, kept alive" in k.node_under.__doc__
