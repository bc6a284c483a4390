/* Each operation of an expression is a step, which leaves its value in a slot beyond the
 * signature's own. The comparison at the top of a condition leaves none, and only declines. */
#include "call/direct_expressions.h"

#include "call/direct_steps.h"
#include "runtime/bind/binder.h"
#include "runtime/signature/conditions.h"

/* Beyond it, one step walks the trees. That bounds the stack of a build without tail calls. */
enum { MOST_STEPS = 256 };

/* ---- Operations ----------------------------------------------------------------------------- */

typedef enum step_form { BY_SLOT = 0, BY_CONSTANT = 1, AS_CONDITION = 2, STEP_FORMS = 4 } step_form;

DLC_INLINE PyObject *operate(const py_step *step, py_direct_call *call, PyObject *const *objects,
                             const dlc_operation operation, const int form) {
    const py_operation *o = &step->of.operation;
    int64_t b = form & BY_CONSTANT ? o->node.value : call->slots[o->b].i;
    int64_t value = 0;
    if (DLC_UNLIKELY(!dlc_operation_apply(operation, &o->node, call->slots[o->a].i, b, &value) ||
                     ((form & AS_CONDITION) && !value)))
        return py_decline(call, objects);
    if (!(form & AS_CONDITION)) call->slots[o->result].i = value;
    return py_next_step(step, call, objects);
}

/* clang-format off */
#define ARITHMETIC(each)                                                                           \
    each(CAST) each(NEGATE) each(SHIFT_LEFT) each(SHIFT_RIGHT) each(MULTIPLY) each(ADD)            \
    each(SUBTRACT) each(AND) each(XOR) each(OR) each(DIVIDE) each(REMAINDER) each(MIN) each(MAX)
#define COMPARISONS(each)                                                                          \
    each(LESS) each(AT_MOST) each(GREATER) each(AT_LEAST) each(EQUAL) each(UNEQUAL)

