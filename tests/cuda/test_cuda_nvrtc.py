"""backend="nvrtc": what it builds and refuses, its cache, and the files that it makes."""

import os
import pickle
import re
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from cuda_stand_in import HERE, driver_path, isolated, take_record
from launch_support import ON_DEVICE_0, Tensor, last_launch, launch_count, with_nvrtc

import dlcall
from dlcall import _cli
from dlcall._build import Request, cuda, installation
from dlcall._build.nvrtc import compiler, headers
from dlcall._build.nvrtc.state import has_state
from support import ROOT

HEADER = "#include <dlcall.h>\n"
LAUNCH = "DLC_GRID(1) DLC_BLOCK(1) __global__ void"
KERNEL = f"DLC_EXPORT {LAUNCH}"
USE_NVCC = 'NVRTC compiles no host code; build it with nvcc, by backend="nvcc"'
TEMPLATE = f"template <class T DLC_ONE_OF(float, double, int)> {KERNEL} k(T *x DLC_SHAPE(1))"


@pytest.fixture(autouse=True)
def in_empty_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def counting_compilations():
    real = compiler.Nvrtc.compile
    return mock.patch.object(compiler.Nvrtc, "compile", autospec=True, side_effect=real)


def start_in(directory):
    """For an isolated test, with a cache of its own."""
    os.chdir(directory)
    os.environ["DLCALL_CACHE_DIR"] = str(directory / "cache")


# ---- Choosing it -----------------------------------------------------------------------------


@pytest.fixture
def no_compilers(monkeypatch, tmp_path):
    compiler.nvrtc()  # it keeps the headers that it finds, for later tests too
    for name in ("CUDA_HOME", "CUDA_PATH", "CC", "CXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cuda.toolchain, "USUAL_NVCC", str(tmp_path / "nvcc"))


def test_it_is_the_default_without_nvcc_and_needs_no_host_compiler(no_compilers):
    lib = with_nvrtc(f"{HEADER}/** Idle. */\n{KERNEL} k(int n) {{}}", backend=None)
    assert "Idle." in lib.k.__doc__
    with pytest.raises(dlcall.CompileError, match=f"{USE_NVCC}\nhint: nvcc is neither"):
        with_nvrtc(f"{HEADER}DLC_EXPORT void f() {{}}", backend=None)


def test_without_either_compiler_both_are_named(no_compilers, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda", None)
    monkeypatch.setattr("dlcall._build.nvrtc.build.nvrtc", compiler.Nvrtc)
    with pytest.raises(dlcall.CompileError, match=r"(?s)nvcc is neither.*'dlcall\[nvrtc\]'"):
        with_nvrtc(f"{HEADER}{KERNEL} never_built() {{}}", backend=None)


@isolated
def test_compiling_does_not_start_the_driver(tmp_path):
    start_in(tmp_path)
    with_nvrtc(f"{HEADER}{KERNEL} k() {{}}")
    assert take_record() == []


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("-arch=sm_80 -arch=sm_90a", "compute_90a sm_90a"),
        ("-arch=compute_80", "compute_80"),
        ("-arch=compute_80 -code=sm_80,sm_86", "sm_80 sm_86"),
        ("-gencode=arch=compute_90,code=[sm_90,compute_90]", "compute_90 sm_90"),
    ],
)
def test_architectures_are_those_that_nvcc_would_build(flags, wanted):
    request = Request("", (), None, "cuda", flags.split(), (), (), (), backend="nvrtc")
    assert request.targets == wanted.split()


# ---- Sources ---------------------------------------------------------------------------------


