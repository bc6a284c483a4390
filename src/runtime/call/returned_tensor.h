/* A returned pointer that has a shape, as a tensor over that very memory. */
#ifndef DLC_RETURNED_TENSOR_H
#define DLC_RETURNED_TENSOR_H

#include "runtime/signature/signature.h"

/* Turns the pointer in `cell` into an owned tensor, or into none if it is NULL or on failure.
 * `outcome` is as in signature/conventions.h, and the context has its arguments. The cells of the
 * call's other results and of its scratch follow `cell`. */
dlc_status dlc_returned_tensor_make(dlc_ctx *ctx, const dlc_payload *outcome, dlc_value *cell);

#endif
