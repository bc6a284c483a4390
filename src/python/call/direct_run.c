#include "call/direct_run.h"

#include "call/direct_reader.h"
#include "call/direct_results.h"
#include "call/direct_steps.h"
#include "call/host.h"
#include "runtime/call/cuda_call.h"
#include "runtime/call/invoke.h"
#include "runtime/value/error_location.h"

/* ---- The call as a whole -------------------------------------------------------------------- */

/* At what the arrays' own steps have left open. */
static DLC_NOINLINE dlc_fault look_closer(py_direct_call *call, PyObject *const *objects) {
    const dlc_binding b = py_binding_of(call);
    if (call->tally.lacks_strides) DLC_BIND_TRY(dlc_bind_finish(&b));
    py_direct_caller caller = {.sources = PY_FROM_ANY, .objects = objects};
    bool may_overlap = call->may_overlap || call->tally.may_overlap_itself;
    return may_overlap ? dlc_aliasing_check(&b, &py_direct_reader, &caller) : 0;
}

static DLC_NOINLINE bool are_inert(const py_direct_call *call) {
    py_autograd autograd = PY_AUTOGRAD_UNASKED;
    for (size_t i = call->tracked_count; i--;) {
        if (DLC_UNLIKELY(!py_torch_direct_is_inert(call->tracked[i], &autograd))) return false;
    }
    return true;
}

/* Autograd, tracers and the right to write. */
DLC_INLINE bool torch_allows(py_direct_call *call) {
    /* Without the direct reader, none of the tensors was torch's. */
    if (DLC_UNLIKELY(!py_torch_direct_is_on())) return true;
    if (DLC_UNLIKELY(!py_torch_direct_is_untraced() || (call->tracked_count && !are_inert(call))))
        return false;
    for (size_t i = call->written_count; i--;) {
        uint32_t *counter = NULL;
        if (DLC_UNLIKELY(!py_torch_direct_may_write(call->written[i], &counter))) return false;
        call->written[i] = counter;
    }
    return true;
}

DLC_INLINE bool passes_last_checks(py_direct_call *call, PyObject *const *objects,
                                   const py_program_kind kind) {
    bool is_open = call->may_overlap | call->tally.may_overlap_itself | call->tally.lacks_strides;
    if (DLC_UNLIKELY(is_open) && look_closer(call, objects)) return false;
    return kind != PY_FOR_TORCH || DLC_LIKELY(torch_allows(call));
}

/* Nothing has changed if it gives false. Otherwise the kernel must run. */
DLC_INLINE bool commit(py_direct_call *call, PyObject *const *objects, const py_program_kind kind,
                       const bool may_have_outputs) {
    if (may_have_outputs && DLC_UNLIKELY(!py_direct_take_outputs(call, objects))) return false;
    for (size_t i = kind == PY_FOR_TORCH ? call->written_count : 0; i--;) {
        if (DLC_LIKELY(call->written[i])) py_torch_direct_bump(call->written[i]);
    }
    return true;
}

/* ---- Running -------------------------------------------------------------------------------- */

/* For a signature with DLC_USES_CONTEXT. The frame makes values of the arguments only if the kernel
 * comes to need them. */
DLC_INLINE PyObject *run_in_frame(py_direct_call *call, PyObject *const *objects,
                                  const bool is_cuda, const bool may_split) {
    const dlc_signature *signature = call->signature;
    py_frame frame;
    dlc_ctx *ctx = py_frame_start(&frame, &call->function->library->api);
    frame.context.signature = signature;
    frame.context.is_direct = true;
    frame.objects = objects;
    frame.object_count = signature->visible_count;
    frame.elements = call->tally.elements;
    frame.has_torch = is_cuda || (may_split && py_has_torch(signature, objects));
    dlc_slots_attach(ctx, call->slots);
    bool switched = false;
    dlc_status status = is_cuda ? dlc_cuda_call_start(ctx, call->cuda_device, &switched) : DLC_OK;
    if (is_cuda) dlc_cuda_call_pass_stream(ctx, call->slots);
    if (DLC_LIKELY(!status))
        status = dlc_kernel_run(ctx, &py_brackets, may_split, call->slots, call->results);
    if (is_cuda) dlc_cuda_leave(switched);
    if (DLC_UNLIKELY(status)) py_direct_drop_outputs(call, signature->array_count);
    PyObject *result = py_frame_end(&frame, status ? NULL : py_direct_results(ctx, call));
    const dlc_binding b = py_binding_of(call);
    dlc_binding_end(&b);
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the slots are not read again
    return result;
}

