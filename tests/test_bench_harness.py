"""The arithmetic, kernels and page rewriting of the benchmarks. Nothing here is timed."""

import contextlib
import importlib
from xml.etree import ElementTree

import pytest

from support import ROOT


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"bench.{name}")


@pytest.mark.parametrize(
    ("kind", "bound", "ours", "theirs", "cells"),
    [
        ("faster", 7, 50, 350, ["7.00x as fast", "at least 7x", "met"]),
        ("faster", 7, 50, 349, ["6.98x as fast", "at least 7x", "MISSED"]),
        ("within", 1.5, 30, 20, ["1.50x the time", "at most 1.5x", "met"]),
        ("within", 1.5, 31, 20, ["1.55x the time", "at most 1.5x", "MISSED"]),
        ("flat", 0.1, 105, 100, ["1.05x the time", "within 10%", "met"]),
        ("flat", 0.1, 100, 120, ["0.833x the time", "within 10%", "MISSED"]),
        ("under", 100, 99, None, ["", "under 100 ns", "met"]),
        ("under", 100, 100, None, ["", "under 100 ns", "MISSED"]),
        ("exactly", 1, 1, None, ["", "1", "met"]),
        ("exactly", 1, 0, None, ["", "1", "MISSED"]),
    ],
)
def test_a_target_is_met_up_to_its_bound(bench, kind, bound, ours, theirs, cells):
    results = bench("_results")
    row = results.Row("work", ours, "peer", theirs, getattr(results, kind)(bound))
    assert row.cells()[4:] == cells


def test_a_target_for_a_misspelt_peer_is_not_dropped(bench):
    results = bench("_results")
    with pytest.raises(KeyError, match="nanobnd"):
        results.compare("work", {"dlcall": 1, "nanobind": 2}, {"nanobnd": results.faster(9)})


def test_figures_are_scaled_to_their_unit(bench):
    quantity = bench("_results").quantity
    times = [quantity(t, "ns") for t in (9.996, 1234.5, 12345, 2.5e6, 1.6e9)]
    assert times == ["10.0 ns", "1,234 ns", "12.3 µs", "2.50 ms", "1.60 s"]
    assert [quantity(n, "bytes") for n in (0, -4096, 2**20)] == ["0 bytes", "-4.00 KiB", "1.00 MiB"]


def test_every_round_samples_each_candidate_and_outliers_do_not_count(bench):
    order, samples = [], {"a": [1, 1000, 2], "b": [7, 5, 6]}
    samplers = {name: lambda name=name: order.append(name) or samples[name].pop() for name in "ab"}
    assert bench("_timing").interleave(samplers, 3) == {"a": 2, "b": 6}
    assert [sorted(order[i : i + 2]) for i in (0, 2, 4)] == [["a", "b"]] * 3


def test_a_sample_is_the_time_of_one_operation(bench):
    assert bench("_timing").sampler(lambda laps: laps * 20 * 35, operations=20)() == 35


def test_a_loop_runs_its_statement_on_local_variables(bench):
    seen = []
    loop = bench("_timing").Case("f(x)", f=seen.append, x=3).loop(unroll=4)
    loop(5)
    assert seen == [3] * 20
    assert not {"f", "x"} & set(loop.__code__.co_names)


def test_a_loop_runs_inside_its_context(bench):
    seen = []

    @contextlib.contextmanager
    def under():
        seen.append("enter")
        yield
        seen.append("exit")

    bench("_timing").Case("f(1)", under=under, f=seen.append).loop(unroll=1)(2)
    assert seen == ["enter", 1, 1, "exit"]


def test_the_mean_and_the_range_are_of_every_ratio(bench):
    results = bench("_results")
    rows = [results.Row("", ours, "peer", theirs) for ours, theirs in [(5, 10), (800, 100), (6, 3)]]
    assert results.spread(rows) == "geometric mean of 2.00x, from 0.50x to 8.00x"
    verdicts = [results.geometric_mean(rows, results.within(x)).met for x in (1.99, 2.01)]
    assert verdicts == [False, True]


@pytest.mark.needs(package="numpy")
def test_signatures_are_chosen_by_name_by_framework_or_by_both(bench):
    select = bench("_signatures").select
    assert select(["add"]) == [("add", "torch"), ("add", "numpy")]
    assert select(["rmsnorm:numpy", "swiglu"]) == [("swiglu", "torch"), ("rmsnorm", "numpy")]
    assert select(["torch"]) + select(["numpy"]) == select([])
    with pytest.raises(ValueError, match="no signature matches rms, swiglu:numpy;"):
        select(["add", "rms", "swiglu:numpy"])


@pytest.mark.needs(package="numpy")
def test_each_twin_passes_a_check_that_its_empty_kernel_fails(bench):
    signatures = bench("_signatures")
    for name, framework in signatures.select(["numpy"]):
        for call in signatures.SIGNATURES[name].calls(framework):
            with pytest.raises(AssertionError, match="Not equal to tolerance"):
                call.check(call.function("empty_"))
            call.check(call.function())


