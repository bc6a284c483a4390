"""Which parameter a compiler means when it finds that `declare=` and the source disagree.

C can compare only whole function types. The verdict stays the compiler's: this only words it.
"""

from .._c.cplusplus import as_c
from .._c.functions import Function, called_names, read_functions
from .._c.old_style import restated
from .._c.scanner import mentioning, split_statements, words_in
from .._c.scope import Scope
from .._c.tokens import quoted
from .._errors import DeclarationError
from .model import Prototype
from .spelling import spellings


def differences(prototype: Prototype, preprocessed: str, *, cplusplus: bool) -> list[str]:
    """Empty unless the unit has one readable function of that name.

    C++ lets more types agree than are known here, and its compiler names the parameter itself.
    """
    if prototype.identifier != prototype.bare_name:
        return []
    prototype, scope = prototype.as_in_c, Scope(declared=False)
    try:
        functions = _functions(prototype.identifier, preprocessed, scope)
    except DeclarationError:
        return []
    sources = {
        tuple(spellings(each.type, scope, each.axes[1:])[0] for each in function.parameters)
        for function in functions
    }
    if len(sources) != 1:
        return []
    (source,) = sources
    if len(source) != len(prototype.parameters):
        return [
            f"{prototype.identifier}() has {len(source)} parameters in the source, and "
            f"{len(prototype.parameters)} in declare="
        ]
    found = []
    for slot, actual in zip(prototype.parameters, source, strict=True):
        only_const = f"const {actual}" in slot.spellings
        if actual in slot.spellings or (cplusplus and not only_const):
            continue
        text = (
            f"{prototype.identifier}(): {quoted(slot.name)} is `{slot.spellings[0]}` in declare= "
            f"and `{actual}` in the source"
        )
        if only_const:
            text += (
                ", so only const differs; add it in the source, or write DLC_IN in its place in "
                "declare= if the function only reads it"
            )
        found.append(text)
    return found


def elsewhere(prototype: Prototype, preprocessed: str) -> list[str]:
    """For a global function that nothing defines, where a namespace has one of that name."""
    name = prototype.identifier
    spaces = [
        statement.space
        for statement in mentioning(split_statements(preprocessed, "<source>"), {name})
        if statement.space and name in set(called_names(statement.readable_tokens()))
    ]
    return [f"the source has {space}::{name}; write that name in declare=" for space in spaces[-1:]]


def _functions(name: str, preprocessed: str, scope: Scope) -> list[Function]:
    found: list[Function] = []
    for statement in restated(split_statements(preprocessed, "<source>")):
        words = words_in(statement)
        if statement.space or words.isdisjoint((name, "typedef", "enum", "using")):
            continue
        tokens = as_c(statement.readable_tokens())
        scope.symbols.add(tokens, statement.packing)
        if name in set(called_names(tokens)):
            functions = read_functions(statement, tokens, scope, exported=False)
            found += (function for function in functions if function.name == name)
    return [each for each in found if each.parameters] or found  # `f()` says nothing
