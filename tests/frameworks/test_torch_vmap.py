import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import dlcall


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


@pytest.mark.parametrize(
    ("x_dim", "w_dim"),
    [*itertools.product([0, 1, -1], [None, 0, 1]), (None, 0), (None, 1)],
)
def test_any_in_dims_agree_with_torch(lib, x_dim, w_dim):
    x = randn(3, 4) if x_dim is None else randn(5, 3, 4).movedim(0, x_dim).contiguous()
    w = randn(4) if w_dim is None else randn(5, 4).movedim(0, w_dim).contiguous()
    got = torch.vmap(lib.scale, (x_dim, w_dim), 1)(x, w, alpha=2)
    assert_close(got, torch.vmap(torch.mul, (x_dim, w_dim), 1)(2 * x, w))
    assert lib.take_calls() == (1 if w_dim is None else 5)


def test_nested_maps_fold_into_one_call(lib):
    x = randn(2, 3, 4)
    assert_close(torch.vmap(torch.vmap(lib.row_sums), 1)(x), x.sum(-1).t())
    assert lib.take_calls() == 1


def test_output_without_the_batch_size_makes_a_loop(lib):
    x = randn(3, 4)
    assert_close(torch.vmap(lib.total)(x), x.sum(1, keepdim=True))
    assert lib.take_calls() == 3


def test_unmapped_input_with_the_batch_size_makes_a_loop(lib):
    x, y = randn(2, 4), torch.zeros(3, 2, 4)
    torch.vmap(lambda y: lib.axpy(2, x, y) or y)(y)
    assert_close(y, 2 * x.expand(3, 2, 4))
    assert lib.take_calls() == 3


def test_unmapped_input_without_a_shape_makes_a_loop():
    declare = "void memcpy(DLC_OUT uint8_t y[n], const uint8_t *w, size_t size DLC_FIXED(n), {});"
    libc = dlcall.load("libc.so.6", declare=declare.format("const float *x DLC_SHAPE(DLC_BATCH n)"))
    w = torch.arange(6, dtype=torch.uint8)[:2]  # One call for all would read beyond it.
    assert torch.vmap(libc.memcpy, (None, 0))(w, randn(3, 2)).tolist() == [[0, 1]] * 3


def test_batch_size_in_another_dimension_makes_a_loop(lib):
    x, table = randn(3, 2), torch.arange(3.0)
    assert_close(torch.vmap(lib.tagged, (0, None))(x, table), x + 2)


def test_overload_is_chosen_by_the_rank_of_one_call(lib):
    assert_close(torch.vmap(lib.by_rank)(randn(3, 2)), -randn(3, 2))
    assert_close(torch.vmap(lib.by_rank)(randn(3)), 2 * randn(3))


def test_mapped_axis_cannot_stand_in_for_a_missing_one(lib):
    with pytest.raises(ValueError, match=r"'x' has shape \(\), expected \(rows, d\), of rank 1"):
        torch.vmap(lib.row_sums)(randn(4))


@pytest.mark.parametrize("dim", [0, 1])
def test_mapped_tensor_is_written_in_place(lib, dim):
    x, y = randn(3, 4), torch.ones(3, 4)
    torch.vmap(lambda x, y: lib.axpy(2, x, y) or y, dim)(x, y)
    assert_close(y, 1 + 2 * x)
    torch.vmap(lambda x, y: lib.reverse_into(x, y) or y, dim)(x, y)
    assert_close(y, x.flip(1 - dim))
    torch.vmap(lambda x, y: lib.add_one(x, y=y), dim)(x, y)
    assert_close(y, x + 1)


def test_nested_maps_fill_a_given_output(lib):
    x, y, s = randn(2, 3, 4), torch.zeros(2, 3, 4), torch.zeros(2, 3, 4)
    assert_close(torch.vmap(torch.vmap(lambda x, y: lib.add_one(x, y=y)))(x, y), x + 1)
    assert_close(y, x + 1)
    assert_close(torch.vmap(torch.vmap(lambda x, s: lib.circle(x, s=s)))(x, s), (x.sin(), x.cos()))
    assert_close(s, x.sin())


