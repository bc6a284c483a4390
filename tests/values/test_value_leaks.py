"""Memory stays flat over many calls of each kind."""

import pytest
from values_support import LEAK_REPEATS, run_isolated

pytestmark = pytest.mark.unsanitized


@pytest.mark.needs(package="mallinfo2")
def test_the_meter_notices_a_small_leak():
    printed = run_isolated(
        """
        import ctypes
        from leak_meter import leaks

        malloc, keep = ctypes.CDLL(None).malloc, ctypes.pythonapi.Py_IncRef
        print(*leaks({"c": lambda: malloc(1), "python": lambda: keep(ctypes.py_object([]))}, 2000))
        """,
    )
    assert printed == "c python\n"


@pytest.mark.needs(package="mallinfo2")
def test_no_kind_of_call_leaks():
    printed = run_isolated(
        f"""
        import dataclasses, enum
        import numpy as np
        from leak_meter import leaks

        class Fresh:
            def __dlcall_value__(self):
                return [np.ones(2, "f4"), str(id(self))]

        class Broken:
            def __dlcall_value__(self):
                raise KeyError(object())

        def fail(*arguments):
            raise KeyError(arguments)

        def ones(n=4):
            return np.ones(n, "f4")

        def use_box():
            with handles.box_new(1) as box:
                handles.box_put(box, [object()])
                handles.label_number(handles.box_label(box))

        def loop():
            items = [object()]
            items.append(items)
            values.echo(items)

        Point = dataclasses.make_dataclass("Point", ["x", "y"])
        member = enum.Enum("Kind", "A").A
        as_array = dlcall.callback(lambda x: x, np.ndarray)
        gone = handles.box_new(1)
        handles.box_free(gone)
        print(leaks({{
            "plain": lambda: values.add(ones(), ones()),
            "buffers": lambda: values.take_rank(bytearray(4)),
            "text": lambda: values.take_text(f"é{{id(gone)}}"),
            "scalars": lambda: values.pack(np.float32(1), np.int8(1), np.dtype("f4"), member),
            "containers": lambda: values.echo([{{"k": (object(), b"b" * 9)}}, Point(ones(), [])]),
            "spilling": lambda: values.ignore(*[[i] for i in range(60)]),
            "protocol": lambda: values.pack(Fresh(), [Fresh()]),
            "writing": lambda: values.fill([ones(), ones()], 1),
            "new tensors": lambda: (values.arange(3), values.arange(3, ones())),
            "keeping": lambda: values.keep([ones(), bytearray(1), lambda: 0]),
            "callbacks": lambda: calls.apply(lambda *a: a, ones(), *"abcdefghi"),
            "native tensors": lambda: calls.show_native(as_array),
            "tensor_cls": lambda: calls.apply(as_array, bytearray(1)),
            "native callbacks": lambda: calls.apply(values.add, ones(), ones()),
            "closures": lambda: calls.partial(lambda x: x, ones())(),
            "wrappers": lambda: dlcall.callback(lambda: 0)(),
            "handles": use_box,
            "registry": lambda: dlcall.register("name", lambda: 0, override=True),
            "handled errors": lambda: calls.describe_error(fail),
            "threads": lambda: threads.on_threads(lambda x: x, [ones()]),
            "wrong shape": (lambda: values.add(ones(), ones(3)), ValueError),
            "wrong kind": (lambda: values.total(ones(), [{{"k": object()}}]), TypeError),
            "wrong text": (lambda: values.echo([object(), "\\ud800"]), ValueError),
            "wrong result": (lambda: values.make_map(1, object(), 1.0, object()), ValueError),
            "overlap": (lambda: values.fill([ones()] * 2, 1), ValueError),
            "endless": (loop, RecursionError),
            "failing protocol": (lambda: values.pack(Fresh(), Broken()), KeyError),
            "failing callback": (lambda: calls.apply(fail, ones()), KeyError),
            "native error": (lambda: calls.fail_with_result([ones()]), ValueError),
            "unknown class": (lambda: calls.fail("Unknown", "message"), RuntimeError),
            "freed handle": (lambda: handles.box_number(gone), ValueError),
            "taken name": (lambda: dlcall.register("name", lambda: 0), ValueError),
            "failing threads": (lambda: threads.on_threads(fail, ones(), 2), KeyError),
        }}, {LEAK_REPEATS}))
        """,
        "values",
        "calls",
        "handles",
        "threads",
        timeout=60 + LEAK_REPEATS // 500,
    )
    assert printed == "{}\n"
