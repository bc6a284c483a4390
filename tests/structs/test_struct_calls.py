"""Structs, complex numbers and characters as arguments and results."""

import os

import numpy as np
import pytest
from struct_support import DECLARATIONS

import dlcall
from dlcall import _core, _loading


def test_a_struct_passes_by_pointer(either):
    p = either.point(x=3, y=4)
    either.scale(p, 2)
    assert either.norm(p) == 100
    assert either.same(p) is p
    with pytest.raises(TypeError, match="'p' must be a point handle, not a node handle"):
        either.norm(either.node())


def test_a_struct_passes_and_returns_by_value(either):
    total = either.add(either.point(x=1, y=2), b=either.origin())
    assert (type(total), total.x, total.y) == (either.point, 1, 1)
    with pytest.raises(TypeError, match="'b' must be a point handle, not None"):
        either.add(total, None)


def test_an_output_struct_starts_as_zeros(either):
    half, code = either.halve(either.point(x=2, y=6))
    assert (half.x, half.y, code) == (1, 3, 7)
    with pytest.raises(RuntimeError, match="halve"):
        either.halve(either.point(x=-1))


def test_an_array_of_one_is_a_pointer(either):
    n = either.number(limb=4)
    either.increment(n)
    assert n.limb == 5


def test_complex_numbers_pass_by_value(either):
    assert either.turn(1 + 2j, 1j) == -2 + 1j
    assert either.turn(np.complex64(1j), 2) == either.turn(2.0, np.array(1j)) == 2j
    assert either.narrow(0.1 + 3j) == complex(np.complex64(0.1 + 3j))
    with pytest.raises(OverflowError, match=r"'w' has a part that .* does not fit float32"):
        either.turn(1, 1e300j)
    for wrong in ("1", None, (1, 2), np.ones(1, complex)):
        with pytest.raises(TypeError, match="'z' must be a complex number"):
            either.turn(wrong, 1)


def test_a_char_takes_one_character(either):
    assert [either.code_of(each) for each in ("N", b"T", 67, b"\xff")] == [78, 84, 67, 255]
    for wrong in ("", "NT", "é"):
        with pytest.raises(ValueError, match="but a char holds one"):
            either.code_of(wrong)
    with pytest.raises(TypeError, match="must be a real number, not str"):
        either.scale(either.point(), "2")


def blocks(lib):
    return np.array([(0.5, [2, 4, 6, 8]), (2, [-1, 0, 1, 2])], lib.block.dtype)


def test_an_array_of_structs_takes_records_or_bytes(either):
    x = blocks(either)
    assert either.block.dtype == np.dtype([("scale", "f2"), ("quants", "i1", 4)])
    for each in (x, x.view(np.uint8).reshape(2, 6), memoryview(x.tobytes()).cast("B", (2, 6))):
        assert list(np.from_dlpack(either.dequantize(x=each))) == [1, 2, 3, 4, -2, 0, 2, 4]


def test_what_is_no_struct_gets_advice(lib):
    with pytest.raises(TypeError, match=r"not dict; make one with the library's T\(\*\*fields\)"):
        lib.norm({"x": 1})
    assert lib.norm(lib.point(**{"x": 1})) == 1
    points = np.array([(3, 4)], lib.point.dtype)
    with pytest.raises(TypeError, match="an array of them needs DLC_SHAPE"):
        lib.norm(points)
    text = "typedef struct { double x, y; } point; double norm(const point *p DLC_SHAPE(1));"
    assert dlcall.load(lib.__file__, declare=text).norm(points) == 25


def test_an_array_of_structs_refuses_other_memory(lib):
    with pytest.raises(TypeError, match=r"the dtype of the library's block, or its bytes$"):
        lib.dequantize(np.zeros((2, 6), np.int32))
    with pytest.raises(TypeError, match=r"'x' has dtype .* the library's block"):
        lib.dequantize(np.zeros(2, [("quants", "i1", 4), ("scale", "f2")]))
    with pytest.raises(ValueError, match="'x'"):
        lib.dequantize(np.zeros((3, 4), np.uint8))
    with pytest.raises(ValueError, match="align"):
        lib.dequantize(np.zeros(13, np.uint8)[1:].reshape(2, 6))
    with pytest.raises(ValueError, match="contiguous"):
        lib.dequantize(np.zeros(4, lib.block.dtype)[::2])


def test_an_output_array_of_structs_is_a_record_array(lib):
    x = np.arange(8, dtype=np.float32)
    y = lib.quantize(x)
    assert (y.dtype, y.shape) == (lib.block.dtype, (2,))
    assert list(lib.dequantize(y)) == list(x)
    for given in (np.zeros(2, lib.block.dtype), np.zeros((2, 6), np.uint8)):
        assert lib.quantize(x, y=given) is given
        assert given.tobytes() == y.tobytes()
    y.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        lib.quantize(x, y=y)


