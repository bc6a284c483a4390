#include "values/symbols.h"

#include "runtime/base/error.h"
#include "runtime/call/api.h"
#include "runtime/os/shared_object.h"
#include "runtime/value/struct_handle.h"
#include "support/exception.h"
#include "values/to_python.h"

static const char capsule_name[] = "dlcall shared object";

void *py_open_or_raise(const char *path) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    void *object = NULL;
    if (dlc_shared_object_open(ctx, path, &object) == DLC_OK) return object;
    dlc_error_prepend(ctx, "cannot load %s: ", path);
    return py_raise(ctx);
}

PyObject *py_open_shared_object(PyObject *module, PyObject *args) {
    (void)module;
    const char *path = NULL;
    void *object = PyArg_ParseTuple(args, "y", &path) ? py_open_or_raise(path) : NULL;
    if (!object) return NULL;
    const char *found = strchr(path, '/') ? path : dlc_shared_object_path(object);
    return Py_BuildValue("Ny", PyCapsule_New(object, capsule_name, NULL), found);
}

PyObject *py_path_if_loaded(PyObject *module, PyObject *args) {
    (void)module;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "y", &name)) return NULL;
    void *object = dlc_shared_object_if_loaded(name);
    return object ? PyBytes_FromString(dlc_shared_object_path(object)) : Py_NewRef(Py_None);
}

static void *parse_symbol(PyObject *args, const char **symbol) {
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(args, "Oy", &capsule, symbol)) return NULL;
    return PyCapsule_GetPointer(capsule, capsule_name);
}

PyObject *py_find_symbol(PyObject *module, PyObject *args) {
    (void)module;
    const char *symbol = NULL;
    void *object = parse_symbol(args, &symbol);
    if (!object) return NULL;
    if (!dlc_shared_object_has(object, symbol)) Py_RETURN_NONE;
    return PyBool_FromLong(dlc_shared_object_own_data(object, symbol) != NULL);
}

PyObject *py_symbol_size(PyObject *module, PyObject *args) {
    (void)module;
    const char *symbol = NULL;
    void *object = parse_symbol(args, &symbol);
    return object ? PyLong_FromSize_t(dlc_shared_object_size(object, symbol)) : NULL;
}

PyObject *py_variable(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *runtime = NULL;
    const char *symbol = NULL;
    const char *name = NULL;
    int is_const = 0;
    if (!PyArg_ParseTuple(args, "Oysp", &runtime, &symbol, &name, &is_const)) return NULL;
    const dlc_library *library = PyCapsule_GetPointer(runtime, PY_RUNTIME_ATTRIBUTE);
    if (!library) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_handle_type *type = dlc_library_handle_type(library, name);
    void *address = library->object ? dlc_shared_object_variable(library->object, symbol) : NULL;
    dlc_value view = {0};
    if (type && address
            ? dlc_handle_view(ctx, type, address, (dlc_view_of){.is_const = is_const}, &view)
            : dlc_refuse(ctx, "LoadError", "the library has no variable '%s'", symbol)) {
        return py_raise(ctx);
    }
    PyObject *wrapper = py_from_value(NULL, &view, (py_target){NULL, NULL});
    dlc_value_release(&view);
    return wrapper;
}
