"""The instances that DLC_ONE_OF asks of a template, and how a call chooses among them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .._c.annotations import DEFAULT
from .._c.constants import INTEGER_SUFFIXES
from .._c.scope import Scope
from .._c.spelled import group, written
from .._c.templates import Signature, TemplateParameter, substituted
from .._c.tokens import Refusal, Token, Tokens, flatten, make_token, quoted, split_at, split_commas
from .._c.types import CType, fits, is_integer
from . import names
from .library import MAX_OVERLOADS
from .model import Slot

_TYPE_KEYWORDS = (["class"], ["typename"])
_NOT_GIVEN = {"DLC_OUT", "DLC_SCRATCH", "DLC_FIXED"}
_MAY_BE_ABSENT = {"DLC_OPTIONAL", DEFAULT, "="}


class Argument(NamedTuple):
    tokens: Tokens  # what stands for the parameter in the signature
    text: str  # for the compiler, outside any namespace
    dtype: str = ""  # of an integer
    value: int = 0


Instance = tuple[Argument, ...]


@contextmanager
def _about(parameter: TemplateParameter, index: int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        name = quoted(parameter.name) if parameter.name else index + 1
        raise Refusal(f"template parameter {name}: {refusal}") from None


def values_of(signature: Signature, instance: Instance) -> dict[str, Tokens]:
    pairs = zip(signature.template, instance, strict=False)
    return {each.name: argument.tokens for each, argument in pairs if each.name}


def lists_all(signature: Signature) -> bool:
    return all(each.listed or each.default for each in signature.template)


def unlisted_values(signature: Signature) -> tuple[str, ...]:
    return tuple(
        each.name
        for each in signature.template
        if each.name and not each.listed and list(each.kind) not in _TYPE_KEYWORDS
    )


def instances_of(signature: Signature, scope: Scope) -> list[Instance]:
    """In order, with the last parameter changing fastest."""
    parameters = _needed(signature, scope)
    lists = []
    for index, parameter in enumerate(parameters):
        with _about(parameter, index):
            lists.append(_listed(parameter))
    count = math.prod(map(len, lists))
    if count > MAX_OVERLOADS:
        raise Refusal(
            f"DLC_ONE_OF gives it {count} combinations, and the limit is {MAX_OVERLOADS} overloads"
        )
    found: list[Instance] = [()]
    for index, (parameter, listed) in enumerate(zip(parameters, lists, strict=True)):
        with _about(parameter, index):
            found = [
                (*instance, argument)
                for instance in found
                for argument in _arguments(parameter, listed, values_of(signature, instance), scope)
            ]
            if len(listed) > 1 and not found[0][index].dtype:
                _check_chosen_by_dtype(signature, index)
    # If none is left, binding the first words the error.
    return [each for each in found if _is_allowed(signature, each, scope)] or found[:1]


def _is_allowed(signature: Signature, instance: Instance, scope: Scope) -> bool:
    """A DLC_REQUIRE of template parameters alone leaves out the combinations that break it."""
    for token in signature.before:
        if token == "DLC_REQUIRE" and signature.names.isdisjoint(flatten(token.inner)):
            with suppress(Refusal):
                if not scope.integer(substituted(token.inner, values_of(signature, instance))):
                    return False
    return True


def _needed(signature: Signature, scope: Scope) -> Sequence[TemplateParameter]:
    """Without the last ones, where the compiler can give them their defaults."""
    parameters = list(signature.template)
    used = set(flatten(signature.tokens))
    while parameters and (last := parameters[-1]).default and not last.listed:
        if last.name and (scope.declared or last.name in used):
            break
        parameters.pop()
    return parameters


def _listed(parameter: TemplateParameter) -> Sequence[Tokens]:
    if "..." in parameter.kind or parameter.kind[:1] == ["template"]:
        raise Refusal("only one type, integer or bool can be listed, not a pack or a template")
    if parameter.listed is None and parameter.default:
        return [parameter.default]
    example = "float, double" if list(parameter.kind) in _TYPE_KEYWORDS else "64, 128"
    if parameter.listed is None:
        raise Refusal(
            f"put what it may be after its name, as in DLC_ONE_OF({example}), or give it a default"
        )
    listed = split_commas(parameter.listed.inner)
    if not all(listed):
        raise Refusal(f"DLC_ONE_OF needs a list with nothing empty, as in DLC_ONE_OF({example})")
    return listed


def _arguments(
    parameter: TemplateParameter, listed: Sequence[Tokens], earlier: dict[str, Tokens], scope: Scope
) -> list[Argument]:
    kind = substituted(parameter.kind, earlier)
    found: dict[str, Argument] = {}
    for each in listed:
        argument = argument_of(substituted(each, earlier), scope, kind)
        if found.setdefault(argument.text, argument) is not argument:
            raise Refusal(f"DLC_ONE_OF lists {argument.text} twice")
    return list(found.values())


def argument_of(tokens: Tokens, scope: Scope, kind: Tokens = ()) -> Argument:
    """`kind` is what stands before the parameter's name, if that is known."""
    is_value = not tokens[0].is_word or scope.is_constant(tokens[0]) or tokens[0] == "sizeof"
    if list(kind) in _TYPE_KEYWORDS:
        if is_value:
            raise Refusal(f"it is a type, and {quoted(written(tokens))} is none")
        return _type(tokens, scope)
    if kind and scope.is_type(kind[0]):
        if scope.is_type(tokens[0]):
            raise Refusal(f"it is a value, and {quoted(written(tokens))} is a type")
        return _integer(tokens, scope, scope.use(scope.type_name(kind)))
    if is_value or list(kind) == ["auto"]:
        return _integer(tokens, scope, scope.enum_of(tokens[0]) if len(tokens) == 1 else None)
    return _type(tokens, scope)  # `kind` is a concept


