#include "tensors/tensor_hooks.h"

#include "runtime/bind/refusal.h"
#include "support/entry.h"
#include "support/frame.h"
#include "support/gil.h"
#include "support/names.h"
#include "support/traits.h"
#include "tensors/busy.h"
#include "tensors/source_numpy.h"
#include "tensors/source_torch.h"
#include "tensors/torch_api.h"
#include "tensors/torch_direct.h"
#include "tensors/used_tensors.h"

/* ---- Keeping -------------------------------------------------------------------------------- */

/* The runtime frees the py_tensor_argument as soon as this returns, so nothing queued may point to
 * it. */
static void release_kept(void *owner) {
    py_tensor_argument *kept = owner;
    if (kept->exported && kept->busy_device >= 0) {
        py_busy_release(kept);
    } else if (kept->exported) {
        dlc_object_release(kept->exported);
    }
    if (kept->storage) py_drop(kept->storage);
    py_drop(kept->object);
}

dlc_status py_tensor_keep_as(dlc_ctx *ctx, PyObject *object, int traits, const dlc_tensor *tensor,
                             uint64_t flags, dlc_tensor_object *exported, dlc_value *result) {
    py_tensor_argument *kept = malloc(sizeof *kept + py_layout_size(tensor));
    if (!kept) return dlc_no_memory(ctx);
    kept->base.header = dlc_tensor_object_header();
    kept->base.stream = exported ? exported->stream : DLC_NO_STREAM;
    kept->base.stream_device = exported ? exported->stream_device : tensor->device.id;
    kept->base.hooks = &py_tensor_argument_hooks;
    kept->base.identity = kept;
    kept->base.owner = kept;
    kept->base.release = release_kept;
    dlc_tensor_object_describe(&kept->base, tensor, flags, (int64_t *)(kept + 1));
    kept->object = Py_NewRef(object);
    kept->traits = traits;
    kept->exported = exported ? dlc_object_retain(&exported->header).as.p : NULL;
    kept->home_stream = DLC_NO_STREAM;
    kept->busy_device = -1;
    kept->storage = NULL;
    kept->storage_impl = NULL;
    *result = dlc_object_value(&kept->base.header);
    if (!(traits & PY_IS_TORCH) || py_torch_hold_storage(ctx, kept) == DLC_OK) return DLC_OK;
    dlc_value_release(result);
    return DLC_ERROR;
}

/* An odd serial number, since the lent tensor's address will serve again in the next call. */
static const void *shared_identity(py_tensor_argument *lent) {
    static uintptr_t serial = 1;
    const void *identity = lent;
    const void *fresh = (const void *)__atomic_add_fetch(&serial, 2, __ATOMIC_RELAXED);
    return __atomic_compare_exchange_n(&lent->base.identity, &identity, fresh, false,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)
               ? fresh
               : identity;
}

static dlc_status keep(dlc_ctx *ctx, const dlc_tensor_object *object, dlc_value *result) {
    py_tensor_argument *lent = py_tensor_argument_of(object);
    py_entry entry;
    DLC_TRY(py_enter(ctx, &entry));
    dlc_status status = py_tensor_keep_as(ctx, lent->object, lent->traits, &object->tensor,
                                          object->flags, lent->exported, result);
    py_leave(&entry);
    if (!status) dlc_tensor_object_of(result)->identity = shared_identity(lent);
    return status;
}

/* ---- torch's rules -------------------------------------------------------------------------- */

static py_tensor_argument *innermost(const dlc_tensor_object *object) {
    py_tensor_argument *argument = py_tensor_argument_of(object);
    while (argument && argument->exported) argument = py_tensor_argument_of(argument->exported);
    return argument;
}

py_tensor_argument *py_torch_argument_of(const dlc_tensor_object *object) {
    py_tensor_argument *argument = innermost(object);
    return argument && (argument->traits & PY_IS_TORCH) ? argument : NULL;
}

static dlc_status apply(dlc_ctx *ctx, const dlc_tensor_object *object, py_torch_rule *directly,
                        py_torch_rule *rule) {
    py_tensor_argument *argument = py_torch_argument_of(object);
    if (!argument || (directly && directly(ctx, argument) == DLC_OK)) return DLC_OK;
    py_entry entry;
    DLC_TRY(py_enter(ctx, &entry));
    dlc_status status = rule(ctx, argument);
    py_leave(&entry);
    /* The kernel may be running, so it is too late for the framework to take the call. */
    return status ? DLC_ERROR : DLC_OK;
}

