"""The arguments of a build, checked, and the cache key that they give."""

from __future__ import annotations

import os

from .._core import __version__
from .._errors import CompileError
from . import cpu, files, installation, toolchain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

SOURCE_NAME = "<source>"
BACKENDS = ("nvcc", "nvrtc", "cpu")  # that can build CUDA sources

FOR_FORTRAN = (
    "dlcall does not compile Fortran. Build it with `gfortran -O2 -shared -fPIC code.f90 -o "
    "code.so`, and give dlcall.load the C prototype. A name ends in _, a number is a DLC_SCALAR "
    'pointer, and a matrix has DLC_STRIDES(1, m): declare="void scale_(DLC_SCALAR const int *n, '
    'double *x DLC_SHAPE(n));"'
)

_FORTRAN_SUFFIXES = (".f", ".for", ".ftn", ".f77", ".f90", ".f95", ".f03", ".f08")
_CPLUSPLUS_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP", ".hh", ".hpp", ".hxx")


def checked_text(argument: str, text: object) -> str:
    """Source text with plain line ends, and without the marks that editors put at its ends."""
    if not isinstance(text, str):
        hint = "; files go in files=[...]" if argument == "source" else "; read the file first"
        raise TypeError(
            f"'{argument}' must be a str, not {type(text).__name__}"
            + (hint if isinstance(text, os.PathLike) else "")
        )
    try:
        files.encode(text)
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise ValueError(f"'{argument}' has a lone surrogate in line {line}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"'{argument}' has a NUL in line {line}; was it read as the right encoding?"
        )
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def path_text(argument: str, path: object) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"'{argument}' takes a str or a path, not {type(path).__name__}")
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise ValueError(f"'{argument}' has {text!r}, which is empty or holds a NUL")
    return text


def path_texts(argument: str, items: Iterable[object]) -> list[str]:
    if isinstance(items, str | bytes | os.PathLike) or not hasattr(items, "__iter__"):
        raise TypeError(f"'{argument}' must be a list, not {type(items).__name__}")
    return [path_text(argument, item) for item in items]


def cpu_identity(compilers: Iterable[toolchain.Compiler], flags: list[str]) -> list[str] | None:
    """This CPU's, if the compiler may ask for it. A script or a response file may do so unseen."""
    is_asked = any("=native" in flag or flag.startswith("@") for flag in flags)
    return cpu.identity() if is_asked or any(each.is_script() for each in compilers) else None


