import json

import pytest
from debug_cases import CASES

from support import ROOT, run_python

CAUGHT = "int(re.search(r'SigCgt:\\s*(\\w+)', open('/proc/self/status').read())[1], 16)"


@pytest.fixture(scope="module")
def outcomes():
    printed = run_python(
        f"""
        import faulthandler, json, resource, sys, traceback
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20,) * 2)  # one case recurses without end
        faulthandler.dump_traceback_later(110, exit=True)  # says where a case hangs
        sys.path.insert(0, {str(ROOT / "tests" / "checking")!r})
        from debug_cases import CASES
        outcomes = dict.fromkeys(CASES, "")
        for name, case in CASES.items():
            print(name, file=sys.stderr)
            try:
                case()
            except Exception:
                outcomes[name] = traceback.format_exc()
        print(json.dumps(outcomes))
        """,
        env={"DLCALL_DEBUG": "1", "OMP_NUM_THREADS": "2"},
    )
    return json.loads(printed)


@pytest.mark.parametrize("name", CASES)
def test_in_the_debug_mode(outcomes, name):
    assert not outcomes[name], outcomes[name]


@pytest.mark.needs(package="real_cpu")
def test_only_a_guarded_call_has_signal_handlers():
    run_python(f'''
        import faulthandler, os, re, signal
        import dlcall
        faulthandler.disable()
        SOURCE = """#include <dlcall.h>
            DLC_EXPORT dlc_status run(dlc_ctx *c, dlc_function *f) {{
                return dlc_call(c, f, NULL, 0, NULL);
            }}"""
        def look():
            seen.append({CAUGHT} >> signal.SIGSEGV - 1 & 1)
        seen = []
        for value in ("0", "1"):
            os.environ["DLCALL_DEBUG"] = value
            dlcall.compile(SOURCE).run(look)
            look()
        assert seen == [0, 0, 1, 0], seen
    ''')
