/* The Python face of a handle. Each is an instance of the class of its C type, which derives from
 * dlcall.Handle. structs/struct_class.c gives those classes their fields. */
#ifndef DLC_PY_HANDLE_TYPE_H
#define DLC_PY_HANDLE_TYPE_H

#include "support/compat.h"

#include "runtime/value/handle.h"

typedef struct py_handle {
    PyObject_HEAD
    dlc_handle *handle; /* owned */
    PyObject *weak_references;
    bool is_in_field; /* a pointer field has been given it; atomic */
    bool is_waiting;  /* it is garbage, and its destructor has yet to run */
} py_handle;

/* It lasts as long as the process, like its type, and is no heap type to Python. */
typedef struct py_struct_class {
    PyTypeObject base;
    dlc_handle_type *type;
    PyObject *dtype; /* NumPy's, once it has been asked for; atomic */
} py_struct_class;

extern PyTypeObject py_handle_type;
extern PyTypeObject py_struct_metatype;

/* Fields convert values, and a value may be a handle. So the code that makes a class lies above
 * the conversions, and is filled in here when the module loads. */
extern struct py_struct_code {
    py_struct_class *(*make_class)(dlc_handle_type *type);
} py_struct_code;

DLC_INLINE bool py_is_handle(PyObject *object) {
    return Py_IS_TYPE((PyObject *)Py_TYPE(object), &py_struct_metatype);
}

/* Borrowed; NULL with an exception. */
DLC_INLINE py_struct_class *py_struct_class_of(dlc_handle_type *type) {
    py_struct_class *known = __atomic_load_n(&type->peer, __ATOMIC_ACQUIRE);
    return DLC_LIKELY(known) ? known : py_struct_code.make_class(type);
}

/* Its wrapper, which is made if it has none. */
PyObject *py_handle_of(dlc_handle *handle);
/* The same for an owned value, which it takes over. */
PyObject *py_handle_take(dlc_value *value);
/* The same for a handle that dlc_handle_find gave. */
PyObject *py_handle_take_held(dlc_handle *handle);

/* Keeps it from being freed until dlc_handle_leave. -1 with a ValueError if it has been. */
int py_handle_enter(dlc_handle *handle);
DLC_COLD PyObject *py_handle_refuse_freed(const dlc_handle *handle);

/* Tells the collector of a handle that has come to hold Python objects. */
void py_handle_track(dlc_handle *handle);

#endif
