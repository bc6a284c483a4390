"""DTensor: a call on each shard where DLC_BATCH allows that, and otherwise on whole tensors.

torch's table of strategies is no use here: it would redistribute a written tensor into a temporary
one, and lose the write. So each operator has a dispatch rule, which gives way to a user's strategy
only if the operator writes nothing.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import contract as contracts
from ..contract import Contract
from ..splitting import Split, split_of
from . import kernels, schema
from .imports import after_import
from .library import uncompiled

if TYPE_CHECKING:
    from ..._signature.model import Overload, Param

Rule = Callable[..., Any]

_MODULE = "torch.distributed.tensor"

_rules: dict[Any, Rule] = {}  # a later build replaces that of an operator with a stable name
_waiting: set[Any] = set()  # for DTensor's slow import, which is left to the user
_holders: dict[Any, torch.library.Library] = {}  # a rule ends with its holder


def _api() -> Any:
    return sys.modules[_MODULE]


def _has_strategy(op: Any) -> bool:
    """If torch keeps them elsewhere, our own rule runs, which is always right."""
    known = getattr(getattr(_api().DTensor, "_op_dispatcher", None), "sharding_propagator", None)
    tables = ("op_strategy_funcs", "op_single_dim_strategy_funcs", "op_to_rules")
    return any(op in getattr(known, table, ()) for table in tables)


def _replicates_plain_tensors() -> bool:
    dispatcher = getattr(_api().DTensor, "_op_dispatcher", None)
    return getattr(dispatcher, "_allow_implicit_replication", False) is True


def _register(op: Any) -> None:
    @uncompiled
    def dispatch(cls: type, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if _has_strategy(op):
            if op._schema.is_mutable:
                warnings.warn(
                    f"dlcall ignores the sharding rule of {op}, since DTensor would lose what it "
                    "writes to a redistributed tensor; call it inside torch's local_map instead",
                    stacklevel=1,
                )
            elif _holders.pop(op, None) is not None:
                return op(*args)
        return _rules[op](*args)

    holder = torch.library.Library(op.namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
    registry = torch._library.simple_registry
    if not registry.find_torch_dispatch_rule(op, _api().DTensor):
        torch.library.register_torch_dispatch(op, _api().DTensor, dispatch, lib=holder)
        _holders[op] = holder


def _catch_up() -> None:
    """Gives every operator its rule, if a DTensor could exist."""
    if _waiting and hasattr(sys.modules.get(_MODULE), "DTensor"):
        with contracts.lock:
            for op in list(_waiting):
                _register(op)
                _waiting.remove(op)


# A call cannot always tell us in time: in inference mode, DTensor is the first to see it.
after_import(_MODULE, _catch_up)


def implement_rule(op: Any, rule: Rule) -> None:
    _rules[op] = rule
    _waiting.add(op)
    _catch_up()


def implement_sharding(contract: Contract, op: Any, is_pure: bool = False) -> None:
    """A pure operator takes one more argument, and returns what it would have written."""

    def rule(*args: Any) -> Any:
        if is_pure:
            return _Call(contract, args[:-1]).run_pure(lambda *values: op(*values, args[-1]))
        return _Call(contract, args).run(op)

    implement_rule(op, rule)


class _Call:
    """One call, with the placements that its tensors must have."""

    def __init__(self, contract: Contract, args: Sequence[Any]) -> None:
        self._contract, self._name = contract, contract.name
        self._api = _api()
        # The whole call is checked first, so that every rank refuses it alike.
        self._whole = kernels.resolve(contract, kernels.abstract(schema.decode(args)))
        overload: Overload = self._whole.overload
        self._given = kernels.given_outputs(contract, args)
        self._mesh = next(a.device_mesh for a in args if isinstance(a, self._api.DTensor))
        self._args = args
        self._tensors = {
            i: (param, self._distributed(param, arg))
            for i, (param, arg) in enumerate(zip(overload.arguments, args, strict=False))
            if isinstance(arg, torch.Tensor)
        }
        self._written = [i for i, (param, _) in self._tensors.items() if param.write]
        split = split_of(contract, contract.overloads.index(overload))
        if split and any(self._tensors[i][0].name in split.summed for i in self._written):
            split = None
        self._split: Split | None = split
        self._rows = [self._row_placement(axis) for axis in range(self._mesh.ndim)]

    def _distributed(self, param: Param, tensor: Any) -> Any:
        if not isinstance(tensor, self._api.DTensor):
            if tensor.ndim and not _replicates_plain_tensors():
                raise TypeError(
                    f"{self._name}(): '{param.name}' is a plain tensor, but another argument is a "
                    "DTensor; pass distribute_tensor(tensor, mesh)"
                )
            return self._api.DTensor.from_local(tensor, self._mesh, run_check=False)
        if tensor.device_mesh != self._mesh:
            raise ValueError(f"{self._name}(): '{param.name}' is on another device mesh")
        return tensor

    def _row_placement(self, mesh_axis: int) -> Any:
        """As some tensor has its rows already. A written one would have to move twice."""
        split = self._split
        for param, tensor in sorted(self._tensors.values(), key=lambda pair: not pair[0].write):
            placement = tensor.placements[mesh_axis]
            is_shard = type(placement) is self._api.Shard
            if split and is_shard and placement.dim < split.batch_rank(param, tensor.ndim):
                return placement
        return self._api.Replicate()

    def _placements(self, param: Param) -> tuple[Any, ...]:
        replicate = self._api.Replicate()
        if self._split and self._split.has_rows(param):
            return tuple(self._rows)
        if self._split and param.name in self._split.summed:
            return tuple(each if each == replicate else self._api.Partial() for each in self._rows)
        return (replicate,) * len(self._rows)

    def _call(self, op: Any, extra: int) -> tuple[list[Any], Sequence[Any]]:
        """This rank's arguments and results."""
        local = list(self._args)
        for i, (param, tensor) in self._tensors.items():
            wanted = self._placements(param)
            if tensor.placements != wanted:  # up to 2.11, torch cannot detach the result in place
                tensor = tensor.detach().redistribute(None, wanted)
            local[i] = tensor.to_local()
        declared = self._whole.overload.results
        if self._mesh.get_coordinate() is None:
            some = local[next(iter(self._tensors))]
            empty = [some.new_empty(0, dtype=kernels.result_dtype(each)) for each in declared]
            return local, [*empty, *(local[i] for i in self._written[:extra])]
        split = self._split
        if split and any(
            0 in local[i].shape[: split.batch_rank(param, local[i].ndim)]
            for i, (param, _) in self._tensors.items()
        ):
            # With no rows a launch would be refused, as it cannot write its term of a sum.
            results = kernels.unpack(kernels.fake(self._contract, local))
            for result, made in zip(declared, results, strict=True):
                if result.name in split.summed:
                    made.zero_()
            return local, [*results, *(local[i] for i in self._written[:extra])]
        returned = op(*local)
        return local, returned if isinstance(returned, list) else kernels.unpack(returned)

    def _join(self, local: Any, placements: Any, shape: Any, strides: Any) -> Any:
        return self._api.DTensor.from_local(
            local, self._mesh, placements, run_check=False, shape=torch.Size(shape), stride=strides
        )

    def _results(self, local: Sequence[Any]) -> list[Any]:
        whole = self._whole
        return [
            self._join(each, None, (0,), (1,))
            if result.name in self._given
            else self._join(each, self._placements(result), shape, tuple(strides))
            for each, result, shape, strides in zip(
                local, whole.overload.results, whole.shapes, whole.strides, strict=False
            )
        ]

    def _new_value(self, position: int, local: Any) -> Any:
        param, tensor = self._tensors[position]
        dense = torch.empty(tensor.shape, device="meta").stride()
        strides = dense if local.is_contiguous() else tensor.stride()
        return self._join(local, self._placements(param), tensor.shape, strides)

    @torch.no_grad()
    def run(self, op: Any) -> Any:
        local, results = self._call(op, 0)
        for i in self._written:
            param, tensor = self._tensors[i]
            if tensor.placements != self._placements(param):
                tensor.copy_(self._new_value(i, local[i]))
        return kernels.pack(self._results(results))

    @torch.no_grad()
    def run_pure(self, op: Any) -> list[Any]:
        _, results = self._call(op, len(self._written))
        news = results[len(self._whole.overload.results) :]
        return [*self._results(results), *map(self._new_value, self._written, news)]
