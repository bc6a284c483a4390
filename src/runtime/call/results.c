#include "runtime/call/results.h"

#include "runtime/signature/callback_type.h"
#include "runtime/value/function.h"
#include "runtime/value/handle_scope.h"
#include "runtime/value/value_copy.h"

static void release(const dlc_param *param, void *pointer) {
    if (pointer && param->releaser) ((dlc_release *)param->releaser->address)(pointer);
}

static dlc_status finish_text(dlc_ctx *ctx, const dlc_param *param, char *text, dlc_value *cell) {
    *cell = dlc_none();
    dlc_status status = text ? dlc_api_value_new(ctx, DLC_STRING, text, -1, cell) : DLC_OK;
    release(param, text);
    return status;
}

static dlc_ownership ownership_of(const dlc_param *param) {
    bool is_const = (param->flags & DLC_PARAM_CONST) && !param->releaser;
    return (dlc_ownership){is_const || (param->flags & DLC_PARAM_BORROWED), is_const,
                           param->releaser};
}

dlc_status dlc_result_finish(dlc_ctx *ctx, const dlc_param *param, dlc_value *cell) {
    if (dlc_passes_whole(param)) return DLC_OK; /* see whole_results.h */
    dlc_payload raw = cell->as;
    switch (param->kind) {
    case DLC_KIND_NUMBER: *cell = dlc_number_result(param, raw); return DLC_OK;
    case DLC_KIND_CALLBACK:
        *cell = param->callback->library->function_at(param->callback, raw.p);
        return DLC_OK;
    case DLC_KIND_ADDRESS: *cell = dlc_pointer(raw.p); return DLC_OK;
    case DLC_KIND_MEMORY: return DLC_OK; /* see returned_tensor.h */
    case DLC_KIND_STRING: return finish_text(ctx, param, raw.p, cell);
    case DLC_KIND_HANDLE:
        return dlc_handle_make(ctx, param->handle_type, raw.p, ownership_of(param), cell);
    default: return dlc_result_check(ctx, cell);
    }
}

void dlc_result_discard(dlc_ctx *ctx, const dlc_param *param, dlc_value *cell) {
    if (param->kind == DLC_KIND_HANDLE || param->kind == DLC_KIND_VALUE) {
        if (dlc_result_finish(ctx, param, cell) == DLC_OK) dlc_value_release(cell);
    } else if (param->releaser) {
        release(param, cell->as.p);
        *cell = dlc_none();
    }
}
