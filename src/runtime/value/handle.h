/* Struct pointers as typed values, freed once and never while in use. */
#ifndef DLC_HANDLE_H
#define DLC_HANDLE_H

#include "runtime/base/context.h"
#include "runtime/signature/library.h"
#include "runtime/value/keeping.h"

typedef enum dlc_memory {
    DLC_MEMORY_FOREIGN, /* a library returned the pointer */
    DLC_MEMORY_OWN,     /* it follows the handle, and no destructor ever gets it */
    DLC_MEMORY_VIEW,    /* reached through another handle. It is in no table, and never freed */
    DLC_MEMORY_LENT     /* the same, but given to a callback. It dies when that returns */
} dlc_memory;

typedef struct dlc_handle {
    union {
        dlc_object header;
        dlc_node node;
    };
    dlc_handle_type *type;
    void *pointer;
    int64_t users; /* the calls that are using it, plus the constants below; atomic */
    bool is_const; /* like the next */
    bool borrowed; /* atomic; changed under dlc_lock */
    /* It is not const, has no destructor, and came from a call with owning handles. It may lie in
     * one of them, or have been taken out. */
    bool is_part;
    bool is_watched; /* it keeps a tensor that may move, so each use looks; guarded by dlc_lock */
    bool is_ending;  /* an explicit free has taken over its destructor; guarded by dlc_lock */
    bool needs_destructor;      /* guarded by dlc_lock, like the edges */
    uint8_t memory;             /* a dlc_memory */
    void *peer;                 /* its wrapper in the embedding language, which guards it; atomic */
    uint64_t birth;             /* in the order of all handles */
    dlc_edge owners;            /* to a held set. While it is borrowed, it dies with any of them */
    dlc_edge kept;              /* to a held set, which it only keeps from being collected */
    dlc_edge awaited;           /* to the wrapping that its destructor is waiting for */
    const dlc_helper *releaser; /* frees it, in place of its type's destructor; or NULL */
    dlc_keeping *keeping;       /* or NULL; atomic; set once */
    struct dlc_handle *holder;  /* of a view: the one among its owners that it lies in, or NULL */
    void *attachment;           /* what the pointers in its struct keep alive; atomic; set once */
    dlc_release *detach;
    /* Fails, with a predicate, if a pointer in its struct has gone stale; or NULL. Guarded by
     * dlc_lock. */
    dlc_status (*verify)(dlc_ctx *ctx, struct dlc_handle *handle);
} dlc_handle;

/* Both are far enough below zero that no number of attempts to use the handle can undo them. */
#define DLC_DEAD_USERS (INT64_MIN / 2)
#define DLC_WATCHED_USERS (INT64_MIN / 1024)

extern uint64_t dlc_handle_births; /* guarded by dlc_lock */

/* Whose a returned pointer is. With all zero, its type's destructor decides. */
typedef struct dlc_ownership {
    bool is_borrowed;
    bool is_const;              /* then it is borrowed too */
    const dlc_helper *releaser; /* or NULL */
} dlc_ownership;

DLC_INLINE bool dlc_is_given_away(const dlc_handle_type *type, dlc_ownership as) {
    return !as.is_borrowed && (type->destructor || as.releaser);
}

/* ---- Making --------------------------------------------------------------------------------- */

/* The value for a returned pointer: its live handle, or a new one. `owners` and `kept` are sets, as
 * in dlc_handle. On failure, an owned pointer is destroyed. */
dlc_status dlc_handle_of(dlc_ctx *ctx, dlc_handle_type *type, void *pointer, dlc_ownership as,
                         dlc_node *owners, dlc_node *kept, dlc_value *result);
/* Completes one from malloc that is not foreign, and is zero but for its type, pointer and sort.
 * False for lack of memory. */
bool dlc_handle_start(dlc_handle *handle, dlc_node *owners, dlc_node *kept);
/* Runs the destructor, if there is one, where nobody could hear of its failure. */
void dlc_handle_destroy(const dlc_handle_type *type, const dlc_helper *releaser, void *pointer);

/* Adds to two held sets what a pointer into this handle depends on. False for lack of memory. */
bool dlc_handle_add_to(dlc_handle *handle, dlc_node **owners, dlc_node **kept);
/* The same, but only what the handle itself depends on. */
bool dlc_handle_pass_on(dlc_handle *handle, dlc_node **owners, dlc_node **kept);

