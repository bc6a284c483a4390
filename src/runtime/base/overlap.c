/* Sharing an element comes down to one question: has sum(step[i] * x[i]) = target a solution with
 * 0 <= x[i] <= most[i]? That is a knapsack problem. Searching from the longest step down, with the
 * reach and the common divisor of the remaining steps as bounds, settles real views at once. */
#include "runtime/base/overlap.h"

enum { WORK_LIMIT = 200000 };

typedef struct term {
    uint64_t step;
    uint64_t most;
    uint64_t reach;   /* of this term and all later ones */
    uint64_t divisor; /* of the same */
} term;

typedef struct problem {
    int count;
    int work;
    term terms[2 * DLC_MAX_RANK + 2];
} problem;

/* Keeps the terms sorted, longest step first. */
static void add_term(problem *p, uint64_t step, uint64_t most) {
    if (!step || !most) return;
    int i = 0;
    while (i < p->count && p->terms[i].step > step) i++;
    if (i < p->count && p->terms[i].step == step) {
        p->terms[i].most += most;
        return;
    }
    memmove(&p->terms[i + 1], &p->terms[i], (size_t)(p->count++ - i) * sizeof(term));
    p->terms[i] = (term){.step = step, .most = most};
}

static dlc_overlap search(problem *p, int index, uint64_t target) {
    const term *current = &p->terms[index];
    if (target == 0) return DLC_SHARED;
    if (target > current->reach || target % current->divisor) return DLC_APART;
    uint64_t rest = current[1].reach;
    uint64_t least = target > rest ? (target - rest + current->step - 1) / current->step : 0;
    uint64_t most = target / current->step;
    for (uint64_t x = least; x <= most && x <= current->most; x++) {
        if (++p->work > WORK_LIMIT) return DLC_UNDECIDED;
        dlc_overlap found = search(p, index + 1, target - x * current->step);
        if (found != DLC_APART) return found;
    }
    return DLC_APART;
}

static dlc_overlap solve(problem *p, uint64_t target) {
    p->terms[p->count] = (term){0};
    for (int i = p->count - 1; i >= 0; i--) {
        term *current = &p->terms[i];
        current->reach = current[1].reach + current->step * current->most;
        current->divisor = dlc_common_divisor(current->step, current[1].divisor);
    }
    return search(p, 0, target);
}

static bool in_one_space(const dlc_view *a, const dlc_view *b) {
    bool same_device = dlc_device_equal(a->device, b->device);
    if (!dlc_device_has_addresses(a->device)) return same_device && a->data == b->data;
    /* CUDA and ROCm give the host and all devices one address space. */
    return dlc_device_has_addresses(b->device);
}

/* ---- Between two tensors -------------------------------------------------------------------- */

DLC_INLINE dlc_pattern pattern_of(const dlc_region *region, uint64_t element_size) {
    const dlc_view *view = region->view;
    if (view->traits & DLC_TRAIT_CONTIGUOUS)
        return (dlc_pattern){region->span.end - region->span.begin, 0};
    dlc_pattern found = {1, 0};
    for (int32_t i = view->ndim - 1; i >= 0; i--) {
        uint64_t step = dlc_view_step(view, i);
        if (step == found.run) {
            found.run *= (uint64_t)view->shape[i];
        } else {
            found.period = dlc_common_divisor(step, found.period);
        }
    }
    return (dlc_pattern){found.run * element_size, found.period * element_size};
}

DLC_INLINE bool interleave(dlc_pattern low, dlc_pattern high, uint64_t distance) {
    low.period = high.period = dlc_common_divisor(low.period, high.period);
    return low.period && dlc_patterns_interleave(low, high, distance % low.period);
}

static void add_axes(problem *p, const dlc_region *region, uint64_t element_size) {
    const dlc_view *view = region->view;
    if (view->traits & DLC_TRAIT_CONTIGUOUS) {
        add_term(p, 1, region->span.end - region->span.begin - 1);
        return;
    }
    add_term(p, 1, element_size - 1);
    for (int32_t i = 0; i < view->ndim; i++)
        add_term(p, dlc_view_step(view, i) * element_size, (uint64_t)view->shape[i] - 1);
}

