"""What test_debug_mode.py runs in one process, with DLCALL_DEBUG=1."""

import contextlib
import functools
import os
import re
import threading
import time
from pathlib import Path

import numpy as np

import dlcall

SOURCE = Path(__file__).with_name("debug_kernels.c")
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@functools.cache
def kernels():
    return dlcall.compile(files=[SOURCE], flags=["-fopenmp", "-Wall", "-Wextra", "-Werror"])


def place_of(mark):
    lines = SOURCE.read_text().splitlines()
    return f"{SOURCE.name}:{next(i for i, line in enumerate(lines, 1) if f'/* {mark} */' in line)}"


@contextlib.contextmanager
def raises(*parts):
    try:
        yield
    except RuntimeError as error:
        assert all(part in str(error) for part in parts), error
    else:
        raise AssertionError(f"nothing said {parts}")


def numbers(*shape):
    return np.arange(np.prod(shape), dtype="f4").reshape(shape)


@case
def a_read_past_the_end_names_function_parameter_index_and_line():
    assert kernels().peek(numbers(5), 4) == 4
    with raises("peek(): read x[5], past the end of 'x', which has shape (5,)", place_of("peek")):
        kernels().peek(numbers(5), 5)
    with raises("read x[0], past the end of 'x'"):
        kernels().peek(numbers(0), 0)


@case
def a_ufunc_is_guarded_too():
    peek = dlcall.ufunc(kernels().peek)
    assert peek(numbers(2, 3), [2, 0]).tolist() == [2, 3]
    with raises("peek(): read x[3], past the end"):
        peek(numbers(2, 3), [3, 0])
    with raises("value_at(): crashed with SIGSEGV"):
        dlcall.ufunc(kernels().value_at)([8.0, 16.0])


@case
def a_wild_index_is_traced_to_its_array():
    for index in (10**6, 2**31, -(2**31), 2**40, -(2**42)):
        with raises(f"read x[{index}]"):
            kernels().peek(numbers(5), index)


@case
def a_stray_write_changes_nothing():
    whole = numbers(4, 3)
    with raises("y[10] (index [3][1]), past the end of 'y'", place_of("poke")):
        kernels().poke(whole[:3], 3, 1)
    with raises("wrote y[-1], before the start of 'y'"):
        kernels().poke(whole[1:], 0, -1)
    assert (whole == numbers(4, 3)).all()
    kernels().poke(whole, 3, 1)
    assert whole[3].tolist() == [9, 11, 11]


@case
def a_write_to_an_input_is_caught():
    x = numbers(3)
    with raises("poke_input(): wrote x[2], in the read-only input 'x'"):
        kernels().poke_input(x)
    assert x[2] == 2


@case
def alignment_is_kept_and_its_padding_watched():
    y = np.asarray(dlcall.empty(5, "float32"))
    y[:] = 0
    assert kernels().poke_aligned(y, 4) == 0 and y[4] == 1
    with raises("wrote y[5], past the end"):
        kernels().poke_aligned(y, 5)


@case
def a_kernel_may_count_on_the_alignment_that_it_really_gets():
    y = np.asarray(dlcall.empty(5, "float32"))
    y[:] = 1
    kernels().double_first_four(y)
    assert y.tolist() == [2, 2, 2, 2, 1]


@case
def views_of_one_buffer_keep_their_strides_and_their_gaps():
    whole = np.zeros((3, 5), "f4")
    kernels().poke_view(whole[:, :2], whole[:, 2:4], 0)
    assert whole.tolist() == [[1, 1, -1, 0, 0]] * 3
    with raises("past the end of 'y', which has shape (3, 2) and strides (5, 1)"):
        kernels().poke_view(whole[:, :2], whole[:, 2:4], 1)


@case
def plain_pointers_and_whole_tensors_are_guarded():
    assert kernels().peek_plain(numbers(2, 3), 5) == 5
    with raises("read x[6], past the end"):
        kernels().peek_plain(numbers(2, 3), 6)
    assert kernels().peek_tensor(numbers(6)[::-2], 2) == 1
    with raises("read t[2], past the end of 't'"):
        kernels().peek_tensor(numbers(6)[::-2], -1)


@case
def outputs_start_poisoned_unless_they_are_an_input_or_zeroed():
    x = numbers(3)
    y, is_same = kernels().copy(x, 2)
    assert y[:2].tolist() == [0, 1] and np.isnan(y[2]) and not is_same
    y, is_same = kernels().copy(x, 0, y=x)
    assert x.tolist() == [0, 1, 2] and is_same
    y, count = kernels().count_up(x)
    assert y.tolist() == [0, 1, 2] and count == 3


@case
def a_stored_number_can_still_be_tested():
    kernels().report(0)
    with raises("failed with code -2"):
        kernels().report(-2)


