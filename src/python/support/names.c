#include "support/names.h"

struct py_names py_names;

int py_names_init(void) {
#define PY_NAME_ENTRY(field, text) {&py_names.field, text},
    const struct {
        PyObject **field;
        const char *text;
    } entries[] = {PY_NAMES(PY_NAME_ENTRY)};
    for (size_t i = 0; i < DLC_LENGTH(entries); i++) {
        *entries[i].field = PyUnicode_InternFromString(entries[i].text);
        if (!*entries[i].field) return -1;
    }
    return 0;
}

PyObject *py_module_call(const char *module, const char *function, PyObject *argument) {
    PyObject *imported = PyImport_ImportModule(module);
    if (!imported) return NULL;
    PyObject *result = PyObject_CallMethod(imported, function, "(O)", argument);
    Py_DECREF(imported);
    return result;
}

PyObject *py_sizes_tuple(const int64_t *sizes, int32_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++)
        py_tuple_put(&tuple, i, PyLong_FromLongLong(sizes[i]));
    return tuple;
}

int32_t py_sizes_read(PyObject *sequence, int64_t *sizes) {
    PyObject *tuple = PyTuple_Check(sequence) ? Py_NewRef(sequence) : PySequence_Tuple(sequence);
    if (!tuple) return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    if (count > DLC_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "rank %zd is above the limit of %d", count, DLC_MAX_RANK);
        count = -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (py_take_int(Py_NewRef(PyTuple_GET_ITEM(tuple, i)), &sizes[i]) < 0) count = -1;
    }
    Py_DECREF(tuple);
    return (int32_t)count;
}

int py_take_truth(PyObject *result) {
    int truth = result ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return truth;
}

int py_take_int(PyObject *result, int64_t *value) {
    *value = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return *value == -1 && PyErr_Occurred() ? -1 : 0;
}
