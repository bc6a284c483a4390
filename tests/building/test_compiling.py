"""dlcall.compile: its arguments, its defaults and its errors."""

import ctypes
import inspect
import os
import pydoc
from pathlib import Path

import numpy as np
import pytest
from building_support import HEADER, SCALE, define, plain_library, python, returning, wrapper, write

import dlcall


def test_importing_dlcall_imports_almost_nothing():
    code = """
        import sys
        before = set(sys.modules)
        import dlcall
        print(*sorted(set(sys.modules) - before - {"__future__", "atexit"}))
    """
    assert python(code) == "dlcall dlcall._core dlcall._dispatch dlcall._errors dlcall._library"


def test_the_public_names_are_those_in_all():
    assert {name for name in vars(dlcall) if not name.startswith("_")} == set(dlcall.__all__)


def test_a_library_has_its_functions_and_its_file():
    library = dlcall.compile(SCALE + "int helper(void) { return 1; }")
    assert isinstance(library, dlcall.Library)
    assert dir(library) == ["__file__", "scale"]
    assert "scale" in repr(library)
    assert library.scale(np.arange(3, dtype="f4")).tolist() == [0, 2, 4]
    assert dlcall.load(library.__file__).scale(np.ones(1, "f4"), by=3).tolist() == [3]
    with pytest.raises(AttributeError, match="helper"):
        library.helper()
    with pytest.raises(TypeError, match=r"dlcall\.compile"):
        dlcall.Library()


def test_help_shows_the_signature_the_comment_and_the_shapes():
    scale = dlcall.compile(SCALE).scale
    assert str(inspect.signature(scale)) == "(x, by=2.0, *, y=None)"
    shown = pydoc.plain(pydoc.render_doc(scale))
    for part in ("scale(x, by=2.0, *, y=None)", "Multiplies by a factor.", "x: float32[n]"):
        assert part in shown
    assert "returns y: float32[n]" in shown


def test_help_shows_every_overload_and_marks_batch_axes():
    template = "DLC_EXPORT_AS(g) void g_{0}(DLC_BATCH int n, {0} x[n][3]) {{}}\n"
    g = dlcall.compile(HEADER + template.format("float") + template.format("double")).g
    assert "x: float32[*n, 3], written" in g.__doc__
    assert "x: float64[*n, 3], written" in g.__doc__


def test_a_callback_has_a_variadic_signature():
    assert str(inspect.signature(dlcall.callback(len))) == "(*args)"


def test_files_and_source_make_one_library():
    write("common.h", HEADER + "/** From the header. */\nDLC_EXPORT int one(void);\n")
    write("a/k.c", '#include "../common.h"\nint one(void) { return 1; }\n')
    write("b/k.c", '#include "../common.h"\nDLC_EXPORT int two(void) { return one() + 1; }\n')
    source = returning("one() + 2", '#include "common.h"')
    library = dlcall.compile(source, files=["b/k.c", Path("a/k.c")])
    assert (library.one(), library.two(), library.f()) == (1, 2, 3)
    assert "From the header." in library.one.__doc__


def test_a_shared_library_is_found_again_when_loading(tmp_path):
    plain_library("lib,dir/libforty.so", "int forty(void) { return 40; }")
    source = returning("forty() + 2", "int forty(void);")
    path = dlcall.compile(source, libraries=["forty"], library_dirs=["lib,dir"]).__file__
    code = "import sys, dlcall; print(dlcall.load(sys.argv[1]).f())"
    assert python(code, path, cwd=tmp_path) == "42"


@pytest.mark.parametrize(
    ("argument", "path", "flags"),
    [
        ("files", "libhere.so", []),
        ("files", "d/libunnamed.so", []),
        ("libraries", "d/libnamed.so", ["-Wl,-soname,libnamed.so"]),
    ],
)
def test_a_shared_library_given_by_path_is_found_from_anywhere(tmp_path, argument, path, flags):
    plain_library(path, "int forty(void) { return 40; }", *flags)
    library = dlcall.compile(returning("forty()", "int forty(void);"), **{argument: [path]})
    code = "import sys, dlcall; print(dlcall.load(sys.argv[1]).f())"
    assert (library.f(), python(code, library.__file__, cwd=tmp_path)) == (40, "40")


