"""Which structs are the user's, and which have a meaning of their own."""

from .._c.types import STREAM, CType

_RESERVED = {"dlc_tensor", "DLTensor", "dlc_value", "dlc_ctx", "dlc_function", "dlc_dtype"}
_RESERVED |= {"dlc_device", STREAM}


def is_record(ctype: CType) -> bool:
    """Whether it is a struct or union of the user's."""
    return ctype.kind == "struct" and ctype.name not in _RESERVED and not ctype.lane


def is_reserved(ctype: CType) -> bool:
    return ctype.kind == "struct" and ctype.name in _RESERVED and not ctype.lane
