"""The ways into the package: `compile`, `load`, and the hooks that the extension calls.

It is imported with dlcall, so each function imports the work when it is called.
"""

from __future__ import annotations

import sys

from . import _core
from ._core import empty
from ._errors import CompileError, DeclarationError, LoadError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike
    from typing import Any

    import numpy as np

    from ._core import Function
    from ._library import Library

    Path = str | bytes | PathLike[str] | PathLike[bytes]

# Their messages give the user's line, beside which our frames are noise.
_ABOUT_SOURCES = (CompileError, DeclarationError)


def compile(
    source: str | None = None,
    *,
    files: Iterable[Path] = (),
    declare: str | None = None,
    language: str | None = None,
    flags: Iterable[str] = (),
    include_dirs: Iterable[Path] = (),
    libraries: Iterable[str] = (),
    library_dirs: Iterable[Path] = (),
    backend: str | None = None,
    verbose: bool = False,
    tensor_cls: type | None = None,
) -> Library:
    """Builds `source` and `files` into one library, or finds it in the cache, and loads it.

    The functions are those that C code marks with DLC_EXPORT and those whose prototypes stand in
    `declare`. `language` is "c", "c++" or "cuda"; by default a file's extension decides, or else
    it is C. `backend` chooses the compiler of CUDA sources. `verbose` prints the commands and the
    compiler's warnings. `tensor_cls` is the class of the tensors that a call returns where no
    argument decides it.
    """
    from ._build import Request, obtain
    from ._loading import load_built

    request = Request(
        source,
        files,
        declare,
        language,
        flags,
        include_dirs,
        libraries,
        library_dirs,
        backend=backend,
    )
    try:
        library = load_built(obtain(request, verbose), request)
    except _ABOUT_SOURCES as error:
        raise error.with_traceback(None) from error.__cause__
    return _with_class(library, tensor_cls)


def load(
    path: Path,
    declare: str | None = None,
    *,
    header: Path | Iterable[Path] | None = None,
    include_dirs: Iterable[Path] = (),
    flags: Iterable[str] = (),
    tensor_cls: type | None = None,
) -> Library:
    """Loads a dlcall or tvm-ffi library or, given its `header` or prototypes, any C library.

    A name without a slash is a file in the working directory or else a system library, such as
    "libz.so.1". `header` is a name, a path or a list of them, which the C preprocessor reads with
    `include_dirs` and `flags`. The prototypes in `declare` then add annotations to it. Without
    `header`, no compiler is needed. `tensor_cls` is as for `compile`.
    """
    from . import _loading

    try:
        library = _loading.load(path, declare, header, include_dirs, flags)
    except _ABOUT_SOURCES as error:
        raise error.with_traceback(None) from error.__cause__
    return _with_class(library, tensor_cls)


