"""torch.compile and torch.export. Inductor runs only where its own choices matter."""

import re
import shutil

import pytest
import torch
from framework_tools import PRELUDE, UNTRACEABLE, echoed, untraceable_call
from torch._inductor.utils import run_and_get_code
from torch.testing import assert_close
from torch_tools import compiled, fresh_dynamo, private_inductor_cache  # noqa: F401

import dlcall
from support import build, run_python

pytestmark = pytest.mark.filterwarnings("error:Dynamo")


def adder(amount):
    return build(f"""DLC_EXPORT void f(int64_t n, const float x[n], DLC_OUT float y[n]) {{
        for (int64_t i = 0; i < n; i++) y[i] = x[i] + {amount};
    }}""")


def test_overloads_keywords_and_several_outputs_compile(lib):
    def f(x, w):
        return lib.scale(x, w), lib.scale(w=w, x=x, bias=w, alpha=2), lib.circle(x.float())

    for dtype in (torch.float32, torch.float64):
        x, w = torch.rand(2, 3, dtype=dtype), torch.rand(3, dtype=dtype)
        assert_close(compiled(f)(x, w), f(x, w))


def test_dynamic_shapes_need_one_graph(lib):
    def f(x, w):
        return lib.pool(lib.row_sums(lib.scale(x, w)).flatten(), x.shape[1]) * 2

    g = compiled(f, dynamic=True)
    for shape in [(2, 3, 4), (5, 7, 6), (9, 2, 3)]:
        x, w = torch.rand(shape), torch.rand(shape[-1])
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_close(g(x, w), f(x, w))


def test_size_that_depends_on_data_compiles(lib):
    def f(x):
        kept = x[x > 0]
        return lib.scale(kept, kept)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert compiled(f)(torch.tensor([-1.0, 2, 3])).tolist() == [4, 9]


def test_changing_numbers_reach_the_kernel(lib):
    f = compiled(lambda x, *rest: lib.echo(x, *rest), backend="inductor")
    for big, small, real in [(1, 2, 0.1), (2**64 - 1, -3, 0.2), (2**63, 4, 1e-40), (5, 6, 7)]:
        rest = (big, small, big > 1, real, "text")
        assert f(torch.ones(1), *rest).tolist() == echoed(*rest)
    with pytest.raises(OverflowError, match="'big'"):
        f(torch.ones(1), -2, 4, True, 7, "text")


def test_returned_numbers_compile(lib):
    def f(x):
        count, y, total = lib.positives(x)
        return y * count + total

    g = compiled(f)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        for x in (torch.tensor([-1.0, 2, 3]), torch.tensor([-1.0, -2, 3])):
            assert_close(g(x), f(x))


def test_graph_follows_the_function_that_is_called():
    x = torch.zeros(2)
    by_argument = compiled(lambda f, x: f(x))
    by_library = compiled(lambda lib, x: lib.f(x))
    both = compiled(lambda a, b, x: b.f(a.f(x)))
    for amount in (1, 2, 1):
        assert by_argument(adder(amount).f, x).tolist() == [amount] * 2
        assert by_library(adder(amount), x).tolist() == [amount] * 2
        assert both(adder(amount), adder(10), x).tolist() == [10 + amount] * 2


def test_two_instances_of_one_library_keep_their_own_state(tmp_path):
    path = build("static int n; DLC_EXPORT void f(int x[1]) { x[0] = ++n; }").__file__
    first, second = (dlcall.load(shutil.copy(path, tmp_path / name)) for name in "ab")
    call, x = compiled(lambda f, x: f(x)), torch.zeros(1, dtype=torch.int32)
    seen = [call(each.f, x) or x.item() for each in (first, first, second)]
    assert seen == [1, 2, 1]


