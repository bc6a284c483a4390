#include "values/from_python.h"

#include <math.h>

#include "runtime/os/stack.h"
#include "runtime/value/complex.h"
#include "runtime/value/error_location.h"
#include "runtime/value/sequence.h"
#include "support/exception.h"
#include "support/gil.h"
#include "support/names.h"
#include "support/traits.h"
#include "support/tvm_hooks.h"
#include "tensors/dlpack.h"
#include "tensors/foreign_autograd.h"
#include "tensors/source_numpy.h"
#include "tensors/tensor_import.h"
#include "tensors/torch_api.h"
#include "values/classify.h"
#include "values/function_pointer.h"
#include "values/function_wrapper.h"
#include "values/handle_type.h"

#define CTX (&frame->context.base)

/* ---- Single objects ------------------------------------------------------------------------- */

/* An object that is met again gives the same value: it then equals itself as a key, and a copy of
 * the arguments shares it. The odd key leaves the even one to its meaning as a compound. */
static bool recall(const py_frame *frame, PyObject *object, int32_t tag, dlc_value *value) {
    const dlc_object *known = frame->converted.capacity
                                  ? dlc_pointer_map_get(&frame->converted, (char *)object + 1)
                                  : NULL;
    if (known) *value = dlc_object_value(known);
    return known && known->tag == tag;
}

static dlc_status memorise(py_frame *frame, PyObject *object, const dlc_value *value) {
    bool stored = dlc_pointer_map_set(&frame->converted, (char *)object + 1, value->as.p);
    return stored ? DLC_OK : dlc_no_memory(CTX);
}

static dlc_status from_int(py_frame *frame, PyObject *object, dlc_kind kind, dlc_value *value) {
    int overflow = 0;
    *value = dlc_int(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (!overflow) return DLC_OK;
    *value = dlc_uint(PyLong_AsUnsignedLongLong(object));
    if (!PyErr_Occurred()) return DLC_OK;
    PyErr_Clear();
    if (kind == DLC_KIND_VALUE) {
        return dlc_refuse(CTX, "OverflowError", "is an integer that does not fit 64 bits");
    }
    *value = dlc_float(PyLong_AsDouble(object));
    if (PyErr_Occurred()) *value = dlc_float(INFINITY);
    PyErr_Clear();
    value->tag = DLC_HUGE;
    return DLC_OK;
}

static dlc_status from_text(py_frame *frame, PyObject *object, dlc_value *value) {
    bool is_bytes = PyBytes_Check(object);
    Py_ssize_t size = is_bytes ? PyBytes_GET_SIZE(object) : 0;
    const char *data =
        is_bytes ? PyBytes_AS_STRING(object) : PyUnicode_AsUTF8AndSize(object, &size);
    if (!data) return py_refuse_because(CTX, "ValueError", "cannot be encoded as UTF-8");
    enum { SHORT = 256 };
    int32_t tag = is_bytes ? DLC_BYTES : DLC_STRING;
    if (size > SHORT && recall(frame, object, tag, value)) return DLC_OK;
    dlc_string *string = py_frame_take(frame, sizeof *string);
    if (!string) return DLC_ERROR;
    *string = (dlc_string){dlc_lent_header(tag), data, size};
    *value = dlc_object_value(&string->header);
    return size > SHORT ? memorise(frame, object, value) : DLC_OK;
}

static dlc_status from_path(py_frame *frame, PyObject *object, dlc_value *value) {
    PyObject *path = PyOS_FSPath(object);
    if (path && PyUnicode_Check(path)) Py_SETREF(path, PyUnicode_EncodeFSDefault(path));
    DLC_TRY(py_frame_hold_object(frame, path));
    return from_text(frame, path, value);
}

/* Takes over the owned `*value`. */
static dlc_status hold(py_frame *frame, PyObject *object, const dlc_value *value) {
    DLC_TRY(py_frame_hold(frame, value->as.object, dlc_object_release));
    return memorise(frame, object, value);
}

static dlc_status as_opaque(py_frame *frame, PyObject *object, dlc_value *value) {
    if (recall(frame, object, DLC_OPAQUE, value)) return DLC_OK;
    DLC_TRY(dlc_opaque_make(CTX, Py_NewRef(object), py_drop, Py_TYPE(object)->tp_name, value));
    return hold(frame, object, value);
}

static dlc_status from_callable(py_frame *frame, PyObject *object, dlc_value *value) {
    frame->passes_function = true;
    if (Py_IS_TYPE(object, &py_function_type)) {
        *value = dlc_function_value(((py_function *)object)->function);
        return DLC_OK;
    }
    if (recall(frame, object, DLC_FUNCTION, value)) return DLC_OK;
    DLC_TRY(py_callback_new(CTX, object, NULL, value));
    return hold(frame, object, value);
}

static dlc_status from_address(py_frame *frame, PyObject *object, dlc_value *value) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0) return py_capture(CTX);
    *value = dlc_pointer(NULL);
    bool fits = view.len == sizeof(void *);
    if (fits) memcpy((void *)&value->as.p, view.buf, sizeof(void *));
    PyBuffer_Release(&view);
    return fits ? DLC_OK : as_opaque(frame, object, value);
}

