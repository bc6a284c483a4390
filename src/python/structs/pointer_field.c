#include "structs/pointer_field.h"

#include "runtime/bind/scalars.h"
#include "runtime/bind/writes.h"
#include "runtime/value/struct_handle.h"
#include "structs/function_field.h"
#include "structs/records.h"
#include "support/exception.h"
#include "support/traits.h"
#include "tensors/tensor_import.h"
#include "tensors/tensor_wrapper.h"
#include "values/classify.h"
#include "values/from_python.h"
#include "values/handle_type.h"

PyObject *py_text_decode(const char *data, size_t size) {
    return PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, "surrogateescape");
}

PyObject *py_text_encode(PyObject *object) {
    if (PyBytes_Check(object)) return Py_NewRef(object);
    if (PyUnicode_Check(object))
        return PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape");
    int traits = py_classify(Py_TYPE(object));
    PyObject *path = NULL;
    if (traits > 0 && (traits & PY_IS_PATH)) (void)PyUnicode_FSConverter(object, (void *)&path);
    return path;
}

/* ---- Reading -------------------------------------------------------------------------------- */

static PyObject *load_struct(const dlc_field *field, dlc_handle *handle, void *pointer,
                             PyObject *keep) {
    dlc_handle *known = dlc_handle_find(field->type, pointer);
    if (known) return py_handle_take_held(known);
    PyObject *keeper = keep ? PyTuple_GET_ITEM(keep, PY_KEEP_KEEPER) : NULL;
    dlc_view_of of = {handle, false, field->is_const};
    if (keeper && py_is_handle(keeper)) {
        of.parent = ((py_handle *)keeper)->handle;
        of.is_inside = true;
        if (py_handle_enter(of.parent) < 0) return NULL;
    } else if (keeper) {
        return PyLong_FromVoidPtr(pointer); /* within an array, which a view could not keep */
    }
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value view;
    dlc_status status = dlc_handle_view(ctx, field->type, pointer, of, &view);
    if (of.is_inside) dlc_handle_leave(of.parent);
    return status ? py_raise(ctx) : py_handle_take(&view);
}

/* `keep` covers the pointer, or is NULL. */
static PyObject *load(const dlc_field *field, dlc_handle *handle, void *pointer, PyObject *keep) {
    PyObject *given = keep ? PyTuple_GET_ITEM(keep, PY_KEEP_GIVEN) : Py_None;
    if (given != Py_None && py_keep_starts_at(keep, pointer)) return Py_NewRef(given);
    if (field->kind == DLC_FIELD_FUNCTION) return py_function_field_load(field, pointer);
    if (field->kind == DLC_FIELD_HANDLE) return load_struct(field, handle, pointer, keep);
    /* A buffer need not hold a NUL. */
    if (field->is_char && given == Py_None) return py_text_decode(pointer, strlen(pointer));
    return PyLong_FromVoidPtr(pointer);
}

PyObject *py_pointer_field_load(const dlc_field *field, dlc_handle *handle, const char *address) {
    void *pointer = NULL;
    memcpy((void *)&pointer, address, sizeof pointer);
    if (!pointer) Py_RETURN_NONE;
    PyObject *keep = py_keep_find(handle, address);
    PyObject *result =
        load(field, handle, pointer, keep && py_keep_covers(keep, pointer) ? keep : NULL);
    Py_XDECREF(keep);
    return result;
}

/* ---- Writing -------------------------------------------------------------------------------- */

typedef struct target {
    void *pointer;
    PyObject *keep; /* owned, or NULL */
} target;

/* Takes over `keeper`. */
static dlc_status keep_with(dlc_ctx *ctx, PyObject *given, PyObject *keeper, size_t size,
                            target *found) {
    found->keep = keeper ? py_keep_new(given, keeper, found->pointer, size) : NULL;
    Py_XDECREF(keeper);
    return found->keep ? DLC_OK : py_capture(ctx);
}

