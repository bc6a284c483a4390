#include "runtime/signature/plan.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include "runtime/base/error.h"
#include "runtime/base/view.h"
#include "runtime/signature/expression.h"
#include "runtime/signature/link.h"

typedef struct planner {
    dlc_ctx *ctx;
    dlc_arena *arena;
    dlc_signature *signature;
    dlc_payload *slots;
    int slot_count;
    dlc_computation *computations; /* in the order of the parameters */
} planner;

static const dlc_payload any_size = {~INT64_MAX};

#define invalid(p, param, why) dlc_refuse((p)->ctx, "LoadError", "'%s' %s", (param)->name, (why))

/* The program's locale may spell the point as a comma. */
static double read_double(const char *text, char **end) {
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    locale_t previous = uselocale(plain);
    double value = strtod(text, end);
    uselocale(previous);
    if (plain) freelocale(plain);
    return value;
}

static dlc_status read_constant(planner *p, const dlc_param *param, const char *text,
                                dlc_payload *slot) {
    if (param->kind == DLC_KIND_STRING) {
        slot->p = (void *)text;
        return DLC_OK;
    }
    char *end = NULL;
    dlc_value value;
    errno = 0;
    if (param->number.dtype.code == DLC_DTYPE_FLOAT) {
        value = dlc_float(read_double(text, &end));
        errno = 0; /* a subnormal is no fault */
    } else if (text[0] == '-') {
        value = dlc_int(strtoll(text, &end, 10));
    } else {
        value = dlc_uint(strtoull(text, &end, 10));
    }
    bool valid = !errno && end != text && !*end;
    if (valid && dlc_number_bind(&param->number, &value, slot)) return DLC_OK;
    return invalid(p, param, "has a constant that does not fit it");
}

static dlc_status plan_constant(planner *p, dlc_param *param) {
    return read_constant(p, param, param->text, &p->slots[param->slot]);
}

/* Its rule takes just the one value, and no argument only if that is the default. */
static dlc_status plan_choice(planner *p, dlc_param *param) {
    dlc_payload value = {0};
    DLC_TRY(read_constant(p, param, param->choice, &value));
    if (value.i < param->number.least) return invalid(p, param, "has too large a value");
    if (param->number.has_default) DLC_TRY(plan_constant(p, param));
    param->number.least = param->number.most = value.i;
    param->number.has_default &= p->slots[param->slot].i == value.i;
    return DLC_OK;
}

static dlc_status plan_derived(planner *p, dlc_param *param) {
    dlc_computation step = {.param = param, .what = DLC_COMPUTES_NUMBER, .slot = param->slot};
    const dlc_param *source = dlc_signature_param(p->signature, param->text);
    if (source && source->kind == DLC_KIND_NUMBER && source->dtype.code == DLC_DTYPE_FLOAT &&
        param->dtype.code == DLC_DTYPE_FLOAT &&
        !(source->flags & (DLC_PARAM_DERIVED | DLC_PARAM_OUT))) {
        step.source = source->slot;
    } else {
        step.expression = dlc_expression_parse(p->ctx, p->arena, param->text, p->signature);
        if (!step.expression) return DLC_ERROR;
    }
    p->computations[p->signature->computation_count++] = step;
    return DLC_OK;
}

static bool needs_inferred_stride(const dlc_signature *signature, const dlc_computation *step) {
    for (int i = 0; i < signature->param_count; i++) {
        if ((signature->params[i].flags & DLC_PARAM_STRIDE) &&
            dlc_expression_uses(step->expression, i))
            return true;
    }
    return false;
}

/* Gives a size or a stride a slot of its own, which learns it from the tensor or holds a constant.
 * Any other expression is compared with the slot afterwards. */
static dlc_status plan_expression(planner *p, dlc_computation *step, const char *text,
                                  uint16_t *slot) {
    step->slot = *slot = (uint16_t)p->slot_count++;
    p->slots[*slot] = any_size;
    if (step->what == DLC_COMPUTES_AXIS && strcmp(text, "*") == 0) {
        bool is_output = step->param->flags & DLC_PARAM_OUT;
        return is_output ? invalid(p, step->param, "is an output of unknown size") : DLC_OK;
    }
    step->expression = dlc_expression_parse(p->ctx, p->arena, text, p->signature);
    if (!step->expression) return DLC_ERROR;
    if (step->expression->operation == DLC_OPERATION_CONSTANT) {
        p->slots[*slot].i = step->expression->value;
    } else {
        p->computations[p->signature->computation_count++] = *step;
    }
    return DLC_OK;
}

