#include "runtime/call/invoke.h"

#include "runtime/bind/binder.h"
#include "runtime/bind/writes.h"
#include "runtime/call/cuda_call.h"
#include "runtime/call/keep.h"
#include "runtime/call/results.h"
#include "runtime/value/allocation.h"
#include "runtime/value/error_location.h"
#include "runtime/value/value_copy.h"

static bool is_skipped(dlc_ctx *ctx, const dlc_param *param) {
    const dlc_context *context = dlc_context_of(ctx);
    if (!(param->flags & DLC_PARAM_SKIPPABLE) || param->position >= context->count) return false;
    const dlc_value *wanted = &context->args[param->position];
    return wanted->tag == DLC_BOOL && !wanted->as.i;
}

/* What a framework adds to a call. */
typedef struct terms {
    dlc_copy_request *copy;
    const dlc_value *scratch; /* the memory for those arrays, or NULL */
    int32_t scratch_count;
    bool takes_saved;
    bool knows_outputs; /* so one that it gave is none among the results */
    dlc_runner *runner; /* or NULL */
    void *state;
} terms;

static dlc_status adopt_scratch(dlc_ctx *ctx, const terms *t, const dlc_array_rule *rule,
                                dlc_tensor *like, dlc_value *result) {
    DLC_TRY(dlc_tensor_check_new(ctx, like));
    int index = rule->index - dlc_context_of(ctx)->signature->array_count;
    bool is_given = index < t->scratch_count && t->scratch[index].tag == DLC_TENSOR;
    const dlc_tensor *given = is_given ? &dlc_tensor_object_of(&t->scratch[index])->tensor : NULL;
    if (!given || dlc_tensor_bytes(given, 0) != dlc_tensor_bytes(like, 0) ||
        ((uintptr_t)given->data & rule->alignment_mask))
        return dlc_refuse(ctx, "ValueError", "does not fit the memory that the framework gave it");
    like->data = given->data;
    return dlc_tensor_object_new(ctx, like, 0, NULL, NULL, result);
}

static dlc_status allocate_outputs(dlc_ctx *ctx, const dlc_binding *b, const terms *t) {
    const dlc_signature *signature = b->signature;
    int end = signature->array_count + signature->scratch_count;
    for (int i = signature->input_count; i < end; i++) {
        const dlc_array_rule *rule = &signature->arrays[i];
        const dlc_param *param = &signature->params[rule->slot];
        dlc_value *result = &b->results[param->result];
        if (b->slots[rule->slot].p || is_skipped(ctx, param)) continue;
        int64_t layout[2 * DLC_OUTPUT_AXES];
        dlc_tensor like =
            dlc_output_describe(rule, b->slots, b->batches, dlc_output_device(ctx), layout);
        dlc_status status =
            t->scratch && (param->flags & DLC_PARAM_SCRATCH)
                ? adopt_scratch(ctx, t, rule, &like, result)
                : dlc_tensor_allocate(ctx, &like, rule->alignment_mask + 1U, result);
        if (status) return dlc_locate_at_param(ctx, param);
        b->slots[rule->slot].p =
            dlc_tensor_count(&like) ? dlc_tensor_object_of(result)->tensor.data : DLC_EMPTY_DATA;
    }
    return DLC_OK;
}

static dlc_status finish_result(dlc_ctx *ctx, const terms *t, const dlc_param *param,
                                dlc_value *cell) {
    if (!dlc_takes_tensor(param)) return dlc_result_finish(ctx, param, cell);
    if (cell->tag == DLC_TENSOR || t->knows_outputs || is_skipped(ctx, param)) return DLC_OK;
    return dlc_api_value_copy(ctx, &dlc_context_of(ctx)->args[param->position], cell);
}

static dlc_status gather_results(dlc_ctx *ctx, const dlc_binding *b, const terms *t,
                                 dlc_value *result) {
    const dlc_signature *signature = b->signature;
    int count = signature->result_count + (t->takes_saved ? signature->saved_count : 0);
    if (count == 0) return DLC_OK;
    /* Every cell is finished even after a failure, so that each handle is freed. */
    dlc_status status = DLC_OK;
    for (int i = 0; i < signature->result_count; i++)
        status |= finish_result(ctx, t, signature->results[i], &b->results[i]);
    if (status) return status;
    if (count > 1) return dlc_api_value_new(ctx, DLC_ARRAY, b->results, count, result);
    *result = b->results[0];
    b->results[0] = dlc_none();
    return DLC_OK;
}

static dlc_status enter_device(dlc_ctx *ctx, bool *switched) {
    int32_t device = 0;
    if (!dlc_context_of(ctx)->signature->is_cuda) return DLC_OK;
    DLC_TRY(dlc_cuda_call_find_device(ctx, &device));
    return dlc_cuda_call_start(ctx, device, switched);
}

static dlc_status run(dlc_ctx *ctx, dlc_payload *slots, dlc_value *returned) {
    const dlc_context *context = dlc_context_of(ctx);
    dlc_slots_attach(ctx, slots);
    if (context->signature->is_cuda) dlc_cuda_call_pass_stream(ctx, slots);
    return dlc_kernel_run(ctx, context->depth == 0 ? context->host : NULL,
                          context->signature->rows != NULL, slots, returned);
}