static dlc_status from_handle(dlc_ctx *ctx, const dlc_field *field, PyObject *object,
                              target *found) {
    dlc_handle *handle = ((py_handle *)object)->handle;
    dlc_value value = dlc_object_value(&handle->header);
    DLC_TRY(dlc_handle_use(ctx, &value, field->type ? field->type : handle->type, field->is_const));
    found->pointer = handle->pointer;
    dlc_handle *holder = dlc_handle_holder(handle);
    size_t size = handle->type->record ? handle->type->record->size : 0;
    /* The collector cannot see what a view holds, so it would never free a cycle through one. */
    dlc_status status = holder && holder != handle
                            ? keep_with(ctx, Py_None, py_handle_of(holder), size, found)
                            : keep_with(ctx, object, Py_NewRef(object), size, found);
    if (!status) {
        py_handle *keeper = (py_handle *)PyTuple_GET_ITEM(found->keep, PY_KEEP_KEEPER);
        __atomic_store_n(&keeper->is_in_field, true, __ATOMIC_RELAXED);
    }
    dlc_handle_leave(handle);
    return status;
}

/* Takes over `bytes`. C may write through a char *, so that gets a copy. */
static dlc_status from_text(dlc_ctx *ctx, const dlc_field *field, PyObject *object, PyObject *bytes,
                            target *found) {
    size_t size = (size_t)PyBytes_GET_SIZE(bytes);
    bool is_data = PyBytes_Check(object);
    if (!is_data && dlc_text_check(ctx, PyBytes_AS_STRING(bytes), size, false)) {
        Py_DECREF(bytes);
        return DLC_ERROR;
    }
    found->pointer = PyBytes_AS_STRING(bytes);
    if (field->is_const) return keep_with(ctx, is_data ? object : Py_None, bytes, size, found);
    PyObject *copy = PyByteArray_FromStringAndSize(found->pointer, (Py_ssize_t)size + 1);
    Py_DECREF(bytes);
    if (copy) found->pointer = PyByteArray_AS_STRING(copy);
    return keep_with(ctx, Py_None, copy, size, found);
}

static dlc_status check_elements(dlc_ctx *ctx, const dlc_field *field, const dlc_tensor *tensor) {
    bool is_bytes = tensor->dtype.bits == 8 && tensor->dtype.code <= DLC_DTYPE_UINT;
    uint32_t alignment = 1;
    if (field->type) {
        const dlc_record *record = field->type->record;
        if (!is_bytes || !tensor->ndim || tensor->shape[tensor->ndim - 1] != record->size) {
            return dlc_refuse(ctx, "TypeError",
                              "must be a %s, an array of its dtype, or bytes with a last axis of "
                              "%u",
                              field->type->name, record->size);
        }
        alignment = record->alignment;
    } else if (field->kind == DLC_FIELD_POINTER) {
        if (field->is_char ? !is_bytes : !dlc_dtype_equal(tensor->dtype, field->dtype)) {
            return dlc_refuse(ctx, "TypeError", "has dtype %s, expected %s",
                              dlc_element_name(tensor->dtype).text,
                              field->is_char ? "int8 or uint8" : field->type_name);
        }
        alignment = dlc_dtype_alignment(field->dtype);
    }
    if ((uintptr_t)tensor->data % alignment == 0 || !dlc_tensor_count(tensor)) return DLC_OK;
    return dlc_refuse(ctx, "ValueError", "is not aligned to %u bytes", alignment);
}

static dlc_status check_tensor(dlc_ctx *ctx, const dlc_field *field, const dlc_value *value) {
    const dlc_tensor_object *object = dlc_tensor_object_of(value);
    if (!dlc_device_is_cpu_readable(object->tensor.device)) {
        return dlc_refuse(ctx, "ValueError",
                          "is on %s, and no call would order its stream; if the pointer is for "
                          "that device, give its address as an int",
                          dlc_device_name(object->tensor.device).text);
    }
    DLC_TRY(check_elements(ctx, field, &object->tensor));
    if (!(object->flags & DLC_TENSOR_CONTIGUOUS))
        return dlc_refuse(ctx, "ValueError", "is not C-contiguous, and a pointer has no strides");
    if (field->is_const) return DLC_OK;
    if (object->flags & DLC_TENSOR_READ_ONLY) {
        return dlc_refuse(ctx, "ValueError",
                          "is read-only, but the pointer is not const; give a writable copy, such "
                          "as a bytearray, or declare the member const");
    }
    return dlc_tensor_write_alone(ctx, dlc_tensor_object_of(value));
}

