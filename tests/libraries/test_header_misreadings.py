"""What a header says of a call or a variable, which no compiler checks dlcall's reading of."""

import subprocess

import pytest

import dlcall

HEADER = """
#define MS __attribute__((ms_abi))
typedef int MS ms_function(int, int);
typedef MS int (*ms_pointer)(int, int);
ms_function by_typedef;
int (MS in_brackets)(int, int);
int calls_written(int (MS *f)(int, int));
int calls_typedef(ms_pointer f);
struct table { int (MS *f)(int, int); };

extern int twice __asm__("twice_2");
extern int twice;
extern int once __asm__("once_2");
extern __thread int own;
extern const int fixed;

int one(int), two(int), named(int, const char *);
#define PICK(x) (one == 0 ? one : two)(x)
#define NAMED(x) named(x, #x)
#define ONE(x) (one)(x)
"""

SOURCE = """
int by_typedef(void) { return 0; }
int in_brackets(void) { return 0; }
int calls_written(void) { return 0; }
int calls_typedef(void) { return 0; }
int twice = 1, twice_2 = 2, once = 1, once_2 = 2;
__thread int own;
const int fixed = 4;
int one(int x) { return 1; }
int two(int x) { return 2; }
int named(int x, const char *name) { return 0; }
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misreadings")
    header, library = folder / "misread.h", folder / "libmisread.so"
    header.write_text(HEADER)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=SOURCE.encode(), check=True)
    return lambda **options: dlcall.load(library, header=str(header), **options)


def test_ms_abi_is_refused_wherever_it_stands(load):
    lib = load()
    for name in ("by_typedef", "in_brackets"):
        with pytest.raises(dlcall.DeclarationError, match="calling convention"):
            getattr(lib, name)
    for name in ("calls_written", "calls_typedef"):
        with pytest.raises((TypeError, dlcall.DeclarationError)):
            getattr(lib, name)(lambda a, b: a - b)
    with pytest.raises(TypeError):
        lib.table(f=lambda a, b: a - b)


def test_a_variable_keeps_what_an_earlier_declaration_says(load):
    assert load().twice == 2
    lib = load(declare="extern int once, own, fixed;")
    assert (lib.once, lib.fixed) == (2, 4)
    with pytest.raises(dlcall.DeclarationError, match="each thread"):
        _ = lib.own
    with pytest.raises(AttributeError, match="const"):
        lib.fixed = 5


def test_a_macro_is_a_function_only_if_it_plainly_calls_one(load):
    lib = load()
    assert lib.ONE(0) == 1
    for name in ("PICK", "NAMED"):
        with pytest.raises(dlcall.DeclarationError, match="is a macro for"):
            getattr(lib, name)
