/* _bridge: a second module in the extension's file, set up only on demand. */
#include "support/compat.h"

#include "call/function_type.h"
#include "call/profiler.h"
#include "runtime/base/error.h"
#include "support/exception.h"
#include "tvm_bridge/tvm_connect.h"
#include "tvm_bridge/tvm_direct.h"
#include "tvm_bridge/tvm_handle.h"
#include "tvm_ffi/tvm_library.h"
#include "tvm_ffi/tvm_runtime.h"
#include "tvm_ffi/tvm_symbols.h"
#include "values/function_wrapper.h"
#include "values/symbols.h"

static PyObject *connect_runtime(PyObject *module, PyObject *args) {
    (void)module;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    if (py_tvm_connect(ctx, *path ? path : NULL)) return py_raise(ctx);
    return PyBool_FromLong(dlc_tvm_runtime_get() != NULL);
}

static PyObject *symbols(PyObject *module, PyObject *args) {
    (void)module;
    const char *path = NULL;
    void *object = PyArg_ParseTuple(args, "y", &path) ? py_open_or_raise(path) : NULL;
    PyObject *found = object ? PyDict_New() : NULL;
    dlc_tvm_symbols table = found ? dlc_tvm_symbols_of(object) : (dlc_tvm_symbols){0};
    for (size_t i = 0; found && i < table.count; i++) {
        const Elf64_Sym *symbol = &table.items[i];
        const char *name = table.names + symbol->st_name;
        if (strncmp(name, "__tvm_ffi_", 10) != 0 && strncmp(name, "__TVM", 5) != 0 &&
            strncmp(name, "TVM", 3) != 0 && strcmp(name, "dlcall_library") != 0) {
            continue;
        }
        int type = ELF64_ST_TYPE(symbol->st_info);
        PyObject *key = PyUnicode_DecodeFSDefault(name);
        PyObject *sort = PyUnicode_FromString(symbol->st_shndx == SHN_UNDEF           ? "imported"
                                              : type == STT_OBJECT || type == STT_TLS ? "data"
                                                                                      : "function");
        if (!key || !sort || PyDict_SetItem(found, key, sort) < 0) Py_CLEAR(found);
        Py_XDECREF(key);
        Py_XDECREF(sort);
    }
    return found;
}

static PyObject *load(PyObject *module, PyObject *args) {
    (void)module;
    const char *path = NULL;
    const char *text = NULL;
    Py_ssize_t size = 0;
    PyObject *owner = NULL;
    if (!PyArg_ParseTuple(args, "yy#O", &path, &text, &size, &owner)) return NULL;
    void *object = py_open_or_raise(path);
    if (!object) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_library *library = NULL;
    if (dlc_tvm_library_make(ctx, object, text, (size_t)size, &library)) {
        if (!strcmp(dlc_error_kind(ctx), "LoadError"))
            dlc_error_prepend(ctx, "cannot load %s: ", path);
        return py_raise(ctx);
    }
    PyObject *functions = py_library_functions(library, owner);
    for (size_t i = 0; functions && i < library->export_count; i++) {
        const dlc_signature *signature = library->exports[i].overloads;
        if (signature->is_variadic && !signature->is_cuda && !py_calls_are_profiled())
            ((py_function *)PyList_GET_ITEM(functions, (Py_ssize_t)i))->vectorcall = py_tvm_call;
    }
    return functions;
}

static PyMethodDef methods[] = {
    {"connect", connect_runtime, METH_VARARGS, NULL},
    {"symbols", symbols, METH_VARARGS, NULL},
    {"load", load, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_bridge", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__bridge(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyType_Ready(&py_tvm_handle_type) < 0 || py_module_needs_no_gil(module) < 0))
        Py_CLEAR(module);
    return module;
}