def test_device_code_has_what_nvcc_gives_it():
    lib = with_nvrtc(
        "".join(f"#include <{name}>\n" for name in headers.STANDARD if name != "tuple")
        + f"""{HEADER}
        constexpr float lowest = -INFINITY;
        static_assert(lowest < -DBL_MAX && HUGE_VAL > DBL_MAX && HUGE_VALF > FLT_MAX);
        static_assert(INT64_C(1) << 62 == INT64_MAX / 2 + 1 && UINT32_C(0) - 1 == UINT32_MAX);
        static_assert(sizeof(std::int64_t) == 8 && uint(-1) == UINT_MAX && std::max(1, 2) == 2);
        static_assert(std::is_same_v<int32_t, int> && std::numeric_limits<int>::max() == INT_MAX);
        {KERNEL} k(float *x DLC_SHAPE(2), float floor DLC_DEFAULT(-INFINITY)) {{
            assert(x[0] > floor);
            x[1] = std::isnan(x[0]) ? NAN : std::exp(x[0]) * M_PI;
        }}""",
        *("-Werror", "-O3", "--use_fast_math", "-lineinfo", "-std=c++20"),
    )
    assert "floor=-inf" in lib.k.__doc__


def test_standard_headers_put_their_names_in_std():
    includes = "#include <math.h>\n#include <cstdio>\n#include <cstdlib>\n#include <cstring>\n"
    body = 'std::memset(x, 0, std::size_t(std::abs(n))); std::printf("%f", std::exp(*x));'
    assert with_nvrtc(f"{includes}{HEADER}{KERNEL} k(float *x, int n) {{ {body} }}").k


@pytest.mark.parametrize(
    ("flags", "before", "is_kept"),
    [
        ([], "#include <assert.h>", True),
        (["-DNDEBUG"], "", False),
        ([], "#define NDEBUG\n#include <cassert>", False),
        (["-DNDEBUG"], "#include <cassert>\n#undef NDEBUG\n#include <cassert>", True),
    ],
)
def test_ndebug_removes_assertions(flags, before, is_kept):
    source = f"{HEADER}{before}\n{KERNEL} k(int n) {{ assert(n); }}"
    lib = with_nvrtc(source, "-arch=compute_80", "-Werror", *flags)
    assert (b"__assertfail" in Path(lib.__file__).read_bytes()) == is_kept


def test_literals_and_pushed_macros_are_read_as_the_compiler_reads_them():
    raw = '\n#if " /*\n#define N  9\n'
    lib = with_nvrtc(
        f"""{HEADER}#define N 1'000 /* it's
        #if */
        #pragma push_macro("N")
        #undef N
        #define N 3
        {KERNEL} inner(int *x DLC_SHAPE(N)) {{}}
        #pragma pop_macro("N")
        static_assert(sizeof R"x({raw})x" == {len(raw) + 1});
        {KERNEL} outer(int *x DLC_SHAPE(N)) {{}}"""
    )
    assert "int32[3]" in lib.inner.__doc__ and "int32[1000]" in lib.outer.__doc__


def test_missing_header_of_the_annotations_is_named():
    with pytest.raises(dlcall.CompileError, match=r"hint: .* need #include <dlcall\.h>"):
        with_nvrtc(f"{KERNEL} k() {{}}")


@pytest.mark.parametrize("is_declared", [False, True])
def test_layouts_of_vectors_and_structs_are_confirmed(is_declared):
    struct = "struct pair { float2 low; float high[2]; };"
    parameters = "(pair *p DLC_SHAPE(1), uchar3 *c DLC_SHAPE(1), __half2 *h DLC_SHAPE(1))"
    prototype = f"{struct} {KERNEL} k{parameters}"
    source = f"{HEADER}#include <cuda_fp16.h>\n{prototype} {{ c->x = offsetof(pair, high); }}"
    doc = with_nvrtc(source, declare=f"{prototype};" if is_declared else None).k.__doc__
    assert re.findall(r"\w+\[\d\]", doc) == ["float32[4]", "uint8[3]", "float16[2]"]


