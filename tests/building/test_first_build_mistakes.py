"""What a build says about a newcomer's usual mistakes, and which warnings it takes for errors."""

import array
import re
import subprocess

import pytest
from building_support import HEADER, cli, returning, write

import dlcall

VALID = returning(1)
SHAPED = "void f(int n, int d, const float x[n][d])"


@pytest.fixture(params=["gcc", "clang"])
def compiler(request, monkeypatch):
    monkeypatch.setenv("CC", request.param)
    monkeypatch.setenv("CXX", {"gcc": "g++", "clang": "clang++"}[request.param])


def hints(source=None, **options):
    with pytest.raises(dlcall.CompileError) as caught:
        dlcall.compile(source, **options)
    return [line[6:] for line in str(caught.value).splitlines() if line.startswith("hint: ")]


@pytest.mark.parametrize(
    ("source", "options", "advice"),
    [
        ("void f(const float x[n], int n) {}", {}, "before its array; move 'n'"),
        ("void f(int m, float x[m][2 * d], float *y,\nint d) {}", {}, "move 'd'"),
        ("void f(int n, float a = 2) {}", {}, "float a DLC_DEFAULT(2)"),
        (
            SHAPED + " {}",
            {"language": "c++", "declare": SHAPED + ";"},
            "write `float *x DLC_SHAPE(n)`",
        ),
        ("void f(float x[n], int n) {}", {"language": "c++", "declare": "void f(void);"}, "*x`"),
        ("#include <vector>", {}, 'language="c++"'),
        ("__global__ void k(float *x) { x[threadIdx.x] = 1; }", {}, 'language="cuda"'),
        ("__global__ void k() {}", {"language": "c++", "declare": "void f(void);"}, '"cuda"'),
        (VALID, {"flags": ["-O2 -g"]}, "a word of its own: '-O2', '-g'"),
        (VALID, {"flags": ["-std=c11 -g"]}, "'-std=c11', '-g'"),
        (VALID, {"flags": ["-lm -lc"]}, "'-lm', '-lc'"),
        (VALID, {"libraries": ["-lm"]}, "write 'm', not '-lm'"),
        (VALID, {"libraries": ["libm"]}, "write 'm', not 'libm'"),
    ],
)
def test_a_usual_mistake_gets_one_hint(compiler, source, options, advice):
    (hint,) = hints(HEADER + source + "\n" + returning(2).replace(" f(", " g("), **options)
    assert advice in hint


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("float table[n];", {}),
        ("float table[n], other[2];", {}),
        ("void g(float x[SIZE], int n) {}", {}),
        ("int g(int *x) { return x[n]; }", {}),
        ("#include <no_such_header.h>", {}),
        ("#include <stdio>", {}),
        ("<<<<<<< HEAD", {}),
        ("#define __device__\n__device__ int g(void) { return missing; }", {}),
        ("#include <vectr>", {"language": "c++", "declare": "int f(void);"}),
        ("int a = ;", {"flags": ["-DTEXT=a b", "-O2"]}),
        ("", {"libraries": ["no_such_library"]}),
    ],
)
def test_other_errors_get_no_hint(compiler, source, options):
    assert hints(f"{VALID}{source}\n", **options) == []


def test_a_file_gets_hints_too_and_at_most_two(compiler):
    path = write("k.c", HEADER + "DLC_EXPORT void f(float x[a][b][c], int a, int b, int c) {}")
    assert [hint[-11:] for hint in hints(files=[path])] == ["'a' forward", "'b' forward"]


def test_nvcc_gets_the_hint_for_dimensions():
    (hint,) = hints(SHAPED + " {}", language="cuda", declare=SHAPED + ";", flags=["-arch=sm_80"])
    assert "write `float *x DLC_SHAPE(n)`" in hint


@pytest.mark.parametrize(
    ("language", "body", "warning"),
    [
        ("c", "if (n) return n;", "return-type"),
        ("c++", "if (n) return n;", "return-type"),
        ("c", "float *p = &n; return n + !p;", "incompatible-pointer-types"),
        ("c", "int *p = n; return n + !p;", "int-conversion"),
    ],
)
def test_a_warning_of_wrong_numbers_is_an_error_by_default(compiler, language, body, warning):
    source, options = f"int f(int n) {{ {body} }}", {"language": language, "declare": "int f(int);"}
    with pytest.raises(dlcall.CompileError, match=f"hint: .*-Wno-error={warning}"):
        dlcall.compile(source, **options)
    assert dlcall.compile(source, flags=[f"-Wno-error={warning}"], **options).f(3) == 3


def test_a_function_with_c_linkage_may_return_a_class(compiler):
    source = """
    struct Pair { int a = 1, b = 2; };
    extern "C" Pair make() { return {}; }
    extern "C" int f() { return make().b; }"""
    assert dlcall.compile(source, language="c++", declare="int f(void);").f() == 2


def test_a_missing_return_is_an_error_in_cuda_host_code():
    source = "int f(int n) { if (n) return n; }"
    with pytest.raises(dlcall.CompileError, match="return-type"):
        dlcall.compile(source, language="cuda", declare="int f(int);", flags=["-arch=sm_80"])


@pytest.mark.parametrize("flag", ["-c", "-S", "-E", "-o"])
def test_a_flag_that_stops_before_linking_is_refused(flag):
    with pytest.raises(dlcall.CompileError, match=f"links a library; leave out {flag}$"):
        dlcall.compile(VALID, flags=[flag])


def test_the_command_line_refuses_it_too():
    assert "leave out -c" in cli("build", write("k.c", VALID), "-c", status=1).stderr


def test_the_linker_may_have_flags_of_those_names():
    assert dlcall.compile(VALID, flags=["-Xlinker", "-S", "-Xlinker", "-E"]).f() == 1


FORTRAN = "subroutine scale(n, x)\n  integer n\n  double precision x(n)\n  x = 2 * x\nend\n"


@pytest.mark.parametrize(
    "arguments",
    [{"files": ["code.f90"]}, {"source": FORTRAN}, {"source": FORTRAN, "language": "fortran"}],
)
def test_fortran_is_refused_with_the_way_to_bind_it(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code.f90").write_text(FORTRAN)
    with pytest.raises((dlcall.CompileError, ValueError), match="not compile Fortran") as caught:
        dlcall.compile(**arguments)
    command, declare = re.search(r'`(gfortran .*?)`.*declare="(.*)"', str(caught.value)).groups()
    subprocess.run(command.split(), check=True)
    x = array.array("d", [1, 2])
    dlcall.load("code.so", declare=declare).scale_(x)
    assert x.tolist() == [2, 4]
