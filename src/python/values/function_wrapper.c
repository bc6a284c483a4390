#include "values/function_wrapper.h"

#include "runtime/base/error.h"
#include "runtime/call/invoke.h"
#include "support/gil.h"
#include "support/names.h"
#include "support/peer.h"

struct py_function_code py_function_code;

static void release_callback(void *state) {
    const py_callback *callback = state;
    py_drop(callback->callable);
    if (callback->tensor_cls) py_drop(callback->tensor_cls);
}

dlc_status py_callback_new(dlc_ctx *ctx, PyObject *callable, PyTypeObject *tensor_cls,
                           dlc_value *result) {
    py_callback *callback = malloc(sizeof *callback);
    if (!callback) return dlc_no_memory(ctx);
    *callback = (py_callback){{dlc_function_header(), py_function_code.run_callback, callback,
                               release_callback, NULL, NULL},
                              Py_NewRef(callable),
                              (PyTypeObject *)Py_XNewRef(tensor_cls)};
    *result = dlc_function_value(&callback->function);
    return DLC_OK;
}

static PyObject *intern_keywords(const dlc_signature *signature) {
    PyObject *keywords = PyTuple_New(signature->visible_count);
    for (int i = 0; keywords && i < signature->visible_count; i++)
        py_tuple_put(&keywords, i, PyUnicode_InternFromString(signature->visible[i]->name));
    return keywords;
}

static PyObject *wrap(dlc_function *function, PyObject *owner, PyObject *tensor_cls) {
    const dlc_export *export = dlc_export_of(function);
    PyObject *keywords = export ? intern_keywords(export->overloads) : PyTuple_New(0);
    py_function *self = keywords ? PyObject_GC_New(py_function, &py_function_type) : NULL;
    if (!self) {
        Py_XDECREF(keywords);
        return NULL;
    }
    self->torch_operator = self->pointers = NULL;
    self->export = export;
    self->library = function->library;
    self->function = dlc_object_retain(&function->header).as.p;
    self->keywords = keywords;
    self->owner = Py_XNewRef(owner);
    self->tensor_cls = Py_XNewRef(tensor_cls);
    self->program_memory[0] = self->program_memory[1] = NULL;
    self->weak_references = NULL;
    py_function_code.set_entry_points(self);
    PyObject_GC_Track(self);
    if (export) py_wrapper_defer((PyObject *)self);
    return (PyObject *)self;
}

PyObject *py_function_new(dlc_function *function, PyObject *owner) {
    PyObject *self = wrap(function, owner, NULL);
    if (self) py_peer_set(&function->peer, self);
    return self;
}

PyObject *py_function_with_class(const py_function *plain, PyObject *tensor_cls) {
    return wrap(plain->function, plain->owner, tensor_cls);
}

PyObject *py_function_of(dlc_function *function) {
    PyObject *known = py_peer_get(&function->peer);
    if (known) return known;
    const py_callback *callback = py_callback_of(function);
    return callback && !callback->tensor_cls ? Py_NewRef(callback->callable)
                                             : py_function_new(function, NULL);
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
    const py_function *self = (py_function *)object;
    const py_callback *callback = py_callback_of(self->function);
    Py_VISIT(self->owner);
    Py_VISIT(self->pointers);
    Py_VISIT(self->tensor_cls);
    Py_VISIT(self->torch_operator);
    /* While C holds no reference, what the callback holds is ours. */
    if (callback && dlc_has_one_owner(&self->function->header)) {
        Py_VISIT(callback->callable);
        Py_VISIT(callback->tensor_cls);
    }
    return 0;
}

static void dealloc(PyObject *object) {
    py_function *self = (py_function *)object;
    PyObject_GC_UnTrack(object);
    py_peer_clear(&self->function->peer, object);
    if (self->weak_references) PyObject_ClearWeakRefs(object);
    bool is_closure = self->library && !self->export;
    py_drop_native(&self->function->header, self->library,
                   is_closure ? DLC_GIL_BY_SIZE : DLC_GIL_HELD);
    Py_DECREF(self->keywords);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->pointers);
    Py_XDECREF(self->tensor_cls);
    Py_XDECREF(self->torch_operator);
    free(self->program_memory[0]);
    free(self->program_memory[1]);
    PyObject_GC_Del(object);
}

PyTypeObject py_function_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "dlcall.Function",
    .tp_doc = "A native function, which checks each call against its C prototype.",
    .tp_basicsize = sizeof(py_function),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(py_function, vectorcall),
    .tp_weaklistoffset = offsetof(py_function, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = dealloc,
    .tp_traverse = traverse,
};
