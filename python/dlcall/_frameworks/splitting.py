"""Whether a call on sharded tensors may be made on each shard, as far as the prototypes prove it.

DLC_BATCH promises that what a function gives a row depends on that row alone, and on the tensors
that have no rows. So a forward may be split if all that it gives has the rows. A result without
them could be a sum, a mean or a maximum, and nothing tells which.

A backward is the derivative of its forward, so its own prototype does not decide. That of a mean
has a result for each row, and yet divides by their number. But where the forward may be split, the
gradient of a row depends on that row alone, and the gradient of a tensor that all rows share is
the sum of a term for each row.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._signature import expressions, shapes
from .._signature.gradients import Link
from .._signature.model import Overload, Param
from .contract import Contract, contract_of

if TYPE_CHECKING:
    from .._core import Tree


class Split(NamedTuple):
    """Every tensor that has the rows is split alike along them. Any other input is replicated."""

    rows: str  # the DLC_BATCH size
    summed: frozenset[str]  # the results without rows; each shard gives a term of their sum

    def has_rows(self, param: Param) -> bool:
        return param.rows == self.rows

    def batch_rank(self, param: Param, rank: int) -> int:
        """How many leading axes of a tensor are rows. Any of them may be split, and no other."""
        return rank - len(param.dims or ()) + 1 if self.has_rows(param) else 0


def _is_multiple(tree: Tree | None, rows: str) -> bool:
    if not isinstance(tree, tuple) or tree[0] != "*":
        return tree == rows
    factors = [each for each in tree[1:] if rows in expressions.names(each)]
    return len(factors) == 1 and _is_multiple(factors[0], rows)


def _other_uses(overload: Overload, rows: str) -> Iterator[Tree | None]:
    """The expressions that would mean something else for a shard, if they named the rows."""
    yield from overload.conditions
    for param in overload.params:
        if not _is_multiple(param.derived, rows):
            yield param.derived
        if not param.scratch or param.saved:  # Each shard has unsaved scratch of its own.
            yield from param.dim_trees[param.batch :]
            yield from param.stride_trees


def _takes_shards(overload: Overload, rows: str) -> bool:
    # A tensor with no declared shape might have a part for each row.
    if any(param.is_tensor and param.dims is None for param in overload.inputs):
        return False
    return all(rows not in expressions.names(tree) for tree in _other_uses(overload, rows))


def _of_forward(overload: Overload) -> Split | None:
    found = {param.rows for param in overload.outcomes}
    rows = found.pop() if len(found) == 1 else None
    return Split(rows, frozenset()) if rows else None


def _of_backward(overload: Overload, forward: Overload, link: Link, split: Split) -> Split | None:
    pairs = []  # each tensor of the backward, with that of the forward whose shape it has
    for ours, (role, place) in zip(overload.inputs, link.sources, strict=True):
        if role == "size" and forward.params[place].name == split.rows:
            return None  # It is told the number of all rows.
        if ours.is_tensor:
            theirs = (forward.inputs if role == "input" else forward.outcomes)[place]
            if role == "result" and theirs.name in split.summed:
                return None  # It is no term of a sum, if it takes the whole sum.
            pairs.append((ours, theirs))
    gradients = [param for param in overload.outcomes if not param.saved]
    pairs += zip(gradients, (forward.inputs[i] for i in link.targets), strict=True)

    found = {ours.rows for ours, theirs in pairs if split.has_rows(theirs)}
    rows = found.pop() if len(found) == 1 else None
    if rows is None or any((a.rows == rows) != split.has_rows(b) for a, b in pairs):
        return None
    shared = [param for param in overload.outcomes if param.rows != rows]
    if not all(param.out and not param.saved and param.is_floating for param in shared):
        return None
    return Split(rows, frozenset(param.name for param in shared))


def _forwards(contract: Contract, index: int) -> Iterator[tuple[Contract, int, Link]]:
    name = contract.function._overloads[index]["backward_of"]
    function = name and contract.function._owner.__functions__.get(name)
    if function:
        forward = contract_of(function)
        for i, backward in enumerate(forward.backwards):
            if backward and backward.overload is contract.overloads[index]:
                yield forward, i, backward.link


def _split(
    contract: Contract, index: int, visiting: tuple[tuple[Contract, int], ...]
) -> Split | None:
    if (visiting and contract.obstacle) or (contract, index) in visiting:
        return None
    overload = contract.overloads[index]
    if contract.function._overloads[index]["backward_of"]:
        found = set()
        for forward, i, link in _forwards(contract, index):
            theirs = _split(forward, i, (*visiting, (contract, index)))
            found.add(theirs and _of_backward(overload, forward.overloads[i], link, theirs))
        split = found.pop() if len(found) == 1 else None
    else:
        split = _of_forward(overload)
    return split if split and _takes_shards(overload, split.rows) else None


@functools.cache
def split_of(contract: Contract, index: int) -> Split | None:
    """For one overload. None if the call needs all of every tensor."""
    return _split(contract, index, ())


def _counts_rows(contract: Contract, index: int) -> bool:
    """Whether it is the backward of a forward that relates its rows, as a mean does.

    Such a backward has to declare the forward's DLC_BATCH, which then promises nothing.
    """
    return any(
        any(param.rows for param in forward.overloads[i].inputs)
        and not all(param.rows for param in forward.overloads[i].outcomes)
        and split_of(forward, i) is None
        for forward, i, _ in _forwards(contract, index)
    )


def can_fold(contract: Contract, args: Sequence[Any], mapped: Sequence[bool]) -> bool:
    """For vmap, which joins rows where sharding parts them. See `shapes.can_fold`."""
    if contract.is_backward and _counts_rows(contract, shapes.choose(contract.overloads, args)):
        return False
    return shapes.can_fold(contract.overloads, args, mapped)