class Request:
    """Relative paths stay relative: the cache judges them by what they name at each look-up."""

    def __init__(
        self,
        source: str | None,
        paths: Iterable[object],
        declare: str | None,
        language: str | None,
        flags: Iterable[str],
        include_dirs: Iterable[object],
        libraries: Iterable[str],
        library_dirs: Iterable[object],
        declare_name: str = "<declare>",
        tvm_ffi: bool = False,
        backend: str | None = None,
    ) -> None:
        if str(language).lower() == "fortran":
            raise ValueError(FOR_FORTRAN)
        if language not in (None, "c", "c++", "cuda"):
            raise ValueError(f"'language' must be 'c', 'c++' or 'cuda', not {language!r}")
        if backend is not None and backend not in BACKENDS:
            listed = ", ".join(map(repr, BACKENDS))
            raise ValueError(f"'backend' must be one of {listed}, not {backend!r}")
        self.source = None if source is None else checked_text("source", source)
        if self.source and _is_a_file_name(self.source):
            raise CompileError(f"'source' is text; to compile a file, pass files=[{source!r}]")
        self.source_language = language or "c"
        self.declare = None if declare is None else checked_text("declare", declare)
        self.declare_name = declare_name
        self.tvm_ffi = tvm_ffi
        self.flags = path_texts("flags", flags)
        self.include_dirs = path_texts("include_dirs", include_dirs)
        self.libraries = path_texts("libraries", libraries)
        # These also go into the library, as the places to look when it is loaded.
        self.library_dirs = [files.absolute(d) for d in path_texts("library_dirs", library_dirs)]

        names = list(dict.fromkeys(path_texts("files", paths)))
        if source is None and not names:
            raise TypeError("there is nothing to compile: give 'source' or 'files'")
        for name in names:
            if language is None and name.lower().endswith(_FORTRAN_SUFFIXES):
                raise CompileError(f"cannot compile {name}: {FOR_FORTRAN}")
            if not os.path.isfile(name):
                problem = "it is not a regular file" if os.path.exists(name) else "no such file"
                raise CompileError(f"cannot compile {name}: {problem}")
        self.objects = [name for name in names if toolchain.is_linker_input(name)]
        named = [*self.objects, *(name for name in self.libraries if "/" in name)]
        shared = [files.absolute(name) for name in named if toolchain.is_shared_library(name)]
        self.run_paths = list(dict.fromkeys(map(os.path.dirname, shared)))
        self.files = {n: language or _language_of(n) for n in names if n not in self.objects}
        if source is None and not self.files:
            self.source = ""  # the thunks need a unit to stand in

        languages = set(self.files.values())
        if self.source is not None:
            languages.add(self.source_language)
        if backend and "cuda" not in languages:
            raise ValueError(
                f'backend={backend!r} is for CUDA sources, and there is none; give language="cuda",'
                " or a file that ends in .cu"
            )
        self.backend = backend
        self.nvcc = None
        self.without_nvcc = ""  # why NVRTC builds it, if nobody asked for that
        self.targets: list[str] = []  # NVRTC's architectures
        self._nvrtc: object = None
        self.cuda_options: list[tuple[str, str]] = []
        if "cuda" in languages:
            from . import cuda

            # The C++ compiler is nvcc's host compiler, and links.
            languages = languages - {"cuda"} | {"c++"}
            self.cuda_options, self.flags = cuda.split_flags(self.flags)
            self.without_nvcc = "" if backend else cuda.why_no_nvcc()
            self.backend = backend or ("nvrtc" if self.without_nvcc else "nvcc")
            if self.backend == "nvrtc":
                languages = set()
                self.targets = cuda.nvrtc_targets(self.cuda_options)
                self._nvrtc = self.targets, cuda.nvrtc_environment()
            if self.backend == "nvcc":
                self.nvcc = cuda.Nvcc(self.cuda_options)
        if languages and os.environ.get("DLCALL_DEBUG", "") not in ("", "0"):
            self.flags.insert(0, "-g")  # so that the debug mode can tell the line
        self.compilers = {
            name: toolchain.Compiler(name, for_nvcc=bool(self.nvcc)) for name in sorted(languages)
        }
        self.link_language = "c++" if "c++" in languages else "c"

    def names(self) -> list[str]:
        paths = [*self.files, *self.objects]
        return [*paths, SOURCE_NAME] if self.source or not paths else paths

    def for_the_host(self) -> str:
        """The first thing in it that is no CUDA source, or else nothing."""
        others = [name for name, language in self.files.items() if language != "cuda"]
        others += [SOURCE_NAME] * (self.source is not None and self.source_language != "cuda")
        others += [*self.objects, *(f"the library {name}" for name in self.libraries)]
        return next(iter(others), "--tvm-ffi" * self.tvm_ffi)

    def all_flags(self) -> list[str]:
        words = [word for compiler in self.compilers.values() for word in compiler.words()]
        return [*words, *self.flags]

    def cpu_features(self) -> tuple[str, ...]:
        """The instruction sets of this machine, if the build asks for them."""
        return cpu.features() if any(map(cpu.is_native_flag, self.all_flags())) else ()

    def key(self) -> str:
        """Covers all that is known without running the compiler. The cache checks the rest."""
        parts = (
            __version__,
            installation.INCLUDE_DIR,
            os.uname().machine,
            cpu_identity(self.compilers.values(), self.all_flags()),
            toolchain.environment(),
            [(name, compiler.identity()) for name, compiler in self.compilers.items()],
            (self.backend, self.cuda_options, self.nvcc and self.nvcc.identity(), self._nvrtc),
            (self.source, self.source_language, self.files, self.objects, self.declare),
            self.tvm_ffi,
            (self.flags, self.include_dirs, self.libraries, self.library_dirs, self.run_paths),
        )
        return files.digest(ascii(parts).encode())


def _language_of(name: str) -> str:
    if name.endswith(_CPLUSPLUS_SUFFIXES):
        return "c++"
    return "cuda" if name.endswith(".cu") else "c"


def _is_a_file_name(source: str) -> bool:
    return source.endswith((".c", ".h", ".cu", *_CPLUSPLUS_SUFFIXES)) and (
        len(source.split()) == 1 or os.path.isfile(source)
    )
