"""Prints pytest's arguments for those of the given files' tests that this Python can run.

No test may skip, so one that needs a missing package is left out instead.
"""

import ctypes
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

# Also inside strings, since many tests run their code in another process.
IMPORT = re.compile(r"(?:^|[\"';])\s*(?:from (\w+)[\w.]* import|import ([\w., ]+))", re.M)
OPTIONAL = {"numpy", "ml_dtypes", "torch", "jax", "pyarrow", "tvm_ffi", "dask", "scipy_openblas32"}
OPTIONAL |= {"greenlet", "cffi", "numba", "scipy", "ziglang", "mypy", "nbclient", "pandas"}
OPTIONAL |= {"xarray", "onnx", "onnxscript"}
LIBRARIES = ("libfftw3.so.3", "liblapack.so.3")


def imports(path: Path, seen: set[Path]) -> set[str]:
    seen.add(path)
    names: set[str] = set()
    for module, listed in IMPORT.findall(path.read_text()):
        names.update([module] if module else re.findall(r"(?:^|, )(\w+)", listed))
    for helper in (path.parent / f"{name}.py" for name in list(names)):
        if helper.exists() and helper not in seen:
            names |= imports(helper, seen)
    return names


missing = {name for name in OPTIONAL if not importlib.util.find_spec(name)}
torch = None if "torch" in missing else importlib.import_module("torch")
if torch and not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    missing.add("torch_exchange_table")
missing |= {f"torch_2_{n}" for n in (10, 13) if not torch or torch.__version__ < f"2.{n}"}
if torch and torch.version.cuda:  # its runtime is global, and its CMake files want its toolkit
    missing.add("cpu_torch")
# conda's torch brings LLVM's OpenMP under GNU's name, and MKL's versions of FFTW's functions.
# It links only with conda's compilers.
if torch and hasattr(ctypes.CDLL("libgomp.so.1"), "__kmpc_fork_call"):
    missing |= {"gnu_openmp", "pip_torch"}
if hasattr(ctypes.CDLL(None), "fftw_plan_dft"):
    missing.add("libfftw3.so.3")
if not hasattr(ctypes.CDLL(None), "mallinfo2"):  # before glibc 2.33
    missing.add("mallinfo2")
# qemu has a thread and signal handlers of its own, and fails when a forked child starts a thread.
if "QEMU_CPU" in os.environ:
    missing.add("real_cpu")
for library in LIBRARIES:
    try:
        ctypes.CDLL(library)
    except OSError:
        missing.add(library)
# A compiler with a sysroot of its own, as conda's are, does not see the system's libraries.
preprocess = [os.environ.get("CC", "cc"), "-E", "-"]
if subprocess.run(preprocess, input=b"#include <gsl/gsl_math.h>", capture_output=True).returncode:
    missing.add("system_headers")
print("-m" + " and ".join(["not gpu", *(f"not needs(package='{name}')" for name in missing)]))
for argument in sys.argv[1:]:
    paths = filter(Path.exists, [Path(argument), Path(argument).with_name("conftest.py")])
    lacking = {name for path in paths for name in imports(path, set())} & missing
    if lacking:
        print(f"left out, for want of {', '.join(sorted(lacking))}: {argument}", file=sys.stderr)
    else:
        print(argument)
