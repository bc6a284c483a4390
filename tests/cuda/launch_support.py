"""Libraries of `__global__` functions, and tensors and launches as the stand-in sees them."""

import ctypes
import functools
import math
import struct
from typing import NamedTuple

from cuda_producers import Description, Hidden, Managed
from cuda_stand_in import HERE, driver, driver_path

import dlcall

STRICT = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-function"]  # CUDA's headers, under clang
ON_DEVICE_0 = "-gencode=arch=compute_86,code=sm_86"
# DLPack's code and bits.
_DTYPES = {"float32": (2, 32), "float16": (2, 16), "bfloat16": (4, 16), "int32": (0, 32)}
_DTYPES |= {"int64": (0, 64), "float64": (2, 64)}


@functools.cache
def kernels(backend):
    """launch_kernels.cu. From nvcc it runs on device 0 alone, with the stand-in as its runtime."""
    files, flags = [HERE / "launch_kernels.cu"], [*STRICT, ON_DEVICE_0]
    if backend == "nvcc":
        files.append(driver_path())
        flags += ["-cudart=none", "--no-compress"]
    else:
        flags.append("-gencode=arch=compute_120,code=sm_120")
    return dlcall.compile(files=files, flags=flags, backend=backend)


def with_nvrtc(source, *flags, **options):
    has_architecture = any("arch" in flag for flag in flags)
    flags = [*flags, *[ON_DEVICE_0] * (not has_architecture)]
    options.setdefault("backend", "nvrtc")
    return dlcall.compile(source, language="cuda", flags=flags, **options)


class Tensor(Hidden):
    """Any shape, at an address of its own. Its memory is real only up to 64 KiB."""

    def __init__(self, *shape, dtype="float32", strides=None, device=0):
        super().__init__([0] * (1 << 14), device)
        dense = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._shape, self._strides, self._dtype = shape, strides or dense, dtype

    def managed(self):
        shape, strides = ((ctypes.c_int64 * len(x))(*x) for x in (self._shape, self._strides))
        code, bits = _DTYPES[self._dtype]
        dtype = code | bits << 8 | 1 << 16
        tensor = Description(self.address, *self.place(), len(shape), dtype, shape, strides, 0)
        return Managed((1, 3), None, None, 0, tensor)


class _LastLaunch(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("architecture", ctypes.c_int),
        ("count", ctypes.c_int),
        ("offsets", ctypes.c_int * 128),
        ("sizes", ctypes.c_int * 128),
        ("geometry", ctypes.c_uint * 7),
        ("bytes", ctypes.c_ubyte * 4096),
    )


class Launch(NamedTuple):
    symbol: str
    architecture: int  # 0 for PTX
    grid: tuple
    block: tuple
    shared: int
    places: list  # each parameter's offset and size, from the cubin
    data: bytes

    def arguments(self, types):
        """`types` has struct's code for each parameter, and must fit the cubin's own layout."""
        sizes = [struct.calcsize(code) for code in types]
        ends = [struct.calcsize(types[: i + 1]) for i in range(len(types))]
        assert self.places == [(end - size, size) for end, size in zip(ends, sizes, strict=True)]
        return struct.unpack_from(types, self.data)


def last_launch():
    last = _LastLaunch.in_dll(driver(), "stand_in_last_launch")
    places = list(zip(last.offsets, last.sizes, strict=True))[: last.count]
    grid, block, shared = tuple(last.geometry[:3]), tuple(last.geometry[3:6]), last.geometry[6]
    name = last.name.decode()
    return Launch(name, last.architecture, grid, block, shared, places, bytes(last.bytes))


def launch_count():
    return ctypes.c_int.in_dll(driver(), "stand_in_launch_count").value


def capture_on(stream):
    """None ends the capture."""
    ctypes.c_void_p.in_dll(driver(), "stand_in_capturing").value = stream
