#include "runtime/call/launch_call.h"

#include <inttypes.h>

#include "runtime/base/text.h"
#include "runtime/call/kernel_file.h"
#include "runtime/call/packing.h"
#include "runtime/call/zeroing.h"
#include "runtime/os/cuda_driver.h"
#include "runtime/signature/launch.h"
#include "runtime/value/error_location.h"

/* Never changed once it is listed, and never freed. */
typedef struct dlc_ready_kernel {
    int32_t device;
    dlc_cuda_kernel kernel;
    struct dlc_ready_kernel *next;
    size_t packed_words;
    dlc_packed_layout layout;
} dlc_ready_kernel;

/* ---- Refusals ------------------------------------------------------------------------------- */

static int first_place(int place) { return place - place % DLC_AT_BLOCK; }

/* "DLC_BLOCK(d, 2) with d = 8", for the annotation that holds this place. */
static void add_annotation(dlc_text *text, const dlc_signature *signature, const dlc_payload *slots,
                           int place) {
    static const char *const names[] = {"DLC_GRID", "DLC_BLOCK", "DLC_SHARED"};
    const dlc_launch *launch = signature->launch;
    const int first = first_place(place);
    int end = first;
    dlc_text_add(text, "%s(", names[place / DLC_AT_BLOCK]);
    for (; end < DLC_GEOMETRY_SIZES && first_place(end) == first && launch->texts[end]; end++)
        dlc_text_add(text, "%s%s", end > first ? ", " : "", launch->texts[end]);
    dlc_text_add(text, ")");
    const char *joint = " with ";
    for (int i = 0; i < signature->param_count; i++) {
        bool is_used = false;
        for (int k = first; k < end; k++) is_used |= dlc_expression_uses(launch->expressions[k], i);
        if (!is_used) continue;
        const dlc_param *param = &signature->params[i];
        bool is_huge = slots[i].i < 0 && param->dtype.code == DLC_DTYPE_UINT;
        dlc_text_add(text, is_huge ? "%s%s = %" PRIu64 : "%s%s = %" PRId64, joint, param->name,
                     slots[i].i);
        joint = " and ";
    }
}

/* Completes an error that holds the predicate. */
static DLC_COLD dlc_status locate_at_place(dlc_ctx *ctx, const dlc_payload *slots, int place) {
    dlc_text text = {0};
    add_annotation(&text, dlc_context_of(ctx)->signature, slots, place);
    dlc_error_prepend(ctx, "%s ", text.data);
    return dlc_locate_in_function(ctx);
}

static DLC_COLD dlc_status refuse_size(dlc_ctx *ctx, const dlc_payload *slots, int place) {
    const dlc_launch *launch = dlc_context_of(ctx)->signature->launch;
    int64_t size = 0;
    if (!dlc_expression_evaluate(launch->expressions[place], slots, &size)) {
        dlc_error_set(ctx, "ValueError", DLC_HAS_NO_VALUE);
    } else if (place == DLC_AT_SHARED) {
        dlc_error_set(ctx, "ValueError", "gives %" PRId64 " bytes, which no device can have", size);
    } else {
        dlc_error_set(ctx, "ValueError", "gives %" PRId64 " %s along %c, and CUDA takes 1 to %u",
                      size, place < DLC_AT_BLOCK ? "blocks" : "threads",
                      "xyz"[place % DLC_AT_BLOCK], dlc_geometry_most[place]);
    }
    return locate_at_place(ctx, slots, place);
}

static DLC_COLD dlc_status refuse_threads(dlc_ctx *ctx, const dlc_payload *slots, uint32_t threads,
                                          uint32_t most) {
    dlc_error_set(ctx, "ValueError", "gives %u threads in a block, and %s %u", threads,
                  most == DLC_MAX_BLOCK_THREADS
                      ? "CUDA takes at most"
                      : "this kernel's registers or __launch_bounds__ allow at most",
                  most);
    return locate_at_place(ctx, slots, DLC_AT_BLOCK);
}

static DLC_COLD dlc_status refuse_shared(dlc_ctx *ctx, const dlc_payload *slots, uint32_t bytes,
                                         const dlc_ready_kernel *ready) {
    dlc_error_set(ctx, "ValueError", "gives %u bytes, and cuda:%d has room for %u in this kernel",
                  bytes, ready->device, ready->kernel.most_shared);
    return locate_at_place(ctx, slots, DLC_AT_SHARED);
}

/* ---- Launches that do nothing --------------------------------------------------------------- */

/* Whether one of three sizes is zero, and none is negative or has no value. */
static bool is_empty(const dlc_launch *launch, const dlc_payload *slots, int first) {
    bool has_zero = false;
    for (int place = first; place < first + DLC_AT_BLOCK && launch->expressions[place]; place++) {
        int64_t size = 0;
        if (!dlc_expression_evaluate(launch->expressions[place], slots, &size) || size < 0)
            return false;
        has_zero |= size == 0;
    }
    return has_zero;
}

