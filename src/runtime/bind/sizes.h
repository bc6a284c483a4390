/* What follows from the tensors once all are bound: computed sizes and numbers, the strides that no
 * tensor gave, and the layouts of new outputs. */
#ifndef DLC_SIZES_H
#define DLC_SIZES_H

#include "runtime/bind/binding.h"

/* Room for the shape or the strides of an output. */
#define DLC_OUTPUT_AXES (DLC_MAX_RANK + DLC_MAX_AXES)

/* A size that only an absent array would have given is zero. */
void dlc_sizes_settle(const dlc_signature *signature, dlc_payload *slots, dlc_batch *batches);

/* Whether it is left out when its array is. */
DLC_INLINE bool dlc_computation_is_optional(const dlc_computation *step) {
    return step->param->flags & DLC_PARAM_OPTIONAL;
}

/* Checks or learns the value of a computation's expression. */
DLC_INLINE bool dlc_computation_store(const dlc_computation *step, dlc_payload *slots,
                                      int64_t value) {
    dlc_payload *slot = &slots[step->slot];
    if (step->what == DLC_COMPUTES_NUMBER) return dlc_int_bind(&step->param->number, value, slot);
    return value >= 0 && dlc_slot_bind(slot, value);
}

/* Runs the computations from `first` up to `end`. */
dlc_fault dlc_sizes_compute(const dlc_signature *signature, dlc_payload *slots, size_t first,
                            size_t end);

/* Gives each stride that is still unknown its dense value. An array that has no memory yet must
 * then be dense. */
dlc_fault dlc_strides_settle(const dlc_signature *signature, dlc_payload *slots,
                             const dlc_pattern *patterns);

/* The strides of a dense tensor that fits the rule, in the order that the rule implies. */
void dlc_dense_layout(const dlc_array_rule *rule, const dlc_payload *slots, const int64_t *shape,
                      int32_t ndim, int64_t *strides);

/* Fills the shape of a new output, and gives its rank. */
DLC_INLINE int32_t dlc_output_shape(const dlc_array_rule *rule, const dlc_payload *slots,
                                    const dlc_batch *batches, int64_t *shape) {
    int32_t ndim = 0;
    int32_t axis = 0;
    if (rule->flags & DLC_PARAM_BATCH) {
        const dlc_batch *batch = &batches[rule->axes[axis++]];
        for (; ndim < batch->ndim; ndim++) shape[ndim] = batch->shape[ndim];
    }
    while (axis < rule->rank) shape[ndim++] = slots[rule->axes[axis++]].i;
    return ndim;
}

/* Describes a new output, which may be too large to be valid. `room` holds twice DLC_OUTPUT_AXES.
 * The strides are NULL where they are C's. */
DLC_INLINE dlc_tensor dlc_output_describe(const dlc_array_rule *rule, const dlc_payload *slots,
                                          const dlc_batch *batches, dlc_device device,
                                          int64_t *room) {
    int32_t ndim = dlc_output_shape(rule, slots, batches, room);
    int64_t *strides = rule->flags & DLC_PARAM_STRIDED ? room + DLC_OUTPUT_AXES : NULL;
    if (strides) dlc_dense_layout(rule, slots, room, ndim, strides);
    return (dlc_tensor){DLC_EMPTY_DATA, device,  ndim, dlc_word_dtype(rule->dtype),
                        room,           strides, 0};
}

#endif
