"""Whatever changes the code that a build would give must cause a build, and nothing else may."""

import os
import shutil
import time
from pathlib import Path

import pytest
from building_support import archive, define, python, returning, wrapper, write

import dlcall
from dlcall._build import cpu, installation, request, watch

QUOTED = returning("VALUE", '#include "value.h"')
ANGLED = returning("VALUE", "#include <value.h>")
LINKED = returning("helper()", "int helper(void);")


def value(source=None, **options):
    return dlcall.compile(source, **options).f()


def test_an_edit_to_an_indirect_header_is_seen_within_one_process():
    write("outer.h", '#include "deep/value.h"\n')
    source = returning("VALUE", '#include "outer.h"')
    define("deep/value.h", 1)
    first = dlcall.compile(source)
    define("deep/value.h", 2)
    assert (value(source), first.f()) == (2, 1)


@pytest.mark.parametrize("padding", [0, 300_000], ids=["small", "large"])
def test_an_edit_that_keeps_size_and_date_is_seen(padding, monkeypatch):
    monkeypatch.setattr(watch, "_RECENT_NS", 0)  # as if the header were old
    header = write("value.h", "#define VALUE 1\n" + " " * padding)
    before = header.stat()
    assert value(QUOTED) == 1
    write(header, "#define VALUE 2\n" + " " * padding)
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value(QUOTED) == 2


def test_new_timestamps_and_an_undone_edit_run_no_compiler(commands):
    write("k.c", QUOTED)
    for number in (1, 2):
        define("value.h", number)
        assert value(files=["k.c"]) == number
    commands.clear()
    define("value.h", 1)
    os.unlink("k.c")
    os.utime(write("k.c", QUOTED), (time.time() + 1000,) * 2)
    assert value(files=["k.c"]) == 1
    assert commands == []


def test_an_edit_to_a_source_file_is_seen():
    for number in (1, 2):
        assert value(files=[write("k.c", returning(number))]) == number


@pytest.mark.parametrize(
    ("source", "shadow"),
    [
        (ANGLED, "first/value.h"),
        (ANGLED, "missing/value.h"),
        (QUOTED, "value.h"),
        (returning("VALUE", "#define NAME <value.h>\n#include NAME"), "first/value.h"),
        (returning("VALUE", '#define NAME "value.h"\n#include NAME'), "value.h"),
        (returning("VALUE", "#include <outer.h>"), "third/value.h"),
        (returning("VALUE", "#include <sub/value.h>"), "first/sub/value.h"),
    ],
    ids=[
        "earlier",
        "new-directory",
        "quoted",
        "macro",
        "quoted-macro",
        "beside-includer",
        "nested",
    ],
)
def test_a_new_header_that_shadows_another_is_seen(source, shadow):
    os.mkdir("first")
    define("second/value.h", 1)
    define("second/sub/value.h", 1)
    write("third/outer.h", '#include "value.h"\n')
    options = {"include_dirs": ["missing", "first", "second", "third"]}
    assert value(source, **options) == 1
    define(shadow, 2)
    assert value(source, **options) == 2
    os.unlink(shadow)
    assert value(source, **options) == 1


@pytest.mark.parametrize("flags", [["-include", "value.h"], ["-imacrosvalue.h"]])
def test_a_new_header_that_shadows_a_forced_one_is_seen(flags):
    for number, path in enumerate(("later/value.h", "value.h")):
        define(path, number)
        assert value(returning("VALUE"), flags=flags, include_dirs=["later"]) == number


def test_a_header_that_shadows_a_system_header_is_seen():
    os.mkdir("mine")
    source = returning("EXIT_FAILURE", "#include <stdlib.h>")
    assert value(source, include_dirs=["mine"]) == 1
    write("mine/stdlib.h", "#define EXIT_FAILURE 7\n")
    assert value(source, include_dirs=["mine"]) == 7


def test_a_header_that_is_only_tested_for_is_seen():
    source = returning(
        "VALUE", '#if __has_include("on.h")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif'
    )
    assert value(source) == 1
    write("on.h", "")
    assert value(source) == 2


def test_a_header_that_only_the_real_compile_reads_is_seen():
    write("outer.h", '#include "value.h"\n')
    source = returning("VALUE", '#ifndef DLC_SCANNING\n#include "outer.h"\n#endif')
    for number in (1, 2):
        define("value.h", number)
        assert value(source) == number


def test_a_system_directory_that_is_a_link_may_be_pointed_elsewhere():
    link = Path("the-current-version").absolute()
    for number in (1, 2):
        define(f"{number}/value.h", number)
        link.unlink(missing_ok=True)
        link.symlink_to(str(number))
        assert value(ANGLED, flags=["-isystem", str(link)]) == number


