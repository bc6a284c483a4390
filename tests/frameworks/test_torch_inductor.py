"""The code that Inductor generates for a call. Few of these graphs need a C++ kernel."""

import functools
import importlib
import inspect
import re
import sys
from unittest import mock

import pytest
import torch
from framework_tools import PRELUDE, echoed
from torch._inductor import codecache, ir, scheduler, utils
from torch._inductor.codegen.wrapper import PythonWrapperCodegen
from torch._inductor.fx_passes import post_grad
from torch._inductor.utils import run_and_get_code
from torch.testing import assert_close
from torch_tools import compiled, exported, fresh_dynamo, private_inductor_cache  # noqa: F401
from write_programs import SOURCE

import dlcall
from dlcall._frameworks.torch_ops import inductor, library
from support import build, run_python

pytestmark = pytest.mark.needs(package="torch_2_10")

SAVING = """
DLC_EXPORT void f(int64_t n, const float x[n], DLC_OUT float y[n], DLC_SCRATCH float slope[n]) {
    for (int64_t i = 0; i < n; i++) y[i] = x[i] * x[i], slope[i] = 2 * x[i];
}
DLC_BACKWARD(f)
void b(int64_t n, const float slope[n], const float grad_y[n], DLC_OUT float grad_x[n]) {
    for (int64_t i = 0; i < n; i++) grad_x[i] = slope[i] * grad_y[i];
}
DLC_EXPORT void g(const float x[1], const float w[1], DLC_OUT float y[1]) { *y = *x * *w; }
DLC_BACKWARD(g)
void c(const float x[1], const float w[1], const float grad_y[1], DLC_OUT float grad_x[1],
       DLC_OPTIONAL DLC_OUT float grad_w[1]) {
    *grad_x = grad_w ? -1 : *w * *grad_y;
}
"""

TWINS = """
#define FIXED const float x[2][3], float by, DLC_OUT float y[2][3]
DLC_EXPORT_AS(fixed) void a(FIXED) { for (int i = 0; i < 6; i++) y[i / 3][i % 3] = by * **x; }
DLC_EXPORT_AS(fixed) DLC_CUDA void b(FIXED, dlc_stream s) {}
DLC_EXPORT_AS(changing) void c(float x[2][3], float rate) { **x *= rate; }
DLC_EXPORT_AS(changing) DLC_CUDA void d(float x[2][3], float rate, dlc_stream s) {}
"""


@pytest.fixture
def lowering(lib):
    dlcall.torch_op(lib.add_one)
    return importlib.import_module("dlcall._frameworks.torch_ops.lowering")


@pytest.fixture(params=["python", "native"])
def route(request, lowering, monkeypatch):
    """The native route is that of C++ code, with Python's in its place to save compiling it."""
    if request.param == "native":
        lower = lowering._lower
        monkeypatch.setattr(lowering, "_lower", lambda op, args, _: lower(op, args, True))
    with torch.compiler.config.patch(cache_key_tag=request.param):
        yield request.param


def inducted(f, **options):
    return compiled(f, backend="inductor", **options)


def ways_in(*codes):
    """How each of dlcall's functions is called."""
    code = re.sub(r"#.*", "", "\n".join(codes))
    return [a or b for a, b in re.findall(r"\.(attempt|whole)\(|ops\.dlcall\.(\w+)\.\w+\(", code)]


def test_a_chain_of_any_length_takes_turns_in_two_of_inductors_buffers(lib, route):
    def f(x, w):
        for _ in range(5):
            x = lib.scale(x, w)
        return x

    g, x, w = inducted(f, dynamic=True), torch.rand(2, 3), torch.rand(3)
    y, (code,) = run_and_get_code(g, x, w)
    assert ways_in(code) == ["attempt" if route == "python" else "call"] * 5
    assert code.count("= empty_strided_cpu(") == 2
    x2, w2 = torch.rand(7, 4), torch.rand(4)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_close((y, g(x2, w2), g(x, w)), (f(x, w), f(x2, w2), y), atol=0, rtol=0)


