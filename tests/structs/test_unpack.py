"""DLC_UNPACK on host functions: in C and C++ sources, in declare=, and in an existing library."""

import functools
import inspect
from pathlib import Path

import numpy as np
import pytest

import dlcall
from dlcall._prototypes import parse_declarations

STRICT = ["-Wall", "-Wextra", "-Werror"]
KERNELS = Path(__file__).with_name("unpack_kernels.c")

WHOLE = """
typedef struct {
    int8_t tag;
    const float *x DLC_SHAPE(DLC_BATCH rows, d) DLC_STRIDES(ld, 1);
    DLC_OUT float *y DLC_SHAPE(rows, d);
    int64_t rows, ld;
    uint16_t d;
    float by DLC_DEFAULT(2);
} scale_args;
void scale(DLC_UNPACK const scale_args *args);
struct point { float u, v; };
struct affine { const double slope; DLC_UNPACK struct point at; bool negate; };
typedef struct pair { int32_t high; int16_t low; } *pair_pointer;
double mixed(int first, DLC_UNPACK struct affine f, float middle, DLC_UNPACK struct pair p,
             double last);
int32_t difference(DLC_UNPACK pair_pointer p);
"""


@functools.cache
def library(how):
    if how == "loaded":
        return dlcall.load(library("c").__file__, declare=WHOLE)
    return dlcall.compile(KERNELS.read_text(), language=how, flags=STRICT)


EVERY = pytest.mark.parametrize("how", ["c", "c++", "loaded"])


@EVERY
def test_members_are_the_parameters_and_sizes_and_strides_are_inferred(how):
    scale = library(how).scale
    assert list(inspect.signature(scale).parameters) == ["tag", "x", "by", "y"]
    x = np.arange(48, dtype=np.float32).reshape(2, 3, 8)[..., 1:6]
    np.testing.assert_array_equal(scale(-3, x), x * 2 - 3)
    given = np.empty((2, 3, 5), np.float32)
    assert scale(tag=1, x=x, by=0.5, y=given) is given
    np.testing.assert_array_equal(given, x / 2 + 1)
    with pytest.raises(ValueError, match="'y'"):
        scale(0, x, y=given[:1])
    with pytest.raises(OverflowError, match="'tag'"):
        scale(128, x)


@EVERY
def test_structs_pass_by_value_among_other_parameters(how):
    lib = library(how)
    assert lib.mixed(1, 0.5, 4, 3, False, 2, 5, -6, 0.25) == 5233 - 60000 + 0.25
    assert lib.mixed(1, 0.5, 4, 3, True, 2, 5, 6, 0) == -5233 + 60000
    assert lib.difference(low=-2, high=2**20) == 2**20 + 2


@EVERY
def test_no_bare_pointer_is_offered_with_the_members_as_its_parameters(how):
    with pytest.raises(AttributeError, match="no C function"):
        _ = library(how).difference.ctypes


@pytest.mark.needs(package="torch")
def test_gradients_go_by_the_names_of_members():
    import torch

    x = torch.tensor([1.0, -3.0], dtype=torch.float64, requires_grad=True)
    library("c").square(x).backward(torch.tensor([1.0, 10.0], dtype=torch.float64))
    assert x.grad.tolist() == [2, -60]


def test_a_header_holds_the_restated_struct_to_all_its_members(tmp_path):
    header = tmp_path / "pair.h"
    header.write_text("struct pair { int high; short low; }; int difference(struct pair *p);")

    def loaded(members):
        declare = f"struct pair {{ {members} }}; int difference(DLC_UNPACK struct pair *p);"
        return dlcall.load(library("c").__file__, declare, header=header)

    assert loaded("int high DLC_FIXED(9); short low;").difference(2) == 7
    with pytest.raises(dlcall.DeclarationError, match="list them all, in order"):
        loaded("short low;")


# ---- Restating ---------------------------------------------------------------------------------

UNTYPED = """
struct job { char name[12]; void *__restrict__ in; int extra; unsigned flag : 1; void *out;
             const void *unused; long n; float pair[2]; float *typed; };
long run(struct job *j) {
    for (long i = 0; i < j->n; i++) ((float *)j->out)[i] = ((float *)j->in)[i] + 1;
    return j->name[0] | j->name[11] | j->extra | j->flag | (long)j->unused;
}
"""


def restated(members, language, parameter="DLC_UNPACK struct job *j"):
    declare = f"struct job {{ {members} }}; long run({parameter});"
    return dlcall.compile(UNTYPED, language=language, declare=declare, flags=STRICT)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_declare_gives_some_members_in_any_order_and_the_rest_are_zero(language):
    lib = restated(
        "long n; DLC_OUT float *out DLC_SHAPE(n); const float *in DLC_SHAPE(n);", language
    )
    others, out = lib.run(np.arange(3, dtype=np.float32))
    assert (others, out.tolist()) == (0, [1, 2, 3])


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_compiler_holds_each_restated_member_against_the_source(language):
    for members, message in [
        ("int n;", r"disagree on the type of j\.n"),
        ("float *pair;", r"disagree on the type of j\.pair"),
        ("float *unused;", r"disagree on the type of j\.unused"),
        ("const float *typed;", r"disagree on the type of j\.typed"),
        ("long count;", "member.*count"),
    ]:
        with pytest.raises(dlcall.CompileError, match=message):
            restated(members, language)
    with pytest.raises(dlcall.CompileError, match=r"incompatible type|whether j passes by value"):
        restated("long n;", language, "DLC_UNPACK struct job j")


