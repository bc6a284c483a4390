#include "structs/records.h"

#include "tensors/source_numpy.h"

#include <numpy/arrayobject.h>

#include "runtime/base/error.h"
#include "support/exception.h"
#include "support/names.h"
#include "support/traits.h"
#include "values/classify.h"
#include "values/handle_type.h"

/* ---- The dtype ------------------------------------------------------------------------------ */

static PyObject *element_format(const dlc_field *field) {
    if (field->kind == DLC_FIELD_STRUCT) return Py_XNewRef(py_record_dtype(field->type));
    if (field->kind == DLC_FIELD_OPAQUE) return PyUnicode_FromFormat("V%u", field->size);
    if (field->kind != DLC_FIELD_NUMBER) return PyUnicode_FromString("uintp");
    if (field->is_char && field->rank)
        return PyUnicode_FromFormat("S%u", field->shape[field->rank - 1]);
    /* NumPy has no bfloat16 of its own. */
    if (field->dtype.code == DLC_DTYPE_BFLOAT) return PyUnicode_FromString("uint16");
    return PyUnicode_FromString(dlc_dtype_name(field->dtype).text);
}

PyObject *py_field_shape(const dlc_field *field, int rank) {
    PyObject *shape = PyTuple_New(rank);
    for (int axis = 0; shape && axis < rank; axis++)
        py_tuple_put(&shape, axis, PyLong_FromUnsignedLong(field->shape[axis]));
    return shape;
}

static PyObject *format_of(const dlc_field *field) {
    int rank = field->rank - (field->kind == DLC_FIELD_NUMBER && field->is_char && field->rank);
    if (!rank) return element_format(field);
    PyObject *shape = py_field_shape(field, rank);
    return shape ? Py_BuildValue("NN", element_format(field), shape) : NULL;
}

/* Takes over the name and the format. */
static int add_column(PyObject *const lists[3], PyObject *name, PyObject *format, uint32_t offset) {
    PyObject *items[3] = {name, format, PyLong_FromUnsignedLong(offset)};
    int status = 0;
    for (int i = 0; i < 3; i++) {
        if (!status) status = items[i] ? PyList_Append(lists[i], items[i]) : -1;
        Py_XDECREF(items[i]);
    }
    return status;
}

/* NumPy need not copy what lies between fields, so a run of bit-fields is one field of bytes. */
static int add_columns(const dlc_record *record, PyObject *const lists[3]) {
    const dlc_field *end = record->fields + record->field_count;
    int status = 0;
    for (const dlc_field *field = record->fields; !status && field < end; field++) {
        if (field->kind == DLC_FIELD_PADDING || !field->size) continue;
        const dlc_field *first = field;
        if (!first->width) {
            status = add_column(lists, PyUnicode_FromString(first->name), format_of(first),
                                first->offset);
            continue;
        }
        uint32_t stop = first->offset + first->size;
        for (; field + 1 < end && field[1].width && field[1].offset >= first->offset; field++) {
            if (field[1].offset + field[1].size > stop) stop = field[1].offset + field[1].size;
        }
        status = add_column(lists, PyUnicode_FromFormat("bits@%s", first->name),
                            Py_BuildValue("s(I)", "uint8", stop - first->offset), first->offset);
    }
    return status;
}

static PyObject *make_dtype(const dlc_record *record) {
    if (py_numpy_bind() < 0 || PyArray_ImportNumPyAPI() < 0) return NULL;
    PyObject *lists[3] = {PyList_New(0), PyList_New(0), PyList_New(0)};
    PyObject *description = NULL;
    if (lists[0] && lists[1] && lists[2] && add_columns(record, lists) == 0) {
        description = Py_BuildValue("{sO sO sO sI}", "names", lists[0], "formats", lists[1],
                                    "offsets", lists[2], "itemsize", record->size);
    }
    PyArray_Descr *descr = NULL;
    if (description) (void)PyArray_DescrConverter(description, &descr);
    Py_XDECREF(description);
    for (int i = 0; i < 3; i++) Py_XDECREF(lists[i]);
    return (PyObject *)descr;
}

