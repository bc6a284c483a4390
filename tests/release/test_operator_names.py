"""Saved programs hold operators' names. The expected ones, and names1/, came from release 1."""

import platform
import subprocess
import zlib
from pathlib import Path

import pytest

from support import run_python

HERE = Path(__file__).parent
NAMES_1 = HERE / "names1"
KEY = "import dlcall\nfrom dlcall._frameworks.contract import contract_of\n"


def build_with_abi_1(source, path):
    command = ["cc", "-shared", "-fPIC", f"-I{HERE / 'abi1'}", "-xc", "-", "-o", path]
    subprocess.run(command, input=source.encode(), check=True)


def library_described_by(text, version=1):
    """C source for a library with these signatures, whose functions do nothing."""
    count = sum(line.startswith(b"function ") for line in text.splitlines())
    return f"""
        #include <dlcall.h>
        static dlc_status thunk(dlc_ctx *c, const dlc_payload *a, dlc_value *r) {{ return 0; }}
        static dlc_thunk *const thunks[] = {{{"thunk, " * count}}};
        static const char text[] = {{{", ".join(map(str, text))}, 0}};
        const dlc_library_table dlcall_library = {{
            {version}, sizeof(dlc_library_table), text, {len(text)},
            {zlib.crc32(text)}U, thunks, {count}}};
    """


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which the system's search finds the libraries."""
    folder = tmp_path_factory.mktemp("installed")
    build_with_abi_1('#include "sample.c"\n#include "generated.inc"\n', folder / "libsample.so")
    every_field = library_described_by((NAMES_1 / "signatures.txt").read_bytes())
    build_with_abi_1(every_field, folder / "libfields.so")
    return {"LD_LIBRARY_PATH": str(folder)}


def test_an_installed_library_keeps_its_names(installed):
    code = """
print(contract_of(dlcall.load("libsample.so").shift).key)
print(contract_of(dlcall.load("libfields.so").rows).key)
"""
    printed = run_python(KEY + code, env=installed)
    assert printed.split() == ["shift_5f2e37ea50b16867", "rows_1ff32e048b510d5e"]


def test_a_library_with_content_keeps_its_names(installed):
    code = f"""
lib = dlcall.load("{installed["LD_LIBRARY_PATH"]}/libsample.so")
lib.__origin__.content.digest = "ab" * 32  # The bytes depend on the compiler.
print(contract_of(lib.shift).key)
"""
    assert run_python(KEY + code) == "shift_db78e318c217f7c1\n"


def test_a_declared_library_keeps_its_names():
    code = """
declared = "DLC_EXPORT_AS(_split) double modf(double x, DLC_OUT double whole[1]);"
print(contract_of(dlcall.load("libm.so.6", declare=declared)._split).key)
"""
    assert run_python(KEY + code) == "f_split_745ecc877c5571edu\n"


def test_structs_and_characters_beside_a_function_leave_its_name_as_it_was():
    code = """
declared = "typedef struct file_s file; struct pair { int a, b; }; int fclose(file *f); "
declared += "int toupper(char c); double modf(double x, DLC_OUT double whole[1]);"
print(contract_of(dlcall.load("libm.so.6", declare=declared).modf).key)
"""
    # A plain char has the sign of the machine's, which the name holds.
    keys = {"x86_64": "3c610bee64051f53", "aarch64": "cd672a6feed47b6c"}
    assert run_python(KEY + code) == f"modf_{keys[platform.machine()]}\n"


def test_old_declarations_give_the_same_signatures_byte_for_byte():
    from dlcall._loading import signatures_of

    text = signatures_of((NAMES_1 / "declarations.txt").read_text())
    assert text.decode() == (NAMES_1 / "signatures.txt").read_text()


@pytest.mark.needs(package="torch_2_10")
def test_a_program_that_the_first_release_saved_runs(installed):
    code = f"""
        torch = __import__("torch")
        import dlcall
        dlcall.load("libsample.so")
        program = torch.export.load({str(NAMES_1 / "program.pt2")!r}).module()
        given = torch.zeros(1, 3)
        print(program(torch.ones(1, 2), given).tolist(), given.tolist())
    """
    assert run_python(code, env=installed) == "[[3.0, 3.0, 2.0]] [[1.5, 1.5, 0.5]]\n"


def test_strides_and_free_sizes_go_into_an_installed_librarys_names(tmp_path):
    start = b"function f\nparam number ld type=int64\nparam array x type=float32 dim=2 "
    keys = set()
    for rest in [
        b"dim=2\n",
        b"dim=2 stride=ld stride=1\n",
        b"dim=2 stride=1 stride=ld\n",
        b"dim=n\nparam size n\n",
    ]:
        source = library_described_by(start + rest, version=2)
        build_with_abi_1(source, tmp_path / "libedited.so")
        code = KEY + 'print(contract_of(dlcall.load("libedited.so").f).key)'
        keys.add(run_python(code, env={"LD_LIBRARY_PATH": str(tmp_path)}))
    assert len(keys) == 4


def test_a_prototype_keeps_its_fingerprint_whatever_its_place_and_comments():
    """Programs and packages that were saved under a stable name hold it."""
    import dlcall

    def fingerprint(declare):
        function = dlcall.load("libm.so.6", declare="DLC_EXPORT_AS(f)" + declare).f
        return f"{dlcall._core._fingerprint(function):016x}"

    declared = """DLC_REQUIRE(d > 1) int modf(DLC_BATCH int64_t n, int64_t d, int64_t ld,
        float *x DLC_SHAPE(n, d) DLC_STRIDES(ld, 1), DLC_OPTIONAL const double w[d + 1],
        DLC_OUT float y[n], float eps DLC_DEFAULT(1e-6));"""
    pinned = "fccf7f6154ec3364"
    assert fingerprint(declared) == pinned
    assert fingerprint("\n/** Moved. */\n" + declared.replace("modf", "frexp")) == pinned
    edits = [
        *[("d > 1", "d > 2"), ("int modf", "void modf"), ("DLC_BATCH", ""), ("(ld, 1)", "(1, ld)")],
        *[("float *x", "const float *x"), ("DLC_OPTIONAL", ""), ("double", "float")],
        *[("d + 1", "d"), ("DLC_OUT", ""), ("eps", "scale"), ("1e-6", "1e-5")],
    ]
    others = {fingerprint(declared.replace(*edit)) for edit in edits}
    assert len(others - {pinned}) == len(edits)