/* Each parameter gets one of its own, since their C types may differ. */
static dlc_status as_function_pointer(py_frame *frame, PyObject *object, int traits,
                                      dlc_value *value) {
    frame->passes_function = true;
    if (traits & PY_IS_ADDRESS) return from_address(frame, object, value);
    py_function_pointer *pointer = NULL;
    DLC_TRY(py_function_pointer_new(CTX, object, &pointer));
    if (!pointer) return as_opaque(frame, object, value);
    DLC_TRY(dlc_opaque_make(CTX, pointer, py_drop, "a callable", value));
    return py_frame_hold(frame, value->as.object, dlc_object_release);
}

/* A one-element tensor has __index__ and __float__ too, but reading it would drop its gradient or
 * wait for its device. Only a NumPy array of rank 0 counts as a scalar. */
static bool is_scalar(PyObject *object, int traits) {
    if (traits & PY_IS_NUMPY)
        return !(traits & PY_IS_MASKED) && ((PyArrayObject_fields *)object)->nd == 0;
    return !(traits & (PY_IS_TORCH | PY_HAS_DLPACK));
}

static dlc_status from_number(py_frame *frame, PyObject *object, int traits, dlc_kind kind,
                              dlc_value *value) {
    if ((traits & (PY_IS_TORCH | PY_IS_JAX)) && kind == DLC_KIND_NUMBER) {
        /* The parameter's own check refuses it, and ends its message with this name. */
        const char *name = traits & PY_IS_JAX ? "Array; pass .item()" : "Tensor; pass .item()";
        DLC_TRY(dlc_opaque_make(CTX, Py_NewRef(object), py_drop, name, value));
        return py_frame_hold(frame, value->as.object, dlc_object_release);
    }
    if (!is_scalar(object, traits)) return as_opaque(frame, object, value);
    bool is_index = PyIndex_Check(object);
    bool is_real = false;
    if (traits & (PY_IS_NUMPY_SCALAR | PY_IS_NUMPY)) {
        PyObject *descr = PyObject_GetAttr(object, py_names.dtype);
        DLC_TRY(py_frame_hold_object(frame, descr));
        dlc_dtype dtype = dlc_word_dtype(py_numpy_dtype(descr));
        if (!dtype.bits || dtype.code == DLC_DTYPE_COMPLEX) return as_opaque(frame, object, value);
        if (dtype.code == DLC_DTYPE_BOOL) {
            *value = dlc_bool(PyObject_IsTrue(object) > 0);
            return DLC_OK;
        }
        is_index = dtype.code <= DLC_DTYPE_UINT;
        is_real = !is_index;
    }
    if (!is_index && !is_real) return as_opaque(frame, object, value);
    PyObject *number = is_real                 ? PyNumber_Float(object)
                       : PyIndex_Check(object) ? PyNumber_Index(object)
                                               : PyNumber_Long(object);
    DLC_TRY(py_frame_hold_object(frame, number));
    if (is_index) return from_int(frame, number, kind, value);
    *value = dlc_float(PyFloat_AS_DOUBLE(number));
    /* A long double can be finite where a double cannot. */
    if (isinf(value->as.f) && PyObject_RichCompareBool(object, number, Py_NE) != 0) {
        PyErr_Clear();
        return dlc_refuse(CTX, "OverflowError", "is too large for float64");
    }
    return DLC_OK;
}

