"""Runs the front end as a build does, and calls its thunks through ctypes."""

import ctypes
import itertools
import subprocess
import zlib
from pathlib import Path

from dlcall import _generate as generate
from dlcall import _prototypes as front
from dlcall._prototypes.distribution import distribute

INCLUDE = Path(front.__file__).parent.parent / "include"
HEADER_PATH = str(INCLUDE / "dlcall.h")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
LANGUAGES = {"gcc": "c", "clang": "c", "g++": "c++", "clang++": "c++"}
HEADER = '#include <dlcall.h>\n#line 1 "k.c"\n'

_counter = itertools.count()


class BuildFailed(Exception):
    pass


def run_compiler(cc, text, *options):
    command = [cc, f"-I{INCLUDE}", *options, "-x", LANGUAGES[cc], "-"]
    done = subprocess.run(
        command, input=text.encode("utf-8", "surrogateescape"), capture_output=True
    )
    if done.returncode:
        raise BuildFailed(done.stderr.decode("utf-8", "replace"))
    return done.stdout.decode("utf-8", "surrogateescape")


def preprocess(text, cc="gcc", flags=()):
    return run_compiler(cc, text, "-E", "-DDLC_SCANNING", *front.SCAN_FLAGS, *flags)


def scan(source, cc="gcc", flags=()):
    return front.scan(preprocess(HEADER + source, cc, flags))


def records(prototypes):
    """The `returns` and `param` records, without the word `param`."""
    lines = front.signature_text(prototypes).decode().splitlines()
    others = ("function", "struct", "field")
    return [line.removeprefix("param ") for line in lines if not line.startswith(others)]


def declared(text):
    return records(front.parse_declarations(text))


class Payload(ctypes.Union):
    _fields_ = (
        ("i", ctypes.c_int64),
        ("u", ctypes.c_uint64),
        ("f", ctypes.c_double),
        ("p", ctypes.c_void_p),
    )


class Value(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_int32), ("spare", ctypes.c_uint32), ("payload", Payload))


Thunk = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class Table(ctypes.Structure):
    _fields_ = (
        ("abi_version", ctypes.c_uint32),
        ("size", ctypes.c_uint32),
        ("signatures", ctypes.c_void_p),
        ("signatures_size", ctypes.c_uint32),
        ("crc", ctypes.c_uint32),
        ("thunks", ctypes.POINTER(Thunk)),
        ("count", ctypes.c_uint64),
    )


class Built:
    def __init__(self, path):
        self.path = path
        self.library = ctypes.CDLL(str(path))
        self.table = Table.in_dll(self.library, "dlcall_library")
        self.text = ctypes.string_at(self.table.signatures, self.table.signatures_size)
        assert zlib.crc32(self.text) == self.table.crc
        lines = self.text.decode().splitlines()
        self.symbols = [line.split()[2][7:] for line in lines if line.startswith("function")]
        assert len(self.symbols) == self.table.count

    def call(self, function, *arguments, ctx=None, status=0):
        """`function` is a symbol or an index. Gives the dlc_value that the thunk stored."""
        args = (Payload * len(arguments))()
        for slot, argument in zip(args, arguments, strict=True):
            if isinstance(argument, float):
                slot.f = argument
            else:
                slot.u = argument if isinstance(argument, int) else ctypes.addressof(argument)
        index = function if isinstance(function, int) else self.symbols.index(function)
        result = Value()
        assert self.table.thunks[index](ctx, args, ctypes.byref(result)) == status
        return result


def build(directory, sources, declare=None, flags=(), link=("-Wl,-Bsymbolic",)):
    """`sources` are pairs of a compiler and text."""
    texts = [preprocess(text, cc, flags) for cc, text in sources]
    if declare is None:
        units = [front.scan(text) for text in texts]
    else:
        units = distribute(front.parse_declarations(declare), texts)
        sources = [*sources, (sources[-1][0], "")] if units[-1] else sources
        units = units[: len(sources)]
    objects = []
    for k, (cc, text) in enumerate(sources):
        cplusplus = LANGUAGES[cc] == "c++"
        text += generate.thunk_source(
            units[k], k, HEADER_PATH, cplusplus=cplusplus, standalone=k == len(texts)
        )
        c_units = [i for i, (each, _) in enumerate(sources) if LANGUAGES[each] == "c"]
        text += generate.table_source(units, c_units) if k == len(sources) - 1 else ""
        objects.append(directory / f"{next(_counter)}.o")
        run_compiler(cc, text, "-c", "-fPIC", "-O2", *STRICT, *flags, "-o", objects[-1])
    path = directory / f"{next(_counter)}.so"
    linker = "g++" if any(LANGUAGES[cc] == "c++" for cc, _ in sources) else "gcc"
    subprocess.run(
        [linker, "-shared", "-Wl,-z,defs", *link, *objects, "-lm", "-o", path], check=True
    )
    return Built(path)
