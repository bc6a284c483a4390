#include "runtime/value/handle_scope.h"

#include "runtime/value/error_location.h"
#include "runtime/value/handle_end.h"
#include "runtime/value/tensor_object.h"

/* ---- The handles in use --------------------------------------------------------------------- */

/* The set of what the context's tensors hold: the handles that it saw, if they have been copied.
 * Only now is that known, since a kernel may fill in an owner after it has wrapped it. */
static dlc_node *find_copied(dlc_context *context) {
    const dlc_handle_scope *scope = &context->handle_scope;
    dlc_handle *made = scope->made_type ? dlc_handle_find(scope->made_type, scope->made) : NULL;
    dlc_node *set = NULL;
    bool is_complete = true;
    for (size_t i = 0; is_complete && i <= context->handles.capacity; i++) {
        dlc_handle *handle = i < context->handles.capacity ? context->handles.pairs[i].value : made;
        if (handle && dlc_handle_has_copies(handle))
            is_complete = dlc_handle_add_to(handle, &set, &set);
    }
    if (made) dlc_node_let_go(&made->node);
    if (is_complete) return set;
    dlc_node_let_go(set);
    return NULL;
}

static void end_scope(dlc_context *context) {
    dlc_handle_scope *scope = &context->handle_scope;
    if (scope->wrapping) dlc_wrapping_close(scope->wrapping, find_copied(context));
    dlc_node_let_go(scope->owners);
    dlc_node_let_go(scope->kept);
    for (size_t i = 0; i < context->handles.capacity; i++) {
        dlc_handle *handle = context->handles.pairs[i].value;
        if (!handle) continue;
        dlc_handle_leave(handle);
        dlc_node_let_go(&handle->node);
    }
    dlc_pointer_map_free(&context->handles);
}

static dlc_handle_scope *scope_of(dlc_context *context) {
    if (!context->handles.capacity) {
        dlc_pointer_map_start(&context->handles);
        context->handle_scope = (dlc_handle_scope){.end = end_scope};
    }
    return &context->handle_scope;
}

/* Keeps a handle that is in use so until the context ends. */
static bool hold(dlc_context *context, dlc_handle *handle) {
    if (dlc_pointer_map_get(&context->handles, handle)) return true;
    dlc_handle_scope *scope = scope_of(context);
    if (!dlc_pointer_map_set(&context->handles, handle, handle)) return false;
    dlc_node_hold(&handle->node);
    __atomic_fetch_add(&handle->users, 1, __ATOMIC_ACQUIRE);
    /* If this fails, the sets are made again when they are next needed. */
    if (scope->has_sets) scope->has_sets = dlc_handle_add_to(handle, &scope->owners, &scope->kept);
    return true;
}

static bool hold_arguments(dlc_context *context) {
    bool held = true;
    for (int i = 0; held && context->slots && i < context->signature->other_count; i++) {
        dlc_handle *handle = dlc_bound_handle(context->signature->others[i], context->slots);
        held = !handle || hold(context, handle);
    }
    return held;
}

static bool need_sets(dlc_context *context) {
    dlc_handle_scope *scope = scope_of(context);
    if (scope->has_sets) return true;
    for (size_t i = 0; i < context->handles.capacity; i++) {
        dlc_handle *handle = context->handles.pairs[i].value;
        if (handle && !dlc_handle_add_to(handle, &scope->owners, &scope->kept)) return false;
    }
    return scope->has_sets = true;
}

/* ---- Handles -------------------------------------------------------------------------------- */

/* A function that hands back its argument says nothing of where that lies. */
static dlc_handle *find_in_use(dlc_context *context, dlc_handle_type *type, const void *pointer) {
    dlc_handle *known = dlc_handle_find(type, pointer);
    bool is_in_use = known && dlc_pointer_map_get(&context->handles, known);
    if (known) dlc_node_let_go(&known->node);
    return is_in_use ? known : NULL;
}

/* No table has a view, and its memory must never come to be owned. */
static dlc_handle *find_view(const dlc_context *context, const dlc_handle_type *type,
                             const void *pointer) {
    for (int i = 0; context->slots && i < context->signature->other_count; i++) {
        dlc_handle *handle = dlc_bound_handle(context->signature->others[i], context->slots);
        if (handle && handle->memory == DLC_MEMORY_VIEW && handle->pointer == pointer &&
            handle->type == type)
            return handle;
    }
    return NULL;
}

dlc_status dlc_handle_make(dlc_ctx *ctx, dlc_handle_type *type, void *pointer, dlc_ownership as,
                           dlc_value *result) {
    dlc_context *context = dlc_context_of(ctx);
    *result = dlc_none();
    if (!pointer) return DLC_OK;
    const dlc_handle *view = find_view(context, type, pointer);
    if (view) {
        *result = dlc_object_retain(&view->header);
        return DLC_OK;
    }
    bool may_depend = !dlc_is_given_away(type, as);
    if (may_depend && !hold_arguments(context)) return dlc_no_memory(ctx);
    if (!may_depend || !context->handles.capacity)
        return dlc_handle_of(ctx, type, pointer, as, NULL, NULL, result);
    dlc_handle *argument = find_in_use(context, type, pointer);
    if (argument && !(as.is_borrowed && argument->is_part)) {
        *result = dlc_object_retain(&argument->header);
        return DLC_OK;
    }
    if (!need_sets(context)) return dlc_no_memory(ctx);
    const dlc_handle_scope *scope = &context->handle_scope;
    return dlc_handle_of(ctx, type, pointer, as, scope->owners, scope->kept, result);
}