def ufunc(function: Function, /, **fixed: Any) -> np.ufunc:
    """A numpy.ufunc that broadcasts the function over its operands, with the loop in C.

    The axes of its arrays are core axes, but for DLC_BATCH ones. Parameters that are in `fixed`,
    and numbers that have a default, are bound. Unlike a call, it may cast and copy.
    """
    from functools import partial

    from ._ufuncs import make

    return make(function, fixed, (partial(ufunc, **fixed), (function,)))


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext dlcall`, which defines the cell magic `%%dlcall`."""
    from ._notebook import register

    register(shell)


def check(
    function_or_library: Function | Library,
    *,
    reference: Any = None,
    inputs: Any = None,
    seed: int = 0,
) -> str:
    """Tests kernels on calls that it makes from their prototypes, and raises CheckError if one is
    wrong. Otherwise it gives a report of what passed, and of what was left unchecked.

    `reference` computes the right results from NumPy arrays. `inputs` gives what random data
    cannot, as a dict from the name of a parameter or a size to its value, or to a function that
    makes one from the sizes that it names, `shape` and `rng`. For a library, both are dicts by
    function name.
    """
    from ._check import check

    return check(function_or_library, reference, inputs, seed)


def _with_class(library: Library, tensor_cls: type | None) -> Library:
    if tensor_cls is None:
        return library
    from ._tensor_class import with_class

    return with_class(library, tensor_cls)


check.__module__ = compile.__module__ = load.__module__ = ufunc.__module__ = "dlcall"


def reduce_library(library: Library) -> tuple[Any, ...]:
    from . import _pickling

    return _pickling.reduce_library(library)


def call(self: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the function."""
    # This is Function.__call__, which Dynamo traces. The interpreter uses the type's C slot.
    # Not through `torch`: where the caller names that too, each call would check that they agree.
    compiler = sys.modules.get("torch.compiler")
    if compiler is None or not compiler.is_dynamo_compiling():
        return self(*args, **kwargs)
    return self._torch_operator.trace(args, kwargs)


def torch_operator(function: Function) -> Any:
    torch = sys.modules.get("torch")
    if torch is None:
        raise AttributeError("a function has a torch operator only once torch is imported")
    # After a graph break, Dynamo would take the code that defines operators for the user's.
    set_hook = torch._C._dynamo.eval_frame.set_eval_frame
    hook = set_hook(None)
    try:
        from ._frameworks.torch_ops import operator_of

        install_torch_namespace()
        return operator_of(function._plain)
    finally:
        set_hook(hook)


def torch_op(function: Function, name: str | None = None) -> Any:
    """The torch operator of a function, defined now, to register rules of your own for.

    With a `name` such as "mylib::gelu", graphs record that name from then on, so that a saved
    program outlasts a rebuild of the library.
    """
    if not isinstance(function, _core.Function):
        raise TypeError(f"torch_op() takes a dlcall.Function, not {type(function).__name__}")
    from ._frameworks.torch_ops import main_operator

    torch_operator(function)
    return main_operator(function._plain, name)


torch_op.__module__ = "dlcall"


def jax_call(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    from ._frameworks.jax_ops import call

    return call(function._plain, args, kwargs)


def install_torch_namespace() -> None:
    """Lets a saved graph find its operators, which are otherwise defined on their first call."""
    ops = sys.modules.get("torch._ops")
    if ops is None or not hasattr(ops, "ops") or hasattr(type(ops.ops.dlcall), "_is_lazy"):
        return

    class Namespace(ops._OpNamespace):  # type: ignore[name-defined,misc]
        __module__ = "torch._ops"  # from which torch derives each operator's qualified name
        _is_lazy = True

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("__") and name not in ("call", "require_zero"):
                from ._frameworks.torch_ops import define_by_name

                define_by_name(name)
            return super().__getattr__(name)

    ops.ops.dlcall = Namespace("dlcall")
    try:  # noqa: SIM105
        _core._torch_start(_core.callback(name_for_torch))
    except RuntimeError:
        pass  # This torch can have no native operator, so its graphs call the ones in Python.


def name_for_torch(name: str) -> None:
    """The native operator has met a name that it does not know."""
    from ._frameworks.contract import find_function

    if function := find_function(name.removeprefix("dlcall::")):
        _core._torch_name(function, name)


def start_range(function: Function) -> Any:
    """An entered range in torch's profiler, or None if that is not running."""
    if not getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
        return None
    named = sys.modules["torch"]._C._profiler._RecordFunctionFast(function.__name__)
    named.__enter__()
    return named


def bind_jax() -> tuple[Any, ...] | None:
    from ._frameworks.jax_arrays import bind

    return bind()


def bind_torch() -> None:
    from ._frameworks.torch_tensors.binding import bind

    bind()


def compile_kernel(request: tuple[bytes, int, str]) -> bytes:
    from ._build.nvrtc.programs import compile_instance

    return compile_instance(*request)


def doc(function: Function) -> str:
    from . import _introspect

    return _introspect.doc(function)


def signature(function: Function) -> Any:
    from . import _introspect

    return _introspect.signature(function)


def reduce_function(function: Function) -> tuple[Any, ...]:
    from . import _pickling

    return _pickling.reduce_function(function)


def native_functions(function: Any) -> tuple[tuple[int, bytes], ...]:
    from . import _native_functions

    return _native_functions.natives_of(function)


def ctypes(function: Function) -> Any:
    from . import _native_functions

    return _native_functions.as_ctypes(function)


# By the names in src/python/support/hooks.h.
HOOKS = {
    "bind_jax": bind_jax,
    "bind_torch": bind_torch,
    "call": call,
    "compile_kernel": compile_kernel,
    "ctypes": ctypes,
    "declaration_error": DeclarationError,
    "doc": doc,
    "empty": empty,
    "install_torch_namespace": install_torch_namespace,
    "jax_call": jax_call,
    "load_error": LoadError,
    "native_functions": native_functions,
    "reduce_function": reduce_function,
    "signature": signature,
    "start_range": start_range,
    "torch_operator": torch_operator,
}
