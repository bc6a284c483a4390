"""What each `dlcall` command does."""

import argparse
import contextlib
import io
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Callable, Sequence

from . import _catalogue, _core, _introspect, _loading, _struct_text, _stubs
from ._build import Request, cache, cuda, files, location, toolchain, units
from ._command_line import PATHS, parse
from ._core import __version__
from ._errors import CompileError, DeclarationError, LoadError
from ._library import Library


def _write(path: str, data: bytes, mode: int, inputs: Sequence[str | None]) -> None:
    """By a rename, so that a process that has the old library loaded keeps running."""
    if os.path.exists(path):
        if any(name and os.path.exists(name) and os.path.samefile(name, path) for name in inputs):
            raise ValueError(f"the output {path} is also an input")
        if not os.path.isfile(path):
            raise ValueError(f"the output {path} is not a regular file")
    try:
        files.write_atomically(os.path.realpath(path), data, mode)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None


def _declarations(path: str | None) -> str | None:
    if not path:
        return None
    if "(" in path and not os.path.exists(path):
        raise ValueError("--declare takes the name of a file; put the prototypes in one")
    return units.read_text(path)


def _make_name(path: str) -> str:
    name = files.absolute(path).replace("$", "$$")
    return name.replace(" ", "\\ ").replace("#", "\\#")


def request_of(options: argparse.Namespace, source: str | None = None) -> Request:
    return Request(
        source,
        options.files,
        _declarations(options.declare),
        options.language,
        options.flags,
        options.include_dirs,
        options.libraries,
        options.library_dirs,
        options.declare or "<declare>",
        options.tvm_ffi,
        options.backend,
    )


def _build(options: argparse.Namespace) -> None:
    from ._build.builder import build

    output = options.output or os.path.splitext(os.path.basename(options.files[0]))[0] + ".so"
    data, inputs, warnings = build(request_of(options), options.verbose, complete=True)
    if not options.verbose:
        sys.stderr.write(warnings)
    given = [*options.files, options.declare]
    read = [path for path, (content, _) in inputs.files.items() if files.is_hash(content)]
    _write(output, data, 0o777, [*given, *(path for path in read if not path.endswith(".so"))])
    if options.depfile:
        names = dict.fromkeys(_make_name(name) for name in [*given, *read] if name)
        rule = f"{_make_name(output)}: " + " \\\n  ".join(names) + "\n"
        _write(options.depfile, os.fsencode(rule), 0o666, given)


def _load(options: argparse.Namespace) -> Library:
    declare = _declarations(options.declare)
    if not options.headers and (options.include_dirs or options.flags):
        raise ValueError(
            "-I and the compiler's flags are for reading a --header, and none is given"
        )
    return _loading.load(
        options.library,
        declare,
        options.headers or None,
        options.include_dirs,
        options.flags,
        options.declare or "<declare>",
    )


def _print(text: str, output: str | None, inputs: Sequence[str | None]) -> None:
    if output:
        _write(output, files.encode(text), 0o666, inputs)
    else:
        sys.stdout.buffer.write(files.encode(text))


def _declare(options: argparse.Namespace) -> None:
    from ._build.header_reader import HeaderReader
    from ._build.header_request import HeaderRequest

    library = _loading.shared_object(options.library)
    request = HeaderRequest(library, options.headers, options.include_dirs, options.flags, None)
    reader = HeaderReader(request)
    _print(reader.printed(), options.output, [library.path, *reader.files])


def _inspect(options: argparse.Namespace) -> None:
    library = _load(options)
    for name, function in library.__functions__.items():
        if name != function.__name__:
            print(f"{name} is {function.__name__}\n")
            continue
        heading, _, rest = _introspect.doc(function).partition("\n")
        print(heading, textwrap.indent(rest.replace("\n\n", "\n").strip("\n"), "  "), "", sep="\n")
    for name, (kind, *details) in _catalogue.other_names(library).items():
        if kind == _catalogue.CONSTANT:
            print(f"{name} = {details[0]!r}")
        elif kind in (_catalogue.REFUSED, _catalogue.ABSENT):
            print(f"{name} is not bound: {details[0]}")
        elif kind != _catalogue.STRUCT:
            print(f"{name} is a variable")
    print(_struct_text.listing(library), end="")


