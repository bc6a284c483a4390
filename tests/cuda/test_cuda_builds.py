"""nvcc really compiles and links, with no GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda_stand_in import NO_DEVICE, isolated, make_fail

import dlcall
from dlcall import _cli
from dlcall._build import Request, cuda
from support import ROOT, run_python

ARCHITECTURE = "-arch=sm_80"
NEEDS_HOPPER = """
    #define FIRST_(first, ...) first
    #define FIRST(...) FIRST_(__VA_ARGS__, 0)
    #if FIRST(__CUDA_ARCH_LIST__) != 900
    #error "prototypes are looked for with other architectures than those of the build"
    #endif
"""


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    for name in ("TORCH_CUDA_ARCH_LIST", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_driver(tmp_path):
    """An environment in which the driver cannot be loaded, on a machine that has one too."""
    (tmp_path / "libcuda.so.1").write_bytes(b"")
    return {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}


def request(*flags):
    return Request("", (), None, "cuda", flags, (), (), ())


def targets(*flags):
    return [value.partition("code=")[2] or value for _, value in request(*flags).nvcc.options]


def compile_text(source, declare, *flags, **options):
    flags = [ARCHITECTURE, *flags]
    return dlcall.compile(source, language="cuda", declare=declare, flags=flags, **options)


def test_example_compiles_loads_and_says_what_a_launch_lacks(without_driver):
    output = run_python(
        f"""
        import array, types, dlcall
        source = {str(ROOT / "examples" / "cuda_rmsnorm.cu")!r}
        flags = [{ARCHITECTURE!r}, "-Wall", "-Werror", "-Wno-unused-function"]
        lib = dlcall.compile(files=[source], flags=flags)
        interface = dict(version=3, shape=(1,), typestr="<f4", data=(4096, False))
        for x in array.array("f", [1]), types.SimpleNamespace(__cuda_array_interface__=interface):
            try:
                lib.rmsnorm(x, x)
            except (RuntimeError, ValueError) as error:
                print(error)
        print(lib.__file__)
        """,
        env=without_driver,
    ).splitlines()
    assert "no overload takes 'x' of float32" in output[0] and output[1].endswith("on CUDA")
    assert re.match(r"rmsnorm\(\).*libcuda.so.1.*install the driver", output[-2])
    dynamic = subprocess.check_output(["readelf", "-dW", "--dyn-syms", output[-1]], text=True)
    assert "libc.so" in dynamic
    assert not re.search(r"libcuda|PATH\).*(cuda|nvidia)| cuda[A-Z]", dynamic)


@pytest.mark.needs(package="torch")
def test_benchmark_compiles_and_prints_no_figure_without_a_gpu(without_driver):
    output = run_python(
        f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from bench import __main__, cuda
        print(*sorted(cuda.kernels([{ARCHITECTURE!r}]).__functions__))
        try:
            cuda.measure()
        except cuda.Unavailable as reason:
            print(reason)
        """,
        env=without_driver,
    )
    assert output == "add noop repeat\nthere is no GPU that torch can use\n"


def test_global_function_cannot_be_declared_as_a_host_function():
    with pytest.raises(dlcall.DeclarationError, match="declare the host function that launches it"):
        compile_text("__global__ void __launch_bounds__(32) k(float *x) {}", "void k(float x[1]);")


def test_command_line_builds_cuda_with_c_and_cplusplus():
    Path("k.cu").write_text(
        f"{NEEDS_HOPPER}#include <cuda_fp16.h>\n"
        "__global__ void zero(__half *x) { *x = __float2half(0); }\n"
        "void clear(__half *x, cudaStream_t stream) { zero<<<1, 1, 0, stream>>>(x); }\n"
        'extern "C" long from_cuda() { return __cplusplus; }\n'
    )
    Path("m.cpp").write_text(
        'extern "C" long from_cuda();\nlong from_cplusplus() { return from_cuda() + STEP; }'
    )
    Path("n.c").write_text("#include <dlcall.h>\nDLC_EXPORT int from_c(void) { return STEP; }")
    Path("k.h").write_text(
        "DLC_CUDA void clear(dlc_f16 x[1], dlc_stream stream); long from_cplusplus(void);"
    )
    flags = ["-arch", "sm_90", "-lineinfo", "--use_fast_math", "-Xcompiler", "-Wall,-DSTEP=3"]
    flags += ["-std=c11", "-std=c++20"]
    assert _cli.main(["build", "k.cu", "m.cpp", "n.c", "--declare", "k.h", *flags]) == 0
    lib = dlcall.load("./k.so")
    assert (lib.from_c(), lib.from_cplusplus()) == (3, 202002 + 3)
    assert b"sm_90" in Path("k.so").read_bytes()


