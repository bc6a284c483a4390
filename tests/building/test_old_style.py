"""K&R definitions, as in much numerical code, against `declare=`."""

import numpy as np
import pytest

import dlcall

SOURCE = """
double weigh();
static int before(int);
/* The order of the declarations is free, and `skip` has none. */
double weigh(x, n, by, skip, first)
float by;             /* arrives as a double */
register int n;
double x[], *first;
{
    double sum = 0;
    for (*first = x[0]; n > skip;) sum += by * x[--n];
    return sum;
}
#define by 7
"""
DECLARE = "double weigh(const double x[n], int n, double by, int skip, DLC_OUT double *first);"


@pytest.fixture(params=["gcc", "clang"])
def built(request, monkeypatch):
    monkeypatch.setenv("CC", request.param)
    return lambda declare: dlcall.compile(
        SOURCE, declare=declare, flags=["-std=gnu17", "-Wno-implicit-int"]
    )


def test_a_declaration_that_agrees_binds(built):
    assert built(DECLARE).weigh(np.array([1.0, 2, 4]), 0.5, 1) == (3, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "double x",
            "float x",
            r"'x' is `const float \*` in declare= and `double \*` in the source",
        ),
        ("double by", "float by", "'by' is `float` in declare= and `double` in the source"),
        (", DLC_OUT double *first", "", "has 5 parameters in the source, and 4 in declare="),
        ("int n, double by, int skip", "int skip, double by, int n", "'n'|'skip'"),
    ],
)
def test_one_that_disagrees_is_refused(built, old, new, message):
    with pytest.raises(dlcall.Error, match=message):
        built(DECLARE.replace(old, new))


def test_a_prototype_in_the_source_has_the_last_word(monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    source = "float half(float); float half(x) float x; { return x / 2; }"
    assert dlcall.compile(source, declare="float half(float);", flags=["-std=gnu17"]).half(3) == 1.5


def test_the_definition_counts_before_a_callers_declaration(tmp_path):
    (tmp_path / "a.c").write_text("double head(void *); double use(void *p) { return head(p); }")
    (tmp_path / "b.c").write_text("double head(x) double x[]; { return x[0]; }")
    files = [tmp_path / "a.c", tmp_path / "b.c"]
    lib = dlcall.compile(files=files, declare="double head(double x[1]);", flags=["-std=gnu17"])
    assert lib.head(np.array([3.0])) == 3
