/* Element types and devices, and their names. */
#ifndef DLC_DTYPE_H
#define DLC_DTYPE_H

#include "runtime/base/base.h"

/* A dtype as one word, for comparing. Zero is no dtype. */
#define DLC_DTYPE_WORD(code, bits) ((uint32_t)(code) | (uint32_t)(bits) << 8 | 1U << 16)

DLC_INLINE uint32_t dlc_dtype_word(dlc_dtype dtype) {
    uint32_t word;
    memcpy(&word, &dtype, sizeof word);
    return word;
}

DLC_INLINE dlc_dtype dlc_word_dtype(uint32_t word) {
    dlc_dtype dtype;
    memcpy(&dtype, &word, sizeof word);
    return dtype;
}

/* The one element type of an array that has lanes: two 4-bit floats in a byte. */
#define DLC_FLOAT4_PAIR ((dlc_dtype){DLC_DTYPE_F4E2M1, 4, 2})

#define DLC_DTYPE_INDICES 256

/* A small number for each scalar dtype of 1, 2, 4, 8 or 16 bytes, to index tables. Zero for others.
 */
DLC_INLINE uint8_t dlc_dtype_index(dlc_dtype dtype) {
    bool regular =
        dtype.lanes == 1 && dtype.code < 32 && dtype.bits >= 8 && !(dtype.bits & (dtype.bits - 1));
    return regular ? (uint8_t)(8 * dtype.code + __builtin_ctz(dtype.bits)) : 0;
}

/* The room that an element takes in memory. */
DLC_INLINE uint64_t dlc_element_bits(dlc_dtype dtype, uint64_t flags) {
    uint64_t bits = (uint64_t)dtype.bits * dtype.lanes;
    return flags & DLC_TENSOR_PADDED ? (bits + 7) & ~(uint64_t)7 : bits;
}

#define DLC_MOST_DTYPE_ALIGNMENT 16U

/* What C needs of the address of an element: the size of its real part, or of one lane. */
DLC_INLINE uint32_t dlc_dtype_alignment(dlc_dtype dtype) {
    uint32_t bytes = dtype.bits / (dtype.code == DLC_DTYPE_COMPLEX ? 16U : 8U);
    return bytes ? bytes & -bytes : 1;
}

DLC_INLINE bool dlc_device_equal(dlc_device a, dlc_device b) {
    return a.type == b.type && a.id == b.id;
}

/* Whether `data` is an address, as opposed to a handle that allows no arithmetic. */
DLC_INLINE bool dlc_device_has_addresses(dlc_device device) {
    const uint32_t types = 1U << DLC_DEVICE_CPU | 1U << DLC_DEVICE_CUDA |
                           1U << DLC_DEVICE_CUDA_HOST | 1U << DLC_DEVICE_ROCM |
                           1U << DLC_DEVICE_ROCM_HOST | 1U << DLC_DEVICE_CUDA_MANAGED;
    return (uint32_t)device.type < 32 && (types >> device.type & 1U);
}

typedef struct dlc_name {
    char text[48];
} dlc_name;

/* NumPy's and ml_dtypes' names, with "x4" for lanes; "cpu" and "cuda:0". Parsing inverts them. */
dlc_name dlc_dtype_name(dlc_dtype dtype);
/* The same, but for DLC_FLOAT4_PAIR torch's, since only torch has it. Parsing takes that too. */
dlc_name dlc_element_name(dlc_dtype dtype);
dlc_name dlc_device_name(dlc_device device);
bool dlc_dtype_parse(const char *name, dlc_dtype *dtype);
bool dlc_device_parse(const char *name, dlc_device *device);

#endif
