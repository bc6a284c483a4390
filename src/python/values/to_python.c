#include "values/to_python.h"

#include "runtime/value/sequence.h"
#include "support/exception.h"
#include "support/gil.h"
#include "support/names.h"
#include "support/traits.h"
#include "support/tvm_hooks.h"
#include "tensors/dlpack.h"
#include "tensors/long_double.h"
#include "tensors/source_dlpack.h"
#include "tensors/source_numpy.h"
#include "tensors/tensor_dlpack.h"
#include "tensors/tensor_hooks.h"
#include "tensors/tensor_wrapper.h"
#include "tensors/torch_api.h"
#include "values/classify.h"
#include "values/function_wrapper.h"
#include "values/handle_type.h"
#include "values/namespace.h"

/* ---- Tensors -------------------------------------------------------------------------------- */

int py_check_tensor_cls(PyObject *tensor_cls) {
    PyTypeObject *type = (PyTypeObject *)tensor_cls;
    int traits = PyType_Check(tensor_cls) ? py_classify(type) : 0;
    if (traits < 0) return -1;
    const dlc_exchange *table = traits & PY_HAS_EXCHANGE ? py_exchange_of(type) : NULL;
    bool usable = traits & PY_IS_NUMPY   ? type == py_numpy_type
                  : traits & PY_IS_TORCH ? type == py_torch.tensor_type
                                         : table && table->managed_to_object;
    if (usable) return 0;
    PyErr_Format(PyExc_TypeError,
                 "tensor_cls must be numpy.ndarray, torch.Tensor or a class with a DLPack exchange "
                 "table, not %R",
                 tensor_cls);
    return -1;
}

const py_tensor_argument *py_example_or_class(const py_tensor_argument *example,
                                              PyObject *tensor_cls, py_tensor_argument *room) {
    enum {
        DECIDES = PY_IS_TENSOR | PY_IS_NUMPY | PY_IS_TORCH | PY_HAS_EXCHANGE | PY_HAS_NAMESPACE
    };
    if (example && (example->traits & DECIDES)) return example;
    *room = (py_tensor_argument){.object = tensor_cls};
    return room;
}

static PyObject *by_exchange(dlc_ctx *ctx, const dlc_value *value, const dlc_exchange *table) {
    dlc_managed *managed = NULL;
    if (dlc_managed_export(ctx, value, &managed)) return py_raise(ctx);
    void *object = NULL;
    if (table->managed_to_object(managed, &object) == 0 && object) return object;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_BufferError, "the framework refused a tensor");
    return NULL;
}

static PyObject *by_foreign_exchange(dlc_ctx *ctx, const dlc_value *value,
                                     const dlc_exchange *table) {
    const dlc_tensor_object *tensor = dlc_tensor_object_of(value);
    PyObject *object = py_float128_check(tensor, true) < 0 ? NULL : by_exchange(ctx, value, table);
    const dlc_exchange *its_table = object ? py_exchange_of(Py_TYPE(object)) : NULL;
    if (!its_table ||
        py_exchange_check_dtype(ctx, object, its_table, tensor->tensor.dtype) == DLC_OK)
        return object;
    Py_DECREF(object);
    dlc_error_prepend(ctx, "a tensor from C ");
    return py_raise(ctx);
}

/* What torch would mistake, or would end the process over. */
static const char *unfit_for_torch(dlc_ctx *ctx, const dlc_tensor_object *object) {
    enum { METAL = 8, ONE_API = 14 };
    int32_t type = object->tensor.device.type;
    if (type != DLC_DEVICE_CPU && type != DLC_DEVICE_CUDA && type != DLC_DEVICE_ROCM &&
        type != METAL && type != ONE_API) {
        return "is on a device that torch lacks";
    }
    if (dlc_tensor_export_flags(ctx, object) & DLC_TENSOR_READ_ONLY)
        return "is read-only, which torch would ignore";
    for (int32_t i = 0; i < object->tensor.ndim; i++) {
        if (object->tensor.strides[i] < 0) return "has a negative stride";
    }
    return py_torch_dtype_object(object->tensor.dtype) ? NULL : "has a dtype that torch lacks";
}

static PyObject *as_torch(dlc_ctx *ctx, const dlc_value *value) {
    const char *unfit = unfit_for_torch(ctx, dlc_tensor_object_of(value));
    if (unfit)
        return PyErr_Format(PyExc_BufferError, "a tensor cannot become a torch.Tensor: it %s",
                            unfit);
    if (py_torch.exchange) return by_exchange(ctx, value, py_torch.exchange);
    PyObject *capsule = py_capsule_export(ctx, value, false);
    PyObject *tensor = capsule ? PyObject_CallOneArg(py_torch.from_dlpack, capsule) : NULL;
    Py_XDECREF(capsule);
    return tensor;
}

static PyObject *from_tensor(dlc_ctx *ctx, const dlc_value *value, py_target target) {
    const py_tensor_argument *argument = py_tensor_argument_of(dlc_tensor_object_of(value));
    PyTypeObject *type = target.tensor_cls;
    /* A capsule is of no use once it is used. */
    if (argument && !(argument->traits & PY_IS_CAPSULE) &&
        (!type || PyObject_TypeCheck(argument->object, type))) {
        return Py_NewRef(argument->object);
    }
    if (!type && target.example && !target.example->traits)
        type = (PyTypeObject *)target.example->object;
    int traits = type ? py_classify(type) : target.example ? target.example->traits : 0;
    if (traits < 0) return NULL;
    if (traits & PY_IS_TORCH) return as_torch(ctx, value);
    if ((traits & PY_HAS_EXCHANGE) && !(traits & (PY_IS_TENSOR | PY_IS_NUMPY))) {
        const dlc_exchange *table = py_exchange_of(type ? type : Py_TYPE(target.example->object));
        if (table && table->managed_to_object) return by_foreign_exchange(ctx, value, table);
    }
    dlc_value owned;
    if (dlc_value_copy(ctx, value, &owned)) return py_raise(ctx);
    PyObject *tensor = py_tensor_new(&owned);
    if (tensor && (traits & PY_IS_NUMPY)) {
        Py_SETREF(tensor, py_numpy_wrap(tensor));
    } else if (tensor && !type && (traits & PY_HAS_NAMESPACE) && (traits & PY_HAS_DLPACK)) {
        Py_SETREF(tensor, py_namespace_array(target.example, tensor));
    }
    return tensor;
}