static dlc_status from_complex(py_frame *frame, PyObject *object, int traits, dlc_value *value) {
    bool is_number = PyComplex_Check(object) || PyFloat_Check(object) || PyIndex_Check(object);
    if (traits & (PY_IS_NUMPY_SCALAR | PY_IS_NUMPY)) {
        PyObject *descr = PyObject_GetAttr(object, py_names.dtype);
        DLC_TRY(py_frame_hold_object(frame, descr));
        is_number = py_numpy_dtype(descr) != 0;
    }
    if (!is_number || !is_scalar(object, traits)) return as_opaque(frame, object, value);
    Py_complex number = PyComplex_AsCComplex(object);
    if (PyErr_Occurred()) return py_refuse_because(CTX, "OverflowError", "is no complex128");
    void *memory = py_frame_take(frame, dlc_sequence_size(DLC_ARRAY, 2));
    if (!memory) return DLC_ERROR;
    *value = dlc_complex_fill(dlc_sequence_start(memory, dlc_lent_header(DLC_ARRAY)), number.real,
                              number.imag);
    return DLC_OK;
}

/* Zero for what is no dtype, or one that DLPack lacks. */
static uint32_t dtype_of(PyObject *object, int traits) {
    if (traits & PY_IS_TORCH_DTYPE) return py_torch_dtype(object);
    if (PyType_Check(object)) {
        /* np.float32 is a class. So is np.floating, which is no dtype. */
        PyTypeObject *class = (PyTypeObject *)object;
        int its_traits = class->tp_new ? py_classify(class) : 0;
        PyErr_Clear();
        if (its_traits > 0 && (its_traits & PY_IS_NUMPY_SCALAR)) return py_numpy_dtype(object);
    }
    return traits & PY_IS_NUMPY_DTYPE ? py_numpy_dtype(object) : 0;
}

/* NumPy's short names, such as "f4" and "<i8": a letter and a size in bytes. */
static bool parse_short_name(const char *name, dlc_dtype *dtype) {
    static const char *const names[][2] = {
        {"?", "bool"},     {"b1", "bool"},      {"i1", "int8"},       {"i2", "int16"},
        {"i4", "int32"},   {"i8", "int64"},     {"u1", "uint8"},      {"u2", "uint16"},
        {"u4", "uint32"},  {"u8", "uint64"},    {"f2", "float16"},    {"f4", "float32"},
        {"f8", "float64"}, {"c8", "complex64"}, {"c16", "complex128"}};
    if (*name == '<' || *name == '=' || *name == '|') name++;
    for (size_t i = 0; i < DLC_LENGTH(names); i++) {
        if (strcmp(name, names[i][0]) == 0) return dlc_dtype_parse(names[i][1], dtype);
    }
    return false;
}

dlc_status py_to_dtype(dlc_ctx *ctx, PyObject *object, dlc_dtype *dtype) {
    int traits = py_classify(Py_TYPE(object));
    Py_ssize_t size = 0;
    const char *name =
        traits >= 0 && PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &size) : NULL;
    if (PyErr_Occurred()) return py_capture(ctx);
    if (name && strlen(name) != (size_t)size)
        return dlc_refuse(ctx, "TypeError", "holds a NUL, expected a name such as 'float32'");
    if (name) {
        if (dlc_dtype_parse(name, dtype) || parse_short_name(name, dtype)) return DLC_OK;
        return dlc_refuse(ctx, "TypeError", "is '%.80s', expected a name such as 'float32'", name);
    }
    *dtype = dlc_word_dtype(dtype_of(object, traits));
    if (dtype->bits) return DLC_OK;
    return dlc_refuse(ctx, "TypeError",
                      "must be a name such as 'float32', or a number dtype of NumPy or torch");
}

