#include "tensors/source_numpy.h"

#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include "runtime/base/error.h"
#include "runtime/bind/binding.h"
#include "support/exception.h"
#include "support/traits.h"
#include "tensors/long_double.h"
#include "tensors/tensor_wrapper.h"

PyTypeObject *py_numpy_type;
PyArray_Descr *py_numpy_usual_descrs[256];

/* Entries for ml_dtypes are added on the way, each only ever with one value. */
uint32_t py_numpy_dtypes[512] = {
    [NPY_BOOL] = DLC_DTYPE_WORD(DLC_DTYPE_BOOL, 8),
    [NPY_BYTE] = DLC_DTYPE_WORD(DLC_DTYPE_INT, 8),
    [NPY_UBYTE] = DLC_DTYPE_WORD(DLC_DTYPE_UINT, 8),
    [NPY_SHORT] = DLC_DTYPE_WORD(DLC_DTYPE_INT, 16),
    [NPY_USHORT] = DLC_DTYPE_WORD(DLC_DTYPE_UINT, 16),
    [NPY_INT] = DLC_DTYPE_WORD(DLC_DTYPE_INT, 32),
    [NPY_UINT] = DLC_DTYPE_WORD(DLC_DTYPE_UINT, 32),
    [NPY_LONG] = DLC_DTYPE_WORD(DLC_DTYPE_INT, 64),
    [NPY_ULONG] = DLC_DTYPE_WORD(DLC_DTYPE_UINT, 64),
    [NPY_LONGLONG] = DLC_DTYPE_WORD(DLC_DTYPE_INT, 64),
    [NPY_ULONGLONG] = DLC_DTYPE_WORD(DLC_DTYPE_UINT, 64),
    [NPY_HALF] = DLC_DTYPE_WORD(DLC_DTYPE_FLOAT, 16),
    [NPY_FLOAT] = DLC_DTYPE_WORD(DLC_DTYPE_FLOAT, 32),
    [NPY_DOUBLE] = DLC_DTYPE_WORD(DLC_DTYPE_FLOAT, 64),
    [NPY_LONGDOUBLE] = DLC_DTYPE_WORD(DLC_DTYPE_FLOAT, 8 * sizeof(long double)),
    [NPY_CFLOAT] = DLC_DTYPE_WORD(DLC_DTYPE_COMPLEX, 64),
    [NPY_CDOUBLE] = DLC_DTYPE_WORD(DLC_DTYPE_COMPLEX, 128),
};

static const char ml_prefix[] = "ml_dtypes.";

static void note_usual_descr(int number) {
    uint8_t index = dlc_dtype_index(dlc_word_dtype(py_numpy_dtypes[number]));
    if (!index || py_numpy_usual_descrs[index]) return;
    __atomic_store_n(&py_numpy_usual_descrs[index], PyArray_DescrFromType(number),
                     __ATOMIC_RELAXED);
}

/* The commonest come first. The types are written before py_numpy_type is. */
static struct {
    int number;
    PyTypeObject *type;
} scalars[] = {{NPY_DOUBLE, NULL},   {NPY_LONG, NULL},  {NPY_FLOAT, NULL},  {NPY_INT, NULL},
               {NPY_BOOL, NULL},     {NPY_ULONG, NULL}, {NPY_UINT, NULL},   {NPY_UBYTE, NULL},
               {NPY_BYTE, NULL},     {NPY_SHORT, NULL}, {NPY_USHORT, NULL}, {NPY_LONGLONG, NULL},
               {NPY_ULONGLONG, NULL}};

dlc_value py_numpy_scalar(PyObject *object) {
#pragma GCC unroll 16
    for (size_t i = 0; i < DLC_LENGTH(scalars); i++) {
        if (!Py_IS_TYPE(object, scalars[i].type)) continue;
        /* Each has its value where a double's is, and is padded to the same size. */
        _Static_assert(sizeof(PyByteScalarObject) == sizeof(PyDoubleScalarObject), "one layout");
        dlc_payload raw;
        memcpy(&raw, (const char *)object + offsetof(PyDoubleScalarObject, obval), sizeof raw);
        dlc_dtype dtype = dlc_word_dtype(py_numpy_dtypes[scalars[i].number]);
        return dlc_number_value(dtype, dlc_number_widen(dtype, raw));
    }
    return dlc_value_of_(DLC_UNKNOWN, 0);
}

