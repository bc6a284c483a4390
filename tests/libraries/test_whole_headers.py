"""Real headers load unedited, and nearly all that their libraries export can be called."""

import re
import subprocess
from pathlib import Path

import pytest

import dlcall
from dlcall import _cli

pytestmark = pytest.mark.needs(package="system_headers")

GSL = sorted(f"gsl/{path.name}" for path in Path("/usr/include/gsl").glob("*.h"))
LIBRARIES = {
    "GSL": ("libgsl.so.27", GSL, 5000),
    "FFTW": ("libfftw3.so.3", ["fftw3.h"], 60),
    "LAPACKE": ("liblapacke.so.3", ["lapacke.h"], 2000),
    "CBLAS": ("libblas.so.3", ["cblas.h"], 140),
    "zstd": ("libzstd.so.1", ["zstd.h"], 60),
    "lz4": ("liblz4.so.1", ["lz4.h"], 35),
    "zlib": ("libz.so.1", ["zlib.h"], 80),
    "SQLite": ("libsqlite3.so.0", ["sqlite3.h"], 250),
    "libsodium": ("libsodium.so.23", ["sodium.h"], 600),
    "libpng": ("libpng16.so.16", ["png.h"], 230),
    "stb_image": ("libstb.so.0", ["stb/stb_image.h"], 40),
}


def exported_functions(library, headers, folder):
    """Those that are not variadic, as gcc and nm list them and not as dlcall does."""
    source = "".join(f"#include <{name}>\n" for name in headers)
    command = ["gcc", "-fsyntax-only", "-aux-info", folder / "listed", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True, capture_output=True)
    lines = [line for line in (folder / "listed").read_text().split("\n") if "...);" not in line]
    declared = {found[1] for line in lines if (found := re.search(r"(\w+) \((?!\*)", line))}
    path = subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()
    listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
    return declared & set(re.findall(r" [TWi] (\w+)", listing))


@pytest.mark.parametrize("name", LIBRARIES)
def test_nearly_every_function_binds(name, tmp_path):
    library, headers, at_least = LIBRARIES[name]
    functions = exported_functions(library, headers, tmp_path)
    assert len(functions) >= at_least
    lib = dlcall.load(library, header=headers)
    unbound = sorted(f for f in functions if not isinstance(getattr(lib, f, 0), dlcall.Function))
    print(f"{name}: {len(functions) - len(unbound)} of {len(functions)} bind")
    assert len(unbound) <= 0.03 * len(functions), unbound
    for each in dir(lib):
        getattr(lib, each)


@pytest.mark.parametrize("name", ["FFTW", "zlib", "SQLite", "libsodium", "libpng"])
def test_what_dlcall_declare_prints_gives_the_same_library(name, tmp_path):
    def described(library):
        values = {name: getattr(library, name) for name in dir(library) if name != "__file__"}
        return {
            name: [(each["symbol"], each["parameters"]) for each in value._overloads]
            if isinstance(value, dlcall.Function)
            else value
            for name, value in values.items()
            if isinstance(value, dlcall.Function | int | float | str)
        }

    library, headers, _ = LIBRARIES[name]
    output = tmp_path / "printed.h"
    assert _cli.main(["declare", *headers, "--library", library, "-o", str(output)]) == 0
    direct = dlcall.load(library, header=headers)
    assert described(dlcall.load(library, output.read_text())) == described(direct)
