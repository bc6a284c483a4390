"""The way in: a call's arguments, sorted into operands and constants."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._core import Function
from ..._signature import shapes
from ..._signature.model import Param
from ..contract import Contract, contract_of
from ..splitting import split_of
from ..values import plain_value
from . import platforms, sharding
from .batching import batchable
from .custom_call import OPERAND, Results, Site, abstract, constant_field, plan_of
from .gradients import with_gradient, without_gradient


@functools.lru_cache(maxsize=1024)
def _traceable(sites: tuple[Site, ...]) -> Callable[..., Results]:
    """`sites` has one for each platform. They take the same operands and give the same types."""
    site, calls = sites[0], {each.platform: batchable(each) for each in sites}

    def call(*operands: Any) -> Results:
        return platforms.select({key: functools.partial(f, *operands) for key, f in calls.items()})

    has_backward = any(each.contract.backwards[each.choice] for each in sites)
    rules = with_gradient(sites, call, _call) if has_backward else without_gradient(site, call)

    def named(*operands: Any) -> Results:
        # Outside the rules, so that JAX itself sums and shards the gradients.
        results = rules(*sharding.aligned(site, operands))
        results = sharding.distributed(site.overload, site.values(operands), results)
        return results[: len(site.overload.returned)]

    named.__name__ = named.__qualname__ = site.contract.name
    return jax.jit(named)


def _operand(name: str, param: Param, value: Any) -> Any:
    subject = f"{name}(): '{param.name}'"
    if not isinstance(value, jax.Array | np.ndarray) or isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{subject} must be a JAX or NumPy array in a traced call, not {type(value).__name__}"
        )
    if jax.dtypes.canonicalize_dtype(value.dtype, allow_extended_dtype=True) != value.dtype:
        raise TypeError(f"{subject} has dtype {value.dtype}, which needs jax_enable_x64")
    return value


def _traced_number(name: str, param: Param, value: Any, sizes_an_array: bool) -> Any:
    subject = f"{name}(): '{param.name}'"
    if sizes_an_array:
        raise TypeError(f"{subject} is traced, but a shape depends on it; make it static")
    floating = jnp.issubdtype(value.dtype, jnp.floating)
    whole = jnp.issubdtype(value.dtype, jnp.integer) or value.dtype == bool
    if value.shape or not (whole or (floating and param.is_floating)):
        wanted = "a real number" if param.is_floating else "an integer"
        raise TypeError(f"{subject} must be {wanted}, not {value.dtype}{list(value.shape)}")
    return value.astype("float32") if floating and value.dtype.itemsize < 4 else value


def _site(
    contract: Contract, values: Sequence[Any], skipped: Sequence[str], platform: str
) -> tuple[Site, list[Any]]:
    """With its operands."""
    name, first = contract.name, contract.overloads[0]
    index = shapes.choose(contract.overloads, abstract(first.inputs, values, platform))
    overload = contract.overloads[index]
    if overload.cuda != (platform == "cuda"):
        raise TypeError(f"{name}(): the overload that takes these arguments is not for {platform}")
    fields, constants, operands = [], [], []
    for param, value in zip(overload.inputs, contract.complete(index, values), strict=True):
        if param.kind == "number" and isinstance(value, jax.Array):
            sizes_an_array = param.name in shapes.names_in_dimensions(overload)
            operands.append(_traced_number(name, param, value, sizes_an_array))
        elif param.is_tensor and value is not None:
            operands.append(value)
        else:
            fields.append(constant_field(name, param, value))
            constants.append(value)
            continue
        fields.append("t" if param.is_tensor else "n")
        constants.append(OPERAND)
    # A second derivative may need every output, so then the skipped ones are only dropped.
    left_out = () if contract.backwards[index] else tuple(skipped)
    split = split_of(contract, index)
    return Site(contract, index, tuple(fields), tuple(constants), left_out, split), operands


def _sites(
    contract: Contract, values: Sequence[Any], skipped: Sequence[str]
) -> tuple[tuple[Site, ...], list[Any], Exception | None]:
    """Those that the call may lower to, their operands, and why any other platform has none."""
    wanted = sorted({"cuda" if overload.cuda else "cpu" for overload in contract.overloads})
    if len(wanted) == 1:
        site, operands = _site(contract, values, skipped, wanted[0])
        # jax.experimental.compute_on may still take a call of a GPU's program to the CPU.
        return (site,), operands, platforms.needs_gpu(contract.name) if site.overload.cuda else None

    def attempt(platform: str) -> tuple[Site, list[Any], Any]:
        site, operands = _site(contract, values, skipped, platform)
        plan = plan_of(site, operands)
        return site, operands, [plan.output_types[place] for place in plan.places]

    found, error = platforms.attempts({key: functools.partial(attempt, key) for key in wanted})
    if len(found) > 1 and found["cpu"][2] != found["cuda"][2]:
        kept = "cuda" if jax.default_backend() == "gpu" else "cpu"
        found, error = {kept: found[kept]}, platforms.results_differ(contract.name)
    sites, (operands, *_), (types, *_) = zip(*found.values(), strict=True)
    ranks = {
        tuple(each.batch_ranks([*each.operand_params, *each.overload.results], [*operands, *types]))
        for each in sites
    }
    if len(ranks) > 1:
        sites = tuple(each._replace(split=None) for each in sites)
    return sites, operands, error


def _call(
    contract: Contract,
    values: Sequence[Any],
    skipped: Sequence[str] = (),
    platform: str | None = None,
) -> Results:
    """`values` are the inputs. Each output that is `skipped` gives None."""
    first = contract.overloads[0]
    values = [plain_value(v, p.kind) for p, v in zip(first.inputs, values, strict=True)]
    for param, value in zip(first.inputs, values, strict=True):
        if param.is_tensor and (value is not None or not param.optional):
            _operand(contract.name, param, value)
    sites: tuple[Site, ...]
    if platform:
        site, operands = _site(contract, values, skipped, platform)
        sites, error = (site,), None
    else:
        sites, operands, error = _sites(contract, values, skipped)
    returned = contract.overloads[sites[0].choice].returned
    if skipped and len(skipped) == len(returned):
        return (None,) * len(skipped)
    results = _traceable(sites)(*operands)
    if error:
        results = platforms.only_on(sites[0].platform, error, results)
    made = dict(zip((each.name for each in sites[0].overload.returned), results, strict=True))
    return tuple(None if each.name in skipped else made[each.name] for each in returned)


def _refusal(contract: Contract, values: Sequence[Any]) -> Exception | None:
    start = f"{contract.name}(): JAX is tracing this call, but "
    if contract.obstacle:
        return RuntimeError(f"{start}it cannot be traced: {contract.obstacle}")
    for param, value in zip(contract.overloads[0].arguments, values, strict=True):
        if param.write and value is not None:
            fix = (
                "leave it out"
                if param.out
                else "make it a DLC_OUT array if it is only written, or else wrap the function in "
                "a C function that copies a const input to a DLC_OUT array and passes that"
            )
            return ValueError(
                f"{start}it writes '{param.name}' in place, and JAX arrays never change; {fix}"
            )
    return None


def _spans_devices(value: Any) -> bool:
    """Such an array has no one buffer to lend, so only XLA can make the call."""
    return isinstance(value, jax.Array) and len(value.sharding.device_set) > 1


def call(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """NotImplemented if nothing is traced, and XLA cannot or need not make the call."""
    given = (*args, *kwargs.values())
    is_traced = any(isinstance(each, jax.core.Tracer) for each in given)
    if not is_traced and not any(map(_spans_devices, given)):
        return NotImplemented
    contract = contract_of(function)
    values = [] if contract.obstacle else contract.arrange(args, kwargs) or []
    values, skipped = contract.take_skips(values)
    if refusal := _refusal(contract, values):
        if is_traced:
            raise refusal
        return NotImplemented
    results = _call(contract, values[: contract.input_count], [contract.names[i] for i in skipped])
    return results[0] if len(results) == 1 else results or None
