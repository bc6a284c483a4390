"""The rules that span functions: duplicates, overloads and destructors."""

from collections.abc import Callable, Sequence

from .._c.tokens import quoted
from .conditions import united
from .declarations import detail, disagreement
from .dimensions import renamed
from .launches import restated
from .model import Launch, Prototype, Slot

MAX_OVERLOADS = 1024


def arrange(prototypes: Sequence[Prototype]) -> list[tuple[int, Prototype]]:
    """The library's functions in the table's order, each with its index in `prototypes`."""
    _check_structs(prototypes)
    groups: dict[str, list[tuple[int, Prototype]]] = {}
    for index, prototype in _distinct(prototypes):
        group = groups.setdefault(prototype.name, [])
        if len(group) == MAX_OVERLOADS:
            raise prototype.error(
                f"{quoted(prototype.name)} has more than {MAX_OVERLOADS} overloads"
            )
        if group:
            _check_overload(group[0][1], prototype)
        group.append((index, prototype))
    arranged = [entry for group in groups.values() for entry in group]
    _check_handles([prototype for _, prototype in arranged])
    return arranged


def _distinct(prototypes: Sequence[Prototype]) -> list[tuple[int, Prototype]]:
    """A header gives its prototypes to every file that includes it."""
    found: dict[object, tuple[int, Prototype]] = {}
    for index, new in enumerate(prototypes):
        types = new.mangled and new.claims.types[1:]
        key = index if new.declared else (new.symbol, types, new.static and new.place)
        entry = found.setdefault(key, (index, new))
        if entry[0] == index:
            continue
        other = new
        if detail(new.claims) > detail(entry[1].claims):
            entry, other = (index, new), entry[1]
        main = entry[1]
        names = [quoted(slot.name) for slot in main.parameters]
        problem = disagreement(main.claims, other.claims, names)
        flags = tuple(dict.fromkeys(main.flags + other.flags))
        if main.overload and other.overload and main.name != other.name:
            problem = "DLC_EXPORT_AS"
        elif main.backward_of and other.backward_of not in ("", main.backward_of):
            problem = "DLC_BACKWARD"
        elif "gil" in flags and "nogil" in flags:
            problem = "the GIL"
        elif _launch(main) != _launch(other):
            problem = "the launch"
        elif _outcome(main) != _outcome(other):
            problem = "DLC_CHECK, or on who frees the result"
        elif main.claims == other.claims and _meaning(main) != _meaning(other):
            problem = "the value of a constant"
        if problem:
            raise other.error(
                f"this declaration and the one at {main.place} disagree on {problem}; "
                "make them the same"
            )
        named = other if other.overload else main
        found[key] = (
            entry[0],
            main._replace(
                name=named.name,
                overload=named.overload,
                flags=flags,
                conditions=united(main, other),
                doc=main.doc or other.doc,
                backward_of=main.backward_of or other.backward_of,
            ),
        )
    return list(found.values())


def _by_position(prototype: Prototype) -> Callable[[str], str]:
    """Takes the names of its parameters out of an expression."""
    places = {slot.name: f"#{i}" for i, slot in enumerate(prototype.parameters + prototype.sizes)}
    return lambda expression: renamed(expression, places)


def _launch(prototype: Prototype) -> Launch | None:
    return prototype.launch and restated(prototype.launch, _by_position(prototype))


def _outcome(prototype: Prototype) -> list[object]:
    returns, check, unnamed = prototype.returns, prototype.check, _by_position(prototype)
    return [
        returns.has("borrowed"),
        [*map(unnamed, returns.dims)],
        [helper.identifier for helper in (returns.releaser, check and check.explainer) if helper],
        check and (unnamed(check.test), check.sets_errno, unnamed(check.explained)),
    ]


def _meaning(prototype: Prototype) -> list[object]:
    """The constants, which two files may take from different enums."""
    unnamed = _by_position(prototype)
    return [
        (
            [*map(unnamed, slot.dims + slot.strides)],
            [(key, unnamed(value) if key == "derived" else value) for key, value in slot.values],
        )
        for slot in prototype.parameters
    ]


def _summary(slot: Slot) -> str:
    words = [word for word in ("write", "out") if slot.has(word)]
    if slot.has("default") or slot.has("optional"):
        words.append("optional" if slot.has("out") else "with a default")
    return f"{slot.name} ({', '.join(['tensor' if slot.is_tensor else slot.kind, *words])})"


def _check_overload(earlier: Prototype, later: Prototype) -> None:
    other = f"{earlier.identifier}() at {earlier.place}"
    if not earlier.overload or not later.overload:
        raise later.error(
            f"the name {quoted(later.name)} is taken by {other}; give one another name with "
            f"DLC_EXPORT_AS, or both DLC_EXPORT_AS({later.name}) to make them overloads"
        )
    if "variadic" in earlier.flags + later.flags:
        raise later.error(
            f"it shares its name with {other}, but a variadic function has no overloads"
        )
    ours, theirs = (
        [_summary(s) for s in each.parameters + each.sizes if s.is_given]
        for each in (later, earlier)
    )
    if ours != theirs:
        raise later.error(
            f"overloads of {quoted(later.name)} need the same Python parameters, but it has "
            f"[{', '.join(ours)}] and {other} has [{', '.join(theirs)}]"
        )


def _check_structs(prototypes: Sequence[Prototype]) -> None:
    """In C each file has its own types, but a handle's type is only a name."""
    known: dict[str, tuple[str, Prototype]] = {}
    for prototype in prototypes:
        for name, members in prototype.structs:
            first_members, first = known.setdefault(name, (members, prototype))
            if members != first_members:
                raise prototype.error(
                    f"{quoted(name)} has other members here than for {first.identifier}() at "
                    f"{first.place}, yet their handles would be one type; define it in the "
                    "same words, or rename one"
                )


def _check_handles(prototypes: list[Prototype]) -> None:
    destructors: dict[str, Prototype] = {}
    tagged: dict[str, tuple[bool, Prototype]] = {}
    for prototype in prototypes:
        for slot in prototype.handles:
            has_tag = not {"struct", "union"}.isdisjoint(slot.spellings[0].split())
            first = tagged.setdefault(slot.type, (has_tag, prototype))
            if first[0] != has_tag:
                raise prototype.error(
                    f"{quoted(slot.type)} is both a struct's tag and the typedef of another, "
                    f"anonymous struct (see {first[1].place}); rename one"
                )
            if "destructor" in prototype.flags and slot is not prototype.returns:
                other = destructors.setdefault(slot.type, prototype)
                if other is not prototype:
                    raise prototype.error(
                        f"{quoted(slot.type)} already has a DLC_DESTRUCTOR, {other.identifier}() "
                        f"at {other.place}; keep one"
                    )
