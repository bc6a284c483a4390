"""DLC_PARALLEL with NumPy arrays, on dlcall's own threads."""

import pytest
from parallel_support import kernels, run

import dlcall


def test_results_equal_the_serial_ones_on_both_paths():
    run("""
        from call_support import Indirect

        def split(result=None):
            assert lib.take_parts() > 1
            return result

        for kind in (np.ndarray, Indirect):
            x, w, bias = large.view(kind), large[0], rng.integers(9, size=(7, 143)).astype("f8")
            assert (split(lib.weigh(x, w)) == large * w).all()
            y = split(lib.weigh(x.reshape(7, 143, 301), np.ones_like(w), bias))
            assert (y == (large.reshape(7, 143, 301) + bias[..., None]).astype("f4")).all()
            for rows in (2, 3, 5, 1000):
                wide = x.ravel()[:300000].reshape(rows, -1)
                assert (split(lib.twice(wide)) == 2 * wide).all()

            repeated = np.broadcast_to(w[:150], (501, 150))
            for source in (x[::2, 1::2], x[:501, :150].copy("F"), repeated):
                for order in "CF":
                    whole = np.ones((1002, 301), "f4", order)
                    expected = whole.copy()
                    expected[1::2, 7:157] += source
                    split(lib.accumulate(source, whole[1::2, 7:157].view(kind)))
                    assert (whole == expected).all()

            y = np.full((1001, 2), 9, "f4")
            split(lib.largest(x, y=y[:, 1].view(kind)))
            assert (y[:, 0] == 9).all() and (y[:, 1] == large.max(1).clip(0)).all()

            y = large.copy().view(kind)
            split(lib.negate(y, y))
            split(lib.amplify(lib.gain_new(2), "four", y))
            assert (y == -8 * large).all()
    """)


def test_scratch_is_split_by_rows_or_else_belongs_to_one_thread():
    run("""
        from call_support import Indirect
        for kind in (np.ndarray, Indirect):
            assert (lib.reverse(large.view(kind), 3) == large[:, ::-1]).all()
            assert lib.take_parts() > 3
    """)


@pytest.mark.needs(package="real_cpu")
def test_a_call_runs_whole_if_it_is_small_has_one_row_or_overwrites_what_all_rows_read():
    run("""
        for x in (large[:100], large.reshape(1, -1), large[:0], large[:, :0]):
            assert (lib.twice(x) == 2 * x).all() and lib.take_parts() == 1
        assert len(os.listdir("/proc/self/task")) == 1

        y = large.copy()
        lib.add_last(y, y)
        assert lib.take_parts() == 1 and (y == large + large[-1]).all()
        lib.add_last(large, y)
        assert lib.take_parts() > 1
    """)


def test_omp_num_threads_gives_the_count_for_compiled_and_declared_functions():
    run("""
        assert team(large, 3) == (3, 2)
        declared = dlcall.load(lib.__file__, declare='''
            DLC_PARALLEL void twice(const float *x DLC_SHAPE(DLC_BATCH rows),
                                    DLC_OUT float *y DLC_SHAPE(rows), int n DLC_FIXED(rows));''')
        lib.take_parts()
        assert (declared.twice(large) == 2 * large).all() and lib.take_parts() > 1
    """)
    run("assert team(large, 1) == (1, 0) and lib.take_parts() == 1", threads="1")


@pytest.mark.parametrize("threads", ["", "7 up"])
def test_without_a_valid_count_the_affinity_gives_it(threads):
    code = """
        cpus = sorted(os.sched_getaffinity(0))[:2]
        os.sched_setaffinity(0, cpus)
        assert team(large, len(cpus))[0] == len(cpus)
        os.sched_setaffinity(0, cpus[:1])
        assert team(large, 1) == (1, 0) and lib.take_parts() == 1
    """
    run(code, threads=threads)


@pytest.mark.needs(package="real_cpu")
def test_workers_follow_the_affinity_of_the_caller_and_end_when_idle():
    run("""
        import time
        team(large, 3)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        lib.take_parts()
        assert (lib.who(large, 3)[:, 2] == 1).all()
        signal.alarm(60)
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.05)
        assert team(large, 3) == (3, 2)
    """)


def test_the_first_bad_row_is_raised_and_can_be_located():
    run(r"""
        import re
        x = np.ones(1 << 19, "f4")
        x[[200000, 300000, -1]] = -1, -2, -3
        for _ in range(20):
            with pytest.raises(ValueError) as caught:
                lib.positive(x)
            start, index = re.search(r"at row (\d+): x\[(\d+)\] is -1", str(caught.value)).groups()
            assert int(start) + int(index) == 200000
        x[5] = -4
        with pytest.raises(ValueError, match=r"^x\[5\] is -4"):
            lib.positive(x)
        assert (lib.positive(abs(x)) == abs(x)).all()
    """)


