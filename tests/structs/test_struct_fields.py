"""`lib.T`, and the fields that hold no pointers."""

import copy
import inspect

import numpy as np
import pytest
from struct_support import declared

import dlcall


def test_a_new_struct_is_zero_but_for_the_fields_given(either):
    p = either.point(y=3)
    assert (p.x, p.y) == (0.0, 3.0)
    assert isinstance(p, either.point) and isinstance(p, dlcall.Handle)
    assert repr(p) == "point(x=0.0, y=3.0)"
    assert not any(bytes(either.shape()))
    assert "point" in dir(either) and "x" in dir(p)
    assert str(inspect.signature(either.point)) == "(**fields)"


def test_fields_are_where_c_has_them(either):
    s = either.shape_filled()
    assert [(p.x, p.y) for p in s.corner] == [(1, 2), (3, 4)]
    assert (s.colour.red, s.word, s.bytes) == (5, 0x04030201, [1, 2, 3, 4])
    assert s.grid == [[1, 2, 3], [4, 5, 6]]
    assert (s.name, s.letter, s.phase, s.half, s.wide) == ("square", ord("q"), 1 - 2j, 0.5, 2.5)
    assert s.visible is True
    assert (s.in_, s.after) == (8, 9)


def test_what_python_writes_is_what_c_would(lib):
    s = lib.shape(corner=[lib.point(x=1, y=2), {"x": 3, "y": 4}], colour={"red": 5})
    s.bytes = b"\1\2\3\4"
    s.grid = np.arange(1, 7).reshape(2, 3)
    s.name, s.letter, s.visible, s.phase, s.half, s.wide = "square", "q", True, 1 - 2j, 0.5, 2.5
    s.in_, s.after = np.int8(8), 9
    ours, theirs = (np.frombuffer(each, lib.shape.dtype) for each in (s, lib.shape_filled()))
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours.dtype.names)


def test_nested_structs_and_arrays_share_the_memory_and_keep_it(lib):
    s = lib.shape()
    corner, row = s.corner[-1], s.grid[1]
    corner.x = 3
    lib.scale(corner, 2)
    row[2] = 7
    np.asarray(s.grid)[0, 1] = 4
    assert s.corner[1].x == 6 and s.grid[:] == [[0, 4, 0], [0, 0, 7]]
    del s
    assert (corner.x, list(row)) == (6, [0, 0, 7])
    with pytest.raises(IndexError, match="3 items"):
        row[3] = 0


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("word", -1, OverflowError, r"shape\.word is -1, which does not fit uint32"),
        ("word", 2**32, OverflowError, "does not fit uint32"),
        ("word", 1.0, TypeError, "must be an integer, not float"),
        ("visible", 2, OverflowError, "does not fit bool"),
        ("half", 1e6, OverflowError, "does not fit float16"),
        ("phase", 1e300j, OverflowError, "does not fit float32"),
        ("phase", "1", TypeError, "must be a complex number, not str"),
        ("letter", "ab", ValueError, "has 2 bytes, but a char holds one"),
        ("name", "12345678", ValueError, "room for 7 and a NUL"),
        ("name", "a\0b", ValueError, "has a NUL at byte 1"),
        ("name", 5, TypeError, "must be str or bytes"),
        ("grid", [[9, 9, 9], [9, 2**15, 9]], OverflowError, r"shape\.grid\[1\]\[1\] is 32768"),
        ("grid", [[9, 9, 9], [9]], ValueError, r"grid\[1\] has 1 items, expected 3"),
        ("grid", 0, TypeError, "must be a sequence of 2 items"),
        ("corner", [{"x": 9}, {"z": 9}], TypeError, "point has no field 'z'"),
        ("colour", 3, TypeError, "or a dict of its fields, not int"),
        ("huge", 1, AttributeError, "128-bit integer"),
        ("missing", 1, AttributeError, "missing"),
    ],
)
def test_a_refused_value_changes_nothing(lib, field, value, error, message):
    s = lib.shape_filled()
    before = bytes(s)
    with pytest.raises(error, match=message):
        setattr(s, field, value)
    assert bytes(s) == before


def test_a_half_is_rounded_once(lib):
    value = 1 + 2**-11 + 2**-40
    assert lib.shape(half=value).half == np.float16(value) == 1 + 2**-10


def test_bytes_may_fill_an_array_of_char(lib):
    s = lib.shape(name=b"1234567\xff", letter=1)
    assert s.name == "1234567\udcff"
    s.name = "é"
    assert s.name == "é"


def test_bit_fields_are_checked_and_spare_their_neighbours(either):
    f = either.flags(ready=True, level=-16, big=2**40 - 1)
    assert either.flags_sum(f) == 1 - 16 + 2**40 - 1
    f.level = 15
    assert (f.ready, f.level, f.big) == (1, 15, 2**40 - 1)
    for field, value in [("level", 16), ("level", -17), ("ready", 2), ("big", 2**40)]:
        with pytest.raises(OverflowError, match="does not fit its"):
            setattr(f, field, value)


