/* DLC_KEEP in one call. */
#ifndef DLC_CALL_KEEP_H
#define DLC_CALL_KEEP_H

#include "runtime/bind/binding.h"
#include "runtime/value/keeping.h"

/* `keeps` has room for the signature's `keep_count`, and starts as zeros.
 *
 * The first comes once the outputs are there and before the kernel runs, which gets the kept copy
 * of whatever was only lent. The second must follow, even if the first has failed. `result` is the
 * call's, or NULL if it failed.
 */
dlc_status dlc_keeps_take(dlc_ctx *ctx, const dlc_binding *b, dlc_keep *keeps);
void dlc_keeps_settle(dlc_ctx *ctx, dlc_keep *keeps, bool has_run, const dlc_value *result);

#endif
