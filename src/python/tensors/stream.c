#include "tensors/stream.h"

#include "runtime/os/cuda_driver.h"
#include "runtime/value/error_location.h"
#include "runtime/value/sequence.h"
#include "support/entry.h"
#include "support/exception.h"
#include "support/gil.h"
#include "support/names.h"
#include "support/traits.h"
#include "support/tvm_hooks.h"
#include "tensors/busy.h"
#include "tensors/dlpack.h"
#include "tensors/source_cuda_interface.h"
#include "tensors/tensor_hooks.h"
#include "tensors/torch_api.h"
#include "tensors/use_stream.h"
#include "tensors/used_tensors.h"

/* ---- Choosing ------------------------------------------------------------------------------- */

static const py_frame *caller_on(int32_t device) {
    const py_frame *frame = py_streaming_frame;
    while (frame && frame->stream_device != device) frame = frame->outer_streaming;
    return frame;
}

dlc_stream py_stream_ambient(int32_t device) {
    dlc_stream stream = NULL;
    if (py_use_stream_find(&stream)) return stream;
    const py_frame *caller = caller_on(device);
    return caller ? caller->stream : NULL;
}

static dlc_status ask_table(dlc_ctx *ctx, const dlc_exchange *table, int32_t device,
                            dlc_stream *stream) {
    void *handle = NULL;
    if (table->current_stream(DLC_DEVICE_CUDA, device, &handle) != 0) return py_capture(ctx);
    *stream = py_stream_of_number((uintptr_t)handle);
    return DLC_OK;
}

static dlc_status ask_torch(dlc_ctx *ctx, int32_t device, dlc_stream *stream) {
    if (py_torch.exchange && py_torch.exchange->current_stream)
        return ask_table(ctx, py_torch.exchange, device, stream);
    int64_t number = 0;
    if (py_take_int(PyObject_CallFunction(py_torch.raw_stream, "i", device), &number) < 0)
        return py_capture(ctx);
    *stream = py_stream_of_number((uint64_t)number);
    return DLC_OK;
}

/* The current stream of a tensor's own framework; DLC_NO_STREAM if it does not say. */
static dlc_status ask_framework(dlc_ctx *ctx, const py_tensor_argument *tensor, int32_t device,
                                dlc_stream *stream) {
    *stream = DLC_NO_STREAM;
    if (py_torch_argument_of(&tensor->base)) return ask_torch(ctx, device, stream);
    if (tensor->traits & PY_IS_TENSOR) return DLC_OK;
    if (py_tvm && py_tvm->find_stream(tensor->object, device, stream)) return DLC_OK;
    const dlc_exchange *table =
        tensor->traits & PY_HAS_EXCHANGE ? py_exchange_of(Py_TYPE(tensor->object)) : NULL;
    if (table && table->current_stream) return ask_table(ctx, table, device, stream);
    return tensor->traits & PY_HAS_CUDA_INTERFACE
               ? py_cuda_interface_stream(ctx, tensor->object, stream)
               : DLC_OK;
}

/* A torch tensor is asked about only in a frame that has none on a device. */
static bool is_on_host(const py_tensor_argument *tensor) {
    return tensor->exported ? !py_is_on_streams(tensor->exported)
                            : tensor->traits & (PY_IS_TORCH | PY_IS_NUMPY);
}

dlc_status py_stream_beside_torch(dlc_ctx *ctx, int32_t device, dlc_stream *stream) {
    return py_use_stream_find(stream) ? DLC_OK : ask_torch(ctx, device, stream);
}

static dlc_status find_stream(dlc_ctx *ctx, const py_frame *frame, int32_t device,
                              dlc_stream *stream) {
    *stream = DLC_NO_STREAM;
    /* torch leads wherever it stands, since it may be capturing a graph. */
    if (frame->has_torch) return py_stream_beside_torch(ctx, device, stream);
    if (py_use_stream_find(stream)) return DLC_OK;
    /* The kernel that called back has readied its tensors on its own stream, and may write them. */
    if (caller_on(device)) *stream = caller_on(device)->stream;
    for (const py_tensor_argument *tensor = frame->tensors; tensor && *stream == DLC_NO_STREAM;
         tensor = tensor->next) {
        if (!is_on_host(tensor)) DLC_TRY(ask_framework(ctx, tensor, device, stream));
    }
    if (*stream == DLC_NO_STREAM)
        *stream = frame->has_tvm_tensors ? py_tvm->current_stream(device) : NULL;
    return DLC_OK;
}

dlc_status py_stream_choose(dlc_ctx *ctx, py_frame *frame, int32_t device) {
    if (frame->stream_device == device) return DLC_OK;
    dlc_stream stream = NULL;
    DLC_TRY(find_stream(ctx, frame, device, &stream));
    if (frame->stream_device < 0) {
        frame->outer_streaming = py_streaming_frame;
        py_streaming_frame = frame;
    }
    frame->stream_device = device;
    frame->stream = stream;
    return DLC_OK;
}