static DLC_NOINLINE PyObject *run_with_context(py_direct_call *call, PyObject *const *objects) {
    return run_in_frame(call, objects, false, false);
}

DLC_INLINE bool is_worth_splitting(const py_direct_call *call) {
    return dlc_may_split(call->signature, call->tally.elements);
}

static DLC_NOINLINE PyObject *run_split(py_direct_call *call, PyObject *const *objects) {
    return run_in_frame(call, objects, false, true);
}

/* For a signature with DLC_USES_CONTEXT and `rows`. */
DLC_INLINE PyObject *run_by_size(py_direct_call *call, PyObject *const *objects) {
    return is_worth_splitting(call) ? run_split(call, objects) : run_with_context(call, objects);
}

static DLC_NOINLINE PyObject *run_on_cuda(py_direct_call *call, PyObject *const *objects) {
    if (DLC_LIKELY(call->cuda_device >= 0)) return run_in_frame(call, objects, true, false);
    /* With no tensor, nothing has been allocated or written. The general path finds the device. */
    return py_decline(call, objects);
}

static DLC_COLD PyObject *fail(dlc_ctx *ctx, dlc_status status, const py_direct_call *call) {
    py_direct_drop_outputs(call, call->signature->array_count);
    (void)dlc_status_settle(ctx, status);
    return py_raise(ctx);
}

static DLC_COLD PyObject *attend_to_queue(const py_direct_call *call, PyObject *result) {
    py_release_drain();
    PyObject *missed = py_library_take_miss(call->function->library);
    return missed ? py_raise_instead(missed, result) : result;
}

DLC_INLINE dlc_status run_thunk(dlc_ctx *ctx, py_direct_call *call) {
    const dlc_signature *signature = call->signature;
    if (DLC_LIKELY(call->tally.elements <= signature->gil_threshold))
        return signature->thunk(ctx, call->slots, call->results);
    PyThreadState *state = py_gil_release();
    dlc_status status = signature->thunk(ctx, call->slots, call->results);
    py_gil_retake(state);
    return status;
}

DLC_INLINE PyObject *finish(dlc_ctx *ctx, dlc_status status, py_direct_call *call) {
    const dlc_binding b = py_binding_of(call);
    dlc_binding_end(&b);
    if (DLC_UNLIKELY(status)) return attend_to_queue(call, fail(ctx, status, call));
    if (py_release_is_queued()) return attend_to_queue(call, py_direct_results(NULL, call));
    return py_direct_results(NULL, call);
}

/* For any other signature. */
DLC_INLINE PyObject *run(py_direct_call *call, PyObject *const *objects) {
    const dlc_signature *signature = call->signature;
    /* Only the thunk sees this context, and only to fail through it. */
    dlc_context context;
    dlc_ctx *ctx = &context.base;
    ctx->api = &call->function->library->api;
    context.error = NULL;
    context.signature = signature;
    if (DLC_UNLIKELY(call->tally.elements > signature->gil_threshold) && is_worth_splitting(call))
        return run_split(call, objects);
    return finish(ctx, run_thunk(ctx, call), call);
}

static DLC_NOINLINE PyObject *run_long(py_direct_call *call, PyObject *const *objects) {
    return run(call, objects);
}

/* A `__global__` function calls nothing back, and torch's tensors need no ordering. So unless it
 * has scratch, it needs no frame. */
