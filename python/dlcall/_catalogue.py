"""A library that was read from its headers, whose names are bound when they are first used.

A catalogue is plain data, so that the cache and pickles can hold it: signature text for the
structs, signature text for the annotated functions, and an entry for each name, which starts with
its kind. A cache hit imports this, so it imports nothing that Python has not loaded at start-up.
"""

from __future__ import annotations

import marshal
import os
from _thread import RLock

from . import _core
from ._errors import AbsentError, LoadError, UnboundError
from ._library import Library, is_dunder, struct_attributes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Entry = tuple[Any, ...]
    Catalogue = tuple[bytes, bytes, dict[str, Entry]]

ANNOTATED = "annotated"
FUNCTION = "function"  # its signature text
CONSTANT = "constant"  # its value
VARIABLE = "variable"  # the fields of `_headers.types.Variable`
PREPARED = "prepared"  # calls; then a variable's name, a value, or neither for the last result
STRUCT = "struct"  # the name of its type; these come from the runtime
ALIAS = "alias"  # another entry's name
REFUSED = "refused"  # why it cannot be bound
ABSENT = "absent"  # the words for a symbol that the library lacks

_VALUES = (CONSTANT, VARIABLE, PREPARED, STRUCT)
_MAGIC = b"\0catalogue 1\n"  # no signature text starts so
_MARSHAL_VERSION = 2  # the last whose bytes depend on nothing but the values


class SharedObject:
    """A library as the dynamic linker has it, whatever becomes of its file."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._object, path = _core._open_shared_object(os.fsencode(name))
        self.path = os.fsdecode(path)

    def has(self, symbol: str) -> bool:
        """In itself or in a library that it links."""
        return _core._find_symbol(self._object, _encoded(symbol)) is not None

    def owns(self, symbol: str) -> bool:
        return bool(_core._find_symbol(self._object, _encoded(symbol)))

    def size_of(self, symbol: str) -> int:
        """In bytes. 0 if that is not known."""
        return _core._symbol_size(self._object, _encoded(symbol))


def _encoded(symbol: str) -> bytes:
    return symbol.encode("utf-8", "surrogateescape")


def attribute(name: str) -> str:
    """What a C name is called in Python."""
    from keyword import iskeyword

    return name + "_" if iskeyword(name) else str(name)


def entry_kind(entries: dict[str, Entry], name: str) -> str | None:
    return entries.get(attribute(name), (None,))[0]  # type: ignore[no-any-return]


def serialise(catalogue: Catalogue) -> bytes:
    return marshal.dumps(catalogue, _MARSHAL_VERSION)


def joined(parts: list[bytes]) -> bytes:
    """Stands where a library's signature text would. Each part overrides those before it."""
    return _MAGIC + marshal.dumps(parts, _MARSHAL_VERSION)


def is_catalogue(signatures: bytes | None) -> bool:
    return signatures is not None and signatures.startswith(_MAGIC)