def test_every_kind_of_argument_and_result_passes(lib, route):
    text = "{0}'\"\\é"

    def f(x, z, size, big):
        count, positive, total = lib.positives(x)
        return (
            lib.echo(x[:1], big, -3, True, float("-inf"), text),
            lib.echo(x[:1], 2**64 - 1, size, False, 0.1, ""),
            *(lib.pool(x, size), *lib.circle(x), lib.step(x[:1])),
            *(lib.square(z), positive, count, total),
        )

    g = inducted(f, dynamic=True)
    x, z = torch.randn(6), torch.randn(3, dtype=torch.complex64)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        for args in [(x, z, 2, 5), (-x, z, 4, 2**40)]:
            assert_close(g(*args), f(*args), atol=0, rtol=1e-6)
    assert f(x, z, 2, 5)[0].tolist() == echoed(5, -3, True, float("-inf"), text)


def test_a_size_that_depends_on_data_gets_a_buffer(lib, route):
    def f(x, k):
        size = k.item()
        torch._check(size > 0)
        return lib.add_one(lib.spread(x, size)[1])

    g = inducted(f)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        assert [g(torch.ones(1), torch.tensor(k)).tolist() for k in (2, 3)] == [[1] * 2, [1] * 3]


def test_written_views_and_given_outputs_lie_where_they_are(lib, route):
    def f(cache, row, at):
        lib.axpy(2, row, cache[at])
        lib.aligned(row, y=cache[0])
        lib.swap(cache[at], cache[at + 1])

    g, row = inducted(f, dynamic=True), torch.rand(3)
    for at in (2, 3):
        ours, expected = torch.zeros(5, 3), torch.zeros(5, 3)
        expected[0], expected[at + 1] = row, 2 * row
        g(ours, row, at)
        assert_close(ours, expected)


def test_a_write_to_a_copy_spares_the_old_value_and_refuses_overlaps(route):
    k = build(SOURCE)

    def f(x, i, j):
        old = x.clone()
        k.trade(x[i], x[j])
        return k.negate(old)

    g, x = inducted(f, dynamic=True), torch.arange(5.0)[:, None] + 0
    eager = x.clone()
    y, (code,) = run_and_get_code(g, x, 2, 3)
    assert_close((y, x), (f(eager, 2, 3), eager))
    assert (".whole(" if route == "python" else ",c0,c0") in code
    with pytest.raises((ValueError, RuntimeError), match="'a' is written but overlaps 'b'"):
        g(x, 3, 3)


def test_training_saves_scratch_and_skips_gradients(route):
    lib, x, w = build(SAVING), torch.tensor([3.0], requires_grad=True), torch.tensor([5.0])
    g = inducted(lambda x: lib.g(lib.f(x), w))
    (gradient,), codes = run_and_get_code(lambda: torch.autograd.grad(g(x), x))
    assert gradient.item() == 30
    direct = ["whole", "attempt", "attempt", "attempt"]
    assert ways_in(*codes) == (direct if route == "python" else ["call"] * 4)
    with torch.no_grad():
        y, codes = run_and_get_code(g, x)
    assert y.item() == 45 and "whole" not in ways_in(*codes)


def test_a_kernels_error_is_raised(lib, route):
    with pytest.raises(ValueError) as raised:
        lib.root(-torch.ones(1))
    with pytest.raises((ValueError, RuntimeError), match=re.escape(str(raised.value))):
        inducted(lambda x: lib.root(x))(-torch.ones(1))


def test_calls_run_in_branches_and_repeated_regions(lib, route):
    region = torch.compiler.nested_compile_region(lambda x: lib.add_one(x))

    def f(x, flag):
        x = torch.cond(flag, lambda x: lib.add_one(x), lambda x: lib.scale(x, x), (x,))
        return region(region(x))

    g, x = inducted(f), torch.full((1,), 3.0)
    with torch.no_grad():
        assert [g(x, torch.tensor(flag)).item() for flag in (True, False)] == [6, 11]


