#include "values/from_dlpack.h"

#include "runtime/base/error.h"
#include "support/exception.h"
#include "support/names.h"
#include "support/traits.h"
#include "tensors/long_double.h"
#include "tensors/source_dlpack.h"
#include "tensors/stream.h"
#include "tensors/tensor_copy.h"
#include "tensors/tensor_import.h"
#include "tensors/tensor_wrapper.h"
#include "values/classify.h"

typedef struct request {
    PyObject *copy; /* None, True or False */
    bool has_device;
    dlc_device device;
} request;

static int read_device(PyObject *object, request *asked) {
    PyObject *text = PyObject_Str(object);
    const char *name = text ? PyUnicode_AsUTF8(text) : NULL;
    asked->has_device = name && dlc_device_parse(name, &asked->device);
    Py_XDECREF(text);
    if (name && !asked->has_device) {
        PyErr_Format(PyExc_ValueError,
                     "from_dlpack(): 'device' is %R, expected a name such as "
                     "'cpu' or 'cuda:0'",
                     object);
    }
    return asked->has_device ? 0 : -1;
}

static int read_request(PyObject *const *values, PyObject *keywords, request *asked) {
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, k);
        bool is_copy = PyUnicode_CompareWithASCIIString(name, "copy") == 0;
        if (!is_copy && PyUnicode_CompareWithASCIIString(name, "device") != 0) {
            PyErr_Format(PyExc_TypeError, "from_dlpack() got an unexpected keyword argument %R",
                         name);
            return -1;
        }
        if (values[k] == Py_None) continue;
        int truth = is_copy ? PyObject_IsTrue(values[k]) : read_device(values[k], asked);
        if (truth < 0) return -1;
        if (is_copy) asked->copy = truth ? Py_True : Py_False;
    }
    return 0;
}

/* Only its producer can copy a tensor on a device, or move it. */
static dlc_status ask_producer(dlc_ctx *ctx, PyObject *object, dlc_device from,
                               const request *asked, dlc_value *result) {
    dlc_device to = asked->has_device ? asked->device : from;
    if (asked->copy == Py_False &&
        !(to.type == DLC_DEVICE_CPU && dlc_device_is_cpu_readable(from))) {
        return dlc_refuse(ctx, "ValueError", "is on %s, and cannot be on %s with copy=False",
                          dlc_device_name(from).text, dlc_device_name(to).text);
    }
    DLC_TRY(py_dlpack_import_to(ctx, object, to, asked->copy, result));
    dlc_device given = dlc_tensor_object_of(result)->tensor.device;
    if (dlc_device_equal(given, to)) return py_stream_guard(ctx, object, 0, result);
    dlc_value_release(result);
    return dlc_refuse(ctx, "BufferError", "was exported on %s, not on %s",
                      dlc_device_name(given).text, dlc_device_name(to).text);
}

/* Replaces the owned `*value`, if it is not what was asked for. */
static dlc_status adapt(dlc_ctx *ctx, PyObject *object, const request *asked, dlc_value *value) {
    dlc_value view = *value;
    const dlc_tensor_object *tensor = dlc_tensor_object_of(&view);
    dlc_device device = tensor->tensor.device;
    bool moves = asked->has_device && !dlc_device_equal(asked->device, device);
    if (!moves && asked->copy != Py_True) return DLC_OK;
    dlc_status status = DLC_OK;
    if (moves || device.type != DLC_DEVICE_CPU) {
        status = ask_producer(ctx, object, device, asked, value);
    } else if (py_float128_check(tensor, false) < 0) {
        status = py_capture(ctx);
    } else {
        status = dlc_tensor_object_verify(ctx, tensor) || py_tensor_copy(ctx, tensor, value);
    }
    dlc_value_release(&view);
    return status;
}

PyObject *py_from_dlpack(PyObject *module, PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords) {
    (void)module;
    if (count != 1) {
        return PyErr_Format(PyExc_TypeError,
                            "from_dlpack() takes one positional argument (%zd given)", count);
    }
    request asked = {.copy = Py_None};
    if (keywords && read_request(args + 1, keywords, &asked) < 0) return NULL;
    PyObject *object = args[0];
    int traits = py_instance_traits(object, py_classify(Py_TYPE(object)));
    if (traits < 0) return NULL;
    if (!(traits & PY_TENSOR_SOURCES)) {
        return PyErr_Format(PyExc_TypeError,
                            "from_dlpack(): %s has neither __dlpack__, a buffer nor "
                            "__cuda_array_interface__",
                            Py_TYPE(object)->tp_name);
    }
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    dlc_status status = py_tensor_import(ctx, object, traits, &value);
    if (!status && keywords) status = adapt(ctx, object, &asked, &value);
    if (!status) return py_tensor_new(&value);
    dlc_error_prepend(ctx, "from_dlpack(): 'obj' ");
    return py_raise(ctx);
}
