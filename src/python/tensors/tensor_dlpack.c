#include "tensors/tensor_dlpack.h"

#include "runtime/value/allocation.h"
#include "runtime/value/managed.h"
#include "support/exception.h"
#include "support/names.h"
#include "tensors/dlpack.h"
#include "tensors/long_double.h"
#include "tensors/stream.h"
#include "tensors/tensor_copy.h"
#include "tensors/tensor_wrapper.h"
#include "tensors/use_stream.h"

static dlc_value value_of(PyObject *self) {
    return dlc_object_value(&((py_tensor *)self)->object->header);
}

/* A consumer renames the capsule when it takes the tensor over. */
static void delete_unused(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (!name || name[0] != PY_LEGACY_CAPSULE[0]) return;
    bool versioned = strcmp(name, PY_VERSIONED_CAPSULE) == 0;
    (versioned ? dlc_managed_delete : dlc_legacy_delete)(PyCapsule_GetPointer(capsule, name));
}

PyObject *py_capsule_export(dlc_ctx *ctx, const dlc_value *value, bool versioned) {
    dlc_managed *managed = NULL;
    dlc_legacy *legacy = NULL;
    if (versioned ? dlc_managed_export(ctx, value, &managed)
                  : dlc_legacy_export(ctx, value, &legacy)) {
        return py_raise(ctx);
    }
    void *pointer = versioned ? (void *)managed : legacy;
    PyObject *capsule =
        PyCapsule_New(pointer, versioned ? PY_VERSIONED_CAPSULE : PY_LEGACY_CAPSULE, delete_unused);
    if (!capsule) (versioned ? dlc_managed_delete : dlc_legacy_delete)(pointer);
    return capsule;
}

typedef struct request {
    PyObject *stream;
    PyObject *max_version;
    PyObject *device;
    PyObject *copy;
} request;

static int read_request(PyObject *const *args, PyObject *keywords, request *asked) {
    PyObject *names[] = {py_names.stream, py_names.max_version, py_names.dl_device, py_names.copy};
    PyObject **fields[] = {&asked->stream, &asked->max_version, &asked->device, &asked->copy};
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, k);
        Py_ssize_t i = py_keyword_find(names, DLC_LENGTH(names), name);
        if (i < 0) {
            PyErr_Format(PyExc_TypeError, "__dlpack__() got an unexpected keyword argument %R",
                         name);
            return -1;
        }
        *fields[i] = args[k];
    }
    return 0;
}

DLC_INLINE bool is_small_int(PyObject *object, int64_t *value) {
    return PyLong_CheckExact(object) && py_int_is_small(object, value);
}

static int read_pair(PyObject *object, const char *name, int64_t *pair) {
    if (PyTuple_Check(object) && PyTuple_GET_SIZE(object) == 2) {
        bool is_read = is_small_int(PyTuple_GET_ITEM(object, 0), &pair[0]) &&
                       is_small_int(PyTuple_GET_ITEM(object, 1), &pair[1]);
        if (!is_read && py_sizes_read(object, pair) < 0) return -1;
        if (pair[0] == (int32_t)pair[0] && pair[1] == (int32_t)pair[1]) return 0;
        PyErr_Format(PyExc_OverflowError, "__dlpack__(): '%s' is %R, which does not fit 32 bits",
                     name, object);
        return -1;
    }
    PyErr_Format(PyExc_TypeError, "__dlpack__(): '%s' must be None or a tuple of two integers",
                 name);
    return -1;
}

static int check_stream(PyObject *stream, dlc_device device, dlc_stream *consumer) {
    *consumer = NULL;
    if (stream == Py_None || !dlc_device_has_addresses(device)) return 0;
    int64_t number = 0;
    if (py_take_int(Py_NewRef(stream), &number) < 0) return -1;
    bool is_rocm = device.type == DLC_DEVICE_ROCM || device.type == DLC_DEVICE_ROCM_HOST;
    bool valid = device.type == DLC_DEVICE_CPU ? false
                 : is_rocm                     ? number == 0 || number > 2
                                               : number > 0;
    *consumer = number == -1 ? DLC_NO_STREAM : py_stream_of_number((uint64_t)number);
    if (valid || number == -1) return 0;
    PyErr_Format(PyExc_ValueError, "__dlpack__(): stream %R is not valid for a tensor on %s",
                 stream, dlc_device_name(device).text);
    return -1;
}

