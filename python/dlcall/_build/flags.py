"""The command lines of a build. The user's flags come last, so they override the defaults."""

from .._errors import CompileError
from . import files, installation, toolchain, zig
from .request import Request

# gcc would fuse a * b + c wherever the CPU can, and round it differently from one CPU to the next.
_COMPILE = ("-O3", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden", "-pipe")
# Each of these mistakes would give wrong numbers in silence, as warnings are not shown.
_C_ERRORS = ("implicit-function-declaration", "incompatible-pointer-types", "int-conversion")
# A CUDA file from a larger program has host code that needs the rest of that program. With these,
# such code counts only if an exported function reaches it.
SECTIONS = ("-ffunction-sections", "-fdata-sections")
DROP_UNREACHED = "-Wl,--gc-sections"
_FOR_LANGUAGE = {
    "c": ("-Werror=return-type", *(f"-Werror={name}" for name in _C_ERRORS)),
    "c++": ("-Werror=return-type", "-std=gnu++17"),
    "cuda": ("-Werror=return-type", *SECTIONS),
}
_LINK = ("-shared", "-fPIC", "-pthread", "-Wl,-z,defs", "-Wl,-Bsymbolic")
_TRACE = "-Wl,--trace,--trace"
# Linking with fast math adds start-up code that flushes denormals to zero in the whole process.
_NO_FAST_MATH = ("-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations")

_LINKER_ONLY = ("-l", "-L", "-Wl,", "-Xlinker", "-static-lib", "-fuse-ld=", "-rdynamic", "-shared")


def grouped(flags: list[str]) -> list[list[str]]:
    """Each flag with its value."""
    groups: list[list[str]] = []
    for flag in flags:
        if groups and len(groups[-1]) == 1 and groups[-1][0] in toolchain.FLAGS_WITH_A_VALUE:
            groups[-1].append(flag)
        else:
            groups.append([flag])
    return groups


def _is_for_the_linker(flag: str) -> bool:
    if not flag.startswith("-"):
        return toolchain.is_linker_input(flag)
    return flag.startswith(_LINKER_ONLY) or flag in ("-T", "-u", "-z", "-s")


def compile_flags(request: Request, language: str, search: list[str]) -> list[list[str]]:
    """Each flag with its value. For CUDA they are the host compiler's."""
    compiler = request.compilers["c++" if language == "cuda" else language]
    # One list of flags serves a mixed build, so a standard goes only to its own language.
    groups = [
        group
        for group in grouped(compiler.flags + request.flags)
        if not _is_for_the_linker(group[0])
        and not (
            len(request.compilers) > 1
            and group[0].startswith("-std=")
            and ("++" in group[0]) != (language != "c")
        )
    ]
    for flag, *_ in groups:
        if flag in ("-c", "-S", "-E", "-o"):
            raise CompileError(f"dlcall compiles and links a library; leave out {flag}")
    return [
        *grouped([*_COMPILE, *_FOR_LANGUAGE[language], *search]),
        *(["-I", _operand(path)] for path in [installation.INCLUDE_DIR, *request.include_dirs]),
        *groups,
    ]


def _command(compiler: toolchain.Compiler, groups: list[list[str]]) -> list[str]:
    if not compiler.zig:
        return [*compiler.command, *(word for group in groups for word in group)]
    own = [g for g in _zig_flags(compiler) if not _is_for_the_linker(g[0])]
    groups = zig.without_target(own + groups)
    return [*zig.clang(compiler), *(word for group in groups for word in group)]


def _zig_flags(compiler: toolchain.Compiler) -> list[list[str]]:
    """Those that follow `zig cc` in CC itself."""
    return grouped(compiler.command[len(compiler.zig) + 1 :])


def compile_command(request: Request, language: str, search: list[str]) -> list[str]:
    compiler, groups = request.compilers[language], compile_flags(request, language, search)
    if request.compilers[request.link_language].zig:
        zig.check_flags(groups, request.flags)
    return _command(compiler, groups)


def header_command(
    compiler: toolchain.Compiler, include_dirs: list[str], flags: list[str]
) -> list[str]:
    """Preprocesses, and keeps the macros. A header that has annotations keeps those too."""
    groups = [g for g in grouped(compiler.flags + flags) if not _is_for_the_linker(g[0])]
    for flag, *_ in groups:
        if flag in ("-c", "-S", "-E", "-P", "-M", "-MM", "-dM", "-dN") or flag.startswith("-o"):
            raise CompileError(f"dlcall reads the preprocessor's output; leave out {flag}")
    groups[:0] = (["-I", _operand(path)] for path in [installation.INCLUDE_DIR, *include_dirs])
    return _command(compiler, [["-E", "-dD", "-DDLC_SCANNING"], *groups])


def link_command(
    request: Request, objects: list[str], runtime: list[str], output: str
) -> list[str]:
    compiler = request.compilers[request.link_language]
    # Such flags as -fopenmp and -fsanitize need their run-time libraries.
    given = [word for each in request.compilers.values() for word in each.flags]
    groups = grouped(given + compiler.link_flags + request.flags)
    if compiler.zig:
        # It would build its libraries anew for each CPU and level of optimisation.
        groups = _zig_flags(compiler) + groups
        groups = [g for g in groups if _is_for_the_linker(g[0]) or g[0].startswith("@")]
    command = [*_LINK, *objects, *map(_linked_file, request.objects)]
    for directory in request.library_dirs:
        command += ["-L", directory, *_run_path(directory)]
    command += [word for group in groups if not group[0].startswith("-x") for word in group]
    command += [word for directory in request.run_paths for word in _run_path(directory)]
    for name in request.libraries:
        if "/" in name:
            command.append(_linked_file(name))
        else:
            exact = toolchain.is_linker_input(name) and not name.startswith(":")
            command.append(f"-l:{name}" if exact else f"-l{name}")
    command += [*runtime, "-lm"]
    if compiler.zig:
        return zig.link_command(compiler, [*command, "-o", output])
    return [*compiler.command, _TRACE, *command, *_NO_FAST_MATH, "-o", output]


def _run_path(directory: str) -> list[str]:
    """A run path has no way to quote its separator."""
    return [] if ":" in directory else ["-Xlinker", "-rpath", "-Xlinker", directory]


def _linked_file(path: str) -> str:
    """A shared library without a soname is asked for at run time as it is spelled here."""
    path = _operand(path)
    return files.absolute(path) if "/" in path and toolchain.is_shared_library(path) else path


def _operand(path: str) -> str:
    """A path that cannot be taken for a flag, a response file or a place in the sysroot."""
    return "./" + path if path.startswith(("-", "@", "=", "$")) else path