/* Whatever memory a caller can give is not the library's to free. */
static dlc_status check_released(dlc_ctx *ctx) {
    const dlc_context *context = dlc_context_of(ctx);
    int32_t tag = context->count ? context->args[0].tag : DLC_NONE;
    if (tag != DLC_TENSOR && tag != DLC_STRING && tag != DLC_BYTES) return DLC_OK;
    dlc_error_set(ctx, "TypeError", "is %s, which is freed when nothing refers to it any more",
                  dlc_tag_name(tag));
    return dlc_locate_at_param(ctx, context->signature->visible[0]);
}

/* The handle that a bound call has been surrendered, or NULL. See dlc_handle_surrender. */
static dlc_handle *surrendered(dlc_ctx *ctx) {
    const dlc_context *context = dlc_context_of(ctx);
    bool is_handle =
        context->signature->is_destructor && context->count && context->args[0].tag == DLC_HANDLE;
    return is_handle ? context->args[0].as.p : NULL;
}

/* From a bound call to its results, with all that it holds on the way. */
DLC_INLINE dlc_status carry_out(dlc_ctx *ctx, const dlc_binding *b, const terms *t,
                                bool is_deferred, dlc_value *result) {
    const dlc_signature *signature = b->signature;
    /* Cells that are none own nothing. */
    int cell_count = signature->result_count + signature->scratch_count;
    for (int i = 0; i <= cell_count; i++) b->results[i] = dlc_none();
    dlc_keep keeps[signature->keep_count + 1];
    if (signature->keep_count) memset(keeps, 0, sizeof keeps);
    bool switched = false;
    dlc_status status = enter_device(ctx, &switched);
    if (!status) status = dlc_values_check_writes(ctx, b, t->copy);
    if (!status) status = allocate_outputs(ctx, b, t);
    if (!status && signature->keep_count) status = dlc_keeps_take(ctx, b, keeps);
    if (!status) status = dlc_writes_commit(ctx);
    bool runs = !status && !is_deferred;
    if (runs) status = t->runner ? t->runner(ctx, b, t->state) : run(ctx, b->slots, b->results);
    if (switched) dlc_cuda_leave(switched);
    if (!status && !t->runner) status = gather_results(ctx, b, t, result);
    dlc_context_of(ctx)->slots = NULL;
    for (int i = 0; i < cell_count; i++) dlc_value_release(&b->results[i]);
    if (signature->keep_count) dlc_keeps_settle(ctx, keeps, runs, status ? NULL : result);
    return status;
}

static DLC_NOINLINE dlc_status call_typed(dlc_ctx *ctx, const terms *t, dlc_value *result) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    if (signature->is_releaser) DLC_TRY(check_released(ctx));
    DLC_DECLARE_BINDING(b, signature);
    dlc_status status = dlc_values_bind(ctx, &b, t->copy);
    if (!status) {
        dlc_handle *ending = surrendered(ctx);
        bool is_deferred = ending && !b.slots[signature->visible[0]->slot].p;
        status = carry_out(ctx, &b, t, is_deferred, result);
        if (ending && !is_deferred) dlc_handle_ended(ending);
    }
    dlc_binding_end(&b);
    return status;
}

static dlc_status call_variadic(dlc_ctx *ctx, dlc_value *result) {
    dlc_context *context = dlc_context_of(ctx);
    dlc_payload slots[DLC_SLOT_BLOCK] = {
        {.p = ctx}, {.p = (void *)context->args}, {.i = context->count}, {.p = result}};
    dlc_value unused;
    bool switched = false;
    dlc_status status = enter_device(ctx, &switched);
    if (!status) status = run(ctx, slots, &unused);
    if (switched) dlc_cuda_leave(switched);
    context->slots = NULL;
    return status;
}

static dlc_status invoke(dlc_ctx *ctx, const dlc_export *export, const terms *t,
                         dlc_value *result) {
    if (export->overloads->is_variadic) {
        dlc_context_of(ctx)->signature = export->overloads;
        return call_variadic(ctx, result);
    }
    DLC_TRY(dlc_values_choose(ctx, export));
    return call_typed(ctx, t, result);
}

dlc_status dlc_export_invoke(dlc_ctx *ctx, const dlc_export *export, dlc_copy_request *copy,
                             dlc_value *result) {
    return invoke(ctx, export, &(terms){.copy = copy, .takes_saved = true}, result);
}

dlc_status dlc_export_invoke_with(dlc_ctx *ctx, const dlc_export *export, dlc_copy_request *copy,
                                  dlc_runner *runner, void *state, dlc_value *result) {
    return invoke(ctx, export,
                  &(terms){.copy = copy, .knows_outputs = true, .runner = runner, .state = state},
                  result);
}

dlc_status dlc_export_call(dlc_ctx *ctx, void *state, const dlc_value *args, int32_t count,
                           dlc_value *result) {
    (void)args, (void)count; /* the context has them */
    static const terms plain = {0};
    return invoke(ctx, state, &plain, result);
}

dlc_status dlc_export_call_with_scratch(dlc_ctx *ctx, void *state, const dlc_value *args,
                                        int32_t count, dlc_value *result) {
    const dlc_export *export = state;
    int32_t own = export->overloads->visible_count;
    if (count <= own) return dlc_export_call(ctx, state, args, count, result);
    dlc_context_of(ctx)->count = own;
    return invoke(ctx, export, &(terms){.scratch = args + own, .scratch_count = count - own},
                  result);
}