#define DEFINE_OPERATION(name, operation, form)                                                    \
    static PY_DEFINE_STEP(name) { return operate(step, call, objects, DLC_OPERATION_##operation, form); }
#define DEFINE_VALUES(name)                                                                        \
    DEFINE_OPERATION(by_slot_##name, name, BY_SLOT)                                                \
    DEFINE_OPERATION(by_constant_##name, name, BY_CONSTANT)
#define DEFINE_CONDITIONS(name)                                                                    \
    DEFINE_OPERATION(require_slot_##name, name, AS_CONDITION | BY_SLOT)                            \
    DEFINE_OPERATION(require_constant_##name, name, AS_CONDITION | BY_CONSTANT)

ARITHMETIC(DEFINE_VALUES)
COMPARISONS(DEFINE_VALUES)
COMPARISONS(DEFINE_CONDITIONS)

#define ARITHMETIC_ENTRY(name) [DLC_OPERATION_##name] = {by_slot_##name, by_constant_##name},
#define COMPARISON_ENTRY(name)                                                                     \
    [DLC_OPERATION_##name] = {by_slot_##name, by_constant_##name, require_slot_##name,             \
                              require_constant_##name},

static py_step_code *const operations[DLC_OPERATION_COUNT][STEP_FORMS] = {
    ARITHMETIC(ARITHMETIC_ENTRY) COMPARISONS(COMPARISON_ENTRY)};
/* clang-format on */

static PY_DEFINE_STEP(load_constant) {
    call->slots[step->of.operation.result].i = step->of.operation.node.value;
    return py_next_step(step, call, objects);
}

static PY_DEFINE_STEP(skip) { return py_next_step(step + step->of.skip.count, call, objects); }

static PY_DEFINE_STEP(skip_if_zero) {
    if (call->slots[step->of.skip.slot].i) return py_next_step(step, call, objects);
    return skip(step, call, objects);
}

/* ---- The rest ------------------------------------------------------------------------------- */

static PY_DEFINE_STEP(store) {
    int64_t value = call->slots[step->of.computation.value].i;
    if (DLC_UNLIKELY(!dlc_computation_store(&step->of.computation.own, call->slots, value)))
        return py_decline(call, objects);
    return py_next_step(step, call, objects);
}

static PY_DEFINE_STEP(compute_generally) {
    size_t index = step->of.computation.index;
    if (DLC_UNLIKELY(dlc_sizes_compute(call->signature, call->slots, index, index + 1)))
        return py_decline(call, objects);
    return py_next_step(step, call, objects);
}

static PY_DEFINE_STEP(settle_strides) {
    if (call->tally.lacks_strides &&
        DLC_UNLIKELY(dlc_strides_settle(call->signature, call->slots, call->patterns)))
        return py_decline(call, objects);
    call->tally.lacks_strides = false;
    return py_next_step(step, call, objects);
}

static PY_DEFINE_STEP(finish_generally) {
    const dlc_binding b = py_binding_of(call);
    if (dlc_bind_finish(&b) || dlc_condition_unmet(b.signature, b.slots, true))
        return py_decline(call, objects);
    call->tally.lacks_strides = false;
    return py_next_step(step, call, objects);
}

/* ---- Compiling ------------------------------------------------------------------------------ */

typedef struct compiler {
    const dlc_signature *signature;
    py_step *steps; /* NULL while they are only counted */
    size_t count;
} compiler;

static size_t emit(compiler *c, py_step step) {
    if (c->steps) c->steps[c->count] = step;
    return c->count++;
}

/* Makes a skip go to the next step that is emitted. */
static void land(compiler *c, size_t skip_step) {
    if (c->steps) c->steps[skip_step].of.skip.count = c->count - skip_step - 1;
}

static bool is_constant(const dlc_expression *node) {
    return node->operation == DLC_OPERATION_CONSTANT;
}

static bool is_zero(const dlc_expression *node) { return is_constant(node) && !node->value; }

/* Checks that a slot's value fits the node's type, and moves it. */
static uint16_t emit_cast(compiler *c, const dlc_expression *node, uint16_t from, uint16_t to) {
    emit(c, (py_step){by_constant_CAST, {.operation = {*node, from, 0, to}}});
    return to;
}

/* These give the slot that then holds the value. They may use those from `spare` up. */
static uint16_t emit_value(compiler *c, const dlc_expression *node, uint16_t spare);

static uint16_t emit_operation(compiler *c, const dlc_expression *node, int form, uint16_t spare) {
    const dlc_expression *second = node->operands[1];
    py_operation o = {*node, emit_value(c, node->operands[0], spare), 0, spare};
    if (!second || is_constant(second)) {
        o.node.value = second ? second->value : 0;
        form |= BY_CONSTANT;
    } else {
        o.b = emit_value(c, second, spare + 1);
    }
    emit(c, (py_step){operations[node->operation][form], {.operation = o}});
    return spare;
}

static void emit_condition(compiler *c, const dlc_expression *node, uint16_t spare);

static uint16_t emit_choice(compiler *c, const dlc_expression *node, int form, uint16_t spare) {
    uint16_t test = emit_value(c, node->operands[0], spare);
    size_t open = emit(c, (py_step){skip_if_zero, {.skip = {.slot = test}}});
    for (int branch = 1; branch <= 2; branch++) {
        if (form & AS_CONDITION) {
            emit_condition(c, node->operands[branch], spare);
        } else {
            emit_cast(c, node, emit_value(c, node->operands[branch], spare), spare);
        }
        size_t next = branch == 1 ? emit(c, (py_step){.code = skip}) : 0;
        land(c, open);
        open = next;
    }
    return spare;
}

static uint16_t emit_value(compiler *c, const dlc_expression *node, uint16_t spare) {
    if (is_constant(node)) {
        emit(c, (py_step){load_constant, {.operation = {.node = *node, .result = spare}}});
        return spare;
    }
    if (node->operation == DLC_OPERATION_CHOOSE) return emit_choice(c, node, 0, spare);
    if (node->operation != DLC_OPERATION_PARAM) return emit_operation(c, node, 0, spare);
    /* Only a uint64 that the caller gives can be beyond int64. */
    bool may_be_huge = dlc_dtype_equal(node->type, dlc_dtype_of(DLC_DTYPE_UINT, 64)) &&
                       !(c->signature->params[node->value].flags & DLC_PARAM_INFERRED);
    return may_be_huge ? emit_cast(c, node, (uint16_t)node->value, spare) : (uint16_t)node->value;
}

/* `a && b` comes as `a ? b != 0 : 0`, and `a || b` as `a ? 1 : b != 0`. */
static void emit_condition(compiler *c, const dlc_expression *node, uint16_t spare) {
    const dlc_expression *const *operands = node->operands;
    if (is_constant(node) && node->value) return;
    /* A signed type holds the value of either branch, so no cast is lost. */
    bool is_logical = node->operation == DLC_OPERATION_CHOOSE && node->least < 0;
    if (is_logical && is_zero(operands[2])) {
        emit_condition(c, operands[0], spare);
        emit_condition(c, operands[1], spare);
    } else if (is_logical) {
        emit_choice(c, node, AS_CONDITION, spare);
    } else if (node->operation == DLC_OPERATION_UNEQUAL && !node->non_negative &&
               is_zero(operands[1])) {
        emit_condition(c, operands[0], spare);
    } else if (operations[node->operation][AS_CONDITION]) {
        emit_operation(c, node, AS_CONDITION, spare);
    } else {
        uint16_t value = emit_value(c, node, spare);
        emit(c, (py_step){require_constant_UNEQUAL, {.operation = {.a = value}}});
    }
}

static void emit_computation(compiler *c, uint16_t index) {
    const dlc_computation *own = &c->signature->computations[index];
    if (!own->expression || dlc_computation_is_optional(own)) {
        emit(c, (py_step){compute_generally, {.computation = {.index = index}}});
        return;
    }
    uint16_t value = emit_value(c, own->expression, c->signature->slot_count);
    emit(c, (py_step){store, {.computation = {*own, index, value}}});
}

/* In the order of dlc_bind_finish, and then the conditions. */
static size_t emit_all(const dlc_signature *signature, py_step *steps) {
    compiler c = {signature, steps, 0};
    uint16_t i = 0;
    while (i < signature->sized_count) emit_computation(&c, i++);
    if (signature->uses & DLC_USES_STRIDES) emit(&c, (py_step){.code = settle_strides});
    while (i < signature->computation_count) emit_computation(&c, i++);
    for (int k = 0; k < signature->condition_count; k++)
        emit_condition(&c, signature->conditions[k].expression, signature->slot_count);
    return c.count;
}

size_t py_expression_steps(const dlc_signature *signature, py_step *steps) {
    if (!signature->computation_count && !signature->condition_count) return 0;
    if (emit_all(signature, NULL) <= MOST_STEPS) return emit_all(signature, steps);
    if (steps) steps->code = finish_generally;
    return 1;
}
