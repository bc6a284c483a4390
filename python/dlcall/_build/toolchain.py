"""Finding and identifying the compilers, without running them."""

import os

from .._errors import CompileError
from . import files

# For each language: the variables of its compiler and flags, its usual compilers, what to install.
_LANGUAGES = {
    "c": ("CC", "CFLAGS", ("cc", "gcc", "clang"), "gcc"),
    "c++": ("CXX", "CXXFLAGS", ("c++", "g++", "clang++"), "g++"),
}

USUAL_NVCC = "/usr/local/cuda/bin/nvcc"

# Compilers, linkers and their common wrappers read these.
_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "SOURCE_DATE_EPOCH"),
    *("OMPI_CC", "OMPI_CXX", "MPICH_CC", "MPICH_CXX", "NIX_CFLAGS_COMPILE", "NIX_LDFLAGS"),
)

# The next word belongs to these.
FLAGS_WITH_A_VALUE = (
    *("-D", "-U", "-I", "-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot"),
    *("-x", "-B", "-target", "--sysroot", "--param", "-mllvm", "-Xclang", "-Xassembler"),
    *("-Xpreprocessor", "-Xlinker", "-L", "-l", "-T", "-u", "-z"),
)

# A driver or a wrapper looks for these on PATH in its turn.
_HELPERS = ("cc", "gcc", "g++", "clang", "as", "ld")

_ZIG_NAMES = ("zig", "ziglang", "python-zig")


def programs(name: str) -> list[str]:
    """Every match on PATH, in order."""
    directories = os.environ.get("PATH", os.defpath).split(":")
    paths = [name] if "/" in name else [f"{directory or '.'}/{name}" for directory in directories]
    return [path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)]


def _identify(name: str) -> list[str]:
    # All the matches count, since ccache poses as the first and runs the next.
    return list(dict.fromkeys(map(files.identify_program, programs(name))))


def words_of(variable: str) -> list[str]:
    value = os.environ.get(variable, "")
    if not any(mark in value for mark in "'\"\\"):
        return value.split()
    import shlex

    try:
        return shlex.split(value)
    except ValueError as error:
        raise CompileError(f"cannot split {variable}={value!r} into words: {error}") from None


def environment() -> list[object]:
    return [[os.environ.get(name) for name in _VARIABLES], [_identify(name) for name in _HELPERS]]


def is_shared_library(path: str) -> bool:
    stem, versioned, version = os.path.basename(path).partition(".so.")
    return path.endswith(".so") or bool(stem and versioned and version.replace(".", "").isdigit())


def is_linker_input(path: str) -> bool:
    return path.endswith((".o", ".a")) or is_shared_library(path)


def _packaged_zig(language: str) -> list[str]:
    """The compiler that the extra `cc` installs, if it is there."""
    from importlib.util import find_spec

    spec = find_spec("ziglang")
    found = programs(f"{os.path.dirname(spec.origin)}/zig") if spec and spec.origin else []
    return [*found, "cc" if language == "c" else "c++"] if found else []


def _zig_in(command: list[str]) -> list[str]:
    """The words that start zig, if `command` is `zig cc`, `python -m ziglang c++` or the like."""
    for index, word in enumerate(command[:-1], 1):
        if os.path.basename(word) in _ZIG_NAMES and command[index] in ("cc", "c++"):
            return command[:index]
    return []


class Compiler:
    """A language's compiler and the flags that the environment gives it."""

    def __init__(self, language: str, for_nvcc: bool = False) -> None:
        variable, flags_variable, usual, package = _LANGUAGES[language]
        chosen = os.environ.get(variable, "").strip()
        if chosen:
            self.command = [chosen] if programs(chosen) else words_of(variable)
            if self.command[:1] == ["zig"] and not programs("zig"):
                self.command[:1] = _packaged_zig(language)[:1] or ["zig"]
            if not programs(self.command[0]):
                raise CompileError(
                    f"{variable} names {self.command[0]!r}, which is not an executable program; "
                    f"install it, or set {variable} to a {language.upper()} compiler such as "
                    f"{package} or {usual[-1]}"
                )
        else:
            found = next(([name] for name in usual if programs(name)), [])
            self.command = found or ([] if for_nvcc else _packaged_zig(language))
            if not self.command:
                packaged = "" if for_nvcc else "`pip install 'dlcall[cc]'`, "
                raise CompileError(
                    f"no {language.upper()} compiler was found on PATH (tried {', '.join(usual)}); "
                    f"install {package} or clang (on Debian and Ubuntu: apt install {package}), "
                    f"{packaged}or set {variable}"
                )
        self.zig = _zig_in(self.command)
        self.flags = words_of("CPPFLAGS") + words_of(flags_variable)
        self.link_flags = words_of("LDFLAGS")

    def words(self) -> list[str]:
        return self.command + self.flags + self.link_flags

    def identity(self) -> list[object]:
        identities = [_identify(word) for word in self.command if not word.startswith("-")]
        # A compiler finds its parts from where it is, so two copies of it may differ.
        places = [os.path.realpath(path) for path in programs(self.command[0])[:1]]
        return [self.command, self.flags, self.link_flags, identities, places]

    def is_script(self) -> bool:
        try:
            with open(programs(self.command[0])[0], "rb", buffering=0) as file:
                return file.read(2) == b"#!"
        except (OSError, IndexError):
            return False
