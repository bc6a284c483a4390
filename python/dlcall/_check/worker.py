"""A child process that makes calls, one at a time and within a time limit.

It is forked, so it has the caller's handles and callbacks. It runs only kernels: the user's
`reference` and `inputs`, which may need a framework's threads, stay in the parent.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import tempfile
import time
import traceback
import warnings
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING

from . import child
from .child import Laid, Reply, Request

if TYPE_CHECKING:
    from .._core import Function

_FIRST_DESCRIPTOR = 64  # a kernel may take a small number that was made up for one
_TICK = 0.02


class Died(Exception):
    """With how, and the end of what it printed."""


class TimedOut(Exception):
    pass


def _moved(end: Connection) -> Connection:
    with end:
        return Connection(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR))


class Worker:
    def __init__(self) -> None:
        self._functions: dict[str, Function] = {}
        self._pid = 0
        self.seconds = 0.0  # of the processor, that the children have used

    def _fork(self, request: Request) -> None:
        self._pipe, theirs = map(_moved, Pipe())
        with tempfile.TemporaryFile() as log:  # conda's Pythons lack os.memfd_create
            self._log = os.dup(log.fileno())
        self._clock, parent = 0.0, os.getpid()
        with theirs, warnings.catch_warnings():
            warnings.filterwarnings("ignore", r".*\bfork\(\)")
            self._pid = os.fork()
            if not self._pid:
                try:
                    self._pipe.close()
                    child.serve(self._functions, request, theirs, self._log, parent)
                except BaseException:
                    os.write(self._log, traceback.format_exc().encode(errors="replace"))
                finally:
                    os._exit(1)

    def stop(self) -> int:
        """Gives its status, as `subprocess` would."""
        pid, self._pid = self._pid, 0
        if not pid:
            return 0
        os.close(self._log)
        self._pipe.close()
        try:
            os.kill(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except (ProcessLookupError, ChildProcessError):  # SIGCHLD is ignored
            return 1

    def _used(self) -> float:
        """Since it was last asked. The clock is the one that clock_getcpuclockid gives."""
        before = self._clock
        with contextlib.suppress(OSError):
            self._clock = time.clock_gettime(~self._pid << 3 | 2)
        self.seconds += self._clock - before
        return self._clock - before

    def _wait(self, limit: float) -> None:
        """Time counts while it runs or sleeps, but not while it waits for a busy processor."""
        poller = select.poll()
        poller.register(self._pipe, select.POLLIN)
        while not poller.poll(1000 * _TICK):
            limit -= max(min(self._used(), _TICK), _TICK * self._sleeps())
            if limit < 0:
                raise TimedOut

    def _sleeps(self) -> bool:
        try:
            with open(f"/proc/{self._pid}/stat", "rb") as file:
                return file.read().rpartition(b") ")[2][:1] not in (b"R", b"D")
        except OSError:
            return True

    def _death(self) -> Died:
        log = os.pread(self._log, 2**16, max(os.fstat(self._log).st_size - 2**16, 0))
        status = self.stop()
        how = {-each.value: each.name for each in signal.Signals}.get(status)
        ending = f"crashed with {how}" if how else f"ended the process, with status {status}"
        return Died(ending, log.decode(errors="replace").strip())

    def run(self, function: Function, request: Request, limit: float) -> Reply:
        # Objects cannot be sent, and each call must find them as the user gave them.
        plain = (Laid, int, float, complex, str, bytes, type(None))
        has_objects = not all(isinstance(each, plain) for each in request.args)
        if has_objects or self._functions.get(request.function) is not function:
            self.stop()
        self._functions[request.function] = function
        try:
            if self._pid:
                os.ftruncate(self._log, 0)
                os.lseek(self._log, 0, os.SEEK_SET)
                self._pipe.send(request)
            else:
                self._fork(request)
            self._wait(limit)
            reply: Reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise self._death() from None
        except BaseException:
            self.stop()
            raise
        self._used()
        if has_objects or request.setting.is_hollow or "crashed with" in (reply.error or ""):
            self.stop()
        return reply
