"""Finds the suites, and runs one."""

from __future__ import annotations

import ast
import importlib.metadata
import itertools
import os
import platform
import re
import subprocess
import sysconfig
from pathlib import Path

from ._native import CC
from ._results import Report

_PACKAGES = "dlcall numpy torch jax apache-tvm-ffi nanobind pybind11 cffi scipy numba"


def discover(folder: Path = Path(__file__).parent) -> list[str]:
    """The suites' names, in order. Their source is only parsed, as importing torch is slow."""
    places = {}
    for path in folder.glob("[!_]*.py"):
        body = ast.parse(path.read_bytes()).body
        if any(isinstance(node, ast.FunctionDef) and node.name == "measure" for node in body):
            places[path.stem] = 100
            for node in body:
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "ORDER":
                    places[path.stem] = ast.literal_eval(node.value)
    return sorted(places, key=lambda name: (places[name], name))


def _processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else "unnamed processor"


def _setting() -> str:
    """The machine, and the versions of the packages that are installed."""
    compiler = subprocess.check_output([*CC, "--version"], text=True).splitlines()[0]
    threading = " free-threaded" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    versions = [
        f"{name} {found.version}"
        for name in _PACKAGES.split()
        for found in itertools.islice(importlib.metadata.distributions(name=name), 1)
    ]
    return (
        f"{_processor()}, {len(os.sched_getaffinity(0))} cores, {platform.machine()} "
        f"{platform.system()}; {compiler}; "
        + ", ".join([f"Python {platform.python_version()}{threading}", *versions])
    )


def run(name: str) -> Report:
    module = importlib.import_module(f"bench.{name}")
    tables = module.measure()
    return Report((module.__doc__ or name).splitlines()[0].rstrip("."), tables, _setting())
