"""Deep, endless and very wide input."""

import textwrap

import pytest
from values_support import nest, run_isolated


@pytest.mark.parametrize("wrap", [lambda x: (x,), lambda x: {"k": x}], ids=["array", "map"])
def test_nesting_is_allowed_up_to_the_limit(values, calls, wrap):
    deepest = nest(1, 256, wrap)
    assert values.echo(deepest) == deepest
    assert calls.apply(lambda x: x, deepest) == deepest
    with pytest.raises(RecursionError, match=r"'value' .*256 levels"):
        values.echo(wrap(deepest))
    with pytest.raises(RecursionError, match=r"callback's result .*256 levels"):
        calls.apply(lambda: wrap(deepest))


def test_c_cannot_nest_deeper_either(values):
    assert values.make_nest(256, 1) == nest(None, 256)
    with pytest.raises(RecursionError, match="256 levels"):
        values.make_nest(257, 1)


def test_a_shared_part_counts_at_its_deepest_place(values):
    shared = nest(1, 200)
    with pytest.raises(RecursionError):
        values.echo([*[[] for _ in range(40)], shared, nest(shared, 100)])


def test_ten_thousand_arguments(values, calls):
    arguments = [[i, str(i), float(i), (i,)][i % 4] for i in range(10_000)]
    assert values.pack(*arguments) == tuple(arguments)
    assert calls.apply(lambda *seen: seen, *arguments) == tuple(arguments)


ENDLESS = """
    import dataclasses, threading

    def refused(function, *arguments):
        try:
            function(*arguments)
        except RecursionError as error:
            assert len(str(error)) < 300, error
        else:
            raise AssertionError("accepted")

    class Itself:
        def __dlcall_value__(self):
            return self

    class Another:
        def __dlcall_value__(self):
            return Another()

    class Forks:
        def __tvm_ffi_value__(self):
            return [Forks(), Forks()]

    class Reenters:
        def __dlcall_value__(self):
            return values.echo([[self]])

    class ReentersDeeply:
        def __dlcall_value__(self):
            for _ in range(250):
                self = [self]
            return values.echo(self)

    @dataclasses.dataclass
    class Node:
        next: object = None

    def endless_values():
        loop, table, node, deep = [], {}, Node(), []
        loop += [loop, loop]
        table["k"] = [table]
        node.next = node
        for _ in range(100_000):
            deep = [deep]
        for value in [loop, table, node, deep, Itself(), Another(), Forks(), Reenters()]:
            refused(values.echo, value)
            refused(calls.apply, lambda: value)
        refused(values.take_int, Itself())
        refused(values.take_rank, Another())

    def endless_deep_conversions():
        refused(values.echo, ReentersDeeply())

    def endless_calls():
        def again():
            return calls.apply(again)

        refused(again)
        refused(calls.call_with_itself, calls.call_with_itself)
        refused(calls.call_with_itself, lambda f: calls.call_with_itself(f))
        assert calls.apply(abs, -1) == 1

    def on_small_stack(function):
        done = []
        threading.stack_size(512 * 1024)
        thread = threading.Thread(target=lambda: done.append(function()))
        thread.start()
        thread.join()
        assert done
"""


@pytest.mark.parametrize("work", ["endless_values", "endless_deep_conversions", "endless_calls"])
@pytest.mark.parametrize("where", ["{}()", "on_small_stack({})"])
def test_endless_input_is_a_recursion_error(work, where):
    run_isolated(textwrap.dedent(ENDLESS) + where.format(work), "values", "calls")


def test_endless_callbacks_do_not_rely_on_pythons_recursion_limit():
    code = "sys.setrecursionlimit(10**8); endless_calls()"
    run_isolated(textwrap.dedent(ENDLESS) + code, "values", "calls")


@pytest.mark.parametrize("stack", [1 << 20, 16 << 20])
def test_the_main_thread_is_guarded_where_proc_cannot_be_read(stack):
    run_isolated(
        f"""
        import resource
        for limit, most in [(resource.RLIMIT_STACK, {stack}), (resource.RLIMIT_NOFILE, 0)]:
            resource.setrlimit(limit, (most, resource.getrlimit(limit)[1]))
        try:
            calls.call_with_itself(calls.call_with_itself)
        except RecursionError:
            assert calls.apply(calls.apply, abs, -1) == 1
        else:
            raise AssertionError
        """,
        "calls",
    )


@pytest.mark.parametrize(
    "wrap", ["[x, x]", "{'a': x, 'b': x}", "StandsFor([x, x])"], ids=["list", "dict", "protocol"]
)
def test_shared_containers_take_linear_time(wrap):
    run_isolated(
        f"""
        class StandsFor:
            def __init__(self, value):
                self.value = value

            def __dlcall_value__(self):
                return self.value

        x = [bytearray(4)]
        for _ in range(120):
            x = {wrap}
        assert len(values.echo(x)) == 2
        assert len(calls.apply(lambda x: x, x)) == 2
        values.fill(dlcall.empty(1, "float32"), 1, x)
        try:
            values.fill([x, 1][::-1], 1)
        except TypeError:
            pass
        left, right = values.make_nest(200, 2)
        assert left is right
        """,
        "values",
        "calls",
        timeout=20,
    )


@pytest.mark.parametrize("part", ["list(range(20_000))", "'x' * 300_000", "b'x' * 300_000"])
@pytest.mark.needs(package="mallinfo2")
def test_a_part_that_is_held_many_times_is_copied_once(part):
    grown = run_isolated(
        f"""
        from leak_meter import usage

        many = [{part}] * 1000
        before = usage()[0]
        values.keep(many)
        back = values.fetch()
        print(usage()[0] - before)
        """,
        "values",
    )
    assert int(grown) < 60 * 2**20


def test_long_chains_of_closures_and_handles_are_freed_without_overflowing_the_stack():
    run_isolated(
        """
        chain = None
        for i in range(100_000):
            box = handles.box_new(i)
            handles.box_put(box, chain)
            chain = box
        del box, chain
        assert handles.boxes() == 0
        chain = abs
        for _ in range(200_000):
            chain = calls.partial(chain)
        del chain
        assert calls.closures() == 0
        """,
        "calls",
        "handles",
    )
