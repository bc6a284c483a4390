/* dlcall._core. Its state belongs to the process, like the libraries that it loads. */
#include "support/compat.h"

#include "autograd/node_type.h"
#include "call/copy_request.h"
#include "call/dispatch.h"
#include "call/function_type.h"
#include "call/kernel_compiler.h"
#include "call/native_operator.h"
#include "call/predict.h"
#include "call/trials.h"
#include "call/ufunc.h"
#include "runtime/call/api.h"
#include "runtime/call/loader.h"
#include "structs/struct_class.h"
#include "support/exception.h"
#include "support/gil.h"
#include "support/hooks.h"
#include "support/names.h"
#include "support/tvm_hooks.h"
#include "tensors/listed_calls.h"
#include "tensors/source_dlpack.h"
#include "tensors/source_torch.h"
#include "tensors/tensor_wrapper.h"
#include "tensors/torch_api.h"
#include "tensors/torch_direct.h"
#include "tensors/use_stream.h"
#include "tvm_bridge/tvm_arguments.h"
#include "tvm_bridge/tvm_connect.h"
#include "values/describe_links.h"
#include "values/from_dlpack.h"
#include "values/function_wrapper.h"
#include "values/handle_type.h"
#include "values/symbols.h"
#include "values/tensor_type.h"
#include "values/to_python.h"
#include "xla/xla_handler.h"

/* The library that an owner was loaded with. NULL, with no exception, if it has none. */
static dlc_library *library_of(PyObject *owner) {
    /* Not through the class, whose hooks may load functions. */
    PyObject *dict = owner == Py_None ? NULL : PyObject_GenericGetDict(owner, NULL);
    PyObject *capsule = dict ? PyDict_GetItemString(dict, PY_RUNTIME_ATTRIBUTE) : NULL;
    dlc_library *library = capsule ? PyCapsule_GetPointer(capsule, PY_RUNTIME_ATTRIBUTE) : NULL;
    Py_XDECREF(dict);
    PyErr_Clear();
    return library;
}

static int give_library(PyObject *owner, dlc_library *library) {
    if (owner == Py_None) return 0;
    PyObject *capsule = PyCapsule_New(library, PY_RUNTIME_ATTRIBUTE, NULL);
    int status = capsule ? PyObject_SetAttrString(owner, PY_RUNTIME_ATTRIBUTE, capsule) : -1;
    Py_XDECREF(capsule);
    return status;
}

static PyObject *struct_names(PyObject *module, PyObject *owner) {
    (void)module;
    const dlc_library *library = library_of(owner);
    return library ? py_struct_names(library) : PyDict_New();
}

static PyObject *struct_class(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *owner = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "Os", &owner, &name)) return NULL;
    const dlc_library *library = library_of(owner);
    return py_struct_class_named(library ? library : &dlc_no_library, name);
}

/* Text for an owner that has been loaded already extends its library. */
static PyObject *load(PyObject *module, PyObject *args) {
    (void)module;
    const char *path = NULL;
    const char *text = NULL;
    Py_ssize_t size = 0;
    PyObject *owner = NULL;
    if (!PyArg_ParseTuple(args, "yz#O", &path, &text, &size, &owner)) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_library *library = NULL;
    dlc_library *home = text ? library_of(owner) : NULL;
    if (text ? dlc_library_extend(ctx, home, path, text, (size_t)size, &library)
             : dlc_library_open(ctx, path, &library)) {
        return py_raise(ctx);
    }
    if (!home && give_library(owner, library) < 0) return NULL;
    return py_library_functions(library, owner);
}

/* An owned function of any callable. */
static dlc_status function_of(dlc_ctx *ctx, PyObject *callable, PyTypeObject *tensor_cls,
                              dlc_value *result) {
    if (!PyCallable_Check(callable)) {
        return dlc_refuse(ctx, "TypeError", "'fn' must be callable, not %s",
                          Py_TYPE(callable)->tp_name);
    }
    if (!Py_IS_TYPE(callable, &py_function_type))
        return py_callback_new(ctx, callable, tensor_cls, result);
    dlc_function *function = ((py_function *)callable)->function;
    const py_callback *callback = py_callback_of(function);
    if (callback && tensor_cls) return py_callback_new(ctx, callback->callable, tensor_cls, result);
    *result = dlc_object_retain(&function->header);
    return DLC_OK;
}

