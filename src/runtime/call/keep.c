#include "runtime/call/keep.h"

#include "runtime/value/error_location.h"
#include "runtime/value/handle_keep.h"
#include "runtime/value/sequence.h"
#include "runtime/value/tensor_object.h"
#include "runtime/value/value_copy.h"

static const dlc_value *value_of(const dlc_context *context, const dlc_binding *b,
                                 const dlc_param *param) {
    if ((param->flags & DLC_PARAM_OUT) && b->results[param->result].tag == DLC_TENSOR)
        return &b->results[param->result];
    bool is_given = param->position >= 0 && param->position < context->count;
    return is_given ? &context->args[param->position] : NULL;
}

static dlc_status take(dlc_ctx *ctx, const dlc_param *param, const dlc_value *value,
                       dlc_payload *slot, dlc_keep *keep) {
    DLC_TRY(dlc_api_value_copy(ctx, value, &keep->value));
    keep->key = keep->value.as.p;
    if (param->kind == DLC_KIND_VALUE) {
        slot->p = &keep->value;
    } else if (value->tag == DLC_STRING || value->tag == DLC_BYTES) {
        slot->p = (void *)dlc_string_of(&keep->value)->data;
    } else if (param->kind == DLC_KIND_TENSOR) {
        slot->p = &dlc_tensor_object_of(&keep->value)->tensor;
    } else if (value->tag == DLC_TENSOR) {
        keep->key = slot->p;
    }
    const dlc_tensor_object *tensor = keep->value.as.p;
    if (value->tag != DLC_TENSOR || !tensor->hooks || !tensor->hooks->pin) return DLC_OK;
    return tensor->hooks->pin(ctx, tensor, &keep->pin, &keep->may_move);
}

dlc_status dlc_keeps_take(dlc_ctx *ctx, const dlc_binding *b, dlc_keep *keeps) {
    for (int i = 0; i < b->signature->passed_count; i++) {
        const dlc_param *param = &b->signature->params[i];
        if (!(param->flags & DLC_PARAM_KEEP)) continue;
        dlc_keep *keep = keeps++;
        const dlc_value *value = value_of(dlc_context_of(ctx), b, param);
        if (value && value->tag >= DLC_STRING && take(ctx, param, value, &b->slots[i], keep))
            return dlc_locate_at_param(ctx, param);
    }
    return DLC_OK;
}

static bool can_keep(const dlc_param *result) {
    return result->kind == DLC_KIND_HANDLE &&
           (!(result->flags & DLC_PARAM_WHOLE) || result->handle_type->record->has_pointers);
}

/* Whether the function returns a keeper, though this call may have given none. */
static bool find_returned(const dlc_signature *signature, const dlc_value *result,
                          dlc_handle **keeper) {
    bool is_one_of_several = result && signature->result_count > 1;
    for (int i = 0; i < signature->result_count; i++) {
        if (!can_keep(signature->results[i])) continue;
        const dlc_value *value = is_one_of_several ? &dlc_sequence_of(result)->values[i] : result;
        *keeper = dlc_value_is(value, DLC_HANDLE) ? value->as.p : NULL;
        return true;
    }
    return false;
}

/* The function gets only a copy of a struct that passes by value. */
static dlc_handle *find_argument(const dlc_context *context) {
    for (int32_t i = 0; i < context->count; i++) {
        uint32_t flags = context->signature->visible[i]->flags;
        if (context->args[i].tag == DLC_HANDLE && !(flags & (DLC_PARAM_KEEP | DLC_PARAM_WHOLE)))
            return context->args[i].as.p;
    }
    return NULL;
}

void dlc_keeps_settle(dlc_ctx *ctx, dlc_keep *keeps, bool has_run, const dlc_value *result) {
    const dlc_context *context = dlc_context_of(ctx);
    dlc_handle *keeper = NULL;
    bool returns_keeper = find_returned(context->signature, result, &keeper);
    /* NULL may stand for success, as where the handle would describe an error. */
    if (!returns_keeper || (result && !keeper)) keeper = find_argument(context);
    bool is_needed = has_run && (keeper || !returns_keeper);
    for (dlc_keep *keep = keeps; keep < keeps + context->signature->keep_count; keep++) {
        if (is_needed && keep->value.tag != DLC_NONE) dlc_handle_keep(keeper, keep);
        dlc_value_release(&keep->pin);
        dlc_value_release(&keep->value);
    }
}
