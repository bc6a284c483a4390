"""What a function's parameters are to a NumPy ufunc: operands, core axes and loops."""

from __future__ import annotations

import copyreg
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._core import Function
from ._frameworks.contract import Contract, contract_of
from ._frameworks.splitting import split_of
from ._signature import expressions
from ._signature.model import Overload, Param

_NUMBERS = ("number", "complex")
_BINDABLE = (*_NUMBERS, "array", "tensor", "string", "handle", "address")
_COMPUTES_SIZES = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def _dtype_of(param: Param) -> np.dtype[Any] | None:
    """None unless it is one of NumPy's own, which alone can have loops."""
    if param.type == f"float{8 * np.dtype(np.longdouble).itemsize}":
        return np.dtype(np.longdouble)
    name = "uint8" if param.type == "char" else param.type
    own = (np.dtype(code) for code in "?bBhHiIlLefdFD")
    return next((each for each in own if each.name == name), None)


def _operands(overload: Overload, names: Sequence[str]) -> list[Param]:
    return [*(param for param in overload.inputs if param.name in names), *overload.returned]


def _obstacles(overload: Overload, names: Sequence[str]) -> Iterator[str]:
    for param in overload.inputs:
        if param.write:
            yield (
                f"it writes '{param.name}' in place; mark that DLC_IN if it is only read, or "
                "DLC_OUT if it is only written. If it is both, write a C function that copies an "
                "input to a DLC_OUT array and then calls this one"
            )
    if not overload.returned:
        yield "it has no result"
    if not names:
        yield "no parameter is left to be an operand"
    trees = [tree for param in overload.params for tree in param.dim_trees]
    sizes = {name for tree in trees for name in expressions.names(tree)}
    for param in overload.inputs:
        subject = f"'{param.name}'"
        if param.kind not in _BINDABLE:
            yield f"{subject} is a {param.kind}"
        elif param.name not in names:
            continue
        elif param.is_tensor and param.dims is None:
            yield f"{subject} has no declared shape; give it one, or fix it"
        elif param.kind not in (*_NUMBERS, "array") or param.choice is not None:
            yield f"{subject} cannot broadcast; fix it with {param.name}=..."
        elif param.name in sizes:
            yield f"a shape depends on {subject}; fix it with {param.name}=..."
    for param in overload.returned:
        if param.kind not in (*_NUMBERS, "array"):
            yield f"'{param.name}' is a {param.kind}, and no array can hold that"


def _taking(overloads: list[Overload], fixed: Mapping[str, Any]) -> list[Overload]:
    """Those for the dtypes of the fixed arrays. Where there is none, a call says what is wrong."""
    for name, value in fixed.items():
        params = [next(p for p in each.inputs if p.name == name) for each in overloads]
        if value is None or len({param.type for param in params if param.is_tensor}) < 2:
            continue
        dtype = _core.from_dlpack(value).dtype
        taking = [each for each, p in zip(overloads, params, strict=True) if p.type == dtype]
        overloads = taking or overloads
    return overloads


def _usable(contract: Contract, names: Sequence[str], fixed: Mapping[str, Any]) -> list[Overload]:
    """The overloads that can be loops. Raises what keeps the function from being a ufunc."""

    def refuse(reason: str) -> TypeError:
        return TypeError(f"{contract.name}() cannot be a ufunc: {reason}")

    usable = []
    for index, overload in enumerate(contract.overloads):
        if overload.cuda:
            continue
        if reason := next(_obstacles(overload, names), None):
            raise refuse(reason)
        batched = [param for param in overload.params if param.batch and param.is_tensor]
        split = split_of(contract, index)
        if batched and (not split or split.summed):
            raise refuse(
                "its prototype does not show that each DLC_BATCH row can be computed alone; "
                "without DLC_BATCH, that axis would be a core axis"
            )
        if split and (other := [p for p in batched if p.name in names and not split.has_rows(p)]):
            raise refuse(
                f"each row reads all of '{other[0].name}', so its axes cannot broadcast; without "
                f"DLC_BATCH, '{other[0].rows}' would be a core axis"
            )
        if held := next(
            (p.name for p in batched if p.name in fixed and fixed[p.name] is not None), None
        ):
            raise refuse(f"'{held}' has DLC_BATCH rows, and so cannot be fixed")
        bound = dict(zip(contract.names, contract.all_defaults[index], strict=False), **fixed)
        chosen = all(p.choice in (None, bound[p.name]) for p in overload.inputs)
        if chosen and all(_dtype_of(p) is not None for p in _operands(overload, names)):
            usable.append(overload)
    if not usable:
        raise refuse("no overload is for the CPU, takes the fixed values and has NumPy's dtypes")
    usable = _taking(usable, fixed)
    ranks = {tuple((len(p.dims or ()), p.batch) for p in _operands(each, names)) for each in usable}
    if len(ranks) > 1:
        raise refuse("its overloads differ in their ranks")
    return usable


