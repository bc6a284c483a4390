#include "runtime/os/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "runtime/base/error.h"
#include "runtime/os/shared_object.h"

/* From cuda.h, where a device is an int, and a context, an event and a stream are pointers. */
enum {
    NO_CONTEXT = 201,
    OUT_OF_MEMORY = 2,
    INVALID_IMAGE = 200,
    UNSUPPORTED_PTX = 222,
    EVENT_WITHOUT_TIMING = 2,
    POINTER_MEMORY_TYPE = 2,
    POINTER_IS_MANAGED = 8,
    POINTER_DEVICE_ORDINAL = 9,
    HOST_MEMORY = 1,
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_MOST_SHARED = 97,
    KERNEL_MOST_THREADS = 0,
    KERNEL_STATIC_SHARED = 1,
    KERNEL_MOST_DYNAMIC_SHARED = 8,
    CAPTURE_RELAXED = 2,
    CAPTURE_IMPLICIT = 906
};

/* Written once, by open_driver. */
static struct {
    int (*cuInit)(unsigned flags);
    int (*cuGetErrorString)(int result, const char **text);
    int (*cuDeviceGetCount)(int *count);
    int (*cuDeviceGet)(int *device, int ordinal);
    int (*cuDevicePrimaryCtxRetain)(void **context, int device);
    int (*cuDevicePrimaryCtxGetState)(int device, unsigned *flags, int *is_active);
    int (*cuCtxGetDevice)(int *device);
    int (*cuCtxSynchronize)(void);
    int (*cuCtxPushCurrent_v2)(void *context);
    int (*cuCtxPopCurrent_v2)(void **context);
    int (*cuPointerGetAttribute)(void *value, int attribute, uint64_t address);
    int (*cuEventCreate)(void **event, unsigned flags);
    int (*cuEventRecord)(void *event, dlc_stream stream);
    int (*cuEventDestroy_v2)(void *event);
    int (*cuStreamWaitEvent)(dlc_stream stream, void *event, unsigned flags);
    int (*cuStreamSynchronize)(dlc_stream stream);
    int (*cuMemAlloc_v2)(uint64_t *address, size_t bytes);
    int (*cuMemFree_v2)(uint64_t address);
    int (*cuMemsetD8Async)(uint64_t address, unsigned char value, size_t bytes, dlc_stream stream);
    int (*cuMemsetD2D8Async)(uint64_t address, size_t pitch, unsigned char value, size_t width,
                             size_t height, dlc_stream stream);
    int (*cuMemcpyAsync)(uint64_t to, uint64_t from, size_t bytes, dlc_stream stream);
    int (*cuDeviceGetAttribute)(int *value, int attribute, int device);
    int (*cuThreadExchangeStreamCaptureMode)(int *mode);
    int (*cuStreamIsCapturing)(dlc_stream stream, int *status);
    int (*cuGetErrorName)(int result, const char **name);
    int (*cuLibraryLoadData)(void **library, const void *code, void *jit_options, void *jit_values,
                             unsigned jit_count, void *options, void *values, unsigned count);
    int (*cuLibraryGetKernel)(void **kernel, void *library, const char *name);
    int (*cuKernelGetAttribute)(int *value, int attribute, void *kernel, int device);
    int (*cuKernelSetAttribute)(int attribute, int value, void *kernel, int device);
    int (*cuLaunchKernel)(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                          dlc_stream stream, void **arguments, void **extra);
    const char *missing; /* the library or a symbol */
    const char *missing_for_kernels;
    int start_result;
    int device_count; /* atomic; above zero once the driver is usable */
    int devices[DLC_MAX_CUDA_DEVICES];
} driver;

/* Each is retained once it is needed, and for good, as the CUDA runtime does. Atomic. */
static void *primary_contexts[DLC_MAX_CUDA_DEVICES];

typedef struct entry {
    const char *name;
    void *field;
} entry;

/* Gives the first name that is missing, or NULL. */
static const char *find_entries(void *library, const entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!dlc_shared_object_import(library, entries[i].name, entries[i].field))
            return entries[i].name;
    }
    return NULL;
}

