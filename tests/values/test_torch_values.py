"""torch's tensors, dtypes and devices inside values and callbacks."""

import collections
import weakref

import numpy as np
import pytest
import torch
from values_support import EXIT_REPEATS, LEAK_REPEATS, StandsFor, run_isolated

import dlcall


@pytest.mark.parametrize(
    ("given", "kind", "back"),
    [
        (torch.float32, "dtype", "float32"),
        (torch.bfloat16, "dtype", "bfloat16"),
        (torch.bool, "dtype", "bool"),
        (torch.float8_e4m3fn, "dtype", "float8_e4m3fn"),
        (torch.device("cpu"), "device", "cpu"),
        (torch.device("cuda:1"), "device", "cuda:1"),
        (torch.Size([2, 3]), "array", (2, 3)),
    ],
)
def test_torchs_descriptions_convert(values, given, kind, back):
    assert values.kind(given) == kind
    assert values.echo([given]) == (back,)


def test_what_dlpack_cannot_name_is_opaque(values):
    for other in [torch.device("meta"), torch.qint8, torch.strided]:
        assert values.echo(other) is other
    with pytest.raises(ValueError, match="index"):
        values.echo(torch.device("cuda"))


def test_tensors_in_containers_come_back_as_themselves(values):
    triple = collections.namedtuple("Triple", "a b c")
    given = triple(torch.ones(2), torch.ones(2, 3).t(), StandsFor(torch.tensor(4.0)))
    assert values.total(given) == 12
    back = values.echo(given)
    assert back[0] is given.a and back[1] is given.b and back[2] is given.c.value
    assert type(values.arange(2, [given])) is torch.Tensor


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2, dtype=torch.complex64).conj(),
        lambda: torch._neg_view(torch.ones(2)),
        lambda: torch.ones(2).to_sparse(),
        lambda: torch.ones(2, requires_grad=True),
        freed,
    ],
)
def test_what_a_parameter_refuses_is_refused_in_containers_and_results(values, calls, make):
    tensor = make()
    with pytest.raises(Exception, match="'tensor'") as direct:
        values.take_rank(tensor)
    with pytest.raises(direct.type, match=r"args\[0\]\['k'\]\[0\]"):
        values.ignore({"k": [StandsFor(tensor)]})
    with pytest.raises(direct.type, match="callback's result"):
        calls.apply(lambda: [tensor])


def test_a_tensor_without_memory_is_refused_in_a_container(values):
    with pytest.raises(ValueError, match=r"args\[0\]\[0\] .*meta"):
        values.total([torch.ones(2, device="meta")])


def test_only_a_write_bumps_the_version(values, calls):
    read, written = torch.ones(2), torch.ones(2)
    values.fill([written], 3, [read])
    assert (read._version, written._version) == (0, 1)
    calls.apply(values.zero, written, None)
    assert written._version == 2
    values.keep(written)
    values.fill_kept(4)
    assert written._version == 3
    assert written.tolist() == [4, 4]


def test_a_write_through_a_value_follows_torchs_rules(values):
    parameter = torch.nn.Parameter(torch.ones(2))
    loss = (parameter * parameter).sum()
    with torch.no_grad():
        values.fill({"weight": parameter}, 2)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with torch.inference_mode():
        inference = torch.ones(2)
    assert values.total([inference]) == 2
    with pytest.raises(RuntimeError, match="inference"):
        values.fill([inference], 0)
    with pytest.raises(ValueError, match="overlap"):
        values.fill([torch.ones(1).expand(3)], 0)


def test_a_copy_on_write_clone_is_unshared_only_when_written(values):
    original = torch.ones(3)
    clone = torch._lazy_clone(original)
    assert values.total([clone]) == 3
    assert torch._C._is_cow_tensor(clone)
    values.fill([clone], 2, [original])
    assert (original.tolist(), clone.tolist()) == ([1, 1, 1], [2, 2, 2])


def test_a_kept_tensor_that_has_come_to_require_grad_is_not_written(values):
    x = torch.ones(2)
    values.keep(x)
    x.requires_grad_()
    with pytest.raises(RuntimeError, match="grad"):
        values.fill_kept(0)


