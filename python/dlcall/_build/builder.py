"""One build, in a private directory: preprocess, find the prototypes, compile, link."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Sequence

from .. import _prototypes
from .._errors import CompileError, DeclarationError
from . import (
    cpu_backend,
    debugging,
    dependencies,
    diagnostics,
    exports,
    files,
    flags,
    installation,
    nvcc,
    tools,
    tvm_ffi,
    zig,
)
from .cache import Inputs
from .request import Request
from .units import Unit
from .watch import Watch, steadily


def build(request: Request, verbose: bool, complete: bool = False) -> tuple[bytes, Inputs, str]:
    """The library's bytes, what they were made from, and the warnings.

    A `complete` library leaves nothing to be compiled when it is called.
    """

    def attempt() -> tuple[bytes, Inputs, str]:
        try:
            if request.backend == "nvrtc":
                return _build_with_nvrtc(request, verbose, complete)
            with tempfile.TemporaryDirectory(prefix="dlcall-build-") as directory:
                return _Build(request, directory, verbose).run()
        except OSError as error:
            raise CompileError(f"cannot build in a temporary directory: {error}") from None

    with tools.notice_if_slow(request.names()):
        return steadily(attempt, "build")


def _build_with_nvrtc(request: Request, verbose: bool, complete: bool) -> tuple[bytes, Inputs, str]:
    from .nvrtc.build import build

    watch = Watch()
    try:
        data, warnings = build(request, watch, verbose, complete)
    finally:
        watch.confirm()  # a half-saved file is worth another attempt
    watch.look_at_dlcall()
    if verbose:
        sys.stderr.write(warnings)
    return data, watch.inputs(), warnings


class _Build:
    def __init__(self, request: Request, directory: str, verbose: bool) -> None:
        self._request = request
        self._directory = directory
        self._verbose = verbose
        self._watch = Watch()
        for path in [*request.files, *request.objects]:
            self._watch.look(path)
        self._flags = dependencies.look_at_flags(self._watch, request.all_flags()[1:])
        self._units = [Unit.of_file(path, language) for path, language in request.files.items()]
        if request.source is not None:
            self._units.append(Unit.of_source(request.source, request.source_language))
        self._declared = exports.declared(request)
        self._preprocessed: Sequence[str] = ()
        self._searches: dict[int, dependencies.HeaderSearch] = {}
        self._linked: list[str] = []
        self._languages = [unit.language for unit in self._units]
        self._exported = list(self._declared)
        self._generated: Sequence[str] = ()
        self._reads_cplusplus = True
        self._is_lenient = False

    def run(self) -> tuple[bytes, Inputs, str]:
        try:
            indices = range(len(self._units))
            texts = self._watch.settle(lambda: self._preprocess(indices, _prototypes.SCAN_FLAGS))
            self._preprocessed = [self._text(index, texts[index]) for index in indices]
            self._is_lenient = exports.may_ignore_cplusplus(
                self._request, self._languages, self._preprocessed
            )
            log = self._make_leniently()
        except (CompileError, DeclarationError):
            self._watch.confirm()  # a half-saved file is worth another attempt
            raise
        data = files.read(self._path("library.so"))
        self._watch.look_at_dlcall()
        links = dependencies.shared_links(data, self._linked)
        self._watch.confirm()
        inputs = self._watch.inputs()
        inputs.links = links
        warnings = tools.tidy(log, self._request.source)
        if self._verbose:
            sys.stderr.write(warnings)
        return data, inputs, warnings

    def _make(self) -> str:
        log = self._generate()
        try:
            log += self._watch.settle(self._compile)
        except CompileError as error:
            # What built while every struct was opaque must still build.
            if not exports.may_hide_layouts(self._exported):
                raise
            log = f"warning: structs are opaque, because of this: {error}\n"
            log += self._generate(with_layouts=False)
            log += self._watch.settle(self._compile)
        return log + self._watch.settle(self._link)

    def _make_leniently(self) -> str:
        """What built while the annotations of C++ sources were not read must still build."""
        try:
            return self._make()
        except (CompileError, DeclarationError) as error:
            if not self._is_lenient:
                raise
            self._reads_cplusplus = False
            del self._units[len(self._languages) :]
            try:
                log = self._make()
            except (CompileError, DeclarationError):
                raise error from None
            return f"warning: DLC_EXPORT is ignored in C++ sources, because of this: {error}\n{log}"

    def _path(self, name: str) -> str:
        return os.path.join(self._directory, name)

    def _run_compiler(
        self, index: int, options: Sequence[str], appended: str = ""
    ) -> tools.Outcome:
        unit = self._units[index]
        text, name, search = unit.text + files.encode(appended), "-", []
        if unit.directory is not None:
            # From standard input, a quoted include would be looked for in the working directory.
            # The copy lies deep, so that "../x.h" finds nothing in the shared temporary directory.
            name = self._path(os.path.join(*"_" * 16, f".unit{index}"))
            os.makedirs(os.path.dirname(name), exist_ok=True)
            files.write_atomically(name, text, 0o600)
            text, search = b"", ["-iquote", unit.directory]
        if unit.language != "c" and not self._is_lenient:
            options = [*options, "-DDLC_READ_"]
        if unit.language != "c" and self._request.backend == "cpu":
            search += cpu_backend.host_flags(self._request)
            if unit.language == "cuda":
                return cpu_backend.run_compiler(self._request, search, options, name, self._verbose)
        if unit.language == "cuda":
            command = nvcc.compile_command(
                self._request, search, list(options), name, self._verbose
            )
            outcome = tools.run(command, text, self._verbose)
            return outcome._replace(log=nvcc.tidy(outcome.log))
        command = flags.compile_command(self._request, unit.language, search)
        return tools.run([*command, *options, "-x", unit.language, name], text, self._verbose)

    def _failure(self, index: int, outcome: tools.Outcome) -> CompileError:
        unit, request = self._units[index], self._request
        action = f"compiling {unit.name}"
        text = "".join(self._preprocessed[index : index + 1])
        known = exports.disagreements(self._declared, text, unit.language, outcome.log)
        known += cpu_backend.hints(outcome.log) if request.backend == "cpu" else []
        shown = self._shown(index, outcome.log)
        return tools.failure(action, outcome, request.source, request, unit.language, known, shown)

    def _shown(self, index: int, log: str) -> str:
        if not log or not self._generated:
            return log
        header = files.read(os.path.join(installation.INCLUDE_DIR, "dlcall.h")).decode()
        known = header + "".join(self._preprocessed[index : index + 1])
        verdicts = exports.verdicts(self._exported)
        return diagnostics.without_generated(log, self._generated[index], known, verdicts)

    def _check_syntax(self, index: int) -> None:
        """If the user's code is wrong by itself, the compiler's message is the one to give."""
        outcome = self._run_compiler(index, ["-fsyntax-only", "-Wno-unused-function"])
        if outcome.status:
            raise self._failure(index, outcome) from None

    def _require(self, index: int, outcome: tools.Outcome) -> None:
        if outcome.status:
            self._check_syntax(index)
            raise self._failure(index, outcome)

    def _trace(self, index: int, paths: list[str]) -> None:
        unit = self._units[index]
        read = [path for path in paths if not path.startswith(self._directory)]
        self._searches[index].trace_files(read, unit.text, unit.directory or "")

    def _preprocess(self, indices: Sequence[int], options: Sequence[str]) -> list[str | None]:
        """None for a unit that fails only with `options`."""
        given = ["-E", "-v", "-DDLC_SCANNING", *options]
        outcomes = tools.in_parallel(lambda index: self._run_compiler(index, given), indices)
        texts: list[str | None] = []
        for index, outcome in zip(indices, outcomes, strict=True):
            if outcome.status and options:
                texts.append(None)
                continue
            self._require(index, outcome)
            unit = self._units[index]
            self._searches[index] = dependencies.HeaderSearch(self._watch, outcome.log)
            self._searches[index].trace_text(unit.text, unit.directory or "")
            self._trace(index, dependencies.entered_files(outcome.output))
            searched = [*(f"-I{path}" for path in self._request.include_dirs), *self._flags]
            dependencies.trace_assembly(self._watch, outcome.output, searched)
            texts.append(files.decode(outcome.output))
        return texts

    def _text(self, index: int, text: str | None = None) -> str:
        """A unit whose comments mislead the preprocessor is read again without them."""
        return text or self._watch.settle(lambda: self._preprocess([index], ()))[0] or ""

    def _scan(self, index: int, text: str) -> tuple[str, list[_prototypes.Prototype]]:
        def scan(text: str) -> list[_prototypes.Prototype]:
            if self._languages[index] == "c":
                return _prototypes.scan(text)
            replaced = {each.full_name for each in self._declared}
            return _prototypes.scan_cplusplus(text, replaced) if self._reads_cplusplus else []

        with contextlib.suppress(_prototypes.CommentsInterfere):
            return text, scan(text)
        text = self._text(index)
        return text, scan(text)

    def _generate(self, with_layouts: bool = True) -> str:
        indices, languages = range(len(self._languages)), self._languages
        try:
            texts = self._preprocessed
            self._preprocessed, scanned = zip(*map(self._scan, indices, texts), strict=True)
            self._exported = [*self._declared, *(each for found in scanned for each in found)]
            declared, *found = (
                each if with_layouts else exports.without_layouts(each)
                for each in (self._declared, *scanned)
            )
            self._generated, log = exports.generate(
                self._request, declared, languages, self._preprocessed, found
            )
        except DeclarationError:
            # A mistake in the source may have misled the reader, or be why it found nothing.
            for index in indices:
                is_read = _prototypes.EXPORT_WORD.search(self._preprocessed[index])
                if languages[index] == "c" or is_read or not self._declared:
                    self._check_syntax(index)
            raise
        if len(self._generated) > len(self._units):
            language = self._request.link_language
            like = languages.index(language if language in languages else "cuda")
            self._searches[len(self._units)] = self._searches[like]
            self._units.append(Unit(language, self._request.declare_name, ""))
        return log

    def _compile(self) -> str:
        for_debuggers = debugging.compile_flags(self._request)

        def job(index: int) -> tools.Outcome:
            rule, output = self._path(f"{index}.d"), self._path(f"{index}.o")
            options = ["-c", "-MD", "-MF", rule, "-MT", "unit", "-o", output]
            if self._units[index].language != "cuda" or not self._request.nvcc:
                options += for_debuggers
            return self._run_compiler(index, options, self._generated[index])

        outcomes = tools.in_parallel(job, range(len(self._units)))
        for index, outcome in enumerate(outcomes):
            self._require(index, outcome)
            if not os.path.exists(self._path(f"{index}.o")):
                raise CompileError(f"compiling {self._units[index].name} wrote no object file")
            rule = files.read(self._path(f"{index}.d"))
            self._trace(index, dependencies.make_prerequisites(rule))
        return "".join(self._shown(index, each.log) for index, each in enumerate(outcomes))

    def _link(self) -> str:
        objects = [self._path(f"{index}.o") for index in range(len(self._units))]
        request = self._request
        runtime = nvcc.link_flags(request, self._watch, self._verbose) if request.nvcc else []
        runtime += [flags.DROP_UNREACHED] * bool(request.nvcc or request.backend == "cpu")
        runtime += tvm_ffi.link_flags() if request.tvm_ffi else []
        runtime += debugging.link_flags(request, self._verbose)
        command = flags.link_command(request, objects, runtime, self._path("library.so"))
        if request.compilers[request.link_language].zig:
            outcome = zig.link(command, self._directory, self._verbose)
        else:
            outcome = tools.run(command, b"", self._verbose)
        log = outcome.log.replace("<stdin>:", "")
        for path, unit in zip(objects, self._units, strict=True):
            log = log.replace(path, unit.name)
        log = diagnostics.without_thunks(log)
        if outcome.status:
            cpu_backend.check_refusals(log)
            known = exports.misplaced(self._declared, self._preprocessed, log)
            raise tools.failure("linking", outcome._replace(log=log), None, request, known=known)
        # Older versions of gold write the trace among their messages.
        trace = os.fsdecode(outcome.output) + outcome.log
        self._linked = dependencies.trace_link(
            self._watch, trace, [*command, *self._flags], self._directory
        )
        return log
