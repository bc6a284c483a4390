#include "ufunc/ufunc_loop.h"

#include "runtime/base/error.h"
#include "runtime/base/strided_copy.h"
#include "runtime/bind/binder.h"
#include "runtime/call/invoke.h"
#include "runtime/signature/element.h"
#include "runtime/value/complex.h"
#include "runtime/value/tensor_object.h"
#include "ufunc/ufunc_repeat.h"

enum {
    AXES = 1 + DLC_MAX_AXES,
    /* Buffered rows stay in the nearest caches, but are enough to use whole lines of a source whose
     * rows lie side by side. */
    PART_BYTES = 32 << 10,
    LEAST_ROWS = 16,
    MOST_PART_BYTES = 16 << 20,
    BUFFER_ALIGNMENT = 64
};

/* An operand during a run. Its first axis is that of the rows. */
typedef struct place {
    const dlc_operand *operand;
    bool is_input;
    bool is_buffered;
    char *data;
    int64_t size;  /* of an element */
    int64_t count; /* of the elements in a row */
    int64_t shape[AXES];
    int64_t steps[AXES];
    int64_t strides[AXES]; /* in elements, of what the function gets */
    char *buffer;
    size_t capacity;
    union {
        dlc_tensor_object tensor;
        dlc_sequence pair;
    } lent;
    dlc_value parts[2];
    int64_t layout[2 * AXES];
} place;

typedef struct run {
    const dlc_loop *loop;
    place *places;
    dlc_value *args;
    dlc_rows rows[DLC_MAX_OPERANDS]; /* of the part, as the function gets them */
    int64_t most;                    /* rows in a part */
    int64_t count;                   /* of rows in this part */
    bool folds;                      /* a part is one call, whose DLC_BATCH size counts its rows */
    bool may_copy;
    bool needs_copy;
    dlc_copy_request copy;
} run;

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static int argument_count(const dlc_loop *loop) { return loop->export->overloads->visible_count; }

/* ---- Lending -------------------------------------------------------------------------------- */

static dlc_status refuse_keeping(dlc_ctx *ctx, const dlc_tensor_object *lent, dlc_value *result) {
    (void)lent, (void)result;
    return dlc_refuse(ctx, "RuntimeError", "is a part of a ufunc's operand, and cannot be kept");
}

static void describe_core(const dlc_loop *loop, int index, const intptr_t *core_sizes, place *p) {
    const dlc_operand *operand = p->operand = &loop->operands[index];
    p->is_input = index < loop->input_count;
    p->size = operand->dtype.bits / 8;
    p->count = p->shape[0] = 1;
    for (int axis = 0; axis < operand->rank; axis++) {
        p->shape[1 + axis] = core_sizes[loop->axes[operand->first_axis + axis]];
        p->count = (int64_t)((uint64_t)p->count * (uint64_t)p->shape[1 + axis]);
    }
}

static dlc_status lend_array(dlc_ctx *ctx, place *p, void *data, dlc_value *value) {
    static const dlc_tensor_hooks hooks = {.keep = refuse_keeping};
    int first = !p->operand->has_rows;
    dlc_tensor tensor = {.data = data,
                         .device = {DLC_DEVICE_CPU, 0},
                         .ndim = 1 + p->operand->rank - first,
                         .dtype = p->operand->dtype,
                         .shape = p->shape + first,
                         .strides = data == DLC_EMPTY_DATA ? NULL : p->strides + first};
    DLC_TRY(dlc_tensor_check(ctx, &tensor, 0));
    dlc_tensor_object *object = &p->lent.tensor;
    *object = (dlc_tensor_object){
        .header = dlc_lent_header(DLC_TENSOR), .stream = DLC_NO_STREAM, .hooks = &hooks};
    dlc_tensor_object_describe(object, &tensor, p->is_input ? DLC_TENSOR_READ_ONLY : 0, p->layout);
    *value = dlc_object_value(&object->header);
    return DLC_OK;
}

static dlc_value lend_number(place *p, const char *data) {
    dlc_dtype dtype = p->operand->dtype;
    if (dtype.code != DLC_DTYPE_COMPLEX) return dlc_element_load(dtype, data);
    double parts[2];
    dlc_complex_load(dtype, data, parts);
    dlc_sequence *pair = dlc_sequence_start(&p->lent.pair, dlc_lent_header(DLC_ARRAY));
    pair->values = p->parts;
    return dlc_complex_fill(pair, parts[0], parts[1]);
}

static dlc_status store_numbers(dlc_ctx *ctx, const run *r, const dlc_value *result) {
    const dlc_loop *loop = r->loop;
    if (loop->count - loop->input_count > 1) result = dlc_sequence_of(result)->values;
    for (int i = loop->input_count; i < loop->count; i++, result++) {
        const dlc_operand *operand = &loop->operands[i];
        if (operand->is_array) continue;
        if (operand->dtype.code == DLC_DTYPE_COMPLEX) {
            DLC_TRY(dlc_complex_bind(ctx, result, operand->dtype, r->rows[i].first));
        } else {
            dlc_element_store(operand->dtype, result->as, r->rows[i].first);
        }
    }
    return DLC_OK;
}