def test_a_build_never_runs_another_shared_library_of_the_same_name():
    def link(directory):
        source = returning("twin()", "int twin(void);")
        return dlcall.compile(source, libraries=["twin"], library_dirs=[directory])

    plain_library("d1/libtwin.so", "int twin(void) { return 1; }")
    plain_library("d2/libtwin.so", "int twin(void) { return 2; }")
    plain_library("d3/libtwin.so", "int twin(void) { return 3; }", "-Wl,-soname,libtwin.so.3")
    os.symlink("libtwin.so", "d3/libtwin.so.3")
    assert link("d1").f() == 1
    for _ in ("built", "cached"):
        with pytest.raises(dlcall.LoadError, match=r"d2/libtwin\.so: .* loaded .*d1/libtwin\.so"):
            link("d2")
    assert (link("d3").f(), link("d1").f()) == (3, 1)
    os.replace("d2/libtwin.so", "d1/libtwin.so")
    with pytest.raises(dlcall.LoadError, match="an earlier version"):
        link("d1")


def test_a_file_name_given_as_source_is_explained():
    for name in ["k.c", str(write("my kernels.cpp", ""))]:
        with pytest.raises(dlcall.CompileError, match=rf"files=\['{name}'\]"):
            dlcall.compile(name)
    assert dlcall.compile(returning(1) + "// from k.c").f() == 1


def test_code_is_optimised_and_linked_with_libm():
    source = (
        HEADER
        + "#include <math.h>\nDLC_EXPORT double f(double x) { return erf(x) + __OPTIMIZE__; }"
    )
    assert dlcall.compile(source).f(0) == 1


def test_multiply_and_add_round_separately_on_any_cpu():
    source = HEADER + "DLC_EXPORT double f(double a, double b, double c) { return a * b + c; }"
    a, b = 1 + 2**-30, 1 - 2**-30
    assert dlcall.compile(source, flags=["-march=native"]).f(a, b, -1) == 0


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-funsafe-math-optimizations"])
def test_fast_math_stays_inside_its_library(flag):
    code = """
        import sys, dlcall
        dlcall.compile(sys.argv[1], flags=[sys.argv[2]])
        print(sys.float_info.min / 2 > 0)
    """
    assert python(code, returning(1), flag) == "True"


def test_a_library_calls_its_own_definitions():
    rival = plain_library("librival.so", "int shared_name(void) { return -1; }")
    ctypes.CDLL(str(rival), ctypes.RTLD_GLOBAL)
    own = (
        '__attribute__((visibility("default"), noinline, weak)) int shared_name(void) { return 1; }'
    )
    source = returning("shared_name()", own) + "DLC_EXPORT int step(int x) { return x + 1; }"
    library = dlcall.compile(source)
    assert (library.f(), library.step(1)) == (1, 2)


def test_openmp_runs_threads():
    source = """
        #include <dlcall.h>
        #include <omp.h>
        DLC_EXPORT void who(int n, int32_t ids[n]) {
            #pragma omp parallel num_threads(n)
            ids[omp_get_thread_num()] = omp_get_num_threads();
        }
    """
    code = """
        import array, sys, dlcall
        ids = array.array("i", [0] * 3)
        dlcall.compile(sys.argv[1], flags=["-fopenmp"]).who(ids)
        print(*ids)
    """
    assert python(code, source) == "3 3 3"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            HEADER + "\nDLC_EXPORT int f(void) {\n  return nope;\n}",
            r"(?s)<source>:4:\d+: .*return nope;",
        ),
        (HEADER + "DLC_EXPORT int f(void) {\n  return 1;\n", r"<source>:[23]:"),
        (HEADER + "DLC_EXPORT int f(unknown_t x) { return 1; }", r"<source>:2:.*unknown_t"),
        ("\n#include <nowhere.h>", r"<source>:2:.*nowhere\.h"),
        ("this is not C", r"<source>:1:"),
        ("DLC_EXPORT int f(void) { return 1; }", r"needs #include <dlcall\.h>"),
        (returning("undeclared(2.0)"), r"<source>:3:.*undeclared"),
        (returning("absent()", "int absent(void);"), r"undefined .*absent"),
        (HEADER + "DLC_EXPORT int absent(void);", r"absent"),
    ],
    ids=["body", "brace", "type", "header", "prose", "no-header", "implicit", "link", "no-body"],
)
def test_a_build_error_names_the_place_and_leaves_nothing(source, message, cache_dir):
    with pytest.raises(dlcall.CompileError, match=message) as caught:
        dlcall.compile(source)
    assert "<stdin>" not in str(caught.value)
    assert not cache_dir.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_errors_in_files_and_headers_give_their_own_names_and_lines(encoding):
    write("src/bad.h", "\n\nint x = unknown;\n")
    write("src/k.c", returning("nope", '#include "bad.h"').encode(encoding))
    with pytest.raises(dlcall.CompileError, match=r"(?s)src/bad\.h:3:.*src/k\.c:3:") as caught:
        dlcall.compile(files=["src/k.c"])
    assert "<stdin>" not in str(caught.value)


