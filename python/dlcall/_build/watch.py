"""Proof that the files recorded for a build are the ones that its tools read."""

import os
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from .._errors import CompileError
from . import files
from .cache import Inputs

# Timestamps can be this coarse.
_RECENT_NS = 2_000_000_000
_ATTEMPTS = 3

_Result = TypeVar("_Result")


class ChangedError(Exception):
    """The file that it names changed during the build."""


def steadily(attempt: Callable[[], _Result], action: str) -> _Result:
    """Starts again if a file changes. Each `attempt` must make its own Watch."""
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except ChangedError as error:
            changing = str(error)
    raise CompileError(f"{changing} changed during each of {_ATTEMPTS} attempts to {action}")


def dlcall_files() -> list[str]:
    """All of dlcall's code that can have run, the extension too. A checkout's keeps changing."""
    package = __name__.partition(".")[0]
    modules = [each for name, each in sys.modules.copy().items() if name.split(".")[0] == package]
    return sorted(filter(None, (getattr(each, "__file__", None) for each in modules)))


class Watch:
    """A file must be identified before a tool reads it, or be old, and be the same at the end."""

    def __init__(self) -> None:
        self._recent = time.time_ns() - _RECENT_NS
        self._files: dict[str, tuple[str, files.Stamp]] = {}
        self._programs: dict[str, str] = {}
        self._own: set[str] = set()
        self._unsettled: str | None = None

    def look(self, path: str, reported: bool = False) -> bool:
        """Records what is at `path`; true if it is a file. `reported`: a tool says it read it."""
        if path not in self._files:
            # One missing directory stands for all the paths below it.
            parent = os.path.dirname(path)
            if not reported and parent not in ("", path) and not os.path.exists(parent):
                return self.look(parent)
            content, stamp = self._files[path] = files.identify(path)
            if self._is_recent(stamp) or (reported and content == files.ABSENT):
                self._unsettled = path
        return bool(self._files[path][1])

    def look_at_dlcall(self) -> None:
        """For the end of the work, as some of its files are imported on first use.

        They are many and nobody edits them in use, so their stamps are trusted.
        """
        for path in dlcall_files():
            self._own.add(path)
            self.look(path)

    def look_at_program(self, path: str) -> None:
        if path not in self._programs:
            self._programs[path] = files.identify_program(path)

    def settle(self, step: Callable[[], _Result]) -> _Result:
        """Repeats `step` if it came upon a file that may have changed while its tool ran."""
        for _ in range(3):
            self._unsettled = None
            result = step()
            if self._unsettled is None:
                return result
        raise ChangedError(self._unsettled)

    def confirm(self) -> None:
        """Raises ChangedError unless every file is what it was."""
        for path, known in self._files.items():
            if files.identify(path, known if self._is_trusted(path) else None) != known:
                raise ChangedError(path)

    def inputs(self) -> Inputs:
        kept = {
            path: (content, stamp if self._is_trusted(path) else ())
            for path, (content, stamp) in self._files.items()
        }
        return Inputs(kept, self._programs)

    def _is_recent(self, stamp: files.Stamp) -> bool:
        return bool(stamp) and stamp[3] > self._recent

    def _is_trusted(self, path: str) -> bool:
        stamp = self._files[path][1]
        if not stamp or self._is_recent(stamp):
            return False
        return stamp[1] >= files.LARGE or path in self._own