/* ---- Waiting -------------------------------------------------------------------------------- */

enum { PER_THREAD_STREAM = 2 };

static dlc_status move(dlc_ctx *ctx, dlc_tensor_object *object, int32_t device, dlc_stream stream,
                       bool is_fresh) {
    if (!py_is_on_streams(object)) return DLC_OK;
    if (object->tensor.device.type == DLC_DEVICE_CUDA) device = object->tensor.device.id;
    dlc_queue before = {__atomic_load_n(&object->stream_device, __ATOMIC_RELAXED),
                        __atomic_load_n(&object->stream, __ATOMIC_RELAXED)};
    if (device < 0) device = before.device;
    /* It may have been another thread's. The legacy default stream waits for those of all. */
    if (!is_fresh && (uintptr_t)before.stream == PER_THREAD_STREAM) before.stream = NULL;
    if (py_torch_argument_of(object)) {
        before.device = device;
        DLC_TRY(ask_torch(ctx, device, &before.stream));
    }
    if (before.stream != DLC_NO_STREAM)
        DLC_TRY(dlc_cuda_order(ctx, before, (dlc_queue){device, stream}));
    __atomic_store_n(&object->stream_device, device, __ATOMIC_RELAXED);
    __atomic_store_n(&object->stream, stream, __ATOMIC_RELAXED);
    return DLC_OK;
}

dlc_status py_stream_move(dlc_ctx *ctx, dlc_tensor_object *object, int32_t device,
                          dlc_stream stream) {
    return move(ctx, object, device, stream, false);
}

dlc_status py_stream_move_fresh(dlc_ctx *ctx, dlc_tensor_object *object, int32_t device,
                                dlc_stream stream) {
    return move(ctx, object, device, stream, true);
}

static dlc_status move_to_call(dlc_ctx *ctx, const dlc_value *value, int32_t position,
                               void *state) {
    (void)position, (void)state;
    dlc_tensor_object *object = dlc_tensor_object_of(value);
    const dlc_context *context = dlc_context_of(ctx);
    const dlc_device device = object->tensor.device;
    bool elsewhere = device.type == DLC_DEVICE_CUDA && device.id != context->device;
    if (!elsewhere) DLC_TRY(py_stream_move(ctx, object, context->device, context->stream));
    return py_used_tensors_add(ctx, object, py_stream_hand_back);
}

/* The argument that came from a framework, behind any dlcall.Tensor. NULL if C made the tensor. */
static py_tensor_argument *origin_of(const dlc_tensor_object *object) {
    py_tensor_argument *argument = py_tensor_argument_of(object);
    while (argument && (argument->traits & PY_IS_TENSOR))
        argument = py_tensor_argument_of(argument->exported);
    return argument;
}

static dlc_status mark_busy(dlc_ctx *ctx, const dlc_value *value, int32_t position, void *state) {
    (void)ctx, (void)position, (void)state;
    const dlc_tensor_object *object = dlc_tensor_object_of(value);
    py_tensor_argument *origin = py_is_on_streams(object) ? origin_of(object) : NULL;
    if (origin) py_busy_mark(origin, object->stream_device);
    return DLC_OK;
}

dlc_status py_stream_receive(dlc_ctx *ctx, const dlc_value *result) {
    if (dlc_context_of(ctx)->device >= 0)
        return dlc_tensors_visit(ctx, result, 1, move_to_call, NULL);
    /* A kernel's own thread does not say which stream it launches on. */
    return py_frame_of(ctx) ? DLC_OK : dlc_tensors_visit(ctx, result, 1, mark_busy, NULL);
}

/* A framework speaks of the current device's stream, whichever device its tensor is on. */
static dlc_status ask_on_device(dlc_ctx *ctx, const py_tensor_argument *tensor, dlc_queue *home) {
    bool switched = false;
    DLC_TRY(dlc_cuda_enter(ctx, home->device, &switched));
    dlc_status status = ask_framework(ctx, tensor, home->device, &home->stream);
    dlc_cuda_leave(switched);
    return status;
}

dlc_status py_stream_guard(dlc_ctx *ctx, PyObject *object, int traits, dlc_value *value) {
    dlc_tensor_object *exported = dlc_tensor_object_of(value);
    if (!py_is_on_streams(exported) || (traits & PY_IS_TENSOR)) return DLC_OK;
    const py_tensor_argument asked = {.object = object, .traits = traits};
    dlc_queue home = {exported->stream_device, DLC_NO_STREAM};
    if ((traits & (PY_HAS_EXCHANGE | PY_HAS_CUDA_INTERFACE)) && ask_on_device(NULL, &asked, &home))
        home.stream = DLC_NO_STREAM;
    /* Like a capsule that has been used, it has no object to ask or to go back to Python as. */
    dlc_status status = py_tensor_keep_as(ctx, Py_None, PY_IS_CAPSULE, &exported->tensor,
                                          exported->flags, exported, value);
    dlc_object_release(exported);
    if (status) {
        *value = dlc_none();
    } else if ((uintptr_t)home.stream != PER_THREAD_STREAM) {
        py_tensor_argument_of(dlc_tensor_object_of(value))->home_stream = home.stream;
    }
    return status;
}