static void open_driver(void) {
#define ENTRY(name)                                                                                \
    {                                                                                              \
        #name, (void *)&driver.name                                                                \
    }
    const entry entries[] = {ENTRY(cuInit),
                             ENTRY(cuGetErrorString),
                             ENTRY(cuDeviceGetCount),
                             ENTRY(cuDeviceGet),
                             ENTRY(cuDevicePrimaryCtxRetain),
                             ENTRY(cuDevicePrimaryCtxGetState),
                             ENTRY(cuCtxGetDevice),
                             ENTRY(cuCtxSynchronize),
                             ENTRY(cuCtxPushCurrent_v2),
                             ENTRY(cuCtxPopCurrent_v2),
                             ENTRY(cuPointerGetAttribute),
                             ENTRY(cuEventCreate),
                             ENTRY(cuEventRecord),
                             ENTRY(cuEventDestroy_v2),
                             ENTRY(cuStreamWaitEvent),
                             ENTRY(cuStreamSynchronize),
                             ENTRY(cuMemsetD8Async),
                             ENTRY(cuMemsetD2D8Async),
                             ENTRY(cuMemAlloc_v2),
                             ENTRY(cuMemFree_v2)};
    const entry for_kernels[] = {
        ENTRY(cuDeviceGetAttribute), ENTRY(cuThreadExchangeStreamCaptureMode),
        ENTRY(cuStreamIsCapturing),  ENTRY(cuLibraryLoadData),
        ENTRY(cuLibraryGetKernel),   ENTRY(cuKernelGetAttribute),
        ENTRY(cuKernelSetAttribute), ENTRY(cuLaunchKernel),
        ENTRY(cuGetErrorName)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    driver.missing = library ? find_entries(library, entries, DLC_LENGTH(entries)) : "libcuda.so.1";
    if (driver.missing) return;
    driver.missing_for_kernels = find_entries(library, for_kernels, DLC_LENGTH(for_kernels));
    (void)find_entries(library, &(entry)ENTRY(cuMemcpyAsync), 1);
    int count = 0;
    int result = driver.cuInit(0);
    if (!result) result = driver.cuDeviceGetCount(&count);
    if (count > DLC_MAX_CUDA_DEVICES) count = DLC_MAX_CUDA_DEVICES;
    for (int i = 0; i < count && !result; i++) result = driver.cuDeviceGet(&driver.devices[i], i);
    driver.start_result = result;
    __atomic_store_n(&driver.device_count, result ? 0 : count, __ATOMIC_RELEASE);
}

static dlc_status check(dlc_ctx *ctx, int result, const char *action) {
    if (DLC_LIKELY(result == 0)) return DLC_OK;
    const char *text = NULL;
    if (driver.cuGetErrorString(result, &text) != 0 || !text) text = "unknown error";
    const char *advice = result == INVALID_IMAGE || result == UNSUPPORTED_PTX
                             ? "; the driver may be older than the compiler, so update it, or "
                               "build with the CUDA version that nvidia-smi shows"
                             : "";
    return dlc_refuse(ctx, result == OUT_OF_MEMORY ? "MemoryError" : "RuntimeError",
                      "CUDA could not %s: %s (error %d)%s", action, text, result, advice);
}

static dlc_status need_driver(dlc_ctx *ctx) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (DLC_LIKELY(__atomic_load_n(&driver.device_count, __ATOMIC_ACQUIRE))) return DLC_OK;
    pthread_once(&once, open_driver);
    if (driver.missing) {
        return dlc_refuse(ctx, "RuntimeError",
                          "CUDA needs NVIDIA's driver, but %s was not found; install the driver",
                          driver.missing);
    }
    DLC_TRY(check(ctx, driver.start_result, "start"));
    return driver.device_count ? DLC_OK : dlc_refuse(ctx, "RuntimeError", "CUDA found no device");
}