class _Name:
    """Stands in the class until the library has an attribute of its own.

    `__getattr__` would do as well, but slows down every look-up of a function.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def _get(self, library: _Catalogued | None, owner: type) -> Any:
        if library is None:
            return self
        value = vars(library).setdefault(self.name, library.__binder__.value(self.name))
        self._leave(owner)
        return value

    # torch.compile cannot trace the binding. It runs the getter of a data descriptor instead, if
    # that is no plain function. Python passes `self` to it either way.
    __get__: Any = staticmethod(_get)

    def __set__(self, library: _Catalogued, value: object) -> None:
        vars(library)[self.name] = value
        self._leave(type(library))

    def _leave(self, owner: type) -> None:
        try:  # noqa: SIM105
            delattr(owner, self.name)  # Python optimises no look-up that finds this
        except AttributeError:
            pass  # another thread was first


class _Live(_Name):
    """Is read anew each time."""

    __slots__ = ()

    def __get__(self, library: _Catalogued | None, owner: type) -> Any:
        return self if library is None else library.__binder__.value(self.name)

    def __set__(self, library: _Catalogued, value: object) -> None:
        library.__binder__.write(self.name, value)


class _Doc:
    def __get__(self, library: _Catalogued | None, owner: type) -> str:
        return "A library from its headers. Its functions, constants and types are its attributes."


class _Catalogued(Library):
    __binder__: _Binder

    @property
    def __functions__(self) -> dict[str, _core.Function]:  # type: ignore[override]
        """It binds them all."""
        return {name: getattr(self, name) for name in self.__binder__.names(ANNOTATED, FUNCTION)}

    def __setattr__(self, name: str, value: object) -> None:
        """A mistake must not pass for a write to a variable. A mock may replace a function."""
        if not is_dunder(name):
            kind = self.__binder__.kind(name)
            if kind in (REFUSED, ABSENT):
                self.__binder__.value(name)
            if kind not in (VARIABLE, FUNCTION, ANNOTATED):
                raise AttributeError(f"the library has no variable {name!r}", name=name, obj=self)
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*self.__binder__.names(ANNOTATED, FUNCTION, *_VALUES), "__file__"]

    def __repr__(self) -> str:
        count = len(self.__binder__.names(ANNOTATED, FUNCTION))
        return f"<dlcall.Library {self.__file__!r}: {count} function{'s' * (count != 1)}>"


class _Binder:
    def __init__(self, owner: Library, path: str, entries: dict[str, Entry]) -> None:
        self.entries = entries
        self._owner, self._library = owner, SharedObject(path)
        self._lock = RLock()
        self._bound: dict[str, Any] = {}  # functions, and the struct that holds each variable

    def target(self, name: str) -> str:
        entry = self.entries[name]
        return entry[1] if entry[0] == ALIAS and entry[1] in self.entries else name

    def kind(self, name: str) -> str | None:
        return self.entries[self.target(name)][0] if name in self.entries else None

    def names(self, *kinds: str) -> list[str]:
        return [name for name in self.entries if self.kind(name) in kinds]

    def extend(self, text: bytes) -> None:
        for function in _core.load(os.fsencode(self._library.name), text, self._owner):
            self._bound[function.__name__] = function

    def value(self, name: str) -> Any:
        name = self.target(name)
        kind, *details = self.entries[name]
        if kind == CONSTANT:
            return details[0]
        if kind == STRUCT:
            return _core._struct_class(self._owner, details[0])
        if kind in (ANNOTATED, FUNCTION):
            return self._bind(name)
        if kind == VARIABLE:
            return getattr(self._bind(name), details[2])
        if kind == PREPARED:
            calls, variable, constant = details
            results = [self.value(attribute(name))(*arguments) for name, arguments in calls]
            if variable is not None:
                return self.value(variable)
            return results[-1] if constant is None else constant
        raise (AbsentError if kind == ABSENT else UnboundError)(details[0])

    def write(self, name: str, value: object) -> None:
        name = self.target(name)
        _, *details = self.entries[name]
        if details[-1]:
            raise AttributeError(f"{name} is const")
        setattr(self._bind(name), details[2], value)

    def _bind(self, name: str) -> Any:
        with self._lock:
            if name not in self._bound:
                kind, *details = self.entries[name]
                try:
                    if kind == FUNCTION:
                        self.extend(details[0])
                    else:
                        self._bound[name] = self._variable(*details)
                except LoadError as error:  # a pickle may meet another version of the library
                    raise AbsentError(str(error)) from None
            return self._bound[name]

    def _variable(
        self,
        symbol: str,
        struct: str,
        field: str,
        text: bytes,
        size: int,
        is_exact: bool,
        is_const: bool,
    ) -> object:
        actual = self._library.size_of(symbol)
        if actual and (actual != size if is_exact else actual < size):
            raise UnboundError(
                f"{field} has {actual} bytes in {self._library.name}, and {size} as it is "
                "declared; is the header from another version?"
            )
        self.extend(text)
        return _core._variable(self._owner.__runtime__, _encoded(symbol), struct, is_const)


def other_names(library: Library) -> dict[str, Entry]:
    """The entries that are no functions. Only a library from headers has any."""
    if not isinstance(library, _Catalogued):
        return {}
    binder = library.__binder__
    return {n: binder.entries[binder.target(n)] for n in binder.names(*_VALUES, REFUSED, ABSENT)}


def open_catalogued(path: str, signatures: bytes) -> Library:
    entries: dict[str, Entry] = {}
    records = b""
    for part in marshal.loads(memoryview(signatures)[len(_MAGIC) :]):
        latest, annotated, more = marshal.loads(part)
        records = latest + records  # the first layout of a struct is the one that counts
        entries.update(more)
    # Each library has a class of its own, for the names that are yet to be bound.
    cls = type("Library", (_Catalogued,), {"__module__": "dlcall", "__doc__": _Doc()})
    library: _Catalogued = object.__new__(cls)
    binder = library.__binder__ = _Binder(library, path, entries)
    binder.extend(records + annotated)
    for name, struct in struct_attributes(library, entries).items():
        entries[name] = (STRUCT, struct)
    live = set(binder.names(VARIABLE, PREPARED))
    vars(library).update((name, binder.value(name)) for name in binder.names(ANNOTATED, CONSTANT))
    for name in entries.keys() - vars(library).keys():
        setattr(cls, name, _Live(name) if name in live else _Name(name))
    return library