def test_pairs_may_be_named_by_their_typedefs():
    lib = with_nvrtc(
        f"""{HEADER}#include <cuda_bf16.h>
        #include <cuda_fp16.h>
        {KERNEL} plain(half2 *h DLC_SHAPE(1), nv_bfloat162 *b DLC_SHAPE(2)) {{}}
        template <class T DLC_ONE_OF(half2, float4)> {KERNEL} either(T *x DLC_SHAPE(3)) {{}}"""
    )
    assert re.findall(r"\w+\[\d\]", lib.plain.__doc__) == ["float16[2]", "bfloat16[4]"]
    assert "float16[6]" in lib.either.__doc__


def test_headers_flags_and_conditions_decide_the_prototypes():
    Path("inc").mkdir()
    Path("inc/sizes.h").write_bytes(b"\xef\xbb\xbf#pragma once\r\n// caf\xe9\r\n#define N BASE\r\n")
    Path("first.h").write_text("#define M 2\n")
    lib = with_nvrtc(
        f"""{HEADER}#include <sizes.h>
        #include <sizes.h>
        #include <library_types.h>
        #ifdef __LIBRARY_TYPES_H__  // only the compiler reads the header that defines it
        {KERNEL} right(float *x DLC_SHAPE(N * M)) {{}}
        #else
        {KERNEL} wrong() {{}}
        #endif""",
        *("-DBASE=3", "-include", "first.h"),
        include_dirs=["inc"],
    )
    assert list(lib.__functions__) == ["right"]
    assert "float32[6]" in lib.right.__doc__


def test_headers_nest_up_to_their_limit():
    for level in range(1, 201):
        Path(f"{level}.h").write_text(f'#include "{level - 1}.h"\n' * (level > 1))
    assert with_nvrtc(f'{HEADER}#include "199.h"\n{KERNEL} k() {{}}', include_dirs=["."]).k
    with pytest.raises(dlcall.DeclarationError, match="nest more than 200 deep"):
        with_nvrtc(f'{HEADER}#include "200.h"\n{KERNEL} k() {{}}', include_dirs=["."])


def test_conditions_that_only_the_compiler_can_judge_have_a_limit():
    stack = resource.getrlimit(resource.RLIMIT_STACK)
    unknown = "#ifdef __LIBRARY_TYPES_H__\n#endif\n"
    source = f"{HEADER}#include <library_types.h>\n{KERNEL} k() {{}}\n"
    with mock.patch("dlcall._build.nvrtc.build.MAX_CORRECTIONS", 1):
        assert with_nvrtc(source + unknown).k
        with pytest.raises(dlcall.CompileError, match=r"more than 1 #if conditions.*nvcc"):
            with_nvrtc(source + unknown * 2)
    assert resource.getrlimit(resource.RLIMIT_STACK) == stack


