/* The dynamic linker, made safe against files that are damaged or have changed. */
#ifndef DLC_SHARED_OBJECT_H
#define DLC_SHARED_OBJECT_H

#include "runtime/base/base.h"

/* A name without a slash is searched for as the system does. The object stays open for good. */
dlc_status dlc_shared_object_open(dlc_ctx *ctx, const char *path, void **object);

/* NULL unless the process has it already. */
void *dlc_shared_object_if_loaded(const char *name);
/* Where the dynamic linker found it. Empty if it does not say. */
const char *dlc_shared_object_path(void *object);

/* Whether it, or an object that it depends on, defines the symbol. */
bool dlc_shared_object_has(void *object, const char *symbol);
/* Stores its address in a function pointer of any type. False, and NULL, if there is none. */
bool dlc_shared_object_import(void *object, const char *symbol, void *pointer);

/* NULL unless the object itself defines the symbol, as opposed to one that it depends on. */
const void *dlc_shared_object_own_data(void *object, const char *symbol);
/* Where the object's own code finds a variable. NULL if there is no such symbol. */
void *dlc_shared_object_variable(void *object, const char *symbol);
/* Of a variable, in bytes. 0 if that is not known. */
size_t dlc_shared_object_size(void *object, const char *symbol);
/* NULL if there is no such symbol, or it names data. */
void *dlc_shared_object_function(void *object, const char *symbol);

#endif
