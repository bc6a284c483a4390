"""Translation units: the text that takes the user's code to the compiler."""

import codecs
import os

from .._errors import CompileError
from .._generate import c_string
from . import files
from .request import SOURCE_NAME, checked_text

# clang's -Werror=return-type also refuses an extern "C" function that returns a class. The flag
# that allows it would add a note to each of gcc's messages.
_CPLUSPLUS_START = """\
#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif
"""

_WIDE_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str) -> str:
    """UTF-16 and UTF-32 are decoded. Other bytes are kept as they are, as a compiler keeps them."""
    return _decode(path, _read(path))


def _read(path: str) -> bytes:
    try:
        return files.read(path)
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None


def _decode(path: str, data: bytes) -> str:
    encoding = next((name for mark, name in _WIDE_MARKS if data.startswith(mark)), None)
    try:
        text = data.decode(encoding) if encoding else files.decode(data)
    except UnicodeDecodeError as error:
        raise CompileError(f"{path} is not valid {error.encoding}: {error.reason}") from None
    if "\0" in text:
        raise CompileError(
            f"{path} holds NUL bytes: it is binary, or UTF-16 without a byte-order mark; "
            "save it as UTF-8"
        )
    return text


class Unit:
    """The compiler reads it on standard input, so no temporary name gets into messages or code."""

    def __init__(self, language: str, name: str, text: str, directory: str | None = None) -> None:
        self.language = language
        self.name = name
        self.text = files.encode(text if language == "c" else _CPLUSPLUS_START + text)
        # Set for a copy of a file, whose quoted includes are looked for here.
        self.directory = directory

    @classmethod
    def of_source(cls, source: str, language: str) -> "Unit":
        text = f'#line 1 "{SOURCE_NAME}"\n{source}\n\n'
        return cls(language, SOURCE_NAME, text, "." if language == "cuda" else None)

    @classmethod
    def of_file(cls, path: str, language: str) -> "Unit":
        data = _read(path)
        text = _decode(path, data)
        # nvcc would move its standard input to the shared temporary directory, so it gets a copy.
        readable = files.encode(text) == data and not text.endswith("\x1a") and language != "cuda"
        if readable and not any(mark in path for mark in ('"', "\n", "\r", "\\", "??")):
            return cls(language, path, f'#include "{_spelled(path)}"\n')
        text = f"#line 1 {c_string(os.fsencode(path))}\n{checked_text(path, text)}\n\n"
        return cls(language, path, text, os.path.dirname(path) or ".")


def _spelled(path: str) -> str:
    """The text whose UTF-8 is the file system's spelling, whatever the locale."""
    return files.decode(os.fsencode(path))