static dlc_status note_device(dlc_ctx *ctx, const dlc_value *value, int32_t position, void *found) {
    (void)ctx, (void)position;
    *(bool *)found |= py_is_on_streams(dlc_tensor_object_of(value));
    return DLC_OK;
}

dlc_status py_stream_find_tensors(dlc_ctx *ctx, const dlc_value *value, bool *found) {
    return dlc_tensors_visit(ctx, value, 1, note_device, found);
}

/* torch's tensors never wait: the stream is theirs, or else the user has taken charge of it. */
static bool needs_ordering(const py_tensor_argument *tensor) {
    return tensor->exported && py_is_on_streams(tensor->exported) &&
           !py_torch_argument_of(&tensor->base);
}

static dlc_status make_ready(dlc_ctx *ctx, const py_frame *frame, py_tensor_argument *tensor) {
    DLC_TRY(ask_framework(ctx, tensor, frame->stream_device, &tensor->home_stream));
    /* This answer was given with the right device current, unlike that at the time of export. */
    if (tensor->home_stream != DLC_NO_STREAM && !tensor->got_stream) {
        tensor->exported->stream_device = frame->stream_device;
        tensor->exported->stream = tensor->home_stream;
    }
    return move(ctx, tensor->exported, frame->stream_device, frame->stream,
                !(tensor->traits & PY_IS_TENSOR));
}

/* Only the second pass tells where torch's tensors lie. The direct path lists none, and knows. */
static void discount_host_tensors(py_frame *frame) {
    if (!frame->has_torch || !frame->tensors) return;
    const py_tensor_argument *tensor = frame->tensors;
    while (tensor && !(py_is_on_streams(&tensor->base) && py_torch_argument_of(&tensor->base)))
        tensor = tensor->next;
    frame->has_torch = tensor != NULL;
}

static dlc_queue queue_of(const py_frame *frame) {
    return (dlc_queue){frame->stream_device, frame->stream};
}

static dlc_queue tvm_queue(int32_t device) {
    return (dlc_queue){device, py_tvm->current_stream(device)};
}

/* A kernel for the CPU has got it from a callback, or has kept it, and now passes it on. */
static dlc_status make_kept_ready(dlc_ctx *ctx, const dlc_value *value, int32_t position,
                                  void *frame) {
    (void)position;
    dlc_tensor_object *kept = dlc_tensor_object_of(value);
    const py_tensor_argument *argument = py_tensor_argument_of(kept);
    if (!argument || dlc_is_lent(&kept->header) || !py_is_on_streams(kept)) return DLC_OK;
    const dlc_queue queue = queue_of(frame);
    dlc_queue home = {queue.device, DLC_NO_STREAM};
    DLC_TRY(ask_on_device(ctx, argument, &home));
    DLC_TRY(home.stream == DLC_NO_STREAM ? py_stream_move(ctx, kept, queue.device, queue.stream)
                                         : dlc_cuda_order(ctx, home, queue));
    return py_used_tensors_add(ctx, kept, py_stream_hand_back);
}

/* torch reuses memory in the order of its own stream. Under use_stream the user sees to that for
 * tensors and outputs, but cannot for scratch. */
static dlc_status order_scratch(dlc_ctx *ctx, const py_frame *frame, bool is_after_kernel) {
    const dlc_signature *signature = frame->context.signature;
    if (!signature || !signature->scratch_count || !frame->has_torch) return DLC_OK;
    dlc_queue torch = {frame->stream_device, NULL};
    DLC_TRY(ask_torch(ctx, torch.device, &torch.stream));
    return is_after_kernel ? dlc_cuda_order(ctx, queue_of(frame), torch)
                           : dlc_cuda_order(ctx, torch, queue_of(frame));
}

dlc_status py_stream_hook(dlc_ctx *ctx, int32_t device, dlc_stream *stream) {
    py_entry entry;
    DLC_TRY(py_enter(ctx, &entry));
    py_frame *frame = entry.frame;
    if (frame) discount_host_tensors(frame);
    dlc_status status = frame ? py_stream_choose(ctx, frame, device) : DLC_OK;
    *stream = frame ? frame->stream : py_stream_ambient(device);
    for (py_tensor_argument *tensor = frame ? frame->tensors : NULL; tensor && !status;
         tensor = tensor->next) {
        if (needs_ordering(tensor)) status = make_ready(ctx, frame, tensor);
    }
    const dlc_context *context = dlc_context_of(ctx);
    if (!status && frame && context->depth)
        status = dlc_tensors_visit(ctx, context->args, context->count, make_kept_ready, frame);
    if (!status && frame) status = order_scratch(ctx, frame, false);
    if (!status && frame && frame->has_tvm_tensors)
        status = dlc_cuda_order(ctx, tvm_queue(device), queue_of(frame));
    py_leave(&entry);
    return status;
}

