"""dlcall.torch_op, its stable names, and floats that change from call to call."""

import io
import re

import pytest
import torch
from framework_tools import UNTRACEABLE
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torch_tools import compiled, exported, fresh_dynamo, private_inductor_cache  # noqa: F401

import dlcall
from support import build, run_python


def source(amount, element="float"):
    return f"""
        DLC_EXPORT void f(DLC_BATCH int64_t n, const {element} x[n], DLC_OUT {element} y[n]) {{
            for (int64_t i = 0; i < n; i++) y[i] = {amount} * x[i];
        }}
        DLC_BACKWARD(f)
        void b(DLC_BATCH int64_t n, const {element} grad_y[n], DLC_OUT {element} grad_x[n]) {{
            f(n, grad_y, grad_x);
        }}
        DLC_EXPORT void step(int64_t n, float x[n], double rate, float bias DLC_DEFAULT(0)) {{
            for (int64_t i = 0; i < n; i++) x[i] += {amount} * rate + bias;
        }}
    """


def targets(program):
    return [node.target for node in program.graph.nodes if node.op == "call_function"]


def saved(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


def test_it_is_the_operator_that_graphs_record_and_takes_a_flop_rule(lib):
    op, x = dlcall.torch_op(lib.add_one), torch.ones(5)
    assert op is dlcall.torch_op(lib.add_one) and op(x).tolist() == [2] * 5
    assert targets(exported(lib.add_one, x)) == [op]
    rule = {op.overloadpacket: lambda x, out_shape: x.numel()}
    with FlopCounterMode(display=False, custom_mapping=rule) as counter:
        lib.add_one(x)
    assert counter.get_total_flops() == 5


def test_graphs_record_a_name_from_then_on():
    f, x, seen = build(source(2)).f, torch.ones(1), []

    def backend(graph, examples):
        seen.extend(targets(graph))
        return graph

    call = compiled(lambda x: f(x), backend=backend)
    call(x)
    before, old = dlcall.torch_op(f), saved(exported(f, x))
    op = dlcall.torch_op(f, "from_then_on::twice")
    assert op is dlcall.torch_op(f) is torch.ops.from_then_on.twice.default
    assert call(x).item() == 2 and seen == [before, op]
    assert torch.export.load(io.BytesIO(old)).module()(x).item() == 2
    assert_close(torch.vmap(torch.func.grad(lambda x: f(x).sum()))(x[None]), 2 * x[None])


def test_a_function_with_a_tensor_cls_takes_a_name_too():
    f = dlcall.compile("#include <dlcall.h>" + source(2), tensor_cls=dlcall.Tensor).f
    op = dlcall.torch_op(f, "with_a_class::twice")
    assert targets(exported(f, torch.ones(1))) == [op]


def test_a_rebuild_takes_the_name_and_each_graph_runs_the_right_code():
    first, second = build(source(3)), build(source(4))
    x = torch.ones(1, requires_grad=True)

    def name_both(lib):
        dlcall.torch_op(lib.f, "rebuilt::f"), dlcall.torch_op(lib.step, "rebuilt::step")

    def outcome(lib):
        def f(x, total):
            lib.step(total, 1)
            return lib.f(x)

        total = torch.zeros(1)
        y = compiled(f, backend="inductor")(x, total)
        return y.item(), torch.autograd.grad(y, x)[0].item(), total.item()

    name_both(first)
    program = exported(first.f, x)
    assert outcome(first) == (3, 3, 3)
    name_both(second)
    assert (outcome(second), outcome(first)) == ((4, 4, 4), (3, 3, 3))
    assert program.module()(x).item() == 4


def test_a_program_from_another_prototype_is_refused_in_the_same_process():
    f, x = build(source(5)).f, torch.ones(1)
    dlcall.torch_op(f, "edited::f")
    program = exported(f, x)
    dlcall.torch_op(build(source(5, "double")).f, "edited::f")
    with pytest.raises(RuntimeError, match="the prototype of 'edited::f' has changed"):
        program.module()(x)
    assert compiled(f)(x).item() == 5


@pytest.mark.needs(package="torch_2_10")
def test_a_new_process_runs_its_own_build_and_refuses_another_prototype(tmp_path):
    """It shares Inductor's cache, where the name alone would find the first build's backward."""
    first, x = build(source(6)), torch.ones(1, requires_grad=True)
    dlcall.torch_op(first.f, "lasting::f"), dlcall.torch_op(first.step, "lasting::step")
    (tmp_path / "f.pt2").write_bytes(saved(exported(first.f, x)))
    writes = exported(lambda x: first.step(x, 1), x.detach()).run_decompositions()
    (tmp_path / "step.pt2").write_bytes(saved(writes))
    compiled(lambda x: first.f(x), backend="inductor")(x).backward()
    edited = source(7).replace("double rate", "float rate")
    script = f"""if True:
        import logging, sys, traceback, torch, dlcall
        first, x = dlcall.load({build(edited, "-g").__file__!r}), torch.ones(1, requires_grad=True)
        dlcall.torch_op(first.f, "lasting::f"), dlcall.torch_op(first.step, "lasting::step")
        print(torch.export.load({str(tmp_path / "f.pt2")!r}).module()(x).item())
        torch.compile(lambda x: first.f(x))(x).backward()
        print(x.grad.item())
        logging.getLogger("torch.export").addHandler(logging.StreamHandler(sys.stdout))
        try:
            torch.export.load({str(tmp_path / "step.pt2")!r})
        except RuntimeError:
            print("refused", traceback.format_exc())
    """
    printed = run_python(script)
    assert printed.startswith("7.0\n7.0\n") and "\nrefused " in printed
    assert "the prototype of 'lasting::step' has changed since the program was" in printed


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("gelu", "is not of the form"),
        ("a::b.c", "is not of the form"),
        ("a::b(Tensor x)", "is not of the form"),
        ("aten::mine", "is in a reserved namespace"),
        ("load_library::mine", "is in a reserved namespace"),
        ("mine::class", "has a word that torch's schemas reserve"),
        ("mine::f_into", "has an ending"),
        ("quantized::add", "is already in use in torch"),
        ("taken::f", r"is already the name of step\(\)"),
    ],
)
def test_a_bad_name_is_refused_and_changes_nothing(name, why):
    lib = build(source(8))
    dlcall.torch_op(lib.step, "taken::f")
    with pytest.raises(ValueError, match=why):
        dlcall.torch_op(lib.f, name)
    assert dlcall.torch_op(lib.f).namespace == "dlcall"


