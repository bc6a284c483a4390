"""A call without outputs allocates nothing, and no call leaks."""

import contextlib
import gc
import sys

import numpy as np
import pytest
from call_support import f32
from memory_probe import measure

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    code = """
        import numpy as np
        import dlcall
        from call_support import Subarray

        report = {"counts": {}, "growth": {}}
        arrays = [*np.ones((3, 4), "f4"), np.ones(4), np.ones(8, "f4")[::2]]
        for kind, wrap in [
            ("array", np.asarray),
            ("subclass", lambda x: x.view(Subarray)),
            ("Tensor", dlcall.from_dlpack),
        ]:
            a, b, c, doubles, strided = map(wrap, arrays)
            quiet = calls_without_outputs(a, b, c, doubles, strided)
            if kind != "array":
                del quiet["reused_output"]
            report["counts"] |= {f"{kind} {n}": allocations(call) for n, call in quiet.items()}
            report["growth"][kind] = growth(quiet["arrays"], 1_000_000)
        for kind, wrap in [("array", np.asarray), ("buffer", memoryview)]:
            loud = calls_that_allocate(wrap(arrays[0]), wrap(arrays[3]))
            report["growth"] |= {f"{kind} {n}": growth(call, 125_000) for n, call in loud.items()}

        def exchange():
            x = np.ones(4, "f4")
            for source in (x, memoryview(x), x.__dlpack__(), dlcall.empty(4, "float32")):
                tensor = dlcall.from_dlpack(source)
                np.from_dlpack(tensor), np.asarray(tensor), tensor.__dlpack__(copy=True)
                with contextlib.suppress(BufferError):
                    tensor.__dlpack__(dl_device=(8, 0))

        report["growth"]["exchange"] = growth(exchange, 40_000)
        report["control count"] = min(allocations(loud["output"]), allocations(object))
        kept = []
        report["control growth"] = growth(lambda: kept.append(bytes(1000)), 20_000)
    """
    return measure(code, tmp_path_factory.mktemp("memory"))


def test_a_call_without_outputs_allocates_nothing(report):
    assert report["control count"] >= 1000 and report["counts"]
    assert {name: count for name, count in report["counts"].items() if count > 0} == {}


def test_the_resident_set_stays_flat_over_millions_of_calls_failing_ones_too(report):
    assert report["control growth"] > 2**20 and report["growth"]
    assert {name: size for name, size in report["growth"].items() if size > 2**20} == {}


@pytest.mark.needs(package="real_cpu")
@pytest.mark.parametrize("direct", ["1", "0"])
def test_torch_calls_never_leak_and_allocate_only_on_the_public_route(tmp_path, direct):
    code = """
        import torch

        a, b, c = torch.ones(3, 4)
        doubles, strided = torch.ones(4, dtype=torch.float64), torch.ones(8)[::2]
        quiet = calls_without_outputs(a, b, c, doubles, strided)
        loud = calls_that_allocate(a, doubles)
        del quiet["numbers"], loud["narrowing"]
        counts = {name: allocations(call) for name, call in quiet.items()}
        sizes = {name: growth(call, 15_000) for name, call in loud.items()}
        sizes["arrays"] = growth(quiet["arrays"], 50_000 if counts["arrays"] > 0 else 1_000_000)
        report = counts, sizes
    """
    counts, sizes = measure(code, tmp_path, DLCALL_TORCH_DIRECT=direct)
    assert {count > 0 for count in counts.values()} == {direct == "0"}, counts
    assert max(sizes.values()) < 2**18, sizes


def test_no_call_keeps_a_reference_to_its_arguments(k, via):
    x, y, wrong, number = via(f32(1)), via(f32(1)), via(np.ones(1)), np.float32(2)
    calls = [
        lambda: k.copy(x, y),
        lambda: k.fill(y, number),
        lambda: k.twice(x),
        lambda: k.twice(x, y=y),
        lambda: k.copy(x, wrong),
        lambda: k.copy(x, x),
        lambda: k.fill(y, x),
        lambda: k.copy(x, z=y),
    ]

    def counts_after_calls():
        for call in calls:
            with contextlib.suppress(TypeError, ValueError):
                call()
        gc.collect()
        return [sys.getrefcount(each) for each in (x, y, wrong, number, x.dtype)]

    assert counts_after_calls() == counts_after_calls()
