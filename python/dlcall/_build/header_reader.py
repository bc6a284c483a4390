"""Runs the preprocessor on a library's headers, and notes each file that the outcome depends on."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from .._c.scanner import CommentsInterfere
from .._errors import CompileError
from .._headers.membership import own_files
from .._headers.reading import Reading
from .._headers.unit import Unit
from . import dependencies, files, flags, tools
from .cache import Inputs
from .header_request import BEGIN, END, HeaderRequest
from .watch import Watch, steadily

if TYPE_CHECKING:
    from .._catalogue import Catalogue

_OUR_LINE = re.compile(r"^<stdin>:\d+:\d+: ", re.M)
_NOT_FOUND = re.compile(r"No such file|file not found")


class HeaderReader:
    def __init__(self, request: HeaderRequest) -> None:
        self._request = request
        self._watch = Watch()
        if request.names:
            self.unit, self.files = steadily(self._attempt, "read it")
        else:
            self.unit = Unit.of_text(request.printed, request.declare_name)
            self.files = {request.declare_name}
        self._reading = Reading(self.unit, self.files, request.library)

    def catalogue(self, is_overlay: bool) -> tuple[Catalogue, Inputs]:
        request, reading = self._request, self._reading
        with tools.notice_if_slow(request.names or [request.declare_name], "reading"):
            made = (
                reading.overlay(request.declare, request.declare_name)
                if is_overlay
                else reading.catalogue()
            )
        self._watch.look_at_dlcall()
        return made, self._watch.inputs()

    def printed(self) -> str:
        from .._headers.printing import printed

        request = self._request
        names = f"{', '.join(request.names)}, for {os.path.basename(request.library.path)}"
        return (
            f"// Written by `dlcall declare` from {ascii(names)[1:-1]} on {os.uname().machine}.\n"
            "// Annotate the prototypes in place, or restate them after the last line.\n"
            f"{BEGIN}\n{printed(self.unit, self.files, self._reading.catalogue()[2])}\n{END}\n"
        )

    def _attempt(self) -> tuple[Unit, set[str]]:
        self._watch = Watch()
        found = self._watch.settle(self._read)
        self._watch.confirm()
        return found

    def _run(self, options: list[str]) -> tools.Outcome:
        request = self._request
        assert request.compiler is not None
        command = flags.header_command(request.compiler, request.include_dirs, request.flags)
        dependencies.look_at_flags(self._watch, command[1:])
        return tools.run([*command, *options, "-x", "c", "-"], self._source(), False)

    def _source(self) -> bytes:
        return b"".join(b'#include "%s"\n' % os.fsencode(name) for name in self._request.names)

    def _read(self) -> tuple[Unit, set[str]]:
        # Comments give docstrings, but may mislead the preprocessor.
        outcome = self._run(["-v", "-C"])
        try:
            unit = None if outcome.status else _unit(outcome)
        except CommentsInterfere:
            unit = None
        if unit is None:
            outcome = self._run(["-v"])
            if outcome.status:
                raise self._failure(self._run([]))
            unit = _unit(outcome)
        search = dependencies.HeaderSearch(self._watch, outcome.log)
        search.trace_text(self._source(), "")
        search.trace_files(dependencies.entered_files(outcome.output), self._source(), "")
        named = [
            next(filter(os.path.isfile, (os.path.join(d, name) for d in ["", *search.path])), name)
            for name in self._request.names
        ]
        if not unit.includers:
            raise CompileError(f"preprocessing {named[0]} gave no line markers; check the flags")
        return unit, own_files(unit, named, search.path, self._request.library.owns)

    def _failure(self, outcome: tools.Outcome) -> CompileError:
        log = _OUR_LINE.sub("", tools.tidy(outcome.log, None)).strip()
        if _NOT_FOUND.search(log):
            log += (
                "\nhint: install the library's development package, or name the header's folder "
                "in include_dirs=[...] or with -I; headers are read as C, so C++'s are not found"
            )
        names = tools.printable(", ".join(self._request.names))
        return CompileError(f"reading {names} failed:\n{log or f'exit status {outcome.status}'}")


def _unit(outcome: tools.Outcome) -> Unit:
    return Unit.of_compiler(files.decode(outcome.output))