/* A host program has no types of its own, so it may name the type of any handle that it has. */
static dlc_handle_type *named_type(dlc_ctx *ctx, const char *name, const dlc_value *value,
                                   bool *is_const) {
    const dlc_library *library = dlc_library_of(ctx);
    if (library->is_host && dlc_value_is(value, DLC_HANDLE))
        library = ((dlc_handle *)value->as.p)->type->library;
    *is_const = name && strncmp(name, "const ", 6) == 0;
    dlc_handle_type *type =
        name ? dlc_library_handle_type(library, name + (*is_const ? 6 : 0)) : NULL;
    if (!type) {
        dlc_error_set(ctx, "TypeError", "no exported prototype of this library has a pointer to %s",
                      name ? name : "NULL");
    }
    return type;
}

dlc_status dlc_api_handle_new(dlc_ctx *ctx, const char *type, void *pointer, dlc_value *result) {
    bool is_const = false;
    dlc_handle_type *found = named_type(ctx, type, NULL, &is_const);
    *result = dlc_none();
    if (!found) return dlc_locate_in_function(ctx);
    DLC_TRY(
        dlc_handle_make(ctx, found, pointer, (dlc_ownership){is_const, is_const, NULL}, result));
    if (pointer && found->destructor && !is_const) {
        dlc_handle_scope *scope = scope_of(dlc_context_of(ctx));
        scope->made_type = found;
        scope->made = pointer;
    }
    return DLC_OK;
}

dlc_status dlc_handle_read_named(dlc_ctx *ctx, const dlc_value *value, const char *type,
                                 void **pointer) {
    bool is_const = false;
    const dlc_handle_type *found = named_type(ctx, type, value, &is_const);
    if (!found) return dlc_locate_in_function(ctx);
    if (dlc_handle_use(ctx, value, found, is_const))
        return dlc_locate_at_value(ctx, value, "a value");
    dlc_handle *handle = value->as.p;
    bool held = hold(dlc_context_of(ctx), handle);
    dlc_handle_leave(handle);
    if (!held) return dlc_no_memory(ctx);
    *pointer = handle->pointer;
    return DLC_OK;
}

/* ---- Tensors -------------------------------------------------------------------------------- */

typedef struct counted_owner {
    void *owner;
    dlc_release *release;
    dlc_wrapping *wrapping;
} counted_owner;

static void release_counted(void *self) {
    counted_owner counted = *(counted_owner *)self;
    free(self);
    counted.release(counted.owner);
    dlc_wrapping_remove(counted.wrapping);
}

/* An owner that is the data itself holds nothing, unless it is also the struct of a handle. */
static bool may_hold_handles(dlc_ctx *ctx, const dlc_tensor *tensor, const void *owner,
                             dlc_release *release) {
    dlc_handle_type *type = __atomic_load_n(&dlc_library_of(ctx)->handle_types, __ATOMIC_ACQUIRE);
    if (!release || release == free || !(type || dlc_context_of(ctx)->handles.capacity))
        return false;
    if (!tensor || owner != tensor->data) return true;
    dlc_handle *handle = NULL;
    for (; owner && type && !handle; type = type->next) handle = dlc_handle_find(type, owner);
    if (handle) dlc_node_let_go(&handle->node);
    return handle != NULL;
}

static counted_owner *count_owner(dlc_context *context, void *owner, dlc_release *release) {
    dlc_handle_scope *scope = scope_of(context);
    if (!scope->wrapping) scope->wrapping = dlc_wrapping_new(dlc_library_of(&context->base));
    counted_owner *counted =
        scope->wrapping && hold_arguments(context) ? malloc(sizeof *counted) : NULL;
    if (!counted) return NULL;
    *counted = (counted_owner){owner, release, scope->wrapping};
    dlc_wrapping_add(scope->wrapping);
    return counted;
}

dlc_status dlc_api_tensor_wrap(dlc_ctx *ctx, const dlc_tensor *tensor, uint64_t flags, void *owner,
                               dlc_release *release, dlc_value *result) {
    if (may_hold_handles(ctx, tensor, owner, release)) {
        counted_owner *counted = count_owner(dlc_context_of(ctx), owner, release);
        if (!counted) {
            *result = dlc_none();
            release(owner);
            return dlc_no_memory(ctx);
        }
        owner = counted;
        release = release_counted;
    }
    if (dlc_tensor_object_new(ctx, tensor, flags, owner, release, result) == DLC_OK) return DLC_OK;
    dlc_error_prepend(ctx, "the wrapped tensor ");
    return dlc_locate_in_function(ctx);
}