def test_a_prototype_that_cannot_be_bound_gives_its_line():
    source = HEADER + "\nDLC_EXPORT int f(float ***rows) { return !rows; }"
    with pytest.raises(dlcall.DeclarationError, match=r"<source>:3.*rows"):
        dlcall.compile(source)


def test_a_source_without_exports_says_what_to_add():
    with pytest.raises(dlcall.DeclarationError, match="DLC_EXPORT"):
        dlcall.compile("int f(void) { return 1; }")


def test_warnings_show_only_when_verbose_and_also_from_the_cache(capfd):
    source = returning(1, "#warning mind the gap")
    dlcall.compile(source)
    assert capfd.readouterr() == ("", "")
    for text, said in ((source, "found in the cache"), (source + "\n", " -shared ")):
        dlcall.compile(text, verbose=True)
        shown = capfd.readouterr().err
        assert "<source>:2:" in shown
        assert "mind the gap" in shown
        assert said in shown


def test_strict_warning_flags_find_nothing_in_generated_code():
    flags = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-lm", "-Wl,-O1"]
    assert dlcall.compile(SCALE, flags=flags).scale(np.ones(1, "f4")).tolist() == [2]


@pytest.mark.parametrize(("language", "advice"), [("c", "install gcc"), ("c++", r"install g\+\+")])
def test_a_missing_compiler_says_what_to_install(language, advice, no_compiler):
    with pytest.raises(dlcall.CompileError, match=rf"{advice}.*pip install .dlcall\[cc]"):
        dlcall.compile(returning(1), language=language)


def test_a_wrong_compiler_variable_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc -O1")
    with pytest.raises(dlcall.CompileError, match="CC names 'no-such-cc'"):
        dlcall.compile(returning(1))


@pytest.mark.parametrize(
    ("script", "message"), [("kill -9 $$", "signal 9"), ("exit 3", "status 3")]
)
def test_a_compiler_that_dies_in_silence_is_reported(script, message, monkeypatch):
    monkeypatch.setenv("CC", wrapper("cc", before=script))
    with pytest.raises(dlcall.CompileError, match=message):
        dlcall.compile(returning(1))