/* The tensor as the consumer wants it: on the CPU by name, as pinned memory can be, or copied. */
static dlc_status adapt(dlc_ctx *ctx, dlc_tensor_object *source, dlc_device device, bool copy,
                        dlc_value *result) {
    dlc_tensor_object moved = *source;
    moved.tensor.device = device;
    moved.flags = dlc_tensor_export_flags(ctx, source);
    bool same = dlc_device_equal(device, source->tensor.device);
    if (!same && !(device.type == DLC_DEVICE_CPU && device.id == 0 &&
                   dlc_device_is_cpu_readable(source->tensor.device))) {
        return dlc_refuse(ctx, "BufferError", "is on %s and cannot be exported to %s",
                          dlc_device_name(source->tensor.device).text,
                          dlc_device_name(device).text);
    }
    DLC_TRY(dlc_tensor_object_verify(ctx, source));
    if (copy) return py_tensor_copy(ctx, &moved, result);
    return dlc_tensor_object_new(ctx, &moved.tensor, moved.flags,
                                 dlc_object_retain(&source->header).as.p, dlc_object_release,
                                 result);
}

PyObject *py_tensor_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    if (count) return PyErr_Format(PyExc_TypeError, "__dlpack__() takes only keyword arguments");
    dlc_tensor_object *object = ((py_tensor *)self)->object;
    request asked = {Py_None, Py_None, Py_None, Py_None};
    dlc_stream consumer = NULL;
    int64_t version[2] = {0, 0};
    int64_t device[2] = {object->tensor.device.type, object->tensor.device.id};
    if (read_request(args, keywords, &asked) < 0 ||
        check_stream(asked.stream, object->tensor.device, &consumer) < 0 ||
        (asked.max_version != Py_None &&
         read_pair(asked.max_version, "max_version", version) < 0) ||
        (asked.device != Py_None && read_pair(asked.device, "dl_device", device) < 0)) {
        return NULL;
    }
    int copy = asked.copy == Py_None ? 0 : PyObject_IsTrue(asked.copy);
    if (copy < 0 || py_float128_check(object, true) < 0) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    if (consumer != DLC_NO_STREAM && py_stream_move(ctx, object, -1, consumer))
        return py_raise(ctx);
    bool versioned = version[0] >= DLC_DLPACK_MAJOR;
    dlc_value value = value_of(self);
    if (!copy && asked.device == Py_None) return py_capsule_export(ctx, &value, versioned);
    if (adapt(ctx, object, (dlc_device){(int32_t)device[0], (int32_t)device[1]}, copy, &value)) {
        dlc_error_prepend(ctx, "__dlpack__(): the tensor ");
        return py_raise(ctx);
    }
    if (copy) dlc_tensor_object_of(&value)->flags |= DLC_TENSOR_COPIED;
    PyObject *capsule = py_capsule_export(ctx, &value, versioned);
    dlc_value_release(&value);
    return capsule;
}

/* ---- The exchange table --------------------------------------------------------------------- */

static int allocate(dlc_tensor *prototype, dlc_managed **out, void *error_state,
                    void (*set_error)(void *, const char *, const char *)) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    dlc_tensor like = *prototype;
    like.strides = NULL;
    dlc_status status = dlc_tensor_allocate(ctx, &like, 1, &value)
                            ? dlc_locate(ctx, "the tensor ")
                            : dlc_managed_export(ctx, &value, out);
    if (status) set_error(error_state, dlc_error_kind(ctx), dlc_error_message(ctx));
    dlc_value_release(&value);
    dlc_context_end(&context);
    return status;
}

static int managed_from_object(void *object, dlc_managed **out) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value = value_of(object);
    dlc_tensor_object *tensor = dlc_tensor_object_of(&value);
    if (py_float128_check(tensor, true) < 0) return -1;
    /* The consumer will launch on what current_stream gives. */
    if (!py_stream_move(ctx, tensor, -1, py_stream_ambient(tensor->tensor.device.id)) &&
        !dlc_managed_export(ctx, &value, out))
        return 0;
    py_raise(ctx);
    return -1;
}

static int managed_to_object(dlc_managed *managed, void **out) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    if (dlc_managed_adopt(ctx, managed, py_managed_release, &value)) {
        dlc_error_prepend(ctx, "the tensor ");
        *out = py_raise(ctx);
    } else {
        dlc_tensor_object_of(&value)->stream = py_stream_ambient(managed->tensor.device.id);
        *out = py_stream_guard(ctx, Py_None, 0, &value) ? py_raise(ctx) : py_tensor_new(&value);
    }
    return *out ? 0 : -1;
}

static int current_stream(int32_t device_type, int32_t device_id, void **out) {
    *out = device_type == DLC_DEVICE_CUDA ? py_stream_ambient(device_id) : NULL;
    return 0;
}

/* There is no tensor_from_object: a bare description would lose the read-only flag. */
const dlc_exchange py_tensor_exchange = {
    .version = {DLC_DLPACK_MAJOR, DLC_DLPACK_MINOR},
    .allocate = allocate,
    .managed_from_object = managed_from_object,
    .managed_to_object = managed_to_object,
    .current_stream = current_stream,
};
