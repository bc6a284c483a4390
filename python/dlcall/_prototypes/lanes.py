"""Arrays of vectors, restated as the arrays of numbers that their tensors are.

C counts vectors, and a tensor counts numbers. So the last dimension and the other strides grow by
the number of lanes. An integer that was inferred from one of those is then computed from a new
size, which counts numbers and must be a multiple of the lanes.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._c.functions import MAX_PARAMETERS
from .._c.tokens import Refusal, quoted
from . import names
from .dimensions import NAME, renamed
from .model import Slot

_QUOTIENT = re.compile(r"(\w+) / (\d+)[ul]*")


class _Use(NamedTuple):
    """A dimension or a stride, and the numbers that one of it stands for."""

    is_doubtful: bool
    factor: int
    text: str


def with_lane_axis(slot: Slot, batches: Sequence[str]) -> Slot:
    """With a last axis along which the vectors are adjacent."""
    if slot.has("flat"):
        return slot
    if not slot.dims or slot.dims[-1] in batches:
        strides = (*slot.strides, "1") if slot.strides else ()
        return slot._replace(dims=(*slot.dims, "1"), strides=strides, is_one=not slot.dims)
    if slot.strides and slot.strides[-1] != "1":
        raise Refusal(
            "the lanes of its vectors lie along the last axis, so that stride must be 1; add an "
            "axis of one vector, as in DLC_SHAPE(n, 1) DLC_STRIDES(step, 1)"
        )
    return slot


def _factors(slot: Slot, *, of_strides: bool) -> Iterator[tuple[str, int]]:
    texts = slot.strides if of_strides else slot.dims
    for axis, text in enumerate(texts, 1):
        yield text, slot.lanes if (axis == len(texts)) != of_strides else 1


def _uses(slots: Sequence[Slot], *, of_strides: bool) -> list[_Use]:
    """Those that could give an integer, the best first."""
    return sorted(
        _Use(slot.has("optional"), factor, text)
        for slot in slots
        if of_strides or not slot.has("out")
        for text, factor in _factors(slot, of_strides=of_strides)
    )


class Lanes:
    """`slots` are a function's parameters and then its sizes."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = list(slots)
        self._values: dict[str, str] = {}  # of the integers that are no longer inferred
        self._counts: dict[tuple[str, int], str] = {}  # what a text comes to, times a factor
        dims, strides = (_uses(slots, of_strides=each) for each in (False, True))
        in_dims = {name for slot in slots for dim in slot.dims for name in NAME.findall(dim)}
        for index, slot in enumerate(slots):
            uses = dims if slot.name in in_dims else strides
            if slot.kind == "size" or slot.has("inferred"):
                use = next((each for each in uses if each.text == slot.name), None)
                if use and use.factor > 1:
                    self._count_numbers(index, use.factor)
            elif slot.kind == "number" and slot.is_given and not slot.values:
                self._infer_dividend(index, uses)

    def _count_numbers(self, index: int, lanes: int) -> None:
        slot = self._slots[index]
        name = f"{slot.name}_x{lanes}"
        while any(each.name == name for each in self._slots):
            name += "_"
        size = Slot("size", names.short(name), values=(("multiple", str(lanes)),))
        self._counts[slot.name, lanes] = name
        value = f"{name} / {lanes}"
        self._values[slot.name] = f"({value})" if slot.kind == "size" else f"{slot.type}({value})"
        if slot.kind == "size":
            self._slots[index] = size
            return
        if len(self._slots) == MAX_PARAMETERS:
            raise Refusal(
                f"the numbers in {quoted(slot.name)} vectors count as a parameter, and the limit "
                f"is {MAX_PARAMETERS}"
            )
        flags = tuple(flag for flag in slot.flags if flag not in ("inferred", "batch"))
        self._slots[index] = slot._replace(flags=flags, values=(("derived", value),))
        self._slots.append(size)

    def _infer_dividend(self, index: int, uses: Sequence[_Use]) -> None:
        """In `float4 x[n / 4]`, n counts numbers already."""
        slot = self._slots[index]
        for is_doubtful, factor, text in uses:
            found = _QUOTIENT.fullmatch(text)
            if (
                found
                and found.groups() == (slot.name, str(factor))
                and factor > 1
                and not is_doubtful
            ):
                values = (("multiple", str(factor)),)
                self._slots[index] = slot._replace(flags=("inferred", *slot.flags), values=values)
                self._counts[text, factor] = slot.name
                return

    def expression(self, text: str) -> str:
        """Over the integers as they now are."""
        return renamed(text, self._values)

    def _times(self, text: str, factor: int) -> str:
        if factor == 1 or text == "*":
            return self.expression(text)
        if (digits := text.removesuffix("l")).isdigit():
            count = int(digits) * factor
            if count >= 2**63:
                raise Refusal(f"an array cannot have {digits} vectors along an axis")
            return str(count) + "l" * (count >= 2**31)
        term = self.expression(text)
        product = f"{factor}l * " + (term if NAME.fullmatch(text) else f"({term})")
        return self._counts.get((text, factor), product)

    def restated(self) -> list[Slot]:
        return [
            slot._replace(
                dims=tuple(self._times(*each) for each in _factors(slot, of_strides=False)),
                strides=tuple(self._times(*each) for each in _factors(slot, of_strides=True)),
                values=tuple(
                    (key, self.expression(value) if key == "derived" else value)
                    for key, value in slot.values
                ),
            )
            for slot in self._slots
        ]