DLC_INLINE PyObject *run_launch(py_direct_call *call, PyObject *const *objects) {
    if (DLC_UNLIKELY(call->cuda_device < 0)) return run_on_cuda(call, objects);
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, &call->function->library->api);
    context.signature = call->signature;
    context.device = call->cuda_device;
    bool switched = false;
    bool is_ready = !dlc_cuda_enter(ctx, context.device, &switched) &&
                    !py_stream_beside_torch(ctx, context.device, &context.stream);
    dlc_status status = DLC_LIKELY(is_ready) ? run_thunk(ctx, call) : dlc_locate_in_function(ctx);
    dlc_cuda_leave(switched);
    return finish(ctx, status, call);
}

/* For one that has a short thunk, and no handles or results. */
DLC_INLINE PyObject *run_shortly(py_direct_call *call, PyObject *const *objects) {
    const dlc_signature *signature = call->signature;
    const dlc_payload *slots = call->slots;
    if (DLC_UNLIKELY(call->tally.elements > signature->gil_threshold))
        return run_long(call, objects);
    signature->short_thunk(slots[0], slots[1], slots[2], slots[3], slots[4], slots[5]);
    if (py_release_is_queued()) return attend_to_queue(call, Py_NewRef(Py_None));
    Py_RETURN_NONE;
}

#define DEFINE_LAST_STEP(name, kind, runner, may_have_outputs)                                     \
    static PyObject *name(const py_step *step, py_direct_call *call, PyObject *const *objects) {   \
        (void)step;                                                                                \
        bool is_accepted = passes_last_checks(call, objects, kind) &&                              \
                           commit(call, objects, kind, may_have_outputs);                          \
        return DLC_LIKELY(is_accepted) ? runner(call, objects) : py_decline(call, objects);        \
    }

#define DEFINE_LAST_STEPS(runner, may_have_outputs)                                                \
    DEFINE_LAST_STEP(numpy_##runner, PY_FOR_NUMPY, runner, may_have_outputs)                       \
    DEFINE_LAST_STEP(torch_##runner, PY_FOR_TORCH, runner, may_have_outputs)                       \
    static py_step_code *const runner##_steps[] = {[PY_FOR_NUMPY] = numpy_##runner,                \
                                                   [PY_FOR_TORCH] = torch_##runner};

DEFINE_LAST_STEPS(run_with_context, true)
DEFINE_LAST_STEPS(run_by_size, true)
DEFINE_LAST_STEPS(run_on_cuda, true)
DEFINE_LAST_STEPS(run_launch, true)
DEFINE_LAST_STEPS(run, true)
DEFINE_LAST_STEPS(run_shortly, false)

/* Allocating costs more than choosing how to run, so one step serves every signature. */
static PyObject *run_with_scratch(const py_step *step, py_direct_call *call,
                                  PyObject *const *objects) {
    (void)step;
    const dlc_signature *signature = call->signature;
    py_program_kind kind = call->program->of.start.kind;
    if (!passes_last_checks(call, objects, kind) || !py_direct_take_scratch(call, objects))
        return py_decline(call, objects);
    if (!commit(call, objects, kind, true)) {
        (void)py_direct_end_scratch(call, NULL);
        return py_decline(call, objects);
    }
    PyObject *result = signature->is_cuda                   ? run_on_cuda(call, objects)
                       : signature->uses & DLC_USES_CONTEXT ? run_by_size(call, objects)
                                                            : run_long(call, objects);
    return py_direct_end_scratch(call, result);
}

py_step_code *py_last_step(py_program_kind kind, const dlc_signature *signature) {
    if (signature->scratch_count) return run_with_scratch;
    if (signature->launch && signature->is_cuda) return run_launch_steps[kind];
    if ((signature->uses & DLC_USES_CONTEXT) && signature->rows) return run_by_size_steps[kind];
    if (signature->uses & DLC_USES_CONTEXT)
        return (signature->is_cuda ? run_on_cuda_steps : run_with_context_steps)[kind];
    bool is_short = signature->short_thunk && !signature->result_count &&
                    !(signature->uses & (DLC_USES_HANDLES | DLC_USES_ADDRESSES));
    return (is_short ? run_shortly_steps : run_steps)[kind];
}