def _write_stubs(options: argparse.Namespace) -> None:
    inputs = [options.library, options.declare, *options.headers]
    _print(_stubs.stub_text(_load(options)), options.output, inputs)


def _libraries_to_check(options: argparse.Namespace) -> list[Library]:
    from ._build import obtain

    first, *others = options.files
    if first.endswith(".py") and not others:
        import runpy

        sys.argv[:] = [first]
        sys.path.insert(0, os.path.dirname(files.absolute(first)))
        runpy.run_path(first)
        if not _loading.loaded():
            raise ValueError(f"{first} loads no library when it is imported")
        return list(dict.fromkeys(_loading.loaded()))
    if toolchain.is_shared_library(first) and not others:
        declare = _declarations(options.declare)
        return [_loading.load(first, declare, declare_name=options.declare or "<declare>")]
    is_cuda = options.language == "cuda" or any(name.endswith(".cu") for name in options.files)
    options.backend = options.backend or ("cpu" if is_cuda else None)
    options.flags.insert(0, "-g")
    request = request_of(options)
    return [_loading.load_built(obtain(request, options.verbose), request)]


def _check(options: argparse.Namespace) -> int:
    try:
        from ._check import command
    except ModuleNotFoundError as error:
        raise ValueError(f"check needs NumPy: {error}") from None
    return int(not command.run(_libraries_to_check(options), options.only, options.seed))


def _config(options: argparse.Namespace) -> None:
    if options.path:
        print(PATHS[options.path])
        return
    from ._frameworks.torch_tensors.binding import describe_route

    rows = {"version": __version__, "abi": str(_core.ABI_VERSION), **PATHS}
    rows["cache-dir"] = location.configured()[0]
    for label, language in (("cc", "c"), ("cxx", "c++")):
        try:
            rows[label] = shlex.join(toolchain.Compiler(language).command)
        except CompileError as error:
            rows[label] = str(error)
    try:
        rows["nvcc"] = cuda.find_nvcc()
    except CompileError as error:
        rows["nvcc"] = str(error)
    rows["torch"] = describe_route()
    for label, value in rows.items():
        print(f"{label + ':':<15}{value}")


def _cache(options: argparse.Namespace) -> None:
    try:
        directory = location.lasting(False)
    except FileNotFoundError:
        directory, paths = location.configured()[0], []
    except OSError as error:
        raise OSError(f"the cache cannot be used: {error}") from None
    else:
        paths = cache.entries(directory)
    clear = options.action == "clear"
    count = size = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            size += os.lstat(path).st_size
            count += path.endswith(".so")
            if clear:
                os.unlink(path)
    amount = f"{count} {'library' if count == 1 else 'libraries'}, {size / 1e6:.2f} MB"
    print(f"{directory}: {'removed ' if clear else ''}{amount}")


_COMMANDS: dict[str, Callable[[argparse.Namespace], int | None]] = {
    "build": _build,
    "check": _check,
    "inspect": _inspect,
    "stubs": _write_stubs,
    "declare": _declare,
    "config": _config,
    "cache": _cache,
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A path must come out as its own bytes. Docstrings only have to be readable.
        exact = options.command in ("config", "cache")
        sys.stdout.reconfigure(errors="surrogateescape" if exact else "backslashreplace")
    try:
        status = _COMMANDS[options.command](options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CompileError, DeclarationError, LoadError, OSError, ValueError) as error:
        # Messages are written for Python's callers.
        message = re.sub(r"(?<= )declare=(?= |$)", "--declare", str(error), flags=re.M)
        print(f"dlcall: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
