"""Autograd and autocast for functions that no graph can hold."""

import numpy as np
import pytest
import torch

import dlcall

SOURCE = r"""
#include <dlcall.h>
#include <stdlib.h>

DLC_EXPORT DLC_FREE(free) DLC_SHAPE(1) float *twins(const float x[1], DLC_OUT float y[1]) {
    float *made = malloc(sizeof *made);
    *made = *y = *x;
    return made;
}
DLC_BACKWARD(twins) void twins_backward(const float grad_y[1], DLC_OUT float grad_x[1]) {
    *grad_x = *grad_y;
}

DLC_EXPORT void add(const float x[1], const void *w, DLC_OUT float y[1]) {
    *y = *x + *(const float *)w;
}
DLC_BACKWARD(add) void add_backward(const float grad_y[1], DLC_OUT float grad_x[1]) {
    *grad_x = *grad_y;
}

DLC_EXPORT void turn(const float x[1], double _Complex by, DLC_OUT float y[1]) {
    *y = *x * (float)by;
}
DLC_BACKWARD(turn)
void turn_backward(double _Complex by, const float grad_y[1], DLC_OUT float grad_x[1]) {
    *grad_x = *grad_y * (float)by;
}

typedef struct { float by; } setting;
DLC_EXPORT void scale(const float x[1], setting s, DLC_OUT float y[1]) { *y = *x * s.by; }
DLC_BACKWARD(scale) void scale_backward(setting s, const float grad_y[1], DLC_OUT float grad_x[1]) {
    *grad_x = *grad_y * s.by;
}

DLC_EXPORT DLC_AUTOCAST void cast(const float x[1], dlc_value options, DLC_OUT float y[1]) {
    *y = *x;
}
"""


@pytest.fixture(scope="module")
def k():
    return dlcall.compile(SOURCE)


@pytest.fixture
def x():
    return torch.ones(1, requires_grad=True)


def test_the_gradient_of_a_returned_pointer_is_not_dropped(k, x):
    with pytest.raises(RuntimeError, match="takes no gradient of a returned pointer"):
        torch.add(*k.twins(x)).backward()
    made, y = k.twins(x)
    (made.detach() + y).backward()
    assert x.grad == 1


def test_the_gradient_of_an_address_is_not_dropped(k, x):
    w = torch.ones(1, requires_grad=True)
    for first in (x, x.detach()):
        with pytest.raises(RuntimeError, match="'w' requires grad"):
            k.add(first, w)
    for address in (w.detach(), w.data_ptr()):
        assert torch.autograd.grad(k.add(x, address), x)[0] == 1


def test_a_complex_number_keeps_the_value_of_its_call(k, x):
    by = np.array(2 + 0j)
    y = k.turn(x, by)
    by *= 5
    y.backward()
    assert x.grad == 2


def test_a_struct_by_value_keeps_the_value_of_its_call(k, x):
    setting = k.setting(by=2)
    y = k.scale(x, setting)
    setting.by = 3
    z = k.scale(y, s=setting)
    setting.by = 7
    z.backward()
    assert x.grad == 6


def test_autocast_leaves_a_sequence_alone(k):
    # The casts are chosen once for each dtype.
    for dtype, options in [(torch.bfloat16, []), (torch.float16, ({}, {}))]:
        with torch.autocast("cpu"):
            assert k.cast(torch.ones(1, dtype=dtype), options).dtype == torch.float32
