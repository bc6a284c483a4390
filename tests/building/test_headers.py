"""`header=`, on a library that has a little of everything."""

import contextlib
import ctypes
import gc
import inspect
import io
import os
import pickle
import shutil
import symtable
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from building_support import plain_library, python, write

import dlcall
from dlcall import CompileError, DeclarationError, LoadError, _cli
from dlcall._build import cpu

HEADER = Path(__file__).with_name("shapes_library.h")
CONSTANTS = {
    "SH_VERSION": "1.2",
    "SH_LEVEL": 18,
    "SH_ALL": 2**64 - 1,
    "SH_SMALLEST": -(2**31),
    "SH_THIRD": float(np.float32(1 / 3)),
    "SH_LETTER": 97,
    "SH_POINT_SIZE": 16,
    "SH_TRANSIENT": 2**64 - 1,
    "SH_NOTHING": 0,
    "SH_RED": -1,
    "SH_BLUE": 2,
    "None_": 7,
    "sh_limit": 9,
}


def line_of(text):
    lines = HEADER.read_text().split("\n")
    return f"{HEADER}:{next(i for i, line in enumerate(lines, 1) if text in line)}"


def command(*words):
    output = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(output):
        assert _cli.main(list(map(str, words))) == 0
    return output.buffer.getvalue().decode()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    source = HEADER.with_suffix(".c").read_text()
    return plain_library(tmp_path_factory.mktemp("sh") / "libsh.so", source, f"-I{HEADER.parent}")


@pytest.fixture
def load(path, monkeypatch):
    monkeypatch.setenv("DLCALL_CACHE_DIR", str(path.parent / "cache"))
    return lambda declare=None, **options: dlcall.load(path, declare, header=HEADER, **options)


@pytest.fixture(scope="module")
def printed(path):
    return command("declare", HEADER, "--library", path)


@pytest.fixture(params=["header", "printed"])
def lib(request, load, path, printed, monkeypatch):
    """What `dlcall declare` prints must give the same library, with no compiler."""
    if request.param == "header":
        return load()
    monkeypatch.setenv("PATH", "")
    return dlcall.load(path, printed)


# ---- What a header offers ----


def test_functions_bind_whatever_their_spelling(lib):
    assert isinstance(lib, dlcall.Library)
    assert lib.sh_add(2, arg1=3) == 5
    assert lib.lambda_(from_=5, in_=3) == 2
    assert lib.sh_twice(4) == 8
    assert lib.sh_sum(np.ones(3), 3) == 3
    assert "Adds two numbers." in lib.sh_add.__doc__
    with pytest.raises(TypeError, match="float64"):
        lib.sh_sum(np.ones(3, "f4"), 3)


def test_an_assembler_label_is_followed(lib):
    assert lib.sh_renamed() == 2


def test_a_macro_may_name_a_function_or_supply_some_of_its_arguments(lib):
    assert lib.sh_open is lib.sh_open64
    assert (lib.sh_init(4), lib.sh_trace()) == (20, len("<python>"))
    assert list(inspect.signature(lib.sh_init).parameters) == ["level"]


def test_constants_have_the_values_that_c_gives_them(lib):
    found = {name: getattr(lib, name) for name in CONSTANTS}
    assert found == CONSTANTS
    assert list(map(type, found.values())) == list(map(type, CONSTANTS.values()))
    assert not hasattr(lib, "SH_GONE")


def test_variables_are_read_and_written_live(lib):
    lib.sh_steps = 40
    assert lib.sh_step() == lib.sh_steps == 41
    assert (lib.sh_name, lib.sh_scale, lib.sh_unit.x) == ("shapes", 2.5, 1)
    assert np.asarray(lib.sh_primes).tolist() == [2, 3, 5]
    lib.sh_origin.x = 3
    assert lib.sh_dot(lib.sh_unit, lib.sh_origin) == 3
    with pytest.raises(OverflowError, match="sh_steps"):
        lib.sh_steps = 2**31
    with pytest.raises((AttributeError, TypeError), match="const"):
        lib.sh_scale = 1


