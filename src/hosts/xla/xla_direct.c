#include "xla/xla_direct.h"

#include "runtime/bind/binder.h"
#include "runtime/call/invoke.h"
#include "runtime/signature/conditions.h"
#include "runtime/signature/library.h"
#include "xla/xla_buffer.h"
#include "xla/xla_error.h"

/* ---- The reader ----------------------------------------------------------------------------- */

enum { NO_TENSOR = DLC_STRING }; /* a tag that no array takes */

typedef struct caller {
    const xla_frame *frame;
    const xla_field *fields;
    int64_t *strides; /* of the tensor that was read last */
} caller;

DLC_INLINE int32_t read_tensor(void *state, const dlc_array_rule *rule, dlc_view *view) {
    const caller *c = state;
    const xla_field *field = &c->fields[rule->position];
    if (DLC_UNLIKELY(field->letter != 't' && field->letter != 'o'))
        return field->letter == 'm' ? DLC_MISSING : field->letter == 'x' ? DLC_BOOL : NO_TENSOR;
    const xla_buffer *buffer = dlc_xla_buffer_of(c->frame, field);
    if (DLC_UNLIKELY(!buffer || (uint64_t)buffer->rank > DLC_MAX_RANK)) return NO_TENSOR;
    bool needs_strides = field->size || (rule->flags & DLC_PARAM_STRIDED);
    if (DLC_UNLIKELY(needs_strides) && !dlc_xla_lay_out(buffer, field, c->strides))
        return NO_TENSOR;
    *view = (dlc_view){.data = buffer->data,
                       .shape = buffer->shape,
                       .strides = c->strides,
                       .ndim = (int32_t)buffer->rank,
                       .dtype = dlc_dtype_word(dlc_xla_dtype_of(buffer)),
                       .traits = DLC_TRAIT_CPU | (field->size ? 0U : DLC_TRAIT_CONTIGUOUS) |
                                 (field->letter == 'o' ? DLC_TRAIT_WRITABLE : 0U),
                       .device = {DLC_DEVICE_CPU, 0},
                       .room = INT64_MAX};
    return DLC_TENSOR;
}

DLC_INLINE dlc_status admit(void *state, const dlc_array_rule *rule) {
    (void)state, (void)rule;
    return DLC_OK;
}

/* A tensor or a string has none for its constant, which no number takes. */
DLC_INLINE dlc_value read_number(void *state, int position) {
    const caller *c = state;
    const xla_field *field = &c->fields[position];
    if (DLC_LIKELY(field->letter != 'n')) return field->constant;
    const xla_buffer *buffer = dlc_xla_buffer_of(c->frame, field);
    return dlc_xla_holds_number(buffer) ? dlc_xla_number_of(buffer, buffer->data) : dlc_none();
}

/* Never reached: bind_any_array declines a dlc_tensor, so that no code for one is compiled in. */
DLC_INLINE dlc_tensor *describe(void *state, const dlc_array_rule *rule, const dlc_view *view) {
    (void)state, (void)rule, (void)view;
    return NULL;
}

/* It is given no signature that has an argument of another kind. */
static const dlc_reader reader = {read_tensor, admit, describe, read_number, NULL};

/* ---- A call --------------------------------------------------------------------------------- */

enum { MOST_SLOTS = 64, MOST_ARRAYS = 16 };

/* Only its thunk sees the context, and all that it gives is in arrays. */
DLC_INLINE bool is_direct(const dlc_signature *signature) {
    return !(signature->uses & ~(uint32_t)(DLC_USES_STRIDES | DLC_USES_DOUBTFUL)) &&
           !(signature->other_count | signature->scratch_count) && !signature->needs_values &&
           !signature->is_variadic && !dlc_returns_result(signature) &&
           signature->slot_count <= MOST_SLOTS && signature->array_count <= MOST_ARRAYS;
}