@isolated
def test_kernels_of_several_files_are_declared(tmp_path):
    start_in(tmp_path)
    Path("a.cu").write_text("namespace n { template <class T> __global__ void a(T *x, int) {} }")
    Path("b.cu").write_text("typedef long long int64_t;\n__global__ void b(int64_t n, char c) {}")
    declare = f"""
        namespace n {{
        template <class T DLC_ONE_OF(float, int64_t)>
        DLC_GRID(n) DLC_BLOCK(32) DLC_SHARED(n * sizeof(T)) __global__ void a(T x[n], int n);
        }}
        {LAUNCH} b(int64_t n, char c);"""
    lib = with_nvrtc(None, files=["a.cu", "b.cu"], declare=declare)
    x = Tensor(5, dtype="int64")
    lib.a(x)
    assert (last_launch().shared, last_launch().arguments("Pi")) == (40, (x.address, 5))
    lib.b(-7, 9)
    assert last_launch().arguments("qb") == (-7, 9)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (f"\n{KERNEL} k() {{\n    missing();\n}}", '<source>:4: error: identifier "missing"'),
        (f'#include "bad.h"\n{KERNEL} k() {{}}', 'bad.h:2: error: identifier "nothing"'),
        (f"#if 1\n#error stop\n#endif\n{KERNEL} k() {{}}", "<source>:3: error: #error.* stop"),
        (f"{KERNEL} k() {{\nint unused; }}", '<source>:3: warning.*"unused"'),
        (f"{TEMPLATE} {{\nx->y; }}", "<source>:3: error: expression must have"),
        ("DLC_EXPORT void f() {}", rf"<source>:2: f\(\) is no __global__ function, and {USE_NVCC}"),
        (f"{KERNEL} k() {{}}\nvoid f() {{ k<<<1, 1>>>(); }}", f"<source>:3: .*{USE_NVCC}"),
        (f"{KERNEL} k() {{}}\nvoid f() {{ cudaFree(0); }}", f"<source>:3: .*{USE_NVCC}"),
        (f"#include <vector>\n{KERNEL} k() {{}}", f'<source>:2: .*"vector".*{USE_NVCC}'),
    ],
)
def test_error_has_the_users_line(source, message):
    Path("bad.h").write_text("\nint bad = nothing;\n")
    with pytest.raises(dlcall.CompileError, match=f"(?s){message}") as caught:
        with_nvrtc(HEADER + source, "-Werror")
    assert "dlc_" not in str(caught.value)
    assert (USE_NVCC in str(caught.value)) == (USE_NVCC in message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flags": [ON_DEVICE_0, "-fopenmp"]}, "NVRTC has no flag -fopenmp"),
        ({"flags": [ON_DEVICE_0, "--no-such"]}, "unrecognized option --no-such"),
        ({"flags": ["-arch=all"]}, "NVRTC cannot build for 'all'"),
        ({"libraries": ["cublas"]}, f"the library cublas needs a host compiler, and {USE_NVCC}"),
        ({"declare": f"\n{LAUNCH} k(long n);"}, "<declare>:2: .*disagree on parameter n"),
    ],
)
def test_what_it_cannot_do_is_refused(options, message):
    options = {"flags": [ON_DEVICE_0], "declare": f"{LAUNCH} k(int n);", **options}
    with pytest.raises(dlcall.CompileError, match=message):
        dlcall.compile("__global__ void k(int n) {}", language="cuda", backend="nvrtc", **options)


@pytest.mark.parametrize(
    ("prototype", "message"),
    [
        ("DLC_GRID(1) __global__ void k()", "needs both DLC_GRID and DLC_BLOCK"),
        ("DLC_GRID(1) DLC_BLOCK(1) void k()", "DLC_GRID applies only to a __global__ function"),
        ("DLC_GRID(1) DLC_BLOCK(64, 64) __global__ void k()", "at most 1024 threads, not 4096"),
        ("DLC_GRID(1, 70000) DLC_BLOCK(1) __global__ void k()", "1 to 65535 there, not 70000"),
        ("DLC_GRID(1, 1, 1, 1) DLC_BLOCK(1) __global__ void k()", "one to three sizes"),
        ("DLC_GRID(m) DLC_BLOCK(1) __global__ void k(int n)", "'m' is neither a parameter"),
        ("DLC_GRID(x) DLC_BLOCK(1) __global__ void k(float x)", "'x' is not an integer"),
        (f"DLC_PARALLEL {LAUNCH} k()", "DLC_PARALLEL does not apply"),
        (f"{LAUNCH} k(const char *name)", "'name': it would be in the host's memory"),
        (f"{LAUNCH} k(float2 scale)", "'scale': .* put DLC_UNPACK before it"),
        (f"{LAUNCH} k(cudaStream_t stream)", "leave it out"),
        (f"{LAUNCH} k(DLC_OUT float *sum)", r"use DLC_OUT float sum\[1\]"),
    ],
)
def test_launch_that_cannot_work_is_refused_where_it_is_declared(prototype, message):
    with pytest.raises(dlcall.DeclarationError, match=rf"<source>:2: k\(\): .*{message}"):
        with_nvrtc(f"{HEADER}DLC_EXPORT {prototype} {{}}")


def test_prototype_must_not_depend_on_the_architecture():
    flags = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    with pytest.raises(dlcall.DeclarationError, match="differ between sm_80 and sm_90"):
        with_nvrtc(f"{HEADER}{KERNEL} k(float *x DLC_SHAPE(__CUDA_ARCH__)) {{}}", *flags)


