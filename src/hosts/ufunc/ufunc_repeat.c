#include "ufunc/ufunc_repeat.h"

#include "runtime/call/invoke.h"
#include "runtime/call/results.h"
#include "runtime/signature/conditions.h"
#include "runtime/signature/element.h"
#include "runtime/signature/library.h"

bool dlc_loop_may_repeat(const dlc_loop *loop, const intptr_t *steps) {
    bool numbers_change = false;
    for (int i = 0; i < loop->count; i++) {
        const dlc_operand *operand = &loop->operands[i];
        if (operand->is_array) continue;
        if (operand->dtype.code == DLC_DTYPE_COMPLEX) return false;
        /* A result that stays in place is also the next row's input, in `reduce`. */
        numbers_change |= i < loop->input_count ? steps[i] != 0 : steps[i] == 0;
    }
    for (int i = 0; i < loop->export->overload_count; i++) {
        const dlc_signature *signature = &loop->export->overloads[i];
        if (signature->needs_values || (numbers_change && signature->computation_count))
            return false;
    }
    return true;
}

/* ---- A function of reals, which is called with no thunk ------------------------------------- */

enum { MOST_REALS = 4 };

typedef void map(void (*function)(void), const dlc_rows *inputs, dlc_rows out, int64_t count,
                 bool is_dense);

/* Each is a function of its own, so that its pointers stay in registers across the call. They are
 * unrolled by hand, since gcc 12 forgets the pragma when it optimises at link time. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define ONE(each, T) each(T, 0)
#define TWO(each, T) ONE(each, T), each(T, 1)
#define THREE(each, T) TWO(each, T), each(T, 2)
#define FOUR(each, T) THREE(each, T), each(T, 3)
#define TYPE(T, k) T
#define INPUT(T, k) inputs[k]
#define ELEMENT(T, k) *(const T *)in[k].first
#define STEP(T, rows) (is_dense ? (intptr_t)sizeof(T) : (rows).step)
#define ADVANCE(T, k) in[k].first += STEP(T, in[k])
#define ROW(T, list)                                                                               \
    (*(T *)out.first = ((T (*)(list(TYPE, T)))function)(list(ELEMENT, T)), list(ADVANCE, T),       \
     out.first += STEP(T, out))
#define FOUR_TIMES(x) (x, x, x, x)
#define DEFINE_MAP(T, list)                                                                        \
    static void map_##T##_##list(void (*function)(void), const dlc_rows *inputs, dlc_rows out,     \
                                 int64_t count, bool is_dense) {                                   \
        dlc_rows in[] = {list(INPUT, T)};                                                          \
        for (; is_dense && count >= 16; count -= 16) FOUR_TIMES(FOUR_TIMES(ROW(T, list)));         \
        for (; count; count--) ROW(T, list);                                                       \
    }
#define DEFINE_MAPS(T)                                                                             \
    DEFINE_MAP(T, ONE)                                                                             \
    DEFINE_MAP(T, TWO)                                                                             \
    DEFINE_MAP(T, THREE)                                                                           \
    DEFINE_MAP(T, FOUR)                                                                            \
    static map *const maps_##T[] = {map_##T##_ONE, map_##T##_TWO, map_##T##_THREE, map_##T##_FOUR};

DEFINE_MAPS(float)
DEFINE_MAPS(double)
// NOLINTEND(bugprone-macro-parentheses)

static bool is_real(const dlc_param *param, dlc_dtype dtype) {
    return param->kind == DLC_KIND_NUMBER && !dlc_is_in_cell(param) &&
           dlc_dtype_equal(param->dtype, dtype);
}

/* False if it is no such function, or an operand needs converting. */
static bool map_reals(const dlc_loop *loop, const dlc_binding *b, const dlc_rows *rows,
                      int64_t count) {
    const dlc_signature *signature = b->signature;
    dlc_dtype dtype = signature->returns.dtype;
    if (!signature->address || signature->conventions || signature->unguarded ||
        dtype.code != DLC_DTYPE_FLOAT || !is_real(&signature->returns, dtype) ||
        signature->passed_count > MOST_REALS || loop->export->function.library->may_throw)
        return false;
    dlc_payload constants[MOST_REALS];
    dlc_rows inputs[MOST_REALS] = {{0}};
    for (int k = 0; k < signature->passed_count; k++) {
        if (!is_real(&signature->params[k], dtype)) return false;
        constants[k] = dlc_number_narrow(dtype, b->slots[k]);
        inputs[k].first = (char *)&constants[k];
    }
    for (int i = 0; i < loop->input_count; i++) {
        const dlc_operand *operand = &loop->operands[i];
        if (!rows[i].step && rows[i].first != rows[loop->input_count].first) continue;
        if (!dlc_dtype_equal(operand->dtype, dtype)) return false;
        inputs[signature->visible[operand->position]->slot] = rows[i];
    }
    void (*function)(void) = NULL;
    memcpy((void *)&function, (const void *)&signature->address, sizeof function);
    dlc_rows out = rows[loop->input_count];
    bool is_dense = out.step == dtype.bits / 8;
    for (int k = 0; k < signature->passed_count; k++) is_dense &= inputs[k].step == out.step;
    map *const *maps = dtype.bits == 32 ? maps_float : maps_double;
    maps[signature->passed_count - 1](function, inputs, out, count, is_dense);
    return true;
}

