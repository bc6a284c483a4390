#include "runtime/bind/refusal.h"

#include <inttypes.h>

#include "runtime/base/text.h"
#include "runtime/bind/advice.h"
#include "runtime/bind/aliasing.h"
#include "runtime/bind/choice.h"
#include "runtime/bind/givers.h"
#include "runtime/bind/scalars.h"
#include "runtime/signature/conditions.h"
#include "runtime/signature/library.h"
#include "runtime/value/error_location.h"
#include "runtime/value/tensor_object.h"
#include "runtime/value/value_kind.h"

static dlc_status refuse_non_tensor(dlc_ctx *ctx, const dlc_param *param, const dlc_value *value) {
    dlc_text text = {0};
    dlc_advise_on_non_tensor(&text, param, value);
    return dlc_refuse(ctx, "TypeError", "must be a tensor, not %s%s", dlc_value_kind(value),
                      text.data);
}

static void add_texts(dlc_text *text, const char *const *texts, int count) {
    dlc_text_add(text, "(");
    for (int i = 0; i < count; i++) dlc_text_add(text, "%s%s", i ? ", " : "", texts[i]);
    dlc_text_add(text, count == 1 ? ",)" : ")");
}

/* "d = 8 from 'x'". Given `batches`, a DLC_BATCH size shows its axes and not their product. */
static void add_size(dlc_text *text, const dlc_context *context, const dlc_param *size,
                     const dlc_payload *slots, const dlc_batch *batches) {
    dlc_text_add(text, "%s = ", size->name);
    if (batches && (size->flags & DLC_PARAM_BATCH)) {
        dlc_text_add_sizes(text, batches[size->slot].shape, batches[size->slot].ndim);
    } else if (size->dtype.code == DLC_DTYPE_UINT) {
        dlc_text_add(text, "%" PRIu64, slots[size->slot].u);
    } else {
        dlc_text_add(text, "%" PRId64, slots[size->slot].i);
    }
    const dlc_param *giver = dlc_giver_of(context, size, slots);
    if (giver) dlc_text_add(text, " from '%s'", giver->name);
}

static void add_operands(dlc_text *text, const dlc_context *context,
                         const dlc_expression *expression, const dlc_payload *slots,
                         const dlc_batch *batches) {
    const char *joint = " with ";
    for (int i = 0; i < context->signature->param_count; i++) {
        if (!dlc_expression_uses(expression, i)) continue;
        dlc_text_add(text, "%s", joint);
        add_size(text, context, &context->signature->params[i], slots, batches);
        joint = " and ";
    }
}

/* " with d = 8 from 'x'", for all that a size's or a stride's slot follows from. */
static void add_sources(dlc_text *text, const dlc_context *context, const dlc_binding *b,
                        int slot) {
    const dlc_signature *signature = b->signature;
    if (slot < signature->param_count) {
        dlc_text_add(text, " with ");
        add_size(text, context, &signature->params[slot], b->slots, b->batches);
        return;
    }
    for (int i = 0; i < signature->computation_count; i++) {
        const dlc_computation *step = &signature->computations[i];
        if (step->slot == slot && step->what != DLC_COMPUTES_NUMBER)
            add_operands(text, context, step->expression, b->slots, b->batches);
    }
}

/* The parameter that a size or a stride was too large for, or NULL. */
static const dlc_param *overflowed(const dlc_binding *b, int slot) {
    bool is_unbound = slot < b->signature->param_count && b->slots[slot].i < 0;
    return is_unbound ? &b->signature->params[slot] : NULL;
}

/* `axis` is the declared axis that differs, or -1 if the rank does. */
static dlc_status refuse_shape(dlc_ctx *ctx, const dlc_binding *b, const dlc_param *param,
                               int axis) {
    const dlc_tensor *tensor = &dlc_given_tensor(dlc_context_of(ctx), param)->tensor;
    const dlc_param *size = axis < 0 ? NULL : overflowed(b, param->array.axes[axis]);
    dlc_text text = {0};
    dlc_text_add_sizes(&text, tensor->shape, tensor->ndim);
    if (size) {
        return dlc_refuse(ctx, "OverflowError", "has shape %s, so %s does not fit %s", text.data,
                          size->name, dlc_dtype_name(size->dtype).text);
    }
    bool counts_bytes = param->flags & DLC_PARAM_BYTES;
    if (counts_bytes) dlc_text_add(&text, " of %s", dlc_dtype_name(tensor->dtype).text);
    dlc_text_add(&text, ", expected ");
    add_texts(&text, param->axes, param->rank);
    if (counts_bytes) dlc_text_add(&text, " in bytes");
    if (axis < 0) {
        bool batched = counts_bytes || (param->array.flags & DLC_PARAM_BATCH);
        dlc_text_add(&text, ", of rank %d%s", param->rank - batched, batched ? " or more" : "");
    } else {
        add_sources(&text, dlc_context_of(ctx), b, param->array.axes[axis]);
    }
    return dlc_refuse(ctx, "ValueError", "has shape %s", text.data);
}

