"""NVIDIA's run-time compiler, through ctypes."""

import contextlib
import ctypes
import functools
import os
import resource
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._errors import CompileError
from ..files import encode

_INSTALL = "pip install 'dlcall[nvrtc]'"


class Missing(CompileError):
    """NVRTC is not installed."""


class Compiled(NamedTuple):
    status: int
    log: str
    symbols: list[bytes]
    cubin: bytes  # empty for a virtual architecture
    ptx: bytes


def _strings(texts: Sequence[bytes]) -> Any:
    return (ctypes.c_char_p * len(texts))(*texts)


def _header_directories(library: str, pathfinder: Any) -> list[str]:
    """Those beside the library come first, as they are of its version."""
    beside = os.path.join(os.path.dirname(os.path.dirname(library)), "include")
    found = []
    for name, own, sample in (("cudart", "", "cuda_fp16.h"), ("cccl", "cccl", "cuda/std")):
        near = [os.path.join(beside, own).rstrip("/"), beside]
        present = [each for each in near if os.path.exists(os.path.join(each, sample))]
        # It refuses a CUDA_HOME that has no headers, and a kernel may need none.
        with contextlib.suppress(RuntimeError):
            found.append(present[0] if present else pathfinder.find_nvidia_header_directory(name))
    # NVIDIA's wheels may leave crt/, which <mma.h> needs, to a toolkit around CCCL.
    found += [os.path.dirname(each) for each in found if each and each.endswith("/cccl")]
    return list(dict.fromkeys(filter(None, found)))


class Nvrtc:
    """Any number of threads may compile at once."""

    def __init__(self) -> None:
        try:
            from cuda import pathfinder  # type: ignore[import-not-found,import-untyped,unused-ignore]
        except ImportError:
            raise Missing(f"NVRTC is not installed; get it with {_INSTALL}") from None
        try:
            self.path = os.path.realpath(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
            self._library = ctypes.CDLL(self.path)
        except (RuntimeError, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise Missing(f"NVRTC did not load ({reason}); get it with {_INSTALL}") from None
        self._library.nvrtcGetErrorString.restype = ctypes.c_char_p
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
        self.version = major.value, minor.value
        # It opens its other half by a bare name, which finds nothing in a wheel's directory.
        builtins = f"libnvrtc-builtins.so.{major.value}.{minor.value}"
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.path.join(os.path.dirname(self.path), builtins))
        self.include_dirs = _header_directories(self.path, pathfinder)

    def parts(self) -> list[str]:
        """Files that change when it or its headers are upgraded."""
        samples = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h")
        return [self.path, *(f"{each}/{name}" for each in self.include_dirs for name in samples)]

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._library[name](*arguments):
            raise CompileError(f"{name} failed: {self._reason(status)}")

    def _reason(self, status: int) -> str:
        return os.fsdecode(self._library.nvrtcGetErrorString(status))

    def _take(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            self._call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw

    def compile(
        self, text: str, options: Sequence[str], kernels: Sequence[str], verbose: bool = False
    ) -> Compiled:
        """`kernels` are constant expressions, each of which points to one."""
        options = [*options, *(f"-I{each}" for each in self.include_dirs)]
        if self.version >= (12, 9):
            # The driver's own cache would start CUDA, which a forked child then cannot use.
            options.append("--no-cache")
        if verbose:
            sys.stderr.write(f"dlcall: {self.path} {' '.join(options)}\n")
        program = ctypes.c_void_p()
        self._call(
            "nvrtcCreateProgram",
            ctypes.byref(program),
            encode(text),
            b"<dlcall unit>",
            0,
            None,
            None,
        )
        try:
            for kernel in kernels:
                self._call("nvrtcAddNameExpression", program, kernel.encode())
            words = _strings([os.fsencode(option) for option in options])
            soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
            status = self._library.nvrtcCompileProgram(program, len(words), words)
            if soft != hard:  # NVRTC lifts the process's limit, and after some errors leaves it so
                resource.setrlimit(resource.RLIMIT_STACK, (soft, hard))
            log = os.fsdecode(self._take(program, "ProgramLog").rstrip(b"\0"))
            if status:
                return Compiled(status, log or self._reason(status), [], b"", b"")
            symbols, symbol = [], ctypes.c_char_p()
            for kernel in kernels:
                self._call("nvrtcGetLoweredName", program, kernel.encode(), ctypes.byref(symbol))
                symbols.append(symbol.value or b"")
            ptx = self._take(program, "PTX").rstrip(b"\0")
            return Compiled(0, log, symbols, self._take(program, "CUBIN"), ptx)
        finally:
            self._call("nvrtcDestroyProgram", ctypes.byref(program))


@functools.cache
def nvrtc() -> Nvrtc:
    return Nvrtc()
