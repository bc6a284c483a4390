#include "call/move_check.h"

#include "call/arguments.h"
#include "runtime/call/debug.h"
#include "runtime/value/error_location.h"
#include "support/traits.h"
#include "tensors/listed_calls.h"
#include "tensors/source_numpy.h"
#include "tensors/tensor_hooks.h"
#include "tensors/used_tensors.h"

static const char moved_text[] = "was resized or moved by a callback while the kernel was using it";

/* A new reference to one that has moved, or NULL. */
static dlc_tensor_object *find_moved(dlc_ctx *ctx, const dlc_pointer_map *used) {
    size_t place = 0;
    for (;;) {
        dlc_tensor_object *kept = py_used_tensors_next(used, &place);
        if (!kept || dlc_tensor_object_verify(ctx, kept)) return kept;
        dlc_object_release(kept);
    }
}

/* ---- The call that this thread is in -------------------------------------------------------- */

static DLC_COLD dlc_status refuse_moved(dlc_ctx *ctx, py_frame *frame,
                                        const dlc_tensor_object *moved) {
    frame->memory_moved = true;
    dlc_debug_forget_originals();
    dlc_context scene;
    dlc_ctx *there = dlc_context_start_beside(&scene, &frame->context);
    dlc_value value = dlc_object_value(&moved->header);
    dlc_error_set(there, "RuntimeError", moved_text);
    (void)dlc_locate_at_value(there, &value, "a tensor");
    return dlc_error_move(ctx, there);
}

static dlc_status check_frame(dlc_ctx *ctx, py_frame *frame) {
    frame->ran_python = true;
    frame->next_poll = 0;
    for (const py_tensor_argument *tensor = frame->tensors; tensor; tensor = tensor->next) {
        py_tensor_place place = py_tensor_place_of(tensor);
        if (py_tensor_has_moved(&place)) return refuse_moved(ctx, frame, &tensor->base);
    }
    dlc_tensor_object *moved = frame->used.capacity ? find_moved(ctx, &frame->used) : NULL;
    if (!moved) return DLC_OK;
    dlc_status status = refuse_moved(ctx, frame, moved);
    dlc_object_release(moved);
    return status;
}

/* ---- Any call, for a thread that does not say which it works for ---------------------------- */

static DLC_COLD dlc_status refuse_listed(dlc_ctx *ctx, py_listed_call *call, int32_t position) {
    __atomic_store_n(&call->memory_moved, true, __ATOMIC_RELAXED);
    dlc_debug_forget_originals();
    dlc_context scene;
    dlc_ctx *there = dlc_context_start(&scene, ctx->api);
    scene.signature = call->signature;
    dlc_error_set(there, "RuntimeError", "%s %s", position < 0 ? "a tensor" : "", moved_text);
    (void)(position < 0 ? dlc_locate_in_function(there) : dlc_locate_at_argument(there, position));
    return dlc_error_move(ctx, there);
}

static dlc_status check_listed(dlc_ctx *ctx, py_listed_call *call) {
    __atomic_store_n(&call->ran_python, true, __ATOMIC_RELAXED);
    for (size_t i = 0; i < call->tensor_count; i++) {
        if (py_tensor_has_moved(&call->tensors[i].place))
            return refuse_listed(ctx, call, call->tensors[i].position);
    }
    dlc_tensor_object *moved = find_moved(ctx, &call->used);
    if (!moved) return DLC_OK;
    dlc_object_release(moved);
    return refuse_listed(ctx, call, -1);
}

/* ---- Around Python code --------------------------------------------------------------------- */

dlc_status py_move_check_before(dlc_ctx *ctx, const py_entry *entry) {
    if (!entry->frame || py_frame_need_arguments(entry->frame) == DLC_OK) return DLC_OK;
    dlc_ctx *outer = &entry->frame->context.base;
    return outer == ctx ? DLC_ERROR : dlc_error_move(ctx, outer);
}