def test_header_of_the_device_pass_alone_is_tracked_and_text_stays_text(monkeypatch):
    odd = Path("a, b $(touch ran) `touch ran` 'é\"")
    odd.mkdir()
    (odd / "device.h").write_text("#define VALUE 1\n")
    Path("here.h").write_text("const char *text() { return TEXT; }\n")
    source = '#include "here.h"\n#ifdef __CUDA_ARCH__\n#include <device.h>\n#endif\n'
    text = "a, $(touch ran); `touch ran`"

    def build():
        return compile_text(
            source, "const char *text(void);", f'-DTEXT="{text}"', include_dirs=[odd]
        )

    assert build().text() == text
    assert not Path("ran").exists()
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "run")
        assert build().text() == text
    (odd / "device.h").write_text("#error the header has changed\n")
    with pytest.raises(dlcall.CompileError, match="the header has changed"):
        build()


def test_error_points_at_the_users_line():
    Path("k.cu").write_text("void f() {}\n\n__global__ void k() { missing(); }\n")
    with pytest.raises(dlcall.CompileError, match=r"k\.cu:3: error: .*missing") as caught:
        dlcall.compile(files=["k.cu"], declare="void f(void);", flags=[ARCHITECTURE])
    assert "dlcall-build" not in str(caught.value)


def test_declaration_that_disagrees_is_refused():
    with pytest.raises(dlcall.CompileError, match=r"<declare>:2: .*disagree on parameter x"):
        compile_text("void f(double *x) {}", "\nDLC_CUDA void f(float x[1]);")


def test_an_annotated_source_needs_no_declarations():
    source = """
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        #include <dlcall.h>
        namespace ops {
        template <class T, int D> __global__ void copy(const T *x, T *y) { y[D - 1] = x[0]; }

        /** Launches it. */
        template <class T DLC_ONE_OF(float, half, __nv_bfloat16), int D DLC_ONE_OF(2, 4)>
        DLC_EXPORT DLC_CUDA cudaError_t launch(const T *__restrict__ x DLC_SHAPE(D),
                                               DLC_OUT T *y DLC_SHAPE(D), cudaStream_t stream = 0) {
            copy<T, D><<<1, 1, 0, stream>>>(x, y);
            return cudaGetLastError();
        }
        DLC_EXPORT static __host__ __device__ float first(const __half *x) { return *x; }
        template <class V DLC_ONE_OF(float4, half2)> DLC_EXPORT int lanes(const V *x DLC_SHAPE(1)) {
            return sizeof(V) / sizeof(x->x);
        }
        }"""
    lib = compile_text(source, None, "-Werror")
    assert (lib.lanes(np.ones(4, "f4")), lib.lanes(np.ones(2, "f2"))) == (4, 2)
    assert lib.first(np.array([1.5], "f2")) == 1.5
    assert "Launches it." in lib.launch.__doc__
    assert re.findall(r">: x: (.*?);", lib.launch.__doc__) == [
        f"{dtype}[{d}]" for dtype in ("float32", "float16", "bfloat16") for d in (2, 4)
    ]
    with pytest.raises((TypeError, ValueError), match=r"(?i)cuda"):
        lib.launch(np.ones(2, "f4"))


def test_missing_declarations_are_asked_for():
    with pytest.raises(dlcall.DeclarationError, match=r"DLC_EXPORT .* declare="):
        compile_text("void f() {}", None)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-Xptxas=$(touch ran)", "shell"),
        ("-maxrregcount=1;touch ran", "shell"),
        ("-rdc=true", "device link"),
        ("--relocatable-device-code=true", "device link"),
        ("-gencode", "needs a value"),
        ("--no-such-option", "no-such-option"),
    ],
)
def test_flag_that_cannot_work_is_refused(flag, message):
    with pytest.raises(dlcall.CompileError, match=message):
        compile_text("void f() {}", "void f(void);", flag)
    assert not Path("ran").exists()


# ---- Finding nvcc ---------------------------------------------------------------------------


def test_cuda_home_chooses_nvcc_and_is_in_the_key(monkeypatch, tmp_path):
    usual = request(ARCHITECTURE).key()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(dlcall.CompileError, match=r"CUDA_HOME is .*has no bin/nvcc"):
        compile_text("void f() {}", "void f(void);")
    Path("bin").mkdir()
    Path("bin/nvcc").write_text("#!/bin/sh\necho the other nvcc >&2; exit 1\n")
    Path("bin/nvcc").chmod(0o755)
    assert request(ARCHITECTURE).key() != usual
    with pytest.raises(dlcall.CompileError, match="the other nvcc"):
        compile_text("void f() {}", "void f(void);")


