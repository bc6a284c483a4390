"""The node that autograd holds for a call. The extension runs it, by a plan that is made here.

One kind of node serves plain tensors, for which it calls the kernels directly, and the operator's
Autograd key, where it acts on one level of torch.func as a built-in operator does.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

import torch
from torch.autograd.function import FunctionCtx, _SingleLevelFunction

from ... import _core
from ..._signature import shapes
from ..._signature.gradients import gradient_name
from ..._signature.model import Overload
from ..contract import Backward, Contract
from . import kernels, memory, sharding, streams, updates
from .library import (
    C,
    define,
    implement,
    implement_fake,
    implement_vmap,
    thread_is_traced,
    uncompiled,
)


class Operator(Protocol):
    """How a backward is called."""

    run: Any

    def call_from_backward(self, *values: Any) -> Any: ...


def _require_zero(gradient: torch.Tensor, message: str) -> torch.Tensor:
    if gradient.any():
        raise RuntimeError(message)
    return _zero(gradient)


def _zero(gradient: torch.Tensor, message: str = "") -> torch.Tensor:
    return torch.zeros((), dtype=torch.bool, device=gradient.device)


def _require_zero_batched(info: Any, in_dims: Any, *args: Any) -> tuple[Any, None]:
    return require_zero(*args), None


# A compiled graph passes zeros for an unused output, so only the values can tell if one was used.
# It reads them on the host, which a CUDA graph cannot capture.
require_zero = define(
    "require_zero", "(Tensor gradient, str message) -> Tensor", torch.Tag.cudagraph_unsafe
)
implement(require_zero, "CompositeExplicitAutograd", uncompiled(_require_zero))
implement_fake(require_zero, _zero)
implement_vmap(require_zero, _require_zero_batched)
sharding.implement_rule(require_zero, lambda whole, text: require_zero(whole.full_tensor(), text))


def _ctx_methods_only_set_fields() -> bool:
    """If so, the extension sets those itself, and saves a Python frame."""
    ctx: Any = types.SimpleNamespace()
    tensors: Any = (None, None)
    with contextlib.suppress(Exception):
        FunctionCtx.save_for_backward(ctx, *tensors)
        FunctionCtx.mark_dirty(ctx, *tensors)
        FunctionCtx.mark_non_differentiable(ctx, *tensors)
        FunctionCtx.set_materialize_grads(ctx, False)
    fields = dict.fromkeys(("to_save", "dirty_tensors", "non_differentiable"), tensors)
    return bool(vars(ctx) == {**fields, "materialize_grads": False})


def _axis_of(overload: Overload, size: str) -> tuple[int, int] | None:
    """An input that is always there, and its axis from the end, whose length is that size."""
    for i, param in enumerate(overload.inputs):
        axes = param.dim_trees[param.batch :]
        if size in axes and not param.optional:
            return i, axes.index(size) - len(axes)
    return None


class Plan:
    """What to save for one overload, and how to call its backward.

    autograd/node.h names the attributes that the extension reads, and the methods that it calls.
    """

    sets_fields = _ctx_methods_only_set_fields()
    how_made = staticmethod(C._autograd._get_creation_meta)  # of a view
    ordinary_view = C._autograd.CreationMeta.DEFAULT

    def __init__(
        self, contract: Contract, index: int, operator_of: Callable[[Any], Operator]
    ) -> None:
        self.contract = contract
        self.index = index
        self.overload = overload = contract.overloads[index]
        self.count = len(overload.inputs)
        self.saved_count = overload.saved_count
        self.result_count = len(overload.results)
        self.written = written = overload.written
        self.several = self.result_count > 1 or bool(written)  # its node gives a tuple
        backward = contract.backwards[index]
        self.targets = targets = backward.link.targets if backward else ()
        # Autograd ignores a None too many, so this serves a node with or without a last argument.
        self.scatter = [targets.index(i) if i in targets else -1 for i in range(self.count + 1)]
        # The inputs that get no gradient. An address may be given as a tensor.
        self.left_out = [
            i
            for i, p in enumerate(overload.inputs)
            if (p.is_tensor or p.kind == "address") and i not in targets
        ]
        self.operator = operator_of(backward.contract.function) if backward else None
        self.attempt: Any = None  # calls the backward, where that gives only what a user gets
        self.saved: list[int] = []  # among the inputs, or from the end among the outcomes
        self.kept: list[int] = []  # the inputs that are no tensors
        self.by_value: list[int] = []  # among those, the structs that are kept as copies
        self.sizes: list[str] = []  # that the backward cannot infer
        self.choices: tuple[Any, ...] = ()
        self.order: list[int] = []
        self.incoming: list[int] = []  # the outcomes whose gradients the backward takes
        self.strided: list[bool] = []  # for each of those, whether it takes it as it comes
        self.unheard: list[int] = []  # the other outcomes that could have one
        # For each output of the backward, the input that it is skipped without, or -1.
        self.optional: list[int] = []
        self.copied = backward.overload.written if backward else ()
        self.is_exact = bool(backward and backward.link.is_exact)
        # All that a backward writes is tracked, or a second derivative could be lost in silence.
        self.tracked = overload.written if contract.is_backward else targets
        if backward:
            self._arrange(backward)
        axes = [axis for size in self.sizes if (axis := _axis_of(overload, size))]
        self.finds_sizes = len(axes) < len(self.sizes)
        self.size_inputs, self.size_axes = [i for i, _ in axes], [axis for _, axis in axes]
        # The written inputs whose new values are saved.
        self.watched = [written[i] for i in self.saved if -len(written) <= i < 0]
        # These two take the call to make as a last argument.
        self.operator_node = self._node(torch.autograd.Function, None)
        self.one_level_node = self._node(_SingleLevelFunction, None)
        # Takes plain tensors, and gives what a user gets.
        self.record_eagerly = self._node(
            torch.autograd.Function, contract.function._dispatched
        ).record

    def _arrange(self, backward: Backward) -> None:
        link, inputs, results = backward.link, self.overload.inputs, self.overload.outcomes
        self._backward, self._nulls = backward.overload, link.nulls
        if not backward.overload.saved_count:
            self.attempt = backward.contract.function._attempt
        tensors = [i for i in link.places("input") if inputs[i].is_tensor]
        self.saved = tensors + [i - len(results) for i in link.places("result")]
        self.kept = [i for i in link.places("input") if i not in tensors]
        self.by_value = [k for k, i in enumerate(self.kept) if inputs[i].whole]
        self.sizes = [self.overload.params[i].name for i in link.places("size")]
        self.choices = tuple(backward.overload.inputs[i].choice for i in link.places("choice"))
        # In the order in which the extension gathers them.
        gathered = [
            *(("input", i) for i in tensors),
            *(("result", i) for i in link.places("result")),
            *(("input", i) for i in self.kept),
            *(("size", i) for i in link.places("size")),
            *(("gradient", i) for i in link.places("gradient")),
            *(("choice", i) for i in link.places("choice")),
        ]
        self.order = [gathered.index(source) for source in link.sources]
        self.incoming = link.places("gradient")
        self.strided = [
            bool(param.strides) and not param.write
            for source, param in zip(link.sources, backward.overload.inputs, strict=True)
            if source.role == "gradient"
        ]
        untracked = [inputs[i] for i in self.overload.written if i not in self.tracked]
        self.unheard = [
            i
            for i, result in enumerate(results)
            if result.is_tensor or result.kind == "memory"
            if i not in self.incoming and result not in untracked
        ]
        if backward.contract.skippable:
            pairs = zip(backward.overload.returned, link.targets, strict=False)
            self.optional = [target if result.optional else -1 for result, target in pairs]

    def _node(self, base: type, call: Callable[..., Any] | None) -> _core.Node:
        node = _core.Node(self, call)

        @uncompiled
        def backward(ctx: Any, *gradients: Any) -> Any:
            """Compiled autograd insists on a Python function."""
            return node.backward(ctx, *gradients)

        methods = {"forward": staticmethod(node.forward), "backward": staticmethod(backward)}
        function: Any = type(self.contract.name, (base,), methods)
        # Function.apply only adds the route to torch.func, which is not taken from here.
        node.apply = super(_SingleLevelFunction, function).apply  # type: ignore[misc]
        # The engine calls this method, which would only look for `backward`.
        if hasattr(getattr(function, "_backward_cls", None), "apply"):
            function._backward_cls.apply = node.as_method(node.backward)
        return node

    def check(self, values: Sequence[Any]) -> None:
        for i in self.left_out:
            if getattr(values[i], "requires_grad", False):
                self.refuse(i)

    # The extension calls the rest.

    @uncompiled
    def refuse(self, position: int) -> NoReturn:
        name = self.overload.inputs[position].name
        lack = (
            f"its backward gives no {gradient_name(name)}"
            if self.operator
            else "the function has no backward"
        )
        raise RuntimeError(
            f"{self.contract.name}(): '{name}' requires grad, but {lack}, so its gradient would be "
            "lost; call it under torch.no_grad() or pass .detach()"
        )

    @uncompiled
    def refuse_second(self, position: int) -> NoReturn:
        name = self.contract.name
        raise RuntimeError(
            f"{name}() is a backward and gives no gradient for "
            f"'{self.overload.inputs[position].name}', so this second derivative is not defined; "
            f"that needs a DLC_BACKWARD({name})"
        )

    @uncompiled
    def find_sizes(self, values: Sequence[Any]) -> tuple[Any, ...]:
        found = kernels.resolve(self.contract, kernels.abstract(values)).sizes
        return tuple(found[name] for name in self.sizes)

    @uncompiled
    def refuse_write(self, position: int, tensor: torch.Tensor, made: Any) -> NoReturn:
        name, why = self.overload.inputs[position].name, updates.why_unwritable(tensor, made)
        raise RuntimeError(f"{self.contract.name}(): '{name}' is written in place, but {why}")

    @uncompiled
    def is_affected(self, tensor: Any, written: Any) -> bool:
        are_tensors = isinstance(tensor, torch.Tensor) and isinstance(written, torch.Tensor)
        return are_tensors and memory.is_affected(tensor, written)

    @uncompiled
    def call_after_copies(self, inputs: Sequence[Any], values: Sequence[Any]) -> Any:
        copies = [new for new, old in zip(inputs, values, strict=True) if new is not old]
        return streams.call_after(copies, self.contract.function._dispatched, values)

    @uncompiled
    def watch(self, watches: list[updates.Watch], position: int, tensor: torch.Tensor) -> None:
        watches.append(updates.watch(self.overload.inputs[position].name, tensor))

    @uncompiled
    def check_unchanged(self, watches: Sequence[updates.Watch]) -> None:
        updates.check_unchanged(self.contract.name, watches)

    @uncompiled
    def with_stand_ins(self, gradients: Sequence[Any], layouts: Any) -> tuple[Any, ...]:
        """Zeros for each missing gradient, unless the backward takes NULL for it."""
        pairs = list(zip(self.incoming, gradients, strict=True))
        nulls = self._nulls(i for i, gradient in pairs if gradient is None)
        # Beside a DTensor, the zeros must be one too.
        zeros = next((each.new_zeros for each in gradients if each is not None), torch.zeros)
        return tuple(
            zeros(layout[0], dtype=layout[1], device=layout[2])
            if gradient is None and i not in nulls and layout
            else gradient
            for (i, gradient), layout in zip(pairs, layouts or [None] * len(pairs), strict=True)
        )

    @uncompiled
    def run_backward(
        self, block: _core.use_stream | None, incoming: Sequence[Any], values: Sequence[Any]
    ) -> tuple[Any, ...]:
        """Where torch has to see the call, or it needs a copy or the forward's stream."""
        assert self.operator
        is_plain = self.operator.run and _core._torch_is_plain(*values)
        run = self.operator.run if is_plain else self.operator.call_from_backward
        if is_plain:
            values = updates.with_copies(values, self.copied)
        if block is None or thread_is_traced():
            results = run(*values)
        else:
            with streams.resumed(block, incoming):
                results = run(*values)
        if is_plain:
            results = updates.outcomes_of(self._backward, results, values)
        return kernels.spread(results, len(self.targets))

    @uncompiled
    def check_unheard(self, place: int, gradient: Any, results: Sequence[Any]) -> tuple[Any, ...]:
        outcome = self.overload.outcomes[place]
        name = outcome.name
        lacked = gradient_name(name) if outcome.is_tensor else "gradient of a returned pointer"
        zero = require_zero(
            gradient.detach(),
            f"{self.contract.name}(): a gradient reached '{name}', but its backward takes "
            f"no {lacked}, so it would be lost; detach '{name}'",
        )
        return tuple(None if each is None else each + zero for each in results)

    @uncompiled
    def reshape(self, k: int, gradient: Any, shape: Sequence[Any]) -> Any:
        """Autograd itself would sum a gradient of the wrong shape, wherever that broadcasts."""
        param = self.overload.inputs[self.targets[k]]
        result = [each for each in self._backward.outcomes if not each.saved][k]
        shapes.check_flattened(self.contract.name, param, result, gradient.shape, tuple(shape))
        return gradient.view(shape)