/* ---- Buffers -------------------------------------------------------------------------------- */

static bool is_folded(const run *r, const place *p) { return r->folds && p->operand->has_rows; }

static int64_t alignment_of(const place *p) {
    return p->operand->alignment > BUFFER_ALIGNMENT ? p->operand->alignment : BUFFER_ALIGNMENT;
}

/* `strides` are those of the tensor that the function gets, or NULL for C's order. */
static void use_buffer(const run *r, place *p, const int64_t *strides) {
    int first = !p->operand->has_rows;
    int ndim = 1 + p->operand->rank;
    p->is_buffered = true;
    dlc_strides_fill(p->strides, p->shape, ndim);
    if (strides) memcpy(p->strides + first, strides, (size_t)(ndim - first) * sizeof *strides);
    if (is_folded(r, p)) return;
    int64_t unit = p->operand->alignment > p->size ? p->operand->alignment / p->size : 1;
    p->strides[0] = p->is_input && !p->steps[0] ? 0 : (p->count + unit - 1) / unit * unit;
}

/* Uses NumPy's own memory, unless its steps are no whole elements or break the alignment. */
static void lay_out(const run *r, place *p) {
    p->shape[0] = is_folded(r, p) ? r->count : 1;
    p->is_buffered = false;
    int64_t remainders = r->count > 1 && !r->folds ? p->steps[0] % p->operand->alignment : 0;
    for (int axis = 0; axis <= p->operand->rank; axis++) {
        p->strides[axis] = p->steps[axis] / p->size;
        remainders |= p->steps[axis] % p->size;
    }
    if (remainders) use_buffer(r, p, NULL);
}

static void transfer(const run *r, const place *p, char *data) {
    dlc_copy_axis axes[AXES];
    for (int axis = 0; axis <= p->operand->rank; axis++) {
        int64_t length = axis ? p->shape[axis] : p->strides[0] ? r->count : 1;
        int64_t ours = p->strides[axis] * p->size;
        axes[axis] = p->is_input ? (dlc_copy_axis){length, ours, p->steps[axis]}
                                 : (dlc_copy_axis){length, p->steps[axis], ours};
    }
    dlc_strided_copy(p->is_input ? p->buffer : data, p->is_input ? data : p->buffer,
                     (size_t)p->size, axes, 1 + p->operand->rank);
}

static dlc_status fill_buffer(dlc_ctx *ctx, const run *r, place *p, char *data) {
    int64_t alignment = alignment_of(p);
    int64_t count =
        is_folded(r, p) ? r->count * p->count : (r->count - 1) * p->strides[0] + p->count;
    size_t size = (size_t)((count * p->size / alignment + 1) * alignment);
    if (size > p->capacity) {
        free(p->buffer);
        p->buffer = aligned_alloc((size_t)alignment, p->capacity = size);
        if (!p->buffer) return dlc_no_memory(ctx);
    }
    if (p->is_input) transfer(r, p, data);
    return DLC_OK;
}

static int64_t rows_to_buffer(const run *r) {
    int64_t bytes = 1;
    for (const place *p = r->places; p < r->places + r->loop->count; p++)
        bytes += p->steps[0] || is_folded(r, p) ? p->count * p->size : 0;
    int64_t rows = PART_BYTES / bytes / LEAST_ROWS * LEAST_ROWS;
    return rows ? rows : least(LEAST_ROWS, MOST_PART_BYTES / bytes + 1);
}

/* ---- A part --------------------------------------------------------------------------------- */

static dlc_status repeat(dlc_ctx *ctx, const dlc_binding *b, void *state) {
    run *r = state;
    return dlc_loop_repeat(ctx, r->loop, b, r->rows, &r->count);
}

static dlc_status call_part(dlc_ctx *ctx, void *state, const dlc_value *args, int32_t count,
                            dlc_value *result) {
    (void)args, (void)count; /* the context has them */
    run *r = state;
    bool repeats = r->count > 1 && !r->folds;
    dlc_status status = dlc_export_invoke_with(ctx, r->loop->export, r->may_copy ? &r->copy : NULL,
                                               repeats ? repeat : NULL, r, result);
    r->needs_copy = status == DLC_NEEDS_COPY;
    if (r->needs_copy) return DLC_OK;
    if (!status && !repeats) status = store_numbers(ctx, r, result);
    dlc_value_release(result);
    return status;
}