# ---- The cache, and instances -----------------------------------------------------------------


def test_cache_serves_until_a_header_changes():
    source = f'{HEADER}#include "size.h"\n{KERNEL} k(float *x DLC_SHAPE(N)) {{}}'
    for size in (3, 4):
        Path("size.h").write_text(f"#define N {size}\n")
        assert f"float32[{size}]" in with_nvrtc(source).k.__doc__
        with counting_compilations() as compiled:
            assert f"float32[{size}]" in with_nvrtc(source).k.__doc__
        assert not compiled.called


@isolated
def test_instance_compiles_once_and_from_the_sources_of_the_build(tmp_path):
    start_in(tmp_path)
    Path("body.h").write_text("#define BODY *x += 1;\n")
    with counting_compilations() as compiled:
        lib = with_nvrtc(f'{HEADER}#include "body.h"\n{TEMPLATE} {{ BODY }}')
        Path("body.h").write_text("#error changed\n")
        for dtype, count in [("float32", 1), ("int32", 2), ("int32", 2)]:
            lib.k(Tensor(1, dtype=dtype))
            assert (last_launch().symbol[5], compiled.call_count) == (dtype[0], count)
        # Another library from the same file finds the instance in the cache.
        Path("copy.so").write_bytes(Path(lib.__file__).read_bytes())
        dlcall.load("./copy.so").k(Tensor(1, dtype="int32"))
        assert (launch_count(), compiled.call_count) == (4, 2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lib.k, [Tensor(1, dtype="float64") for _ in range(8)]))
    assert (launch_count(), last_launch().symbol[5]) == (12, "d")


@isolated
def test_mistake_in_a_later_instance_is_raised_by_its_call():
    lib = with_nvrtc(f"{HEADER}{TEMPLATE} {{\nstatic_assert(sizeof(T) == 4); }}")
    for _ in range(2):
        with pytest.raises(dlcall.CompileError, match="<source>:3: error: static assertion"):
            lib.k(Tensor(1, dtype="float64"))
    lib.k(Tensor(1))
    assert launch_count() == 1


@pytest.mark.parametrize(
    ("before", "body", "images"),
    [
        ("constexpr int step = 2; __device__ int one() { return 1; }", "*x = step + one();", 2),
        ("__device__ int calls;", "*x = ++calls;", 1),
        ("__device__ int next() { static int calls; return ++calls; }", "*x = next();", 1),
    ],
)
@isolated
def test_instances_that_may_share_a_variable_are_in_one_image(before, body, images):
    lib = with_nvrtc(f"{HEADER}{before}\n{TEMPLATE} {{ {body} }}")
    lib.k(Tensor(1))
    lib.k(Tensor(1, dtype="int32"))
    assert take_record().count("? load") == images


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("int c;", True),  # NVRTC puts it on the device
        ("DEVICE int c{1};", True),
        ("DEVICE S c(1);", True),
        ("DEVICE int c[(4 + 1) / 2] = {0};", True),
        ("DEVICE decltype(1) c{1};", True),
        ("DEVICE __attribute__((aligned(sizeof(int)))) int c{1};", True),
        ("int f() { char q = '\"'; static int c; return q + c++; }", True),
        ("auto f() noexcept -> int { return 1; } S::S(int b) : a(b) {}", False),
        ("DEVICE decltype(1) shared;", True),
        ("DEVICE const char *c;", True),
        ("struct S { int a; } c;", True),
        ("struct S c = {1};", True),
        ("namespace n { template <class U> DEVICE U c[2]; }", True),
        ("struct S { static inline int c = 0; };", True),
        ("typedef int I; using J = int; struct S; enum class E : int { A = 1 };", False),
        ("template <int N = 2> struct __attribute__((aligned(16))) V : S<N> { int a; };", False),
        ("template <> struct V<1> { DEVICE int f() const { return 1; } };", False),
        ("const int c = 1; __attribute__((constant)) int d[2] = {1, 2};", False),
        ("DEVICE int f() { static __attribute__((shared)) int s; return s; }", False),
    ],
)
def test_any_doubt_about_a_variable_keeps_instances_together(text, wanted):
    assert has_state(text.replace("DEVICE", "__attribute__((device))")) == wanted