/* ---- Everything else ------------------------------------------------------------------------ */

/* `made` maps each object that was met to its Python object, so that shared parts stay shared. */
static PyObject *convert(dlc_ctx *ctx, const dlc_value *value, py_target target,
                         dlc_pointer_map *made);

static PyObject *from_array(dlc_ctx *ctx, const dlc_sequence *array, py_target target,
                            dlc_pointer_map *made) {
    if (array->is_complex)
        return PyComplex_FromDoubles(array->values[0].as.f, array->values[1].as.f);
    PyObject *tuple = PyTuple_New(array->value_count);
    for (int64_t i = 0; tuple && i < array->value_count; i++)
        py_tuple_put(&tuple, i, convert(ctx, &array->values[i], target, made));
    return tuple;
}

static PyObject *from_map(dlc_ctx *ctx, const dlc_sequence *map, py_target target,
                          dlc_pointer_map *made) {
    PyObject *dict = PyDict_New();
    for (int64_t i = 0; dict && i < map->value_count; i += 2) {
        PyObject *key = convert(ctx, &map->values[i], target, made);
        PyObject *item = key ? convert(ctx, &map->values[i + 1], target, made) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) < 0) {
            Py_CLEAR(dict);
        } else if (PyDict_GET_SIZE(dict) <= i / 2) {
            PyErr_Format(PyExc_ValueError, "a map has two keys that Python counts as %R", key);
            Py_CLEAR(dict);
        }
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return dict;
}

/* The decoder's error does not say whose text it was. */
static DLC_COLD PyObject *locate_bad_text(dlc_ctx *ctx) {
    const dlc_signature *signature = ctx ? dlc_context_of(ctx)->signature : NULL;
    if (!signature || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) return NULL;
    PyObject *error = py_exception_take();
    char reason[160];
    (void)snprintf(reason, sizeof reason, "a string from %.100s() is not valid UTF-8",
                   signature->name);
    if (PyErr_GivenExceptionMatches(error, PyExc_UnicodeDecodeError))
        (void)PyUnicodeDecodeError_SetReason(error, reason);
    py_exception_restore(error);
    return NULL;
}

static PyObject *convert_afresh(dlc_ctx *ctx, const dlc_value *value, py_target target,
                                dlc_pointer_map *made) {
    const dlc_string *string = dlc_string_of(value);
    switch (value->tag) {
    case DLC_UINT: return PyLong_FromUnsignedLongLong(value->as.u);
    case DLC_POINTER: return value->as.p ? PyLong_FromVoidPtr(value->as.p) : Py_NewRef(Py_None);
    case DLC_DTYPE: return PyUnicode_FromString(dlc_dtype_name(value->as.dtype).text);
    case DLC_DEVICE: return PyUnicode_FromString(dlc_device_name(value->as.device).text);
    case DLC_STRING: {
        PyObject *text = PyUnicode_DecodeUTF8(string->data, string->size, NULL);
        return text ? text : locate_bad_text(ctx);
    }
    case DLC_BYTES: return PyBytes_FromStringAndSize(string->data, string->size);
    case DLC_FUNCTION: return py_function_of(value->as.p);
    case DLC_TENSOR: return from_tensor(ctx, value, target);
    case DLC_ARRAY: return from_array(ctx, dlc_sequence_of(value), target, made);
    case DLC_MAP: return from_map(ctx, dlc_sequence_of(value), target, made);
    case DLC_OPAQUE: {
        const dlc_opaque *opaque = value->as.p;
        if (opaque->release == py_drop) return Py_NewRef(opaque->object);
        return py_tvm ? py_tvm->from_value(value)
                      : PyErr_Format(PyExc_TypeError, "C gave an unknown opaque value");
    }
    case DLC_HANDLE: return py_handle_of(value->as.p);
    default:
        return PyErr_Format(PyExc_TypeError, "C gave a value with the unknown tag %d", value->tag);
    }
}

static PyObject *convert(dlc_ctx *ctx, const dlc_value *value, py_target target,
                         dlc_pointer_map *made) {
    if (value->tag < DLC_STRING) return py_from_value(ctx, value, target);
    /* Borrowed from the result so far, which outlives the map unless the conversion fails. */
    PyObject *object = dlc_pointer_map_get(made, value->as.p);
    if (object) return Py_NewRef(object);
    object = convert_afresh(ctx, value, target, made);
    if (!object || dlc_pointer_map_set(made, value->as.p, object)) return object;
    Py_DECREF(object);
    return PyErr_NoMemory();
}

PyObject *py_from_object_value(dlc_ctx *ctx, const dlc_value *value, py_target target) {
    if (value->tag == DLC_TENSOR) return from_tensor(ctx, value, target);
    dlc_pointer_map made;
    made.capacity = 0;
    PyObject *object = convert_afresh(ctx, value, target, &made);
    dlc_pointer_map_free(&made);
    return object;
}