/* ---- Any other ------------------------------------------------------------------------------ */

typedef struct mover {
    dlc_rows rows;
    dlc_payload *slot; /* or the cell of a result */
    const dlc_param *param;
    dlc_dtype dtype;
} mover;

typedef struct movers {
    mover at[DLC_MAX_OPERANDS];
    const mover *inputs; /* numbers, which follow the arrays */
    const mover *results;
    const mover *end;
} movers;

static void list_movers(const dlc_loop *loop, const dlc_binding *b, const dlc_rows *rows,
                        movers *m) {
    mover *next = m->at;
    for (int is_array = 1; is_array >= 0; is_array--) {
        m->inputs = next;
        for (int i = 0; i < loop->count; i++) {
            const dlc_operand *operand = &loop->operands[i];
            if (operand->is_array != is_array || operand->position < 0) continue;
            const dlc_param *param = b->signature->visible[operand->position];
            if (is_array && (!rows[i].step || b->slots[param->slot].p == DLC_EMPTY_DATA)) continue;
            *next++ = (mover){rows[i], &b->slots[param->slot], param, operand->dtype};
        }
    }
    m->results = next;
    for (int k = 0, i = loop->input_count; i < loop->count; k++, i++) {
        const dlc_operand *operand = &loop->operands[i];
        if (!operand->is_array)
            *next++ = (mover){rows[i], &b->results[k].as, b->signature->results[k], operand->dtype};
    }
    m->end = next;
}

DLC_INLINE char *row_of(const mover *m, int64_t row) { return m->rows.first + row * m->rows.step; }

/* A number is read only after the last row's results are stored, as `reduce` needs. */
DLC_INLINE bool move_to(const movers *all, const dlc_binding *b, int64_t row) {
    const mover *m = all->at;
    for (; m < all->inputs; m++) m->slot->p = row_of(m, row);
    if (m == all->results) return true;
    for (; m < all->results; m++) {
        dlc_value value = dlc_element_load(m->dtype, row_of(m, row));
        if (DLC_UNLIKELY(!dlc_number_bind(&m->param->number, &value, m->slot))) return false;
    }
    return !b->signature->condition_count || !dlc_condition_unmet(b->signature, b->slots, true);
}

/* For a function that needs nothing but its arrays' addresses. */
static void repeat_shortly(const movers *all, const dlc_binding *b, int64_t count) {
    dlc_short_thunk *thunk = b->signature->short_thunk;
    dlc_payload first[DLC_SHORT_SLOTS];
    uint64_t steps[DLC_SHORT_SLOTS] = {0};
    memcpy(first, b->slots, sizeof first);
    for (const mover *m = all->at; m < all->inputs; m++) {
        first[m->param->slot].p = m->rows.first;
        steps[m->param->slot] = (uint64_t)m->rows.step;
    }
#define AT(k) ((dlc_payload){.u = first[k].u + row * steps[k]})
    for (uint64_t row = 0; row < (uint64_t)count; row++)
        thunk(AT(0), AT(1), AT(2), AT(3), AT(4), AT(5));
}

dlc_status dlc_loop_repeat(dlc_ctx *ctx, const dlc_loop *loop, const dlc_binding *b,
                           const dlc_rows *rows, int64_t *count) {
    if (map_reals(loop, b, rows, *count)) return DLC_OK;
    movers all;
    list_movers(loop, b, rows, &all);
    if (b->signature->short_thunk && all.inputs == all.end) {
        repeat_shortly(&all, b, *count);
        return DLC_OK;
    }
    dlc_slots_attach(ctx, b->slots);
    int64_t row = 0;
    for (int64_t end = *count; row < end && move_to(&all, b, row); row++) {
        DLC_TRY(dlc_kernel_run(ctx, NULL, false, b->slots, b->results));
        for (const mover *m = all.results; m < all.end; m++) {
            dlc_element_store(m->dtype, dlc_number_result(m->param, *m->slot).as, row_of(m, row));
            m->slot->u = 0;
        }
    }
    *count = row;
    return DLC_OK;
}