static DLC_NOINLINE dlc_fault bind_any_array(const dlc_binding *b, const dlc_array_rule *rule,
                                             caller *c) {
    if (rule->flags & DLC_PARAM_DESCRIBED) return dlc_fault_of(DLC_IS_NO_TENSOR, rule->slot, 0);
    dlc_form form = {rule->flags & ~(uint32_t)DLC_PARAM_DESCRIBED, rule->rank, false};
    return dlc_bind_tensor(b, rule, form, &reader, c);
}

DLC_INLINE dlc_fault bind_arrays(const dlc_binding *b, size_t first, size_t end, caller *c) {
    const dlc_array_rule *rules = b->signature->arrays;
    for (const dlc_array_rule *rule = rules + first; rule < rules + end; rule++) {
        dlc_form dense = {rule->flags & DLC_PARAM_BATCH, rule->rank, true};
        if (DLC_UNLIKELY((rule->flags & DLC_FORM_FLAGS) != dense.flags ||
                         dlc_bind_tensor(b, rule, dense, &reader, c)))
            DLC_BIND_TRY(bind_any_array(b, rule, c));
    }
    return 0;
}

DLC_INLINE bool binds(const dlc_binding *b, caller *c) {
    const dlc_signature *signature = b->signature;
    dlc_binding_start(b, signature->first_slots, signature->slot_count);
    for (int i = 0;
         signature->visible_count > signature->array_count && i < signature->visible_count; i++) {
        const dlc_param *param = signature->visible[i];
        if (param->kind == DLC_KIND_NUMBER && dlc_bind_number(b, &param->number, &reader, c))
            return false;
    }
    if (bind_arrays(b, 0, signature->input_count, c)) return false;
    if (DLC_UNLIKELY(signature->uses & DLC_USES_DOUBTFUL))
        dlc_sizes_settle(signature, b->slots, b->batches);
    return !bind_arrays(b, signature->input_count, signature->array_count, c) &&
           !dlc_bind_finish(b) &&
           !(signature->condition_count && dlc_condition_unmet(signature, b->slots, true)) &&
           dlc_arrays_are_plainly_apart(b);
}

static DLC_NOINLINE const dlc_signature *choose(const dlc_export *export, caller *c) {
    return dlc_choose(export, &reader, c);
}

static DLC_NOINLINE xla_error *run(const xla_frame *frame, const dlc_export *export,
                                   const dlc_signature *signature, const dlc_payload *slots) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, &export->function.library->api);
    dlc_value unused;
    context.signature = signature;
    context.slots = slots;
    dlc_status status = dlc_kernel_run(ctx, NULL, signature->rows != NULL, slots, &unused);
    xla_error *error = status ? dlc_xla_error_of(ctx, frame->api) : NULL;
    dlc_context_end(&context);
    return error;
}

bool dlc_xla_call_directly(const xla_frame *frame, const xla_site *site, xla_error **error) {
    const dlc_export *export = site->export;
    if (!site->is_complete || site->result_count != frame->results.count) return false;
    int64_t strides[DLC_MAX_RANK];
    caller c = {frame, site->fields, strides};
    const dlc_signature *signature =
        export->index.families ? choose(export, &c) : export->overloads;
    if (!signature || !is_direct(signature)) return false;
    dlc_payload slots[MOST_SLOTS];
    dlc_batch batches[MOST_SLOTS];
    dlc_span spans[MOST_ARRAYS];
#ifdef __clang_analyzer__ /* which cannot see that each array is bound */
    memset(spans, 0, sizeof spans);
#endif
    dlc_pattern patterns[MOST_ARRAYS];
    dlc_tally tally;
    const dlc_binding b = {signature, slots, batches, spans, patterns, NULL, &tally};
    if (!binds(&b, &c)) return false;
    *error = NULL;
    if (signature->short_thunk && !dlc_may_split(signature, tally.elements)) {
        signature->short_thunk(slots[0], slots[1], slots[2], slots[3], slots[4], slots[5]);
    } else {
        *error = run(frame, export, signature, slots);
    }
    return true;
}
