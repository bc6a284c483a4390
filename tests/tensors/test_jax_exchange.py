"""Tensors to and from JAX, outside its transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mock_dlpack import READ_ONLY
from tensor_support import refused, run_here

import dlcall
from support import build


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def array(values, dtype="float32"):
    return jnp.asarray(np.array(values).astype(dtype))


def test_a_jax_array_is_read_in_place_and_never_written(k):
    x = array([1, 2])
    assert k.address(x) == dlcall.from_dlpack(x).data_ptr() == x.unsafe_buffer_pointer()
    assert (
        dlcall.from_dlpack(x).readonly and not np.from_dlpack(dlcall.from_dlpack(x)).flags.writeable
    )
    for write in (lambda: k.fill(x, 0), lambda: k.touch(x), lambda: k.twice(array([0, 0]), y=x)):
        with refused(ValueError, "'y' is read-only"):
            write()
    assert x.tolist() == [1, 2]


def test_a_jax_array_is_no_number_and_the_refusal_says_what_is(k):
    y, value = np.zeros(1, "float32"), array(2)
    with refused(TypeError, "fill(): 'value'", "not Array; pass .item()"):
        k.fill(y, value)
    k.fill(y, value.item())
    assert y.tolist() == [2]


def test_jax_inputs_give_jax_outputs(k):
    for y, wanted in [
        (k.twice(array([1, 2])), [2, 4]),
        (k.twice(array([])), []),
        (k.nonzero(array([0, 5, 7])), [1, 2]),
    ]:
        assert isinstance(y, jax.Array) and y.tolist() == wanted
    made, address = k.allocate(array([0]), 100, code=4, bits=16)
    assert made.dtype == jnp.bfloat16 and made.unsafe_buffer_pointer() == address


def asks_for_a_versioned_capsule():
    """JAX does from 0.12."""
    asked = {}

    class Spy(np.ndarray):
        def __dlpack__(self, **keywords):
            asked.update(keywords)
            return super().__dlpack__(**keywords)

    jnp.from_dlpack(np.ones(1, "f4").view(Spy))
    return "max_version" in asked


def test_read_only_memory_is_refused_where_jax_asks_for_a_legacy_capsule(k):
    if asks_for_a_versioned_capsule():
        assert jnp.from_dlpack(dlcall.from_dlpack(b"abc")).tolist() == list(b"abc")
        assert k.wrap(array([0]), flags=READ_ONLY).tolist() == [0, 1, 2]
        return
    with refused(BufferError, "read-only"):
        jnp.from_dlpack(dlcall.from_dlpack(b"abc"))
    before = k.live()
    with refused(BufferError, "read-only"):
        k.wrap(array([0]), flags=READ_ONLY)
    assert k.live() == before


def test_a_kernels_own_memory_becomes_a_jax_array_and_is_released_once(k):
    printed = run_here("""
        import gc, jax, numpy as np
        from tensor_support import kernels

        k = kernels()
        y = k.wrap(jax.device_put(np.ones(1), jax.devices("cpu")[0]))
        print(isinstance(y, jax.Array), y.tolist(), end=" ")
        del y
        gc.collect()
        print(k.live())
    """)
    assert printed == "True [0.0, 1.0, 2.0] 0\n"


def test_a_result_is_never_narrowed(k):
    with refused(TypeError, "float64", "jax_enable_x64"):
        k.widen(array([1]))
    with jax.enable_x64():
        assert k.widen(array([1])).tolist() == [1 + 1e-10]


def test_an_output_that_would_be_narrowed_is_refused_before_the_kernel_runs():
    lib = build("DLC_EXPORT void f(const float *x, bool *ran, DLC_OUT int64_t y[1]) { *ran = 1; }")
    ran = np.zeros(1, bool)
    with refused(TypeError, "f(): 'y' has dtype int64", "jax_enable_x64"):
        lib.f(array([1]), ran)
    assert not ran[0]


@pytest.mark.parametrize("name", ["bool", "int8", "uint32", "bfloat16", "float32", "complex64"])
def test_dtypes_go_both_ways(name):
    tensor = dlcall.empty((2, 3), name)
    np.asarray(tensor)[:] = [[0, 1, 1], [1, 0, 0]]
    x = jnp.from_dlpack(tensor)
    assert (x.dtype.name, x.unsafe_buffer_pointer()) == (name, tensor.data_ptr())
    assert np.asarray(dlcall.from_dlpack(x)).tolist() == [[0, 1, 1], [1, 0, 0]]


def test_a_pending_result_is_waited_for(k):
    x = jnp.ones((400, 400))
    assert k.total((x @ x @ x)[0]) == 400**3


def test_a_deleted_array_is_refused_and_an_imported_one_outlives_deletion(k):
    x = array([1, 2]) * 1
    tensor = dlcall.from_dlpack(x)
    x.delete()
    with refused(BufferError, "total(): 'x'", "deleted"):
        k.total(x)
    assert k.total(tensor) == 3