static dlc_status from_torch_device(py_frame *frame, PyObject *object, dlc_value *value) {
    PyObject *text = PyObject_Str(object);
    DLC_TRY(py_frame_hold_object(frame, text));
    const char *name = PyUnicode_AsUTF8(text);
    if (!name) return py_capture(CTX);
    if (strcmp(name, "cuda") == 0) {
        return dlc_refuse(CTX, "ValueError", "is the device 'cuda' without an index; say which");
    }
    dlc_device device;
    if (!dlc_device_parse(name, &device)) return as_opaque(frame, object, value);
    *value = dlc_device_value(device);
    return DLC_OK;
}

/* For a parameter that takes any value. */
static dlc_status from_anything(py_frame *frame, PyObject *object, int traits, dlc_value *value) {
    if (traits & PY_IS_ADDRESS) return from_address(frame, object, value);
    if (traits & PY_IS_NUMPY_SCALAR)
        return from_number(frame, object, traits, DLC_KIND_VALUE, value);
    /* Any other capsule is somebody's handle. */
    if ((traits & PY_IS_CAPSULE) && !py_capsule_is_dlpack(object))
        return as_opaque(frame, object, value);
    if (traits & PY_TENSOR_SOURCES) return py_tensor_lend(frame, object, traits, value);
    if (traits & PY_IS_TORCH_DEVICE) return from_torch_device(frame, object, value);
    uint32_t dtype = dtype_of(object, traits);
    if (dtype) {
        *value = dlc_dtype_value(dlc_word_dtype(dtype));
        return DLC_OK;
    }
    return PyCallable_Check(object) ? from_callable(frame, object, value)
                                    : as_opaque(frame, object, value);
}

/* For a `void *`. */
static bool is_memory(PyObject *object, int traits) {
    if ((traits & (PY_IS_ADDRESS | PY_IS_NUMPY_SCALAR)) || py_is_handle(object)) return false;
    if (traits & PY_TENSOR_SOURCES & ~PY_HAS_BUFFER) return true;
    return (traits & PY_HAS_BUFFER) && !PyIndex_Check(object);
}

static dlc_status from_memory(py_frame *frame, PyObject *object, int traits, dlc_value *value) {
    const PyArrayObject_fields *array = (PyArrayObject_fields *)object;
    if ((traits & PY_IS_NUMPY) && py_numpy_may_be_address(array)) {
        return dlc_refuse(CTX, "TypeError",
                          "is a 64-bit integer array of rank 0, which could be an address or the "
                          "memory itself; pass int() of it, or .reshape(1)");
    }
    return py_tensor_lend(frame, object, traits, value);
}

static dlc_status from_single(py_frame *frame, PyObject *object, int traits, dlc_kind kind,
                              dlc_value *value) {
    if (kind == DLC_KIND_ARRAY || kind == DLC_KIND_TENSOR) {
        traits = py_instance_traits(object, traits);
        if (traits & PY_TENSOR_SOURCES) return py_tensor_lend(frame, object, traits, value);
    }
    if (kind == DLC_KIND_COMPLEX) return from_complex(frame, object, traits, value);
    if (PyLong_Check(object)) return from_int(frame, object, kind, value);
    if (kind == DLC_KIND_ADDRESS && is_memory(object, traits))
        return from_memory(frame, object, traits, value);
    if (PyFloat_Check(object)) {
        *value = dlc_float(PyFloat_AS_DOUBLE(object));
        return DLC_OK;
    }
    if (PyUnicode_Check(object) || PyBytes_Check(object)) return from_text(frame, object, value);
    if (py_is_handle(object)) {
        *value = dlc_object_value(&((py_handle *)object)->handle->header);
        return DLC_OK;
    }
    if (kind == DLC_KIND_VALUE) return from_anything(frame, object, traits, value);
    if (kind == DLC_KIND_ADDRESS && (traits & PY_IS_ADDRESS))
        return from_address(frame, object, value);
    if (kind == DLC_KIND_NUMBER || kind == DLC_KIND_ADDRESS) {
        return from_number(frame, object, traits, kind, value);
    }
    if (kind == DLC_KIND_STRING && (traits & PY_IS_PATH)) return from_path(frame, object, value);
    if (kind == DLC_KIND_CALLBACK) return as_function_pointer(frame, object, traits, value);
    if (kind == DLC_KIND_FUNCTION && PyCallable_Check(object))
        return from_callable(frame, object, value);
    return as_opaque(frame, object, value);
}