int py_numpy_bind(void) {
    if (__atomic_load_n(&py_numpy_type, __ATOMIC_ACQUIRE)) return 0;
    if (PyArray_ImportNumPyAPI() < 0) return -1;
    for (int number = 0; number <= NPY_HALF; number++) note_usual_descr(number);
    for (size_t i = 0; i < DLC_LENGTH(scalars); i++)
        scalars[i].type = (PyTypeObject *)PyArray_TypeObjectFromType(scalars[i].number);
    __atomic_store_n(&py_numpy_type, &PyArray_Type, __ATOMIC_RELEASE);
    return 0;
}

static bool parse_ml_dtype(const PyArray_Descr *descr, dlc_dtype *dtype) {
    const char *name = descr->typeobj->tp_name;
    return strncmp(name, ml_prefix, sizeof ml_prefix - 1) == 0 &&
           dlc_dtype_parse(name + sizeof ml_prefix - 1, dtype);
}

static uint32_t dtype_of(const PyArray_Descr *descr) {
    uint32_t word = py_numpy_known_dtype(descr);
    dlc_dtype dtype;
    if (word || descr->byteorder == '>' || !parse_ml_dtype(descr, &dtype)) return word;
    /* A padded type needs its flag, which the quick view has no room for. */
    if (dtype.bits >= 8 && (uint32_t)descr->type_num < DLC_LENGTH(py_numpy_dtypes)) {
        __atomic_store_n(&py_numpy_dtypes[descr->type_num], dlc_dtype_word(dtype),
                         __ATOMIC_RELAXED);
        note_usual_descr(descr->type_num);
    }
    return dlc_dtype_word(dtype);
}

static DLC_COLD dlc_status refuse_dtype(dlc_ctx *ctx, PyArray_Descr *descr) {
    PyObject *text = PyObject_Str((PyObject *)descr);
    const char *name = text ? PyUnicode_AsUTF8(text) : NULL;
    dlc_dtype dtype;
    if (!name) {
        py_exception_capture(ctx);
    } else if (descr->byteorder == '>' &&
               (strchr("iufc", descr->kind) || parse_ml_dtype(descr, &dtype))) {
        dlc_error_set(ctx, "TypeError", "has the big-endian dtype %.200s; " PY_SWAP_BYTES, name);
    } else {
        dlc_error_set(ctx, "TypeError", "has dtype %.200s, expected a number type that C has",
                      name);
    }
    Py_XDECREF(text);
    return DLC_ERROR;
}

dlc_status py_numpy_read(dlc_ctx *ctx, PyObject *object, int traits, py_reading *reading) {
    const PyArrayObject_fields *array = (const PyArrayObject_fields *)object;
    if (traits & PY_IS_MASKED) {
        return dlc_refuse(ctx, "TypeError",
                          "is a masked array, whose mask the kernel would ignore; pass .data to "
                          "ignore it, or a copy from .filled() with a value that does no "
                          "harm" DLC_COPY_MAY_BE_WRITTEN);
    }
    uint32_t word = dtype_of(array->descr);
    if (!word) return refuse_dtype(ctx, array->descr);
    dlc_dtype dtype = dlc_word_dtype(word);
    dlc_view view;
    py_numpy_view_with(object, word, &view);
    reading->flags = (view.traits & DLC_TRAIT_WRITABLE ? 0U : DLC_TENSOR_READ_ONLY) |
                     (dtype.bits < 8 ? DLC_TENSOR_PADDED : 0U);
    reading->tensor =
        (dlc_tensor){view.data, view.device, view.ndim, dtype, (int64_t *)view.shape, NULL, 0};
    DLC_TRY(py_reading_set_strides(ctx, reading, view.strides, (int64_t)1 << view.stride_shift));
    return dlc_tensor_check(ctx, &reading->tensor, reading->flags);
}

/* NumPy resizes no array that has a weak reference, even with refcheck=False. */
PyObject *py_numpy_pin(PyObject *object) {
    for (PyObject *base = object; base && PyObject_TypeCheck(base, py_numpy_type);
         base = ((PyArrayObject_fields *)base)->base)
        object = base;
    return PyWeakref_NewRef(object, NULL);
}