static PyObject *callback(PyObject *module, PyObject *args, PyObject *keywords) {
    (void)module;
    static char *names[] = {"fn", "tensor_cls", NULL};
    PyObject *callable = NULL;
    PyObject *tensor_cls = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O:callback", names, &callable,
                                     &tensor_cls) ||
        (tensor_cls != Py_None && py_check_tensor_cls(tensor_cls) < 0)) {
        return NULL;
    }
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    if (function_of(ctx, callable, tensor_cls == Py_None ? NULL : (PyTypeObject *)tensor_cls,
                    &value)) {
        return py_raise(ctx);
    }
    bool is_itself = Py_IS_TYPE(callable, &py_function_type) &&
                     ((py_function *)callable)->function == value.as.p;
    PyObject *wrapper = is_itself ? Py_NewRef(callable) : py_function_new(value.as.p, NULL);
    dlc_value_release(&value);
    return wrapper;
}

static PyObject *check_tensor_cls(PyObject *module, PyObject *tensor_cls) {
    (void)module;
    return py_check_tensor_cls(tensor_cls) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *with_tensor_cls(PyObject *module, PyObject *args) {
    (void)module;
    py_function *plain = NULL;
    PyObject *tensor_cls = NULL;
    if (!PyArg_ParseTuple(args, "O!O", &py_function_type, &plain, &tensor_cls) ||
        py_check_tensor_cls(tensor_cls) < 0)
        return NULL;
    return plain->export && plain->owner ? py_function_with_class(plain, tensor_cls)
                                         : Py_NewRef(plain);
}

static PyObject *register_function(PyObject *module, PyObject *args, PyObject *keywords) {
    (void)module;
    static char *names[] = {"name", "fn", "override", NULL};
    const char *name = NULL;
    PyObject *callable = NULL;
    int override = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "sO|$p:register", names, &name, &callable,
                                     &override)) {
        return NULL;
    }
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    if (function_of(ctx, callable, NULL, &value)) return py_raise(ctx);
    dlc_status status = dlc_registry_set(ctx, name, value.as.p, override);
    dlc_value_release(&value);
    return status ? py_raise(ctx) : Py_NewRef(Py_None);
}

static PyObject *get_function(PyObject *module, PyObject *args, PyObject *keywords) {
    (void)module;
    static char *names[] = {"name", NULL};
    const char *name = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "s:get_function", names, &name)) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_function *function = NULL;
    if (dlc_registry_get(ctx, name, &function)) return py_raise(ctx);
    PyObject *object = py_function_of(function);
    dlc_function_release(function);
    return object;
}

/* Capsules for jax.ffi.register_ffi_target, by platform, given XLA's FFI version. */
static PyObject *xla_handlers(PyObject *module, PyObject *args) {
    (void)module;
    int major = XLA_MAJOR;
    int minor = XLA_OLDEST_MINOR;
    if (!PyArg_ParseTuple(args, "|ii", &major, &minor)) return NULL;
    if (!dlc_xla_agree_on_version(major, minor)) {
        return PyErr_Format(PyExc_RuntimeError,
                            "this JAX has version %d.%d of XLA's foreign function interface, and "
                            "dlcall knows %d.%d to %d.%d",
                            major, minor, XLA_MAJOR, XLA_OLDEST_MINOR, XLA_MAJOR, XLA_NEWEST_MINOR);
    }
    return Py_BuildValue(
        "{sN sN}", "cpu", PyCapsule_New((void *)(uintptr_t)dlc_xla_handle_on_cpu, NULL, NULL),
        "CUDA", PyCapsule_New((void *)(uintptr_t)dlc_xla_handle_on_cuda, NULL, NULL));
}

/* Its objects are the whole process's, and native threads can only enter the main interpreter. */
static int refuse_subinterpreter(void) {
    if (PyInterpreterState_Get() == PyInterpreterState_Main()) return 0;
    PyErr_SetString(PyExc_ImportError,
                    "dlcall cannot be imported in a subinterpreter; use the main interpreter, "
                    "which under mod_wsgi is \"WSGIApplicationGroup %{GLOBAL}\"");
    return -1;
}

static PyObject *set_hooks(PyObject *module, PyObject *table) {
    (void)module;
    /* Python gives a later interpreter a copy of this module, without initialising it again. */
    if (refuse_subinterpreter() < 0 || py_hooks_set(table) < 0 ||
        py_function_type_expose_call() < 0)
        return NULL;
    py_kernel_compiler_install();
    Py_RETURN_NONE;
}