def test_a_macro_may_prepare_the_variable_that_it_stands_for(lib):
    lib.sh_late = 0
    assert (lib.SH_LATE, lib.SH_SEVEN) == (3, 7)


def test_a_variable_keeps_the_callback_that_it_is_given(lib):
    lib.sh_hook = lambda x: 3 * x
    gc.collect()
    assert lib.sh_run_hook(4) == 12
    lib.sh_hook = None


def test_a_write_to_what_is_no_variable_is_refused(load):
    for name, message in [("sh_stepz", "no variable"), ("SH_RED", "no var"), ("sh_each", "thread")]:
        with pytest.raises(AttributeError, match=message):
            setattr(load(), name, 1)
    with mock.patch.object(load(), "sh_length", len):
        assert load().sh_length([1, 2]) == 2
    assert load().sh_length("abc") == 3


def test_the_advice_for_none_works(load):
    for name, arguments in [("sh_sum", [0]), ("sh_counter_next", []), ("sh_called_from", [1])]:
        with pytest.raises(TypeError, match=r"not None; if .* NULL there, mark it DLC_OPTIONAL"):
            getattr(load(), name)(None, *arguments)
    assert load("double sh_sum(DLC_OPTIONAL const double *x, size_t n);").sh_sum(None, n=0) == 0


def test_a_variable_that_is_smaller_than_its_declaration_is_refused(lib):
    with pytest.raises(DeclarationError, match=r"sh_shrunk .* 2 bytes .* 8"):
        _ = lib.sh_shrunk


def test_structs_and_handles_are_shared_by_functions_that_bind_later(lib):
    counter = lib.sh_counter_new()
    assert [lib.sh_counter_next(counter), lib.sh_counter_next(counter)] == [1, 2]
    lib.sh_counter_free(counter)
    assert lib.sh_dot(lib.sh_point(x=1, y=2), lib.sh_point_ref(x=3, y=4)) == 11
    assert lib.sh_packed.dtype.itemsize == 5


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sh_listed", "it is a va_list"),
        ("sh_total", "variadic"),
        ("sh_inline", "is an inline function"),
        ("sh_swapped", r"is a macro for 'sh_add\(b, a\)'"),
        ("SH_STEP", "is no constant"),
        ("SH_POINT_INIT", "it is an initialiser"),
        ("SH_RESET", "is no constant"),
        ("sh_each", "each thread has its own"),
    ],
)
def test_what_cannot_be_bound_says_why_and_where_when_it_is_used(load, name, reason):
    with pytest.raises(DeclarationError, match=reason) as caught:
        getattr(load(), name)
    assert str(caught.value).startswith(line_of(f" {name}") + ": ")
    assert name not in dir(load())
    assert not hasattr(load(), name)


@pytest.mark.parametrize("name", ["sh_future", "sh_future_variable"])
def test_what_the_library_lacks_spares_the_rest(load, name):
    for library in (load(), load("DLC_NOGIL int sh_future(void); DLC_NOGIL int sh_step(void);")):
        with pytest.raises(LoadError, match="this build of the library does not have it"):
            getattr(library, name)
        assert not hasattr(library, name)
        assert library.sh_step() + 1 == library.sh_step()


def test_only_what_belongs_to_the_library_is_offered():
    write("inc/pkg/api.h", '#include <stdlib.h>\n#include "other.h"\n#include "pkg/options.h"\n')
    write("inc/other.h", "#define OTHER 1\nint other(void);\n")
    write("inc/pkg/options.h", '#define OPTION 2\n#include "parts.h"\n')
    write("inc/parts.h", "#include <errno.h>\nenum { PART = 3 };\nint mine(void);\n")
    other = plain_library("libother.so", "int other(void) { return 1; }")
    source = "int other(void); int mine(void) { return other(); }"
    mine = plain_library("libmine.so", source, "-Wl,--no-as-needed", f"-Wl,{other}")
    library = dlcall.load(mine, header="pkg/api.h", include_dirs=["inc"])
    assert dir(library) == ["OPTION", "PART", "__file__", "mine"]