static dlc_status attempt(dlc_ctx *ctx, run *r, int64_t start) {
    const dlc_loop *loop = r->loop;
    for (int i = 0; i < loop->count; i++) {
        place *p = &r->places[i];
        dlc_rows *rows = &r->rows[i];
        *rows = (dlc_rows){p->data + start * p->steps[0], p->steps[0]};
        if (p->is_buffered) {
            DLC_TRY(fill_buffer(ctx, r, p, rows->first));
            *rows = (dlc_rows){p->buffer, p->strides[0] * p->size};
        }
        if (p->operand->is_array) {
            DLC_TRY(lend_array(ctx, p, rows->first, &r->args[p->operand->position]));
        } else if (p->is_input) {
            r->args[p->operand->position] = lend_number(p, rows->first);
        }
    }
    dlc_function function = {
        .body = call_part, .state = r, .library = loop->export->function.library};
    return dlc_call(ctx, &function, r->args, argument_count(loop), NULL);
}

static void begin_part(run *r, int64_t count) {
    if (count == r->count) return;
    r->count = count;
    for (place *p = r->places; p < r->places + r->loop->count; p++) {
        if (p->operand->is_array) lay_out(r, p);
    }
}

static bool has_buffers(const run *r) {
    for (int i = 0; i < r->loop->count; i++) {
        if (r->places[i].is_buffered) return true;
    }
    return false;
}

/* Runs one row or more, and leaves their number in the run. */
static dlc_status run_part(dlc_ctx *ctx, run *r, int64_t start, int64_t left) {
    const dlc_loop *loop = r->loop;
    begin_part(r, least(r->most, left));
    /* A bound array is never copied, so in the end the binder gets to say what is wrong with it. */
    for (int tries = 0; true; tries++) {
        if (has_buffers(r)) begin_part(r, least(r->most = least(r->most, rows_to_buffer(r)), left));
        r->may_copy = tries <= 2 * loop->count;
        DLC_TRY(attempt(ctx, r, start));
        if (!r->needs_copy) break;
        for (place *p = r->places; p < r->places + loop->count; p++) {
            if (p->operand->position == r->copy.position) use_buffer(r, p, r->copy.strides);
        }
    }
    for (const place *p = r->places + loop->input_count; p < r->places + loop->count; p++) {
        if (p->is_buffered) transfer(r, p, p->data + start * p->steps[0]);
    }
    return DLC_OK;
}

/* ---- All the rows --------------------------------------------------------------------------- */

static dlc_span span_of(const place *p, int64_t rows) {
    dlc_span span = {(uintptr_t)p->data, (uintptr_t)p->data + (uintptr_t)p->size};
    for (int axis = 0; axis <= p->operand->rank; axis++) {
        int64_t reach = ((axis ? p->shape[axis] : rows) - 1) * p->steps[axis];
        *(reach < 0 ? &span.begin : &span.end) += (uintptr_t)reach;
    }
    return span;
}

/* Whether a row may read what an earlier one wrote, as in `reduce` and `accumulate`. Numbers alone
 * are safe, since each is read when its row's turn has come. */
static bool rows_are_chained(const run *r, int64_t rows) {
    const place *end = r->places + r->loop->count;
    for (const place *out = r->places + r->loop->input_count; out < end; out++) {
        if (out->operand->is_array && out->count && !out->steps[0]) return true;
        for (const place *p = r->places; p < out; p++) {
            bool is_in_step = p->data == out->data && p->steps[0] && p->steps[0] == out->steps[0];
            if ((p->operand->is_array || out->operand->is_array) && !is_in_step && p->count &&
                out->count && dlc_spans_meet(span_of(p, rows), span_of(out, rows)))
                return true;
        }
    }
    return false;
}

static dlc_overlap overlap_with(const place *p, int64_t rows, const dlc_region *other) {
    int64_t shape[AXES + 1];
    int64_t steps[AXES + 1];
    int32_t ndim = 0;
    for (; ndim <= p->operand->rank; ndim++)
        shape[ndim] = ndim ? p->shape[ndim] : rows, steps[ndim] = p->steps[ndim];
    shape[ndim] = p->size, steps[ndim++] = 1;
    dlc_view bytes = {.data = p->data,
                      .shape = shape,
                      .strides = steps,
                      .ndim = ndim,
                      .dtype = dlc_dtype_word(dlc_dtype_of(DLC_DTYPE_UINT, 8)),
                      .device = {DLC_DEVICE_CPU, 0}};
    return dlc_overlap_between(&(dlc_region){&bytes, span_of(p, rows)}, other);
}

/* NumPy knows nothing of a bound array. The binder sees only a part's first row, and neither a
 * result that is a number nor one that is buffered. */
