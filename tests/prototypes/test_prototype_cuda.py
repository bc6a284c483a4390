"""DLC_CUDA, streams and CUDA's own types."""

import pytest
from prototype_tools import declared, records, scan

from dlcall import DeclarationError
from dlcall import _prototypes as front
from dlcall._prototypes.distribution import distribute


@pytest.mark.parametrize("spelling", ["dlc_stream", "cudaStream_t", "CUstream"])
def test_stream_is_supplied(spelling):
    prototypes = front.parse_declarations(f"DLC_CUDA void f(float *x, {spelling} s);")
    assert records(prototypes)[-1] == "stream s"
    assert front.signature_text(prototypes).splitlines()[0].endswith(b" cuda")


def test_stream_is_known_in_scanned_source():
    assert records(scan("DLC_EXPORT DLC_CUDA void f(dlc_stream s) {}")) == ["stream s"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("__half", "float16"),
        ("half", "float16"),
        ("__nv_bfloat16", "bfloat16"),
        ("nv_bfloat16", "bfloat16"),
        ("__nv_fp8_e4m3", "float8_e4m3fn"),
        ("__nv_fp8_e5m2", "float8_e5m2"),
    ],
)
def test_cuda_types_are_known_in_declarations(name, dtype):
    assert declared(f"DLC_CUDA cudaError_t f(const {name} x[2]);") == [
        "returns number type=int32",
        f"array x type={dtype} dim=2",
    ]


def test_half_stays_usable_as_a_name():
    assert declared("void f(int half, const float x[2 * half]);")[0] == "number half type=int32"


def test_device_tells_overloads_apart():
    cpu = "DLC_EXPORT_AS(f) void a(float x[2]);"
    cuda = "DLC_EXPORT_AS(f) DLC_CUDA void b(float x[2], dlc_stream s);"
    assert len(declared(cpu + cuda)) == len(declared(cuda + cpu)) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void f(dlc_stream s);", "add DLC_CUDA"),
        ("DLC_CUDA void f(DLC_OPTIONAL dlc_stream s);", "DLC_OPTIONAL applies only"),
        ("DLC_CUDA void f(dlc_stream s DLC_DEFAULT(0));", "DLC_DEFAULT applies only"),
        ("DLC_CUDA void f(DLC_OUT float *sum);", r"use DLC_OUT float sum\[1\]"),
        ("DLC_CUDA dlc_stream f(void);", "cannot be returned"),
        (
            "DLC_EXPORT_AS(f) void a(dlc_tensor *x); DLC_EXPORT_AS(f) DLC_CUDA void b(float *x);",
            "never be chosen",
        ),
    ],
)
def test_misuse_is_refused(text, message):
    with pytest.raises(DeclarationError, match=message):
        declared(text)


def test_any_number_of_distinct_axes_is_accepted():
    arrays = "".join(f", int x{i}[{i}][n + {i}]" for i in range(1, 100))
    assert len(declared(f"void f(int n{arrays});")) == 100


KERNEL = "__attribute__((global)) void k(int n, float *x) {}"


@pytest.mark.parametrize(
    "unit", [KERNEL, f"static {KERNEL}", f"template <class T> {KERNEL}", KERNEL + "void k() {}"]
)
def test_kernel_is_not_taken_for_a_host_function(unit):
    prototypes = front.parse_declarations("DLC_CUDA void k(int n, float x[n]);")
    with pytest.raises(DeclarationError, match=r"k\(\).*the host function that launches it"):
        distribute(prototypes, [unit])


def test_host_function_may_share_its_kernels_name():
    prototypes = front.parse_declarations("DLC_CUDA void k(int n, float x[n], dlc_stream s);")
    unit = KERNEL + "void k(int n, float *x, cudaStream_t s) {}"
    assert distribute(prototypes, [unit]) == [prototypes, []]


def test_kernel_without_its_launch_is_refused_in_declarations():
    with pytest.raises(DeclarationError, match=r"k\(\): it is a __global__ function"):
        declared("__global__ void k(int n, float x[n]);")
