"""Runs the benchmarks, each suite in a process of its own."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from . import _chart, _page, _signatures, _suites
from ._process import ROOT, in_new_process
from ._results import Report, Unavailable

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "call-overhead.svg"


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
    print(f"wrote {path.relative_to(ROOT)}")


def _write(order: list[str], reports: dict[str, Report]) -> None:
    sections = {name: _page.as_markdown(report) for name, report in reports.items()}
    _replace(PAGE, _page.rewrite(PAGE.read_text(encoding="utf-8"), order, sections))
    if "signatures" in reports:
        panels = {k: rows for t in reports["signatures"].tables for k, rows in t.chart.items()}
        _replace(CHART, _chart.bars(panels))


def _summarise(reports: dict[str, Report]) -> None:
    rows = [row for r in reports.values() for t in r.tables for row in t.rows if row.target]
    print(f"{sum(bool(row.met) for row in rows)} of {len(rows)} targets met")
    for row in rows:
        if not row.met:
            work, ours, reference, _, ratio, goal, _ = row.cells()
            beside = f" beside {reference}" if reference else ""
            print(f"  missed: {work}{beside}: {ratio or ours}, target {goal}".replace("`", ""))


def main() -> int:
    known = _suites.discover()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"of {', '.join(known)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="take few samples, for rough figures")
    mode.add_argument("--write", action="store_true", help="update docs/performance.md")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="filter",
        help="time only these signatures: each a name, torch or numpy, or as in rmsnorm:torch",
    )
    parser.add_argument(
        "--earlier",
        type=Path,
        metavar="folder",
        help="where an earlier release is installed, for `builds` to compare a cold build with",
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(known):
        parser.error(f"no suite is named {', '.join(sorted(unknown))}; there are {known}")
    if options.only and options.write:
        parser.error("--write needs every signature, so it cannot go with --only")
    if options.earlier and not (options.earlier / "dlcall").is_dir():
        parser.error(f"{options.earlier} has no dlcall in it")
    try:
        _signatures.select(options.only)
    except ValueError as error:
        parser.error(str(error))

    env = {
        "DLCALL_BENCH_QUICK": "1" if options.quick else "0",
        "DLCALL_BENCH_ONLY": " ".join(options.only),
        "DLCALL_BENCH_EARLIER": str(options.earlier.resolve()) if options.earlier else "",
    }
    reports, failed = {}, []
    for name in options.suites or (["signatures"] if options.only else known):
        try:
            reports[name] = in_new_process(_suites.run, name, env=env)
        except Unavailable as reason:
            print(f"== {name} was not run: {reason} ==\n", flush=True)
        except subprocess.CalledProcessError:
            failed.append(name)
        else:
            print(_page.as_text(reports[name]), flush=True)
    _summarise(reports)
    if options.write:
        _write(known, reports)
    if failed:
        print(f"failed to run: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