def test_flags_reach_the_preprocessor(load):
    assert load(flags=["-DSH_EXTRA=6"]).SH_FROM_A_FLAG == 6
    assert not hasattr(load(flags=["-DSH_EXTRA=6"]), "SH_EXTRA")
    assert not hasattr(load(), "SH_FROM_A_FLAG")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_fortified_headers_give_the_plain_functions(compiler, monkeypatch):
    """conda sets these flags, under which glibc's headers wrap many functions."""
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setenv("CPPFLAGS", "-O2 -D_FORTIFY_SOURCE=2")
    libc, text = dlcall.load("libc.so.6", header=["string.h", "stdlib.h"]), bytearray(3)
    libc.strncpy(text, "12", 3)
    assert (text, libc.atoi("12"), libc.EXIT_FAILURE) == (b"12\0", 12, 1)


def test_a_header_may_carry_annotations_itself(path):
    write("a.h", "#include <dlcall.h>\ndouble sh_sum(const double *x DLC_SHAPE(n), size_t n);")
    for declare in (None, "int sh_private(void);"):
        library = dlcall.load(path, declare, header="a.h")
        assert library.sh_sum(np.ones(4)) == 4
        assert not [name for name in dir(library) if name.lower().startswith("dlc")]


def test_a_comment_before_a_directive_does_not_mislead(path):
    write("a.h", "/* why */ #define ANSWER 42\n/*\n#define HIDDEN 1\n*/\nint sh_step(void);")
    assert dir(dlcall.load(path, header="a.h")) == ["ANSWER", "__file__", "sh_step"]


def test_a_header_reads_alike_however_it_was_saved(path):
    text = "/** Caf\xe9 */\nint sh_step(void);\n#define A 1 /* a/b\n*/ + 2\n/*/\n */\nint gone();\n"
    for data in (text.encode("latin-1"), text.replace("\n", "\r\n").encode("utf-8-sig")):
        library = dlcall.load(path, header=write("a.h", data))
        assert (library.A, "Caf" in library.sh_step.__doc__) == (3, True)
        with pytest.raises(LoadError, match=r"a\.h:7: "):
            _ = library.gone


def test_old_broken_and_cplusplus_declarations_are_not_misread(path):
    write("a.h", "int sh_add();\nint sh_twice(int x;\nnamespace other { long sh_step(long); }")
    library = dlcall.load(path, "int sh_add(int a, int b);", header="a.h")
    assert (library.sh_add(1, 2), hasattr(library, "sh_step")) == (3, False)
    with pytest.raises(DeclarationError, match=r"a\.h:2: '\(' is never closed"):
        _ = library.sh_twice


# ---- declare= on top ----

DECLARE = """
#define TWO 2
double sh_sum(const double values[count], size_t count);
DLC_EXPORT_AS(add_level) int sh_add(int a, int b DLC_FIXED(SH_LEVEL + TWO));
DLC_DESTRUCTOR void sh_counter_free(sh_counter *counter);
DLC_CHECK(result > 0) int sh_init_(int level, const char *version, int size);
void sh_fill(DLC_OUT uint8_t memory[size], int byte, size_t size);
int sh_renamed(void);
int sh_twice(int x DLC_DEFAULT(SH_BLUE));
int sh_private(void);
double sh_total(int count DLC_FIXED(2), float a, double b);
#if SH_LEVEL > 100 || defined(SH_NOT_YET)
int sh_not_yet(void);
#endif
"""


@pytest.mark.parametrize("is_printed", [False, True])
def test_declare_adds_annotations_and_sees_the_header(load, path, printed, is_printed):
    library = dlcall.load(path, printed + DECLARE) if is_printed else load(DECLARE)
    assert library.sh_sum(np.ones(5)) == 5
    assert (library.add_level(1), library.sh_add(1, 2), library.TWO) == (21, 3, 2)
    assert (library.sh_renamed(), library.sh_twice(), library.sh_private()) == (2, 4, 5)
    assert np.from_dlpack(library.sh_fill(7, 2)).tolist() == [7, 7]
    assert library.sh_total(1.5, 2) == 3.5
    with library.sh_counter_new() as counter:
        library.sh_counter_next(counter)
    assert library.sh_steps == -1
    with pytest.raises(RuntimeError, match="sh_init"):
        library.sh_init(-20)