/* ---- Objects that lead to others ------------------------------------------------------------ */

static dlc_sequence *start_sequence(py_frame *frame, int32_t tag, Py_ssize_t items) {
    if (items > DLC_MAX_ITEMS) {
        dlc_refuse_items(CTX);
        return NULL;
    }
    void *memory = py_frame_take(frame, dlc_sequence_size(tag, tag == DLC_MAP ? 2 * items : items));
    return memory ? dlc_sequence_start(memory, dlc_lent_header(tag)) : NULL;
}

DLC_INLINE dlc_status add_item(py_frame *frame, dlc_sequence *sequence, PyObject *item,
                               const py_path *path) {
    int64_t index = sequence->value_count;
    if (DLC_LIKELY(!py_to_value(frame, item, DLC_KIND_VALUE, path, &sequence->values[index]))) {
        dlc_sequence_advance(sequence);
        return DLC_OK;
    }
    dlc_locate_at_item(CTX, sequence->header.tag, sequence->values, index);
    return DLC_ERROR;
}

/* Adds the first of the items that are `left`, and those of its type that follow. Lists of tensors
 * run to hundreds, as an optimiser's do. */
static DLC_NOINLINE dlc_status add_tensors(py_frame *frame, dlc_sequence *array,
                                           PyObject *const *items, Py_ssize_t left, int traits) {
    Py_ssize_t count = 1;
    while (count < left && Py_TYPE(items[count]) == Py_TYPE(*items)) count++;
    DLC_TRY(
        py_tensors_list(frame, items, (size_t)count, traits, &array->values[array->value_count]));
    array->value_count += count;
    array->holds_tensors = true;
    return DLC_OK;
}

static dlc_status from_tuple(py_frame *frame, PyObject *tuple, const py_path *path,
                             dlc_value *value) {
    dlc_sequence *array = start_sequence(frame, DLC_ARRAY, PyTuple_GET_SIZE(tuple));
    if (!array) return DLC_ERROR;
    while (array->value_count < PyTuple_GET_SIZE(tuple)) {
        PyObject *const *items = &PyTuple_GET_ITEM(tuple, array->value_count);
        int traits = PyLong_CheckExact(*items) ? 0 : py_recall_traits(Py_TYPE(*items), 0);
        if ((traits & PY_READ_IN_PLACE) && !(traits & PY_STANDS_FOR_ANOTHER)) {
            DLC_TRY(add_tensors(frame, array, items, PyTuple_GET_SIZE(tuple) - array->value_count,
                                traits));
        } else {
            DLC_TRY(add_item(frame, array, *items, path));
        }
    }
    *value = dlc_object_value(&array->header);
    return dlc_sequence_seal(CTX, array);
}

/* Nobody else can reach `dict`. */
static dlc_status from_dict(py_frame *frame, PyObject *dict, const py_path *path,
                            dlc_value *value) {
    dlc_sequence *map = start_sequence(frame, DLC_MAP, PyDict_GET_SIZE(dict));
    if (!map) return DLC_ERROR;
    PyObject *key = NULL;
    PyObject *item = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &item);) {
        DLC_TRY(add_item(frame, map, key, path));
        DLC_TRY(add_item(frame, map, item, path));
    }
    *value = dlc_object_value(&map->header);
    return dlc_sequence_seal(CTX, map);
}

