"""An operator's implementations: the kernel for real tensors, and its shapes for fake ones."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._signature import shapes
from ..._signature.expressions import Algebra
from ..._signature.model import Overload, Param
from ..contract import Contract
from . import schema
from .library import inductor_is_running


def abstract(values: Sequence[Any]) -> list[Any]:
    return [
        shapes.Abstract(
            str(value.dtype).removeprefix("torch."),
            value.shape,
            value.device.type,
            value.stride() if value.layout == torch.strided else None,
        )
        if isinstance(value, torch.Tensor)
        else value
        for value in values
    ]


def is_dense(param: Param) -> bool:
    """Whether its shape alone describes a tensor. If not, the kernel needs the caller's strides."""
    return param.dims is not None and not param.strides


def is_plain_pointer(param: Param) -> bool:
    """Its kernel learns the layout in a way of its own, which a copy in another would belie."""
    return param.kind == "array" and param.dims is None


def _same(a: Any, b: Any) -> bool:
    """Sizes that depend on data are taken to agree, which the graph then asserts."""
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # it imports SymPy

    if guard_or_false(a != b):
        return False
    torch._check(a == b)  # type: ignore[no-untyped-call]
    return True


def _equal(a: Any, b: Any) -> bool:
    """The graph is guarded on the answer. Sizes that depend on data are taken to differ."""
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # it imports SymPy

    return guard_or_false(a == b)


_ALGEBRA = Algebra(_same, _equal, torch.sym_min, torch.sym_max)


def choose(contract: Contract, values: Sequence[Any]) -> int:
    if len(contract.overloads) == 1:
        return 0
    return shapes.choose(contract.overloads, abstract(values))


def _keeping_strides(
    overload: Overload, args: Sequence[Any], keeps: Callable[[Param], Any]
) -> list[Any]:
    return [
        arg._replace(strides=None) if isinstance(arg, shapes.Abstract) and not keeps(param) else arg
        for param, arg in zip(overload.arguments, args, strict=False)
    ]


def _example(arg: Any) -> Any:
    """With the numbers of the call that is being traced. Those that depend on data stay."""
    if isinstance(arg, shapes.Abstract):
        strides = None if arg.strides is None else tuple(map(_example, arg.strides))
        return arg._replace(shape=tuple(map(_example, arg.shape)), strides=strides)
    hint = arg.node.hint if isinstance(arg, torch.SymInt | torch.SymFloat) else None
    return arg if hint is None else hint


def _check_strides(
    contract: Contract, overload: Overload, args: Sequence[Any], keeps: Callable[[Param], Any]
) -> None:
    """Asks the runtime about the strides of some of the tensors. It specialises nothing."""
    example = [_example(arg) for arg in _keeping_strides(overload, args, keeps)]
    shapes.resolve(contract.name, overload, example, _ALGEBRA)


def _bind(contract: Contract, args: Sequence[Any]) -> tuple[Overload, list[Any]]:
    index = shapes.choose(contract.overloads, args)
    return contract.overloads[index], contract.complete(index, args)


def takes_views(contract: Contract, args: Sequence[Any]) -> bool:
    """Whether, in this example of a call, no parameter with strides would need a copy."""
    try:
        _check_strides(contract, *_bind(contract, args), lambda param: param.strides)
    except ValueError:
        return False
    return True


def resolve(contract: Contract, args: Sequence[Any]) -> shapes.Resolved:
    """No layout is refused here: a tensor in the wrong one is copied, and outputs follow sizes."""
    overload, given = _bind(contract, args)
    loose = _keeping_strides(overload, given, lambda param: False)
    return shapes.resolve(contract.name, overload, loose, _ALGEBRA)


def check_plain_pointers(contract: Contract, args: Sequence[Any]) -> None:
    """Refuses as a direct call would, before a compiler can give the tensor another layout."""
    overload, given = _bind(contract, args)
    if any(map(is_plain_pointer, overload.arguments)):
        _check_strides(contract, overload, given, is_plain_pointer)


def result_dtype(result: Param) -> torch.dtype:
    name = result.type
    if result.kind == "number" and name not in ("bool", "uint64"):
        name = "float64" if result.is_floating else "int64"
    if not hasattr(torch, name):
        raise TypeError(f"torch has no dtype {name}, which '{result.name}' has")
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def pack(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def unpack(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else () if result is None else (result,)


def spread(result: Any, count: int) -> tuple[Any, ...]:
    """Unlike `unpack`, it tells an only result that is None from none."""
    return (result,) if count == 1 else unpack(result)


def without_saved(count: int, result: Any) -> Any:
    """What the user gets of a result that ends with so many saved scratch arrays."""
    return pack(unpack(result)[:-count]) if count else result


def given_outputs(contract: Contract, args: Sequence[Any]) -> set[str]:
    """The output arrays that the caller gave or skips. The operator returns them empty."""
    pairs = list(zip(contract.names, args, strict=False))[contract.input_count :]
    return {name for name, arg in pairs if arg is not None}


def output_device(name: str, overload: Overload, args: Sequence[Any]) -> torch.device:
    tensors = [
        (param, arg)
        for param, arg in zip(overload.arguments, args, strict=False)
        if isinstance(arg, torch.Tensor)
    ]
    shared = overload.cuda or any(arg.is_meta for _, arg in tensors)
    for param, arg in tensors if shared else ():
        if arg.device != tensors[0][1].device:
            raise ValueError(
                f"{name}(): '{param.name}' is on {arg.device}, but '{tensors[0][0].name}' is on "
                f"{tensors[0][1].device}"
            )
    return tensors[0][1].device if shared and tensors else torch.device("cpu")


def fake(contract: Contract, args: Sequence[Any], leading: tuple[Any, ...] = ()) -> Any:
    """Uninitialised results, with the `leading` axes added, which must be empty."""
    described = abstract(schema.decode(args))
    resolved = resolve(contract, described)
    try:
        check_plain_pointers(contract, described)
    except ValueError:
        # Inductor's passes try layouts of their own, but the kernel gets those that were traced.
        if not inductor_is_running():
            raise
    device = output_device(contract.name, resolved.overload, args)
    given = given_outputs(contract, args)
    results = []
    for result, shape, strides in zip(
        resolved.overload.results, resolved.shapes, resolved.strides, strict=True
    ):
        if result.name in given:
            shape, strides = (0,), (1,)
        made = torch.empty_strided(
            (*leading, *shape),
            (*[1] * len(leading), *strides),
            dtype=result_dtype(result),
            device=device if result.is_tensor or device.type == "meta" else "cpu",
        )
        results.append(made)
    return pack(results)
