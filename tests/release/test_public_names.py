"""Whatever is public is supported for good, so nothing may become public by accident."""

import argparse
import inspect
import pkgutil
import re
import subprocess

import dlcall
from dlcall import _command_line
from support import ROOT, run_python

SIGNATURES = {
    "callback": "fn, tensor_cls=None",
    "check": "function_or_library, *, reference=None, inputs=None, seed=0",
    "compile": "source=None, *, files=(), declare=None, language=None, flags=(), include_dirs=(), "
    "libraries=(), library_dirs=(), backend=None, verbose=False, tensor_cls=None",
    "empty": "shape, dtype",
    "from_dlpack": "obj, /, *, device=None, copy=None",
    "get_function": "name",
    "load": "path, declare=None, *, header=None, include_dirs=(), flags=(), tensor_cls=None",
    "load_ipython_extension": "shell",
    "register": "name, fn, *, override=False",
    "torch_op": "function, name=None",
    "ufunc": "function, /, **fixed",
    "use_stream": "stream",
}
CLASSES = {
    "CheckError": set(),
    "CompileError": set(),
    "DeclarationError": set(),
    "Error": set(),
    "LoadError": set(),
    "Function": {"ctypes"},
    "Handle": {"address"},
    "Library": set(),
    "Tensor": {"data_ptr", "device", "dtype", "ndim", "readonly", "shape", "strides", "tolist"},
}

OPTIONS = {
    "build": "-I -L -l -o -v --backend --declare --depfile --language --output --tvm-ffi --verbose",
    "cache": "",
    "check": "-I -L -l -v --backend --declare --language --only --seed --verbose",
    "config": "--cmake-dir --include-dir --library-dir --pkgconfig-dir",
    "declare": "-I -o --library --output",
    "inspect": "-I --declare --header",
    "stubs": "-I -o --declare --header --output",
}
HOST_NAMES = """
    DLC_BUILD_BORROWED DLC_DLPACK_MAJOR DLC_DLPACK_MINOR DLC_HOST_API dlc_exchange dlc_legacy
    dlc_legacy_export dlc_legacy_import dlc_legacy_new dlc_library dlc_library_find dlc_library_name
    dlc_library_open dlc_managed dlc_managed_export dlc_managed_import dlc_managed_new dlc_runtime
    dlc_stream_set dlc_tensor_bytes dlc_tensor_validate dlc_torch_op dlc_version
"""


def c_names(path):
    """Those that end in an underscore are private."""
    code = re.sub(r"/\*.*?\*/", "", (ROOT / path).read_text(), flags=re.S)
    return set(re.findall(r"\b(?:dlc|DLC)_\w*[^\W_]\b", code))


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_package_has_exactly_these_names():
    assert set(dlcall.__all__) == public(vars(dlcall)) == {*SIGNATURES, *CLASSES}
    assert not public(module.name for module in pkgutil.iter_modules(dlcall.__path__))


def test_the_functions_take_exactly_these_arguments():
    for name, expected in SIGNATURES.items():
        parameters = inspect.signature(getattr(dlcall, name)).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        assert str(inspect.Signature(bare)) == f"({expected})"


def test_the_classes_have_exactly_these_attributes():
    for name, expected in CLASSES.items():
        assert public(dir(getattr(dlcall, name))) - set(dir(Exception)) == expected


def test_the_headers_have_exactly_these_names():
    names = c_names("include/dlcall.h")
    assert c_names("tests/release/abi1/dlcall.h") < names == c_names("tests/release/abi2/dlcall.h")
    assert c_names("include/dlcall_host.h") - names == set(HOST_NAMES.split())


def test_the_commands_take_exactly_these_options():
    def options(parser):
        return {word for each in parser._actions for word in each.option_strings} - {"-h", "--help"}

    parser = _command_line._parser()
    (commands,) = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    assert options(parser) == {"--version"}
    found = {name: options(command) for name, command in commands.choices.items()}
    assert found == {name: set(words.split()) for name, words in OPTIONS.items()}


def test_the_extension_exports_only_its_entry_points():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", dlcall._core.__file__])
    names = public(line.split()[-1] for line in listing.decode().splitlines())
    assert names == {"PyInit__core", "PyInit__bridge"}


def test_importing_brings_no_framework_and_no_signal_handler():
    printed = run_python("""
        import signal, sys
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        import dlcall
        assert handlers == [signal.getsignal(number) for number in signal.valid_signals()]
        print(sorted({"numpy", "torch", "jax", "tvm_ffi"} & set(sys.modules)))
    """)
    assert printed == "[]\n"