/* Whether a dataclass field is real, as opposed to a ClassVar or an InitVar. */
static int is_stored(PyObject *field) {
    PyObject *sort = PyObject_GetAttr(field, py_names.field_type);
    PyObject *name = sort ? PyObject_GetAttr(sort, py_names.name) : NULL;
    int stored =
        name ? PyUnicode_Check(name) && !PyUnicode_CompareWithASCIIString(name, "_FIELD") : -1;
    Py_XDECREF(name);
    Py_XDECREF(sort);
    return stored;
}

static PyObject *dataclass_fields(PyObject *object) {
    PyObject *declared = PyObject_GetAttr(object, py_names.dataclass_fields);
    PyObject *fields = declared ? PyObject_CallOneArg((PyObject *)&PyDict_Type, declared) : NULL;
    PyObject *values = fields ? PyDict_New() : NULL;
    PyObject *name = NULL;
    PyObject *field = NULL;
    for (Py_ssize_t position = 0; values && PyDict_Next(fields, &position, &name, &field);) {
        int stored = is_stored(field);
        if (!stored) continue;
        PyObject *value = stored > 0 ? PyObject_GetAttr(object, name) : NULL;
        if (!value || PyDict_SetItem(values, name, value) < 0) Py_CLEAR(values);
        Py_XDECREF(value);
    }
    Py_XDECREF(fields);
    Py_XDECREF(declared);
    return values;
}

/* A plain function is taken from the class, as Python takes its own special methods. */
DLC_INLINE PyObject *call_method(PyObject *object, PyObject *name) {
    /* Without the GIL, another thread could free what the look-up only lends. */
    PyObject *method = PY_FREE_THREADED ? NULL : _PyType_Lookup(Py_TYPE(object), name);
    if (!method || !PyFunction_Check(method)) return PyObject_CallMethodNoArgs(object, name);
    Py_INCREF(method);
    PyObject *result = PyVectorcall_Function(method)(method, &object, 1, NULL);
    Py_DECREF(method);
    return result;
}

/* A tensor of torch or a tracer of JAX speaks for itself. Any other tensor is cut off from the
 * autograd of the object that it stands for. */
static DLC_COLD dlc_status check_stand_in(py_frame *frame, PyObject *object, PyObject *other) {
    int traits = py_classify(Py_TYPE(other));
    if (traits < 0) return py_capture(CTX);
    if (!(traits & PY_TENSOR_SOURCES) || (traits & (PY_IS_TORCH | PY_IS_JAX_TRACER))) return DLC_OK;
    return py_foreign_autograd_check(CTX, object) ? dlc_locate(CTX, " ") : DLC_OK;
}

static dlc_status expand(py_frame *frame, PyObject *object, int traits, dlc_kind kind,
                         const py_path *path, dlc_value *value) {
    if ((traits & PY_TVM_SORT) && !(traits & (PY_HAS_VALUE | PY_IS_ENUM)))
        return py_tvm->to_value(frame, object, traits, kind, path, value);
    if (traits & PY_STANDS_FOR_ANOTHER) {
        PyObject *other = traits & PY_HAS_VALUE ? call_method(object, py_names.dlcall_value)
                          : traits & PY_HAS_TVM_VALUE
                              ? call_method(object, py_names.tvm_value)
                              : PyObject_GetAttr(object, py_names.enum_value);
        int64_t small = 0;
        if (other && PyLong_CheckExact(other) && py_int_is_small(other, &small)) {
            *value = dlc_int(small);
            Py_DECREF(other);
            return DLC_OK;
        }
        DLC_TRY(py_frame_hold_object(frame, other));
        if (DLC_UNLIKELY(traits & PY_MAY_WANT_GRADIENT))
            DLC_TRY(check_stand_in(frame, object, other));
        return py_to_value(frame, other, kind, path, value);
    }
    if (PyTuple_Check(object)) return from_tuple(frame, object, path, value);
    /* A snapshot keeps the items alive, whatever a callback does to the original. */
    PyObject *snapshot = PyList_Check(object)   ? PyList_AsTuple(object)
                         : PyDict_Check(object) ? PyDict_Copy(object)
                                                : dataclass_fields(object);
    DLC_TRY(py_frame_hold_object(frame, snapshot));
    return (PyTuple_Check(snapshot) ? from_tuple : from_dict)(frame, snapshot, path, value);
}