/* `*waiting` is the last queue that was made to wait, which need not do so again. */
static dlc_status make_wait(dlc_ctx *ctx, const py_frame *frame, dlc_queue home,
                            dlc_queue *waiting) {
    if (home.device == waiting->device && home.stream == waiting->stream) return DLC_OK;
    DLC_TRY(dlc_cuda_order(ctx, queue_of(frame), home));
    *waiting = home;
    return DLC_OK;
}

/* Under use_stream, torch's tensors are the user's to order, but for those that only C had. */
static bool is_torch_in_order(const py_frame *frame, const dlc_tensor_object *kept) {
    dlc_stream chosen = NULL;
    return py_use_stream_find(&chosen) ? !dlc_has_one_owner(&kept->header) : frame->has_torch;
}

/* Its framework's stream waits for the kernel's or, where that is not to be had, its release does.
 */
static dlc_status hand_back_kept(dlc_ctx *ctx, const py_frame *frame, dlc_tensor_object *kept,
                                 dlc_queue *waiting) {
    if (!kept || !py_is_on_streams(kept)) return DLC_OK;
    /* One without hooks is from the allocator of an argument's exchange table. */
    py_tensor_argument *origin = kept->hooks ? origin_of(kept) : py_stream_example(frame->tensors);
    if (!origin || ((origin->traits & PY_IS_TORCH) && is_torch_in_order(frame, kept)))
        return DLC_OK;
    const dlc_device device = kept->tensor.device;
    dlc_queue home = {device.type == DLC_DEVICE_CUDA ? device.id : frame->stream_device,
                      DLC_NO_STREAM};
    bool is_at_home = origin->home_stream == frame->stream && home.device == frame->stream_device;
    if ((origin->traits & PY_IS_CAPSULE) && is_at_home) return DLC_OK;
    dlc_status status = ask_on_device(ctx, origin, &home);
    if (!status && home.stream != DLC_NO_STREAM) status = make_wait(ctx, frame, home, waiting);
    if (status || home.stream == DLC_NO_STREAM) py_busy_mark(origin, frame->stream_device);
    return status;
}

dlc_status py_stream_hand_back(const py_frame *frame, dlc_tensor_object *kept) {
    dlc_queue waiting = queue_of(frame);
    return hand_back_kept(NULL, frame, kept, &waiting);
}

static dlc_status hand_back(dlc_ctx *ctx, const py_frame *frame) {
    bool must_wait = false;
    dlc_queue waiting = queue_of(frame);
    dlc_status status = DLC_OK;
    /* Each is seen to, whatever becomes of the others. */
    for (size_t i = 0; i < frame->used.capacity; i++)
        status |= hand_back_kept(status ? NULL : ctx, frame, frame->used.pairs[i].value, &waiting);
    DLC_TRY(status);
    DLC_TRY(order_scratch(ctx, frame, true));
    for (const py_tensor_argument *tensor = frame->tensors; tensor; tensor = tensor->next) {
        if (!needs_ordering(tensor) || (tensor->traits & PY_IS_TENSOR)) continue;
        if (tensor->home_stream == DLC_NO_STREAM) {
            must_wait = true;
        } else {
            DLC_TRY(make_wait(ctx, frame, (dlc_queue){frame->stream_device, tensor->home_stream},
                              &waiting));
        }
    }
    if (frame->has_tvm_tensors)
        DLC_TRY(dlc_cuda_order(ctx, queue_of(frame), tvm_queue(frame->stream_device)));
    /* A framework that hides its stream could read or free the memory while the kernel runs. */
    for (const py_frame *call = frame; call; call = call->outer_streaming)
        must_wait &= !call->has_torch;
    dlc_stream chosen = NULL;
    if (!must_wait || py_use_stream_find(&chosen)) return DLC_OK;
    PyThreadState *state = py_gil_release();
    status = dlc_cuda_wait(ctx, frame->stream_device, frame->stream);
    py_gil_retake(state);
    return status;
}

dlc_status py_stream_finish(py_frame *frame, dlc_status status) {
    /* A kernel that failed may have launched work before it did. */
    dlc_ctx *ctx = &frame->context.base;
    if (hand_back(status ? NULL : ctx, frame) == DLC_OK) return status;
    return status ? status : dlc_locate_in_function(ctx);
}