@pytest.mark.parametrize(
    "options",
    [
        {"source": QUOTED},
        {"source": ANGLED, "include_dirs": ["."]},
        {"source": ANGLED, "flags": ["-I."]},
        {"source": returning("VALUE"), "flags": ["-include", "value.h"]},
        {"files": ["k.c"]},
    ],
    ids=["quoted", "include_dirs", "flag", "forced", "file"],
)
def test_relative_paths_follow_the_working_directory(options, tmp_path, monkeypatch):
    for number in (1, 2):
        write(tmp_path / str(number) / "k.c", QUOTED)
        monkeypatch.chdir(define(tmp_path / str(number) / "value.h", number).parent)
        assert value(**options) == number


@pytest.mark.parametrize("variable", ["CPATH", "C_INCLUDE_PATH"])
def test_include_variables_are_seen(variable, monkeypatch):
    for number in (1, 2):
        monkeypatch.setenv(variable, str(define(f"{number}/value.h", number).parent))
        assert value(ANGLED) == number


@pytest.mark.parametrize("variable", ["CFLAGS", "CPPFLAGS"])
def test_flag_variables_are_seen(variable, monkeypatch):
    for number in (1, 2):
        monkeypatch.setenv(variable, f"'-DVALUE=0 + {number}' -g")
        assert value(returning("VALUE")) == number


def test_flags_and_response_files_are_seen():
    assert [value(returning("VALUE"), flags=[f"-DVALUE={n}"]) for n in (1, 2)] == [1, 2]
    for number in (3, 4):
        write("flags.rsp", f"-DVALUE={number}")
        assert value(returning("VALUE"), flags=["@flags.rsp"]) == number


@pytest.mark.parametrize("flag", ["@outer.rsp", "-Wp,@inner.rsp"])
def test_a_response_file_that_is_named_indirectly_is_seen(flag):
    write("outer.rsp", "'@inner.rsp'")
    for number in (1, 2):
        write("inner.rsp", f"-DVALUE={number}")
        assert value(returning("VALUE"), flags=[flag]) == number


@pytest.mark.parametrize(
    ("assembly", "options"),
    [
        (r'".incbin \"data/byte\""', {}),
        ('EMBED("data/" "byte")', {}),
        ('EMBED("byte")', {"include_dirs": ["data"]}),
        ('EMBED("byte")', {"flags": ["-Wa,-I,data"]}),
        (r'".include \"byte.s\""', {}),
    ],
    ids=["literal", "macro", "include_dirs", "assembler-flag", "include"],
)
def test_a_file_that_the_assembler_reads_is_seen(assembly, options):
    write("byte.s", '.incbin "data/byte"\n')
    embedding = rf"""
    #define EMBED(path) ".incbin \"" path "\""
    __asm__(".pushsection .rodata\nblob: " {assembly} "\n.popsection");
    extern const char blob[] __attribute__((visibility("hidden")));
    """
    for number in (1, 2):
        write("data/byte", bytes([number]))
        assert value(returning("blob[0]", embedding), **options) == number


def test_other_declarations_are_seen():
    source = "int f(int x) { return x; }"
    for number in (1, 2):
        assert value(source, declare=f"int f(int x DLC_DEFAULT({number}));") == number


def test_another_or_a_changed_compiler_is_seen(monkeypatch):
    for name, number in (("a", 1), ("b", 2), ("b", 3)):
        monkeypatch.setenv("CC", wrapper(name, flags=f"-DVALUE={number}"))
        assert value(returning("VALUE")) == number


