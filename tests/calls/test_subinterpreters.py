"""A subinterpreter is refused at import, and the main interpreter is none the worse for it."""

import pytest

from support import build, run_python

# Python's own modules for this change their names and arguments in every release.
EMBEDDER = """
    #include <dlfcn.h>
    #define PYTHON(type, name, ...) ((type(*)(__VA_ARGS__))dlsym(dlopen(NULL, RTLD_NOW), #name))
    __attribute__((visibility("default"))) int run_apart(const char *code) {
        void *own = PYTHON(void *, PyThreadState_Swap, void *)(NULL);
        void *other = PYTHON(void *, Py_NewInterpreter, void)();
        int failed = PYTHON(int, PyRun_SimpleStringFlags, const char *, void *)(code, NULL);
        PYTHON(void, Py_EndInterpreter, void *)(other);
        PYTHON(void *, PyThreadState_Swap, void *)(own);
        return failed;
    }
    DLC_EXPORT float first(const float x[1]) { return x[0]; }
"""
IMPORT = b"""
try:
    import dlcall
except ImportError as error:
    print(error, flush=True)
"""


@pytest.mark.parametrize("before", ["pass", "import dlcall"])
def test_a_subinterpreter_cannot_import(before):
    path = build(EMBEDDER, "-ldl").__file__
    printed = run_python(
        f"""
        import array, ctypes
        {before}
        for _ in range(2):
            assert ctypes.PyDLL({path!r}).run_apart({IMPORT!r}) == 0
        import dlcall
        assert dlcall.load({path!r}).first(array.array("f", [3])) == 3
        """,
        timeout=60,
    )
    lines = printed.splitlines()
    assert len(lines) == 2 and all("subinterpreter" in line for line in lines)
