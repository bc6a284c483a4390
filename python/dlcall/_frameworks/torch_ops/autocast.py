"""DLC_AUTOCAST: torch's own casts before the call, so that gradients flow through them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._signature import shapes
from ..._signature.model import Overload
from ..contract import Contract
from . import kernels, schema, streams
from .library import C, uncompiled

KEYS = ("AutocastCPU", "AutocastCUDA")  # of the dispatcher

_DEVICES = ("cpu", "cuda")
_CAST_FROM = (torch.float16, torch.bfloat16, torch.float32)  # As in torch, float64 stays.

_Casts = tuple[tuple[int, torch.dtype], ...]  # each position, and the dtype that it is to have


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _casts_for(overload: Overload) -> _Casts:
    inputs = enumerate(overload.inputs)
    return tuple((i, getattr(torch, param.type)) for i, param in inputs if param.is_castable)


class Caster:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._marked = [each for each in contract.overloads if each.autocast]
        arguments = contract.overloads[0].arguments
        self.tensors = [i for i, param in enumerate(arguments) if param.is_tensor]
        self._plain_pointers = {
            i
            for each in self._marked
            for i, param in enumerate(each.inputs)
            if kernels.is_plain_pointer(param)
        }
        self._candidates: dict[torch.dtype, list[_Casts]] = {}
        self._chosen: dict[tuple[Any, ...], _Casts] = {}

    def _candidates_for(self, dtype: torch.dtype) -> list[_Casts]:
        """Those of the overloads that take this dtype come first."""
        if dtype not in self._candidates:
            ranked = sorted(
                self._marked,
                key=lambda each: (
                    not any(p.is_tensor and p.type == _name(dtype) for p in each.inputs)
                ),
            )
            self._candidates[dtype] = list(dict.fromkeys(map(_casts_for, ranked)))
        return self._candidates[dtype]

    def _choose(self, args: Sequence[Any], dtype: torch.dtype) -> _Casts:
        """The first casts after which the runtime takes a marked overload. Else none."""
        described = kernels.abstract(args)
        for candidate in self._candidates_for(dtype):
            casts = tuple(
                (i, wanted)
                for i, wanted in candidate
                if isinstance(args[i], torch.Tensor) and args[i].dtype in _CAST_FROM
                if args[i].dtype != wanted
            )
            after = list(described)
            for i, wanted in casts:
                after[i] = after[i]._replace(dtype=_name(wanted))
            try:
                index = shapes.choose(self._contract.overloads, after)
            except (TypeError, ValueError):
                continue
            if self._contract.overloads[index].autocast:
                return casts
        return ()

    def _casts(self, args: Sequence[Any]) -> _Casts:
        device = None
        facts: list[Any] = []
        for i in self.tensors:
            each = args[i] if i < len(args) else None
            if each is None:
                facts.append(None)
            elif isinstance(each, torch.Tensor):
                # Its `device.type` would cost more than all of the rest.
                own = "cpu" if each.is_cpu else "cuda" if each.is_cuda else "other"
                facts.append((each.dtype, each.ndim, own))
                device = device or own
            else:
                return ()  # Another framework's tensor could not be cast along with the rest.
        if device not in _DEVICES or not torch.is_autocast_enabled(device):
            return ()
        dtype = torch.get_autocast_dtype(device)
        if self._contract.chooses_by_value:
            return self._choose(args, dtype)
        key = (dtype, *facts)
        casts = self._chosen.get(key)
        if casts is None:
            casts = self._chosen[key] = self._choose(args, dtype)
        return casts

    def call(
        self, run: Callable[..., Any], args: Sequence[Any], examples: Sequence[Any] = ()
    ) -> Any:
        """`run` gets the arguments by position, and runs with autocast off.

        `examples` decide the casts in place of the arguments.
        """
        values, made = list(args), []
        for i, dtype in self._casts(examples or args):
            # A cast would close the gaps for which a plain pointer has to be refused.
            if i not in self._plain_pointers or args[i].is_contiguous():
                values[i] = args[i].to(dtype=dtype)
                made.append(values[i])
        with C._DisableAutocast():
            return streams.call_after(made, run, values)

    def kernel(self, op: Any) -> Callable[..., Any]:
        """For the KEYS of `op`."""

        @uncompiled
        def cast(*args: Any) -> Any:
            return self.call(op, args, schema.decode(args))

        return cast

    def before_batching(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """A mapped tensor lacks the KEYS, so `rule` would check dtypes that are yet to be cast."""

        def cast(info: Any, in_dims: Sequence[Any], *args: Any) -> Any:
            moved, examples, dims = list(args), schema.decode(args), list(in_dims)
            for i, dim in enumerate(in_dims):
                if isinstance(dim, int):
                    moved[i], dims[i] = args[i].movedim(dim, 0), 0
                    examples[i] = args[i].new_empty(()).expand(moved[i].shape[1:])
            return self.call(lambda *values: rule(info, dims, *values), moved, examples)

        return cast