/* Counts up from a's lowest byte and down from b's highest, until they meet. */
static DLC_NOINLINE dlc_overlap search_between(const dlc_region *a, const dlc_region *b) {
    problem p;
    p.count = p.work = 0;
    add_axes(&p, a, dlc_view_element_bits(a->view) / 8);
    add_axes(&p, b, dlc_view_element_bits(b->view) / 8);
    return solve(&p, b->span.end - 1 - a->span.begin);
}

dlc_overlap dlc_overlap_between(const dlc_region *a, const dlc_region *b) {
    if (!dlc_spans_meet(a->span, b->span) || !in_one_space(a->view, b->view)) return DLC_APART;
    if (a->view->traits & b->view->traits & DLC_TRAIT_CONTIGUOUS) return DLC_SHARED;
    const dlc_region *low = a->span.begin <= b->span.begin ? a : b;
    const dlc_region *high = low == a ? b : a;
    uint64_t low_bits = dlc_view_element_bits(low->view);
    uint64_t high_bits = dlc_view_element_bits(high->view);
    /* Neighbours within a byte cannot be written apart. */
    if ((low_bits | high_bits) % 8) return DLC_UNDECIDED;
    return interleave(pattern_of(low, low_bits / 8), pattern_of(high, high_bits / 8),
                      high->span.begin - low->span.begin)
               ? DLC_APART
               : search_between(a, b);
}

bool dlc_same_memory(const dlc_region *a, const dlc_region *b) {
    const dlc_view *x = a->view;
    const dlc_view *y = b->view;
    if (a->span.begin != b->span.begin || a->span.end != b->span.end || x->data != y->data ||
        dlc_view_element_bits(x) != dlc_view_element_bits(y))
        return false;
    if ((x->traits | y->traits) & DLC_TRAIT_CONTIGUOUS)
        return x->traits & y->traits & DLC_TRAIT_CONTIGUOUS;
    if (x->ndim != y->ndim) return false;
    for (int32_t i = 0; i < x->ndim; i++) {
        if (x->shape[i] != y->shape[i]) return false;
        if (x->shape[i] > 1 && dlc_view_stride(x, i) != dlc_view_stride(y, i)) return false;
    }
    return true;
}

/* ---- Within one tensor ---------------------------------------------------------------------- */

/* Two indices first differ at some axis, by 1 or more there and by anything later. */
static DLC_NOINLINE dlc_overlap search_within(const dlc_view *view) {
    problem p;
    p.work = 0;
    for (int32_t first = 0; first < view->ndim; first++) {
        if (view->shape[first] < 2) continue;
        p.count = 0;
        uint64_t middle = 0;
        for (int32_t i = first + 1; i < view->ndim; i++) {
            uint64_t most = (uint64_t)view->shape[i] - 1;
            add_term(&p, dlc_view_step(view, i), 2 * most);
            middle += dlc_view_step(view, i) * most;
        }
        uint64_t step = dlc_view_step(view, first);
        if (step > middle) continue;
        add_term(&p, step, (uint64_t)view->shape[first] - 2);
        dlc_overlap found = solve(&p, middle - step);
        if (found != DLC_APART) return found;
    }
    return DLC_APART;
}

/* Whether each axis steps over all the others whose steps are no longer. */
static bool nests(const dlc_view *view) {
    for (int32_t i = 0; i < view->ndim; i++) {
        uint64_t step = dlc_view_step(view, i);
        uint64_t reach = 0;
        for (int32_t k = 0; k < view->ndim; k++) {
            uint64_t other = dlc_view_step(view, k);
            if (k != i && other <= step) reach += other * (uint64_t)(view->shape[k] - 1);
        }
        if (step <= reach && view->shape[i] > 1) return false;
    }
    return true;
}

dlc_overlap dlc_overlap_within(const dlc_view *view) {
    bool is_plainly_apart = (view->traits & DLC_TRAIT_CONTIGUOUS) || nests(view);
    return is_plainly_apart ? DLC_APART : search_within(view);
}