/* The handle that owns the struct, held, or NULL. */
dlc_handle *dlc_handle_find(dlc_handle_type *type, const void *pointer);

/* Under the lock. The first fails if the last reference has gone. The second takes the handle out
 * of its type's table, and the third makes every use of it verify what it keeps. */
bool dlc_handle_try_hold(dlc_handle *handle);
void dlc_handle_forget(dlc_handle *handle);
void dlc_handle_watch(dlc_handle *handle);

/* ---- Using ---------------------------------------------------------------------------------- */

/* The rest of dlc_handle_use. The first follows a count of this user. */
DLC_COLD dlc_status dlc_handle_finish_use(dlc_ctx *ctx, dlc_handle *handle, bool accept_const);
DLC_COLD dlc_status dlc_handle_refuse_type(dlc_ctx *ctx, const dlc_value *value,
                                           const dlc_handle_type *type);

/* For a handle that is not live, or not the caller's to change or to free. */
DLC_COLD dlc_status dlc_handle_refuse_state(dlc_ctx *ctx, const dlc_handle *handle);

DLC_INLINE bool dlc_is_handle_of(const dlc_value *value, const dlc_handle_type *type) {
    return value->tag == DLC_HANDLE && ((const dlc_handle *)value->as.p)->type == type;
}

DLC_INLINE bool dlc_handle_is_borrowed(const dlc_handle *handle) {
    return __atomic_load_n(&handle->borrowed, __ATOMIC_RELAXED);
}

DLC_INLINE bool dlc_handle_is_const(const dlc_handle *handle) {
    return __atomic_load_n(&handle->is_const, __ATOMIC_RELAXED);
}

/* Whether its memory ends with it. */
DLC_INLINE bool dlc_handle_is_owner(const dlc_handle *handle) {
    if (handle->memory != DLC_MEMORY_FOREIGN) return handle->memory == DLC_MEMORY_OWN;
    return (handle->type->destructor || handle->releaser) && !dlc_handle_is_borrowed(handle);
}

/* Whether DLC_KEEP has given it anything to keep. */
DLC_INLINE bool dlc_handle_is_keeper(const dlc_handle *handle) {
    const dlc_keeping *keeping = __atomic_load_n(&handle->keeping, __ATOMIC_ACQUIRE);
    return keeping && __atomic_load_n(&keeping->latest, __ATOMIC_ACQUIRE);
}

DLC_INLINE bool dlc_handle_is_live(const dlc_handle *handle) {
    return !dlc_node_is_dead(&handle->node);
}

/* Checks the value, and keeps it from being freed until dlc_handle_leave. The caller holds a
 * reference meanwhile. Words a predicate. */
DLC_INLINE dlc_status dlc_handle_use(dlc_ctx *ctx, const dlc_value *value,
                                     const dlc_handle_type *type, bool accept_const) {
    if (DLC_UNLIKELY(!dlc_is_handle_of(value, type)))
        return dlc_handle_refuse_type(ctx, value, type);
    dlc_handle *handle = value->as.p;
    bool is_usable = __atomic_add_fetch(&handle->users, 1, __ATOMIC_ACQUIRE) > 0 &&
                     (accept_const || !dlc_handle_is_const(handle));
    return DLC_LIKELY(is_usable) ? DLC_OK : dlc_handle_finish_use(ctx, handle, accept_const);
}

/* The same, for one who only reads or writes its fields. False if it has been freed. */
DLC_COLD bool dlc_handle_finish_entry(dlc_handle *handle);
DLC_INLINE bool dlc_handle_enter(dlc_handle *handle) {
    return DLC_LIKELY(__atomic_add_fetch(&handle->users, 1, __ATOMIC_ACQUIRE) > 0) ||
           dlc_handle_finish_entry(handle);
}

/* How many calls are using a live handle. */
DLC_INLINE int64_t dlc_handle_user_count(const dlc_handle *handle) {
    return __atomic_load_n(&handle->users, __ATOMIC_RELAXED) & ~DLC_WATCHED_USERS;
}

DLC_INLINE void dlc_handle_leave(dlc_handle *handle) {
    __atomic_fetch_sub(&handle->users, 1, __ATOMIC_RELEASE);
}

/* The handle that the binder took into use for a parameter, or NULL. */
DLC_INLINE dlc_handle *dlc_bound_handle(const dlc_param *param, const dlc_payload *slots) {
    return param->handle_slot ? slots[param->handle_slot].p : NULL;
}

#endif
