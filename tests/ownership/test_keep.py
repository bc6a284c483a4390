import copy
import gc
import random
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from support import run_python

A, B, C, D = b"abcd"


def test_a_returned_handle_keeps_its_array(k):
    data = np.arange(3.0)
    watch, plan = weakref.ref(data), k.node_over(data)
    del data
    assert k.node_increment(plan) == 6 and watch().tolist() == [1, 2, 3]
    del plan
    assert watch() is None and k.take_events() == "d"


def test_the_kept_value_goes_after_the_destructor(k):
    data = np.zeros(1)
    seen = []
    weakref.finalize(data, lambda: seen.append(k.take_events()))
    plan = k.node_over(data)
    del data
    k.node_free(plan)
    assert seen == ["d"]


@pytest.mark.parametrize("is_view", [False, True])
def test_a_kept_array_cannot_be_resized(k, is_view):
    data = np.zeros(4)
    with k.node_over(data[1:] if is_view else data), pytest.raises(ValueError, match="resize"):
        data.resize(1000, refcheck=False)
    data.resize(1000, refcheck=False)


def test_a_kept_buffer_cannot_be_resized(k):
    data = bytearray(4)
    with k.node_new(A) as node:
        k.node_hold(node, data)
        with pytest.raises(BufferError):
            data.clear()
    data.clear()


def test_kept_text_outlives_the_string(k):
    node = k.node_new(A)
    k.node_name(node, "".join(["kept"] * 20))
    noise = ["".join(["lost"] * 20) for _ in range(100)]
    assert k.node_text(node) == "kept" * 20 != noise[0]


def test_scratch_can_be_kept(k):
    plan = k.node_with_room(1000)
    noise = np.full(1000, 9.0)
    assert [k.node_increment(plan), k.node_increment(plan), noise[0]] == [1000, 2000, 9]


def test_any_value_can_be_kept(k):
    node, item = k.node_new(A), np.zeros(1)
    watch = weakref.ref(item)
    k.node_hold_value(node, {"items": [item]})
    del item
    assert watch() is not None
    del node
    assert watch() is None


def test_the_same_memory_is_kept_once(k):
    node, data = k.node_new(A), np.zeros(1)
    k.node_hold(node, data)
    count = sys.getrefcount(data)
    for _ in range(5):
        k.node_hold(node, data)
    assert sys.getrefcount(data) == count


def test_with_no_handle_the_process_keeps_it(k):
    data = np.zeros(1)
    watch = weakref.ref(data)
    k.hold_for_good(data)
    del data
    assert watch() is not None


def test_a_struct_that_nothing_frees_keeps_it_for_good(k):
    data = np.zeros(1)
    watch = weakref.ref(data)
    k.node_hold(k.node_global(), data)
    del data
    assert watch() is not None


def test_a_call_that_gives_no_handle_keeps_nothing(k):
    parent = k.node_new(A)
    assert k.node_under(parent, 0) is None
    with pytest.raises(RuntimeError):
        k.node_open(parent, 1)
    del parent
    assert k.take_events() == "oa"


def test_a_keeper_is_freed_first_on_collection(k):
    child = k.node_open(k.node_under(k.node_new(A), B), 0)
    assert k.take_events() == ""
    del child
    assert k.take_events() == "oba"


def test_closing_a_kept_handle_frees_its_keepers_first(k):
    parent = k.node_new(A)
    child = k.node_under(parent, B)
    grandchild = k.node_under(child, C)
    inner = k.node_inner(grandchild)
    k.node_free(parent)
    assert k.take_events() == "cba"
    for each in (child, grandchild, inner):
        with pytest.raises(ValueError, match="has been freed"):
            k.node_text(each)
    del parent, child, grandchild, inner, each
    assert k.take_events() == ""


def test_closing_a_keeper_lets_go_of_what_it_kept(k):
    with k.node_under(k.node_new(A), B) as child:
        pass
    assert k.take_events() == "ba" and "freed" in repr(child)


def test_a_handle_whose_keeper_is_in_use_stays(k):
    parent = k.node_new(A)
    idle, busy = k.node_under(parent, B), k.node_under(parent, C)
    with pytest.raises(RuntimeError, match="running call is using, or one that keeps it"):
        k.node_while(busy, lambda: k.node_free(parent))
    assert [k.node_text(each) for each in (parent, idle, busy)] == [None] * 3
    k.node_free(parent)
    assert k.take_events() in ("bca", "cba")


def test_closing_waits_for_a_tensor_over_a_keeper(k):
    parent = k.node_new(A)
    child = k.node_under(parent, B)
    cells = k.node_cells(child)
    k.node_free(parent)
    assert k.take_events() == "" and "freed" in repr(child)
    del cells
    assert k.take_events() == "ba"


def test_what_a_borrowed_handle_keeps_lasts_as_long_as_its_owner(k):
    owner, data = k.node_new(A), np.zeros(1)
    watch = weakref.ref(data)
    k.node_hold(k.node_inner(owner), data)
    del data
    assert watch() is not None
    del owner
    assert watch() is None


def test_keeping_a_borrowed_handle_keeps_its_owner(k):
    owner, keeper = k.node_new(A), k.node_new(B)
    k.node_link(keeper, k.node_inner(owner))
    k.node_link(owner, k.node_inner(owner))
    k.node_link(owner, owner)
    k.node_free(owner)
    assert k.take_events() == "ba"


def test_handles_that_keep_each_other_can_be_closed(k):
    a, b = k.node_new(A), k.node_new(B)
    k.node_link(a, b)
    k.node_link(b, a)
    k.node_free(a)
    assert k.take_events() == "ba"


