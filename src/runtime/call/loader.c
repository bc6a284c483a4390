#include "runtime/call/loader.h"

#include <stdio.h>

#include "runtime/base/error.h"
#include "runtime/base/name_map.h"
#include "runtime/call/api.h"
#include "runtime/call/conventions.h"
#include "runtime/call/debug.h"
#include "runtime/call/invoke.h"
#include "runtime/call/kernel_file.h"
#include "runtime/call/launch_call.h"
#include "runtime/call/packing.h"
#include "runtime/call/register_call.h"
#include "runtime/call/whole_results.h"
#include "runtime/call/zeroing.h"
#include "runtime/os/file.h"
#include "runtime/os/lock.h"
#include "runtime/os/shared_object.h"
#include "runtime/signature/launch.h"
#include "runtime/signature/table.h"

/* From a library's table to the library. Guarded by dlc_lock. */
static dlc_pointer_map opened;

uint32_t dlc_crc32(const void *data, size_t size) {
    uint32_t steps[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t step = byte;
        for (int bit = 0; bit < 8; bit++) step = step >> 1 ^ (step & 1 ? 0xedb88320U : 0);
        steps[byte] = step;
    }
    uint32_t crc = ~0U;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ steps[(crc ^ ((const uint8_t *)data)[i]) & 255];
    return ~crc;
}

dlc_status dlc_library_fill(dlc_ctx *ctx, dlc_library *library, const char *text, size_t size) {
    library->api = dlc_no_library.api;
    library->function_at = dlc_function_at;
    DLC_TRY(dlc_table_read(ctx, library, text, size));
    for (size_t i = 0; i < library->export_count; i++)
        library->exports[i].function.body = dlc_export_call;
    return DLC_OK;
}

void dlc_library_free(dlc_library *library) {
    if (library) dlc_arena_free(&library->arena);
    free(library);
}

/* An extension stays, as its home may have types and names from its text by now. */
static void discard(dlc_library **library) {
    dlc_library *failed = *library;
    *library = NULL;
    if (!failed->home || failed->home == failed) {
        dlc_library_free(failed);
        return;
    }
    for (dlc_handle_type *type = failed->home->handle_types; type; type = type->next) {
        uintptr_t place = (uintptr_t)type->destructor - (uintptr_t)failed->signatures;
        if (!type->destructor || place >= failed->signature_count * sizeof(dlc_signature)) continue;
        type->destructor = NULL;
        type->destructor_function = NULL;
    }
}

static dlc_status create(dlc_ctx *ctx, dlc_library *home, const char *text, size_t size,
                         dlc_library **library) {
    *library = calloc(1, sizeof **library);
    if (!*library) return dlc_no_memory(ctx);
    (*library)->home = home;
    if (home) {
        (*library)->next_extension = home->next_extension;
        home->next_extension = *library;
    }
    if (dlc_library_fill(ctx, *library, text, size) == DLC_OK) return DLC_OK;
    discard(library);
    return dlc_locate(ctx, "its signature table is damaged: ");
}

/* Puts round a function's own thunk those that it needs, from the inside out. */
static void wrap_thunk(dlc_signature *signature) {
    dlc_whole_results_install(signature);
    dlc_conventions_install(signature);
    dlc_zeroing_install(signature);
}

static dlc_status refuse_damage(dlc_ctx *ctx, const char *what) {
    return dlc_refuse(ctx, "LoadError", "its signature table is damaged: %s", what);
}

static dlc_status check_version(dlc_ctx *ctx, uint32_t version) {
    if (version <= DLC_ABI_VERSION) return DLC_OK;
    return dlc_refuse(ctx, "LoadError",
                      "it has ABI version %u, but this dlcall reads up to %d; upgrade dlcall",
                      version, DLC_ABI_VERSION);
}

dlc_status dlc_library_from_table(dlc_ctx *ctx, const dlc_library_table *table,
                                  dlc_library **library) {
    *library = NULL;
    DLC_TRY(check_version(ctx, table->abi_version));
    if (table->abi_version == 0 || table->size < offsetof(dlc_library_table, functions) ||
        !table->signatures) {
        return refuse_damage(ctx, "its header is invalid");
    }
    size_t size = table->signatures_size;
    if (strnlen(table->signatures, size) != size ||
        dlc_crc32(table->signatures, size) != table->signatures_crc32) {
        return refuse_damage(ctx, "its checksum is wrong");
    }
    DLC_TRY(create(ctx, NULL, table->signatures, size, library));
    size_t count = (*library)->signature_count;
    (*library)->may_throw = table->size >= sizeof *table && table->may_throw;
    bool complete = table->thunk_count == count && (table->thunks || !count);
    for (size_t i = 0; complete && i < count; i++) {
        dlc_signature *signature = &(*library)->signatures[i];
        signature->thunk = table->thunks[i];
        if (table->size >= sizeof *table && table->functions && table->functions[i])
            memcpy((void *)&signature->address, (const void *)table->functions[i], sizeof(void *));
        if (table->short_thunks && dlc_suits_short_thunk(signature))
            signature->short_thunk = table->short_thunks[i];
        complete = signature->thunk && dlc_helpers_ask(ctx, signature) == DLC_OK;
        (signature->launch ? dlc_launch_install : wrap_thunk)(signature);
    }
    if (complete) dlc_debug_install_if_asked(*library);
    if (complete) return DLC_OK;
    discard(library);
    return refuse_damage(ctx, "it lacks a thunk for each function");
}