def test_printed_text_may_be_annotated_in_place(path, printed):
    text = printed.replace("*values, size_t count", "*values DLC_SHAPE(count), size_t count")
    assert dlcall.load(path, text).sh_sum(np.ones(2)) == 2
    with pytest.raises(DeclarationError, match="sh_sum"):
        dlcall.load(path, text.replace("DLC_SHAPE(count)", "DLC_SHAPE(cont)"))


def test_a_restated_type_gives_callbacks_their_shapes(load):
    def length(values):
        return float(np.hypot(*np.asarray(values)))

    library = load("typedef double (*sh_reader)(const double values[2]);")
    assert library.sh_read(length) == library.sh_visit(library.sh_visitor(read=length)) == 5
    library = load("typedef struct { double (*read)(const double v[2]); int calls; } sh_visitor;")
    assert library.sh_visit(library.sh_visitor(read=length)) == 5


def test_a_typedef_of_void_may_become_a_handle_and_one_of_bytes_text(load):
    library = load("typedef struct opaque sh_opaque; typedef char sh_char;")
    assert library.sh_skip("text") == "ext"
    with pytest.raises(DeclarationError, match="'letter' is `char` here, and `unsigned char`"):
        _ = library.sh_code
    with pytest.raises(TypeError, match="opaque handle"):
        library.sh_opaque_free(bytearray(1))
    library.sh_opaque_free(library.sh_opaque_new())


def test_a_function_that_binds_late_knows_that_it_frees(load):
    library = load("DLC_FREE(sh_opaque_free) sh_opaque *sh_opaque_new(void);")
    opaque = library.sh_opaque_new()
    library.sh_opaque_free(opaque)
    library.sh_reset()
    del opaque
    assert library.sh_steps == 0


@pytest.mark.parametrize(
    ("declare", "message", "theirs"),
    [
        ("long sh_add(int, int);", "the return type is `long` here, and `int`", "int sh_add("),
        ("int sh_add(int, unsigned);", "parameter 2 is `unsigned` here", "int sh_add("),
        ("int sh_add(int);", "it has 1 parameters here, and 2", "int sh_add("),
        ("double sh_sum(const float x[n], size_t n);", "'x' is `const float \\*` here", "sh_sum("),
        ("int sh_counter_next(sh_point *p);", "`struct sh_counter \\*`", "sh_counter_next("),
        ("void sh_fill(const void *p, int, size_t);", "write DLC_IN", "sh_fill("),
        ("int lambda(int in, int from);", "the other way round", "lambda("),
        ("double sh_read(double (*f)(int));", "parameter 'f'", "sh_read("),
        ('int sh_renamed(void) __asm__("sh_step");', "its symbol is", "sh_renamed("),
        ("extern long sh_steps;", "sh_steps is `long` here", "int sh_steps"),
        ("int sh_steps(void);", "it is a variable", "int sh_steps"),
        ("typedef float (*sh_reader)(const double *);", "sh_reader is", "(*sh_reader)"),
        ("struct sh_point { float x, y; };", "'x' of sh_point is `float`", "struct sh_point {"),
        ("struct sh_point { double y, x; };", "other members", "struct sh_point {"),
        ("struct sh_packed { char tag; int value; };", "another layout", "struct sh_packed"),
        ("size_t sh_length(DLC_OPTIONAL const char *text);", "nonnull", None),
        ("int sh_adds(int, int);", "has it; did you mean sh_add\\?", None),
        ("int sh_init(int level);", "a macro that calls sh_init_", None),
    ],
)
def test_declare_is_checked_against_the_header(load, declare, message, theirs):
    with pytest.raises(DeclarationError, match=f"^<declare>:2: .*{message}") as caught:
        load("\n" + declare)
    assert not theirs or f"at {line_of(theirs)}" in str(caught.value)


