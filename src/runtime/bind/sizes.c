#include "runtime/bind/sizes.h"

#include "runtime/signature/expression.h"

void dlc_sizes_settle(const dlc_signature *signature, dlc_payload *slots, dlc_batch *batches) {
    static const int64_t no_rows[] = {0};
    for (int i = 0; i < signature->param_count; i++) {
        if (!(signature->params[i].flags & DLC_PARAM_DOUBTFUL) || slots[i].i >= 0) continue;
        slots[i].i = 0;
        batches[i] = (dlc_batch){no_rows, 1};
    }
}

DLC_INLINE bool compute(const dlc_signature *signature, const dlc_computation *step,
                        dlc_payload *slots) {
    const dlc_param *param = step->param;
    dlc_payload *slot = &slots[step->slot];
    if (!step->expression) {
        /* A slot holds a float unrounded, but the copy must equal what the kernel gets. */
        double source = slots[step->source].f;
        if (signature->params[step->source].dtype.bits == 32) source = (float)source;
        return dlc_float_bind(&param->number, source, slot);
    }
    if (dlc_computation_is_optional(step) && !slots[param->slot].p) return true;
    int64_t value = 0;
    return dlc_expression_evaluate(step->expression, slots, &value) &&
           dlc_computation_store(step, slots, value);
}

__attribute__((flatten)) dlc_fault dlc_sizes_compute(const dlc_signature *signature,
                                                     dlc_payload *slots, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        const dlc_computation *step = &signature->computations[i];
        if (DLC_UNLIKELY(!compute(signature, step, slots)))
            return dlc_fault_of(DLC_FAILED_COMPUTATION, step->param->slot, (int)i);
    }
    return 0;
}

/* ---- Dense layouts -------------------------------------------------------------------------- */

/* Of a set of axes, the one that varies fastest if the strides do not say. */
DLC_INLINE int innermost(const dlc_array_rule *rule, uint32_t axes) {
    return rule->flags & DLC_PARAM_COLUMNS ? __builtin_ctz(axes) : 31 - __builtin_clz(axes);
}

/* The next axis outwards is one whose declared stride is `step`, or else one that leaves it open.
 */
DLC_INLINE int next_axis(const dlc_array_rule *rule, const dlc_payload *slots, uint32_t left,
                         int64_t step) {
    for (uint32_t sized = left & rule->sized_strides; sized;) {
        int axis = innermost(rule, sized);
        if (slots[rule->strides[axis]].i == step) return axis;
        sized &= ~(1U << axis);
    }
    uint32_t open = left & ~(uint32_t)rule->sized_strides;
    return innermost(rule, open ? open : left);
}

/* Saturates. No tensor that large can be allocated, and one that is given has other strides. */
DLC_INLINE int64_t times_length(int64_t step, int64_t length) {
    return length > 1 && __builtin_mul_overflow(step, length, &step) ? INT64_MAX : step;
}

/* One for each axis that a strided rule declares. */
static void dense_strides(const dlc_array_rule *rule, const dlc_payload *slots, int64_t *strides) {
    int64_t step = 1;
    for (uint32_t left = (1U << rule->rank) - 1; left;) {
        int axis = next_axis(rule, slots, left, step);
        left &= ~(1U << axis);
        strides[axis] = step;
        step = times_length(step, slots[rule->axes[axis]].i);
    }
}

void dlc_dense_layout(const dlc_array_rule *rule, const dlc_payload *slots, const int64_t *shape,
                      int32_t ndim, int64_t *strides) {
    int64_t declared[DLC_MAX_AXES] = {1};
    bool is_strided = rule->flags & DLC_PARAM_STRIDED;
    if (is_strided) dense_strides(rule, slots, declared);
    /* Up to this one, the axes make up the first that is declared, and are in C's order. */
    int32_t extra = is_strided ? ndim - rule->rank : ndim;
    int64_t step = declared[0];
    for (int32_t i = ndim - 1; i >= 0; i--) {
        strides[i] = i > extra ? declared[i - extra] : step;
        if (i <= extra) step = times_length(step, shape[i]);
    }
}

/* An array that has no memory yet binds the strides that it is going to have. */
static dlc_fault place(const dlc_array_rule *rule, dlc_payload *slots) {
    for (int axis = 0; axis < rule->rank; axis++) {
        if (slots[rule->axes[axis]].i == 0) return 0;
    }
    int64_t dense[DLC_MAX_AXES];
    dense_strides(rule, slots, dense);
    for (int axis = 0; axis < rule->rank; axis++) {
        if (slots[rule->axes[axis]].i > 1 &&
            !dlc_slot_bind(&slots[rule->strides[axis]], dense[axis]))
            return dlc_fault_of(DLC_CANNOT_BE_DENSE, rule->slot, axis);
    }
    return 0;
}

/* A stride that several arrays leave unbound must be long enough for each. `filled` has a bit for
 * each parameter that an earlier one has filled in. */
static dlc_fault fill(const dlc_signature *signature, const dlc_array_rule *rule,
                      dlc_payload *slots, uint64_t *filled) {
    int64_t dense[DLC_MAX_AXES] = {0};
    bool has_dense = false;
    for (int axis = 0; axis < rule->rank; axis++) {
        int slot = rule->strides[axis];
        if (slot >= signature->param_count) continue;
        if (slots[slot].i >= 0 && !(filled[slot / 64] >> slot % 64 & 1)) continue;
        if (!has_dense) dense_strides(rule, slots, dense);
        has_dense = true;
        /* An array without elements has dense strides of 1. */
        int64_t multiple = signature->params[slot].multiple;
        if (dense[axis] < multiple) dense[axis] = multiple;
        if (dense[axis] <= slots[slot].i) continue;
        slots[slot] = signature->first_slots[slot];
        if (!dlc_slot_bind(&slots[slot], dense[axis]))
            return dlc_fault_of(DLC_CANNOT_BE_DENSE, rule->slot, axis);
        filled[slot / 64] |= (uint64_t)1 << slot % 64;
    }
    return 0;
}

dlc_fault dlc_strides_settle(const dlc_signature *signature, dlc_payload *slots,
                             const dlc_pattern *patterns) {
    const dlc_array_rule *end =
        signature->arrays + signature->array_count + signature->scratch_count;
    uint64_t filled[DLC_MAX_PARAMS / 64 + 1] = {0};
    dlc_fault fault = 0;
    for (const dlc_array_rule *rule = signature->arrays; rule < end && !fault; rule++) {
        if ((rule->flags & DLC_PARAM_STRIDED) && patterns[rule->index].run == DLC_UNPLACED_RUN)
            fault = place(rule, slots);
    }
    for (const dlc_array_rule *rule = signature->arrays; rule < end && !fault; rule++) {
        if (rule->flags & DLC_PARAM_STRIDED) fault = fill(signature, rule, slots, filled);
    }
    return fault;
}
