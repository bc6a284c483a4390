"""Layouts and calls by value must be the compiler's own, on x86-64 and on AArch64."""

import functools
import os
import re
import subprocess

import numpy as np
import pytest
import random_structs

import dlcall
from dlcall import _loading
from support import ROOT, run_python

SEED = int(os.environ.get("DLCALL_FUZZ_SEED", "1"))
CASES = random_structs.cases(SEED, int(os.environ.get("DLCALL_RANDOM_STRUCTS", "200")))
INCLUDE = f"-I{ROOT / 'include'}"
CROSS = "aarch64-linux-gnu-gcc"
# What dlcall may refuse, since no compiler is there to ask.
IN_DOUBT = re.compile("(?:CPUs|compilers) differ|dlcall (?:does not (?:know|lay out)|cannot tell)")


def built(folder, *compiler):
    command = [*compiler, "-shared", "-fPIC", "-w", "-Wno-psabi", INCLUDE, "-xc", "-", "-olib.so"]
    subprocess.run(command, input=random_structs.source_of(CASES).encode(), cwd=folder, check=True)
    return str(folder / "lib.so")


@functools.cache
def signatures(index, by_value):
    """None if the layout is in doubt."""
    case = CASES[index]
    prototypes = "".join(case.prototypes[: 3 + by_value])
    try:
        return _loading.signatures_of(f"{case.types}{prototypes}int wrong_calls(void);")
    except dlcall.DeclarationError as error:
        assert IN_DOUBT.search(str(error)), case.types
        return None


def loaded(path, by_value):
    """Most of the cases, each with a library of its own."""
    found = []
    for index, case in enumerate(CASES):
        try:
            if text := signatures(index, by_value):
                found.append((case, _loading.load_file(path, text)))
        except dlcall.LoadError as error:
            assert IN_DOUBT.search(str(error)), case.types
    assert len(found) > 0.85 * len(CASES)
    return found


def follow(value, path):
    for step in path:
        value = value[step] if isinstance(step, int) else getattr(value, step)
    return value


def filled(lib, case, index):
    struct = getattr(lib, case.name)()
    for (*path, last), value in case.values[index].items():
        if isinstance(last, int):
            follow(struct, path)[last] = value
        else:
            setattr(follow(struct, path), last, value)
    return struct


def arguments_of(case, structs):
    structs = iter(structs)
    return [next(structs) if each is None else each for each in case.arguments]


@pytest.fixture(scope="module", params=["gcc", "clang"])
def native(request, tmp_path_factory):
    return built(tmp_path_factory.mktemp("structs"), request.param)


def test_fields_lie_where_the_compiler_has_them(native):
    for case, lib in loaded(native, by_value=False):
        theirs, values = lib.make_(0), case.values[0]
        assert {path: follow(theirs, path) for path in values} == values, case.types
        assert bytes(filled(lib, case, 0)) == bytes(theirs), case.types
        record = np.frombuffer(bytes(theirs), type(theirs).dtype)[0]
        assert record.itemsize == lib.size_(), case.types
        for path, value in values.items():
            within = functools.reduce(lambda part, step: part[step], path[:-1], record)
            is_bit_field = isinstance(path[-1], str) and f" {path[-1]} :" in case.types
            assert is_bit_field or within[path[-1]] == value, case.types


def pass_each(path):
    for case, lib in loaded(path, by_value=True):
        print(case.types, case.prototypes[3], flush=True)  # in case of a crash
        result = lib.pass_(*arguments_of(case, [lib.make_(0), lib.make_(1)]))
        assert (lib.wrong_calls(), lib.holds_(result, 2)) == (0, 1), case.name


def test_declared_calls_pass_structs_as_the_compiler_does(native):
    run_python(f"""
        import sys
        sys.path.append({os.path.dirname(__file__)!r})
        from {__name__} import pass_each
        pass_each({native!r})""")


def test_thunks_pass_every_struct_that_has_a_layout():
    known = {case.name for index, case in enumerate(CASES[:60]) if signatures(index, False)}
    declare = "".join(
        case.definition + f"{case.prototypes[3].partition(' ')[2]}" * (case.name in known)
        for case in CASES[:60]
    )
    lib = dlcall.compile(
        random_structs.source_of(CASES[:60]),
        declare=f"{random_structs.PRELUDE}{declare}int wrong_calls(void);",
        flags=["-O0", "-w", "-Wno-psabi"],
    )
    for case in (case for case in CASES if case.name in known):
        structs = [filled(lib, case, index) for index in (0, 1)]
        result, values = (
            getattr(lib, f"pass_{case.name}")(*arguments_of(case, structs)),
            case.values[2],
        )
        assert {path: follow(result, path) for path in values} == values, case.types
        assert lib.wrong_calls() == 0, case.types


def block(data):
    return b"%d %s " % (len(data), data)


def argument_text(value):
    if isinstance(value, complex):
        return f"c{value.real} {value.imag}"
    return "s" if value is None else f"{'f' if isinstance(value, float) else 'i'}{value}"


@pytest.mark.unsanitized
@pytest.mark.needs(package="system_headers")
def test_aarch64_has_the_same_layouts_and_gets_its_own_convention(tmp_path):
    sources = [*(ROOT / "src" / "runtime").rglob("*.c"), ROOT / "tests/structs/struct_driver.c"]
    flags = ["-D_GNU_SOURCE", INCLUDE, f"-I{ROOT / 'src'}", "-odriver", "-lm"]
    subprocess.run([CROSS, *sources, *flags], cwd=tmp_path, check=True)
    # Only to make structs here, whose bytes AArch64's compiler must give too.
    maker = "int abs(int);"
    cases = [(case, text) for i, case in enumerate(CASES) if (text := signatures(i, True))]
    script = b"%d " % len(cases)
    for case, text in cases:
        here = dlcall.load("libc.so.6", declare=case.types + maker)
        script += block(text) + block(bytes(filled(here, case, 0))) + b"%d " % len(case.arguments)
        script += b"".join(block(argument_text(each).encode()) for each in case.arguments)
    for compiler in ([CROSS], ["clang", "--target=aarch64-linux-gnu"]):
        command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./driver"]
        command.append(built(tmp_path, *compiler))
        done = subprocess.run(command, input=script, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr
        lines = done.stdout.decode().splitlines()
        for (case, _), line in zip(cases, lines, strict=True):
            assert not line or IN_DOUBT.search(line), (compiler, case.types, case.prototypes[3])
        assert lines.count("") > 0.85 * len(CASES)