static dlc_status verify(dlc_ctx *ctx, const dlc_tensor_object *kept) {
    const py_tensor_argument *argument = innermost(kept);
    if (argument && (argument->traits & PY_IS_NUMPY) &&
        py_numpy_has_moved(argument->object, &kept->tensor)) {
        return dlc_refuse(ctx, "ValueError", "is of a NumPy array that has been resized since");
    }
    const py_tensor_argument *torch = py_torch_argument_of(kept);
    if (torch && torch->storage_impl) {
        DLC_TRY(py_torch_verify_directly(ctx, torch));
    } else if (torch && ((ctx && py_frame_of(ctx)) || py_is_attached())) {
        /* A native thread does not ask: whoever holds the GIL may be waiting for it. */
        DLC_TRY(apply(ctx, kept, NULL, py_torch_verify));
    }
    return ctx ? py_used_tensors_add(ctx, kept, NULL) : DLC_OK;
}

static dlc_status prepare_write(dlc_ctx *ctx, dlc_tensor_object *object) {
    /* A kept array may have been made read-only since. */
    const py_tensor_argument *argument = innermost(object);
    if (argument && (argument->traits & PY_IS_NUMPY) &&
        !(((PyArrayObject_fields *)argument->object)->flags & NPY_ARRAY_WRITEABLE))
        return dlc_refuse_read_only(ctx);
    return apply(ctx, object, py_torch_prepare_write_directly, py_torch_prepare_write);
}

static dlc_status commit_write(dlc_ctx *ctx, dlc_tensor_object *object) {
    __atomic_store_n(&py_tensor_argument_of(object)->is_written, true, __ATOMIC_RELAXED);
    return apply(ctx, object, py_torch_commit_write_directly, py_torch_commit_write);
}

static bool is_shared(dlc_ctx *ctx, const dlc_tensor_object *object) {
    const py_tensor_argument *argument = py_torch_argument_of(object);
    py_torch_fields fields;
    if (!argument || (py_torch_direct_is_on() && py_torch_direct_read(argument->object, &fields)))
        return false;
    py_entry entry;
    if (py_enter(ctx, &entry)) return true;
    int shared = py_take_truth(PyObject_CallOneArg(py_torch.is_cow, argument->object));
    PyErr_Clear();
    py_leave(&entry);
    return shared != 0;
}

/* A buffer is pinned by its export. Pinning a tensor of torch would be for good. */
static dlc_status pin(dlc_ctx *ctx, const dlc_tensor_object *kept, dlc_value *result,
                      bool *may_move) {
    const py_tensor_argument *argument = innermost(kept);
    *may_move = py_torch_argument_of(kept) != NULL;
    if (!argument || !(argument->traits & PY_IS_NUMPY)) return DLC_OK;
    py_entry entry;
    DLC_TRY(py_enter(ctx, &entry));
    PyObject *reference = py_numpy_pin(argument->object);
    dlc_status status =
        reference ? dlc_opaque_make(ctx, reference, py_drop, "", result) : py_capture(ctx);
    py_leave(&entry);
    return status;
}

static dlc_context *lender(const dlc_tensor_object *lent) {
    return &py_tensor_argument_of(lent)->frame->context;
}

const dlc_tensor_hooks py_tensor_argument_hooks = {
    .keep = keep,
    .verify = verify,
    .prepare_write = prepare_write,
    .commit_write = commit_write,
    .is_shared = is_shared,
    .pin = pin,
    .lender = lender,
};

bool py_tensor_has_moved(const py_tensor_place *lent) {
    if (lent->traits & PY_IS_NUMPY) return py_numpy_has_moved(lent->object, &lent->tensor);
    if (lent->traits & PY_IS_TORCH) return py_torch_has_moved(lent);
    if (!lent->exported->hooks) return false;
    dlc_context context;
    bool moved =
        dlc_tensor_object_verify(dlc_context_start(&context, dlc_runtime()), lent->exported);
    dlc_context_end(&context);
    return moved;
}