static void add_layout(dlc_text *text, const dlc_tensor *tensor) {
    dlc_text_add(text, "shape ");
    dlc_text_add_sizes(text, tensor->shape, tensor->ndim);
    dlc_text_add(text, ", strides ");
    dlc_text_add_sizes(text, tensor->strides, tensor->ndim);
    dlc_text_add(text, " in elements");
}

static const char *dtype_text(const dlc_param *param, dlc_name *room) {
    *room = dlc_element_name(param->dtype);
    return param->flags & DLC_PARAM_ANY_BYTE ? "int8 or uint8" : room->text;
}

static dlc_status refuse_dtype(dlc_ctx *ctx, const dlc_param *param) {
    dlc_dtype dtype = dlc_given_tensor(dlc_context_of(ctx), param)->tensor.dtype;
    dlc_name name;
    dlc_text text = {0};
    dlc_advise_on_dtype(&text, param, dtype);
    return dlc_refuse(ctx, "TypeError", "has dtype %s, expected %s%s", dlc_dtype_name(dtype).text,
                      dtype_text(param, &name), text.data);
}

static dlc_status refuse_strides(dlc_ctx *ctx, const dlc_binding *b, const dlc_param *param,
                                 dlc_reason reason, int axis) {
    const dlc_tensor_object *object = dlc_given_tensor(dlc_context_of(ctx), param);
    bool is_new = !object || (object->flags & DLC_TENSOR_UNPLACED) || reason == DLC_CANNOT_BE_DENSE;
    bool has_axis = reason == DLC_WRONG_STRIDE || reason == DLC_CANNOT_BE_DENSE;
    const dlc_param *stride = has_axis ? overflowed(b, param->array.strides[axis]) : NULL;
    dlc_text text = {0};
    dlc_text_add(&text, is_new ? "would be dense" : "has ");
    if (!is_new) add_layout(&text, &object->tensor);
    if (stride) {
        return dlc_refuse(ctx, "OverflowError", "%s, so %s does not fit %s", text.data,
                          stride->name, dlc_dtype_name(stride->dtype).text);
    }
    if (reason == DLC_NEGATIVE_STRIDE) {
        dlc_text_add(&text, ", but a stride cannot be negative");
    } else if (reason == DLC_SCATTERED_BATCH) {
        dlc_text_add(&text, ", so its axes for %s have no one stride", param->axes[0]);
    } else {
        dlc_text_add(&text, is_new ? ", but its strides must be " : ", expected strides ");
        add_texts(&text, param->strides, param->rank);
        add_sources(&text, dlc_context_of(ctx), b, param->array.strides[axis]);
    }
    if (!object && param->position >= 0)
        dlc_text_add(&text, "; pass %s= with those strides", param->name);
    if (!is_new) dlc_advise_on_layout(&text, dlc_context_of(ctx), b, param);
    return dlc_refuse(ctx, "ValueError", "%s", text.data);
}

dlc_status dlc_refuse_traits(dlc_ctx *ctx, const dlc_binding *b, const dlc_param *param,
                             uint32_t needs) {
    const dlc_tensor_object *object = dlc_given_tensor(dlc_context_of(ctx), param);
    const dlc_tensor *tensor = &object->tensor;
    uint32_t lacking = needs & ~dlc_tensor_object_view(object).traits;
    dlc_text text = {0};
    if (lacking & DLC_TRAIT_DEVICES) {
        if (tensor->device.type == DLC_DEVICE_CUDA)
            dlc_text_add(&text, ", or declare the function DLC_CUDA if it is for the GPU");
        dlc_advise_on_copy(&text, param);
        return dlc_refuse(ctx, "ValueError", "is on device %s, expected %s; move it there first%s",
                          dlc_device_name(tensor->device).text,
                          lacking & DLC_TRAIT_CUDA ? "a CUDA device" : "the CPU", text.data);
    }
    if (!(lacking & DLC_TRAIT_CONTIGUOUS)) return dlc_refuse_read_only(ctx);
    add_layout(&text, tensor);
    dlc_text_add(&text, ")");
    dlc_advise_on_layout(&text, dlc_context_of(ctx), b, param);
    return dlc_refuse(ctx, "ValueError", "is not C-contiguous (%s", text.data);
}

