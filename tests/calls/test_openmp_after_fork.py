"""OpenMP kernels in a forked child, whose parent had started its workers."""

import subprocess
from pathlib import Path

import pytest

from support import build, run_python

pytestmark = pytest.mark.needs(package="gnu_openmp")

TEAM = """
    DLC_EXPORT int team(void) {
        int count = 0;
    #pragma omp parallel num_threads(3) reduction(+ : count)
        count++;
        return count;
    }
"""
PRIVATE = """
    static int visits;
    #pragma omp threadprivate(visits)
    DLC_EXPORT int visit(void) {
        int sum = 0;
    #pragma omp parallel num_threads(3) reduction(+ : sum)
        sum += ++visits;
        return sum;
    }
"""
PRELUDE = """
        import ctypes, os, signal, threading, warnings, dlcall
        warnings.simplefilter("ignore", DeprecationWarning)

        def in_child(work):
            child = os.fork()
            if not child:
                signal.alarm(20)
                os._exit(work())
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


@pytest.fixture(autouse=True)
def gnu_runtime(monkeypatch):
    """LLVM's runtime sees to forks itself."""
    monkeypatch.setenv("CC", "gcc")


def run(source, code, *linked):
    path = build(source, "-fopenmp", *linked).__file__
    return run_python(f"{PRELUDE}\n        path = {path!r}{code}", env={"OMP_DYNAMIC": "false"})


def test_parent_child_and_grandchild_all_have_their_threads():
    run(
        TEAM,
        """
        team = dlcall.load(path).team
        assert team() == 3
        assert in_child(team) == 3
        assert in_child(lambda: team() + in_child(team)) == 6
        assert team() == 3
        """,
    )


def test_another_thread_may_be_the_one_that_forks():
    printed = run(
        TEAM,
        """
        team = dlcall.load(path, declare="int team(void);").team
        team()
        thread = threading.Thread(target=lambda: print(team(), in_child(team), team()))
        thread.start()
        thread.join()
        """,
    )
    assert printed == "3 3 3\n"


def test_the_parent_keeps_its_threadprivate_variables_and_the_child_has_one_thread():
    run(
        PRIVATE,
        """
        visit = dlcall.load(path).visit
        assert visit() == 3
        assert in_child(visit) == 2
        assert in_child(lambda: in_child(visit)) == 2
        assert visit() == 6
        """,
    )


def test_a_child_loads_a_kernel_whose_runtime_the_parent_used_by_itself():
    run(
        TEAM,
        """
        assert ctypes.CDLL(path).team() == 3
        assert in_child(lambda: dlcall.load(path).team()) == 1
        assert in_child(lambda: dlcall.load(path) and in_child(dlcall.load(path).team)) == 1
        """,
    )


def test_the_threadprivate_variables_of_a_linked_library_are_kept_too():
    inner = build(PRIVATE, "-fopenmp").__file__
    run(
        "int visit(void); DLC_EXPORT int relay(void) { return visit(); }",
        """
        relay = dlcall.load(path).relay
        assert (relay(), in_child(relay), relay()) == (3, 2, 6)
        """,
        inner,
    )


def test_a_global_copy_of_the_runtime_under_another_name_is_the_one_that_matters(tmp_path):
    """As a wheel may bring."""
    system = subprocess.check_output(["gcc", "-print-file-name=libgomp.so.1"], text=True).strip()
    copy = tmp_path / "libgomp-0.so"
    copy.write_bytes(Path(system).read_bytes().replace(b"libgomp.so.1\0", b"libgomp-0.so\0"))
    run(
        TEAM,
        f"""
        ctypes.CDLL({str(copy)!r}, ctypes.RTLD_GLOBAL)
        team = dlcall.load(path).team
        assert (team(), in_child(team), team()) == (3, 3, 3)
        """,
    )


def test_the_threadprivate_variables_of_a_library_from_elsewhere_are_kept():
    other = build(PRIVATE, "-fopenmp").__file__
    run(
        TEAM,
        f"""
        visit, team = ctypes.CDLL({other!r}).visit, dlcall.load(path).team
        assert (visit(), in_child(team), visit()) == (3, 1, 6)
        """,
    )