@case
def a_fault_in_the_c_library_has_the_line_of_its_caller():
    with raises("past the end", place_of("copy")):
        kernels().copy(numbers(300), 301)


@case
def the_process_outlives_crashes():
    with raises("run_away(): wrote y[4], past the end"):
        kernels().run_away(numbers(4))
    with raises("crash(): crashed with SIGSEGV: it read 0,"):
        kernels().crash(-1)
    if os.uname().machine == "x86_64":
        with raises("crashed with SIGFPE"):
            kernels().crash(0)
    with raises("recurse(): crashed with SIGSEGV"):
        kernels().recurse(1)
    assert kernels().crash(5) == 20


@case
def openmp_threads_are_guarded():
    at = np.arange(3000, dtype="i4") % 7
    for wrong in ([0], [2999], slice(None)):
        bad = at.copy()
        bad[wrong] = (10**5 * np.arange(1, 3001))[wrong]
        with raises("past the end of 'table'"):
            kernels().gather_in_threads(numbers(7), bad)
        time.sleep(0.1)  # a thread that was left behind would crash now
        assert (kernels().gather_in_threads(numbers(7), at) == at).all()


@case
def each_part_of_a_parallel_call_is_guarded():
    x = numbers(200_000)
    assert (kernels().shift(x, 0) == x).all()
    with raises("past the end of 'x'"):
        kernels().shift(x, 1)


@case
def python_threads_get_their_own_errors():
    ended = []

    def work(length):
        for _ in range(5):
            assert kernels().peek(numbers(length), length - 1) == length - 1
        with raises(f"read x[{length}]"):
            kernels().peek(numbers(length), length)
        ended.append(length)

    threads = [threading.Thread(target=work, args=(1000 + i,)) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(ended) == 3


@case
def a_callback_and_its_kernel_see_what_the_other_wrote():
    def look(tensor):
        assert np.from_dlpack(tensor)[0] == y[0] == 7
        y[1], x[0] = 20, 3

    for length in (3, 100_000):
        y, x = numbers(length), numbers(length)
        kernels().show(y, x, look, 2)
        assert y[:3].tolist() == [7, 20, 23]
    y, x = numbers(3), numbers(3)
    with raises("wrote y[3], past the end"):
        kernels().show(y, x, look, 3)


@case
def a_function_pointer_sees_the_array_that_is_being_sorted():
    libc = dlcall.load(
        "libc.so.6",
        declare="""void qsort(float x[n], size_t n, size_t size DLC_FIXED(4),
            int (*compare)(DLC_SCALAR const float *a, DLC_SCALAR const float *b));""",
    )
    x, seen = numbers(8)[::-1].copy(), set()
    libc.qsort(x, lambda a, b: seen.add(tuple(x)) or int(a - b))
    assert (x == numbers(8)).all() and len(seen) > 1


@case
def a_function_that_may_call_back_is_guarded_up_to_the_limit():
    for size, is_copied in ((32 << 10, True), ((32 << 10) + 1, False)):
        x = np.zeros(size, "u1")
        assert (kernels().address_beside(x, print) != x.ctypes.data) == is_copied


@case
def pointers_that_are_kept_or_handed_back_point_to_the_original():
    assert kernels().text_from(b"hello\0", 2) == "llo"
    x = numbers(4)
    assert np.shares_memory(kernels().tail(x), x)
    kernels().keep(x[:1])
    kernels().write_kept(9)
    assert x[0] == 9


@case
def an_existing_library_is_guarded():
    declare = "size_t strlen(const uint8_t *text);"
    libc = dlcall.load("libc.so.6", declare=declare)
    assert libc.strlen(b"abc\0") == 3
    with raises("strlen(): read text[3], past the end"):
        libc.strlen(b"abc")


@case
def a_cuda_kernel_on_the_cpu_names_its_thread_and_a_file_with_its_text():
    source = """#include <dlcall.h>
        DLC_EXPORT DLC_GRID(2) DLC_BLOCK(64) __global__
        void twice(const float *x DLC_SHAPE(n), DLC_OUT float *y DLC_SHAPE(n), int n) {
            __syncthreads();
            y[blockIdx.x * 64 + threadIdx.x] = 2 * x[blockIdx.x * 64 + threadIdx.x];
        }"""
    lib = dlcall.compile(source, language="cuda", backend="cpu")
    try:
        lib.twice(numbers(100))
    except RuntimeError as error:
        message = str(error)
    assert "twice(): in block (1, 0, 0), thread (36, 0, 0) read x[100], past the end" in message
    path = re.search(r", at (.*):5$", message)[1]
    assert Path(path).read_text() == source
    assert (lib.twice(numbers(128)) == 2 * numbers(128)).all()