def test_a_member_with_no_python_value_spares_the_rest(lib):
    m = lib.message(size=3)
    assert lib.message_size(m) == 3
    with pytest.raises(AttributeError, match=r"message\.text, at byte 4, .* only the library"):
        _ = m.text


def test_a_function_keeps_its_name_and_a_field_hides_nothing_of_the_class(either):
    a = either.struct_area(dtype=2, address=3, borrow=4)
    assert (either.area(a), a.address) == (6, 3)
    assert either.struct_area.dtype.names == ("dtype", "address", "borrow")
    assert either.struct_area.borrow(a).borrow == 4


def test_wrong_ways_to_make_one_are_explained(lib):
    with pytest.raises(TypeError, match="takes its fields by name"):
        lib.point(1, 2)
    with pytest.raises(TypeError, match="point has no field 'address'"):
        lib.point(address=1)
    with pytest.raises(TypeError, match="hidden is opaque"):
        lib.hidden()
    with pytest.raises(TypeError):
        type("Derived", (lib.point,), {})
    with pytest.raises(TypeError):
        object.__new__(lib.point)
    with pytest.raises(TypeError):
        dlcall.Handle()
    with pytest.raises(TypeError, match="cannot be deleted"):
        del lib.point().x


def test_a_copy_has_memory_of_its_own(lib):
    p = copy.copy(lib.origin())
    p.x = 1
    assert (p.x, p.y, lib.origin().x) == (1, -1, 0)


def test_a_const_struct_cannot_be_written(lib):
    p = lib.origin()
    with pytest.raises(TypeError, match="this struct is const"):
        p.x = 1
    assert memoryview(lib.point.borrow(p)).readonly
    with pytest.raises(TypeError, match="const"):
        lib.scale(lib.point.borrow(p), 2)


def test_the_parts_of_a_freed_struct_are_refused(lib):
    s = lib.shape_new()
    s.after = 3
    corner, grid, other = s.corner[0], s.grid, lib.point.borrow(s)
    with memoryview(grid), pytest.raises(RuntimeError, match="cannot be freed"):
        lib.shape_free(s)
    lib.shape_free(s)
    uses = [lambda: s.after, lambda: s.address, lambda: corner.x, lambda: grid[0], lambda: other.x]
    for use in [*uses, lambda: lib.norm(corner), lambda: setattr(s, "after", 1), lambda: bytes(s)]:
        with pytest.raises(ValueError, match="freed"):
            use()


def test_a_part_keeps_a_librarys_struct_alive(lib):
    before = lib.shapes_alive()
    corner = lib.shape_new().corner[1]
    assert (corner.y, lib.shapes_alive()) == (0, before + 1)
    del corner
    assert lib.shapes_alive() == before


def test_the_destructor_never_gets_memory_that_is_not_the_librarys(lib):
    before = lib.shapes_alive()
    own = lib.shape()
    view = lib.shape.borrow(own)
    assert lib.shape_same(own) is own and lib.shape_same(view) is view
    for each in (own, view):
        with pytest.raises(TypeError, match="so the library cannot free it"):
            lib.shape_free(each)
        with each:
            pass
    del own, view, each
    assert lib.shapes_alive() == before


def test_borrow_gives_a_pointer_another_type(lib):
    other = declared()
    p = lib.point(x=3, y=4)
    with pytest.raises(TypeError, match=r"of another library; .*T\.borrow"):
        other.norm(p)
    assert other.norm(other.point.borrow(p)) == 25
    assert other.point.borrow(lib.hide(lib.point(x=2))).x == 2
    assert lib.point.borrow(p.address).y == 4
    assert other.hidden.borrow(p).address == p.address
    with pytest.raises(ValueError, match="but this point has 16"):
        lib.shape.borrow(p)
    with pytest.raises(TypeError, match="takes a handle or an address"):
        lib.point.borrow(None)


def test_the_advice_for_assigning_a_slice_works(lib):
    shape = lib.shape()
    with pytest.raises(TypeError, match=r"shape.bytes takes no slice.*np.asarray"):
        shape.bytes[:2] = [1, 2]
    np.asarray(shape.bytes)[:2] = [1, 2]
    shape.bytes[-1] = 4
    assert shape.bytes == [1, 2, 0, 4]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize(("integer", "real"), [("int", "float"), ("long", "double")])
def test_a_declared_member_may_not_mistake_an_integer_for_a_float(cc, integer, real, monkeypatch):
    def built(theirs, ours):
        text = "typedef struct {{ {} x; }} box; double unbox(box b)"
        return dlcall.compile(
            text.format(theirs) + "{ return b.x; }", declare=text.format(ours) + ";"
        )

    monkeypatch.setenv("CC", cc)
    lib = built(real, real)
    assert lib.unbox(lib.box(x=1.5)) == 1.5
    for pair in (integer, real), (real, integer):
        with pytest.raises(dlcall.CompileError, match=r"<declare>:1:.* static.assert"):
            built(*pair)
