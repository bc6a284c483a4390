"""Pointers into a handle, and tensors over its memory."""

import random
import threading

import numpy as np
import pytest
from values_support import kernels, run_isolated


@pytest.fixture
def lib(no_collector):
    parts = kernels("parts")
    assert parts.stores() == 0
    yield parts
    parts.remember(None)
    assert parts.stores() == 0


# ---- Parts ----

ROUTES = {
    "returned": lambda lib, store: lib.first(store),
    "output": lambda lib, store: lib.first_out(store),
    "dlc_handle_new": lambda lib, store: lib.firsts("node", [store])[0],
    "part of a part": lambda lib, store: lib.next(lib.first(store)),
    "part of a borrowed one": lambda lib, store: lib.next(lib.peek(store)),
    "borrowed from a part": lambda lib, store: lib.peek_next(lib.first(store)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_part_keeps_its_owner_alive(lib, route):
    part = ROUTES[route](lib, lib.store_new(2))
    assert lib.stores() == 1
    assert lib.number(part) in (1, 2)
    del part
    assert lib.stores() == 0


@pytest.mark.parametrize("borrowed_first", [True, False])
def test_a_part_leaves_a_borrowed_handle_its_protection(lib, borrowed_first):
    with lib.store_new(1) as store:
        earlier = (lib.peek if borrowed_first else lib.first)(store)
        part, borrowed = lib.first(store), lib.peek(store)
        assert earlier is (borrowed if borrowed_first else part)
        lib.renumber(part, 5)
        assert lib.number(borrowed) == 5
        with pytest.raises(TypeError, match="borrowed"):
            lib.renumber(borrowed, 6)
    with pytest.raises(ValueError, match="borrowed from one that has been freed"):
        lib.number(borrowed)


def test_popped_nodes_outlive_their_list_whose_destructor_is_not_put_off(lib):
    with lib.store_new(4) as store:
        nodes = [lib.pop(store) for _ in range(3)]
        second = lib.peek_next(nodes[0])
    assert lib.stores() == 0
    assert [lib.number(node) for node in [*nodes, second]] == [1, 2, 3, 2]
    for node in nodes:
        lib.node_delete(node)


def test_a_known_node_comes_back_as_itself_and_keeps_each_list_that_gave_it(lib):
    node, one, other = lib.node_new(3), lib.store_new(0), lib.store_new(0)
    assert lib.push(one, node) is lib.peek(one) is lib.pop(one) is node
    lib.push(other, node)
    assert lib.first(other) is node
    del one, other
    assert lib.stores() == 2
    assert lib.number(node) == 3


def test_handing_back_an_argument_keeps_nothing_alive(lib):
    node = lib.node_new(1)
    lib.push(lib.store_new(0), node)
    assert lib.stores() == 0


def test_a_pointer_that_every_owner_gives_out_keeps_only_a_few(lib):
    held = lib.shared_node(lib.store_new(0))
    for _ in range(500):
        latest = lib.shared_node(lib.store_new(0))
    assert lib.number(held) == lib.number(latest) == 0
    assert 2 <= lib.stores() <= 32


def test_a_borrowed_handle_that_is_given_away_lives_on_by_itself(lib):
    with lib.store_new(0) as outer:
        inner = lib.peek_inner(outer)
        assert lib.take_inner(outer) is inner
        node = lib.peek(inner)
    assert (lib.stores(), lib.number(node)) == (1, 1)
    lib.store_free(inner)
    with pytest.raises(ValueError, match="freed"):
        lib.number(node)


@pytest.mark.parametrize("count", [2, 17, 100])
def test_borrowed_handles_depend_on_just_the_handles_read_before_them(lib, count):
    chooser = random.Random(count)
    stores = [lib.store_new(1) for _ in range(count)]
    nodes = lib.firsts("const node", stores)
    middle = chooser.randrange(1, count)

    def free_around():
        with pytest.raises(RuntimeError, match="running call"):
            lib.store_free(stores[chooser.randrange(middle)])
        assert all(lib.number(node) == 1 for node in nodes)
        lib.store_free(stores[middle])

    lib.during(nodes[middle - 1], free_around)
    assert ["freed" in repr(node) for node in nodes] == [i >= middle for i in range(count)]
    kept = nodes[middle - 1]
    nodes = stores = None
    assert (lib.stores(), lib.number(kept)) == (middle, 1)


def test_a_refused_free_never_fails_a_call_on_another_thread(lib):
    store = lib.store_new(50)
    nodes = [lib.peek(store)]
    for _ in range(49):
        nodes.append(lib.peek_next(nodes[-1]))
    sums = []

    def use():
        sums.extend(sum(map(lib.number, nodes)) for _ in range(200))

    def refuse():
        user = threading.Thread(target=use)
        user.start()
        while user.is_alive():
            with pytest.raises(RuntimeError, match="running call"):
                lib.store_free(store)

    lib.during(nodes[0], refuse)
    assert sums == [1275] * 200
    lib.store_free(store)


HEAP = """
    import ctypes

    class Info(ctypes.Structure):
        _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]

    def heap():
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Info
        info = mallinfo()
        return info.field4 + info.field7
"""


@pytest.mark.unsanitized
@pytest.mark.needs(package="mallinfo2")
def test_memory_for_dependent_handles_is_linear_and_a_walk_leaves_none_behind():
    run_isolated(
        HEAP
        + """
    stores = [parts.store_new(3) for _ in range(5000)]
    for kind in ["const node", "node"]:
        before = heap()
        nodes = parts.firsts(kind, stores)
        assert heap() - before < 1500 * len(nodes)
        del nodes

    for step in [parts.next_in, parts.peek_next_in]:
        node, before = parts.peek(stores[0]), heap()
        for _ in range(20000):
            node = step(stores[0], stores[1], node)
        assert heap() - before < 100000
    """,
        "parts",
    )


def test_a_long_line_of_owners_is_freed_without_recursion():
    run_isolated(
        """
        import threading

        def work():
            for free in [parts.store_free, id]:
                stores = [parts.store_new(1) for _ in range(100000)]
                last = parts.firsts("const node", stores)[-1]
                for store in stores:
                    free(store)
                del stores, store, last
                print(parts.stores())

        threading.stack_size(256 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert parts.stores() == 0
        """,
        "parts",
    )


# ---- Tensors ----


def from_earlier_call(lib, store):
    lib.remember(store)
    return lib.view_remembered()


VIEWS = {
    "copied after the wrap": lambda lib, store: lib.view(store),
    "copied before, into an array": lambda lib, store: lib.view_in_array(store),
    "copied in an earlier call": from_earlier_call,
    "the struct is the owner": lambda lib, store: lib.view_as_own_owner(store),
    "through a borrowed handle": lambda lib, store: lib.view_node(lib.peek(store)),
    "through a part": lambda lib, store: lib.view_node(lib.first(store)),
    "through a handle made for it": lambda lib, store: lib.view_by_new_part(store),
}


@pytest.mark.parametrize("route", VIEWS)
def test_the_destructor_waits_for_the_last_tensor_that_holds_the_handle(lib, route):
    with lib.store_new(1) as store:
        borrowed = lib.peek(store)
        views = [np.from_dlpack(VIEWS[route](lib, store)) for _ in range(2)]
        expected = int(views[0])
    for use in [lambda: lib.first(store), lambda: lib.store_free(store)]:
        with pytest.raises(ValueError, match="store handle that has been freed"):
            use()
    with pytest.raises(ValueError, match="freed"):
        lib.number(borrowed)
    while views:
        assert (lib.stores(), int(views[0])) == (1, expected)
        views.pop()
    assert lib.stores() == 0


def test_a_waiting_destructor_runs_once_if_the_handle_goes_first(lib):
    store = lib.store_new(0)
    view = lib.view(store)
    assert lib.store_free(store) is None
    del store
    assert lib.stores() == 1
    del view
    assert lib.stores() == 0


def test_each_handle_waits_only_for_its_own_tensors(lib):
    stores, views = map(list, zip(*[lib.store_with_view() for _ in range(4)], strict=True))
    for store in stores:
        lib.store_free(store)
    for left in [3, 2, 1, 0]:
        del views[0]
        assert lib.stores() == left


def test_a_destructor_with_a_result_is_refused_until_the_tensor_is_dropped(lib):
    file = lib.file_new()
    view = lib.view_file(file)
    with pytest.raises(RuntimeError, match=r"a tensor still holds.*drop the tensor"):
        lib.file_close(file)
    del view
    assert lib.file_close(file) == 42


def test_with_has_no_use_for_the_result_and_so_waits(lib):
    with lib.file_new() as file:
        view = lib.view_file(file)
    assert (lib.stores(), repr(file)) == (1, "<freed file handle>")
    del view
    assert lib.stores() == 0


@pytest.mark.parametrize(("is_kept_by_c", "offset"), [(False, 0), (False, 1), (True, 0)])
def test_a_tensor_that_holds_no_handle_puts_off_no_destructor(lib, is_kept_by_c, offset):
    with lib.store_new(0) as store:
        lib.remember(store if is_kept_by_c else None)
        snapshot = lib.snapshot(store, offset)
    assert (lib.stores(), int(np.from_dlpack(snapshot))) == (0, 7)
    snapshot = lib.snapshot(lib.store_new(0), offset)
    assert lib.stores() == 0


def test_a_handle_that_c_keeps_does_not_wait_for_the_tensors_of_others(lib):
    other = lib.store_new(0)
    older = lib.snapshot(other, 1)
    with lib.store_new(0) as store:
        lib.remember(store)
        view = lib.view(other)
    assert lib.stores() == 1
    assert int(np.from_dlpack(older)) == int(np.from_dlpack(view)) == 7