/* A size or a stride that must be a multiple of something is compared with itself, rounded. */
static dlc_status plan_multiple(planner *p, dlc_computation step, const dlc_param *integer) {
    if (!integer->multiple) return DLC_OK;
    char text[DLC_MAX_NAME + 32];
    (void)snprintf(text, sizeof text, "%s / %u * %u", integer->name, integer->multiple,
                   integer->multiple);
    step.slot = integer->slot;
    step.expression = dlc_expression_parse(p->ctx, p->arena, text, p->signature);
    if (!step.expression) return DLC_ERROR;
    p->computations[p->signature->computation_count++] = step;
    return DLC_OK;
}

static dlc_status plan_axis(planner *p, dlc_param *param, int axis) {
    const dlc_param *size = dlc_signature_param(p->signature, param->axes[axis]);
    dlc_computation step = {.param = param, .what = DLC_COMPUTES_AXIS, .axis = axis};
    if (size && dlc_is_inferred_size(size)) {
        param->array.axes[axis] = (uint16_t)size->slot;
        if (!(size->flags & DLC_PARAM_BATCH)) return plan_multiple(p, step, size);
        /* Nothing would tell which of a tensor's axes are the batch's, and which count bytes. */
        if ((param->flags & (DLC_PARAM_BYTES | DLC_PARAM_OUT)) == DLC_PARAM_BYTES)
            return invalid(p, param, "counts bytes, so it cannot give a batch size");
        param->array.flags |= DLC_PARAM_BATCH;
        return axis == 0 ? DLC_OK : invalid(p, param, "has a batch size after its first axis");
    }
    DLC_TRY(plan_expression(p, &step, param->axes[axis], &param->array.axes[axis]));
    return needs_inferred_stride(p->signature, &step)
               ? invalid(p, param, "has a dimension that needs an inferred stride")
               : DLC_OK;
}

static bool names(const char *const *texts, int count, const char *name) {
    while (count > 0 && strcmp(texts[count - 1], name) != 0) count--;
    return count > 0;
}

static dlc_status plan_stride(planner *p, dlc_param *param, int axis) {
    dlc_array_rule *rule = &param->array;
    const char *text = param->strides[axis];
    const dlc_param *named = dlc_signature_param(p->signature, text);
    bool is_free = named && (named->flags & DLC_PARAM_STRIDE);
    /* One of the array's own sizes is known by the time that its strides are read. */
    bool is_own_size =
        named && (named->flags & DLC_PARAM_INFERRED) && names(param->axes, param->rank, text);
    dlc_computation step = {.param = param, .what = DLC_COMPUTES_STRIDE, .axis = axis};
    if (is_free || is_own_size) {
        rule->strides[axis] = (uint16_t)named->slot;
        if (is_free) DLC_TRY(plan_multiple(p, step, named));
    } else {
        DLC_TRY(plan_expression(p, &step, text, &rule->strides[axis]));
    }
    if (!is_free && !needs_inferred_stride(p->signature, &step))
        rule->sized_strides |= (uint16_t)(1U << axis);
    if (axis == 0 && !named && p->slots[rule->strides[0]].i == 1) rule->flags |= DLC_PARAM_COLUMNS;
    return DLC_OK;
}

