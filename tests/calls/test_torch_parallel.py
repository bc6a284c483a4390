"""DLC_PARALLEL with torch's tensors, on torch's threads."""

import pytest
from parallel_support import run


@pytest.mark.needs(package="gnu_openmp")
@pytest.mark.needs(package="real_cpu")
def test_calls_use_the_pool_of_torch_and_a_forked_child_does_not():
    run("""
        import ctypes, torch
        x = torch.from_numpy(large)
        lends = hasattr(ctypes.CDLL("libtorch_cpu.so"), "torch_parallel_for")
        for count in (4, 1, 2):
            torch.set_num_threads(count)
            assert team(x, count) == (count, 0 if lends else count - 1)
        assert team(large, 3) == (3, 2)
        assert in_child(lambda: team(x, 2) == (2, 1) and in_child(lambda: team(x, 2) == (2, 1)))

        lib.take_parts()
        bad = torch.ones(1 << 18)
        bad[-1] = -1
        with pytest.raises(ValueError, match="in the part that starts at row"):
            lib.positive(bad)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        lib.take_parts()
        with pytest.raises(KeyboardInterrupt):
            lib.until_interrupted(x, 2)

        tiny = torch.full((4, 1 << 16), 1e-40)
        assert lib.twice(tiny).view(torch.int32).all()
        if torch.set_flush_denormal(True):
            assert not lib.twice(tiny).view(torch.int32).any()
            torch.set_flush_denormal(False)

        lib.take_parts()
        leaf = x.clone().requires_grad_()
        y = lib.twice(leaf)
        assert lib.take_parts() > 1
        y.backward(x)
        assert lib.take_parts() > 1 and torch.equal(leaf.grad, 2 * x)
    """)


@pytest.mark.needs(package="real_cpu")
def test_a_child_that_imports_dlcall_after_the_fork_leaves_the_pool_of_torch_alone():
    run(
        """
        x = torch.from_numpy(large)
        assert team(x, 3) == (3, 2)
        os._exit(0)  # At a full exit torch may crash in a forked child, with or without dlcall.
        """,
        before="""
        import faulthandler, os, signal, torch
        torch.set_num_threads(3)
        torch.ones(1 << 20).add_(1)
        if child := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        faulthandler.dump_traceback_later(100, exit=True)
        """,
    )