static dlc_status from_tensor(dlc_ctx *ctx, const dlc_field *field, PyObject *given,
                              PyObject *object, int traits, target *found) {
    dlc_value value;
    DLC_TRY(py_tensor_import(ctx, object, traits, &value));
    if (check_tensor(ctx, field, &value)) {
        dlc_value_release(&value);
        return DLC_ERROR;
    }
    const dlc_tensor_object *tensor = dlc_tensor_object_of(&value);
    found->pointer = dlc_tensor_data(&tensor->tensor, tensor->tensor.dtype);
    size_t size = (size_t)dlc_tensor_bytes(&tensor->tensor, tensor->flags);
    return keep_with(ctx, given, py_tensor_new(&value), size, found);
}

static dlc_status from_records(dlc_ctx *ctx, const dlc_field *field, PyObject *array,
                               target *found) {
    int fits = field->type ? py_records_are_of(array, field->type) : 1;
    if (!fits) return py_records_refuse(ctx, array, field->type);
    PyObject *bytes = fits > 0 ? py_records_as_bytes(array) : NULL;
    if (!bytes) return py_capture(ctx);
    dlc_status status = from_tensor(ctx, field, array, bytes, PY_IS_NUMPY, found);
    Py_DECREF(bytes);
    return status;
}

static dlc_status from_address(dlc_ctx *ctx, PyObject *object, target *found) {
    py_frame frame;
    dlc_ctx *own = py_frame_open(&frame, ctx->api);
    dlc_value value;
    dlc_payload slot = {0};
    dlc_status status = py_to_value(&frame, object, DLC_KIND_ADDRESS, NULL, &value);
    if (!status) status = dlc_address_bind(own, &value, &slot);
    (void)dlc_error_move(ctx, own);
    (void)py_frame_end(&frame, NULL);
    found->pointer = slot.p;
    return status;
}

static dlc_status from_function(dlc_ctx *ctx, const dlc_field *field, PyObject *object,
                                target *found) {
    PyObject *keeper = NULL;
    DLC_TRY(py_function_field_store(ctx, field, object, &found->pointer, &keeper));
    return keeper ? keep_with(ctx, object, keeper, 0, found) : DLC_OK;
}

static dlc_status refuse(dlc_ctx *ctx, const dlc_field *field, PyObject *object) {
    const char *got = Py_TYPE(object)->tp_name;
    if (field->kind == DLC_FIELD_HANDLE)
        return dlc_refuse(ctx, "TypeError", "must be a %s or None, not %s", field->type->name, got);
    const char *wanted = field->is_char                     ? "text, a buffer"
                         : field->kind == DLC_FIELD_POINTER ? "an array"
                                                            : "an array, a struct";
    return dlc_refuse(ctx, "TypeError", "must be %s, an address or None, not %s", wanted, got);
}

static dlc_status find_target(dlc_ctx *ctx, const dlc_field *field, PyObject *object,
                              target *found) {
    if (object == Py_None) return DLC_OK;
    if (field->kind == DLC_FIELD_FUNCTION) return from_function(ctx, field, object, found);
    if (py_is_handle(object) && field->kind != DLC_FIELD_POINTER)
        return from_handle(ctx, field, object, found);
    PyObject *text = field->is_char ? py_text_encode(object) : NULL;
    if (text) return from_text(ctx, field, object, text, found);
    if (PyErr_Occurred()) return py_refuse_because(ctx, "ValueError", "cannot be encoded");
    int traits = py_instance_traits(object, py_classify(Py_TYPE(object)));
    if (traits < 0) return py_capture(ctx);
    bool is_address = (traits & PY_IS_ADDRESS) || (PyLong_Check(object) && !PyBool_Check(object));
    if (is_address && field->kind != DLC_FIELD_HANDLE) return from_address(ctx, object, found);
    if (is_address || !(traits & PY_TENSOR_SOURCES) || (field->type && !field->type->record))
        return refuse(ctx, field, object);
    if (field->kind != DLC_FIELD_POINTER && py_is_record_array(object))
        return from_records(ctx, field, object, found);
    return from_tensor(ctx, field, object, object, traits, found);
}

dlc_status py_pointer_field_convert(dlc_ctx *ctx, const dlc_field *field, PyObject *object,
                                    py_staged *staged, size_t offset) {
    target found = {NULL, NULL};
    DLC_TRY(find_target(ctx, field, object, &found));
    memcpy(staged->bytes + offset, (const void *)&found.pointer, sizeof found.pointer);
    return found.keep && py_staged_keep(staged, offset, found.keep) < 0 ? py_capture(ctx) : DLC_OK;
}
