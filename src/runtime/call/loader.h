/* Makes libraries of signature text and of the code that it describes. dlcall_host.h declares the
 * rest. */
#ifndef DLC_LOADER_H
#define DLC_LOADER_H

#include "runtime/signature/callback_type.h"
#include "runtime/signature/library.h"

/* Fills in a zeroed library, all but its thunks. After a failure too, its arena holds memory. */
dlc_status dlc_library_fill(dlc_ctx *ctx, dlc_library *library, const char *text, size_t size);

/* For one on the heap that nothing has come to refer to, or NULL. */
void dlc_library_free(dlc_library *library);

/* A library from a table in memory. The message does not name a file. */
dlc_status dlc_library_from_table(dlc_ctx *ctx, const dlc_library_table *table,
                                  dlc_library **library);

/* Binds the symbols of any shared library to signature text. Each call makes a new library. */
dlc_status dlc_library_declare(dlc_ctx *ctx, const char *path, const char *text, size_t size,
                               dlc_library **library);

/* The same, but the functions run as those of `home`, if that is not NULL, and share its types.
 * Only one thread at a time may extend a library. */
dlc_status dlc_library_extend(dlc_ctx *ctx, dlc_library *home, const char *path, const char *text,
                              size_t size, dlc_library **library);

uint32_t dlc_crc32(const void *data, size_t size);

/* The function that a pointer of this type points to, which lasts. A sentinel such as SIG_IGN, and
 * a function that dlcall cannot call, stay addresses. Safe on any thread. */
dlc_value dlc_function_at(dlc_callback_type *type, void *address);

#endif
