"""Threads that Python did not start, many threads at once, fork, and exit."""

import pytest
from values_support import EXIT_REPEATS, kernels, run_isolated

from support import run_python

TRACKED = """
        import threading, time, weakref

        class Thing:
            def __call__(self, *args):
                return args

        def eventually(condition):
            for _ in range(1000):
                if condition():
                    return True
                time.sleep(0.005)
"""


def run(code, *names):
    return run_isolated(TRACKED + code, *names, timeout=30)


def test_native_threads_call_python():
    run(
        """
        seen, buffer = [], bytearray(2)

        def note(argument):
            seen.append(threading.get_ident())
            return argument

        results = threads.on_threads(note, {"k": [buffer, "text"]}, 8, 50)
        assert results == ({"k": (buffer, "text")},) * 8
        assert results[7]["k"][0] is buffer
        assert len(seen) == 400 and threading.get_ident() not in seen
        nested = threads.on_threads(lambda x: threads.on_threads(abs, x, 2), -1, 2)
        assert nested == ((1, 1), (1, 1))
        """,
        "threads",
    )


def test_a_library_that_has_kept_a_function_releases_the_gil():
    run(
        """
        threads.keep(Thing())
        assert threads.kept_on_thread(1) == ((1,),)
        """,
        "threads",
    )


def test_a_kernel_that_gets_a_function_from_the_registry_releases_the_gil():
    run(
        """
        dlcall.register("thing", Thing())
        assert threads.registered_on_thread("thing", 1) == ((1,),)
        """,
        "threads",
    )


def test_a_native_callback_needs_no_gil():
    run(
        """
        assert threads.on_thread_with_gil(values.take_int, 3) == (3,)
        assert threads.on_thread_with_gil(values.total, [1, [2]]) == (3,)
        assert threads.on_thread_with_gil(calls.partial(values.pack, "a"), "b") == (("a", "b"),)
        """,
        "threads",
        "values",
        "calls",
    )


def test_a_native_thread_reads_writes_and_keeps_tensors_of_the_call():
    run(
        """
        import array

        x = array.array("f", [1, 2])
        assert threads.on_threads(values.total, [x]) == (3,)
        threads.on_threads(calls.partial(lambda y: values.fill(y, 5)), [x])
        assert list(x) == [5, 5]
        assert threads.on_threads(values.echo, x)[0] is x
        """,
        "threads",
        "values",
        "calls",
    )


@pytest.mark.parametrize("release", ["release_kept_on_thread", "release_kept_without_gil"])
def test_a_release_never_waits_for_the_gil_and_is_done_when_the_call_ends(release):
    run(
        f"""
        import array

        class Plain:
            pass

        objects = [Thing(), Plain(), array.array("f", [1])]
        alive = [weakref.ref(each) for each in objects]
        threads.keep([objects, handles.box_new(1)])
        del objects
        threads.{release}()
        assert [ref() for ref in alive] == [None] * 3
        assert handles.boxes() == 0
        """,
        "threads",
        "handles",
    )


def test_a_release_in_the_background_needs_no_further_call():
    run(
        """
        things = [Thing() for _ in range(300)]
        alive = [weakref.ref(each) for each in things]
        threads.start_worker(things, False)
        del things
        assert eventually(lambda: not any(ref() for ref in alive))
        """,
        "threads",
    )


def test_eight_threads_mix_calls_callbacks_handles_builds_and_the_registry():
    run(
        """
        import array, concurrent.futures, os

        sys.setswitchinterval(1e-5)
        shared = handles.box_new(7)
        dlcall.register("shared", lambda x: x)

        def work(me):
            x = array.array("f", [me] * 600)
            # A first-time build, which two threads race for.
            built = dlcall.compile(
                f"int pair(void) {{ return {me // 2} + 0 * {os.getpid()}; }}",
                declare="int pair(void);",
            )
            assert built.pair() == me // 2
            for i in range(150):
                assert memoryview(values.add(x, x))[599] == 2 * me
                assert values.echo({"i": [i, str(i)]}) == {"i": (i, str(i))}
                assert calls.apply(calls.partial(Thing(), me), x) == (me, x)
                dlcall.register("shared", lambda x: x, override=True)
                calls.put(f"{me}.{i}", calls.partial(values.take_int))
                assert calls.call_named("shared", i) == dlcall.get_function(f"{me}.{i}")(i)
                assert handles.box_during(shared, handles.box_label) == 7
                assert handles.label_number(handles.box_label(shared)) == 7
                assert handles.box_itself(shared) is shared
                with handles.box_new(i) as box:
                    assert threads.on_threads(handles.box_number, box, 2) == (i, i)
                error = KeyError(me)

                def fail(_):
                    raise error

                try:
                    threads.on_threads(fail, x)
                except KeyError as raised:
                    assert raised is error
                else:
                    raise AssertionError("no exception")

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
        handles.box_free(shared)
        assert handles.boxes() == 0
        assert calls.closures() == 8 * 150
        """,
        "threads",
        "values",
        "calls",
        "handles",
    )