def test_another_compiler_on_the_path_is_seen(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    for number in (1, 2):
        compiler = wrapper(f"{number}/cc", flags=f"-DVALUE={number}")
        monkeypatch.setenv("PATH", os.path.dirname(compiler), prepend=":")
        assert value(returning("VALUE")) == number


@pytest.mark.parametrize(("flags", "rebuilt"), [(["-march=native"], True), ([], False)])
def test_another_cpu_matters_only_to_a_native_build(flags, rebuilt, commands, monkeypatch):
    assert value(returning(1), flags=flags) == 1
    other = {**cpu._first_processor(), "flags": "sse2", "Features": "fp"}
    monkeypatch.setattr(cpu, "_first_processor", lambda: other)
    commands.clear()
    assert value(returning(1), flags=flags) == 1
    assert bool(commands) == rebuilt


def test_a_new_version_of_dlcall_rebuilds(commands, monkeypatch):
    value(returning(1))
    commands.clear()
    monkeypatch.setattr(request, "__version__", "99.0")
    assert value(returning(1)) == 1
    assert commands


def test_an_edit_to_dlcall_itself_rebuilds_and_a_new_timestamp_does_not(commands, monkeypatch):
    monkeypatch.setattr(watch, "_RECENT_NS", 0)
    generator = write("generator.py", "1")
    monkeypatch.setattr(watch, "dlcall_files", lambda: [str(generator)])
    value(returning(1))
    for content, rebuilt in (("1", False), ("2", True)):
        commands.clear()
        write(generator, content)
        value(returning(1))
        assert bool(commands) == rebuilt


def test_the_cache_covers_every_part_of_the_generator_wherever_it_is():
    package = shutil.copytree(Path(dlcall.__file__).parent, Path("site/dlcall").resolve())
    moved = (package / "_generate/launches.py").rename(package / "_elsewhere.py")
    write(package / "_generate/launches.py", "from .._elsewhere import SUPPORT")
    code = """
        import sys, dlcall
        from dlcall._build import cache, request
        given = (sys.argv[1], (), "int f(void);", "c++", (), (), (), ())
        dlcall.compile(given[0], declare=given[2], language=given[3])
        key = request.Request(*given).key()
        for path in sys.argv[2:]:
            assert cache.find(key)
            with open(path, "ab") as file:
                size = file.tell()
                file.write(b"\\n")
                file.flush()
                assert not cache.find(key), path
                file.truncate(size)
    """
    layers = ("_c", "_prototypes", "_generate")
    parts = [moved, *package.glob("_core*.so"), package / "_build/flags.py"]
    parts += [path for layer in layers for path in (package / layer).glob("*.py")]
    parts = [path for path in parts if path.stem not in ("includes", "kernel_file")]  # NVRTC's
    # Some parts run only for a template.
    source = """#include <dlcall.h>
        int f(void) { return 1; }
        template <class T DLC_ONE_OF(float)> DLC_EXPORT void g(T *x) {}"""
    python(code, source, *parts, env={"PYTHONPATH": str(package.parent)})


def test_a_new_dlcall_header_is_seen(monkeypatch):
    original = Path(installation.INCLUDE_DIR, "dlcall.h").read_text()
    monkeypatch.setattr(installation, "INCLUDE_DIR", os.path.abspath("include"))
    for number in (1, 2):
        write("include/dlcall.h", f"{original}#define VALUE {number}\n")
        assert value(returning("VALUE")) == number


@pytest.mark.parametrize(
    "options",
    [
        {"libraries": ["helper"], "library_dirs": ["lib"]},
        {"libraries": ["lib/libhelper.a"]},
        {"files": ["lib/libhelper.a"]},
        {"files": ["helper.o"]},
        {"flags": ["-Llib", "-lhelper"]},
    ],
    ids=["by-name", "by-path", "archive-file", "object-file", "flags"],
)
def test_a_changed_static_library_is_seen(options):
    for number in (1, 2):
        archive("lib/libhelper.a", number)
        assert value(LINKED, **options) == number


def test_a_new_library_that_shadows_another_is_seen():
    for directory, number in (("second", 1), ("first", 2)):
        archive(f"{directory}/libhelper.a", number)
        assert value(LINKED, libraries=["helper"], library_dirs=["first", "second"]) == number


def test_the_library_path_variable_is_seen(monkeypatch):
    for number in (1, 2):
        archive(f"{number}/libhelper.a", number)
        monkeypatch.setenv("LIBRARY_PATH", os.path.abspath(str(number)))
        assert value(LINKED, libraries=["helper"]) == number


def _edit_once_after(step, edit):
    return f'case " $* " in *" {step} "*) [ -e done ] || {{ touch done; {edit}; }};; esac'


@pytest.mark.parametrize("step", ["-E", "-c", "-shared"])
def test_a_header_edited_during_the_build_is_not_cached_as_built(step, monkeypatch):
    # The prototype changes too, so signatures from one version and code from the other would show.
    write("k.h", returning(1))
    write("new.h", returning(2).replace("(void)", "(int x DLC_DEFAULT(5))").replace("2;", "x;"))
    monkeypatch.setenv("CC", wrapper("cc", after=_edit_once_after(step, "cp new.h k.h")))
    assert [value('#include "k.h"') for _ in range(2)] == [5, 5]
    write("k.h", returning(1))
    assert value('#include "k.h"') == 1


def test_a_library_replaced_during_the_link_is_not_cached_as_built(monkeypatch):
    archive("old.a", 1)
    archive("new.a", 2)
    monkeypatch.setenv("CC", wrapper("cc", after=_edit_once_after("-shared", "cp new.a libold.a")))
    os.rename("old.a", "libold.a")
    assert value(LINKED, libraries=["old"], library_dirs=["."]) == 2


def test_a_header_that_never_stops_changing_is_an_error(monkeypatch, cache_dir):
    define("value.h", 1)
    monkeypatch.setenv("CC", wrapper("cc", after="echo >> value.h"))
    with pytest.raises(dlcall.CompileError, match=r"value\.h changed during each"):
        dlcall.compile(QUOTED)
    assert not cache_dir.exists()