static dlc_status plan_array(planner *p, dlc_param *param) {
    dlc_array_rule *rule = &param->array;
    bool typed = param->kind == DLC_KIND_ARRAY;
    uint32_t alignment = typed ? dlc_dtype_alignment(param->dtype) : 1;
    if (param->alignment > alignment) alignment = param->alignment;
    *rule = (dlc_array_rule){.dtype = dlc_dtype_word(param->dtype),
                             /* The codes of int and uint differ in their lowest bit. */
                             .dtype_mask = !typed || (param->flags & DLC_PARAM_BYTES) ? 0
                                           : param->flags & DLC_PARAM_ANY_BYTE        ? ~1U
                                                                                      : ~0U,
                             .needs = (typed && !param->stride_count ? DLC_TRAIT_CONTIGUOUS : 0U) |
                                      (p->signature->is_cuda ? DLC_TRAIT_CUDA
                                       : typed               ? DLC_TRAIT_CPU
                                                             : 0U) |
                                      (param->flags & DLC_PARAM_WRITE ? DLC_TRAIT_WRITABLE : 0U),
                             .alignment_mask = alignment - 1,
                             .flags = param->flags |
                                      (typed ? 0U : DLC_PARAM_FLAT | DLC_PARAM_DESCRIBED) |
                                      (param->stride_count ? DLC_PARAM_STRIDED : 0U),
                             .slot = (uint8_t)param->slot,
                             .position = (uint8_t)param->position,
                             .rank = (uint8_t)param->rank,
                             .result = (uint8_t)param->result,
                             .element_size = (uint8_t)(dlc_element_bits(param->dtype, 0) / 8),
                             .dtype_index = dlc_dtype_index(param->dtype)};
    for (int axis = 0; axis < param->rank; axis++) DLC_TRY(plan_axis(p, param, axis));
    for (int axis = 0; axis < param->stride_count; axis++) DLC_TRY(plan_stride(p, param, axis));
    return DLC_OK;
}

/* Finds what gives an inferred integer: an input's size, or else any array's stride. */
static dlc_status trace_inferred(planner *p, dlc_param *param) {
    bool is_size = false;
    bool is_certain = false;
    bool is_stride = false;
    for (int i = 0; i < p->signature->param_count; i++) {
        const dlc_param *array = &p->signature->params[i];
        bool gives =
            !(array->flags & DLC_PARAM_OUT) && names(array->axes, array->rank, param->name);
        is_size |= gives;
        is_certain |= gives && !(array->flags & DLC_PARAM_OPTIONAL);
        is_stride |= names(array->strides, array->stride_count, param->name);
    }
    is_stride &= !(param->flags & DLC_PARAM_BATCH);
    if (!dlc_is_integer_type(param->dtype) || !(is_size || is_stride))
        return invalid(p, param, "is no size of an input");
    param->flags |= !is_size ? DLC_PARAM_STRIDE : is_certain ? 0U : DLC_PARAM_DOUBTFUL;
    return DLC_OK;
}

static bool is_given_address(const dlc_param *param) {
    return param->kind == DLC_KIND_ADDRESS && param->position >= 0;
}

static void add_result(dlc_signature *signature, dlc_param *param) {
    param->result = signature->result_count++;
    signature->results[param->result] = param;
}

static dlc_status plan_param(planner *p, dlc_param *param) {
    if (dlc_signature_param(p->signature, param->name) != param) {
        return invalid(p, param, "names two parameters");
    }
    p->signature->keep_count += (param->flags & DLC_PARAM_KEEP) != 0;
    if ((param->flags & (DLC_PARAM_OUT | DLC_PARAM_UPDATED)) && !(param->flags & DLC_PARAM_SCRATCH))
        add_result(p->signature, param);
    if (dlc_takes_tensor(param)) return plan_array(p, param);
    if (param->kind == DLC_KIND_STREAM && !p->signature->is_cuda)
        return invalid(p, param, "is a stream in a function that is not for CUDA");
    if (param->kind == DLC_KIND_HANDLE || is_given_address(param))
        param->handle_slot = p->slot_count++;
    if (param->kind == DLC_KIND_COMPLEX) {
        param->parts_slot = p->slot_count;
        p->slot_count += 2;
    }
    bool is_numeric = dlc_kinds[param->kind].is_numeric;
    param->number =
        dlc_number_rule_of(is_numeric ? param->dtype : dlc_dtype_of(DLC_DTYPE_UINT, 64));
    param->number.slot = (uint8_t)param->slot;
    param->number.position = (uint8_t)param->position;
    param->number.has_default = param->flags & DLC_PARAM_DEFAULT;
    param->number.is_character = param->flags & DLC_PARAM_CHARACTER;

    if (param->choice) return plan_choice(p, param);
    if (param->flags & (DLC_PARAM_DEFAULT | DLC_PARAM_FIXED)) return plan_constant(p, param);
    if (param->flags & DLC_PARAM_DERIVED) return plan_derived(p, param);
    if (param->flags & DLC_PARAM_INFERRED) p->slots[param->slot].i = ~param->number.most;
    return DLC_OK;
}

