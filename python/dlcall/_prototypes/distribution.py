"""Which translation unit checks and calls each function of `declare=`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .._c.cplusplus import as_c
from .._c.declarators import CONST
from .._c.functions import called_names
from .._c.namespaces import full_name
from .._c.old_style import restated
from .._c.scanner import mentioning, split_statements, words_in
from .._c.scope import Scope
from .._c.tokens import Refusal, Tokens, split_commas, tokenize
from .definitions import Mention, check_definition
from .model import Prototype, Slot
from .namespaced import Namespaced, is_namespaced
from .shapes import constant_as_size


class _Seen(NamedTuple):
    rank: int  # 0 if only declared, 1 if static, 2 if defined for all
    on_host: bool  # some overload is not __global__
    kernels: frozenset[int]  # how many parameters each __global__ overload has
    mentions: list[Mention]


def _parameter_count(tokens: Tokens, name: str) -> int:
    groups = (b.inner for a, b in pairwise(tokens) if b == "()" and name in (a, *a.inner[:1]))
    inner = next(groups, ())
    return 0 if list(inner) in ([], ["void"]) else len(split_commas(inner))


def _visible(preprocessed: str, names: set[str]) -> dict[str, _Seen]:
    """The functions among `names`, which are full ones."""
    found: dict[str, _Seen] = {}
    outermost = {name.rpartition("::")[0].partition("::")[0] for name in names}
    statements = restated(split_statements(preprocessed, "<source>"))
    near = (
        each
        for each in statements
        if not outermost.isdisjoint([each.space, *(space.name for space in each.spaces)])
    )
    for statement in mentioning(near, {name.rpartition("::")[2] for name in names}):
        tokens = statement.readable_tokens()
        rank = 1 if "static" in tokens else 2 * statement.has_body
        paths = {statement.space, "::".join(each.name for each in statement.spaces if each.name)}
        called = {full_name(path, name) for name in called_names(tokens) for path in paths}
        for name in names & called:
            seen = found.get(name, _Seen(0, False, frozenset(), []))
            seen.mentions.append((statement, tokens))
            bare = name.rpartition("::")[2]
            kernels = {_parameter_count(tokens, bare)} if "@global" in tokens else set()
            found[str(name)] = _Seen(
                seen.rank or rank,
                seen.on_host or not kernels,
                seen.kernels | kernels,
                seen.mentions,
            )
    return found


class _Source:
    """What a unit makes of some names that `declare=` uses too."""

    def __init__(self, preprocessed: str, names: set[str]) -> None:
        self.scope = Scope(declared=False)
        self.constants: set[str] = set()  # those that an assertion can name
        self.enum_tags: set[str] = set()
        self._braced: set[str] = set()  # as in `constexpr int n{4}`, which is no C declarator
        for statement in split_statements(preprocessed, "<source>") if names else ():
            if statement.space:
                continue
            if names.isdisjoint(words_in(statement)):
                self.scope.symbols.defer(statement)
                continue
            tokens = statement.readable_tokens()
            self.scope.symbols.add(as_c(tokens), statement.packing)
            if {*CONST, "constexpr"} & set(tokens):
                self._braced.update(name for name, after in pairwise(tokens) if after == "{}")
            self._add_enum([token for token in tokens if token != "typedef"])
        for name in names:
            variable = self.scope.symbols.variable(name)
            if variable and "constexpr" in variable.specifiers and len(variable.declarator) == 1:
                self.constants.add(name)

    def _add_enum(self, tokens: Tokens) -> None:
        """In C++ only an enum that stands by itself is global."""
        if tokens[:1] != ["enum"] or "{}" not in tokens:
            return
        is_scoped = tokens[1] in ("class", "struct")
        self.enum_tags.update(tokens[1 + is_scoped : 2 + is_scoped])
        body = () if is_scoped else next(token.inner for token in tokens if token == "{}")
        self.constants.update(entry[0] for entry in split_commas(body) if entry)

    def with_enum(self, slot: Slot) -> Slot:
        """With its enum's name as this unit spells it, or with none."""
        if slot.enum_name in self.scope.symbols.typedefs:
            return slot
        is_tag = slot.enum_name in self.enum_tags
        return slot._replace(enum_name=f"enum {slot.enum_name}" * is_tag)

    def defines(self, needed: str) -> bool:
        """A constant, or a struct with its members."""
        try:
            return needed in self.constants or bool(
                self.scope.definition(self.scope.type_name(tokenize(needed, "", 0)))
            )
        except Refusal:
            return False

    def is_constant(self, name: str) -> bool:
        variable = self.scope.symbols.variable(name)
        return name in self.constants | self._braced or bool(
            variable and len(variable.declarator) == 1 and CONST & set(variable.specifiers)
        )


def _checked_by(unit: str, prototypes: list[Prototype]) -> list[Prototype]:
    if any(map(is_namespaced, prototypes)):
        namespaced = Namespaced(unit)
        plain = iter(_checked_by(unit, [each for each in prototypes if not is_namespaced(each)]))
        return [namespaced.checked(e) if is_namespaced(e) else next(plain) for e in prototypes]
    needed = {a.needs for each in prototypes for a in each.assumptions} - {""}
    sizes = {size.name for each in prototypes for size in each.own_sizes}
    enums = {s.enum_name for each in prototypes for s in (each.returns, *each.parameters)} - {""}
    source = _Source(unit, sizes | enums | {each.split()[-1] for each in needed})
    for prototype in prototypes:
        for size in prototype.own_sizes:
            if source.is_constant(size.name):
                raise prototype.error(constant_as_size(size.name))
    known = set(filter(source.defines, needed))
    return [
        each._replace(
            returns=source.with_enum(each.returns),
            parameters=tuple(map(source.with_enum, each.parameters)),
            assumptions=tuple(
                a._replace(needs="") if a.needs in known else a for a in each.assumptions
            ),
        )
        for each in prototypes
    ]