def test_ctrl_c_stops_every_part_that_polls():
    run("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            lib.until_interrupted(large, 3)
        assert lib.take_parts() == 3
    """)


def test_a_part_may_call_python_which_may_call_again_or_raise():
    run("""
        inner = []
        dlcall.register("nested", lambda: inner.append(len({*lib.who(large, 0)[:, 0]})))
        y = np.zeros(1 << 17, "f4")
        lib.visit(y, "nested", 3)
        assert (y == 1).all() and inner == [1, 1, 1]

        dlcall.register("broken", lambda: 1 // 0)
        with pytest.raises(ZeroDivisionError):
            lib.visit(y, "broken", 0)
    """)


@pytest.mark.unsanitized
@pytest.mark.needs(package="greenlet")
def test_the_calling_thread_may_switch_greenlets_within_a_part():
    run("""
        greenlet = __import__("greenlet")
        main = greenlet.getcurrent()
        dlcall.register("pause", lambda: greenlet.getcurrent() is caller and main.switch())
        y = np.zeros(1 << 20, "f4")
        caller = greenlet.greenlet(lambda: lib.visit(y, "pause", 3))
        while not caller.dead:
            caller.switch()
            assert (greenlet.greenlet(lib.twice).switch(large) == 2 * large).all()
        assert (y == 1).all()
    """)


@pytest.mark.unsanitized  # ASan does not guard its allocator against a fork.
@pytest.mark.needs(package="real_cpu")
def test_threads_call_at_once_while_another_forks_and_then_exits():
    run("""
        wrong, rounds = [], threading.Semaphore(0)

        def call(x):
            while True:
                if not (lib.twice(x) == 2 * x).all():
                    wrong.append(x)
                rounds.release()

        for i in range(3):
            threading.Thread(target=call, args=(large + i,), daemon=True).start()
        for _ in range(5):
            assert all(rounds.acquire(timeout=60) for _ in range(5))
            assert in_child(
                lambda: team(large, 3) == (3, 2) and in_child(lambda: team(large, 3) == (3, 2))
            )
        assert not wrong
    """)


def test_a_call_is_split_in_an_exit_handler():
    printed = run("""
        import atexit
        atexit.register(lambda: print(team(large, 3)))
    """)
    assert printed == "(3, 2)\n"


ROWS = "DLC_BATCH int rows, const float x[rows], DLC_OUT float y[rows]"
REFUSED = {
    "void f(int n, float y[n])": "no DLC_BATCH size",
    "void f(DLC_BATCH int a, DLC_BATCH int b, const float x[a], const float z[b])": "'a' or 'b'",
    f"DLC_CUDA void f({ROWS})": "DLC_CUDA",
    f"DLC_GIL void f({ROWS})": "DLC_GIL",
    f"int f({ROWS})": "return a result of its own",
    f"void f({ROWS}, DLC_OUT float *sum)": "'sum' is one result",
    f"void f({ROWS}, DLC_OUT float sum[1])": "write all of 'sum'",
    f"void f({ROWS}, float *sum)": "write all of 'sum'",
    f"void f({ROWS}, dlc_tensor *t)": "write all of 't'",
    f"void f({ROWS}, DLC_BATCH int m, float z[m])": "write all of 'y'",
    f"void f({ROWS}, const float *w)": "'w' has no shape",
    f"void f({ROWS}, const dlc_tensor *t)": "'t' has no shape",
    f"void f({ROWS}, void *p)": "'p' is an address",
    f"void f({ROWS}, struct state *s)": "'s' is not const",
    f"void f({ROWS}, dlc_function *g)": "'g' can hold functions",
    f"void f({ROWS}, dlc_value v)": "'v' can hold functions",
    f"void f({ROWS}, const int offsets[rows + 1])": "a dimension of 'offsets'",
    f"void f({ROWS}, const float *z DLC_SHAPE(rows, 2) DLC_STRIDES(1, rows))": "a stride of 'z'",
    f"void f({ROWS}, const float *z DLC_SHAPE(2) DLC_STRIDES(rows))": "a stride of 'z'",
    f"void f({ROWS}, int pairs DLC_FIXED(rows / 2))": "'pairs' is computed from 'rows'",
    f"void f({ROWS}, int area DLC_FIXED(rows * rows))": "'area' is computed from 'rows'",
    "void f(const float *x DLC_SHAPE(DLC_BATCH n), float *y DLC_SHAPE(n))": "how many rows",
    "dlc_status f(dlc_ctx *, const dlc_value *, int32_t, dlc_value *)": "no DLC_BATCH size",
}


@pytest.mark.parametrize("prototype", REFUSED)
def test_what_could_not_be_right_in_parts_is_refused(prototype):
    with pytest.raises(dlcall.DeclarationError) as caught:
        dlcall.load("libm.so.6", declare=f"\nDLC_PARALLEL {prototype};")
    assert ":2: f(): it cannot be DLC_PARALLEL: " in str(caught.value)
    assert REFUSED[prototype] in str(caught.value)


def test_scratch_that_a_backward_reads_needs_rows():
    declared = f"""DLC_PARALLEL void f({ROWS}, DLC_SCRATCH float kept[2]);
        DLC_BACKWARD(f) void g(DLC_BATCH int rows, const float grad_y[rows], const float kept[2],
                               DLC_OUT float grad_x[rows]);"""
    with pytest.raises(dlcall.DeclarationError, match="write all of 'kept'"):
        dlcall.load("libm.so.6", declare=declared)


def test_help_says_that_it_is_split():
    assert "its rows may be split over threads" in kernels().weigh.__doc__
    assert "split" not in kernels().gain_new.__doc__


def test_the_advice_for_shared_arrays_and_counts_can_be_followed():
    declared = f"""DLC_PARALLEL void sin({ROWS}, const float *w DLC_SHAPE(*), int k,
                                         long n DLC_FIXED((long)rows * (k / 4)),
                                         void *unused DLC_FIXED(NULL));"""
    assert callable(dlcall.load("libm.so.6", declare=declared).sin)


def test_each_part_has_its_rows_of_scratch_and_finds_them_cleared():
    run("""
        from call_support import Indirect

        y = np.ones_like(large)
        for kind in (np.ndarray, Indirect):
            assert (lib.through_scratch(large.view(kind), y=y) == large).all()
            assert lib.take_parts() > 1
    """)
