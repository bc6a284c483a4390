"""The arguments of a load from headers, checked."""

from __future__ import annotations

import os

from .._core import __version__
from .._errors import CompileError
from . import files, installation, toolchain
from .request import checked_text, cpu_identity, path_texts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .._catalogue import SharedObject

# They enclose what `dlcall declare` prints, which stands in for the headers.
BEGIN = "#pragma dlcall header"
END = "#pragma dlcall end"

_NO_COMPILER = (
    "header= needs the C preprocessor; for a machine without one, run `dlcall declare HEADER "
    "--library LIBRARY` elsewhere, and give what it prints as declare="
)
# The preprocessor shows nothing of what these do to types and calls.
_UNSEEN = (
    *(
        "-fshort-enums",
        "-fpack-struct",
        "-mms-bitfields",
        "-fms-extensions",
        "-funsigned-bitfields",
    ),
    *("-funsigned-char", "-fsigned-char", "-m32", "-mx32", "-mabi=", "-mlong-double-"),
)


class HeaderRequest:
    """Either `names` are headers, or `printed` is what `dlcall declare` made of some."""

    def __init__(
        self,
        library: SharedObject,
        header: object,
        include_dirs: Iterable[object],
        flags: Iterable[str],
        declare: str | None,
        declare_name: str = "<declare>",
    ) -> None:
        self.library, self.declare_name = library, declare_name
        self.declare = "" if declare is None else checked_text("declare", declare)
        self.include_dirs = path_texts("include_dirs", include_dirs)
        self.flags = path_texts("flags", flags)
        self.names: list[str] = []
        self.printed = ""
        self.compiler = None
        if header is None:
            self.printed, self.declare = _split(self.declare)
            return
        self.names = _header_names(header)
        try:
            self.compiler = toolchain.Compiler("c")
        except CompileError as error:
            raise CompileError(f"{error}\nhint: {_NO_COMPILER}") from None
        for flag in filter(
            lambda flag: flag.startswith(_UNSEEN), self.compiler.words() + self.flags
        ):
            raise ValueError(
                f"{flag} changes C's types in a way that header= does not follow; call such a "
                "library from code that dlcall.compile builds with that flag"
            )

    def key(self) -> str:
        """Covers all that is known without running the compiler. The cache checks the rest."""
        compiler = self.compiler
        parts = (
            __version__,
            installation.INCLUDE_DIR,
            os.uname().machine,
            compiler and cpu_identity([compiler], compiler.words() + self.flags),
            compiler and (toolchain.environment(), compiler.identity()),
            (self.library.path, files.identify_program(self.library.path)),
            (self.names, self.include_dirs, self.flags, self.printed, self.declare_name),
        )
        return files.digest(ascii(parts).encode())


def _header_names(header: object) -> list[str]:
    is_one = isinstance(header, str | bytes | os.PathLike) or not hasattr(header, "__iter__")
    names = path_texts("header", [header] if is_one else header)  # type: ignore[arg-type]
    if not names:
        raise ValueError("'header' is an empty list")
    for name in names:
        if any(mark in name for mark in '"\n\r') or name.startswith("<"):
            raise ValueError(
                f"'header' takes a name such as 'zlib.h', or a path that #include can spell, not "
                f"{name[:60]!r}; prototypes go in declare="
            )
    return names


def is_printed(declare: object) -> bool:
    return isinstance(declare, str) and BEGIN in declare and BEGIN in _stripped(declare)


def _stripped(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n")]


def _split(text: str) -> tuple[str, str]:
    """What is inside the marks and what is outside, each with its own line numbers."""
    parts: tuple[list[str], list[str]] = [], []
    is_inside = False
    for line in text.split("\n"):
        is_inside = line.strip() == BEGIN or (is_inside and line.strip() != END)
        parts[0].append(line if is_inside else "")
        parts[1].append("" if is_inside else line)
    return "\n".join(parts[0]).rstrip(), "\n".join(parts[1])