static dlc_status push(dlc_ctx *ctx, int32_t device) {
    void *context = __atomic_load_n(&primary_contexts[device], __ATOMIC_ACQUIRE);
    if (!context) {
        DLC_TRY(check(ctx, driver.cuDevicePrimaryCtxRetain(&context, driver.devices[device]),
                      "open the device"));
        __atomic_store_n(&primary_contexts[device], context, __ATOMIC_RELEASE);
    }
    return check(ctx, driver.cuCtxPushCurrent_v2(context), "make the device current");
}

/* A thread with no context is on device 0, whose context the CUDA runtime binds for good on first
 * need. CuPy has that done once for each thread and then relies on it, and the once may be while a
 * context of ours is pushed. So such a thread ends up with device 0's context, unless that would
 * open a device that the process does not use. */
static _Thread_local bool came_without_context;

dlc_status dlc_cuda_enter(dlc_ctx *ctx, int32_t device, bool *switched) {
    *switched = false;
    DLC_TRY(need_driver(ctx));
    if (device < 0 || device >= driver.device_count) {
        return dlc_refuse(ctx, "ValueError",
                          "there is no device cuda:%d among the %d that CUDA sees", device,
                          driver.device_count);
    }
    /* Any context of the right device stays: the caller may have made one on purpose. */
    int current = 0;
    int result = driver.cuCtxGetDevice(&current);
    if (DLC_LIKELY(result == 0 && current == driver.devices[device])) return DLC_OK;
    DLC_TRY(push(ctx, device));
    *switched = result != NO_CONTEXT || device != 0;
    if (result == NO_CONTEXT) came_without_context = *switched;
    return DLC_OK;
}

void dlc_cuda_leave(bool switched) {
    if (!switched) return;
    void *context = NULL;
    int current = 0;
    (void)driver.cuCtxPopCurrent_v2(&context);
    if (!came_without_context || driver.cuCtxGetDevice(&current) != NO_CONTEXT) return;
    came_without_context = false;
    unsigned flags = 0;
    int is_active = 0;
    if (driver.cuDevicePrimaryCtxGetState(driver.devices[0], &flags, &is_active) == 0 && is_active)
        (void)push(NULL, 0);
}

dlc_status dlc_cuda_current_device(dlc_ctx *ctx, int32_t *device) {
    *device = 0;
    DLC_TRY(need_driver(ctx));
    int current = 0;
    int result = driver.cuCtxGetDevice(&current);
    if (result == NO_CONTEXT) return DLC_OK;
    DLC_TRY(check(ctx, result, "tell the current device"));
    while (*device + 1 < driver.device_count && driver.devices[*device] != current) ++*device;
    return DLC_OK;
}

dlc_status dlc_cuda_locate(dlc_ctx *ctx, const void *address, dlc_device *device) {
    if (need_driver(NULL)) return DLC_OK;
    /* An array without elements has no address, and suits every device. */
    if (!address) {
        *device = (dlc_device){DLC_DEVICE_CUDA_MANAGED, 0};
        return DLC_OK;
    }
    unsigned type = 0;
    unsigned managed = 0;
    int ordinal = 0;
    int result = driver.cuPointerGetAttribute(&type, POINTER_MEMORY_TYPE, (uintptr_t)address);
    if (!result)
        result = driver.cuPointerGetAttribute(&managed, POINTER_IS_MANAGED, (uintptr_t)address);
    if (!result)
        result = driver.cuPointerGetAttribute(&ordinal, POINTER_DEVICE_ORDINAL, (uintptr_t)address);
    DLC_TRY(check(ctx, result, "find the memory"));
    *device = managed               ? (dlc_device){DLC_DEVICE_CUDA_MANAGED, 0}
              : type == HOST_MEMORY ? (dlc_device){DLC_DEVICE_CUDA_HOST, 0}
                                    : (dlc_device){DLC_DEVICE_CUDA, ordinal};
    return DLC_OK;
}

static dlc_status await_event(dlc_ctx *ctx, dlc_queue queue, void *event, bool is_current) {
    bool switched = false;
    if (!is_current) DLC_TRY(dlc_cuda_enter(ctx, queue.device, &switched));
    int result = driver.cuStreamWaitEvent(queue.stream, event, 0);
    dlc_cuda_leave(switched);
    return check(ctx, result, "make one stream wait for another");
}

