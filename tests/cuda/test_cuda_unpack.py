"""DLC_UNPACK on `__global__` functions: the bytes that reach the driver, and values on the CPU."""

import functools
import struct

import numpy as np
import pytest
from cuda_stand_in import HERE, driver_path, isolated
from launch_support import ON_DEVICE_0, STRICT, Tensor, last_launch

import dlcall

DECLARED = """
template <class T> struct Params {
    unsigned short n;
    const T *x DLC_SHAPE(n);
    DLC_OUT T *y DLC_SHAPE(n);
    float by;
};
template <class T DLC_ONE_OF(float, __half)>
DLC_GRID(1) DLC_BLOCK(n) __global__ void times(DLC_UNPACK Params<T> p);
"""


@functools.cache
def kernels(backend):
    files, flags = [HERE / "unpack_kernels.cu"], [*STRICT, ON_DEVICE_0]
    if backend == "nvcc":
        files.append(driver_path())
        flags += ["-cudart=none", "--no-compress"]
    return dlcall.compile(files=files, declare=DECLARED, flags=flags, backend=backend)


@pytest.mark.parametrize("backend", ["nvcc", "nvrtc"])
@pytest.mark.needs(package="cpu_torch")
@isolated
def test_members_arrive_where_the_compiler_has_them_and_the_rest_is_zero(backend):
    for dtype in ("float32", "float16"):
        x = Tensor(3, 7, dtype=dtype, strides=(9, 1))
        y = kernels(backend).shift(0.5, True, x, -2)
        seen = last_launch()
        assert (seen.grid, seen.block) == ((3, 1, 1), (7, 1, 1))
        assert seen.places == [(0, 4), (8, 40), (48, 2)]
        wanted = struct.pack("f4xii?PqPh", 0.5, 3, 7, True, x.address, 9, y.data_ptr(), -2)
        assert seen.data[:50] == wanted

        x = Tensor(5, dtype=dtype)
        y = kernels(backend).times(x, 0.25)
        seen = last_launch()
        assert seen.places == [(0, 48)] and ("half" in seen.symbol) == (dtype == "float16")
        assert seen.data[:48] == struct.pack("8xP8xfPH6x", x.address, 0.25, y.data_ptr(), 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_values_on_the_cpu(dtype):
    x = np.arange(27, dtype=dtype).reshape(3, 9)[:, 2:]
    np.testing.assert_array_equal(kernels("cpu").shift(0.5, True, x, -2), -(x - 1.5))
    np.testing.assert_array_equal(kernels("cpu").times(x[1], 0.25), x[1] / 4)