def test_strides_count_structs(lib):
    x = np.tile(blocks(lib), 3)
    assert (lib.first_quants(x), lib.first_quants(x[::2])) == (3, 6)


def test_structs_of_one_type_of_number_take_all_three_forms(lib):
    p = np.array([(1, 2), (3, 4)], lib.point.dtype)
    assert lib.mirror(p).tolist() == [(2, 1), (4, 3)]
    assert lib.mirror(p.view(np.float64)).tolist() == [2, 1, 4, 3]
    assert lib.mirror(p.view(np.uint8).reshape(2, 16)).tolist() == [2, 1, 4, 3]
    assert lib.mirror(p[:0]).shape == (0,)
    with pytest.raises(ValueError, match="gaps between the structs"):
        lib.mirror(np.tile(p, 2)[::2])
    image = np.zeros((2, 3), np.uint8)
    for form in (image, image.ravel(), image.ravel().view(lib.pixel.dtype)):
        lib.invert(form)
    assert image.tolist() == [[0, 255, 0]] * 2


def test_numpy_copies_bit_fields(lib):
    f = lib.flags(ready=1, level=-3, big=2**39)
    assert np.frombuffer(f, lib.flags.dtype)[[0]].tobytes()[:6] == bytes(f)[:6]


def test_separate_texts_of_one_library_share_its_structs(lib):
    def extend(declarations):
        text = _loading.signatures_of("typedef struct point { double x, y; } point;" + declarations)
        return _core.load(os.fsencode(lib.__file__), text, owner)[0]

    owner = object.__new__(dlcall.Library)
    add = extend("point add(point a, point b);")
    with pytest.raises(dlcall.LoadError, match="no function 'absent'"):
        extend("DLC_DESTRUCTOR void absent(point *p);")
    same, norm = extend("point *same(point *p);"), extend("double norm(const point *p);")
    p = _core._struct_class(owner, "point")(x=1)
    assert norm(add(p, same(p))) == 4


def test_declare_offers_structs_that_no_function_takes(lib):
    text = "typedef struct { int a; } spare; union either { int a; float b; }; int code_of(char);"
    other = dlcall.load(lib.__file__, declare=text)
    assert (other.spare(a=2).a, other.either(b=1).a) == (2, 0x3F800000)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("int area(hidden h);", dlcall.DeclarationError, "'hidden' cannot pass by value: its mem"),
        ("int area(DLC_OUT hidden *h);", dlcall.DeclarationError, "cannot be DLC_OUT"),
        ("int area(int n, hidden *h DLC_SHAPE(n));", dlcall.DeclarationError, "array's element"),
        ("int area(DLC_OPTIONAL point p);", dlcall.DeclarationError, "DLC_OPTIONAL applies only"),
        ("struct s { char c[4097]; }; int area(struct s);", dlcall.LoadError, "larger than 4096"),
        ("struct s { long double x; }; struct s area();", dlcall.LoadError, "does not know"),
        (
            "struct a { int m : 32; }; struct __attribute__((packed)) b { char c; struct a a; };"
            "int area(struct b);",
            dlcall.LoadError,
            "compilers differ",
        ),
        (
            "struct a { _Alignas(2) char c; }; struct __attribute__((packed)) b { char c; "
            "struct a a[4]; }; int area(struct b);",
            dlcall.LoadError,
            "compilers differ",
        ),
    ],
)
def test_what_cannot_pass_is_refused(lib, text, error, message):
    with pytest.raises(error, match=message):
        dlcall.load(lib.__file__, declare=DECLARATIONS.split("DLC_EXPORT")[0] + text)


def test_a_cplusplus_class_with_private_members_stays_opaque():
    lib = dlcall.compile(
        """#include <dlcall.h>
        class secret { int a = 4; float b; public: int get() const { return a; } };
        class plain { public: int a; float b; };
        DLC_EXPORT secret *make() { static secret s; return &s; }
        DLC_EXPORT plain get(const secret *s) { return {s->get(), 1}; }""",
        language="c++",
    )
    assert lib.get(lib.make()).a == 4 and not hasattr(lib.make(), "a")
    with pytest.raises(TypeError, match="members that are not public"):
        lib.secret()


@pytest.mark.parametrize(
    ("types", "message"),
    [
        # clang passes it in memory for its misaligned inner struct, and gcc in registers.
        (
            "typedef struct __attribute__((aligned(8))) { float f[2]; } in;"
            "typedef struct __attribute__((packed)) { int i; in j; } s;",
            "compilers differ",
        ),
        ("typedef struct { int i; } s; struct s { double d; };", "both a tag and the typedef"),
        ("typedef struct { enum { A } _Atomic; } s;", "declares no member"),
    ],
)
def test_a_struct_in_doubt_is_not_passed_by_value(types, message):
    with pytest.raises(dlcall.Error, match=message):
        dlcall.load("libc.so.6", declare=types + "int abs(s x);")