def test_the_compiler_variable_may_hold_a_launcher_and_flags(monkeypatch):
    monkeypatch.setenv("CC", f"env '{wrapper('my cc')}' -DVALUE=9")
    assert dlcall.compile(returning("VALUE")).f() == 9


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "nothing to compile"),
        ({"source": Path("k.c")}, TypeError, r"files=\["),
        ({"source": "", "flags": "-O2"}, TypeError, "'flags' must be a list"),
        ({"files": "k.c"}, TypeError, "'files' must be a list"),
        ({"source": "", "include_dirs": [3]}, TypeError, "'include_dirs'"),
        ({"source": "", "flags": ["a\0b"]}, ValueError, "NUL"),
        ({"source": "\n\0"}, ValueError, "NUL in line 2"),
        ({"source": "\n\ud800"}, ValueError, "surrogate in line 2"),
        ({"source": "", "declare": b"int f();"}, TypeError, "'declare' must be a str"),
        ({"source": "", "language": "rust"}, ValueError, "'language'"),
        ({"files": ["absent.c"]}, dlcall.CompileError, r"absent\.c: no such file"),
        ({"files": ["."]}, dlcall.CompileError, "not a regular file"),
        ({"source": SCALE, "flags": ["-fno-such"]}, dlcall.CompileError, "-fno-such"),
        ({"source": SCALE, "libraries": ["absent"]}, dlcall.CompileError, "-labsent"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        dlcall.compile(**arguments)


TIDY = """#include <dlcall.h>
#include "value.h"
#define KERNEL(name, type) \\
    DLC_EXPORT type name(type x) { return x + VALUE; }
KERNEL(made, int)
/** Größe,
 *  in two lines. */
DLC_EXPORT int
split(int a, // première
      int b DLC_DEFAULT(2)) { return a * b + __LINE__; }
"""


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-be"),
        lambda text: text.encode("latin-1"),
        lambda text: text.rstrip().encode(),
        lambda text: text.encode() + b"\x1a",
        lambda text: text.encode() + b"// a last comment \\",
    ],
    ids=["crlf", "cr", "bom", "utf-16", "utf-16-be", "latin-1", "no-newline", "ctrl-z", "splice"],
)
def test_a_file_gives_the_same_however_it_was_saved(save):
    define("src/value.h", 1)
    library = dlcall.compile(files=[write("src/k.c", save(TIDY))])
    assert (library.made(1), library.split(3)) == (2, 16)
    assert "in two lines." in library.split.__doc__


def test_source_and_declarations_may_keep_their_bom_and_line_ends():
    define("value.h", 1)
    library = dlcall.compile("\ufeff" + TIDY.replace("\n", "\r\n"))
    assert library.split(3) == 16
    assert "Größe,\n" in library.split.__doc__
    declare = "\ufeff// größe\rint abs(\r\nint x);\x1a"
    assert dlcall.load("libc.so.6", declare=declare).abs(-3) == 3


def test_utf16_without_a_mark_is_explained():
    with pytest.raises(dlcall.CompileError, match="save it as UTF-8"):
        dlcall.compile(files=[write("k.c", SCALE.encode("utf-16-le"))])


def test_a_build_works_without_standard_streams_or_a_utf8_locale():
    code = """
        import os, sys, dlcall
        sys.stdin = sys.stderr = None
        os.close(0)
        print(ascii(dlcall.compile(files=[b"\\xc3\\xa9.c"]).split.__doc__))
    """
    define("value.h", 1)
    write(os.fsdecode(b"\xc3\xa9.c"), TIDY)
    environment = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert ascii("Größe")[1:-1] in python(code, env=environment)


@pytest.mark.parametrize(
    ("definition", "spelling"),
    [("struct state {{ {} n; }};", "struct state"), ("typedef struct {{ {} n; }} state;", "state")],
)
def test_different_structs_of_one_name_are_not_one_handle_type(definition, spelling):
    def unit(name, member):
        reader = f"DLC_EXPORT int {name}({spelling} *s) {{ return (int)s->n; }}"
        return write(f"{name}.c", HEADER + definition.format(member) + reader)

    assert dlcall.compile(files=[unit("a", "int"), unit("b", "int")]).b.__name__ == "b"
    with pytest.raises(dlcall.DeclarationError, match=r"b\(\): 'state' has other members .*a\.c"):
        dlcall.compile(files=[unit("a", "int"), unit("b", "double")])


@pytest.mark.parametrize(
    "start", ["threading.Thread(target=late).start()", "atexit.register(work)"]
)
def test_files_build_after_the_main_thread_has_ended(start):
    write("a.c", returning("g()", "int g(void);"))
    write("b.c", "int g(void) { return 5; }")
    code = f"""
        import atexit, threading, dlcall
        def work():
            print(dlcall.compile(files=["a.c", "b.c"]).f())
        def late():
            threading.main_thread().join()
            work()
        {start}
    """
    assert python(code) == "5"


def test_files_build_where_python_starts_no_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr("threading.Thread.start", refuse)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(4))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    files = [write("a.c", returning("g()", "int g(void);")), write("b.c", "int g() { return 5; }")]
    assert dlcall.compile(files=files).f() == 5
