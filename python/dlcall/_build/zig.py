"""Building with zig, which holds clang, lld and the headers of glibc and libc++.

`zig cc` is no plain compiler: it tunes for this CPU, defines NDEBUG, copies standard input to
another directory, and keeps objects in a cache that misses a header which shadows another. So the
clang inside it compiles, and `zig cc` only links, for which it first builds its own libraries.
"""

import contextlib
import functools
import itertools
import os
import re
import shlex
from collections.abc import Sequence

from .._errors import CompileError
from . import tools
from .toolchain import Compiler

# What `zig cc` tells the compiler proper about the target, and the driver's words for the same.
_SETTINGS = {"-triple": "-target", "-isystem": "-isystem", "-D": "-D"}
_TARGET = ("-target", "--target=")
_COMMAND = re.compile(r"^(?:zig )?(?:ld\.lld|ar) .*\n", re.M)
# In its cache. They follow from zig itself, which a build does depend on.
_OWN_LIBRARY = re.compile(r"/o/[0-9a-f]{32}/[^/]+$")


def _named_target(compiler: Compiler) -> list[str]:
    """As in CC="zig cc -target aarch64-linux-gnu.2.28"."""
    words = " ".join(compiler.command[len(compiler.zig) :] + compiler.flags)
    named = re.findall(r"(?<!\S)--?target[ =](\S+)", words)
    return ["-target", named[-1]] if named else []


def _front(compiler: Compiler) -> list[str]:
    """`zig cc` or `zig c++`. Once a target is named, it needs none of the system's files."""
    try:
        libc = "gnu." + (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    except (OSError, ValueError):
        libc = "musl"
    target = _named_target(compiler) or ["-target", f"{os.uname().machine}-linux-{libc}"]
    return [*compiler.command[: len(compiler.zig) + 1], *target]


def _system(compiler: Compiler, *patterns: str) -> list[str]:
    """Where the system's other libraries are, which a build for a named target must not see."""
    triplet = f"{os.uname().machine}-linux-gnu"
    return [] if _named_target(compiler) else [pattern.format(triplet) for pattern in patterns]


def without_target(groups: Sequence[list[str]]) -> list[list[str]]:
    """clang does not read zig's names of targets."""
    return [group for group in groups if not group[0].startswith(_TARGET)]


@functools.lru_cache(maxsize=4)
def clang(compiler: Compiler) -> list[str]:
    """The command of a clang that sees the headers which `zig cc` would."""
    front = _front(compiler)
    language = "c++" if front[len(compiler.zig)] == "c++" else "c"
    outcome = tools.run([*front, "-###", "-E", "-x", language, os.devnull], b"", False)
    line = re.search(r'^ "[^\n]*" "-cc1" .*', outcome.log, re.M)
    if outcome.status or not line:
        log = tools.printable(outcome.log.strip()[:2000])
        hint = "\nhint: set ZIG_GLOBAL_CACHE_DIR to a folder that it may write" * ("cache" in log)
        raise CompileError(f"{shlex.join(front)} does not work:\n{log}{hint}")
    pairs = itertools.pairwise(shlex.split(line[0].replace("\\$", "$")))
    command = [*compiler.zig, "clang", "-nostdinc", "-Wno-unused-command-line-argument"]
    command += [word for a, b in pairs if a in _SETTINGS for word in (_SETTINGS[a], b)]
    for directory in _system(compiler, "/usr/local/include", "/usr/include/{}", "/usr/include"):
        command += ["-idirafter", directory]
    return command


def check_flags(groups: Sequence[list[str]], given: list[str]) -> None:
    """`groups` are all of a unit's flags, and `given` those of this build alone."""
    if any(flag.startswith(_TARGET) for flag in given):
        raise CompileError('the compiler is zig, whose target goes in CC: CC="zig cc -target ..."')
    for flag, *_ in groups:
        if flag.startswith(("-fopenmp=", "-fsanitize=")) or flag == "-fopenmp":
            raise CompileError(
                f"the compiler is zig, which has no run-time library for {flag}; install gcc or "
                "clang (on Debian and Ubuntu: apt install g++)"
            )


def link_command(compiler: Compiler, words: list[str]) -> list[str]:
    """Without -O2, zig would also build its sanitizer. Without -g, it would strip the library."""
    places = _system(compiler, "/usr/local/lib", "/usr/lib/{}", "/lib/{}", "/usr/lib64", "/usr/lib")
    searched = [*os.environ.get("LIBRARY_PATH", "").split(":"), *places]
    # It refuses this flag, which only hides what was compiled as hidden anyway.
    words = [word for word in words if word != "-Wl,--exclude-libs,libdlcall_tvm_ffi.a"]
    command = [*_front(compiler), "-O2", "-g", *words]
    return command + [f"-L{directory}" for directory in searched if os.path.isdir(directory)]


def link(command: list[str], directory: str, verbose: bool) -> tools.Outcome:
    """Its output is what `ld --trace` would print, which zig refuses to pass on."""
    variables = {"ZIG_VERBOSE_LINK": "1", "ZIG_LOCAL_CACHE_DIR": directory}
    outcome = tools.run(command, b"", verbose, variables)
    # zig has found each library by then. It quotes nothing, so a path may be several words.
    line = "".join(each for each in _COMMAND.findall(outcome.log) if directory in each).strip()
    words = [*line.split(), *re.split(r" (?=[-/])", line)]
    paths = [word.removeprefix("-l:") for word in words if not _OWN_LIBRARY.search(word)]
    paths += [word for word in command[1:] if word.endswith((".o", ".a")) or ".so" in word]
    paths += [member for path in dict.fromkeys(paths) for member in _thin_members(path)]
    trace = os.fsencode("".join(f"{path}\n" for path in paths))
    return tools.Outcome(outcome.status, trace, _COMMAND.sub("", outcome.log))


def _thin_members(path: str) -> list[str]:
    """A thin archive holds only the names of its objects."""
    if not path.endswith(".a"):
        return []
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read(8) == b"!<thin>\n":
            names = re.findall(rb"(?<=\n)([^\n\0]+)/(?=\n)", file.read())
            return [os.path.join(os.path.dirname(path), os.fsdecode(name)) for name in names]
    return []
