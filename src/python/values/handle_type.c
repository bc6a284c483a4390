#include "values/handle_type.h"

#include "runtime/base/error.h"
#include "runtime/value/handle_end.h"
#include "support/exception.h"
#include "support/gil.h"
#include "support/peer.h"
#include "values/function_wrapper.h"
#include "values/kept_objects.h"

struct py_struct_code py_struct_code;

PyObject *py_handle_of(dlc_handle *handle) {
    PyObject *known = py_peer_get(&handle->peer);
    if (known) return known;
    py_struct_class *class = py_struct_class_of(handle->type);
    py_handle *self = class ? PyObject_GC_New(py_handle, &class->base) : NULL;
    if (!self) return NULL;
    self->handle = dlc_object_retain(&handle->header).as.p;
    self->weak_references = NULL;
    self->is_in_field = self->is_waiting = false;
    if (__atomic_load_n(&handle->attachment, __ATOMIC_ACQUIRE) ||
        __atomic_load_n(&handle->keeping, __ATOMIC_ACQUIRE))
        PyObject_GC_Track(self);
    py_peer_set(&handle->peer, (PyObject *)self);
    return (PyObject *)self;
}

PyObject *py_handle_take(dlc_value *value) {
    PyObject *wrapper = py_handle_of(value->as.p);
    dlc_value_release(value);
    return wrapper;
}

PyObject *py_handle_take_held(dlc_handle *handle) {
    PyObject *wrapper = py_handle_of(handle);
    dlc_node_let_go(&handle->node);
    return wrapper;
}

void py_handle_track(dlc_handle *handle) {
    PyObject *wrapper = py_peer_get(&handle->peer);
    if (wrapper && !PyObject_GC_IsTracked(wrapper)) PyObject_GC_Track(wrapper);
    Py_XDECREF(wrapper);
}

PyObject *py_handle_refuse_freed(const dlc_handle *handle) {
    return PyErr_Format(PyExc_ValueError,
                        handle->memory == DLC_MEMORY_LENT
                            ? "the %s was lent to a callback that has returned"
                            : "the %s handle has been freed",
                        handle->type->name);
}

int py_handle_enter(dlc_handle *handle) {
    if (dlc_handle_enter(handle)) return 0;
    py_handle_refuse_freed(handle);
    return -1;
}

/* What the handle holds is the wrapper's only while nothing else has the handle. */
static int traverse(PyObject *self, visitproc visit, void *arg) {
    const dlc_handle *handle = ((py_handle *)self)->handle;
    if (!dlc_has_one_owner(&handle->header) || ((py_handle *)self)->is_waiting) return 0;
    Py_VISIT(handle->attachment);
    return py_kept_objects_visit(handle, visit, arg);
}

/* With no call of its destructor, whose result and failure go unheard. */
static dlc_status free_quietly(dlc_ctx *ctx, dlc_handle *handle) {
    const dlc_signature *destructor = handle->releaser ? NULL : handle->type->destructor;
    bool releases = py_drops_without_gil(handle->type->library,
                                         destructor ? destructor->gil_threshold : DLC_GIL_BY_SIZE);
    PyThreadState *state = releases ? py_gil_release() : NULL;
    dlc_status status = dlc_handle_free(ctx, handle);
    if (state) py_gil_retake(state);
    if (state && Py_IsInitialized()) py_release_queued();
    return status;
}

/* In a garbage cycle, the destructor must run while what it keeps is intact. One that is in a field
 * waits for that field's struct, whose destructor may use it. Meanwhile it hides what it keeps,
 * which the collector then takes for resurrected. */
static void finalize(PyObject *self) {
    dlc_handle *handle = ((py_handle *)self)->handle;
    if (!dlc_has_one_owner(&handle->header)) return;
    bool is_in_field = __atomic_load_n(&((py_handle *)self)->is_in_field, __ATOMIC_RELAXED);
    if (handle->memory || !dlc_handle_is_owner(handle)) return;
    if (!py_keeps_objects(handle) && (!handle->attachment || is_in_field)) {
        ((py_handle *)self)->is_waiting = handle->attachment && dlc_handle_is_live(handle);
        return;
    }
    PyObject *pending = PyErr_Occurred() ? py_exception_take() : NULL;
    if (free_quietly(NULL, handle) == DLC_OK && handle->attachment)
        PyDict_Clear(handle->attachment);
    py_exception_restore(pending);
}