def test_inductor_hands_over_the_declared_layout(lib):
    def f(x, w):
        transposed = x.t().sin()
        written = transposed.cos()
        lib.axpy(2, w.expand(4, 3), written)
        return lib.scale(transposed, w), written, lib.strides(transposed), lib.aligned(x[1])

    x, w = torch.rand(3, 4), torch.rand(3)
    sine = x.t().sin()
    expected = (sine * w, sine.cos() + 2 * w, torch.tensor([1, 4], dtype=torch.int32), x[1])
    assert_close(compiled(f, backend="inductor")(x, w), expected)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_writes_have_their_eager_effect(lib, backend):
    def f(x, grid):
        assert lib.add_one(x, y=x) is x
        before = x * 1
        lib.axpy(2, grid[0], grid[1])
        lib.axpy(1, grid[1], x)
        copy = before.clone()
        lib.reverse_into(before, copy)
        _, negated = lib.first_only(copy, y=grid[0])
        return copy, negated

    eager = torch.arange(3.0), torch.arange(6.0).view(2, 3)
    ours = [each.clone() for each in eager]
    assert_close(compiled(f, backend=backend)(*ours), f(*eager))
    assert_close(ours, list(eager))


def copy_between_writes(lib, x, y):
    lib.add_one(x, y=x)
    copy = x.clone()
    lib.add_one(x, y=x)
    return copy


def view_of_a_written_copy(lib, x, y):
    copy = x.clone()
    lib.swap(x[0], x[1])
    lib.add_one(copy, y=copy)
    return copy[1]


def read_before_the_write(lib, x, y):
    y.mul_(2)
    y[0] = x[1]
    lib.add_one(x, y=x)
    return y


def view_of_the_written_input(lib, x, y):
    lib.axpy(2, y, x)
    return x[1]


def test_inductor_keeps_copies_and_reads_in_their_place_around_a_write(lib):
    programs = (
        copy_between_writes,
        view_of_a_written_copy,
        read_before_the_write,
        view_of_the_written_input,
    )

    def run_all(pairs):
        return {f.__name__: f(lib, *pair) for f, pair in zip(programs, pairs, strict=True)}

    def inputs():
        return [(torch.arange(6.0).view(2, 3) + 0, torch.full((2, 3), 9.0)) for _ in programs]

    ours, eager = inputs(), inputs()
    assert_close(compiled(run_all, backend="inductor", dynamic=True)(ours), run_all(eager))
    assert_close(ours, eager)


def test_inductor_writes_an_input_without_a_copy(lib):
    def f(cache, row):
        lib.reverse_into(row, cache[1])
        return cache[1:]

    cache = torch.zeros(3, 2)
    view, (code,) = run_and_get_code(compiled(f, backend="inductor"), cache, torch.arange(2.0))
    assert "reverse_into" in code and not re.search(r"= empty_strided_cpu\(", code)
    assert view.data_ptr() == cache[1].data_ptr() and view.tolist() == [[1, 0], [0, 0]]


def test_a_saved_slice_of_a_written_input_serves_every_length(lib):
    def f(cache, w, length):
        lib.add_one(cache, y=cache)
        return cache[:, :length] @ w

    ours = compiled(f, backend="inductor", dynamic=True)
    for length in (3, 5):
        w = torch.ones(length, 4, requires_grad=True)
        ours(torch.zeros(2, 8), w, length).backward(torch.ones(2, 4))
        assert_close(w.grad, torch.full((length, 4), 2.0))


def test_inductor_keeps_a_copy_in_a_backward_whose_forward_returns_a_view(lib):
    class Counted(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, count):
            ctx.save_for_backward(count)
            return x.view_as(x)

        @staticmethod
        def backward(ctx, grad):
            return copy_between_writes(lib, *ctx.saved_tensors, None), None

    x, count = torch.zeros(3, requires_grad=True), torch.zeros(3)
    _, y = compiled(lambda: (x[1:], Counted.apply(x, count) * 2), backend="inductor")()
    y.backward(torch.ones(3))
    assert count.tolist() == [2, 2, 2] and x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_gradients_are_the_eager_ones(lib, backend):
    def f(x, w):
        return lib.total(lib.circle(lib.scale(x.t().contiguous(), w, alpha=2))[1].t() * x)

    g = compiled(f, backend=backend, dynamic=True)
    for rows in (4, 5):
        inputs = torch.rand(3, rows, requires_grad=True), torch.rand(3, requires_grad=True)
        expected = ((2 * inputs[0].t() * inputs[1]).cos().t() * inputs[0]).sum()
        assert_close(torch.autograd.grad(g(*inputs), inputs), torch.autograd.grad(expected, inputs))


