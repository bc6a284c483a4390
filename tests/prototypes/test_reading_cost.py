"""Twice the text is about twice the work. It is counted in calls, which no load can change."""

import cProfile

import pytest
from prototype_tools import HEADER_PATH
from test_header_fuzzing import read as read_header

from dlcall import _generate as generate
from dlcall import _prototypes as front


def repeated(text, count):
    return "".join(text.format(old=i, new=i + 1) for i in range(count))


def build(text):
    prototypes = front.scan(text)
    return front.signature_text(prototypes), generate.thunk_source(prototypes, 0, HEADER_PATH)


def declare(text):
    return front.signature_text(front.parse_declarations(text, existing=True))


def calls_made(read, text):
    profile = cProfile.Profile()
    assert profile.runcall(read, text)
    return sum(entry.callcount for entry in profile.getstats())


def shared_struct(count):
    functions = repeated("DLC_EXPORT void f{new}(struct s *p);", count)
    return f"struct s {{ {repeated('int m{new};', 4 * count)} }}; {functions}"


def function_table(count):
    members = repeated("int n{new}; void (*f{new})(int x[n{new}]);", 2 * count)
    return f"struct s {{ {members} }}; DLC_EXPORT void f(struct s *p);"


def linked_structs(count):
    return repeated("struct s{new} {{ struct s{old} *p; }};", 4 * count) + "int abs(int);"


def ring_of_structs(count):
    count *= 3
    ring = repeated("struct s{old} {{ struct s{new} *p; }};", count)
    uses = repeated('int f{old}(struct s{old} *p) __asm__("abs");', count)
    return f"{ring} struct s{count} {{ struct s0 *p; }}; {uses}"


def long_enum(count):
    return f"enum {{ {repeated('e{new} = {new},', 4 * count)} }}; int abs(int);"


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (build, shared_struct),
        (build, function_table),
        (read_header, linked_structs),
        (read_header, long_enum),
        (read_header, ring_of_structs),
        (declare, ring_of_structs),
    ],
)
def test_the_work_grows_as_the_text_does(read, text):
    read(text(1))
    assert calls_made(read, text(40)) < 2.05 * calls_made(read, text(20))