dlc_status py_move_check_after(dlc_ctx *ctx, const py_entry *entry, dlc_status status) {
    /* The code's own exception matters more, but the move is noted all the same. */
    dlc_context checker;
    dlc_ctx *check = dlc_context_start(&checker, ctx->api);
    bool moved = entry->frame ? check_frame(check, entry->frame)
                              : py_listed_calls_visit(check, check_listed);
    if (!moved) return status;
    (void)ctx->api->error_move(status ? NULL : ctx, check);
    return DLC_ERROR;
}

static dlc_status pin_listed(dlc_ctx *ctx, py_listed_call *call) {
    if (__atomic_exchange_n(&call->is_pinned, true, __ATOMIC_RELAXED)) return DLC_OK;
    for (size_t i = 0; i < call->tensor_count; i++) {
        py_listed_tensor *tensor = &call->tensors[i];
        if (!(tensor->place.traits & PY_IS_NUMPY)) continue;
        tensor->pin = py_numpy_pin(tensor->place.object);
        if (!tensor->pin) return py_capture(ctx);
    }
    return DLC_OK;
}

dlc_status py_move_prevent(dlc_ctx *ctx, py_listed_call *call) {
    return call ? pin_listed(ctx, call) : py_listed_calls_visit(ctx, pin_listed);
}

dlc_status py_move_check_listed(dlc_ctx *ctx, py_listed_call *call) {
    return call ? check_listed(ctx, call) : py_listed_calls_visit(ctx, check_listed);
}

/* A callback may have saved a tensor for backward, which the kernel then went on writing. */
static dlc_status record_writes_again(dlc_ctx *ctx, py_frame *frame) {
    const dlc_context *context = &frame->context;
    /* The direct path records its writes before it has listed any tensor. */
    for (int i = 0; context->signature && i < context->signature->array_count; i++) {
        const dlc_array_rule *rule = &context->signature->arrays[i];
        const dlc_value *value = &context->args[rule->position];
        if ((rule->flags & DLC_PARAM_WRITE) && value->tag == DLC_TENSOR &&
            dlc_is_lent(value->as.object)) {
            py_tensor_argument_of(dlc_tensor_object_of(value))->is_written = true;
        }
    }
    for (py_tensor_argument *tensor = frame->tensors; tensor; tensor = tensor->next) {
        if (tensor->is_written) DLC_TRY(py_tensor_argument_hooks.commit_write(ctx, &tensor->base));
    }
    return DLC_OK;
}

/* A lazy clone shares its memory until torch sees a write, and it sees none of the kernel's. */
static dlc_status check_written_are_unshared(dlc_ctx *ctx, const py_frame *frame) {
    for (const py_tensor_argument *tensor = frame->tensors; tensor; tensor = tensor->next) {
        if (!tensor->is_written || !dlc_tensor_count(&tensor->base.tensor) ||
            !py_tensor_argument_hooks.is_shared(ctx, &tensor->base))
            continue;
        dlc_value value = dlc_object_value(&tensor->base.header);
        dlc_error_set(ctx, "RuntimeError",
                      "was cloned lazily by a callback while the kernel was writing it, so the "
                      "clone may have changed too; use .clone()");
        return dlc_locate_at_value(ctx, &value, "a tensor");
    }
    return DLC_OK;
}

dlc_status py_move_check_conclude(py_frame *frame, dlc_status status) {
    dlc_ctx *ctx = &frame->context.base;
    /* A kernel that failed may have written before it did. */
    if (frame->tensors) status |= record_writes_again(status ? NULL : ctx, frame);
    if (status) return status;
    if (!frame->memory_moved) return check_written_are_unshared(ctx, frame);
    dlc_error_set(ctx, "RuntimeError",
                  "a tensor was resized or moved during the call, and the kernel went on");
    return dlc_locate_in_function(ctx);
}