static bool is_visible(const dlc_param *param) {
    if (param->flags & (DLC_PARAM_INFERRED | DLC_PARAM_FIXED | DLC_PARAM_DERIVED)) return false;
    if (param->flags & DLC_PARAM_SCRATCH) return false;
    /* Of the outputs, the caller may give only arrays. */
    return dlc_kinds[param->kind].is_given &&
           (dlc_takes_tensor(param) || !(param->flags & DLC_PARAM_OUT));
}

static void place(dlc_signature *signature, dlc_param *param) {
    param->position = signature->visible_count;
    signature->visible[signature->visible_count++] = param;
}

static void assign_positions(dlc_signature *signature) {
    bool after_default = false;
    for (int i = 0; i < signature->param_count; i++) {
        dlc_param *param = &signature->params[i];
        param->position = -1;
        if (!is_visible(param) || (param->flags & (DLC_PARAM_OUT | DLC_PARAM_KEYWORD))) continue;
        if (dlc_may_be_omitted(param) || !after_default) place(signature, param);
        after_default |= dlc_may_be_omitted(param);
    }
    signature->positional_count = signature->visible_count;
    /* Outputs come last, so that a C caller can leave them out. */
    for (uint32_t out = 0; out <= DLC_PARAM_OUT; out += DLC_PARAM_OUT) {
        for (int i = 0; i < signature->param_count; i++) {
            dlc_param *param = &signature->params[i];
            if (is_visible(param) && param->position < 0 && (param->flags & DLC_PARAM_OUT) == out) {
                place(signature, param);
            }
        }
    }
}

static void gather_arrays(dlc_signature *signature, dlc_array_rule *arrays) {
    enum { WRITTEN = DLC_PARAM_WRITE, OUTPUT = DLC_PARAM_WRITE | DLC_PARAM_OUT };
    static const uint32_t groups[] = {0, WRITTEN, OUTPUT};
    for (size_t k = 0; k < DLC_LENGTH(groups); k++) {
        if (groups[k] == WRITTEN) signature->read_count = signature->array_count;
        if (groups[k] == OUTPUT) signature->input_count = signature->array_count;
        for (int i = 0; i < signature->param_count; i++) {
            dlc_param *param = &signature->params[i];
            if (!dlc_takes_tensor(param) ||
                (param->flags & (OUTPUT | DLC_PARAM_SCRATCH)) != groups[k])
                continue;
            param->array.index = signature->array_count++;
            arrays[param->array.index] = param->array;
        }
    }
    signature->arrays = arrays;
}

static void gather_scratch(dlc_signature *signature, dlc_array_rule *arrays) {
    static const uint32_t groups[] = {DLC_PARAM_SCRATCH | DLC_PARAM_SAVED, DLC_PARAM_SCRATCH};
    for (size_t k = 0; k < DLC_LENGTH(groups); k++) {
        signature->saved_count = signature->scratch_count;
        for (int i = 0; i < signature->param_count; i++) {
            dlc_param *param = &signature->params[i];
            if ((param->flags & groups[0]) != groups[k]) continue;
            param->result = param->array.result =
                (uint8_t)(signature->result_count + signature->scratch_count);
            param->array.index = (uint8_t)(signature->array_count + signature->scratch_count++);
            arrays[param->array.index] = param->array;
        }
    }
}

static void gather_others(dlc_signature *signature, uint8_t *ctx_slots) {
    for (int i = 0; i < signature->param_count; i++) {
        const dlc_param *param = &signature->params[i];
        bool is_other =
            param->position >= 0 ? param->kind != DLC_KIND_NUMBER : param->flags & DLC_PARAM_OUT;
        if (is_other && !dlc_takes_tensor(param))
            signature->others[signature->other_count++] = param;
        if (param->kind == DLC_KIND_CTX) ctx_slots[signature->ctx_count++] = (uint8_t)i;
    }
    signature->ctx_slots = ctx_slots;
}