dlc_status dlc_cuda_order(dlc_ctx *ctx, dlc_queue first, dlc_queue then) {
    if (first.stream == then.stream && first.device == then.device) return DLC_OK;
    bool switched = false;
    DLC_TRY(dlc_cuda_enter(ctx, first.device, &switched));
    void *event = NULL;
    dlc_status status =
        check(ctx, driver.cuEventCreate(&event, EVENT_WITHOUT_TIMING), "make an event");
    if (!status) {
        status = check(ctx, driver.cuEventRecord(event, first.stream), "record an event");
        if (!status) status = await_event(ctx, then, event, first.device == then.device);
        /* The driver keeps an event that is still awaited. */
        (void)driver.cuEventDestroy_v2(event);
    }
    dlc_cuda_leave(switched);
    return status;
}

dlc_status dlc_cuda_wait(dlc_ctx *ctx, int32_t device, dlc_stream stream) {
    bool switched = false;
    DLC_TRY(dlc_cuda_enter(ctx, device, &switched));
    int result = driver.cuStreamSynchronize(stream);
    dlc_cuda_leave(switched);
    return check(ctx, result, "finish the stream's work");
}

void dlc_cuda_wait_for_device(int32_t device) {
    bool switched = false;
    if (dlc_cuda_enter(NULL, device, &switched) == DLC_OK) (void)driver.cuCtxSynchronize();
    dlc_cuda_leave(switched);
}

dlc_status dlc_cuda_clear(dlc_ctx *ctx, void *data, size_t bytes, size_t count, size_t step,
                          dlc_stream stream) {
    DLC_TRY(need_driver(ctx));
    uint64_t address = (uintptr_t)data;
    int result = 0;
    /* A device reports its greatest pitch as an int. */
    if (count > 1 && step <= INT32_MAX) {
        result = driver.cuMemsetD2D8Async(address, step, 0, bytes, count, stream);
    } else {
        for (size_t i = 0; i < count && !result; i++)
            result = driver.cuMemsetD8Async(address + i * step, 0, bytes, stream);
    }
    return check(ctx, result, "clear it");
}

dlc_status dlc_cuda_copy(dlc_ctx *ctx, void *to, const void *from, size_t bytes,
                         dlc_stream stream) {
    DLC_TRY(need_driver(ctx));
    if (!driver.cuMemcpyAsync)
        return dlc_refuse(ctx, "RuntimeError", "NVIDIA's driver lacks cuMemcpyAsync; update it");
    int result = driver.cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream);
    return check(ctx, result ? result : driver.cuStreamSynchronize(stream), "copy a number");
}

typedef struct allocation {
    uint64_t address;
    int32_t device;
} allocation;

dlc_status dlc_cuda_allocate(dlc_ctx *ctx, int32_t device, size_t bytes, void **data,
                             void **owner) {
    allocation *made = malloc(sizeof *made);
    if (!made) return dlc_no_memory(ctx);
    *made = (allocation){0, device};
    bool switched = false;
    dlc_status status = dlc_cuda_enter(ctx, device, &switched);
    if (!status) status = check(ctx, driver.cuMemAlloc_v2(&made->address, bytes), "allocate it");
    dlc_cuda_leave(switched);
    if (status) {
        free(made);
        return status;
    }
    *data = (void *)(uintptr_t)made->address;
    *owner = made;
    return DLC_OK;
}

void dlc_cuda_free(void *owner) {
    allocation *made = owner;
    bool switched = false;
    if (dlc_cuda_enter(NULL, made->device, &switched) == DLC_OK)
        (void)driver.cuMemFree_v2(made->address);
    dlc_cuda_leave(switched);
    free(made);
}

/* ---- Kernels -------------------------------------------------------------------------------- */

