#include "runtime/call/whole_results.h"

#include "runtime/base/error.h"
#include "runtime/value/complex.h"
#include "runtime/value/struct_handle.h"

static bool is_struct(const dlc_param *param) { return param->flags & DLC_PARAM_WHOLE; }

/* A struct with pointers may point into what the call was given. It does not point to an argument
 * that it only succeeds, as an iterator does, so a loop leaves no chain behind. */
static bool gather_kept(const dlc_signature *signature, const dlc_payload *slots,
                        const dlc_handle_type *type, dlc_node **kept) {
    for (size_t i = 0; type->record->has_pointers && i < signature->other_count; i++) {
        const dlc_param *param = signature->others[i];
        dlc_handle *handle = dlc_bound_handle(param, slots);
        if (!handle) continue;
        bool is_succeeded = handle->memory == DLC_MEMORY_OWN && !dlc_handle_is_keeper(handle) &&
                            !__atomic_load_n(&handle->attachment, __ATOMIC_ACQUIRE) &&
                            (is_struct(param) || handle->type == type);
        if (!(is_succeeded ? dlc_handle_pass_on : dlc_handle_add_to)(handle, kept, kept))
            return false;
    }
    return true;
}

static dlc_status allocate(dlc_ctx *ctx, const dlc_param *param, const dlc_payload *slots,
                           dlc_value *made, dlc_payload *address) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    dlc_node *kept = NULL;
    bool has_kept = gather_kept(signature, slots, param->handle_type, &kept);
    dlc_status status =
        has_kept ? dlc_handle_allocate(ctx, param->handle_type, kept, made) : dlc_no_memory(ctx);
    dlc_node_let_go(kept);
    if (!status) address->p = ((dlc_handle *)made->as.p)->pointer;
    return status;
}

static dlc_value *cell_of(const dlc_param *param, const dlc_payload *slots, dlc_value *result) {
    if (!(param->flags & DLC_PARAM_OUT)) return result;
    return (dlc_value *)((char *)slots[param->slot].p - offsetof(dlc_value, as));
}

static dlc_status allocate_and_call(dlc_ctx *ctx, const dlc_payload *slots, dlc_value *result) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    const dlc_param *returns = &signature->returns;
    size_t count = signature->result_count;
    dlc_payload own_slots[signature->slot_count];
    dlc_value made[count + 1];
    double number[2];
    dlc_value room = dlc_pointer(number); /* where the thunk stores what the function returns */
    memcpy(own_slots, slots, sizeof own_slots);
    dlc_status status = DLC_OK;
    for (size_t i = 0; i <= count; i++) made[i] = dlc_none();
    for (size_t i = 0; i < count && !status; i++) {
        const dlc_param *param = signature->results[i];
        if (!is_struct(param)) continue;
        dlc_payload *address = param == returns ? &room.as : &own_slots[param->slot];
        status = allocate(ctx, param, slots, &made[i], address);
    }
    if (!status)
        status =
            signature->after_allocating(ctx, own_slots, dlc_passes_whole(returns) ? &room : result);
    bool has_failed = status || dlc_context_of(ctx)->error;
    if (!has_failed && returns->kind == DLC_KIND_COMPLEX) {
        double parts[2];
        dlc_complex_load(returns->dtype, number, parts);
        status = dlc_complex_new(ctx, parts[0], parts[1], &made[0]);
        has_failed = status;
    }
    for (size_t i = 0; i < count; i++) {
        if (has_failed) dlc_value_release(&made[i]);
        if (made[i].tag != DLC_NONE) *cell_of(signature->results[i], slots, result) = made[i];
    }
    return status;
}

void dlc_whole_results_install(dlc_signature *signature) {
    bool is_needed = false;
    for (size_t i = 0; i < signature->result_count; i++)
        is_needed |= dlc_passes_whole(signature->results[i]);
    if (!is_needed) return;
    signature->after_allocating = signature->thunk;
    signature->thunk = allocate_and_call;
    signature->short_thunk = NULL;
}
