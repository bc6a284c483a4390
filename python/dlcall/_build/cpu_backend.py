"""backend="cpu": a host C++ compiler builds CUDA units, against the headers in dlcall_cpu."""

import os
import re
from collections.abc import Sequence

from .._errors import CompileError
from .._prototypes import Prototype
from .._prototypes.model import Slot
from . import cpu_source, files, flags, installation, tools
from .request import Request

_HEADERS = os.path.join(installation.INCLUDE_DIR, "dlcall_cpu")
_USUAL_ARCHITECTURE = 800
_FOR_CUDA = (
    "-O1",  # tests wait for the compiler longer than for their kernels
    *("-fno-strict-aliasing", "-fwrapv", "-fstack-clash-protection"),
    *("-Wno-unknown-pragmas", "-Wno-narrowing", "-Wno-psabi"),
)
_OLD_STANDARD = re.compile(r"-std=\w+\+\+(?:98|03|0x|11|1y|14)")
_REFUSED = re.compile(rf"\b{cpu_source.REFUSED}(\w+)")
_UNDECLARED = re.compile(
    r"['\u2018](__\w+|cu[a-z]*[A-Z]\w+|tex\w+)['\u2019](?: was not declared| does not name| that)"
    r"|(?:undeclared identifier|unknown type name) '(__\w+|cu[a-z]*[A-Z]\w+|tex\w+)'"
    r"|['\u2018](\w+)['\u2019] (?:in namespace|is not a member of) ['\u2018](?:cub|cooperative_g)"
    r"|named '(\w+)' in namespace '(?:cub|cooperative_g)"
    r"|error: '?((?:cu|thrust|cooperative_g|nv)[\w./]*)(?:: No such file|' file not found)"
)
_ADVICE = "leave it out under #ifdef DLC_BACKEND_CPU, or test this on a GPU"


def _architecture(request: Request) -> int:
    """As __CUDA_ARCH__ has it: the newest that a flag names."""
    named = (value for name, value in request.cuda_options if name in ("-arch", "-gencode"))
    found = re.findall(r"(?:sm|compute)_(\d{2,3})", " ".join(named))
    return max((10 * int(each) for each in found), default=_USUAL_ARCHITECTURE)


def host_flags(request: Request) -> list[str]:
    """For every unit of the build, since C++ files may include CUDA's headers too."""
    defined = ["-DDLC_BACKEND_CPU=1", f"-DDLC_CPU_ARCH_={_architecture(request)}"]
    return ["-I", _HEADERS, *defined, *flags.SECTIONS]


def run_compiler(
    request: Request, search: list[str], options: Sequence[str], unit: str, verbose: bool
) -> tools.Outcome:
    """The equivalent of `c++ OPTIONS UNIT`. Host and device code are compiled once, together."""
    command = flags.compile_command(request, "c++", [*search, *_FOR_CUDA])
    # Some flags serve one stage only, and an old clang has no stack probes for AArch64.
    command += ["-Wno-unused-command-line-argument"] * ("clang" in os.path.basename(command[0]))
    if any(map(_OLD_STANDARD.fullmatch, command)):
        command.append("-std=gnu++17")
    source = ["-D__CUDACC__", f"-D__CUDA_ARCH__={_architecture(request)}"]
    source += ["-include", os.path.join(_HEADERS, "cuda_runtime.h"), "-x", "c++", unit]
    if "-E" in options:
        return tools.run([*command, *options, *source], b"", verbose)
    early, late = _by_stage(options)
    first = tools.run([*command, "-E", *early, *source], b"", verbose)
    if first.status:
        return first
    text = cpu_source.as_cplusplus(files.decode(first.output))
    second = tools.run([*command, *late, "-x", "c++-cpp-output", "-"], files.encode(text), verbose)
    return second._replace(log=first.log + second.log)


def _by_stage(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """The preprocessor's options, and the compiler's."""
    early, late, words = [], [], iter(options)
    for word in words:
        if word.startswith(("-M", "-D")):
            early += [word, next(words)] if word in ("-MF", "-MT") else [word]
        else:
            late.append(word)
    return early, late


def hints(log: str) -> list[str]:
    names = ("".join(groups) for groups in _UNDECLARED.findall(log))
    return [f'backend="cpu" does not have {name}; {_ADVICE}' for name in dict.fromkeys(names)]


def check_refusals(link_log: str) -> None:
    found = [
        os.fsdecode(bytes.fromhex(words[2:])) if words[:2] == "0x" else words.replace("_", " ")
        for words in dict.fromkeys(_REFUSED.findall(link_log))
    ]
    if found:
        listed = tools.printable(", nor ".join(found[:4]))
        raise CompileError(
            f'backend="cpu" cannot run {listed}, which an exported function reaches; {_ADVICE}'
        )


def without_twins(groups: Sequence[list[Prototype]]) -> list[list[Prototype]]:
    """CUDA code is what is being tested, so it displaces the CPU functions of its Python name."""
    names = {each.name for group in groups for each in group if "cuda" in each.flags}

    def is_kept(prototype: Prototype) -> bool:
        is_twin = prototype.name in names or prototype.backward_of in names
        return "cuda" in prototype.flags or not is_twin

    return [list(filter(is_kept, group)) for group in groups]


def on_host(prototype: Prototype) -> Prototype:
    """As the runtime is to see it: it takes CPU tensors, and its stream is NULL."""

    def changed(slot: Slot) -> Slot:
        is_stream = slot.kind == "stream"
        return slot._replace(kind="address", values=(("fixed", "0"),)) if is_stream else slot

    return prototype._replace(
        flags=tuple(flag for flag in prototype.flags if flag != "cuda"),
        parameters=tuple(map(changed, prototype.parameters)),
    )
