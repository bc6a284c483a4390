#include "runtime/value/handle_keep.h"

#include "runtime/os/lock.h"

/* The handles whose end is the end of one's struct: itself, or those that it may lie in. */
typedef struct owners {
    dlc_node *set; /* held */
    dlc_pointer_map members;
} owners;

static bool find_owners(dlc_handle *handle, owners *found) {
    if (!dlc_handle_add_to(handle, &found->set, &found->set)) return false;
    dlc_lock();
    bool is_complete = dlc_set_gather(found->set, &found->members);
    dlc_unlock();
    return is_complete;
}

static void forget_owners(owners *found) {
    dlc_pointer_map_free(&found->members);
    dlc_node_let_go(found->set);
}

static bool add(dlc_handle *keeper, const dlc_keep *keep) {
    dlc_handle *handle = keep->value.tag == DLC_HANDLE ? keep->value.as.p : NULL;
    if (handle == keeper) return true;
    dlc_keeping *keeping = dlc_keeping_need(&keeper->keeping);
    if (!keeping || (handle && !dlc_keeping_need(&handle->keeping))) return false;
    dlc_kept *kept = dlc_keeping_add(keeping, keep);
    if (!kept) return false;
    if (handle && !kept->edge.to)
        dlc_edge_link(&kept->edge, &keeper->node, &handle->keeping->keepers);
    if (keep->may_move) dlc_handle_watch(keeper);
    return true;
}

/* A handle that lies in others is kept by keeping those. */
static bool add_each(dlc_handle *keeper, const dlc_keep *keep, const dlc_pointer_map *instead) {
    if (!instead->capacity) return add(keeper, keep);
    bool is_kept = true;
    for (size_t i = 0; i < instead->capacity; i++) {
        dlc_node *owner = instead->pairs[i].value;
        if (owner)
            is_kept &= add(keeper, &(dlc_keep){dlc_object_value(&owner->header), .key = owner});
    }
    return is_kept;
}

/* The struct of a part or a borrowed handle outlasts the handle, so its owners keep the value too.
 * False if that is not enough: it has none, one is only lent, or memory has run out. */
static bool keep_in(dlc_handle *keeper, const dlc_keep *keep) {
    owners keepers = {0};
    owners kept = {0};
    bool is_kept = find_owners(keeper, &keepers) &&
                   (keep->value.tag != DLC_HANDLE || find_owners(keep->value.as.p, &kept));
    bool is_lent = false;
    dlc_lock();
    is_kept = is_kept && add_each(keeper, keep, &kept.members);
    for (size_t i = 0; is_kept && i < keepers.members.capacity; i++) {
        dlc_handle *owner = keepers.members.pairs[i].value;
        is_lent |= owner && owner->memory == DLC_MEMORY_LENT;
        if (owner && owner != keeper) is_kept = add_each(owner, keep, &kept.members);
    }
    dlc_unlock();
    is_kept = is_kept && keepers.members.capacity && !is_lent;
    forget_owners(&keepers);
    forget_owners(&kept);
    return is_kept;
}

void dlc_handle_keep(dlc_handle *keeper, const dlc_keep *keep) {
    static dlc_keeping of_process;
    if (keeper && keep_in(keeper, keep)) return;
    dlc_lock();
    bool is_kept = dlc_keeping_add(&of_process, keep) != NULL;
    dlc_unlock();
    if (!is_kept) dlc_object_retain(keep->value.as.object);
}