# ---- Shipping --------------------------------------------------------------------------------


@isolated
def test_pickle_carries_the_kernels_to_a_process_with_another_cache(tmp_path):
    pickled = pickle.dumps(with_nvrtc(f"{HEADER}{TEMPLATE} {{ *x += 2; }}").k)
    code = """if True:
        import pickle, sys
        from launch_support import Tensor, last_launch
        pickle.load(sys.stdin.buffer)(Tensor(1, dtype="int32"))
        print(last_launch().symbol)"""
    start_in(tmp_path)
    assert subprocess.check_output([sys.executable, "-c", code], input=pickled) == b"_Z1kIiEvPT_\n"


@isolated
def test_command_line_builds_every_instance(tmp_path):
    start_in(tmp_path)
    Path("k.cu").write_text(f"{HEADER}{TEMPLATE} {{ *x += 3; }}")
    assert _cli.main(["build", "k.cu", "--backend", "nvrtc", ON_DEVICE_0, "--depfile", "k.d"]) == 0
    assert str(tmp_path / "k.cu") in Path("k.d").read_text()
    with counting_compilations() as compiled:
        for dtype in ("float32", "float64", "int32"):
            dlcall.load("./k.so").k(Tensor(1, dtype=dtype))
    assert (launch_count(), compiled.call_count) == (3, 0)


@pytest.mark.unsanitized
@isolated
def test_c_host_launches_what_is_compiled_and_says_how_to_get_the_rest(tmp_path):
    start_in(tmp_path)
    libraries = installation.LIBRARY_DIR
    flags = ["-I", installation.INCLUDE_DIR, "-L", libraries, f"-Wl,-rpath,{libraries}"]
    subprocess.run(["cc", *flags, HERE / "cuda_host.c", driver_path(), "-ldlcall"], check=True)
    source = f"{HEADER}template <class T DLC_ONE_OF(int, float)> {KERNEL} touch(T *x) {{}}"
    Path("k.cu").write_text(source)
    assert _cli.main(["build", "k.cu", "--backend=nvrtc", "-arch=compute_80"]) == 0
    whole, lazy = (
        subprocess.run(["./a.out", path], capture_output=True, text=True)
        for path in ("./k.so", with_nvrtc(source, "-arch=compute_80").__file__)
    )
    assert (whole.returncode, whole.stdout.count("launch on 201 in primary:1")) == (0, 2)
    assert lazy.returncode == 1 and "`dlcall build` makes a library that has every" in lazy.stdout


@pytest.mark.parametrize("path", ["tests/cuda/launch_kernels.cu", "examples/cuda_rmsnorm.cu"])
def test_every_instance_of_the_gpu_tests_kernels_builds(path):
    arguments = [str(ROOT / path), "--backend=nvrtc", "-arch=sm_90", "-Werror", "-o", "k.so"]
    assert _cli.main(["build", *arguments]) == 0
    assert re.search(rb"\n_Z\w+_backwardI13__nv_bfloat16\w+\n", Path("k.so").read_bytes())


def test_damaged_file_is_refused():
    data = Path(with_nvrtc(f"{HEADER}{KERNEL} k() {{}}").__file__).read_bytes()
    for index, (damaged, message) in enumerate(
        [
            (data[:12], "truncated"),
            (data[:-1], "truncated"),
            (data[:-9] + b"\xff" + data[-8:], "checksum"),
            (data[:8] + b"\xff" + data[9:], "ABI version 255"),
        ]
    ):
        Path(f"{index}.so").write_bytes(damaged)
        with pytest.raises(dlcall.LoadError, match=message):
            dlcall.load(f"./{index}.so")
