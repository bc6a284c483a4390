#include "tvm_ffi/tvm_library.h"

#include "runtime/base/error.h"
#include "runtime/base/text.h"
#include "runtime/call/api.h"
#include "runtime/call/loader.h"
#include "runtime/os/lock.h"
#include "runtime/os/shared_object.h"
#include "runtime/signature/conventions.h"
#include "tvm_ffi/tvm_call.h"
#include "tvm_ffi/tvm_runtime.h"
#include "tvm_ffi/tvm_thunks.h"

static dlc_status check_param(dlc_ctx *ctx, const dlc_signature *signature,
                              const dlc_param *param) {
    bool is_result = param == &signature->returns;
    const char *problem = NULL;
    if (dlc_passes_whole(param)) {
        problem = "is a struct or a complex number, which tvm-ffi does not pass";
    } else if (param->kind == DLC_KIND_HANDLE) {
        problem = "is a struct pointer; declare a tvm-ffi object as dlc_value";
    } else if (param->kind == DLC_KIND_MEMORY) {
        problem = "has DLC_SHAPE; declare a returned tvm-ffi tensor as dlc_value";
    } else if (is_result && signature->conventions && signature->conventions->check) {
        problem = "has DLC_CHECK, but their errors are raised anyway";
    } else if (param->flags & (DLC_PARAM_REFERENCE | DLC_PARAM_KEEP | DLC_PARAM_BYTES)) {
        problem =
            param->flags & DLC_PARAM_KEEP ? "is DLC_KEEP, but their functions keep what they need"
            : param->flags & DLC_PARAM_BYTES ? "is a void * with a shape; give it its element type"
                                             : "is DLC_SCALAR, but their numbers pass by value";
    } else if (is_result && param->kind == DLC_KIND_STRING) {
        problem = "is a C string; declare a tvm-ffi string as dlc_value";
    } else if (is_result && param->kind == DLC_KIND_STATUS && !signature->is_variadic) {
        problem = "is dlc_status, but their errors are raised anyway; declare what it returns, or "
                  "void";
    } else if (!is_result && (param->flags & DLC_PARAM_OUT) && param->kind != DLC_KIND_ARRAY) {
        problem = "is DLC_OUT, which only an array of a tvm-ffi function can be; add [1]";
    }
    if (!problem) return DLC_OK;
    return dlc_refuse(ctx, "DeclarationError", "%s:%d: %s(): %s%s%s %s", signature->file,
                      signature->line, signature->symbol, is_result ? "the result" : "'",
                      is_result ? "" : param->name, is_result ? "" : "'", problem);
}

static dlc_status bind_signature(dlc_ctx *ctx, void *object, dlc_signature *signature,
                                 dlc_tvm_entry **entry) {
    dlc_text symbol = {0};
    dlc_text_add(&symbol, "__tvm_ffi_%s", signature->symbol);
    *entry = (dlc_tvm_entry *)dlc_shared_object_function(object, symbol.data);
    if (!*entry) {
        return dlc_refuse(ctx, "LoadError", "it has no function '%s', declared at %s:%d",
                          symbol.data, signature->file, signature->line);
    }
    if (signature->is_parallel) {
        return dlc_refuse(ctx, "DeclarationError",
                          "%s:%d: %s(): a tvm-ffi function takes whole tensors, so it cannot be "
                          "DLC_PARALLEL",
                          signature->file, signature->line, signature->symbol);
    }
    dlc_tvm_thunk_set(signature);
    for (int i = 0; i < signature->param_count; i++)
        DLC_TRY(check_param(ctx, signature, &signature->params[i]));
    return check_param(ctx, signature, &signature->returns);
}

static dlc_status fill(dlc_ctx *ctx, dlc_tvm_library *made, void *object, const char *text,
                       size_t size) {
    dlc_library *base = &made->base;
    DLC_TRY(dlc_library_fill(ctx, base, text, size));
    made->entries = (dlc_tvm_entry **)dlc_arena_zeroed(&base->arena, base->signature_count,
                                                       sizeof *made->entries);
    if (!made->entries) return dlc_no_memory(ctx);
    for (size_t i = 0; i < base->signature_count; i++)
        DLC_TRY(bind_signature(ctx, object, &base->signatures[i], &made->entries[i]));
    return DLC_OK;
}

dlc_status dlc_tvm_library_make(dlc_ctx *ctx, void *object, const char *text, size_t size,
                                dlc_library **library) {
    dlc_tvm_library *made = calloc(1, sizeof *made);
    *library = (dlc_library *)made;
    if (!made) return dlc_no_memory(ctx);
    if (fill(ctx, made, object, text, size) == DLC_OK) return DLC_OK;
    dlc_library_free(&made->base);
    *library = NULL;
    return DLC_ERROR;
}

/* Nothing can declare a global function, and it may call back, so it runs without the GIL as in
 * tvm_ffi. */
static dlc_library globals = {.callers = 1, .keeps_functions = true};

bool dlc_tvm_library_is_theirs(const dlc_library *library) {
    if (!library->signature_count) return library == &globals;
    return dlc_tvm_thunk_is_set(library->signatures);
}

dlc_function *dlc_tvm_global_function(dlc_ctx *ctx, const char *name) {
    (void)ctx;
    const dlc_tvm_runtime *runtime = dlc_tvm_runtime_get();
    dlc_object *function = runtime ? dlc_tvm_global_find(runtime, name) : NULL;
    if (!function) return NULL;
    dlc_lock();
    if (!globals.api.size) globals.api = dlc_no_library.api;
    dlc_unlock();
    dlc_context context;
    dlc_value closure;
    (void)dlc_tvm_closure_make(dlc_context_start(&context, &globals.api), function, &closure);
    dlc_context_end(&context);
    return closure.as.p;
}