static void order_computations(const planner *p, dlc_computation *ordered) {
    dlc_signature *signature = p->signature;
    uint16_t count = 0;
    for (int late = 0; late <= 1; late++) {
        signature->sized_count = count;
        for (int i = 0; i < signature->computation_count; i++) {
            if (needs_inferred_stride(signature, &p->computations[i]) == late)
                ordered[count++] = p->computations[i];
        }
    }
    signature->computations = ordered;
}

/* Text and handles are made, and can fail to be, through a context. */
static uint32_t used_by_result(const dlc_param *param) {
    if (dlc_passes_whole(param)) return DLC_USES_CONTEXT;
    return param->kind == DLC_KIND_STRING || param->kind == DLC_KIND_HANDLE ? DLC_USES_CONTEXT : 0;
}

static uint32_t used_by(const dlc_param *param) {
    return (param->stride_count ? DLC_USES_STRIDES : 0U) |
           (param->flags & DLC_PARAM_DOUBTFUL ? DLC_USES_DOUBTFUL : 0U) |
           (param->kind == DLC_KIND_HANDLE ? DLC_USES_HANDLES : 0U) |
           (is_given_address(param) ? DLC_USES_ADDRESSES : 0U) |
           (param->kind == DLC_KIND_CTX ? DLC_USES_CONTEXT : 0U) |
           (param->flags & DLC_PARAM_OUT ? used_by_result(param) : 0U);
}

static void note_uses(dlc_signature *signature) {
    signature->uses =
        used_by_result(&signature->returns) | (signature->is_cuda ? DLC_USES_CONTEXT : 0U);
    for (int i = 0; i < signature->param_count; i++)
        signature->uses |= used_by(&signature->params[i]);
    /* Both hold on to arguments. */
    signature->needs_values = signature->keep_count || signature->returns.kind == DLC_KIND_MEMORY;
}

dlc_status dlc_signature_plan(dlc_ctx *ctx, dlc_arena *arena, dlc_signature *signature) {
    size_t count = (size_t)signature->param_count;
    size_t most_steps = count;
    for (size_t i = 0; i < count; i++)
        most_steps += (size_t)(signature->params[i].rank + signature->params[i].stride_count);
    planner p = {.ctx = ctx,
                 .arena = arena,
                 .signature = signature,
                 .slots = dlc_arena_zeroed(arena, 2 * count + most_steps + DLC_SLOT_BLOCK,
                                           sizeof(dlc_payload)),
                 .slot_count = signature->param_count,
                 .computations = dlc_arena_zeroed(arena, most_steps, sizeof(dlc_computation))};
    dlc_array_rule *arrays = dlc_arena_zeroed(arena, count, sizeof *arrays);
    uint8_t *ctx_slots = dlc_arena_zeroed(arena, count, 1);
    signature->visible = dlc_arena_zeroed(arena, count, sizeof(dlc_param *));
    signature->others = dlc_arena_zeroed(arena, count, sizeof(dlc_param *));
    signature->results = dlc_arena_zeroed(arena, count + 1, sizeof(dlc_param *));
    if (!p.slots || !p.computations || !arrays || !ctx_slots || !signature->visible ||
        !signature->others || !signature->results) {
        return dlc_no_memory(ctx);
    }
    assign_positions(signature);
    if (dlc_returns_result(signature)) add_result(signature, &signature->returns);
    for (size_t i = 0; i < count; i++) {
        if (signature->params[i].flags & DLC_PARAM_INFERRED)
            DLC_TRY(trace_inferred(&p, &signature->params[i]));
    }
    for (size_t i = 0; i < count; i++) DLC_TRY(plan_param(&p, &signature->params[i]));
    dlc_computation *ordered =
        dlc_arena_zeroed(arena, signature->computation_count, sizeof *ordered);
    if (!ordered) return dlc_no_memory(ctx);
    order_computations(&p, ordered);
    gather_arrays(signature, arrays);
    gather_scratch(signature, arrays);
    gather_others(signature, ctx_slots);
    note_uses(signature);
    int blocks = p.slot_count ? (p.slot_count + DLC_SLOT_BLOCK - 1) / DLC_SLOT_BLOCK : 1;
    signature->slot_count = (uint16_t)(blocks * DLC_SLOT_BLOCK);
    signature->first_slots = p.slots;
    return DLC_OK;
}