@pytest.mark.parametrize("seed", range(20))
def test_keepers_always_go_first(k, seed):
    chance = random.Random(seed)
    labels = "abcdefghij"
    nodes = {label: k.node_new(ord(label)) for label in labels}
    edges = [sorted(chance.sample(labels, 2)) for _ in range(15)]
    for kept, keeper in edges:
        k.node_link(nodes[keeper], nodes[kept])
    for label in chance.sample(labels, len(labels)):
        if chance.random() < 0.4 and "freed" not in repr(nodes[label]):
            k.node_free(nodes[label])
        del nodes[label]
    order = k.take_events()
    assert sorted(order) == list(labels)
    assert all(order.index(keeper) < order.index(kept) for kept, keeper in edges)


def test_order_holds_in_a_garbage_cycle(k):
    parent = k.node_new(A)
    cycle = [parent, k.node_under(parent, B), k.node_new(C)]
    k.node_link(parent, cycle[2])
    cycle.append(cycle)
    del parent, cycle
    gc.collect()
    assert k.take_events() == "bac"


class Owner:
    def __init__(self, k, said):
        self.said, self.node = said, k.node_with_farewell(self.farewell)

    def farewell(self):
        self.said.append("bye")


@pytest.mark.parametrize("is_indirect", [False, True])
def test_a_cycle_through_a_kept_callback_ends_while_that_still_works(k, is_indirect):
    said = []
    owner = Owner(k, said)
    if is_indirect:
        owner.node = k.node_under(owner.node, A)
    gc.collect()
    assert k.take_events() == ""
    watch = weakref.ref(owner)
    del owner
    gc.collect()
    assert (said, k.take_events(), watch()) == (["bye"], "a" * is_indirect + "z", None)


def test_long_chains_and_the_exit_keep_the_order():
    printed = run_python(f"""
        import os, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from ownership_support import kernels
        k = kernels()
        for closes in (False, True):
            first = last = k.node_new(ord("a"))
            for _ in range(50_000):
                last = k.node_under(last, ord("b"))
            if closes:
                k.node_free(first)
            del first, last
            assert set(k.take_events()) == {{"b"}}
        os.environ["OWNERSHIP_PRINTS"] = "1"
        a = k.node_new(ord("a"))
        b = k.node_under(a, ord("b"))
        c = k.node_under(b, ord("c"))
    """)
    assert printed == "cba"


def test_too_many_arguments_from_c_are_refused_and_none_is_kept(k):
    node = k.node_new(A)
    with pytest.raises(TypeError, match="got 8 arguments, expected at most 1"):
        k.pass_eight_times(k.hold_for_good, node)
    del node
    assert k.take_events() == "a"


@pytest.mark.parametrize("is_copied", [False, True])
def test_what_a_struct_keeps_lasts_for_its_copies_and_successors(k, is_copied):
    data = np.zeros(4)
    watch, span = weakref.ref(data), k.span_over(data)
    del data
    for _ in range(3):
        span = copy.copy(span) if is_copied else k.span_next(span)
    assert watch() is not None
    del span
    assert watch() is None


@pytest.mark.parametrize("name", ["node_hold_judged", "node_hold_or_complain"])
def test_a_result_that_can_point_to_nothing_is_no_keeper(k, name):
    data = np.zeros(4)
    watch, node = weakref.ref(data), k.node_new(A)
    getattr(k, name)(node, data)
    del data
    assert watch() is not None
    del node
    assert watch() is None


def test_a_struct_that_was_lent_to_a_callback_keeps_for_good(k):
    data = [np.zeros(4)]
    watch = weakref.ref(data[0])
    k.visit_global(lambda node: k.node_hold(node, data.pop()))
    assert not data and watch() is not None


@pytest.mark.parametrize("name", ["within_scratch", "within_output"])
def test_borrowed_memory_keeps_the_array_that_the_call_allocated(k, name):
    def call(n):
        result = getattr(k, name)(n)
        return np.from_dlpack(result[0] if isinstance(result, tuple) else result)

    assert [each.tolist() for each in [call(n) for n in (3, 4, 4, 3)]] == [
        [3, 3],
        [4, 4],
        [4, 4],
        [3, 3],
    ]
    assert len({each.ctypes.data for each in [call(4) for _ in range(20)]}) == 20


def test_in_a_garbage_cycle_destructors_run_before_their_fields_go(k):
    seen = []

    def make_garbage():
        inner, outer = k.stream_new(), k.stream_new()
        buffer = np.array([B], np.uint8)
        watch = weakref.ref(buffer)
        inner.buffer, outer.buffer, outer.next = buffer, "a", inner
        outer.on_close = lambda: seen.append(outer is not None)
        return watch

    gc.collect()
    k.take_events()
    watch = make_garbage()
    gc.collect()
    assert (seen, k.take_events(), watch()) == ([True], "ab", None)


def test_a_handle_in_the_field_of_a_garbage_struct_ends_with_its_own_fields_intact(k):
    seen = []

    def make_inner():  # first, since the collector clears the oldest objects first
        inner = k.stream_new()
        inner.buffer, inner.on_close = "b", lambda: seen.append("closed")
        return inner

    def make_garbage(inner):
        outer = k.stream(next=inner)
        outer.on_close = lambda: outer

    gc.collect()
    k.take_events()
    make_garbage(make_inner())
    gc.collect()
    assert (seen, k.take_events()) == (["closed"], "b")


def test_a_freed_handle_in_a_garbage_cycle_is_not_freed_again(k):
    with k.stream_new() as stream:
        stream.buffer = "s"
    cycle = [stream]
    cycle.append(cycle)
    del stream, cycle
    gc.collect()
    assert k.take_events().count("s") == 1
