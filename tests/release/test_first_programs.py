"""Programs that ran on release 1, when every struct was opaque."""

import numpy as np
import pytest

import dlcall

FUNCTIONS = """
struct s *make(void) { static struct s one; one.x = 4; return &one; }
int get(struct s *p) { return p->x; }
"""
PROTOTYPES = "DLC_EXPORT struct s *make(void); DLC_EXPORT int get(struct s *p);"
WITH_ENUM = "#include <dlcall.h>\nenum e { A }; struct s { enum e kind; char c; int x; };"


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (WITH_ENUM + PROTOTYPES, {"flags": ["-fshort-enums"]}),
        ("struct s { long hidden; int x; };", {"declare": "struct s { int x; };" + PROTOTYPES}),
        (
            "class s { int hidden; public: int x; };",
            {"declare": "struct s { int hidden, x; };" + PROTOTYPES, "language": "c++"},
        ),
    ],
    ids=["flag", "other members", "private members"],
)
def test_a_handle_needs_no_layout(source, options, capfd):
    lib = dlcall.compile(source + FUNCTIONS, verbose=True, **options)
    assert "warning: structs are opaque" in capfd.readouterr().err
    handle = lib.make()
    assert lib.get(handle) == 4 and not hasattr(handle, "x")
    with pytest.raises(TypeError, match=r"opaque.*did not confirm"):
        lib.s()


@pytest.mark.parametrize(
    "parameter",
    ["struct s p", "DLC_OUT struct s *p", "struct s p[2]", "void (*f)(struct s p[2])"],
)
def test_a_wrong_layout_that_a_call_would_use_is_an_error(parameter):
    source = f"{WITH_ENUM} DLC_EXPORT void f({parameter}) {{}}"
    with pytest.raises(dlcall.CompileError, match="a flag or attribute changes"):
        dlcall.compile(source, flags=["-fshort-enums"])


def test_numpy_holds_handles_as_objects():
    lib = dlcall.compile(WITH_ENUM + PROTOTYPES + FUNCTIONS)
    handle = lib.make()
    for held in (np.array([handle, handle]), np.array([handle, handle], object)):
        assert held.shape == (2,) and held[1] is handle
    with pytest.raises(TypeError, match="borrow"):
        memoryview(handle)
    assert bytes(handle) == memoryview(type(handle).borrow(handle)) == bytes(lib.s(x=4))