def _perhaps_in(prototype: Prototype, units: Sequence[str], languages: Sequence[str]) -> int:
    """For a name that only the compiler can follow, as through an alias or into a class."""
    words = [re.compile(rf"\b{re.escape(word)}\b") for word in prototype.full_name.split("::")]
    for k, unit in enumerate(units):
        if languages[k : k + 1] not in (["c"], ("c",)) and all(w.search(unit) for w in words):
            return k
    raise prototype.error(
        "no C++ source declares it, and only a compiler knows its symbol; correct the name, or "
        "#include the header that declares it in a source"
    )


def _is_on_its_side(prototype: Prototype, seen: _Seen) -> bool:
    return bool(seen.kernels) if prototype.launch else seen.on_host


def _check_side(prototype: Prototype, seen: _Seen, kernels: Sequence[Prototype]) -> None:
    """The host can call a kernel's stub, which then launches nothing, and no compiler objects.

    `kernels` are those that `declare=` has under this name.
    """
    if not _is_on_its_side(prototype, seen):
        raise prototype.error(
            "in the source it is not __global__; declare it as the source does"
            if prototype.launch
            else "it is a __global__ function; declare it as one, with DLC_GRID and DLC_BLOCK, or "
            "declare the host function that launches it"
        )
    count = len(prototype.as_in_c.parameters)
    types = [each.claims.types for each in kernels if len(each.as_in_c.parameters) == count]
    is_told_apart = bool(types) and prototype.claims.types not in types
    if not prototype.launch and count in seen.kernels and not is_told_apart:
        raise prototype.error(
            "a __global__ function has this name and as many parameters; rename that one, "
            "and declare the host function that launches it"
        )


def _fixed_count(prototype: Prototype, seen: _Seen) -> int | None:
    """How many parameters come before `...`, if the source has only a variadic function."""
    counts = set()
    for _, tokens in seen.mentions:
        groups = (b.inner for a, b in pairwise(tokens) if b == "()" and a == prototype.bare_name)
        *fixed, last = split_commas(next(groups, ()))
        counts.add(len(fixed) if last == ["..."] else None)
    return counts.pop() if len(counts) == 1 else None


def _old_style(name: str, seen: _Seen) -> str:
    """Empty if the unit also has a prototype, which the compiler goes by."""
    lists = [each.old_style for each, tokens in seen.mentions if _parameter_count(tokens, name)]
    return lists[0] if len(lists) == 1 else ""


def _with_any_structs(prototype: Prototype, seen: _Seen | None) -> Prototype:
    """C++ finds a struct's type from the function, so only overloads need its name to be right."""
    if seen and len(seen.mentions) > 1:
        return prototype
    return prototype._replace(packed=tuple(each._replace(spelling="") for each in prototype.packed))


def distribute(
    prototypes: Sequence[Prototype], units: Sequence[str], languages: Sequence[str] = ()
) -> list[list[Prototype]]:
    """Gives each `declare=` prototype to the preprocessed unit that can best check it.

    That is the one that defines it, else the first that declares it. The result has one more list
    than `units`: the rest, for thunk_source(standalone=True).
    """
    names = {prototype.full_name for prototype in prototypes}
    visible = [_visible(unit, names) for unit in units]
    result: list[list[Prototype]] = [[] for _ in range(len(units) + 1)]
    kernels: dict[str, list[Prototype]] = {}
    for kernel in (each for each in prototypes if each.launch):
        kernels.setdefault(kernel.full_name, []).append(kernel)
    checked = set()  # a template's instances have one definition
    for prototype in prototypes:
        name = prototype.full_name
        able = [k for k, found in enumerate(visible) if name in found]
        able = [k for k in able if _is_on_its_side(prototype, visible[k][name])] or able
        unit = max(able, key=lambda k: visible[k][name].rank, default=-1)
        if able:
            _check_side(prototype, visible[unit][name], kernels.get(name, []))
        elif prototype.mangled or prototype.launch:
            unit = _perhaps_in(prototype, units, languages)
        key = (name, prototype.place, prototype.name)
        if able and (count := _fixed_count(prototype, visible[unit][name])) is not None:
            prototype = prototype._replace(fixed_count=count)
        elif able and not (prototype.template and key in checked):
            checked.add(key)
            cplusplus = not languages or languages[unit] != "c"
            check_definition(prototype, visible[unit][name].mentions, cplusplus=cplusplus)
        if able:
            prototype = prototype._replace(old_style=_old_style(name, visible[unit][name]))
        if prototype.packed and unit >= 0 and languages[unit : unit + 1] not in (["c"], ("c",)):
            prototype = _with_any_structs(prototype, visible[unit].get(name))
        result[unit].append(prototype)
    return [*map(_checked_by, units, result), result[-1]]