@pytest.mark.needs(package="numpy")
def test_calls_in_turn_keep_their_own_arguments_and_keywords(bench):
    signatures, seen = bench("_signatures"), []
    calls = [signatures.Call("", [1, 2], keywords={"y": 3}), signatures.Call("", [4])]
    case = signatures.case(calls, [lambda *args, **keywords: seen.append((args, keywords))] * 2)
    case.loop(unroll=1)(1)
    assert seen == [((1, 2), {"y": 3}), ((4,), {})]
    assert case.per == 2


def test_rewriting_replaces_only_the_suites_that_ran(bench):
    page = bench("_page")
    blank = f"before\n{page.BEGIN}{page.END}after\n"
    first = page.rewrite(blank, ["a", "b", "gone"], {"b": "old B", "a": "old A", "gone": "G"})
    second = page.rewrite(first, ["a", "b"], {"a": r"new \1"})
    sections = "<!-- suite: a -->\n\nnew \\1\n\n<!-- suite: b -->\n\nold B\n\n"
    assert second.startswith(f"before\n{page.BEGIN}")
    assert second.endswith(f"|\n\n{sections}{page.END}after\n")
    assert page.rewrite(second, ["a", "b"], {}) == second
    with pytest.raises(ValueError, match="needs these two lines"):
        page.rewrite(f"{page.END}{page.BEGIN}", ["a"], {"a": "A"})


def test_a_table_says_once_what_its_rows_share_and_the_summary_counts_its_targets(bench):
    page, results = bench("_page"), bench("_results")
    rows = [
        results.Row(work, ours, "peer", 20, target)
        for work, ours, target in [
            ("a", 20, results.within(1)),
            ("b", 30, results.within(1)),
            ("c", 40, None),
        ]
    ]
    mixed = results.compare("d", {"dlcall": 10, "p": 20, "q": 5}, {"p": results.faster(2)})
    tables = [results.Table("", each) for each in (rows, mixed, rows[2:])]
    section = page.as_markdown(results.Report("With `x`", tables, "a machine"))
    assert "| Work | dlcall | peer | Relative time | Target |\n" in section
    assert "| b | 30.0 ns | 20.0 ns | 1.50x | ≤1x **missed** |\n" in section
    assert "| p: 20.0 ns | 2.00x as fast | ≥2x |\n|  |  | q: 5.00 ns | 2.00x the time |" in section
    text = page.rewrite(page.BEGIN + page.END, ["a"], {"a": section})
    assert "| [With `x`](#with-x) | `a` | 2/3 |\n" in text


def test_the_commonest_setting_stands_once_and_each_section_keeps_its_own(bench):
    page = bench("_page")

    def written(text, **machines):
        sections = {name: f"## {name}\n\nMeasured on {on}." for name, on in machines.items()}
        return page.rewrite(text, ["a", "b", "c"], sections)

    first = written(page.BEGIN + page.END, a="old", b="old", c="old")
    assert first.count("Measured on") == 1
    second = written(first, a="new", c="new")
    assert "|\n\nMeasured on new." in second and "## b\n\nMeasured on old." in second
    assert second.count("Measured on") == 2


def test_the_published_page_can_be_rewritten(bench):
    text = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    assert bench("_page").rewrite(text, bench("_suites").discover(), {}) == text


def test_suites_are_found_in_order_without_being_imported(bench, tmp_path):
    suite = "import missing\ndef measure(): ...\n"
    sources = {"a": suite, "z": f"ORDER = 1\n{suite}", "_private": suite, "tool": "x = 1"}
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    assert bench("_suites").discover(tmp_path) == ["z", "a"]


def test_bars_are_ratios_on_the_scale_of_the_baseline_mark(bench):
    row = bench("_results").Row
    rows = [row("a", 10, "peer", 20), row("<b>", 300, "peer", 100)]
    svg = ElementTree.fromstring(bench("_chart").bars({"panel": rows}))
    _, *bars = svg.findall("{*}rect")
    mark = float(svg.find("{*}path").get("d")[1:].split()[0]) - float(bars[0].get("x"))
    assert [float(bar.get("width")) / mark for bar in bars] == pytest.approx([0.5, 3], rel=0.01)
    assert "geometric mean of 1.22x, from 0.50x to 3.00x" in svg.itertext()


def test_profiles_leave_out_start_up_and_the_cost_of_callees(bench):
    folded = "main (a.py:1) 9\nmain (a.py:2);_spin (a.py:3);f (k.c:4);0x1f (libc.so.6) 2\n"
    assert bench("profile").timed_stacks(folded) == {("f", "[libc.so.6]"): 2}
    dump = "fn=f\n1 10\ncfn=g\ncalls=1 5\n2 700\n3 1\nfn=g'2\n5 700\n"
    assert bench("instructions").own_counts(dump) == {"f": 11, "g": 700}
