"""Which functions a build exports, and the code that each unit gains for them."""

import functools
import os
import re
from collections.abc import Iterable, Sequence

from .. import _generate, _prototypes
from .._c.scanner import annotations_in
from .._errors import DeclarationError
from .._prototypes import Prototype
from .._prototypes.definitions import check_scanned
from .._prototypes.differences import differences, elsewhere
from .._prototypes.distribution import distribute
from .._prototypes.model import Record
from . import cpu_backend, installation, tvm_ffi
from .request import Request

_MOST_EXPLAINED = 4  # each takes a pass over the unit
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )(\w+)")
_UNCONFIRMED = "the compiler did not confirm its library's layouts; verbose=True shows why"
_ONCE_IGNORED = {
    *("DLC_EXPORT", "DLC_EXPORT_AS", "DLC_BACKWARD", "DLC_GIL", "DLC_NOGIL", "DLC_DESTRUCTOR"),
    *("DLC_CUDA", "DLC_OUT", "DLC_BATCH", "DLC_INPLACE", "DLC_OPTIONAL", "DLC_ALIGNED"),
    *("DLC_DEFAULT", "DLC_FIXED", "DLC_SHAPE", "DLC_STRIDES"),
}


def declared(request: Request) -> list[Prototype]:
    """The functions of `declare=`, with every check that needs no source: a compiler is slow."""
    if request.declare is None:
        return []
    given = _prototypes.require_declarations(request.declare, request.declare_name, existing=False)
    # A backward may belong to a function that a source exports.
    _prototypes.signature_text([each._replace(backward_of="") for each in given])
    return given


def may_ignore_cplusplus(
    request: Request, languages: Sequence[str], preprocessed: Sequence[str]
) -> bool:
    """Whether C++ sources have annotations that the build could stand without.

    Such a source may be from a time when they were not read, so anything may be in them.
    """
    if request.declare is None and "c" not in languages:
        return False
    texts = [text for text, each in zip(preprocessed, languages, strict=True) if each != "c"]
    used = {word for text in texts for word in annotations_in(text)}
    return bool(used) and used <= _ONCE_IGNORED


def may_hide_layouts(prototypes: Sequence[Prototype]) -> bool:
    """Whether structs have layouts to confirm, though the functions only pass pointers to them."""
    slots = [slot for each in prototypes for slot in (each.returns, *each.parameters)]
    return (
        any(assumption.of_record for each in prototypes for assumption in each.assumptions)
        and not any(each.packed for each in prototypes)
        and not any(
            slot.has("whole") or slot.has("record") or slot.lanes > 1 or slot.kind == "callback"
            for slot in slots
            if not slot.has("fixed")
        )
    )


def without_layouts(prototypes: Iterable[Prototype]) -> list[Prototype]:
    """With every struct opaque."""
    return [
        each._replace(
            assumptions=tuple(a for a in each.assumptions if not a.of_record),
            records=tuple(
                Record(r.name, r.aliases, why=_UNCONFIRMED) if r.size else r for r in each.records
            ),
        )
        for each in prototypes
    ]


def verdicts(prototypes: Iterable[Prototype]) -> dict[str, str]:
    """For each place, what it means if the compiler cannot make sense of the thunk."""
    found: dict[str, str] = {}
    for each in prototypes:
        what = "name, these template arguments" if "<" in each.identifier else "name"
        found.setdefault(
            each.place,
            f"{each.full_name}(): the source has no one function with this {what} and these types",
        )
    return found


def disagreements(
    given: Sequence[Prototype], preprocessed: str, language: str, log: str
) -> list[str]:
    """Hints on the first functions of `declare=` that the compiler's log objects to."""
    refused = [each for each in given if f"{each.place}:" in log and each.identifier in log]
    return [
        hint
        for prototype in refused[:_MOST_EXPLAINED]
        for hint in differences(prototype, preprocessed, cplusplus=language != "c")
    ]


def misplaced(given: Sequence[Prototype], preprocessed: Sequence[str], log: str) -> list[str]:
    """Hints on the first functions of `declare=` that the linker's log misses."""
    missing = set(_UNDEFINED.findall(log))
    refused = [each for each in given if each.symbol in missing][:_MOST_EXPLAINED]
    return [hint for each in refused for text in preprocessed for hint in elsewhere(each, text)]


def assign(
    request: Request,
    given: Sequence[Prototype],
    languages: Sequence[str],
    preprocessed: Sequence[str],
    scanned: Sequence[list[Prototype]],
) -> list[list[Prototype]]:
    """The functions of each unit, and then those that are declared but are in no source."""
    groups = [*scanned, []]
    if given:
        replaced = {prototype.full_name for prototype in given}
        groups = [
            [prototype for prototype in found if prototype.full_name not in replaced] + assigned
            for found, assigned in zip(
                groups, distribute(given, preprocessed, languages), strict=True
            )
        ]
    for group, text, language in zip(groups, preprocessed, languages, strict=False):
        if language == "c":
            check_scanned(group, text)
    if not any(groups):
        advice = "put DLC_EXPORT before a function, or give its prototype in declare="
        raise DeclarationError(f"{', '.join(request.names())}: nothing is exported; {advice}")
    return groups


def generate(
    request: Request,
    given: Sequence[Prototype],
    languages: Sequence[str],
    preprocessed: Sequence[str],
    scanned: Sequence[list[Prototype]],
) -> tuple[list[str], str]:
    """The text to append to each unit, and perhaps one more unit, in the linker's language.

    That one reaches the functions that are declared but are in no source, only in a library.
    The second result is any warnings.
    """
    groups = assign(request, given, languages, preprocessed, scanned)
    on_cpu = request.backend == "cpu"
    if on_cpu:
        groups = cpu_backend.without_twins(groups)
    thunks = functools.partial(
        _generate.thunk_source,
        header=os.path.join(installation.INCLUDE_DIR, "dlcall.h"),
        cuda=on_cpu or request.nvcc is not None,
        on_cpu=on_cpu,
    )
    texts = [
        thunks(groups[unit], unit, cplusplus=language != "c")
        for unit, language in enumerate(languages)
    ]
    if groups[-1]:
        cplusplus = request.link_language == "c++"
        texts.append(thunks(groups[-1], len(texts), cplusplus=cplusplus, standalone=True))
    every = enumerate([*languages, request.link_language])
    short = {k for k, each in every if each == "c" and not on_cpu}  # those raise no fault
    if on_cpu:
        groups = [[*map(cpu_backend.on_host, group)] for group in groups]
    texts[-1] += _generate.table_source(groups, short)
    if not request.tvm_ffi:
        return texts, ""
    entry_points, warnings = tvm_ffi.source(groups)
    texts[-1] += entry_points
    return texts, warnings