static dlc_status check_bound(dlc_ctx *ctx, const run *r, int64_t rows) {
    const dlc_loop *loop = r->loop;
    for (int i = 0; rows && i < argument_count(loop); i++) {
        if (loop->bound[i].tag != DLC_TENSOR) continue;
        dlc_view view;
        dlc_region bound = dlc_tensor_object_region(dlc_tensor_object_of(&loop->bound[i]), &view);
        for (const place *p = r->places + loop->input_count; p < r->places + loop->count; p++) {
            if (!p->count || !dlc_spans_meet(span_of(p, rows), bound.span) ||
                !overlap_with(p, rows, &bound))
                continue;
            const dlc_signature *signature = loop->export->overloads;
            return dlc_refuse(ctx, "ValueError", "%s(): an output overlaps '%s'; fix a copy of it",
                              signature->name, signature->visible[i]->name);
        }
    }
    return DLC_OK;
}

dlc_status dlc_loop_run(dlc_ctx *ctx, const dlc_loop *loop, char *const *data,
                        const intptr_t *sizes, const intptr_t *steps) {
    place places[loop->count];
    dlc_value args[argument_count(loop)];
    memcpy(args, loop->bound, sizeof args);
    run r;
    r.loop = loop, r.places = places, r.args = args, r.count = 0;
    r.folds = loop->operands[loop->input_count].has_rows;
    for (int i = 0; i < loop->count; i++) {
        place *p = &places[i];
        describe_core(loop, i, sizes + 1, p);
        p->data = data[i], p->steps[0] = steps[i];
        p->is_buffered = false, p->buffer = NULL, p->capacity = 0;
        for (int axis = 0; axis < p->operand->rank; axis++)
            p->steps[1 + axis] = steps[loop->count + p->operand->first_axis + axis];
        r.folds &= p->operand->has_rows || !steps[i];
    }
    DLC_TRY(check_bound(ctx, &r, *sizes));
    bool are_together =
        (r.folds || dlc_loop_may_repeat(loop, steps)) && !rows_are_chained(&r, *sizes);
    r.most = are_together ? *sizes : 1;
    dlc_status status = DLC_OK;
    for (int64_t start = 0; !status && start < *sizes; start += r.count)
        status = run_part(ctx, &r, start, *sizes - start);
    for (int i = 0; i < loop->count; i++) free(places[i].buffer);
    return status;
}

int64_t dlc_loop_elements(const dlc_loop *loop, const intptr_t *sizes) {
    uint64_t count = 0;
    for (int i = 0; i < loop->count; i++) {
        place p;
        describe_core(loop, i, sizes + 1, &p);
        count += (uint64_t)p.count;
    }
    int64_t all = 0;
    return __builtin_mul_overflow(count, *sizes, &all) ? INT64_MAX : all;
}

/* ---- The sizes of results ------------------------------------------------------------------- */

static bool take_sizes(const dlc_loop *loop, const dlc_binding *b, intptr_t *core_sizes) {
    for (int i = loop->input_count; i < loop->count; i++) {
        const dlc_operand *operand = &loop->operands[i];
        for (int axis = 0; axis < operand->rank; axis++) {
            const dlc_array_rule *rule = &b->signature->visible[operand->position]->array;
            intptr_t *size = &core_sizes[loop->axes[operand->first_axis + axis]];
            if (*size < 0) *size = b->slots[rule->axes[operand->has_rows + axis]].i;
            if (*size >= 0) continue;
            *size = -1;
            return false;
        }
    }
    return true;
}

/* The numbers that broadcast are not known yet, and size nothing. What their stand-ins break does
 * not count, since the loop checks the real ones. */
dlc_status dlc_loop_complete_sizes(dlc_ctx *ctx, const dlc_loop *loop, intptr_t *core_sizes) {
    place places[DLC_MAX_OPERANDS];
    memset(places, 0, (size_t)loop->input_count * sizeof *places);
    dlc_value args[argument_count(loop)];
    memcpy(args, loop->bound, sizeof args);
    for (int i = 0; i < loop->input_count; i++) {
        place *p = &places[i];
        describe_core(loop, i, core_sizes, p);
        dlc_value *value = &args[p->operand->position];
        *value = dlc_int(1);
        if (!p->operand->is_array) continue;
        DLC_TRY(lend_array(ctx, p, DLC_EMPTY_DATA, value));
        p->lent.tensor.flags |= DLC_TENSOR_UNPLACED;
    }
    dlc_context own;
    dlc_ctx *binding = dlc_context_start(&own, ctx->api);
    own.args = args;
    own.count = argument_count(loop);
    dlc_status status = dlc_values_choose(binding, loop->export);
    if (!status) {
        DLC_DECLARE_BINDING(b, own.signature);
        status = dlc_values_bind(binding, &b, NULL);
        if (take_sizes(loop, &b, core_sizes)) status = DLC_OK;
        dlc_binding_end(&b);
    }
    if (status) (void)dlc_error_move(ctx, binding);
    dlc_context_end(&own);
    return status;
}