dlc_status dlc_cuda_loading_start(dlc_ctx *ctx, int *capture_mode) {
    DLC_TRY(need_driver(ctx));
    if (driver.missing_for_kernels) {
        return dlc_refuse(ctx, "RuntimeError",
                          "launching a kernel needs the driver of CUDA 12 or later, and this one "
                          "lacks %s; update the driver",
                          driver.missing_for_kernels);
    }
    *capture_mode = CAPTURE_RELAXED;
    return check(ctx, driver.cuThreadExchangeStreamCaptureMode(capture_mode), "load the kernel");
}

void dlc_cuda_loading_end(int capture_mode) {
    (void)driver.cuThreadExchangeStreamCaptureMode(&capture_mode);
}

dlc_status dlc_cuda_capability(dlc_ctx *ctx, int32_t device, int *capability) {
    int major = 0;
    int minor = 0;
    int result = driver.cuDeviceGetAttribute(&major, DEVICE_MAJOR, driver.devices[device]);
    if (!result) result = driver.cuDeviceGetAttribute(&minor, DEVICE_MINOR, driver.devices[device]);
    *capability = 10 * major + minor;
    return check(ctx, result, "tell the device's architecture");
}

dlc_status dlc_cuda_is_capturing(dlc_ctx *ctx, dlc_stream stream, bool *is_capturing) {
    int status = 0;
    int result = driver.cuStreamIsCapturing(stream, &status);
    /* That is the default stream's answer while a stream that it waits for is capturing. */
    *is_capturing = status || result == CAPTURE_IMPLICIT;
    return result == CAPTURE_IMPLICIT ? DLC_OK : check(ctx, result, "ask about the stream");
}

dlc_status dlc_cuda_library_load(dlc_ctx *ctx, const void *code, void **library) {
    return check(ctx, driver.cuLibraryLoadData(library, code, NULL, NULL, 0, NULL, NULL, 0),
                 "load the kernel");
}

dlc_status dlc_cuda_library_find(dlc_ctx *ctx, void *library, const char *symbol, void **handle) {
    return check(ctx, driver.cuLibraryGetKernel(handle, library, symbol), "find the kernel");
}

dlc_status dlc_cuda_kernel_prepare(dlc_ctx *ctx, int32_t device, uint32_t shared,
                                   dlc_cuda_kernel *kernel) {
    enum { SHARED_UNASKED = 48 << 10 }; /* static and dynamic together, on every device */
    void *handle = kernel->handle;
    const int own = driver.devices[device];
    int threads = 0;
    int fixed = 0;
    int room = SHARED_UNASKED;
    int result = driver.cuKernelGetAttribute(&threads, KERNEL_MOST_THREADS, handle, own);
    if (!result) result = driver.cuKernelGetAttribute(&fixed, KERNEL_STATIC_SHARED, handle, own);
    DLC_TRY(check(ctx, result, "load the kernel"));
    if (shared && (int64_t)shared + fixed > SHARED_UNASKED) {
        result = driver.cuDeviceGetAttribute(&room, DEVICE_MOST_SHARED, own);
        if (!result) {
            result =
                driver.cuKernelSetAttribute(KERNEL_MOST_DYNAMIC_SHARED, room - fixed, handle, own);
        }
    }
    kernel->most_threads = (uint32_t)threads;
    kernel->most_shared = room > fixed ? (uint32_t)(room - fixed) : 0;
    return check(ctx, result, "give the kernel more shared memory");
}

static DLC_COLD dlc_status fail_launch(dlc_ctx *ctx, int result) {
    const char *name = NULL;
    (void)check(ctx, result, "launch the kernel");
    return driver.cuGetErrorName(result, &name) ? DLC_ERROR : dlc_locate(ctx, "%s: ", name);
}

dlc_status dlc_cuda_launch(dlc_ctx *ctx, void *handle, const uint32_t *geometry, dlc_stream stream,
                           void **arguments) {
    const uint32_t *g = geometry;
    int result = driver.cuLaunchKernel(handle, g[0], g[1], g[2], g[3], g[4], g[5], g[6], stream,
                                       arguments, NULL);
    return DLC_LIKELY(!result) ? DLC_OK : fail_launch(ctx, result);
}
