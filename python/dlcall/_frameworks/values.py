"""The objects that stand for a number or a string in a direct call, as plain ones."""

import enum
import os
import sys
from typing import Any

_MAX_NESTING = 256


def plain_value(value: Any, kind: str) -> Any:
    """Leaves whatever it does not know, symbolic numbers too, for the caller to judge."""
    for _ in range(_MAX_NESTING):
        cls = type(value)
        method = getattr(cls, "__dlcall_value__", None) or getattr(cls, "__tvm_ffi_value__", None)
        if not method and not isinstance(value, enum.Enum):
            break
        value = method(value) if method else value.value
    else:
        raise RecursionError(f"a {cls.__name__} stands for values more than {_MAX_NESTING} deep")
    if kind == "string" and isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if kind not in ("number", "complex"):
        return value
    numpy = sys.modules.get("numpy")
    if numpy and (isinstance(value, numpy.generic) or cls is numpy.ndarray):
        kinds = "biufV" if kind == "number" else "biufVc"
        return value.item() if value.ndim == 0 and value.dtype.kind in kinds else value
    is_framework = cls.__module__.startswith(("torch", "jax")) or hasattr(cls, "__dlpack__")
    return value if is_framework or not hasattr(cls, "__index__") else value.__index__()