def test_what_can_have_no_operator_is_refused(lib):
    for name, reason in UNTRACEABLE.items():
        with pytest.raises(TypeError, match=f"can have no torch operator: {reason}"):
            dlcall.torch_op(getattr(lib, name))
    with pytest.raises(TypeError, match="can have no torch operator"):
        dlcall.torch_op(dlcall.callback(print))
    with pytest.raises(TypeError, match=r"takes a dlcall\.Function, not Library"):
        dlcall.torch_op(lib)
    with pytest.raises(TypeError, match="must be a str"):
        dlcall.torch_op(lib.add_one, b"a::b")


def settles(f, values):
    """Gives the results for the values, of which only the first two may compile."""
    results = [f(value) for value in values[:2]]
    with torch._dynamo.config.patch(error_on_recompile=True):
        return results + [f(value) for value in values[2:]]


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.needs(package="torch_2_13")
def test_a_changing_float_does_not_compile_again(lib, backend):
    x, w = torch.rand(2, 3, dtype=torch.float64), torch.rand(3, dtype=torch.float64)
    w.requires_grad_()
    f = compiled(lambda alpha: lib.scale(x, w, alpha=alpha), backend=backend)
    rates = [0.1, 0.2, 1e-300, -3.5]
    for rate, y in zip(rates, settles(f, rates), strict=True):
        expected = lib.scale(x, w, alpha=rate)
        assert torch.equal(y, expected)
        assert_close(*(torch.autograd.grad(z, w, x) for z in (y, expected)), atol=0, rtol=0)


@pytest.mark.parametrize("rates", [[0.5, 0.25, 2.0, 4.0], [2, 3, 4, 5]])
@pytest.mark.needs(package="torch_2_13")
def test_a_changing_rate_of_a_write_does_not_compile_again(rates):
    step, x = build(source(1)).step, torch.zeros(2)
    settles(compiled(lambda rate: step(x[1:], rate, bias=1)), rates)
    assert x.tolist() == [0, sum(rates) + 4]


@pytest.mark.needs(package="torch_2_13")
def test_a_changing_number_serves_overloads_of_either_kind(lib):
    x = torch.zeros(1)
    f = compiled(lambda by: lib.step(x, by=by * 2))
    assert [y.item() for y in settles(f, [0.5, 1.5, 2.5, 3.5])] == [1, 3, 5, 7]


def test_a_compiled_call_follows_another_function_default_and_name():
    def source(default):
        return f"""DLC_EXPORT void f(const float x[1], DLC_OUT float y[1],
                                     float by DLC_DEFAULT({default})) {{ *y = by * *x; }}"""

    def backend(graph, _):
        recorded.extend(targets(graph))
        return graph

    lib, x, recorded = build(source(2)), torch.ones(1), []
    g, first = compiled(lambda x: lib.f(x), backend=backend), lib.f
    assert g(x).item() == g(x).item() == 2
    lib = build(source(3))
    assert g(x).item() == 3
    named = dlcall.torch_op(lib.f, "followed::f")
    assert g(x).item() == 3 and recorded[2:] == [named]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lib, "f", first)
        assert g(x).item() == 2


def test_dynamo_checks_little_before_a_compiled_call(lib):
    """A guard that two names are one object runs in Python, and costs most."""

    def guards(f):
        compiled(f, backend="eager")(torch.ones(1))
        (entry,) = torch._dynamo.eval_frame._debug_get_cache_entry_list(f.__code__)
        return re.sub("#.*", "", str(entry.guard_manager))

    assert ".contract" not in guards(lambda x: lib.add_one(x))
    in_general = guards(lambda x: lib.step(torch.neg(x), by=0.5))
    assert ".contract" in in_general and " is G[" not in in_general
