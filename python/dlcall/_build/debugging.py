"""What debuggers and sanitizers need of a build, and of the process that loads it."""

import os
import re
import sys

from .._errors import CompileError, LoadError
from . import elf, files, location, tools
from .request import SOURCE_NAME, Request

_SUFFIXES = {"c": ".c", "c++": ".cpp", "cuda": ".cu"}

# Those that must be loaded before all else, with a symbol of each and the options that suit Python.
_PRELOADED = {
    "asan": ("AddressSanitizer", "__asan_init", "ASAN_OPTIONS=detect_leaks=0 "),
    "tsan": ("ThreadSanitizer", "__tsan_init", ""),
    "lsan": ("LeakSanitizer", "__lsan_init", ""),
}
_RUNTIME = re.compile(rb"lib(?:clang_rt\.)?([atl]san)[-.].*")


def compile_flags(request: Request) -> list[str]:
    """What a build with -g adds."""
    asked = [flag for flag in request.all_flags() if re.match(r"-g(?!0|no-|en|cc)", flag)]
    if not asked or "-g0" in request.all_flags():
        return []
    # From version 5, addr2line 2.40 takes the unit's name for that of the first file in it.
    version = [] if any(flag.startswith("-gdwarf") for flag in asked) else ["-gdwarf-4"]
    path = request.source and _saved(request.source, request.source_language)
    return version + ([f"-fdebug-prefix-map={SOURCE_NAME}={path}"] if path else [])


def _saved(source: str, language: str) -> str | None:
    """A debugger lists only files, so the cache gets a copy of the text."""
    data = files.encode(source)
    try:
        path = os.path.join(location.lasting(True), files.digest(data) + _SUFFIXES[language])
        files.write_atomically(path, data, 0o644)
    except OSError:
        return None
    return None if "=" in path else path


def link_flags(request: Request, verbose: bool) -> list[str]:
    """clang leaves a sanitizer's run-time library to the program, and Python has none."""
    asked = ",".join(f[11:] for f in request.all_flags() if f.startswith("-fsanitize=")).split(",")
    if "memory" in asked:
        raise CompileError(
            "-fsanitize=memory needs a Python that was built with it; dlcall.check finds reads of "
            "uninitialised outputs, and `valgrind python ...` all others"
        )
    if asked == [""]:
        return []
    compiler = request.compilers[request.link_language].command
    if b"clang" not in tools.run([*compiler, "--version"], b"", verbose).output:
        return []
    directory = tools.run([*compiler, "-print-runtime-dir"], b"", verbose).output.strip()
    return ["-shared-libsan", "-Xlinker", "-rpath", "-Xlinker", os.fsdecode(directory)]


def _path_of(name: str, data: bytes) -> str:
    """The dynamic linker finds gcc's by its name, and clang's only by the library's run path."""
    run_path = b":".join(elf.names(data, elf.RUNPATH) + elf.names(data, elf.RPATH))
    places = (os.path.join(each, name) for each in os.fsdecode(run_path).split(":") if each)
    return next(filter(os.path.isfile, places), name)


def require_sanitizer(path: str, data: bytes) -> None:
    """Loading a library whose sanitizer is not there yet would end the process."""
    import ctypes
    import shlex

    for match in filter(None, map(_RUNTIME.fullmatch, elf.names(data, elf.NEEDED))):
        title, symbol, options = _PRELOADED[match[1].decode()]
        if hasattr(ctypes.CDLL(None), symbol):
            continue
        # It must also find the C++ library at once, or the first exception ends the process.
        preload = shlex.quote(f"{_path_of(os.fsdecode(match[0]), data)}:libstdc++.so.6")
        command = shlex.join([sys.executable, *sys.orig_argv[1:]])
        raise LoadError(
            f"cannot load {path}: it is built with {title}, which must be loaded before Python "
            f"starts. Run:\n  LD_PRELOAD={preload} {options}{command}"
        )
