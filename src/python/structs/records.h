/* Structs as NumPy's records. */
#ifndef DLC_PY_RECORDS_H
#define DLC_PY_RECORDS_H

#include "support/compat.h"

#include "runtime/signature/library.h"

/* A tuple of the lengths of its first `rank` axes. */
PyObject *py_field_shape(const dlc_field *field, int rank);

/* Borrowed, and lasts for good. It imports NumPy. The type has a record. */
PyObject *py_record_dtype(dlc_handle_type *type);

/* Whether it is a NumPy array with a structured dtype, and no mask. Sets no exception. */
bool py_is_record_array(PyObject *object);
/* Of such an array: 1, 0, or -1 with an exception. */
int py_records_are_of(PyObject *array, dlc_handle_type *type);
/* Words the predicate for one that is not. */
DLC_COLD dlc_status py_records_refuse(dlc_ctx *ctx, PyObject *array, const dlc_handle_type *type);

/* A view of such an array, with a last axis for the bytes of each record. */
PyObject *py_records_as_bytes(PyObject *array);

/* The other way, for a NumPy array of numbers whose last axis has adjacent elements. That axis goes
 * if `has_own_axis`; otherwise it comes to count records. */
PyObject *py_records_from_numbers(PyObject *array, dlc_handle_type *type, bool has_own_axis);

#endif