/* The step checks an inferred integer that counts the lanes of vectors. */
static dlc_status refuse_multiple(dlc_ctx *ctx, const dlc_binding *b, const dlc_computation *step) {
    const dlc_param *integer = &b->signature->params[step->slot];
    dlc_text text = {0};
    add_size(&text, dlc_context_of(ctx), integer, b->slots, b->batches);
    if (step->what == DLC_COMPUTES_STRIDE) {
        dlc_text_add(&text, "; dlcall never copies, so pass a contiguous copy");
        dlc_advise_on_copy(&text, step->param);
    }
    return dlc_refuse(
        ctx, "ValueError", "holds vectors, so its %s must be a multiple of %u, but %s",
        step->what == DLC_COMPUTES_AXIS ? "last axis" : "stride", integer->multiple, text.data);
}

static dlc_status refuse_computation(dlc_ctx *ctx, const dlc_binding *b,
                                     const dlc_computation *step) {
    const dlc_param *param = step->param;
    if (step->slot < b->signature->param_count && b->signature->params[step->slot].multiple)
        return refuse_multiple(ctx, b, step);
    int64_t value = 0;
    bool known = step->expression && dlc_expression_evaluate(step->expression, b->slots, &value);
    bool is_axis = step->what == DLC_COMPUTES_AXIS;
    if (step->what != DLC_COMPUTES_NUMBER && known && value >= 0) {
        return is_axis ? refuse_shape(ctx, b, param, step->axis)
                       : refuse_strides(ctx, b, param, DLC_WRONG_STRIDE, step->axis);
    }
    dlc_text text = {0};
    add_operands(&text, dlc_context_of(ctx), step->expression, b->slots, b->batches);
    if (step->what == DLC_COMPUTES_NUMBER) {
        return dlc_refuse(ctx, "OverflowError", "is fixed to %s, which does not fit %s%s",
                          param->text, dlc_dtype_name(param->dtype).text, text.data);
    }
    return dlc_refuse(ctx, "ValueError", "has the %s [%s], which %s%s",
                      is_axis ? "dimension" : "stride",
                      (is_axis ? param->axes : param->strides)[step->axis],
                      known ? "is negative" : DLC_HAS_NO_VALUE, text.data);
}

static dlc_status refuse_condition(dlc_ctx *ctx, const dlc_binding *b,
                                   const dlc_condition *condition) {
    int64_t truth = 0;
    bool is_known = dlc_expression_evaluate(condition->expression, b->slots, &truth);
    dlc_text text = {0};
    add_operands(&text, dlc_context_of(ctx), condition->expression, b->slots, NULL);
    dlc_error_set(ctx, "ValueError", "requires %s, which %s%s", condition->text,
                  is_known ? "is false" : DLC_HAS_NO_VALUE, text.data);
    return dlc_locate_in_function(ctx);
}

static dlc_status refuse_alignment(dlc_ctx *ctx, const dlc_tensor *tensor, uint32_t mask,
                                   const char *on_copy) {
    uint32_t alignment = (mask | (dlc_dtype_alignment(tensor->dtype) - 1)) + 1;
    dlc_text text = {0};
    dlc_advise_on_alignment(&text, tensor, alignment);
    return dlc_refuse(ctx, "ValueError", "is at address %p, which is not aligned to %u bytes%s%s",
                      tensor->data, alignment, text.data, on_copy);
}

dlc_status dlc_refuse_described(dlc_ctx *ctx, dlc_reason reason, const dlc_tensor *tensor) {
    if (reason != DLC_IS_PADDED) return refuse_alignment(ctx, tensor, 0, DLC_COPY_MAY_BE_WRITTEN);
    return dlc_refuse(
        ctx, "TypeError",
        "has %s elements padded to a byte each, which a dlc_tensor would show as "
        "packed; pass .view(np.uint8) if the function wants one in each byte, or else "
        "pack them",
        dlc_dtype_name(tensor->dtype).text);
}

dlc_status dlc_refuse_read_only(dlc_ctx *ctx) {
    return dlc_refuse(ctx, "ValueError",
                      "is read-only, but the function writes it; pass a writable copy and read the "
                      "result there, or make the parameter const if it is only read");
}