def test_func_transforms_compile(lib):
    def per_row(f):
        return torch.vmap(torch.func.grad(lambda x, w: f(x, w).sin().sum(), 1), (0, None))

    x, w = torch.rand(2, 3), torch.rand(3)
    assert_close(compiled(per_row(lambda x, w: lib.scale(x, w)))(x, w), per_row(torch.mul)(x, w))


def test_compiled_gradient_is_never_lost(lib):
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="requires grad, but the function has no backward"):
        compiled(lambda x: lib.add_one(x))(x)
    with pytest.raises(RuntimeError, match="has a forward-mode tangent"):
        compiled(lambda x: torch.func.jvp(lambda x: lib.add_one(x), (x,), (x,)))(x.detach())
    f = compiled(lambda x: lib.masked(x, torch.ones(3)))
    f(x)[0].sum().backward()
    assert x.grad.tolist() == [1, 1, 1]
    with pytest.raises(RuntimeError, match="its backward takes no grad_twice"):
        f(x)[1].sum().backward()


def test_wrong_call_is_refused_while_compiling(lib):
    with pytest.raises(Exception, match=r"scale\(\): 'w' has shape \(4,\)"):
        compiled(lambda x, w: lib.scale(x, w))(torch.ones(3), torch.ones(4))
    with pytest.raises(TypeError, match="unexpected keyword argument 'beta'"):
        compiled(lambda x: lib.scale(x, x, beta=1), fullgraph=False)(torch.ones(3))


@pytest.mark.parametrize(("name", "reason"), UNTRACEABLE.items())
def test_untraceable_function_breaks_the_graph_and_says_why(name, reason):
    call, x = untraceable_call(name), torch.ones(1)
    with pytest.raises(torch._dynamo.exc.Unsupported, match=f"cannot trace {name}\\(\\): {reason}"):
        compiled(call)(x)
    torch._dynamo.reset()
    assert_close(compiled(lambda x: call(x + 1), fullgraph=False)(x), call(x + 1))


def with_many_arguments(count):
    numbers = "".join(f"int n{i} DLC_DEFAULT({i}), " for i in range(count - 2))
    return build(f"""
        DLC_EXPORT void f(const float x[1], {numbers} DLC_OUT float y[1]) {{ *y = n60 * *x; }}
        DLC_BACKWARD(f) void b(const float grad_y[1], int n60, DLC_OUT float grad_x[1]) {{
            *grad_x = n60 * *grad_y;
        }}""").f


def test_operator_takes_as_many_arguments_as_torch_allows():
    f, y = with_many_arguments(63), torch.zeros(1)
    compiled(lambda x, y: f(x, y=y))(torch.ones(1), y)
    assert y.item() == 60


def test_function_with_more_arguments_is_not_traced_but_keeps_its_gradient():
    f, x = with_many_arguments(64), torch.ones(1, requires_grad=True)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="it takes 64 arguments"):
        compiled(lambda x: f(x))(x)
    with pytest.raises(RuntimeError, match="cannot be traced: it takes 64 arguments"):
        torch.vmap(f)(x[None])
    torch._dynamo.reset()
    compiled(lambda x: f(x + 1), fullgraph=False)(x).backward()
    assert x.grad.item() == 60


def test_call_with_no_tensor_is_made_anew_between_graphs():
    lib = build("static int n; DLC_EXPORT int next(void) { return ++n; }")
    f = compiled(lambda x: x * lib.next(), fullgraph=False)
    assert [f(torch.ones(1)).item() for _ in range(2)] == [1, 2]


def test_function_itself_can_be_compiled(lib):
    assert compiled(lib.add_one)(torch.ones(1)).item() == 2