# ---- Mistakes ----


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"header": "nowhere.h"}, CompileError, "(?s)nowhere.h.*development package"),
        ({"header": "broken.h"}, CompileError, "broken.h:2:.*too old"),
        ({"header": "ctype.h", "path": "libother.so"}, LoadError, "another library's header"),
        ({"header": []}, ValueError, "empty list"),
        ({"header": 3}, TypeError, "'header' takes a str or a path"),
        ({"header": 'a.h"\n#error'}, ValueError, "takes a name"),
        ({"header": HEADER, "flags": "-DX"}, TypeError, "'flags' must be a list"),
        ({"header": HEADER, "flags": ["-fshort-enums"]}, ValueError, "changes C's types"),
        ({"header": HEADER, "flags": ["-P"]}, CompileError, "leave out -P"),
        ({"declare": "zlib.h"}, DeclarationError, "pass header='zlib.h'"),
        ({"include_dirs": ["."]}, TypeError, "none is given"),
        ({"header": "zlib.h", "path": "libz.so.77"}, LoadError, "cannot load libz.so.77"),
        ({"header": "zlib.h", "path": "z"}, LoadError, "did you mean 'libz.so.1"),
    ],
)
def test_a_mistaken_load_says_why(path, options, error, message):
    write("broken.h", "\n#error too old\n")
    if options.get("path") == "libother.so":
        plain_library("libother.so", "int other(void) { return 1; }", "-nostdlib")
    with pytest.raises(error, match=message):
        dlcall.load(**{"path": path, **options})


def test_without_a_compiler_the_error_points_to_dlcall_declare(load, no_compiler):
    with pytest.raises(CompileError, match="dlcall declare"):
        load()


def test_the_advice_for_a_library_that_needs_another_works():
    helper = plain_library("libhelper.so", "int header_test_helper(void) { return 4; }")
    source = "int header_test_helper(void); int f(void) { return header_test_helper(); }"
    needy = plain_library("libneedy.so", source)
    for options in ({"header": write("f.h", "int f(void);")}, {"declare": "int f(void);"}):
        with pytest.raises(LoadError, match=r"header_test_helper.*CDLL\(name, os.RTLD_GLOBAL\)"):
            dlcall.load(needy, **options)
    ctypes.CDLL(helper, os.RTLD_GLOBAL)
    assert dlcall.load(needy, header="f.h").f() == 4


# ---- The cache and pickles ----


def test_a_cached_load_starts_no_process_and_imports_no_reader(load, path):
    load(DECLARE)
    output = python(
        """
        import sys
        import dlcall
        sys.addaudithook(lambda event, _: print(event) if "subprocess" in event else None)
        library = dlcall.load(sys.argv[1], sys.argv[3], header=sys.argv[2])
        print(library.sh_add(1, 2), {"dlcall._c", "subprocess", "ctypes"} & set(sys.modules))
        """,
        path,
        HEADER,
        DECLARE,
    )
    assert output == "3 set()"


def test_a_changed_or_shadowed_header_is_read_again(path, commands):
    def value():
        return dlcall.load(path, header="a.h", include_dirs=["first", "second"]).VALUE

    write("a.h", "#include <value.h>\n")
    for place, number in (("second", 1), ("second", 2), ("first", 3)):
        write(f"{place}/value.h", f"#define VALUE {number}\n")
        assert value() == number
    commands.clear()
    assert value() == 3
    assert commands == []


@pytest.mark.parametrize(("flag", "is_read_again"), [("@flags.txt", True), ("-O2", False)])
def test_another_cpu_matters_if_a_flag_may_ask_for_it(
    flag, is_read_again, path, commands, monkeypatch
):
    write("a.h", "#define VALUE 1\n")
    write("flags.txt", "-march=native\n")
    dlcall.load(path, header="a.h", flags=[flag])
    monkeypatch.setattr(cpu, "identity", lambda: ["another"])
    commands.clear()
    assert dlcall.load(path, header="a.h", flags=[flag]).VALUE == 1
    assert bool(commands) == is_read_again


def test_a_damaged_catalogue_is_made_again_and_clearing_removes_it(path, cache_dir):
    write("a.h", "#define VALUE 1\n")
    dlcall.load(path, header="a.h")
    (entry,) = cache_dir.glob("*.header")
    entry.write_bytes(entry.read_bytes().replace(b"VALUE", b"WRONG"))
    assert dlcall.load(path, header="a.h").VALUE == 1
    command("cache", "clear")
    assert not list(cache_dir.iterdir())


