"""Which overload takes some arguments, and what it would return, for a call that has no memory.

The runtime's own binder answers, and so raises what a real call would, unless a size is symbolic.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import expressions, symbolic
from .expressions import Algebra
from .layouts import Shape
from .model import Overload, Param

_INTEGERS = Algebra()
_NO_CONSTANT = -2  # stands for a size that equals no constant; -1 may equal any


class Abstract(NamedTuple):
    """A tensor without its values."""

    dtype: str
    shape: Shape
    device: str = "cpu"  # its type; "meta" stands for any
    strides: Shape | None = None  # None for whatever layout its parameter wants


class Resolved(NamedTuple):
    overload: Overload
    sizes: dict[str, Any]  # of the numbers that are given or fixed, and the inferred sizes
    shapes: tuple[Shape, ...]  # of the results; () for a number
    strides: tuple[Shape, ...]  # of the same, in elements, were they newly allocated


def _for_runtime(arg: Any) -> Any:
    if not isinstance(arg, Abstract):
        return arg
    return (
        arg.dtype,
        tuple(arg.shape),
        None if arg.strides is None else tuple(arg.strides),
        arg.device,
    )


def _constants(overload: Overload, position: int) -> dict[int, int]:
    """The sizes of one argument that it is chosen by, with negative axes."""
    trees = overload.arguments[position].dim_trees if overload.chosen_by_size else ()
    return {axis: tree for axis, tree in enumerate(trees, -len(trees)) if isinstance(tree, int)}


def _decided(overloads: Sequence[Overload], index: int, position: int, arg: Any) -> Any:
    """With a number for each symbolic size that `overloads[index]` has a constant for.

    Comparing makes the tracer remember the outcome, so a size that equals none stays symbolic.
    """
    if not isinstance(arg, Abstract):
        return arg
    shape = list(arg.shape)
    for axis in _constants(overloads[index], position):
        if not isinstance(shape[axis], int):
            known = {_constants(each, position).get(axis, _NO_CONSTANT) for each in overloads}
            equal = (size for size in sorted(known - {_NO_CONSTANT}) if shape[axis] == size)
            shape[axis] = next(equal, _NO_CONSTANT)
    return arg._replace(shape=tuple(shape))


def _static(param: Param, arg: Any) -> Any:
    if param.choice is None or isinstance(arg, int | float | str | None):
        return arg
    return bool(arg) if param.type == "bool" else operator.index(arg)


def choose(overloads: Sequence[Overload], args: Sequence[Any]) -> int:
    """The index of the first overload that takes the dtypes, ranks, devices and constants."""
    args = [*map(_static, overloads[0].arguments, args)]
    index = -1
    while True:
        before, index = index, overloads[0].function._choose([*map(_for_runtime, args)])
        if index == before or not overloads[index].chosen_by_size:
            return index
        args = [_decided(overloads, index, *each) for each in enumerate(args)]


def _has_symbolic_layout(arg: Any) -> bool:
    sizes = (*arg.shape, *(arg.strides or ())) if isinstance(arg, Abstract) else ()
    return not all(isinstance(size, int) for size in sizes)


def _resolve_symbolic(overload: Overload, given: dict[Param, Any], algebra: Algebra) -> Resolved:
    numbers = {param.name: arg for param, arg in given.items() if param.kind == "number"}
    tensors = {p: arg for p, arg in given.items() if isinstance(arg, Abstract)}
    arrays = {p: arg.shape for p, arg in tensors.items() if p.dims is not None}
    sizes = symbolic.Sizes(overload, numbers, arrays, algebra)
    shapes = tuple(map(sizes.shape, overload.results))
    return Resolved(overload, sizes.values, shapes, tuple(map(sizes.strides, overload.results)))


def resolve(
    name: str, overload: Overload, args: Sequence[Any], algebra: Algebra = _INTEGERS
) -> Resolved:
    """`args` are by position, with an Abstract for each tensor. Output arrays may be left out."""
    given = dict(zip(overload.arguments, args, strict=False))
    unknown = {
        param.name: arg
        for param, arg in given.items()
        if param.kind == "number" and not isinstance(arg, int | float | None)
    }
    derived_from = (each for param in overload.params for each in expressions.names(param.derived))
    matters = unknown and unknown.keys() & {
        *names_in_dimensions(overload),
        *_names_in_conditions(overload),
        *derived_from,
    }
    if matters or any(map(_has_symbolic_layout, args)):
        try:
            return _resolve_symbolic(overload, given, algebra)
        except (TypeError, ValueError) as error:
            error.args = (f"{name}(): {error}",)
            raise
    # Zero fits every type, and nothing is computed from these numbers.
    known = [
        param.choice or 0 if param.name in unknown else _for_runtime(arg)
        for param, arg in given.items()
    ]
    _, sizes, outputs = overload.function._resolve(known)
    arrays = iter(outputs)
    results = [next(arrays) if result.is_tensor else ((), ()) for result in overload.results]
    shapes, strides = (tuple(result[part] for result in results) for part in (0, 1))
    return Resolved(overload, sizes | unknown, shapes, strides)


def _names_in_conditions(overload: Overload) -> set[str]:
    return {name for tree in overload.conditions for name in expressions.names(tree)}


def names_in_dimensions(overload: Overload) -> set[str]:
    """The integers that shapes and strides name, but for a DLC_BATCH size that stands alone."""
    return {
        name
        for param in overload.params
        for tree in (*param.dim_trees[param.batch :], *param.stride_trees)
        for name in expressions.names(tree)
    }


def skipped(overload: Overload, args: Sequence[Any]) -> set[str]:
    """The optional outputs that these arguments do without."""
    pairs = zip(overload.outputs, args[len(overload.inputs) :], strict=False)
    return {param.name for param, arg in pairs if param.optional and arg is False}


def can_fold(overloads: Sequence[Overload], args: Sequence[Any], mapped: Sequence[bool]) -> bool:
    """Whether one call with a new first axis on the mapped arguments equals a call for each.

    `args` are those of a single such call.
    """
    index = choose(overloads, args)
    overload = overloads[index]
    unwanted = skipped(overload, args)
    present = [
        (param, is_mapped)
        for param, arg, is_mapped in zip(overload.arguments, args, mapped, strict=False)
        if arg is not None and param.name not in unwanted
    ]
    batches = {param.rows for param, is_mapped in present if is_mapped}
    batches |= {result.rows for result in overload.results if result.name not in unwanted}
    batch = batches.pop()
    if (
        batches
        or batch is None
        or batch in names_in_dimensions(overload) | _names_in_conditions(overload)
    ):
        return False
    # A tensor with no declared shape might have a part for each row.
    shared = (param for param, is_mapped in present if not is_mapped and param.is_tensor)
    if any(param.rows == batch or param.dims is None for param in shared):
        return False
    folded = [
        arg._replace(shape=(1, *arg.shape)) if is_mapped else arg
        for arg, is_mapped in zip(args, mapped, strict=True)
    ]
    return choose(overloads, folded) == index


def check_flattened(name: str, param: Param, gradient: Param, got: Shape, shape: Shape) -> None:
    """A gradient may have as one axis those that its input's declaration leaves open."""
    split = len(shape) - len(param.dims or "*") + 1
    is_open = param.dims is None or (param.batch and not gradient.batch)
    if not is_open or tuple(got) != (math.prod(shape[:split]), *shape[split:]):
        raise ValueError(
            f"{name}(): its backward gave '{gradient.name}' the shape {symbolic.show(got)}, but "
            f"'{param.name}' has {symbolic.show(shape)}"
        )