@pytest.mark.needs(package="torch_2_13")
def test_a_cuda_graph_would_hold_only_the_calls_that_a_replay_repeats(lib, monkeypatch):
    """Inductor's own partitioner, told that every node is on a GPU."""
    twins, should_partition, held = build(TWINS), scheduler.Scheduler.should_partition, []

    def as_on_a_gpu(*args, **kwargs):
        with mock.patch.object(scheduler.BaseSchedulerNode, "is_gpu", return_value=True):
            return should_partition(*args, **kwargs)

    def as_a_graph(partition, _):
        held.extend(
            re.findall(r"dlcall_(\w+)_\w+\.(?:attempt|whole)", inspect.getsource(partition))
        )
        return partition

    def f(x, rate):
        y = twins.fixed(x, 2)
        twins.changing(y, rate)
        return lib.strides(y), lib.total(y), lib.add_one(y)

    monkeypatch.setattr(scheduler.Scheduler, "should_partition", as_on_a_gpu)
    monkeypatch.setattr(utils._unstable_customized_partition_wrapper, "wrapper", as_a_graph)
    listed = [dlcall.torch_op(lib.total).name()]
    with torch._inductor.config.patch(custom_should_partition_ops=listed, graph_partition=True):
        g, x = inducted(f, dynamic=True), torch.ones(2, 3)
        for rate in (0.5, 4.0):
            assert_close(g(x, rate), f(x, rate))
    assert held == ["fixed", "add_one"]


def test_cplusplus_code_calls_the_entry_point(lib, monkeypatch):
    """examples/serve compiles and runs such code."""

    class Generated(BaseException):
        pass

    def stop(graph, code, *args, **kwargs):
        raise Generated(code)

    monkeypatch.setattr(codecache.AotCodeCompiler, "compile", stop)
    x, length = torch.ones(4), torch.export.Dim.DYNAMIC
    program = exported(
        lambda x: lib.spread(x[:1], 2 * x.shape[0]), x, dynamic_shapes=[({0: length},)]
    )
    with pytest.raises(Generated) as raised:
        torch._inductor.aot_compile(program.module(), (x,))
    code = str(raised.value)
    assert "proxy_executor_call_function" not in code
    assert re.search(r"dlcall\(.*int64_t\(.*s\d+", code)


def test_a_kernel_that_the_user_registered_is_not_bypassed():
    f = build("DLC_EXPORT void f(const float x[1], DLC_OUT float y[1]) { *y = 1; }").f
    library = torch.library.Library("dlcall", "FRAGMENT")
    library.impl(dlcall.torch_op(f), lambda x: x + 7, "CPU")
    assert inducted(lambda x: f(x))(torch.zeros(1)).item() == 7


def test_a_cached_graph_runs_in_a_new_process_that_never_traces_the_backward():
    script = """if True:
        import torch, framework_tools
        lib, x = framework_tools.kernels(), torch.zeros(1, requires_grad=True)
        torch.compile(lambda x: lib.circle(x)[0])(x).backward()
        print(x.grad.item(), torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
    """
    # What other tests have set in this process would be part of the cache's key.
    run_python(PRELUDE + script)
    assert run_python(PRELUDE + script) == "1.0 1\n"


@pytest.mark.parametrize(
    ("owner", "name", "stand_in"),
    [
        (ir, "ReinterpretView", None),
        (ir, "as_storage_and_layout", None),
        (ir.IRNode, "codegen_reference", None),
        (PythonWrapperCodegen, "val_to_arg_str", None),
        (PythonWrapperCodegen, "__init__", lambda self: None),
        (ir.FallbackKernel, "create", classmethod(lambda cls, op, *args: None)),
        (library, "native_operator", lambda: None),
    ],
)
@pytest.mark.needs(package="torch_2_13")
def test_a_torch_that_differs_calls_the_operator(lib, lowering, monkeypatch, owner, name, stand_in):
    inductor._install_lowering(post_grad)
    untouched = ir.FallbackKernel.create.__wrapped__
    monkeypatch.setattr(ir.FallbackKernel, "create", classmethod(untouched))
    monkeypatch.delattr(dlcall._frameworks.torch_ops, "lowering")
    monkeypatch.delitem(sys.modules, lowering.__name__)
    unused = functools.cache(inductor._install_lowering.__wrapped__)
    monkeypatch.setattr(inductor, "_install_lowering", unused)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, stand_in) if stand_in else patch.delattr(owner, name)
        inductor.prepare()

    def f(x):
        lib.axpy(2, lib.add_one(x), x)

    x = torch.ones(1)
    with torch.compiler.config.patch(cache_key_tag=name):
        _, (code,) = run_and_get_code(inducted(f), x)
    assert x.item() == 5
    assert [way.split("_")[0] for way in ways_in(code)] == ["add", "axpy"]
