"""The class of a loaded library. The package gives it its `__reduce__`, which needs the loader."""

from __future__ import annotations

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from ._core import Function
    from ._loading import Origin


class _Doc:
    """The docstring of the class, and for `help` of a library those of its functions."""

    def __get__(self, library: Library | None, owner: type) -> str:
        if library is None or not library.__functions__:
            return "A library from `compile` or `load`. Its functions are its attributes."
        return "\n\n\n".join(str(f.__doc__) for f in library.__functions__.values())


def is_dunder(name: str) -> bool:
    """Python keeps such names for itself, so nothing from C can have one."""
    return name.startswith("__") and name.endswith("__")


def struct_attributes(library: Library, taken: Container[str]) -> dict[str, str]:
    """From the attribute of each struct to the name of its type. `taken` are the other names."""
    found: dict[str, str] = {}
    for name, struct in _core._struct_names(library).items():
        if name.isidentifier() and not is_dunder(name):
            attribute = f"struct_{name}" if name in taken else name
            if attribute not in taken:
                found.setdefault(attribute, struct)
    return found


def struct_class(library: Library, name: str) -> type:
    """Pickles name this function."""
    return _core._struct_class(library, name)  # type: ignore[no-any-return]


class Library:
    __doc__ = _Doc()
    __module__ = "dlcall"
    # Dunder names cannot collide with a C function's.
    __file__: str
    __origin__: Origin
    __runtime__: object
    __functions__: dict[str, Function]

    def __init__(self) -> None:
        raise TypeError("a Library comes from dlcall.compile() or dlcall.load()")

    if TYPE_CHECKING:
        # At run time this hook would slow down every `library.function` look-up.
        def __getattr__(self, name: str) -> Function: ...

    def __dir__(self) -> list[str]:
        return [*self.__functions__, *struct_attributes(self, self.__functions__), "__file__"]

    def __repr__(self) -> str:
        names = list(self.__functions__)
        shown = names if len(names) <= 8 else [*names[:7], f"and {len(names) - 7} more"]
        return f"<dlcall.Library {self.__file__!r}: {', '.join(shown)}>"

    def __copy__(self) -> Library:
        return self

    def __deepcopy__(self, memo: object) -> Library:
        return self
