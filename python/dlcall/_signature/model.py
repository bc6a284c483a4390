"""A loaded function's signatures, as the extension describes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._core import Function, OverloadInfo, ParameterInfo, Tree


def is_castable(kind: str, dtype: str, is_written: bool) -> bool:
    """Whether DLC_AUTOCAST may cast the argument of such a parameter."""
    floats = ("float16", "bfloat16", "float32", "float64")
    return kind == "array" and dtype in floats and not is_written


class Param(NamedTuple):
    name: str
    kind: str  # as in the signature table
    type: str
    dims: tuple[str, ...] | None  # None unless it is an array with declared axes
    strides: tuple[str, ...] | None  # one for each of `dims`, if it declares them
    dim_trees: tuple[Tree | None, ...]  # None for any size
    stride_trees: tuple[Tree | None, ...]  # None where it does not follow from sizes alone
    column_major: bool  # where its strides leave the order open, the first axis varies fastest
    derived: Tree | None  # what an integer is computed from
    given: bool  # it is in the Python signature
    inferred: bool
    batch: bool  # a DLC_BATCH size, or an array that starts with one
    write: bool
    out: bool
    whole: bool  # a struct by value
    scratch: bool
    saved: bool  # scratch that the backward takes
    optional: bool  # an input that may be None, or an output that False skips
    fixed: Any  # the value of a number that is fixed to a constant
    choice: int | None  # the one value for which this overload is taken
    alignment: int

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("array", "tensor")

    @property
    def is_castable(self) -> bool:
        return is_castable(self.kind, self.type, self.write)

    @property
    def rows(self) -> str | None:
        """The DLC_BATCH size that an array starts with."""
        return self.dims[0] if self.batch and self.dims else None

    @property
    def is_floating(self) -> bool:
        return self.type.startswith(("float", "bfloat", "complex"))


class Overload(NamedTuple):
    function: Function
    params: tuple[Param, ...]  # in C's order, and then the sizes that are no C parameter
    inputs: tuple[Param, ...]  # those that the caller gives, by position, but for output arrays
    results: tuple[Param, ...]  # in the order of the returned tuple, and then saved scratch
    cuda: bool
    chosen_by_size: bool  # its constant dimensions tell it from another overload
    autocast: bool
    conditions: tuple[Tree, ...]
    launch: bool  # dlcall launches it, on the call's stream

    @property
    def is_chosen_by_value(self) -> bool:
        """Whether more than the dtypes, ranks and devices decides that it is taken."""
        return self.chosen_by_size or any(param.choice is not None for param in self.inputs)

    @property
    def saved_count(self) -> int:
        """How many of the results only a framework sees, and not its user."""
        return sum(result.saved for result in self.results)

    @property
    def returned(self) -> tuple[Param, ...]:
        return tuple(result for result in self.results if not result.saved)

    @property
    def outputs(self) -> tuple[Param, ...]:
        """The arrays among the results, which follow the inputs in the Python signature."""
        return tuple(result for result in self.results if result.given)

    @property
    def written(self) -> tuple[int, ...]:
        """The positions of the inputs that it writes in place."""
        return tuple(i for i, param in enumerate(self.inputs) if param.write)

    @property
    def outcomes(self) -> tuple[Param, ...]:
        """All that a call gives new values: its results, and then the inputs that it writes."""
        return (*self.results, *(self.inputs[i] for i in self.written))

    @property
    def arguments(self) -> tuple[Param, ...]:
        """All that a caller may give, by position."""
        return (*self.inputs, *self.outputs)


def _param(info: ParameterInfo, batches: set[str]) -> Param:
    dims = info["shape"]
    return Param(
        name=info["name"] or "return value",
        kind=info["kind"],
        type=(info["dtype"] if info["out"] else None) or info["type"] or "",
        dims=dims,
        strides=info["strides"],
        dim_trees=info["shape_trees"],
        stride_trees=info["stride_trees"],
        column_major=info["column_major"],
        derived=info["derived"],
        given=info["position"] is not None,
        inferred=info["inferred"],
        batch=info["batch"] or bool(dims and dims[0] in batches),
        write=info["write"],
        out=info["out"],
        whole=info["whole"],
        scratch=info["scratch"],
        saved=info["saved"],
        optional=info["optional"],
        fixed=info["fixed"],
        choice=info["choice"],
        alignment=info["alignment"],
    )


def inputs_of(info: OverloadInfo) -> list[ParameterInfo]:
    given = [p for p in info["parameters"] if p["position"] is not None and not p["out"]]
    return sorted(given, key=lambda p: p["position"] or 0)


def overload_of(function: Function, info: OverloadInfo) -> Overload:
    batches = {p["name"] for p in info["parameters"] if p["batch"]}
    params = tuple(_param(p, batches) for p in info["parameters"])
    returned = info["returns"]
    first = [_param(returned, batches)] if returned and returned["kind"] != "status" else []
    inputs = tuple(_param(p, batches) for p in inputs_of(info))
    outputs = (
        p._replace(out=True, given=False, inferred=False) if each["updated"] else p
        for p, each in zip(params, info["parameters"], strict=True)
        if each["updated"] or (p.out and not p.scratch)
    )
    results = (*first, *outputs, *(p for p in params if p.saved))
    conditions = tuple(tree for _, tree in info["conditions"])
    return Overload(
        function,
        params,
        inputs,
        results,
        info["cuda"],
        info["chosen_by_size"],
        info["autocast"],
        conditions,
        info["launch"],
    )
