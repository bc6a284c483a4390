/* Integer expressions over parameters, as in `x[2 * n + 1]`.
 *
 * The kernel computes the same expression in C's types, where it could wrap. So every step is
 * checked against the type that C gives it: an accepted value is the value that the kernel sees. */
#ifndef DLC_EXPRESSION_H
#define DLC_EXPRESSION_H

#include "runtime/base/arena.h"
#include "runtime/signature/signature.h"

#define DLC_MAX_EXPRESSION_NODES 64

typedef enum dlc_operation {
    DLC_OPERATION_CONSTANT = 1,
    DLC_OPERATION_PARAM,
    DLC_OPERATION_CAST,
    DLC_OPERATION_NEGATE,
    DLC_OPERATION_CHOOSE,
    DLC_OPERATION_SHIFT_LEFT,
    DLC_OPERATION_SHIFT_RIGHT,
    DLC_OPERATION_MULTIPLY,
    DLC_OPERATION_ADD,
    DLC_OPERATION_SUBTRACT,
    DLC_OPERATION_AND,
    DLC_OPERATION_XOR,
    DLC_OPERATION_OR,
    DLC_OPERATION_DIVIDE,
    DLC_OPERATION_REMAINDER,
    DLC_OPERATION_MIN,
    DLC_OPERATION_MAX,
    DLC_OPERATION_LESS,
    DLC_OPERATION_AT_MOST,
    DLC_OPERATION_GREATER,
    DLC_OPERATION_AT_LEAST,
    DLC_OPERATION_EQUAL,
    DLC_OPERATION_UNEQUAL,
    DLC_OPERATION_COUNT
} dlc_operation;

typedef struct dlc_expression {
    dlc_operation operation;
    int64_t value;     /* the constant, or the parameter's index */
    dlc_dtype type;    /* of the result */
    bool non_negative; /* C would convert a negative operand to a huge unsigned one */
    int64_t least;
    int64_t most;
    const struct dlc_expression *operands[3];
    /* Through first operands: the operation that is furthest down, and the way back up from it. */
    const struct dlc_expression *deepest;
    const struct dlc_expression *next;
} dlc_expression;

/* As an expression spells one of two operands: "<<", "min". NULL for any other. */
const char *dlc_operation_spelling(dlc_operation operation);

/* Names refer to the signature's parameters. NULL after a failure, which `ctx` then holds. */
const dlc_expression *dlc_expression_parse(dlc_ctx *ctx, dlc_arena *arena, const char *text,
                                           const dlc_signature *signature);

/* False on overflow, division by zero or a shift out of range. */
bool dlc_expression_evaluate(const dlc_expression *expression, const dlc_payload *slots,
                             int64_t *result);

/* How a message says so. */
#define DLC_HAS_NO_VALUE "overflows its C type or divides by zero"

bool dlc_expression_uses(const dlc_expression *expression, int param);

/* ---- One operation -------------------------------------------------------------------------- */

/* Inline, so that a caller which knows the operation gets the code for just that one. */

DLC_INLINE bool dlc_divide(const dlc_expression *node, bool gives_remainder, int64_t a, int64_t b,
                           int64_t *result) {
    if (DLC_UNLIKELY(b == 0)) return false;
    /* Many CPUs divide 32 bits several times as fast as 64. */
    if (DLC_LIKELY((uint64_t)(a | b) <= UINT32_MAX)) {
        *result = gives_remainder ? (uint32_t)a % (uint32_t)b : (uint32_t)a / (uint32_t)b;
        return true;
    }
    if (b == -1 && a == node->least) return false;
    *result = gives_remainder ? a % b : a / b;
    return true;
}

/* `operation` is the node's. One that has a single operand ignores `b`, and a choice gets the value
 * that it chose there. False as for dlc_expression_evaluate. */
DLC_INLINE bool dlc_operation_apply(dlc_operation operation, const dlc_expression *node, int64_t a,
                                    int64_t b, int64_t *result) {
    if (DLC_UNLIKELY((a | b) < 0) && node->non_negative) return false;
    bool fails = false;
    switch (operation) {
    /* These cannot leave the range of their type. */
    case DLC_OPERATION_LESS: *result = a < b; return true;
    case DLC_OPERATION_AT_MOST: *result = a <= b; return true;
    case DLC_OPERATION_GREATER: *result = a > b; return true;
    case DLC_OPERATION_AT_LEAST: *result = a >= b; return true;
    case DLC_OPERATION_EQUAL: *result = a == b; return true;
    case DLC_OPERATION_UNEQUAL: *result = a != b; return true;
    case DLC_OPERATION_MIN: *result = a < b ? a : b; return true;
    case DLC_OPERATION_MAX: *result = a > b ? a : b; return true;
    case DLC_OPERATION_DIVIDE: return dlc_divide(node, false, a, b, result);
    case DLC_OPERATION_REMAINDER: return dlc_divide(node, true, a, b, result);
    case DLC_OPERATION_SHIFT_RIGHT: *result = a >> (b & 63); return b < node->type.bits;

    case DLC_OPERATION_NEGATE: fails = __builtin_sub_overflow((int64_t)0, a, result); break;
    case DLC_OPERATION_MULTIPLY: fails = __builtin_mul_overflow(a, b, result); break;
    case DLC_OPERATION_ADD: fails = __builtin_add_overflow(a, b, result); break;
    case DLC_OPERATION_SUBTRACT: fails = __builtin_sub_overflow(a, b, result); break;
    case DLC_OPERATION_SHIFT_LEFT:
        fails = __builtin_mul_overflow(a, (uint64_t)1 << (b & 63), result) || b >= node->type.bits;
        break;
    case DLC_OPERATION_AND: *result = a & b; break;
    case DLC_OPERATION_XOR: *result = a ^ b; break;
    case DLC_OPERATION_OR: *result = a | b; break;
    case DLC_OPERATION_CHOOSE: *result = b; break;
    default: *result = a; /* a cast */
    }
    return DLC_LIKELY(!fails && *result >= node->least && *result <= node->most);
}

#endif
