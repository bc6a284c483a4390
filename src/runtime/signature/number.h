/* Which numbers fit a C type. These only judge; bind/scalars.h words the messages. */
#ifndef DLC_NUMBER_H
#define DLC_NUMBER_H

#include "runtime/base/dtype.h"
#include "runtime/base/object.h"

typedef struct dlc_number_rule {
    int64_t least;
    int64_t most;
    dlc_dtype dtype;
    uint8_t slot;
    uint8_t position;
    bool has_default;
    bool is_character; /* plain char */
} dlc_number_rule;

DLC_INLINE bool dlc_is_integer_type(dlc_dtype type) {
    if (type.code == DLC_DTYPE_BOOL) return type.bits == 8 && type.lanes == 1;
    return type.code <= DLC_DTYPE_UINT && type.lanes == 1 &&
           (type.bits == 8 || type.bits == 16 || type.bits == 32 || type.bits == 64);
}

/* For an integer type, float32 or float64. */
DLC_INLINE dlc_number_rule dlc_number_rule_of(dlc_dtype type) {
    dlc_number_rule rule = {.least = 0, .most = 1, .dtype = type};
    if (type.code == DLC_DTYPE_FLOAT) {
        rule.most = -1; /* no integer passes as it is */
    } else if (type.code == DLC_DTYPE_UINT) {
        rule.most = type.bits == 64 ? INT64_MAX : ((int64_t)1 << type.bits) - 1;
    } else if (type.code == DLC_DTYPE_INT) {
        rule.most = INT64_MAX >> (64 - type.bits);
        rule.least = -rule.most - 1;
    }
    return rule;
}

DLC_INLINE bool dlc_float_bind(const dlc_number_rule *rule, double x, dlc_payload *slot) {
    const double rounds_to_float_infinity = 0x1.ffffffp127;
    slot->f = x;
    if (rule->dtype.code != DLC_DTYPE_FLOAT) return false;
    return !(__builtin_fabs(x) >= rounds_to_float_infinity) || rule->dtype.bits == 64 ||
           __builtin_isinf(x);
}

DLC_INLINE bool dlc_int_bind(const dlc_number_rule *rule, int64_t x, dlc_payload *slot) {
    if (DLC_LIKELY(x >= rule->least && x <= rule->most)) {
        slot->i = x;
        return true;
    }
    slot->f = (double)x;
    return rule->dtype.code == DLC_DTYPE_FLOAT;
}

DLC_INLINE bool dlc_character_bind(const dlc_number_rule *rule, const dlc_string *text,
                                   dlc_payload *slot) {
    if (!rule->is_character || text->size != 1) return false;
    uint8_t byte = (uint8_t)text->data[0];
    slot->i = byte > rule->most ? byte - 256 : byte;
    return true;
}

DLC_INLINE bool dlc_number_bind(const dlc_number_rule *rule, const dlc_value *value,
                                dlc_payload *slot) {
    switch (value->tag) {
    case DLC_INT:
    case DLC_BOOL: return dlc_int_bind(rule, value->as.i, slot);
    case DLC_FLOAT: return dlc_float_bind(rule, value->as.f, slot);
    case DLC_HUGE: return !__builtin_isinf(value->as.f) && dlc_float_bind(rule, value->as.f, slot);
    case DLC_UINT:
        if (dlc_float_bind(rule, (double)value->as.u, slot)) return true;
        slot->u = value->as.u;
        return rule->dtype.code == DLC_DTYPE_UINT && rule->dtype.bits == 64;
    case DLC_STRING:
    case DLC_BYTES: return dlc_character_bind(rule, dlc_string_of(value), slot);
    default: return false;
    }
}

/* The value of a number that a thunk returned. */
DLC_INLINE dlc_value dlc_number_value(dlc_dtype type, dlc_payload number) {
    switch (type.code) {
    case DLC_DTYPE_INT: return dlc_int(number.i);
    case DLC_DTYPE_UINT: return dlc_uint(number.u);
    case DLC_DTYPE_BOOL: return dlc_bool(number.i != 0);
    default: return dlc_float(number.f);
    }
}

/* From a slot to a C object of this type in the low bytes. */
DLC_INLINE dlc_payload dlc_number_narrow(dlc_dtype type, dlc_payload number) {
    if (type.code == DLC_DTYPE_FLOAT && type.bits == 32)
        number.u = dlc_float_bits_((float)number.f);
    return number;
}

/* From a C object of this type in the low bytes of `raw`, to the form that thunks return. */
DLC_INLINE dlc_payload dlc_number_widen(dlc_dtype type, dlc_payload raw) {
    int unused = 64 - type.bits;
    if (type.code == DLC_DTYPE_INT) {
        // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): no number has zero bits
        raw.i = (int64_t)(raw.u << unused) >> unused;
    } else if (type.code != DLC_DTYPE_FLOAT) {
        // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift)
        raw.u = raw.u << unused >> unused;
    } else if (type.bits == 32) {
        raw.f = dlc_bits_float_((uint32_t)raw.u);
    }
    return raw;
}

#endif
