/* What `dlcall build --tvm-ffi` links into a kernel library, along with a private runtime. Each
 * generated entry point is one call of dlc_tvm_export_call. */
#include "runtime/call/loader.h"
#include "runtime/signature/library.h"
#include "tvm_ffi/tvm_box.h"
#include "tvm_ffi/tvm_call.h"
#include "tvm_ffi/tvm_runtime.h"

int dlc_tvm_export_call(const dlc_library_table *table, int32_t index, const void *args,
                        int32_t count, void *result);
int dlc_tvm_export_doc(const char *doc, void *result);

/* Their loader runs no hook, so the first call does this. */
static DLC_COLD dlc_library *prepare(dlc_ctx *ctx, const dlc_library_table *table,
                                     dlc_library **shared) {
    dlc_library *library = NULL;
    if (dlc_tvm_runtime_bind(ctx, NULL)) {
        dlc_tvm_runtime_complain(dlc_error_message(ctx));
        return NULL;
    }
    if (dlc_library_from_table(ctx, table, &library)) {
        (void)dlc_tvm_error_raise(ctx);
        return NULL;
    }
    dlc_library *first = NULL;
    if (__atomic_compare_exchange_n(shared, &first, library, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
        return library;
    }
    dlc_library_free(library);
    return first;
}

int dlc_tvm_export_call(const dlc_library_table *table, int32_t index, const void *args,
                        int32_t count, void *result) {
    static dlc_library *shared; /* atomic */
    dlc_library *library = __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
    if (DLC_UNLIKELY(!library)) {
        dlc_context context;
        library = prepare(dlc_context_start(&context, dlc_runtime()), table, &shared);
        dlc_context_end(&context);
        if (!library) return -1;
    }
    return dlc_tvm_serve(&library->exports[index].function, NULL, args, count, result);
}

static dlc_status give_text(dlc_ctx *ctx, void *text, const dlc_value *args, int32_t count,
                            dlc_value *result) {
    (void)args, (void)count;
    return dlc_string_new(ctx, text, -1, result);
}

int dlc_tvm_export_doc(const char *doc, void *result) {
    (void)dlc_tvm_runtime_bind(NULL, NULL);
    const dlc_function function = {.body = give_text, .state = (void *)doc};
    return dlc_tvm_serve(&function, dlc_runtime(), NULL, 0, result);
}