dlc_status dlc_refuse_overlap(dlc_ctx *ctx, dlc_overlap overlap, uint32_t written_flags,
                              const dlc_param *other, int32_t other_position) {
    dlc_text name = {0};
    if (other) {
        dlc_text_add(&name, "'%s'", other->name);
    } else {
        dlc_text_add(&name, "args[%d]", other_position);
    }
    return dlc_refuse(ctx, "ValueError", "is written but %s %s; %s",
                      overlap == DLC_SHARED ? "overlaps" : "may overlap", name.data,
                      dlc_may_be_same_memory(written_flags, other ? other->flags : 0)
                          ? "DLC_INPLACE allows only the very same memory"
                          : "pass separate memory");
}

dlc_status dlc_refuse_self_overlap(dlc_ctx *ctx, dlc_overlap overlap, const dlc_tensor *tensor) {
    dlc_text text = {0};
    add_layout(&text, tensor);
    return dlc_refuse(ctx, "ValueError",
                      "is written but its elements %s each other (%s); pass a dense copy and "
                      "read the result there",
                      overlap == DLC_SHARED ? "overlap" : "may overlap", text.data);
}

/* Of two that are written, the message is about the one that comes first. */
static dlc_status refuse_pair(dlc_ctx *ctx, const dlc_param *written, const dlc_param *other) {
    dlc_view views[2];
    dlc_region a =
        dlc_tensor_object_region(dlc_given_tensor(dlc_context_of(ctx), written), &views[0]);
    dlc_region b =
        dlc_tensor_object_region(dlc_given_tensor(dlc_context_of(ctx), other), &views[1]);
    dlc_overlap overlap = dlc_overlap_between(&a, &b);
    bool swaps = (other->flags & DLC_PARAM_WRITE) && other->position < written->position;
    const dlc_param *subject = swaps ? other : written;
    const dlc_param *object = swaps ? written : other;
    (void)dlc_refuse_overlap(ctx, overlap, subject->flags, object, object->position);
    return dlc_locate_at_param(ctx, subject);
}

static dlc_status word(dlc_ctx *ctx, const dlc_binding *b, const dlc_param *param,
                       dlc_reason reason, int detail) {
    const dlc_context *context = dlc_context_of(ctx);
    switch (reason) {
    case DLC_IS_WORDED: return DLC_ERROR;
    case DLC_IS_MISSING: return dlc_refuse(ctx, "TypeError", "is required but missing");
    case DLC_IS_NO_TENSOR: return refuse_non_tensor(ctx, param, &context->args[param->position]);
    case DLC_WRONG_NUMBER:
        return dlc_refuse_number(ctx, &param->number, &context->args[param->position]);
    case DLC_WRONG_DTYPE: return refuse_dtype(ctx, param);
    case DLC_WRONG_RANK: return refuse_shape(ctx, b, param, -1);
    case DLC_WRONG_AXIS: return refuse_shape(ctx, b, param, detail);
    case DLC_LACKS_TRAIT: return dlc_refuse_traits(ctx, b, param, param->array.needs);
    case DLC_IS_PADDED:
        return dlc_refuse_described(ctx, reason, &dlc_given_tensor(context, param)->tensor);
    case DLC_MISALIGNED:
        return refuse_alignment(ctx, &dlc_given_tensor(context, param)->tensor,
                                param->array.alignment_mask,
                                param->flags & DLC_PARAM_WRITE ? DLC_COPY_IS_WRITTEN : "");
    case DLC_NEGATIVE_STRIDE:
    case DLC_WRONG_STRIDE:
    case DLC_SCATTERED_BATCH:
    case DLC_CANNOT_BE_DENSE: return refuse_strides(ctx, b, param, reason, detail);
    case DLC_FAILED_COMPUTATION:
        return refuse_computation(ctx, b, &b->signature->computations[detail]);
    case DLC_OVERLAPS_ITSELF: {
        dlc_view view = dlc_tensor_object_view(dlc_given_tensor(context, param));
        return dlc_refuse_self_overlap(ctx, dlc_overlap_within(&view),
                                       &dlc_given_tensor(context, param)->tensor);
    }
    default: return dlc_refuse(ctx, "BufferError", "is no valid tensor");
    }
}

/* C libraries take NULL for many pointers, and their headers do not say which. */
static void advise_on_null(dlc_ctx *ctx, const dlc_param *param) {
    const dlc_context *context = dlc_context_of(ctx);
    bool is_pointer = param->kind == DLC_KIND_ARRAY || param->kind == DLC_KIND_STRING ||
                      (param->kind == DLC_KIND_HANDLE && !(param->flags & DLC_PARAM_WHOLE));
    if (!is_pointer || !dlc_library_of(ctx)->object || dlc_takes_none(param->flags)) return;
    if (param->position < 0 || param->position >= context->count ||
        context->args[param->position].tag != DLC_NONE)
        return;
    dlc_text text = {0};
    dlc_text_add(&text, "%s", context->error->message);
    dlc_error_set(
        ctx, "TypeError",
        "%s; if the function takes NULL there, mark it DLC_OPTIONAL in declare=", text.data);
}

