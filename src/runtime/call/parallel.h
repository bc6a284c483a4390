/* Runs a DLC_PARALLEL kernel on parts of its rows, in several threads. */
#ifndef DLC_PARALLEL_H
#define DLC_PARALLEL_H

#include "runtime/base/context.h"
#include "runtime/signature/signature.h"

/* What is worth a thread: torch's grain. */
#define DLC_ELEMENTS_PER_THREAD ((int64_t)32768)

/* Whether a call of so many elements has to go through dlc_parallel_run. */
DLC_INLINE bool dlc_may_split(const dlc_signature *signature, int64_t elements) {
    return signature->rows && elements >= 2 * DLC_ELEMENTS_PER_THREAD;
}

/* Stands in for the thunk of the context's signature, which has `rows`. It returns once every part
 * has ended, with the error of the first part that failed. */
dlc_thunk dlc_parallel_run;

/* dlc_poll, for the context of a part. It also fails once the part's work is in vain. */
dlc_status dlc_parallel_poll(dlc_ctx *ctx);

#endif