def _type(tokens: Tokens, scope: Scope) -> Argument:
    """One that is not known is left to the compiler, and refused only where a parameter has it."""
    try:
        ctype = scope.use(scope.type_name(tokens))
    except Refusal:
        return Argument(tokens, written(tokens))
    if ctype.kind not in ("number", "struct", "void"):
        whole = [make_token("typeof", tokens[0].file, tokens[0].line), group(tokens[0], tokens)]
        return Argument(whole, written(tokens))
    return Argument(tokens, "const " * ctype.const + _name_of(ctype))


def _name_of(ctype: CType) -> str:
    text = ctype.written if ctype.enum else ctype.canonical
    first, _, rest = text.partition(" ")
    return rest if first in ("struct", "union", "enum") else text.replace("_Bool", "bool")


def _integer(tokens: Tokens, scope: Scope, ctype: CType | None) -> Argument:
    if ctype and not ctype.is_integer:
        raise Refusal("it must be a type, an integer, an enum or a bool")
    dtype, value = scope.evaluate(scope.parse(tokens))
    if not is_integer(dtype):
        raise Refusal(f"{quoted(written(tokens))} is not an integer")
    dtype = ctype.name if ctype else dtype
    if not fits(value, dtype):
        raise Refusal(f"{value} does not fit {dtype}")
    literal = f"{abs(value)}{INTEGER_SUFFIXES.get(dtype, '')}"
    if dtype == "bool":
        text = literal = "true" if value else "false"
    elif ctype and ctype.enum:
        text = f"({_name_of(ctype)}){value}"
    else:
        text = f"{value}{INTEGER_SUFFIXES.get(dtype, '') * (not ctype or value >= 2**63)}"
    words = [make_token(word, "", 0) for word in ["-"] * (value < 0) + [literal]]
    return Argument([group(tokens[0], words)] if value < 0 else words, text, dtype, int(value))


def _given_arrays(signature: Signature) -> Iterator[Tokens]:
    for part in split_commas(signature.parameters.inner):
        is_pointer = any(each in ("*", "[]") or each.inner[:1] == ["*"] for each in part)
        if is_pointer and _NOT_GIVEN.isdisjoint(part):
            yield part


def _check_chosen_by_dtype(signature: Signature, index: int) -> None:
    name = signature.template[index].name
    later = (each.default for each in signature.template[index + 1 :])
    if not any(name in tokens for tokens in (*_given_arrays(signature), *later)):
        raise Refusal(
            "a type is chosen by dtype, but no tensor that the caller gives has this one; "
            "list one type, or export each instance under its own name with DLC_EXPORT_AS"
        )


def _dimensions(part: Tokens) -> Iterator[Tokens]:
    for token in part:
        if token in ("DLC_SHAPE", "[]"):
            for axis in split_commas(token.inner):
                bare: Tokens = axis
                while len(bare) == 1 and bare[0] == "()":
                    bare = bare[0].inner
                yield bare


def _is_inferred(name: Token | None, signature: Signature) -> bool:
    """An array that may be absent cannot tell."""
    return any(
        list(axis) == [name]
        for part in _given_arrays(signature)
        if _MAY_BE_ABSENT.isdisjoint(part)
        for axis in _dimensions(split_at(part, "=")[0])
    )


def choices_of(signature: Signature, instance: Instance, scope: Scope) -> tuple[Slot, ...]:
    """The keyword arguments that select this instance."""
    slots = []
    for index, (parameter, argument) in enumerate(zip(signature.template, instance, strict=False)):
        if not (parameter.listed and argument.dtype) or _is_inferred(parameter.name, signature):
            continue
        with _about(parameter, index):
            if parameter.name is None:
                raise Refusal("it is a keyword argument in Python, so it needs a name")
            values = [("value", str(argument.value))]
            listed = _listed(parameter)
            if len(listed) == 1 and not parameter.default:
                values.append(("default", str(argument.value)))
            elif parameter.default:
                earlier = values_of(signature, instance[:index])
                (default,) = _arguments(parameter, [parameter.default], earlier, scope)
                if default.text not in (
                    a.text for a in _arguments(parameter, listed, earlier, scope)
                ):
                    raise Refusal(f"its default, {default.text}, is not in its DLC_ONE_OF")
                values.append(("default", str(default.value)))
            name = names.of_size(parameter.name, [])
            slots.append(Slot("choice", name, argument.dtype, values=tuple(values)))
    return tuple(slots)