dlc_status dlc_refuse_fault(dlc_ctx *ctx, const dlc_binding *binding, dlc_fault fault) {
    if (dlc_fault_reason(fault) == DLC_UNMET_CONDITION)
        return refuse_condition(ctx, binding,
                                &binding->signature->conditions[dlc_fault_detail(fault)]);
    const dlc_param *params = binding->signature->params;
    const dlc_param *param = &params[dlc_fault_slot(fault)];
    if (dlc_fault_reason(fault) == DLC_OVERLAPS_OTHER)
        return refuse_pair(ctx, param, &params[dlc_fault_detail(fault)]);
    (void)word(ctx, binding, param, dlc_fault_reason(fault), dlc_fault_detail(fault));
    advise_on_null(ctx, param);
    return dlc_locate_at_param(ctx, param);
}

static void add_choice(dlc_text *text, const char *joint, const dlc_param *param, int64_t value) {
    dlc_text_add(text, "%s%s=", joint, param->name);
    if (param->dtype.code == DLC_DTYPE_BOOL && (uint64_t)value <= 1) {
        dlc_text_add(text, value ? "True" : "False");
    } else {
        dlc_text_add(text, "%" PRId64, value);
    }
}

static void add_overload(dlc_text *text, const dlc_signature *signature) {
    const char *joint = "\n  ";
    for (int i = 0; i < signature->visible_count; i++) {
        const dlc_param *param = signature->visible[i];
        if (param->choice) {
            add_choice(text, joint, param, param->number.least);
            joint = ", ";
        }
        if (!dlc_takes_tensor(param)) continue;
        dlc_name name;
        dlc_text_add(text, "%s%s: %s", joint, param->name,
                     param->kind == DLC_KIND_ARRAY ? dtype_text(param, &name) : "any tensor");
        if (!(param->array.flags & DLC_PARAM_FLAT)) {
            dlc_text_add(text, " ");
            add_texts(text, param->axes, param->rank);
        }
        joint = ", ";
    }
    if (signature->is_cuda) dlc_text_add(text, ", on CUDA");
}

/* Of many, it lists those that come closest, as far as there is room. */
static void add_overloads(dlc_text *text, const dlc_export *export, const uint8_t *fits,
                          uint8_t closest) {
    enum { FEW = 12, ROOM_FOR_ONE = 200 };
    int left_out = 0;
    for (int i = 0; i < export->overload_count; i++) {
        bool is_listed = (export->overload_count <= FEW || fits[i] == closest) &&
                         text->size + ROOM_FOR_ONE < sizeof text->data;
        if (is_listed) add_overload(text, &export->overloads[i]);
        left_out += !is_listed;
    }
    if (left_out) dlc_text_add(text, "\n  and %d more, which help() lists", left_out);
}

dlc_status dlc_refuse_overloads(dlc_ctx *ctx, const dlc_export *export, const uint8_t *fits) {
    const dlc_context *context = dlc_context_of(ctx);
    dlc_text text = {0};
    for (int i = 0; i < export->overloads->visible_count; i++) {
        const dlc_param *param = export->overloads->visible[i];
        if (param->choice && i < context->count && dlc_is_whole(context->args[i]))
            add_choice(&text, text.size ? ", " : "", param, context->args[i].as.i);
        const dlc_tensor_object *object =
            dlc_takes_tensor(param) ? dlc_given_tensor(context, param) : NULL;
        if (!object) continue;
        dlc_text_add(&text, "%s'%s' of %s ", text.size ? ", " : "", param->name,
                     dlc_dtype_name(object->tensor.dtype).text);
        dlc_text_add_sizes(&text, object->tensor.shape, object->tensor.ndim);
        if (object->tensor.device.type != DLC_DEVICE_CPU) {
            dlc_text_add(&text, " on %s", dlc_device_name(object->tensor.device).text);
        }
    }
    dlc_text_add(&text, "; expected one of:");
    uint8_t closest = DLC_OTHER_DTYPE;
    for (int i = 0; i < export->overload_count; i++)
        closest = fits[i] < closest ? fits[i] : closest;
    add_overloads(&text, export, fits, closest);
    dlc_error_set(ctx, closest == DLC_OTHER_DTYPE ? "TypeError" : "ValueError",
                  "no overload takes %s", text.data);
    return dlc_locate_in_function(ctx);
}