#define WITH_KEYWORDS(function)                                                                    \
    (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"load", load, METH_VARARGS, NULL},
    {"from_dlpack", (PyCFunction)(void (*)(void))py_from_dlpack, METH_FASTCALL | METH_KEYWORDS,
     "from_dlpack($module, obj, /, *, device=None, copy=None)\n--\n\n"
     "A Tensor over the memory of any array. Only copy=True, or another device, copies."},
    {"empty", WITH_KEYWORDS(py_empty),
     "empty($module, /, shape, dtype)\n--\n\nAn uninitialised CPU Tensor."},
    {"callback", WITH_KEYWORDS(callback),
     "callback($module, /, fn, tensor_cls=None)\n--\n\n"
     "A callable for C whose tensor arguments arrive as tensor_cls."},
    {"register", WITH_KEYWORDS(register_function),
     "register($module, /, name, fn, *, override=False)\n--\n\n"
     "Puts a callable in the registry that Python and C share."},
    {"get_function", WITH_KEYWORDS(get_function),
     "get_function($module, /, name)\n--\n\nThe registered callable; a KeyError if there is none."},
    {"_check_tensor_cls", check_tensor_cls, METH_O, NULL},
    {"_with_tensor_cls", with_tensor_cls, METH_VARARGS, NULL},
    {"_set_hooks", set_hooks, METH_O, NULL},
    {"_struct_names", struct_names, METH_O, NULL},
    {"_struct_class", struct_class, METH_VARARGS, NULL},
    {"_library_links", py_library_links, METH_O, NULL},
    {"_signatures_flaw", py_signatures_flaw, METH_O, NULL},
    {"_open_shared_object", py_open_shared_object, METH_VARARGS, NULL},
    {"_path_if_loaded", py_path_if_loaded, METH_VARARGS, NULL},
    {"_symbol_size", py_symbol_size, METH_VARARGS, NULL},
    {"_variable", py_variable, METH_VARARGS, NULL},
    {"_find_symbol", py_find_symbol, METH_VARARGS, NULL},
    {"_gradient_name", py_gradient_name, METH_O, NULL},
    {"_ufunc", py_ufunc_new, METH_VARARGS, NULL},
    {"_ufunc_reduced", py_ufunc_reduced, METH_O, NULL},
    {"_xla_handlers", xla_handlers, METH_VARARGS, NULL},
    {"_shares_memory", py_shares_memory, METH_VARARGS, NULL},
    {"_start_trial", py_trial_start, METH_VARARGS, NULL},
    {"_take_turns", py_trial_take_turns, METH_NOARGS, NULL},
    {"_reinterpret", py_tensor_reinterpret, METH_VARARGS, NULL},
    {"_torch_is_plain", (PyCFunction)(void (*)(void))py_torch_is_plain, METH_FASTCALL, NULL},
    {"_torch_start", py_torch_start, METH_VARARGS, NULL},
    {"_torch_name", py_torch_name, METH_VARARGS, NULL},
    {"_fingerprint", py_fingerprint, METH_VARARGS, NULL},
    {"_torch_set", py_torch_set, METH_O, NULL},
    {"_torch_read", py_torch_describe, METH_VARARGS, NULL},
    {"_torch_direct_set", py_torch_direct_set, METH_VARARGS, NULL},
    {"_torch_direct_empty", py_torch_direct_try_empty, METH_O, NULL},
    {"_torch_direct_sees_autocast", py_torch_direct_sees_autocast, METH_NOARGS, NULL},
    {"_torch_direct_enable", py_torch_direct_enable, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "dlcall._core", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__core(void) {
    if (refuse_subinterpreter() < 0 || py_names_init() < 0 || py_source_dlpack_init() < 0 ||
        py_exception_init() < 0 || py_gil_init() < 0 || py_tensor_type_init() < 0 ||
        py_function_type_init() < 0 || py_struct_classes_init() < 0) {
        return NULL;
    }
    py_listed_calls_init();
#ifdef DLC_WITH_TVM_FFI
    py_tvm = &py_tvm_bridge;
    py_tvm_share_registry();
#endif
    PyObject *module = PyModule_Create(&definition);
    if (!module || PyModule_AddType(module, &py_tensor_type) < 0 ||
        PyModule_AddType(module, &py_function_type) < 0 ||
        PyModule_AddType(module, &py_handle_type) < 0 || py_use_stream_init(module) < 0 ||
        py_copy_request_init(module) < 0 || py_dispatch_init() < 0 ||
        py_node_type_init(module) < 0 ||
        PyModule_AddIntConstant(module, "ABI_VERSION", DLC_ABI_VERSION) < 0 ||
        PyModule_AddStringConstant(module, "__version__", DLC_PACKAGE_VERSION) < 0 ||
        py_module_needs_no_gil(module) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