def test_unmapped_tensor_cannot_be_written(lib):
    y = torch.zeros(4)
    with pytest.raises(RuntimeError, match="'y' is written but not mapped"):
        torch.vmap(lambda x: lib.axpy(1, x, y) or x)(randn(3, 4))
    with pytest.raises(RuntimeError, match="'y' is written but not mapped"):
        torch.vmap(lambda x: lib.add_one(x, y=y))(randn(3, 4))
    assert not y.any()


def test_several_outputs_are_mapped(lib):
    x = randn(3, 4)
    assert_close(torch.vmap(lib.circle, 1)(x), (x.t().sin(), x.t().cos()))
    assert_close(torch.vmap(lib.masked)(x, x), (x * x, 2 * x))


def test_empty_map_gives_empty_results(lib):
    assert torch.vmap(lib.pool, (0, None))(torch.empty(0, 7), 2).shape == (0, 4)


def test_call_on_unmapped_tensors_runs_once(lib):
    w = randn(4)
    assert_close(torch.vmap(lambda x: x + lib.row_sums(w))(randn(3)), randn(3) + w.sum())
    assert lib.take_calls() == 1


def test_autograd_passes_through_a_loop(lib):
    x, w = randn(3, 4).requires_grad_(), randn(3, 4).requires_grad_()
    got = torch.autograd.grad(torch.vmap(lib.scale)(x, w).sum(), (x, w))
    assert_close(got, (w, x))


@pytest.mark.parametrize("nested", [False, True])
def test_loop_reads_an_input_as_it_was_before_any_row_was_written(lib, nested):
    def write(x, y):
        lib.reverse_into(x, y)
        return y

    def both(m):
        return torch.vmap(write, in_dims=(1, 0))(m, m)

    m = randn(2, 3, 3) if nested else randn(3, 3)
    expected = m.mT.flip(-1)
    (torch.vmap(both) if nested else both)(m)
    assert_close(m, expected)


def test_written_tensor_must_not_be_expanded_along_the_mapped_axis(lib):
    y = torch.zeros(3)
    with pytest.raises(ValueError, match="'y' is written but expanded"):
        torch.vmap(lambda x, y: lib.reverse_into(x, y) or y)(randn(2, 3), y.expand(2, 3))
    assert not y.any()


def eagerly(f):
    return f


def compiled(f):
    torch._dynamo.reset()
    return torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True)


@pytest.mark.parametrize("run", [eagerly, compiled])
def test_written_tensors_must_not_overlap_across_the_calls_of_a_loop(lib, run):
    swap = torch.vmap(lambda a, b: lib.swap(a, b) or a)
    cases = [
        ("'a' is written but overlaps 'b'", lambda m: swap(m[:3], m[1:])),
        ("'a' is written but overlaps itself", lambda m: swap(m[0].unfold(0, 2, 1), m[1:, :2])),
        # Neither map overlaps by itself.
        (
            "'a' is written but overlaps itself",
            lambda m: torch.vmap(swap)(m.as_strided((2, 2, 2), (2, 2, 1)), m[2:].view(2, 2, 2)),
        ),
    ]
    for message, f in cases:
        m = randn(4, 4)
        with pytest.raises((ValueError, RuntimeError)) as caught:
            run(f)(m)
        assert message in str(caught.value).replace("\\", "")  # torch 2.14 quotes it
        assert_close(m, randn(4, 4))


@pytest.mark.parametrize("run", [eagerly, compiled])
def test_loop_writes_tensors_that_interleave(lib, run):
    m = randn(3, 4)
    run(lambda m: torch.vmap(lambda a, b: lib.swap(a, b) or a)(m[:, :2], m[:, 2:]).sum())(m)
    assert_close(m, randn(3, 4).roll(2, 1))


def test_loop_sees_one_memory_behind_two_storages(lib):
    array = np.arange(6, dtype="f4").reshape(3, 2)
    upper, lower = torch.from_numpy(array[:2]), torch.from_numpy(array[1:])
    with pytest.raises(ValueError, match="'a' is written but overlaps 'b'"):
        torch.vmap(lambda a, b: lib.swap(a, b) or a)(upper, lower)
    torch.vmap(lambda x, y: lib.reverse_into(x, y) or y)(upper, lower)
    assert array.tolist() == [[0, 1], [1, 0], [3, 2]]