def test_gradient_passes_a_graph_break(lib):
    gain, x = lib.gain_of(3), torch.ones(2, requires_grad=True)
    compiled(lambda x: lib.amplify(gain, x * 2).sum(), fullgraph=False)(x).backward()
    assert x.grad.tolist() == [6, 6]


def test_explicit_dunder_call_is_an_ordinary_call(lib):
    assert lib.add_one.__call__(torch.ones(1)).item() == 2
    assert compiled(lambda x: lib.add_one.__call__(x))(torch.ones(1)).item() == 2


class Model(torch.nn.Module):
    def __init__(self, lib):
        super().__init__()
        self.lib, self.scale = lib, lib.scale
        self.w = torch.nn.Parameter(torch.rand(3))
        self.register_buffer("sum", torch.zeros(3))

    def forward(self, x):
        self.lib.axpy(1, x[0], self.sum)
        return self.scale(x, self.w, alpha=2), self.lib.pool(x.flatten(), x.shape[0])


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_the_batch_dynamic(lib, strict):
    model = Model(lib)
    program = torch.export.export(
        model, (torch.rand(4, 3),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}], strict=strict
    )
    x = torch.rand(7, 3)
    for module in (program.module(), program.run_decompositions().module()):
        module.sum.zero_()
        scaled, pooled = module(x)
        assert_close((scaled, pooled, module.sum), (2 * x * model.w, x.flatten()[::7], x[0]))
        assert_close(torch.autograd.grad(scaled.sum(), module.w)[0], 2 * x.sum(0))


def test_saved_program_runs_in_another_process(lib, tmp_path):
    model = Model(lib)
    torch.export.save(torch.export.export(model, (torch.ones(2, 3),)), tmp_path / "model.pt2")
    script = f"""if True:
        import torch, framework_tools
        framework_tools.kernels()
        program = torch.export.load({str(tmp_path / "model.pt2")!r})
        print(program.module()(torch.ones(2, 3))[0][0].tolist())
    """
    assert run_python(PRELUDE + script) == f"{(2 * model.w).tolist()}\n"


EDITED = """
    {imports}
    import warnings
    warnings.filterwarnings("error", "Dynamo")
    lib = dlcall.compile('''#include <dlcall.h>
        DLC_EXPORT void f(const float x[1], DLC_OUT float y[{n}]) {{
            for (int i = 0; i < {n}; i++) y[i] = {n} * x[0];
        }}
        DLC_EXPORT float peek(const float x[1], void *unused) {{ return x[0]; }}''')
    import torch
    print(torch.compile(lambda x: {body}, fullgraph={whole})(torch.ones(1)))
"""


def test_first_call_may_be_compiled_and_edited_code_is_never_stale():
    """Both processes share Inductor's cache, and would have the same graph but for the name."""
    first = EDITED.format(imports="import dlcall", n=1, body="lib.f(x)", whole=True)
    assert run_python(first) == "tensor([1.])\n"
    after_a_break = "(lib.peek(x, None), lib.f(x))"
    second = EDITED.format(imports="import torch, dlcall", n=2, body=after_a_break, whole=False)
    assert run_python(second, env={"DLCALL_TORCH_DIRECT": "0"}) == "(1.0, tensor([2., 2.]))\n"


@pytest.mark.needs(package="torch_2_13")
def test_a_library_from_its_header_traces():
    blas = dlcall.load(
        "libblas.so.3",
        header="cblas.h",
        declare="""void cblas_scopy(int n, const float x[n], int x_step DLC_FIXED(1),
                                    DLC_OUT float y[n], int y_step DLC_FIXED(1));""",
    )

    def function(x):
        y = blas.cblas_scopy(2 * x)
        blas.cblas_sscal(2, 3.0, y, 1)  # bound only now
        return y + blas.CblasRowMajor

    traced = compiled(function)
    assert traced(torch.ones(2)).tolist() == [107, 107]
    with torch.compiler.set_stance("fail_on_recompile"):
        assert traced(torch.zeros(2)).tolist() == [101, 101]