def test_a_function_that_binds_late_is_from_the_file_that_was_loaded():
    write("v.h", "int version(void); extern int number;")
    source = "int number = {0}; int version(void) {{ return {0}; }}"
    first = dlcall.load(plain_library("libv.so", source.format(1)), header="v.h")
    os.replace(plain_library("new.so", source.format(2)), "libv.so")
    second = dlcall.load("libv.so", header="v.h")
    os.remove("libv.so")
    assert (first.version(), first.number, second.version(), second.number) == (1, 1, 2, 2)


def test_a_pickle_needs_no_compiler_header_or_cache(path, tmp_path):
    library = dlcall.load(path, DECLARE, header=shutil.copy(HEADER, "copy.h"))
    assert pickle.loads(pickle.dumps(library)) is library
    write("pickled", pickle.dumps((library, library.sh_open)))
    os.remove("copy.h")
    output = python(
        """
        import pickle
        lib, sh_open = pickle.load(open("pickled", "rb"))
        print(sh_open(), lib.sh_add(1, 2), lib.add_level(0), lib.SH_VERSION, lib.sh_name)
        """,
        env={"PATH": "", "DLCALL_CACHE_DIR": str(tmp_path / "empty")},
    )
    assert output == "64 3 20 1.2 shapes"


def test_tensor_cls_applies_to_it(load):
    library = load(DECLARE, tensor_cls=np.ndarray)
    assert isinstance(library.sh_fill(1, 2), np.ndarray)
    library.sh_steps = 5
    assert (library.sh_step(), library.sh_steps, library.SH_BLUE) == (6, 6, 2)


# ---- The command line ----


def test_inspect_lists_every_name_and_why_some_are_not_bound(path):
    output = command("inspect", path, "--header", HEADER.name, "-I", HEADER.parent, "-DSH_EXTRA=3")
    for text in ("sh_add(arg0, arg1)", "sh_open is sh_open64", "SH_FROM_A_FLAG = 3"):
        assert text in output
    for text in ("sh_steps is a variable", "sh_point is a struct", "sh_listed is not bound: "):
        assert text in output


def test_stubs_have_every_name_that_can_be_used(load, path):
    text = command("stubs", path, "--header", HEADER)
    symbols = symtable.symtable(text, "shapes.pyi", "exec").get_symbols()
    names = {each.get_name() for each in symbols if each.is_assigned()}
    assert names >= set(dir(load())) - {"__file__"}
    assert "SH_VERSION: _typing.Final[_builtins.str]" in text
    assert "sh_listed" not in text


def test_declare_prints_only_what_the_library_needs(printed):
    assert "int32_t;" in printed
    assert "fopen" not in printed
    assert "#include" not in printed


@pytest.mark.parametrize(
    "parameter",
    ["DLC_OUT int *fd", "DLC_SCALAR int *fd", "int fd[1]", "DLC_OUT void *fd DLC_SHAPE(4)"],
)
def test_declare_cannot_give_less_memory_than_the_headers_brackets(path, parameter):
    header = write(path.parent / "pipe.h", "int pipe(int fd[2]);")
    with pytest.raises(DeclarationError, match=r"'fd' has 4 bytes here, and 8 at .*pipe.h:1"):
        dlcall.load("libc.so.6", f"int pipe({parameter});", header=header)


def test_declare_may_give_as_much_memory_as_the_headers_brackets(path):
    header = write(path.parent / "pipe.h", "int pipe(int fd[2]);")
    forms = ["DLC_OUT int fd[2]", "int *fd", "int *fd DLC_SHAPE(*)", "int fd[3]"]
    declare = "".join(f"DLC_EXPORT_AS(f{i}) int pipe({each});" for i, each in enumerate(forms))
    status, ends = dlcall.load("libc.so.6", declare, header=header, tensor_cls=np.ndarray).f0()
    assert (status, [os.close(each) for each in ends.tolist()]) == (0, [None, None])