static bool has_elements(const dlc_array_rule *rule, const dlc_payload *slots) {
    bool has_any = slots[rule->slot].p != NULL;
    for (int axis = 0; axis < rule->rank; axis++) has_any &= slots[rule->axes[axis]].i != 0;
    return has_any;
}

/* Whether it has arrays to write, and none of them has an element. */
static bool writes_nothing(const dlc_signature *signature, const dlc_payload *slots) {
    int end = signature->array_count + signature->scratch_count;
    for (int i = signature->read_count; i < end; i++)
        if (has_elements(&signature->arrays[i], slots)) return false;
    return end > signature->read_count;
}

/* An output that is not zeroed would be returned as it was allocated. */
static dlc_status skip_empty_grid(dlc_ctx *ctx, const dlc_payload *slots) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    for (int i = signature->input_count; i < signature->array_count; i++) {
        const dlc_array_rule *rule = &signature->arrays[i];
        if ((rule->flags & DLC_PARAM_ZEROED) || !has_elements(rule, slots)) continue;
        dlc_error_set(ctx, "ValueError",
                      "gives no blocks, so nothing would write '%s'; round the grid up, or mark "
                      "that output DLC_ZEROED",
                      signature->params[rule->slot].name);
        return locate_at_place(ctx, slots, DLC_AT_GRID);
    }
    return dlc_zeroing_run(ctx, slots);
}

/* For a size that does not fit its place. Blocks without threads would leave an output unwritten,
 * so those pass only where there is nothing to write. */
static DLC_COLD dlc_status skip_or_refuse(dlc_ctx *ctx, const dlc_payload *slots, int place) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    const dlc_launch *launch = signature->launch;
    if (is_empty(launch, slots, DLC_AT_GRID)) return skip_empty_grid(ctx, slots);
    bool is_idle = place >= DLC_AT_BLOCK && is_empty(launch, slots, DLC_AT_BLOCK) &&
                   writes_nothing(signature, slots);
    return is_idle ? DLC_OK : refuse_size(ctx, slots, place);
}

/* ---- The kernel on a device ----------------------------------------------------------------- */

/* This may compile, and loading may wait for the whole device, which a capture does not allow. */
static dlc_status find_handle(dlc_ctx *ctx, const dlc_launch *launch, const dlc_payload *slots,
                              dlc_ready_kernel *made) {
    bool is_capturing = false;
    DLC_TRY(dlc_cuda_is_capturing(ctx, dlc_context_of(ctx)->stream, &is_capturing));
    if (is_capturing) {
        return dlc_refuse(ctx, "RuntimeError",
                          "its kernel is not loaded yet, and a CUDA graph is being captured; call "
                          "it once before the capture, with the same dtypes and device");
    }
    void **handle = &made->kernel.handle;
    if (launch->file)
        return dlc_kernel_file_find(ctx, launch->file, launch->index, handle, &made->layout);
    dlc_value found = dlc_pointer(made->layout.numbers);
    DLC_TRY(launch->thunk(ctx, slots, &found));
    *handle = found.as.p;
    return DLC_OK;
}

static uint32_t most_shared_asked(const dlc_launch *launch) {
    bool varies = memchr(launch->computed, DLC_AT_SHARED, launch->computed_count);
    return varies ? UINT32_MAX : launch->constants[DLC_AT_SHARED];
}