bool py_numpy_has_moved(PyObject *object, const dlc_tensor *tensor) {
    const PyArrayObject_fields *array = (const PyArrayObject_fields *)object;
    if (array->data != tensor->data) return true;
    /* Only an array that owns its memory can be resized, and that may shrink it where it is. */
    if (!(array->flags & NPY_ARRAY_OWNDATA)) return false;
    int64_t bytes = PyDataType_ELSIZE(array->descr);
    for (int i = 0; i < array->nd; i++) bytes *= array->dimensions[i];
    return bytes != dlc_tensor_bytes(tensor, DLC_TENSOR_PADDED);
}

uint32_t py_numpy_dtype(PyObject *object) {
    PyArray_Descr *descr = NULL;
    if (py_numpy_bind() < 0 || !PyArray_DescrConverter(object, &descr)) {
        PyErr_Clear();
        return 0;
    }
    uint32_t word = dtype_of(descr);
    Py_DECREF(descr);
    return word;
}

static DLC_COLD PyArray_Descr *import_descr(dlc_dtype dtype) {
    dlc_name name = dlc_dtype_name(dtype);
    PyObject *module = PyImport_ImportModule("ml_dtypes");
    PyObject *scalar = module ? PyObject_GetAttrString(module, name.text) : NULL;
    PyArray_Descr *descr = NULL;
    if (scalar && PyArray_DescrConverter(scalar, &descr)) {
        (void)dtype_of(descr);
    } else {
        PyErr_Format(PyExc_TypeError, "NumPy has no dtype %s%s", name.text,
                     module ? "" : " without the package ml_dtypes");
    }
    Py_XDECREF(scalar);
    Py_XDECREF(module);
    return descr;
}

static PyArray_Descr *descr_of(dlc_dtype dtype) {
    PyArray_Descr *usual = py_numpy_usual_descrs[dlc_dtype_index(dtype)];
    if (DLC_LIKELY(usual)) return (PyArray_Descr *)Py_NewRef(usual);
    return import_descr(dtype);
}

PyObject *py_numpy_descr(dlc_dtype dtype) { return (PyObject *)descr_of(dtype); }

PyObject *py_numpy_empty(const dlc_tensor *like) {
    dlc_dtype dtype = like->dtype;
    if (dtype.bits < 8) {
        return PyErr_Format(PyExc_TypeError, "NumPy cannot hold packed %s",
                            dlc_dtype_name(dtype).text);
    }
    PyArray_Descr *descr = descr_of(dtype);
    if (!descr) return NULL;
    npy_intp strides[DLC_MAX_RANK];
    if (like->strides) py_byte_strides(like, dtype.bits / 8U, strides);
    return PyArray_NewFromDescr(py_numpy_type, descr, like->ndim, (const npy_intp *)like->shape,
                                like->strides ? strides : NULL, NULL, 0, NULL);
}

PyObject *py_numpy_wrap(PyObject *tensor) {
    const dlc_tensor_object *object = ((py_tensor *)tensor)->object;
    const dlc_tensor *source = &object->tensor;
    uint64_t bits = dlc_element_bits(source->dtype, object->flags);
    if (!dlc_device_is_cpu_readable(source->device) || bits % 8) {
        return PyErr_Format(PyExc_BufferError, "NumPy cannot hold a %s%s tensor on %s",
                            bits % 8 ? "packed " : "", dlc_dtype_name(source->dtype).text,
                            dlc_device_name(source->device).text);
    }
    if (py_float128_check(object, false) < 0) return NULL;
    PyArray_Descr *descr = py_numpy_bind() < 0 ? NULL : descr_of(source->dtype);
    if (!descr) return NULL;
    npy_intp strides[DLC_MAX_RANK];
    py_byte_strides(source, bits / 8, strides);
    PyObject *array = PyArray_NewFromDescr(
        py_numpy_type, descr, source->ndim, (const npy_intp *)source->shape, strides,
        source->data ? source->data : DLC_EMPTY_DATA,
        dlc_tensor_export_flags(NULL, object) & DLC_TENSOR_READ_ONLY ? 0 : NPY_ARRAY_WRITEABLE,
        NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(tensor)) < 0)
        Py_CLEAR(array);
    return array;
}