def test_missing_nvcc_says_what_to_install(monkeypatch, tmp_path):
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cuda.toolchain, "USUAL_NVCC", str(tmp_path / "nvcc"))
    with pytest.raises(dlcall.CompileError, match=r"nvcc is neither.*install the CUDA toolkit"):
        compile_text("void f() {}", "void f(void);")


# ---- The architecture -----------------------------------------------------------------------


@pytest.mark.parametrize(
    ("listing", "wanted"),
    [
        ("8.6", ["sm_86"]),
        ("9.0a; 8.0 8.0", ["sm_80", "sm_90a"]),
        ("12.0+PTX", ["compute_120", "sm_120"]),
        ("Ada", ["compute_89", "sm_89"]),
        ("Ampere+Tegra", ["sm_87"]),
    ],
)
def test_architectures_come_from_torchs_list(monkeypatch, listing, wanted):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listing)
    assert targets() == wanted


@pytest.mark.parametrize("listing", ["86", "8.", "sm_86", "8.6+ptx", "8.6,9.0", "9.0$x"])
def test_malformed_list_is_refused(monkeypatch, listing):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listing)
    with pytest.raises(dlcall.CompileError, match=f"has '{re.escape(listing)}'"):
        request()


def test_listed_architectures_are_all_built_and_scanned_for(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0;10.0")
    source = "__global__ void k() {}\nint count() { return (int)sizeof(listed) / 4; }"
    source = NEEDS_HOPPER + "static const int listed[] = {__CUDA_ARCH_LIST__};\n" + source
    assert dlcall.compile(source, language="cuda", declare="int count(void);").count() == 2


def test_inherited_architecture_is_scanned_for_and_cuda_errors_pass_as_numbers(monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-gencode=arch=compute_90,code=sm_90")
    source = """
        template <class T> cudaError_t launch(T *x, cudaStream_t) { return cudaSuccess; }
        cudaError_t next(cudaError_t error, float) { return cudaError_t(error + 1); }
        cudaError_t next(cudaError_t error, double) { return cudaSuccess; }"""
    declare = """DLC_CUDA cudaError_t launch(float x[1], cudaStream_t stream);
                 cudaError_t next(cudaError_t error, float x);"""
    assert dlcall.compile(NEEDS_HOPPER + source, language="cuda", declare=declare).next(1, 0) == 2


def test_flag_overrides_the_list_and_both_are_in_the_key(monkeypatch):
    keys = set()
    for listing in ("8.0", "8.6"):
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listing)
        keys.add(request().key())
    for flags in (
        ["-arch=sm_90"],
        ["--gpu-architecture", "sm_90"],
        ["-gencode", "arch=compute_90,code=sm_90"],
    ):
        assert targets(*flags) == ["sm_90"]
        keys.add(request(*flags).key())
    assert len(keys) == 4


@isolated
def test_architectures_come_from_the_driver():
    os.environ.pop("TORCH_CUDA_ARCH_LIST", None)
    assert targets() == ["sm_120", "sm_86"]
    key = request().key()
    for listing in ("8.6 12.0", "native"):
        os.environ["TORCH_CUDA_ARCH_LIST"] = listing
        assert request().key() == key


@isolated
def test_driver_without_a_device_asks_for_an_architecture():
    os.environ.pop("TORCH_CUDA_ARCH_LIST", None)
    make_fail("cuInit", NO_DEVICE)
    for flags in ([], ["-arch=native"]):
        with pytest.raises(dlcall.CompileError, match=r"cuInit failed.*-arch=sm_90"):
            request(*flags)


def test_missing_driver_asks_for_an_architecture(without_driver):
    Path("k.cu").write_text("void f() {}")
    command = [sys.executable, "-m", "dlcall", "build", "k.cu"]
    environment = {**os.environ, **without_driver}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"driver did not load.*-arch=sm_90.*TORCH_CUDA_ARCH_LIST", done.stderr)


@pytest.mark.parametrize(
    ("path", "backend", "name"),
    [("cuda/cpu_kernels.cu", "nvcc", "indices"), ("checking/planted.cu", "nvrtc", "in_turns")],
)
def test_what_the_cpu_backend_is_tested_on_is_real_cuda(path, backend, name):
    lib = dlcall.compile(files=[ROOT / "tests" / path], backend=backend, flags=[ARCHITECTURE])
    assert isinstance(getattr(lib, name), dlcall.Function)