def test_tensor_cls_gives_torch_tensors(calls):
    x, array, seen = torch.ones(2), np.zeros(2, "f4"), []
    collect = dlcall.callback(lambda *a: seen.extend(a), tensor_cls=torch.Tensor)
    calls.apply(collect, x, [array], 3)
    assert seen[0] is x and seen[2] == 3
    seen[1][0].fill_(5)
    assert array.tolist() == [5, 5]


def test_a_native_tensor_lives_while_torch_holds_it(calls):
    seen, before = [], calls.buffers()
    calls.show_native(dlcall.callback(lambda x: seen.append(x[1]), torch.Tensor))
    calls.show_native(lambda x: seen.append(torch.from_dlpack(x)[1]))
    assert [row.tolist() for row in seen] == [[3, 4, 5]] * 2
    assert calls.buffers() == before + 2
    seen.clear()
    assert calls.buffers() == before


def test_read_only_memory_never_becomes_a_torch_tensor(calls):
    before, callback = calls.buffers(), dlcall.callback(lambda x: x.zero_(), torch.Tensor)
    with pytest.raises(BufferError, match="read-only"):
        calls.show_native(callback, read_only=True)
    with pytest.raises(BufferError, match="read-only"):
        calls.apply(callback, np.frombuffer(b"abcd", "u1"))
    assert calls.buffers() == before


@pytest.mark.parametrize("tensor_cls", [np.ndarray, dlcall.Tensor])
def test_a_torch_tensor_converts_to_another_class_that_keeps_it_alive(calls, tensor_cls):
    x, seen = torch.arange(3.0), []
    alive = weakref.ref(x)
    calls.apply(dlcall.callback(seen.append, tensor_cls), x)
    x.set_(torch.zeros(100))
    del x
    assert isinstance(seen[0], tensor_cls)
    assert np.from_dlpack(seen[0]).tolist() == [0, 1, 2]
    seen.clear()
    assert alive() is None


def test_a_module_is_a_callback(calls):
    assert calls.apply(torch.nn.ReLU(), torch.tensor([-1.0, 1])).tolist() == [0, 1]


def test_a_native_thread_writes_a_torch_tensor_by_torchs_rules(threads, calls, values):
    x = torch.ones(2)
    threads.on_threads(calls.partial(values.zero, x), None)
    assert (x.tolist(), x._version) == ([0, 0], 1)


@pytest.mark.needs(package="mallinfo2")
def test_calls_do_not_leak_and_threads_may_hold_tensors_at_exit():
    work = f"""
        import torch
        from leak_meter import leaks

        def resize():
            x = torch.ones(2)
            calls.use_array(x, lambda: x.resize_(100))

        as_torch = dlcall.callback(lambda x: x, torch.Tensor)
        print(leaks({{
            "plain": lambda: values.add(torch.ones(2), torch.ones(2)),
            "values": lambda: values.echo([torch.ones(2), torch.int8, torch.device("cpu")]),
            "writing": lambda: values.fill([torch.ones(2)], 1),
            "callbacks": lambda: calls.apply(as_torch, torch.ones(2)),
            "native tensors": lambda: calls.show_native(as_torch),
            "refused": (lambda: values.echo([torch.ones(2, requires_grad=True)]), RuntimeError),
            "moved": (resize, RuntimeError),
        }}, {LEAK_REPEATS // 4}), flush=True)
    """
    ending = """
        import torch

        def tensors():
            return [[torch.ones(2), dlcall.from_dlpack(torch.ones(2))][i % 2] for i in range(4000)]

        threads.start_worker([dlcall.callback(torch.neg, torch.Tensor), bytearray(2)], True)
        threads.start_worker([abs, torch.ones(2)], True)
        threads.start_worker(tensors(), False)
    """
    timeout = 120 + LEAK_REPEATS // 500
    # glibc counts the blocks in a thread's cache as allocated, and torch's aligned ones fill it.
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    printed = run_isolated(work + ending, "values", "calls", "threads", timeout=timeout, env=env)
    assert printed == "{}\njoined 3\n"
    # Importing torch is slow, so by default the run above is the only one.
    for _ in range(EXIT_REPEATS // 10):
        assert run_isolated(ending, "threads") == "joined 3\n"
