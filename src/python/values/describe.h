/* Signatures as Python data. */
#ifndef DLC_PY_DESCRIBE_H
#define DLC_PY_DESCRIBE_H

#include "support/compat.h"

#include "runtime/signature/library.h"

/* The tuple of dicts in Function._overloads. */
PyObject *py_export_describe(const dlc_export *export);

/* None for NULL. */
PyObject *py_describe_text(const char *text);

#endif