/* ---- Kernel files ---------------------------------------------------------------------------- */

typedef struct opened_file {
    char *data;
    size_t size;
    dlc_kernel_file kernels;
    dlc_library *library;
} opened_file;

/* From a path to the opened_file that it last led to. Guarded by dlc_lock. */
static dlc_name_map opened_files;

static dlc_status read_kernels(dlc_ctx *ctx, opened_file *file) {
    struct {
        char magic[8];
        uint32_t abi_version;
        uint32_t crc32;
        uint64_t size;
    } header = {0};
    if (file->size >= sizeof header) memcpy(&header, file->data, sizeof header);
    DLC_TRY(check_version(ctx, header.abi_version));
    if (!header.size || header.size > file->size - sizeof header)
        return dlc_refuse(ctx, "LoadError", "the file is truncated");
    const char *parts = file->data + sizeof header;
    if (dlc_crc32(parts, header.size) != header.crc32)
        return dlc_refuse(ctx, "LoadError", "the file is damaged: its checksum is wrong");
    DLC_TRY(dlc_kernel_file_read(ctx, parts, header.size, &file->kernels));
    const dlc_file_part text = file->kernels.signatures;
    DLC_TRY(create(ctx, NULL, text.data, text.size, &file->library));
    for (size_t i = 0; i < file->library->signature_count; i++) {
        dlc_signature *signature = &file->library->signatures[i];
        if (!signature->launch || !signature->is_cuda)
            return refuse_damage(ctx, "it has a function that is no kernel");
        signature->launch->file = &file->kernels;
        signature->launch->index = i;
        dlc_launch_install(signature);
    }
    return DLC_OK;
}

/* The one that this path led to before, if that has the same bytes. NULL without memory. */
static const opened_file *remember(const char *path, opened_file *file) {
    dlc_lock();
    void **place = dlc_name_map_place(&opened_files, path, strlen(path));
    const opened_file *known = place ? *place : NULL;
    if (!known || known->size != file->size || memcmp(known->data, file->data, file->size) != 0)
        known = place ? (*place = file) : NULL;
    dlc_unlock();
    return known;
}

/* For a path that is no shared library. Unless it is a kernel file, the context's error stands. */
static dlc_status open_kernel_file(dlc_ctx *ctx, const char *path, dlc_library **library) {
    opened_file *file = strchr(path, '/') ? calloc(1, sizeof *file) : NULL;
    if (!file) return DLC_ERROR;
    file->data = dlc_file_read(path, DLC_KERNEL_FILE_MAGIC, &file->size);
    const opened_file *kept = NULL;
    if (file->data && read_kernels(ctx, file) == DLC_OK) {
        (void)dlc_api_error_move(NULL, ctx);
        kept = remember(path, file);
        if (!kept) dlc_error_set_no_memory(ctx);
    }
    *library = kept ? kept->library : NULL;
    if (kept == file) return DLC_OK;
    if (file->library) discard(&file->library);
    free(file->kernels.images);
    free(file->data);
    free(file);
    return kept ? DLC_OK : DLC_ERROR;
}

/* ---- Shared libraries ------------------------------------------------------------------------ */

static dlc_status open_described(dlc_ctx *ctx, const char *path, dlc_library **library) {
    void *object = NULL;
    if (dlc_shared_object_open(ctx, path, &object)) return open_kernel_file(ctx, path, library);
    const dlc_library_table *table = dlc_shared_object_own_data(object, "dlcall_library");
    if (!table) {
        return dlc_refuse(
            ctx, "LoadError",
            "it was not built by dlcall; from Python, give its prototypes with declare=");
    }
    dlc_lock();
    *library = dlc_pointer_map_get(&opened, table);
    dlc_unlock();
    if (*library) return DLC_OK;
    dlc_library *fresh = NULL;
    DLC_TRY(dlc_library_from_table(ctx, table, &fresh));
    dlc_lock();
    *library = dlc_pointer_map_get(&opened, table);
    if (!*library && dlc_pointer_map_set(&opened, table, fresh)) *library = fresh;
    dlc_unlock();
    if (*library != fresh) discard(&fresh);
    return *library ? DLC_OK : dlc_no_memory(ctx);
}

