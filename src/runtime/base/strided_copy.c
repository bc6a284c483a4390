#include "runtime/base/strided_copy.h"

typedef uint32_t four_words __attribute__((vector_size(16)));
typedef uint64_t two_words __attribute__((vector_size(16)));

DLC_INLINE void copy_plainly(char *to, const char *from, size_t size, dlc_copy_axis inner,
                             dlc_copy_axis outer) {
    for (int64_t i = 0; i < outer.length; i++, to += outer.to, from += outer.from) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < inner.length; j++)
            memcpy(to + j * inner.to, from + j * inner.from, size);
    }
}

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

DLC_INLINE two_words load(const char *from) {
    two_words words;
    memcpy(&words, from, sizeof words);
    return words;
}

DLC_INLINE void store_turned(char *to, int64_t to_step, two_words upper, two_words lower) {
    two_words left = SHUFFLE(upper, lower, 0, 2);
    two_words right = SHUFFLE(upper, lower, 1, 3);
    memcpy(to, &left, sizeof left);
    memcpy(to + to_step, &right, sizeof right);
}

/* Each transposes a square of 16 bytes a side. */
DLC_INLINE void turn_two(char *to, int64_t to_step, const char *from, int64_t from_step) {
    store_turned(to, to_step, load(from), load(from + from_step));
}

DLC_INLINE void turn_four(char *to, int64_t to_step, const char *from, int64_t from_step) {
    four_words a = (four_words)load(from);
    four_words b = (four_words)load(from + from_step);
    four_words c = (four_words)load(from + 2 * from_step);
    four_words d = (four_words)load(from + 3 * from_step);
    store_turned(to, to_step, (two_words)SHUFFLE(a, b, 0, 4, 1, 5),
                 (two_words)SHUFFLE(c, d, 0, 4, 1, 5));
    store_turned(to + 2 * to_step, to_step, (two_words)SHUFFLE(a, b, 2, 6, 3, 7),
                 (two_words)SHUFFLE(c, d, 2, 6, 3, 7));
}

DLC_INLINE void copy_words(char *to, const char *from, size_t size, dlc_copy_axis inner,
                           dlc_copy_axis outer) {
    const int64_t side = 16 / (int64_t)size;
    bool transposes = inner.to == (int64_t)size && outer.from == (int64_t)size;
    int64_t across = inner.length / side * side;
    int64_t down = transposes ? outer.length / side * side : 0;
    for (int64_t i = 0; i < down; i += side) {
        char *row = to + i * outer.to;
        const char *column = from + i * size;
        for (char *end = row + across * size; row < end; row += 16, column += side * inner.from)
            (side == 4 ? turn_four : turn_two)(row, outer.to, column, inner.from);
    }
    /* The two edges that the squares leave. */
    if (across < inner.length)
        copy_plainly(to + across * inner.to, from + across * inner.from, size,
                     (dlc_copy_axis){inner.length - across, inner.to, inner.from},
                     (dlc_copy_axis){down, outer.to, outer.from});
    outer.length -= down;
    copy_plainly(to + down * outer.to, from + down * outer.from, size, inner, outer);
}

static void copy_plane(char *to, const char *from, size_t size, dlc_copy_axis inner,
                       dlc_copy_axis outer) {
    if (inner.to == (int64_t)size && inner.from == (int64_t)size) {
        copy_plainly(to, from, size * (size_t)inner.length, (dlc_copy_axis){1, 0, 0}, outer);
        return;
    }
    switch (size) {
    case 1: copy_plainly(to, from, 1, inner, outer); break;
    case 2: copy_plainly(to, from, 2, inner, outer); break;
    case 4: copy_words(to, from, 4, inner, outer); break;
    case 8: copy_words(to, from, 8, inner, outer); break;
    default: copy_plainly(to, from, size, inner, outer);
    }
}

static void copy(char *to, const char *from, size_t size, const dlc_copy_axis *axes, int count) {
    if (count == 2) {
        copy_plane(to, from, size, axes[0], axes[1]);
        return;
    }
    dlc_copy_axis last = axes[count - 1];
    for (int64_t i = 0; i < last.length; i++)
        copy(to + i * last.to, from + i * last.from, size, axes, count - 1);
}

static int64_t distance(const dlc_copy_axis *axis, bool is_source) {
    return llabs(is_source ? axis->from : axis->to);
}

static void bring_nearest_first(dlc_copy_axis *axes, int count, bool is_source) {
    for (int i = 1; i < count; i++) {
        if (distance(&axes[i], is_source) >= distance(axes, is_source)) continue;
        dlc_copy_axis nearer = axes[i];
        axes[i] = axes[0];
        axes[0] = nearer;
    }
}

void dlc_strided_copy(char *to, const char *from, size_t size, dlc_copy_axis *axes, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (!axes[i].length) return;
        if (axes[i].length > 1) axes[kept++] = axes[i];
    }
    bring_nearest_first(axes, kept, false);
    bring_nearest_first(axes + 1, kept - 1, true);
    while (kept < 2) axes[kept++] = (dlc_copy_axis){1, 0, 0};
    copy(to, from, size, axes, kept);
}