def test_only_one_of_many_threads_wins_a_name_or_frees_a_handle():
    run(
        """
        import concurrent.futures

        sys.setswitchinterval(1e-5)
        boxes = [handles.box_new(i) for i in range(500)]

        def race(_):
            wins = 0
            for i, box in enumerate(boxes):
                for attempt in [lambda: calls.put(str(i), abs), lambda: handles.box_free(box)]:
                    try:
                        attempt()
                        wins += 1
                    except ValueError:
                        pass
            return wins

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(race, range(8))) == 1000
        assert handles.boxes() == 0
        """,
        "calls",
        "handles",
    )


@pytest.mark.unsanitized  # a child may inherit the lock of gcc 12's ASan allocator
@pytest.mark.needs(package="real_cpu")
def test_a_forked_child_works_while_the_parents_threads_were_busy():
    run(
        """
        import os, warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        dlcall.register("before", abs)
        box, stop = handles.box_new(3), threading.Event()

        def busy():
            while not stop.is_set():
                threads.on_threads(handles.box_number, box, 2, 100)
                calls.use_value(bytearray(1), lambda: time.sleep(0))

        def child():
            assert calls.call_named("before", -1) == 1
            dlcall.register("after", abs)
            assert threads.on_threads(abs, -2, 2) == (2, 2)
            assert handles.box_number(box) == 3
            thing = Thing()
            alive = weakref.ref(thing)
            threads.keep(thing)
            del thing
            threads.release_kept_on_thread()
            assert alive() is None

        thread = threading.Thread(target=busy)
        thread.start()
        try:
            for i in range(10):
                # Every other child is forked from within a callback.
                pid = os.fork() if i % 2 else calls.apply(lambda _: os.fork(), bytearray(1))
                if pid == 0:
                    child()
                    sys.exit(0)
                assert os.waitpid(pid, 0)[1] == 0
        finally:
            stop.set()
        """,
        "threads",
        "calls",
        "handles",
    )


ENDINGS = {
    "releasing": """
        for _ in range(4):
            makers = [Thing, lambda: bytearray(8), lambda: handles.box_new(1), lambda: [object()]]
            threads.start_worker([make() for make in makers * 500], False)
        """,
    "calling": """
        for _ in range(4):
            threads.start_worker([Thing(), bytearray(8), {"k": Thing()}], True)
        """,
    "failing": """
        for _ in range(4):
            threads.start_worker([lambda x: 1 / 0, bytearray(8)], True)
        """,
    "sleeping": """
        for _ in range(4):
            threads.start_worker([time.sleep, 0.002], True)
        """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_while_a_static_destructor_joins_busy_threads(ending):
    for _ in range(EXIT_REPEATS):
        printed = run(
            ENDINGS[ending]
            + """
        threads.keep([Thing(), bytearray(1)])
        assert eventually(lambda: threads.worker_steps() > 8)
        """,
            "threads",
            "handles",
        )
        assert printed == "joined 4\n"


def test_exit_while_daemon_threads_are_inside_kernels():
    for _ in range(EXIT_REPEATS):
        run(
            """
        box = handles.box_new(1)
        handles.box_on_free(box, Thing())
        dlcall.register("left behind", calls.partial(Thing(), box))
        for target, arguments in [
            (calls.repeat, (Thing(), 2**62, bytearray(1))),
            (threads.on_threads, (Thing(), bytearray(1), 2, 2**62)),
        ]:
            def work(target=target, arguments=arguments):
                try:
                    target(*arguments)
                except RuntimeError as error:
                    assert "shutting down" in str(error)

            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.01)
        """,
            "threads",
            "calls",
            "handles",
        )


def test_the_main_thread_can_call_back_from_any_exit_handler():
    path = str(kernels("calls").__file__)
    printed = run_python(
        f"""
        import atexit

        # Registered first, so it runs after dlcall has turned native threads away.
        atexit.register(lambda: calls.apply(print, "called back"))
        import dlcall

        calls = dlcall.load({path!r})
        """
    )
    assert printed == "called back\n"


def test_a_call_with_a_callback_ends_while_a_later_ones_stack_is_swapped_out():
    printed = run_isolated(
        """
        import threading
        from values_support import eventually

        later = threading.Thread(target=threads.hide_frame, args=[print])
        print(calls.apply(lambda: later.start() or eventually(threads.is_hidden)))
        threads.unhide()
        later.join()
        """,
        "calls",
        "threads",
    )
    assert printed.split() == ["True"]