def _core_axes(
    overloads: Sequence[Overload], names: Sequence[str], bound: Mapping[str, Any]
) -> list[list[str]]:
    """For each operand. An axis that is no plain name or constant has a name of its own."""
    labels: dict[tuple[Any, ...], str] = {}
    cores: list[list[str]] = []
    for params in zip(*(_operands(each, names) for each in overloads), strict=True):
        first, core = params[0], []
        for axis in range(first.batch, len(first.dim_trees)):
            trees = tuple(param.dim_trees[axis] for param in params)
            tree = trees[0] if len(set(trees)) == 1 else None
            size = bound.get(tree, tree) if isinstance(tree, str) else tree
            if isinstance(size, int | np.integer) and size > 0:
                core.append(str(size))
            elif isinstance(tree, str) and tree.isascii() and tree.isidentifier():
                core.append(tree)
            else:
                own = f"_{len(cores)}_{axis}"
                core.append(own if None in trees else labels.setdefault(trees, own))
        cores.append(core)
    return cores


def _widened(param: Param, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A number passes as in a direct call, which takes any that fits."""
    wide = {"i": "int64", "u": "int64", "f": "float64", "c": "complex128"}.get(dtype.kind)
    return np.dtype(wide) if wide and param.kind in _NUMBERS else dtype


def _loops(name: str, overloads: Sequence[Overload], names: Sequence[str]) -> bytes:
    """NumPy takes the first loop that the inputs can be cast to, so the narrow ones come first."""
    loops: dict[tuple[int, ...], tuple[int, ...]] = {}
    # NumPy chooses a loop by all the dtypes, but a number has no say in which overload then runs.
    results: dict[tuple[str, ...], tuple[int, ...]] = {}
    for overload in overloads:
        params = _operands(overload, names)
        dtypes = [np.dtype(_dtype_of(param)) for param in params]
        outputs = tuple(each.num for each in dtypes[len(names) :])
        arrays = tuple(dtypes[k].name for k in range(len(names)) if params[k].is_tensor)
        if results.setdefault(arrays, outputs) != outputs:
            raise TypeError(
                f"{name}() cannot be a ufunc: two overloads take arrays of the same dtypes and "
                "give different ones"
            )
        for inputs in dtypes[: len(names)], map(_widened, params, dtypes[: len(names)]):
            loops[tuple(each.num for each in inputs)] = outputs
    half, single = np.dtype(np.float16).num, np.dtype(np.float32).num
    order = sorted(loops, key=lambda inputs: [single - 0.5 if n == half else n for n in inputs])
    return bytes(number for inputs in order for number in (*inputs, *loops[inputs]))


def _safe_name(name: str) -> str:
    """pandas and Dask would run their own operation for a ufunc that is named like it."""
    is_taken = hasattr(np, name) or hasattr(operator, name) or name in ("and", "or")
    return f"dlcall_{name}" if is_taken else name


def make(function: Function, fixed: Mapping[str, Any], reduced: Any) -> np.ufunc:
    if not isinstance(function, Function):
        raise TypeError(f"ufunc() takes a dlcall.Function, not {type(function).__name__}")
    contract = contract_of(function)
    if not contract.overloads or function._overloads[0]["variadic"]:
        raise TypeError(f"{contract.name}() cannot be a ufunc: it has no prototype")
    inputs = contract.overloads[0].inputs
    if unknown := sorted(set(fixed) - {param.name for param in inputs}):
        raise TypeError(f"{contract.name}() has no input '{unknown[0]}' to fix")
    names = [
        param.name
        for param, required in zip(inputs, contract.required, strict=False)
        if param.name not in fixed and (required or param.is_tensor)
    ]
    overloads = _usable(contract, names, fixed)
    bound = dict(zip(contract.names, contract.defaults, strict=True), **fixed)
    cores = _core_axes(overloads, names, bound)
    texts = [f"({','.join(core)})" for core in cores]
    signature = f"{','.join(texts[: len(names)])}->{','.join(texts[len(names) :])}"
    known = {axis for core in cores[: len(names)] for axis in core}
    computes = any(axis not in known and not axis.isdigit() for core in cores for axis in core)
    operands = tuple(
        (contract.names.index(p.name) if p.given else -1, p.is_tensor, p.batch)
        for p in _operands(overloads[0], names)
    )
    ufunc: np.ufunc = _core._ufunc(
        function,
        _safe_name(contract.name),
        function.__doc__ or "",
        signature if any(cores) else None,
        operands[: len(names)],
        operands[len(names) :],
        _loops(contract.name, overloads, names),
        dict(fixed),
        computes and _COMPUTES_SIZES,
        reduced,
    )
    return ufunc


def _reduce(theirs: Any, ufunc: np.ufunc) -> Any:
    return _core._ufunc_reduced(ufunc) or theirs(ufunc)


# NumPy pickles a ufunc as the name of a global, which one made at run time has not.
copyreg.pickle(
    np.ufunc, functools.partial(_reduce, copyreg.dispatch_table.get(np.ufunc, np.ufunc.__reduce__))
)