/* Threads that meet here each list an entry, and either serves. NULL after a failure. */
static DLC_COLD const dlc_ready_kernel *make_ready(dlc_ctx *ctx, dlc_launch *launch,
                                                   const dlc_payload *slots) {
    const dlc_signature *signature = dlc_context_of(ctx)->signature;
    dlc_ready_kernel made = {.device = dlc_context_of(ctx)->device};
    int capture_mode = 0;
    dlc_status status = dlc_cuda_loading_start(ctx, &capture_mode);
    if (!status) {
        status = find_handle(ctx, launch, slots, &made);
        if (!status)
            status =
                dlc_cuda_kernel_prepare(ctx, made.device, most_shared_asked(launch), &made.kernel);
        dlc_cuda_loading_end(capture_mode);
    }
    if (!status && signature->packing)
        status = dlc_packing_measure(ctx, signature, &made.layout, &made.packed_words);
    dlc_ready_kernel *ready = status ? NULL : malloc(sizeof *ready);
    if (!ready) {
        (void)(status ? dlc_locate_in_function(ctx) : dlc_no_memory(ctx));
        return NULL;
    }
    *ready = made;
    ready->next = __atomic_load_n(&launch->ready, __ATOMIC_ACQUIRE);
    while (!__atomic_compare_exchange_n(&launch->ready, &ready->next, ready, true, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
    }
    return ready;
}

/* ---- Launching ------------------------------------------------------------------------------ */

typedef struct arguments {
    void *pointers[DLC_MAX_PARAMS];
    float floats[DLC_MAX_PARAMS];
} arguments;

/* The driver copies as many bytes as the kernel's parameter has. Those of a narrow integer are the
 * first of its slot, as every target is little-endian. */
DLC_INLINE void point_at_arguments(const dlc_signature *signature, const dlc_payload *slots,
                                   arguments *a) {
    const dlc_launch *launch = signature->launch;
    for (int i = 0; i < signature->passed_count; i++) a->pointers[i] = (void *)&slots[i];
    for (size_t i = 0; i < launch->float_count; i++) {
        a->floats[i] = (float)slots[launch->float_slots[i]].f;
        a->pointers[launch->float_slots[i]] = &a->floats[i];
    }
}

/* The place of the first size that does not fit, or a negative number. */
DLC_INLINE int evaluate(const dlc_launch *launch, const dlc_payload *slots, uint32_t *geometry) {
    memcpy(geometry, launch->constants, sizeof launch->constants);
    for (size_t i = 0; i < launch->computed_count; i++) {
        int place = launch->computed[i];
        int64_t size = 0;
        if (DLC_UNLIKELY(!dlc_expression_evaluate(launch->expressions[place], slots, &size) ||
                         !dlc_geometry_fits(place, size)))
            return place;
        geometry[place] = (uint32_t)size;
    }
    return -1;
}

DLC_INLINE uint32_t count_threads(const uint32_t *geometry) {
    return geometry[DLC_AT_BLOCK] * geometry[DLC_AT_BLOCK + 1] * geometry[DLC_AT_BLOCK + 2];
}

DLC_INLINE dlc_status launch_with(dlc_ctx *ctx, const dlc_ready_kernel *ready,
                                  const uint32_t *geometry, void **pointers) {
    if (DLC_UNLIKELY(dlc_cuda_launch(ctx, ready->kernel.handle, geometry,
                                     dlc_context_of(ctx)->stream, pointers)))
        return dlc_locate_in_function(ctx);
    return DLC_OK;
}

static DLC_NOINLINE dlc_status pack_and_launch(dlc_ctx *ctx, const dlc_ready_kernel *ready,
                                               const uint32_t *geometry, const dlc_payload *slots,
                                               void **pointers) {
    dlc_payload room[ready->packed_words];
    dlc_packing_run(dlc_context_of(ctx)->signature, &ready->layout, slots, room, pointers);
    return launch_with(ctx, ready, geometry, pointers);
}

static dlc_status launch_on_cuda(dlc_ctx *ctx, const dlc_payload *slots, dlc_value *result) {
    (void)result;
    const dlc_context *context = dlc_context_of(ctx);
    dlc_launch *launch = context->signature->launch;
    uint32_t geometry[DLC_GEOMETRY_SIZES];
    int misfit = evaluate(launch, slots, geometry);
    if (DLC_UNLIKELY(misfit >= 0)) return skip_or_refuse(ctx, slots, misfit);
    const dlc_ready_kernel *ready = __atomic_load_n(&launch->ready, __ATOMIC_ACQUIRE);
    while (ready && DLC_UNLIKELY(ready->device != context->device)) ready = ready->next;
    if (DLC_UNLIKELY(!ready)) ready = make_ready(ctx, launch, slots);
    if (DLC_UNLIKELY(!ready)) return DLC_ERROR;
    if (DLC_UNLIKELY(count_threads(geometry) > ready->kernel.most_threads))
        return refuse_threads(ctx, slots, count_threads(geometry), ready->kernel.most_threads);
    if (DLC_UNLIKELY(geometry[DLC_AT_SHARED] > ready->kernel.most_shared))
        return refuse_shared(ctx, slots, geometry[DLC_AT_SHARED], ready);
    if (launch->clears_arrays) DLC_TRY(dlc_zeroing_run(ctx, slots));
    arguments a;
    point_at_arguments(context->signature, slots, &a);
    if (ready->packed_words) return pack_and_launch(ctx, ready, geometry, slots, a.pointers);
    return launch_with(ctx, ready, geometry, a.pointers);
}

static dlc_status launch_on_cpu(dlc_ctx *ctx, const dlc_payload *slots, dlc_value *result) {
    (void)result;
    const dlc_launch *launch = dlc_context_of(ctx)->signature->launch;
    uint32_t geometry[DLC_GEOMETRY_SIZES];
    int misfit = evaluate(launch, slots, geometry);
    if (misfit >= 0) return skip_or_refuse(ctx, slots, misfit);
    if (count_threads(geometry) > DLC_MAX_BLOCK_THREADS)
        return refuse_threads(ctx, slots, count_threads(geometry), DLC_MAX_BLOCK_THREADS);
    if (launch->clears_arrays) DLC_TRY(dlc_zeroing_run(ctx, slots));
    dlc_value given = dlc_pointer(geometry);
    return launch->thunk(ctx, slots, &given);
}

void dlc_launch_install(dlc_signature *signature) {
    signature->launch->clears_arrays = dlc_zeroing_is_needed(signature);
    signature->launch->thunk = signature->thunk;
    signature->thunk = signature->is_cuda ? launch_on_cuda : launch_on_cpu;
    signature->short_thunk = NULL;
}