static dlc_status from_compound(py_frame *frame, PyObject *object, int traits, dlc_kind kind,
                                const py_path *parent, dlc_value *value) {
    /* Remembering what was converted keeps shared parts linear. A few need no such care. */
    enum { UNREMEMBERED = 16 };
    const py_path path = {parent, object, parent ? parent->depth + 1 : 1};
    bool remember = kind == DLC_KIND_VALUE && frame->compounds == UNREMEMBERED;
    frame->compounds += frame->compounds < UNREMEMBERED;
    dlc_value *known = remember ? dlc_pointer_map_get(&frame->converted, object) : NULL;
    if (known) {
        *value = *known;
        return DLC_OK;
    }
    for (; parent; parent = parent->parent) {
        if (parent->object == object) {
            return dlc_refuse(CTX, "RecursionError", " holds a %s that leads back to itself",
                              Py_TYPE(object)->tp_name);
        }
    }
    if (path.depth > DLC_MAX_NESTING) return dlc_refuse_nesting(CTX);
    /* Code that runs on the way may start another conversion, whose depth starts afresh. */
    bool may_run_code = !PyList_CheckExact(object) && !PyTuple_CheckExact(object);
    if ((may_run_code || path.depth % 16 == 0) && dlc_stack_is_low())
        return dlc_refuse(CTX, "RecursionError", " is nested too deeply for the C stack");
    DLC_TRY(expand(frame, object, traits, kind, &path, value));
    if (!remember) return DLC_OK;
    known = py_frame_take(frame, sizeof *known);
    if (!known || !dlc_pointer_map_set(&frame->converted, object, known)) return dlc_no_memory(CTX);
    *known = *value;
    return DLC_OK;
}

dlc_status py_to_value_slowly(py_frame *frame, PyObject *object, dlc_kind kind, const py_path *path,
                              dlc_value *value) {
    if (object == Py_None || PyBool_Check(object)) {
        *value = object == Py_None ? dlc_none() : dlc_bool(object == Py_True);
        return DLC_OK;
    }
    int traits = py_classify(Py_TYPE(object));
    if (DLC_UNLIKELY(traits < 0)) return py_capture(CTX);
    if ((traits & PY_TVM_SORT) && !py_tvm->claims(CTX, traits, kind)) traits &= ~PY_TVM_SORT;
    bool is_container =
        PyType_FastSubclass(Py_TYPE(object), Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS |
                                                 Py_TPFLAGS_DICT_SUBCLASS) ||
        (traits & (PY_IS_DATACLASS | PY_TENSOR_SOURCES)) == PY_IS_DATACLASS;
    if ((traits & PY_STANDS_FOR_ANOTHER) || (is_container && kind == DLC_KIND_VALUE)) {
        return from_compound(frame, object, traits, kind, path, value);
    }
    bool takes_tensor = kind == DLC_KIND_VALUE || kind == DLC_KIND_ARRAY || kind == DLC_KIND_TENSOR;
    dlc_status status = takes_tensor && (traits & PY_READ_IN_PLACE)
                            ? py_tensor_lend(frame, object, traits, value)
                            : from_single(frame, object, traits, kind, value);
    if (status) dlc_error_prepend(CTX, " ");
    return status;
}

dlc_status py_to_owned_value(dlc_ctx *ctx, PyObject *object, dlc_kind kind, const char *noun,
                             dlc_value *result) {
    py_frame frame;
    dlc_ctx *own = py_frame_open(&frame, ctx->api);
    dlc_value lent;
    dlc_status status = py_to_value(&frame, object, kind, NULL, &lent);
    if (status) {
        status = dlc_locate(own, "%s", noun);
    } else if (frame.tensors && py_frame_read_tensors(&frame)) {
        status = dlc_locate(own, "%s: ", noun);
    } else {
        status = dlc_value_copy(own, &lent, result);
    }
    (void)dlc_error_move(ctx, own);
    (void)py_frame_end(&frame, NULL);
    return status;
}
