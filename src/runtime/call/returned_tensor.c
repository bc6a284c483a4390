#include "runtime/call/returned_tensor.h"

#include "runtime/signature/conventions.h"
#include "runtime/value/allocation.h"
#include "runtime/value/error_location.h"
#include "runtime/value/handle_scope.h"
#include "runtime/value/value_copy.h"

/* Borrowed memory may lie in any handle or tensor of the call, so the tensor holds them all. */
static dlc_status wrap_borrowed(dlc_ctx *ctx, const dlc_tensor *tensor, uint64_t flags,
                                dlc_value *cell) {
    const dlc_context *context = dlc_context_of(ctx);
    dlc_value lenders[DLC_MAX_PARAMS];
    int64_t count = 0;
    uintptr_t data = (uintptr_t)tensor->data;
    for (const dlc_value *each = context->args; each < context->args + context->count; each++) {
        if (each->tag == DLC_HANDLE || each->tag == DLC_TENSOR) lenders[count++] = *each;
        if (each->tag == DLC_TENSOR) {
            const dlc_tensor_object *lender = dlc_tensor_object_of(each);
            dlc_span span = dlc_tensor_span(&lender->tensor, lender->flags);
            if (data >= span.begin && data < span.end)
                flags |= lender->flags & DLC_TENSOR_READ_ONLY;
        } else if (each->tag == DLC_STRING || each->tag == DLC_BYTES) {
            const dlc_string *text = dlc_string_of(each);
            if (data - (uintptr_t)text->data > (uint64_t)text->size) continue;
            dlc_error_set(ctx, "ValueError",
                          "the returned memory lies in text that was only lent for the call; "
                          "declare that parameter as an array");
            return dlc_locate_in_function(ctx);
        }
    }
    const dlc_signature *signature = context->signature;
    for (int i = signature->input_count; i < signature->array_count + signature->scratch_count;
         i++) {
        const dlc_value *allocated = &cell[signature->arrays[i].result];
        if (allocated->tag != DLC_TENSOR) continue;
        dlc_span span = dlc_tensor_span(&dlc_tensor_object_of(allocated)->tensor, 0);
        if (data >= span.begin && data < span.end) lenders[count++] = *allocated;
    }
    if (!count) return dlc_api_tensor_wrap(ctx, tensor, flags, NULL, NULL, cell);
    dlc_value owner;
    DLC_TRY(dlc_api_value_new(ctx, DLC_ARRAY, lenders, count, &owner));
    return dlc_api_tensor_wrap(ctx, tensor, flags, owner.as.p, dlc_object_release, cell);
}

dlc_status dlc_returned_tensor_make(dlc_ctx *ctx, const dlc_payload *outcome, dlc_value *cell) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    const dlc_param *returns = &signature->returns;
    dlc_release *release = returns->releaser ? (dlc_release *)returns->releaser->address : NULL;
    int64_t shape[DLC_MAX_AXES];
    const dlc_tensor tensor = {.data = cell->as.p,
                               .device = dlc_output_device(ctx),
                               .ndim = returns->rank,
                               .dtype = returns->dtype,
                               .shape = shape};
    *cell = dlc_none();
    if (!tensor.data) return DLC_OK;
    for (int i = 0; i < returns->rank; i++) {
        const dlc_expression *axis = signature->conventions->axes[i];
        bool is_known = dlc_expression_evaluate(axis, outcome, &shape[i]);
        if (is_known && shape[i] >= 0) continue;
        if (release) release(tensor.data);
        dlc_error_set(ctx, "ValueError", "the result has the dimension [%s], which %s",
                      returns->axes[i], is_known ? "is negative" : DLC_HAS_NO_VALUE);
        return dlc_locate_in_function(ctx);
    }
    uint64_t flags = returns->flags & DLC_PARAM_CONST ? DLC_TENSOR_READ_ONLY : 0;
    return release ? dlc_api_tensor_wrap(ctx, &tensor, flags, tensor.data, release, cell)
                   : wrap_borrowed(ctx, &tensor, flags, cell);
}