static void dealloc(PyObject *self) {
    dlc_handle *handle = ((py_handle *)self)->handle;
    PyObject_GC_UnTrack(self);
    py_peer_clear(&handle->peer, self);
    if (((py_handle *)self)->weak_references) PyObject_ClearWeakRefs(self);
    const dlc_signature *destructor = handle->memory ? NULL : handle->type->destructor;
    py_drop_native(&handle->header, handle->type->library,
                   destructor ? destructor->gil_threshold : DLC_GIL_BY_SIZE);
    PyObject_GC_Del(self);
}

static PyObject *repr(PyObject *self) {
    const dlc_handle *handle = ((py_handle *)self)->handle;
    if (!dlc_handle_is_live(handle))
        return PyUnicode_FromFormat("<freed %s handle>", handle->type->name);
    return PyUnicode_FromFormat("<%s%s handle at %p>",
                                dlc_handle_is_borrowed(handle) ? "borrowed " : "",
                                handle->type->name, handle->pointer);
}

static PyObject *enter(PyObject *self, PyObject *unused) {
    (void)unused;
    if (dlc_handle_is_live(((py_handle *)self)->handle)) return Py_NewRef(self);
    return py_handle_refuse_freed(((py_handle *)self)->handle);
}

static PyObject *leave(PyObject *self, PyObject *exception) {
    (void)exception;
    dlc_handle *handle = ((py_handle *)self)->handle;
    const dlc_signature *destructor = handle->type->destructor;
    if (handle->memory || !dlc_handle_is_owner(handle) || !dlc_handle_is_live(handle))
        Py_RETURN_NONE;
    if (handle->releaser) {
        dlc_context context;
        dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
        if (free_quietly(ctx, handle) == DLC_OK) Py_RETURN_NONE;
        dlc_error_prepend(ctx, "it ");
        return py_raise(ctx);
    }
    if (destructor->result_count && dlc_handle_free_later(handle)) Py_RETURN_NONE;
    PyObject *function = py_function_of(handle->type->destructor_function);
    PyObject *result = function ? PyObject_CallOneArg(function, self) : NULL;
    Py_XDECREF(function);
    /* Whatever the destructor returned, it must not swallow the block's exception. */
    if (result) Py_SETREF(result, Py_NewRef(Py_None));
    return result;
}

static PyObject *get_address(PyObject *self, void *unused) {
    (void)unused;
    const dlc_handle *handle = ((py_handle *)self)->handle;
    return dlc_handle_is_live(handle) ? PyLong_FromVoidPtr(handle->pointer)
                                      : py_handle_refuse_freed(handle);
}

static PyGetSetDef properties[] = {
    {"address", get_address, NULL, "The pointer, as an int.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMethodDef methods[] = {
    {"__enter__", enter, METH_NOARGS, NULL},
    {"__exit__", leave, METH_VARARGS, "Frees the handle, unless it is freed or borrowed."},
    {NULL, NULL, 0, NULL},
};

PyTypeObject py_handle_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "dlcall.Handle",
    .tp_doc =
        "A pointer to a C struct. It is freed on collection, after `with`, or by its destructor.",
    .tp_basicsize = sizeof(py_handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = traverse,
    .tp_finalize = finalize,
    .tp_getset = properties,
    .tp_weaklistoffset = offsetof(py_handle, weak_references),
    .tp_dealloc = dealloc,
    .tp_repr = repr,
    .tp_methods = methods,
};

PyTypeObject py_struct_metatype = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "dlcall._core.StructType",
    .tp_doc = "The type of the class of a C struct.",
    .tp_flags = Py_TPFLAGS_DEFAULT,
};
