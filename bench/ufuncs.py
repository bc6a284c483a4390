"""As a NumPy ufunc."""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np

import dlcall

from ._native import NATIVE
from ._results import Row, Table, within
from ._timing import Case, require, time_cases

ORDER = 48
TUNED = ["-march=native", "-funroll-loops"]

LOOP = "the same loop in C"
NUMBA = "Numba's `guvectorize`"
PORTABLE = "with dlcall's default flags"


def _normalise(x: Any, y: Any) -> None:
    total = 0.0
    for i in range(x.shape[0]):
        total += x[i] * x[i]
    scale = 1 / math.sqrt(total)
    for i in range(x.shape[0]):
        y[i] = x[i] * scale


def _rows(work: str, cases: dict[str, Case], peer: str, bound: float) -> list[Row]:
    ours, *others = (case.once().copy() for case in cases.values())
    require(all(np.allclose(ours, each, 1e-14, 0) for each in others), "all give one result")
    times = time_cases(cases, unroll=1, rounds=101)
    rows = [Row(work, times["dlcall"], peer, times[peer], within(bound))]
    return rows + [
        Row(PORTABLE, times[name], peer, times[peer]) for name in {PORTABLE} & set(times)
    ]


def measure() -> list[Table]:
    lib: Any = dlcall.compile(files=[NATIVE / "rows.c"], libraries=["m"])
    tuned = dlcall.compile(files=[NATIVE / "rows.c"], libraries=["m"], flags=TUNED)
    random = np.random.default_rng(0)
    rows = []
    x, y = random.normal(size=1_000_000), np.empty(1_000_000)
    for name, formula in ("logistic", "1 / (1 + exp(-x))"), ("affine", "2 * x + 1"):
        cases = {
            "dlcall": Case("f(x, out=y)", f=dlcall.ufunc(getattr(lib, name)), x=x, y=y),
            LOOP: Case("f(x, y=y)", f=getattr(lib, f"map_{name}"), x=x, y=y),
        }
        rows += _rows(f"`{formula}` of a million numbers", cases, LOOP, 1.2)
    theirs = numba.guvectorize(["f8[:], f8[:]"], "(d)->(d)", nopython=True)(_normalise)
    for d in 16, 256:
        transposed, y = random.normal(size=(d, 1000)).T, np.empty((1000, d))
        for layout, x, kernel in (
            ("contiguous", transposed.copy(), "normalise"),
            ("transposed", transposed, "normalise"),
            ("transposed, `DLC_STRIDES`", transposed, "normalise_strided"),
        ):
            ways = {
                "dlcall": dlcall.ufunc(getattr(tuned, kernel)),
                PORTABLE: dlcall.ufunc(getattr(lib, kernel)),
                NUMBA: theirs,
            }
            cases = {name: Case("f(x, out=y)", f=f, x=x, y=y) for name, f in ways.items()}
            rows += _rows(f"normalising 1,000 rows of {d}, {layout}", cases, NUMBA, 1)
    note = """The loop in C calls the same function directly, without inlining it. Numba compiles
    the same arithmetic for this CPU and unrolls it, so our kernel is built with `-march=native
    -funroll-loops`. It gets copies of transposed rows unless it has `DLC_STRIDES`."""
    return [Table(note, rows)]