dlc_status dlc_library_open(dlc_ctx *ctx, const char *path, dlc_library **library) {
    *library = NULL;
    return open_described(ctx, path, library) ? dlc_locate(ctx, "cannot load %s: ", path) : DLC_OK;
}

static dlc_status bind_symbol(dlc_ctx *ctx, void *object, dlc_arena *arena,
                              dlc_signature *signature) {
    if (signature->launch)
        return dlc_refuse(ctx, "LoadError", "only a library that dlcall built can launch kernels");
    void *address = dlc_shared_object_function(object, signature->symbol);
    if (address && signature->packing) return dlc_packing_plan_call(ctx, arena, signature, address);
    signature->address = address;
    if (address) return dlc_register_call_plan(ctx, arena, signature, address);
    return dlc_refuse(ctx, "LoadError", "it has no function '%s', declared at %s:%d",
                      signature->symbol, signature->file, signature->line);
}

dlc_status dlc_library_declare(dlc_ctx *ctx, const char *path, const char *text, size_t size,
                               dlc_library **library) {
    return dlc_library_extend(ctx, NULL, path, text, size, library);
}

dlc_status dlc_library_extend(dlc_ctx *ctx, dlc_library *home, const char *path, const char *text,
                              size_t size, dlc_library **library) {
    void *object = home ? home->object : NULL; /* its file may have been replaced since */
    *library = NULL;
    dlc_status status = object ? DLC_OK : dlc_shared_object_open(ctx, path, &object);
    if (!status) status = create(ctx, home, text, size, library);
    if (!status) (*library)->object = object;
    for (size_t i = 0; !status && i < (*library)->signature_count; i++) {
        status = bind_symbol(ctx, object, &(*library)->arena, &(*library)->signatures[i]);
        if (!status) status = dlc_helpers_find(ctx, &(*library)->signatures[i], object);
        wrap_thunk(&(*library)->signatures[i]);
        if (status) discard(library);
    }
    if (!status) dlc_debug_install_if_asked(*library);
    return status ? dlc_locate(ctx, "cannot load %s: ", path) : DLC_OK;
}

/* ---- Function pointers ----------------------------------------------------------------------- */

/* It adds no type to its home, so any thread may make one. */
static dlc_library *declare_pointed(const dlc_callback_type *type, void *address) {
    static const char format[] = "function %s\n%s";
    size_t room = sizeof format + strlen(type->name) + strlen(type->calls);
    char *text = malloc(room);
    dlc_library *made = calloc(1, sizeof *made);
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_status status = text && made ? DLC_OK : DLC_ERROR;
    if (!status) {
        made->home = type->library;
        made->is_pointed = true;
        int size = snprintf(text, room, format, type->name, type->calls);
        status = dlc_library_fill(ctx, made, text, (size_t)size);
    }
    if (!status) status = made->signature_count == 1 ? DLC_OK : DLC_ERROR;
    if (!status) status = dlc_register_call_plan(ctx, &made->arena, made->signatures, address);
    dlc_context_end(&context);
    free(text);
    if (!status) {
        made->signatures->address = address;
        made->signatures->prototype = made->signatures->outline = type->outline;
        wrap_thunk(made->signatures);
        return made;
    }
    dlc_library_free(made);
    return NULL;
}

dlc_value dlc_function_at(dlc_callback_type *type, void *address) {
    const uintptr_t page = 4096;
    bool is_sentinel = (uintptr_t)address + page < 2 * page;
    if (is_sentinel || !type->calls) return dlc_pointer(address);
    dlc_lock();
    dlc_library *known = dlc_pointer_map_get(&type->functions, address);
    dlc_unlock();
    dlc_library *made = known ? NULL : declare_pointed(type, address);
    if (made) {
        dlc_lock();
        known = dlc_pointer_map_get(&type->functions, address);
        if (!known && dlc_pointer_map_set(&type->functions, address, made)) known = made;
        dlc_unlock();
    }
    if (made != known) dlc_library_free(made);
    return known ? dlc_object_retain(&known->exports->function.header) : dlc_pointer(address);
}

/* ---- Names ----------------------------------------------------------------------------------- */

const char *dlc_library_name(const dlc_library *library, int64_t index) {
    return (uint64_t)index < library->export_count ? library->exports[index].overloads->name : NULL;
}

dlc_status dlc_library_find(dlc_ctx *ctx, dlc_library *library, const char *name,
                            dlc_function **function) {
    for (size_t i = 0; i < library->export_count; i++) {
        *function = &library->exports[i].function;
        if (strcmp(library->exports[i].overloads->name, name) == 0) return DLC_OK;
    }
    *function = NULL;
    return dlc_refuse(ctx, "KeyError", "the library exports no function '%s'", name);
}