PyObject *py_record_dtype(dlc_handle_type *type) {
    py_struct_class *class = py_struct_class_of(type);
    if (!class) return NULL;
    PyObject *known = __atomic_load_n(&class->dtype, __ATOMIC_ACQUIRE);
    PyObject *made = known ? NULL : make_dtype(type->record);
    if (!made) return known;
    if (__atomic_compare_exchange_n(&class->dtype, &known, made, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return made;
    Py_DECREF(made);
    return known;
}

/* ---- Arrays --------------------------------------------------------------------------------- */

bool py_is_record_array(PyObject *object) {
    int traits = py_classify(Py_TYPE(object));
    if (traits < 0) PyErr_Clear();
    return traits > 0 && (traits & (PY_IS_NUMPY | PY_IS_MASKED)) == PY_IS_NUMPY &&
           PyArray_TYPE((PyArrayObject *)object) == NPY_VOID;
}

int py_records_are_of(PyObject *array, dlc_handle_type *type) {
    PyObject *dtype = py_record_dtype(type);
    PyObject *own = (PyObject *)PyArray_DESCR((PyArrayObject *)array);
    return dtype ? PyObject_RichCompareBool(own, dtype, Py_EQ) : -1;
}

dlc_status py_records_refuse(dlc_ctx *ctx, PyObject *array, const dlc_handle_type *type) {
    PyObject *text = PyObject_Str((PyObject *)PyArray_DESCR((PyArrayObject *)array));
    const char *name = text ? PyUnicode_AsUTF8(text) : NULL;
    if (name) {
        dlc_error_set(ctx, "TypeError",
                      "has dtype %.200s, expected the dtype of the library's %s, whose fields or "
                      "offsets differ",
                      name, type->name);
    } else {
        py_exception_capture(ctx);
    }
    Py_XDECREF(text);
    return DLC_ERROR;
}

/* Takes over `descr`. */
static PyObject *view_of(PyArrayObject *array, PyArray_Descr *descr, int ndim,
                         const npy_intp *shape, const npy_intp *strides) {
    uint32_t flags = (uint32_t)PyArray_FLAGS(array);
    int writable = flags & PY_NUMPY_WARNS_ON_WRITE ? 0 : (int)flags & NPY_ARRAY_WRITEABLE;
    PyObject *view = PyArray_NewFromDescr(py_numpy_type, descr, ndim, shape, strides,
                                          PyArray_DATA(array), writable, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(array)) < 0) Py_CLEAR(view);
    return view;
}

static int copy_layout(PyArrayObject *array, npy_intp *shape, npy_intp *strides) {
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        shape[axis] = PyArray_DIM(array, axis);
        strides[axis] = PyArray_STRIDE(array, axis);
    }
    return PyArray_NDIM(array);
}

PyObject *py_records_as_bytes(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    npy_intp shape[DLC_MAX_RANK + 1];
    npy_intp strides[DLC_MAX_RANK + 1];
    if (PyArray_ImportNumPyAPI() < 0) return NULL;
    int ndim = copy_layout(array, shape, strides);
    shape[ndim] = PyArray_ITEMSIZE(array);
    strides[ndim] = 1;
    return view_of(array, PyArray_DescrFromType(NPY_UBYTE), ndim + 1, shape, strides);
}

PyObject *py_records_from_numbers(PyObject *object, dlc_handle_type *type, bool has_own_axis) {
    PyArrayObject *array = (PyArrayObject *)object;
    npy_intp shape[DLC_MAX_RANK];
    npy_intp strides[DLC_MAX_RANK];
    PyObject *dtype = py_record_dtype(type);
    if (!dtype) return NULL;
    int ndim = copy_layout(array, shape, strides);
    if (!ndim) return Py_NewRef(object);
    strides[ndim - 1] = type->record->size;
    shape[ndim - 1] = shape[ndim - 1] * PyArray_ITEMSIZE(array) / type->record->size;
    return view_of(array, (PyArray_Descr *)Py_NewRef(dtype), ndim - has_own_axis, shape, strides);
}
