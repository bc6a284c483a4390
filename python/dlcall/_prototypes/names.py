"""What functions and parameters are called in Python."""

import keyword

from .._c.functions import Function, parameter_location
from .._c.tokens import Refusal, quoted, to_bytes
from .._library import is_dunder

MAX_NAME = 255


def _python_name(name: str) -> str:
    if not name.isascii():
        import unicodedata

        name = unicodedata.normalize("NFKC", name)  # as Python does to names in source code
    if not name.isidentifier():
        raise Refusal(f"{quoted(name)} is not a valid name in Python")
    return short(name + "_" if keyword.iskeyword(name) else str(name))


def short(name: str) -> str:
    if len(to_bytes(name)) > MAX_NAME:
        raise Refusal(f"{quoted(name)} is longer than the limit of {MAX_NAME} bytes")
    return name


def of_member(name: str) -> str:
    """Or of a type. Python keeps keywords, and names such as `__class__`, for itself."""
    is_taken = is_dunder(name) or keyword.iskeyword(name)
    return short(name.rstrip("_") + "_" if is_taken else str(name))


def of_function(function: Function) -> str:
    alias = function.annotations.get("DLC_EXPORT_AS")
    if alias is not None and (len(alias.inner) != 1 or not alias.inner[0].is_word):
        raise Refusal("DLC_EXPORT_AS takes one bare name, as in DLC_EXPORT_AS(add)")
    if not function.symbol or "\0" in function.symbol:
        raise Refusal("its asm label is no symbol")
    name = _python_name(function.name if alias is None else alias.inner[0])
    if is_dunder(name):
        raise Refusal(f"Python reserves names like {quoted(name)}; rename it with DLC_EXPORT_AS")
    return name


def of_forward(function: Function) -> str:
    forward = function.annotations.get("DLC_BACKWARD")
    if forward is None:
        return ""
    if len(forward.inner) != 1 or not forward.inner[0].is_word:
        raise Refusal("DLC_BACKWARD takes one bare name, as in DLC_BACKWARD(add)")
    return _python_name(forward.inner[0])


def of_size(size: str, taken: list[str]) -> str:
    name = _python_name(size)
    if name in taken:
        raise Refusal(f"the size {quoted(size)} has a parameter's name in Python; rename one")
    return name


def of_parameters(function: Function) -> list[str]:
    names: list[str] = []
    given = {str(each.name) for each in function.parameters if each.name}
    for i, parameter in enumerate(function.parameters):
        with parameter_location(function, i):
            name = _python_name(parameter.name or f"arg{i}")
            while not parameter.name and name in given:
                name += "_"
            if name in names:
                raise Refusal(f"two parameters are called {quoted(name)} in Python; rename one")
            names.append(name)
    return names
