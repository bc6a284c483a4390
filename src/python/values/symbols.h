/* What the loader asks of a shared library. */
#ifndef DLC_PY_SYMBOLS_H
#define DLC_PY_SYMBOLS_H

#include "support/compat.h"

/* The attribute, and the capsule, in which a Library holds its dlc_library. */
#define PY_RUNTIME_ATTRIBUTE "__runtime__"

/* dlc_shared_object_open. NULL with a LoadError. */
void *py_open_or_raise(const char *path);

/* The open object, and the path of its file. */
PyObject *py_open_shared_object(PyObject *module, PyObject *args);
/* The path of a library that the process has already, by any name, and else None. */
PyObject *py_path_if_loaded(PyObject *module, PyObject *args);
/* True for its own symbol, False for that of a library that it links, and else None. */
PyObject *py_find_symbol(PyObject *module, PyObject *args);
/* In bytes, or 0. */
PyObject *py_symbol_size(PyObject *module, PyObject *args);
/* A view of a library's variable, as a struct type that the library has. */
PyObject *py_variable(PyObject *module, PyObject *args);

#endif
