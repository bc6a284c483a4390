/* The handles that a context is using, and the results that come to depend on them. */
#ifndef DLC_HANDLE_SCOPE_H
#define DLC_HANDLE_SCOPE_H

#include "runtime/value/handle.h"

/* The value for a returned pointer: none, or as dlc_handle_of gives it. */
dlc_status dlc_handle_make(dlc_ctx *ctx, dlc_handle_type *type, void *pointer, dlc_ownership as,
                           dlc_value *result);

dlc_status dlc_api_handle_new(dlc_ctx *ctx, const char *type, void *pointer, dlc_value *result);
/* dlc_handle_read, for a value that is not NULL. */
dlc_status dlc_handle_read_named(dlc_ctx *ctx, const dlc_value *value, const char *type,
                                 void **pointer);

dlc_status dlc_api_tensor_wrap(dlc_ctx *ctx, const dlc_tensor *tensor, uint64_t flags, void *owner,
                               dlc_release *release, dlc_value *result);

#endif