# ---- C++ ---------------------------------------------------------------------------------------

CPLUSPLUS = """
#include <dlcall.h>
constexpr int width = 2;
namespace shapes {
struct Rows {
    using index_t = unsigned;
    static constexpr int depth = 3;
    index_t rows;
    index_t count() const { return rows * depth; }
};
template <class V, int LAST = width> struct Block final : public Rows {
    Block() = default;
    const V *x DLC_SHAPE(rows, depth, LAST);
    index_t skip{1};
    V by = 10;
};
using Floats = Block<float>;
struct Untyped { int unused = 7; void *x; int n; };
}
namespace c10 { struct alignas(2) Half { unsigned short x; }; }
namespace at { using namespace c10; }
struct Halves { const at::Half *x DLC_SHAPE(1); };
DLC_EXPORT int bits(DLC_UNPACK Halves h) { return h.x->x; }
int declared_bits(const c10::Half *x) { return x->x; }
namespace ops {
[[maybe_unused]] constexpr int width = 5;
template <class T DLC_ONE_OF(float, int)>
DLC_EXPORT double total(DLC_UNPACK const shapes::Block<T> &b) {
    double sum = 0;
    for (unsigned i = b.skip; i < b.count() * 2; i++) sum += b.x[i] * b.by;
    return sum;
}
DLC_EXPORT unsigned count(DLC_UNPACK shapes::Floats b) { return b.count(); }
unsigned count(const shapes::Rows &) { return 0; }
template <class T> struct Traits { typedef T type; };
template <class K> double last(shapes::Untyped &u) {
    return ((typename K::type *)u.x)[u.n - 1] + u.unused;
}
}
"""
DECLARED = """
int declared_bits(const at::Half *x DLC_SHAPE(1));
struct Untyped { const T *x DLC_SHAPE(n); int n; };
template <class T DLC_ONE_OF(float, short)>
double ops::last<ops::Traits<T>>(DLC_UNPACK Untyped &u);
"""


@functools.cache
def cplusplus():
    return dlcall.compile(CPLUSPLUS, language="c++", declare=DECLARED, flags=STRICT)


def test_templates_bases_and_initialisers_of_members():
    lib = cplusplus()
    for dtype in (np.float32, np.int32):
        x = np.ones((4, 3, 2), dtype)
        assert (lib.total(x), lib.total(x, skip=0, by=2)) == (230, 48)
    assert lib.count(np.ones((5, 3, 2), np.float32)) == 15
    with pytest.raises(ValueError, match="'x'"):
        lib.total(np.ones((4, 3, 5), np.float32))


def test_a_restated_member_takes_the_type_of_the_functions_template():
    for dtype in (np.float32, np.int16):
        assert cplusplus().last(np.array([1, 2, 5], dtype)) == 5


def test_torchs_half_is_an_element_type():
    one = np.ones(1, np.float16)
    assert cplusplus().bits(one) == cplusplus().declared_bits(one) == 0x3C00


# ---- Refusals ----------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void f(DLC_UNPACK int n);", "'int' is no struct"),
        ("void f(DLC_UNPACK struct s *p);", "members of 's' are not known"),
        ("union s { int a; }; void f(DLC_UNPACK union s p);", "share their memory"),
        ("struct s { union { int a, b; }; }; void f(DLC_UNPACK s p);", "share their memory"),
        ("struct s { int a[2]; }; void f(DLC_UNPACK s p);", "'a' is an array"),
        ("struct s { int a : 2; }; void f(DLC_UNPACK s p);", "'a' is a bit-field"),
        ("struct s {}; void f(DLC_UNPACK s p);", "no members"),
        ("struct s { int a; }; void f(DLC_UNPACK s **p);", "only to one struct"),
        ("struct s { int a; }; void f(DLC_UNPACK s p[2]);", "only to one struct"),
        ("struct s { int a; }; void f(DLC_UNPACK DLC_OUT s *p);", "put DLC_OUT on a member"),
        ("struct s { int a; }; void f(DLC_UNPACK s p, int a);", "two parameters are called 'a'"),
        ("struct s { DLC_UNPACK s a; }; void f(DLC_UNPACK s p);", "nested more than 32"),
        ("struct s : s { int a; }; void f(DLC_UNPACK s p);", "over 32 deep"),
        ("struct s { int a; }; void f(void (*g)(DLC_UNPACK s *p));", "DLC_UNPACK"),
        ("template <class P = int> void f(DLC_UNPACK P p);", "template parameter 'P'"),
        (
            "struct s { int a; }; DLC_GRID(1) DLC_BLOCK(1) __global__ void f(DLC_UNPACK s *p);",
            "only by value",
        ),
    ],
)
def test_what_cannot_be_unpacked_is_refused_by_name(text, message):
    with pytest.raises(dlcall.DeclarationError, match=message):
        parse_declarations(text)


def test_structs_that_double_at_each_level_are_refused_at_once():
    levels = [f"struct s{k + 1} : s{k}, s{k} {{}};" for k in range(14)]
    with pytest.raises(dlcall.DeclarationError, match="more members than"):
        parse_declarations(f"struct s0 {{ int a; }}; {''.join(levels)} void f(DLC_UNPACK s14 p);")
