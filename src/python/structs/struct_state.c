#include "structs/struct_state.h"

#include "runtime/signature/record_table.h"
#include "runtime/value/struct_handle.h"
#include "structs/records.h"
#include "values/handle_type.h"

/* ---- Pickles -------------------------------------------------------------------------------- */

/* Its bytes must be all there is to it. A library's own struct may stand for more. */
static int check_is_data(dlc_handle *handle) {
    const dlc_record *record = handle->type->record;
    const dlc_handle *holder = dlc_handle_holder(handle);
    const char *why = NULL;
    if (record->has_pointers) {
        why = "it holds pointers";
    } else if (record->contents.has_unknown) {
        why = "it has a member whose bytes may mean nothing elsewhere";
    } else if (!holder || holder->memory != DLC_MEMORY_OWN) {
        why = "its memory is the library's; copy.copy() it first";
    }
    if (why) PyErr_Format(PyExc_TypeError, "cannot pickle this %s: %s", handle->type->name, why);
    return why ? -1 : 0;
}

PyObject *py_struct_reduce(PyObject *self, PyObject *unused) {
    (void)unused;
    if (check_is_data(((py_handle *)self)->handle) < 0) return NULL;
    return Py_BuildValue("O()N", Py_TYPE(self), PyBytes_FromObject(self));
}

PyObject *py_struct_set_state(PyObject *self, PyObject *state) {
    Py_buffer own;
    if (check_is_data(((py_handle *)self)->handle) < 0 ||
        PyObject_GetBuffer(self, &own, PyBUF_WRITABLE) < 0)
        return NULL;
    bool fits = PyBytes_Check(state) && PyBytes_GET_SIZE(state) == own.len;
    if (fits) {
        memcpy(own.buf, PyBytes_AS_STRING(state), (size_t)own.len);
    } else {
        PyErr_Format(PyExc_ValueError, "the state of a %s is %zd bytes",
                     ((py_handle *)self)->handle->type->name, own.len);
    }
    PyBuffer_Release(&own);
    return fits ? Py_NewRef(Py_None) : NULL;
}

/* ---- Members -------------------------------------------------------------------------------- */

static PyObject *describe_field(const dlc_field *field) {
    PyObject *shape = py_field_shape(field, field->rank);
    return Py_BuildValue(
        "{ss ss ss sN sI si sN sN}", "name", field->name, "kind", dlc_field_kinds[field->kind],
        "type", field->type_name, "shape", shape, "offset", field->offset, "width", field->width,
        "char", PyBool_FromLong(field->is_char), "const", PyBool_FromLong(field->is_const));
}

PyObject *py_struct_describe(PyObject *class, void *unused) {
    (void)unused;
    const dlc_handle_type *type = ((py_struct_class *)class)->type;
    const dlc_record *record = type->record;
    PyObject *fields = PyList_New(0);
    for (size_t i = 0; fields && record && i < record->field_count; i++) {
        if (record->fields[i].kind == DLC_FIELD_PADDING) continue;
        PyObject *field = describe_field(&record->fields[i]);
        if (!field || PyList_Append(fields, field) < 0) Py_CLEAR(fields);
        Py_XDECREF(field);
    }
    return Py_BuildValue("{ss sI sN}", "name", type->name, "size", record ? record->size : 0,
                         "fields", fields);
}
