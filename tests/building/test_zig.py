"""With no compiler on the path, dlcall builds with the zig that the extra `cc` installs."""

import os
import re
import sys
from pathlib import Path

import pytest
import ziglang
from building_support import CC, HEADER, REPOSITORY, archive, cli, define, returning, run, write

import dlcall

ZIG = str(Path(ziglang.__file__).with_name("zig"))
PATH = os.environ["PATH"]
LINKED = returning("helper()", "int helper(void);")


@pytest.fixture(autouse=True)
def only_zig(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PATH", "")
    for variable in ("CC", "CXX"):
        monkeypatch.delenv(variable, raising=False)
    kept = os.environ.get("DLCALL_TEST_CACHE_DIR") or tmp_path_factory.getbasetemp()
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", os.path.join(kept, "zig libraries"))


@pytest.fixture
def with_gcc(monkeypatch):
    """Calls a helper that needs the system's tools."""

    def call(helper, *arguments):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", PATH)
            return helper(*arguments)

    return call


def value(source=None, **options):
    return dlcall.compile(source, **options).f()


@pytest.mark.needs(package="torch")
def test_the_example_of_the_readme_runs(commands, capsys):
    example = re.search(
        r"^```python\n(.*?)^```$", (REPOSITORY / "README.md").read_text(), re.M | re.S
    )
    names = {}
    exec(example[1], names)
    assert "'w' has shape (4,)" in capsys.readouterr().out
    x = names["np"].array([[3, 4]], "f4")
    assert names["lib"].rmsnorm(x, x[0], eps=0)[0] * 12.5**0.5 == pytest.approx([9, 16])
    assert ZIG in {command[0] for command in commands}


def test_a_hit_starts_no_process_and_gcc_is_preferred_once_it_is_there(commands, monkeypatch):
    source = returning("IS_CLANG", "enum { IS_CLANG =\n#ifdef __clang__\n1 +\n#endif\n0 };")
    assert value(source) == 1
    commands.clear()
    libraries = Path(os.environ["ZIG_GLOBAL_CACHE_DIR"])
    moved = libraries.rename(libraries.with_name("moved"))
    try:
        assert (value(source), commands) == (1, [])
    finally:
        moved.rename(libraries)
    monkeypatch.setenv("PATH", PATH)
    value(source)
    assert commands[0][0] == "cc"


def test_the_defaults_are_those_of_any_other_compiler():
    """`zig cc` would build for this CPU alone, and turn assert off."""
    check = "#if defined NDEBUG || defined __SSE3__ || !defined __OPTIMIZE__\n#error\n#endif"
    assert value(returning(1, check)) == 1
    assert value(returning(2), flags=["-march=native", "-ffast-math", "-O0", "-g"]) == 2


def test_the_helpers_of_the_compiler_and_of_libc_are_linked():
    source = """#include <complex.h>
        #include <pthread.h>
        DLC_EXPORT double f(double x, int64_t n) {
            pthread_atfork(0, 0, 0);
            return creal(x * I * cexp(x * I)) + (double)(((__int128)n << 64) / (n + 1) >> 64);
        }"""
    assert dlcall.compile(HEADER + source).f(1, 1) == pytest.approx(-0.8414709848)


def test_edited_and_shadowed_headers_are_seen():
    source = returning("VALUE", '#include "value.h"')
    for number, path in enumerate(["later/value.h", "later/value.h", "value.h"]):
        define(path, number)
        assert value(source, include_dirs=["later"]) == number


@pytest.mark.parametrize(
    "options",
    [
        {"libraries": ["helper"], "library_dirs": ["my lib"]},
        {"files": ["my lib/libhelper.a"]},
        {"files": ["thin.a"]},
        {"libraries": ["script"], "library_dirs": ["."]},
    ],
    ids=["by-name", "by-path", "thin", "script"],
)
def test_a_changed_static_library_is_seen(options, with_gcc):
    write("libscript.so", f"INPUT({os.path.abspath('helper.o')})")
    for number in (1, 2):
        with_gcc(archive, "my lib/libhelper.a", number)
        if number == 1:
            with_gcc(run, "ar", "rcT", "thin.a", "helper.o")
        assert value(LINKED, **options) == number


def test_a_new_library_that_shadows_another_is_seen(with_gcc):
    for directory, number in (("second", 1), ("first", 2)):
        with_gcc(archive, f"{directory}/libhelper.a", number)
        assert value(LINKED, libraries=["helper"], library_dirs=["first", "second"]) == number


def test_a_shared_library_is_found_again_when_it_is_loaded(with_gcc):
    source = write("lib/helper.c", "int helper(void) { return 5; }")
    with_gcc(run, CC, "-shared", "-fPIC", source, "-o", "lib/libzighelper.so")
    assert value(LINKED, libraries=["zighelper"], library_dirs=["lib"]) == 5


def test_the_libraries_of_the_system_are_linked_and_read_from_their_headers():
    source = returning('crc32(0, (const Bytef *)"hello", 5)', "#include <zlib.h>")
    assert value(source, libraries=["z"]) == 907060870
    zlib = dlcall.load("libz.so.1", header="zlib.h")
    assert (zlib.Z_BEST_COMPRESSION, zlib.compressBound(0)) == (9, 13)
    assert dlcall.load("libm.so.6", header="math.h").hypot(3, 4) == 5


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (returning("oops"), {}, r"<source>:3:\d+: error: .*'oops'"),
        (LINKED, {}, r"linking failed:\n(?s:.*)undefined symbol: helper"),
        (returning(1), {"libraries": ["libz"]}, "(?s)linking failed:.*write 'z', not 'libz'"),
        (returning(1), {"flags": ["-fopenmp"]}, "no run-time library for -fopenmp; install gcc"),
        (returning(1), {"flags": ["--target=aarch64-linux-gnu"]}, "whose target goes in CC"),
    ],
    ids=["source", "symbol", "library", "openmp", "target"],
)
def test_an_error_names_its_cause(source, options, message):
    with pytest.raises(dlcall.CompileError, match=message) as raised:
        dlcall.compile(source, **options)
    assert "--eh-frame-hdr" not in str(raised.value)


def test_cc_may_name_zig_with_flags_of_its_own(monkeypatch):
    monkeypatch.setenv("CC", f"'{sys.executable}' -m ziglang cc -DVALUE=4")
    assert value(returning("VALUE")) == 4


def test_cc_finds_the_packaged_zig_by_its_usual_name(monkeypatch):
    monkeypatch.setenv("CC", "zig cc -DVALUE=5")
    assert value(returning("VALUE")) == 5


def test_the_error_for_want_of_a_home_names_the_variable_to_set(monkeypatch):
    monkeypatch.setenv("CC", "zig cc -DHOMELESS")
    for variable in ("HOME", "XDG_CACHE_HOME", "ZIG_GLOBAL_CACHE_DIR"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(dlcall.CompileError, match="set ZIG_GLOBAL_CACHE_DIR"):
        value(returning(1))


def test_a_library_for_tvm_ffi_exports_nothing_of_the_runtime(with_gcc):
    cli("build", write("k.c", returning(6)), "--tvm-ffi")
    exported = with_gcc(run, "nm", "-D", "--defined-only", "k.so").stdout
    assert "__tvm_ffi_f" in exported and " dlc_" not in exported
    assert dlcall.load("./k.so").f() == 6
