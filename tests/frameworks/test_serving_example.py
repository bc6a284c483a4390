"""examples/serve. It makes the one AOTInductor package of these tests, as that takes long."""

import runpy
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from torch_tools import private_inductor_cache  # noqa: F401

import dlcall
from support import ROOT, run_python

pytestmark = pytest.mark.needs(package="torch_2_10")

EXAMPLE = ROOT / "examples" / "serve"
SOURCE = ROOT / "examples" / "transformer.c"


def run(*command, status=0):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=400)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.pt2"
    with torch._inductor.config.patch(
        {"aot_inductor.compile_wrapper_opt_level": "O0", "aot_inductor.precompile_headers": False}
    ):
        runpy.run_path(str(EXAMPLE / "export.py"))["export"](str(path))
    return path


@pytest.fixture(scope="module")
def rebuilt():
    """Not the build that the package was made with."""
    return dlcall.compile(files=[SOURCE], libraries=["m"], flags=["-O0", "-g"]).__file__


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    ours = Path(dlcall._core.__file__).parent / "lib" / "cmake" / "dlcall"
    paths = f"-Ddlcall_DIR={ours}", f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}"
    run("cmake", "-S", EXAMPLE, "-B", folder, *paths)
    run("cmake", "--build", folder)
    return folder / "serve"


def test_the_package_dispatches_no_operator(package):
    with zipfile.ZipFile(package) as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("wrapper.cpp"))
        text = archive.read(name).decode()
    assert text.count('dlcall("transformer::') == 11
    assert "aoti_torch_proxy_executor_call_function" not in text


@pytest.mark.needs(package="cpu_torch")
@pytest.mark.needs(package="pip_torch")
def test_it_runs_from_cplusplus_with_another_build_and_no_python(serve, rebuilt, package):
    assert "libpython" not in run("ldd", serve) and "libtorch_python" not in run("ldd", serve)
    assert run(serve, rebuilt, package, "the C") == "the C prototype is the contract;\n"


@pytest.mark.needs(package="cpu_torch")
@pytest.mark.needs(package="pip_torch")
def test_a_changed_prototype_and_a_missing_function_are_refused(serve, package):
    other = dlcall.compile("#include <dlcall.h>\nDLC_EXPORT void rmsnorm(float x[1]) {}")
    said = run(serve, other.__file__, package, "the C", status=1)
    assert "the prototype of 'transformer::rmsnorm' has changed" in said
    empty = dlcall.compile("#include <dlcall.h>\nDLC_EXPORT void f(float x[1]) {}")
    said = run(serve, empty.__file__, package, "the C", status=1)
    assert "no function is known as 'transformer::rmsnorm'; give one that name with dlc_" in said


@pytest.mark.needs(package="torch_2_13")
def test_it_runs_in_a_new_python_process_once_the_library_is_loaded(rebuilt, package):
    script = f"""
        import torch
        # What aoti_load_package does, without probing the compiler.
        model = torch._C._aoti.AOTIModelPackageLoader({str(package)!r}, "model", False, 1, -1)
        tokens = torch.tensor([list(b"the C proto")])
        try:
            model.run([tokens])
        except RuntimeError as error:
            print("dlcall" in str(error))
        import dlcall
        lib = dlcall.load({rebuilt!r})
        for name in ("rmsnorm", "rotary_", "attention", "swiglu"):
            dlcall.torch_op(getattr(lib, name), "transformer::" + name)
        (logits,) = model.run([tokens])
        print(bytes(logits[0, 4:].argmax(1).tolist()))
    """
    assert run_python(script) == "True\nb' protot'\n"
