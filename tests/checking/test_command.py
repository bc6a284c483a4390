import os
import pty
import subprocess
import sys

import pytest
from checking_support import kernels

from dlcall._cli import main
from support import ROOT

pytestmark = pytest.mark.needs(package="numpy")

EXAMPLES = ROOT / "examples"
SOURCES = sorted(
    str(path.relative_to(EXAMPLES))
    for path in [*EXAMPLES.rglob("*.c"), *EXAMPLES.rglob("*.cu")]
    if "DLC_EXPORT" in path.read_text()
)


@pytest.mark.parametrize("name", SOURCES)
def test_the_examples_pass(name, capsys, monkeypatch):
    monkeypatch.setattr("dlcall._check._WORK", 200)
    monkeypatch.setattr("dlcall._check._LATER_WORK", 200)
    flags = ["-lpng"] * (name == "decode_image.c")
    status = main(["check", str(EXAMPLES / name), *flags])
    report = capsys.readouterr().out
    assert status == 0, report
    assert name in ("decode_image.c", "kv_cache.c") or report.endswith(" 0 failed, 0 not checked\n")


def test_a_finding_fails_the_command_which_shows_progress_and_needs_no_torch(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text(
        "import sys, dlcall\n"
        "sys.modules['torch'] = sys.modules['ml_dtypes'] = None\n"
        f"dlcall.load({kernels('planted.c', True).__file__!r})\n"
    )
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-m", "dlcall", "check", script, "--only=tiled_copy", "--seed", "3"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=its_end, text=True, timeout=120)
    shown = os.read(terminal, 4096)
    os.close(terminal), os.close(its_end)
    assert b"[1/1] checking tiled_copy" in shown
    assert done.returncode == 1 and done.stdout.startswith("tiled_copy: left y[63] unwritten")
    assert done.stdout.endswith("0 passed, 1 failed, 0 not checked\n")


def test_an_unknown_function_is_an_error(capsys):
    assert main(["check", kernels("planted.c", True).__file__, "--only", "nope"]) == 1
    assert "there is no function 'nope'" in capsys.readouterr().err


@pytest.mark.needs(package="torch")
def test_the_example_that_is_built_from_text_passes():
    command = [sys.executable, "-m", "dlcall", "check", EXAMPLES / "rmsnorm.py"]
    assert subprocess.check_output(command).endswith(b"1 passed, 0 failed, 0 not checked\n")
