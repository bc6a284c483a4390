"""The names that frameworks know functions by.

Saved programs hold these names, so what goes into them is frozen, and tests/release pins it.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from .._library import Library

# Part of every name. Raising it empties torch's caches of graphs, but no saved program then loads.
_REVISION = 1

# The order is frozen too.
_OVERLOAD_FIELDS = (
    "symbol", "prototype", "doc", "file", "line", "variadic", "cuda", "backward_of"
)  # fmt: skip
_PARAMETER_FIELDS = (
    "name", "kind", "type", "shape", "position", "keyword_only", "has_default", "default", "write",
    "out", "optional", "batch", "inferred", "fixed", "dtype", "alignment",
)  # fmt: skip
# These count only where a prototype uses them, which none did before they were added.
_LATER_OVERLOAD_FIELDS = (
    "check",
    "autocast",
)
_LATER_PARAMETER_FIELDS = ("strides", "zeroed", "scratch", "saved", "updated")

# The first release did not write these, for the same prototypes. No graph depends on them.
_LATER_FLAG = re.compile(rb"^(param (?:address \S+|number \S+ \S+)) (?:const|char)\b", re.MULTILINE)
_LAYOUT_LINE = re.compile(rb"^(?:struct|field) .*\n", re.MULTILINE)

_digests: dict[Library, str] = {}
_instances: dict[str, int] = {}


def _parameter(info: Mapping[str, Any]) -> dict[str, Any]:
    later = [field for field in _LATER_PARAMETER_FIELDS if info.get(field)]
    return {field: info[field] for field in (*_PARAMETER_FIELDS, *later)}


def _overload(info: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **{field: info[field] for field in _OVERLOAD_FIELDS},
        **{field: info[field] for field in _LATER_OVERLOAD_FIELDS if info.get(field)},
        "returns": info["returns"] and _parameter(info["returns"]),
        "parameters": tuple(map(_parameter, info["parameters"])),
        **({"conditions": info["conditions"]} if info.get("conditions") else {}),
    }


def _as_first_released(signatures: bytes) -> bytes:
    return _LATER_FLAG.sub(rb"\1", _LAYOUT_LINE.sub(b"", signatures))


def digest(library: Library) -> str:
    """Names the library's content. A second instance of the same content has its own state."""
    if library not in _digests:
        origin = library.__origin__
        described: object = _as_first_released(origin.signatures or b"") or None
        if not described and not origin.content:
            # An installed library keeps its name when its prototypes change.
            functions = library.__functions__.values()
            described = [tuple(map(_overload, function._overloads)) for function in functions]
        text = repr(
            (_REVISION, origin.content.digest if origin.content else origin.name, described)
        )
        short = hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]
        twins = _instances.get(short, 0)
        _instances[short] = twins + 1
        _digests[library] = f"{short}n{twins}" if twins else short
    return _digests[library]


def key(library: Library, name: str) -> str:
    """The same in another process that loads the same library."""
    stem = re.sub(r"[^A-Za-z0-9_]", lambda match: f"U{ord(match[0]):x}_", name)
    return f"{'f' * stem.startswith('_')}{stem}_{digest(library)}{'u' * stem.startswith('_')}"
