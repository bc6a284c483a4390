#include "values/lent_pointer.h"

#include "values/c_item.h"

typedef struct lent_pointer {
    PyObject_HEAD
    py_loans *loans;
    const dlc_param *param;
    char *data;
    PyTypeObject *tensor_cls;
} lent_pointer;

PyObject *py_lent_pointer_new(py_loans **loans, const dlc_param *param, void *data,
                              PyTypeObject *tensor_cls) {
    lent_pointer *self = PyObject_New(lent_pointer, &py_lent_pointer_type);
    if (!self) return NULL;
    self->param = param;
    self->data = data;
    self->tensor_cls = (PyTypeObject *)Py_XNewRef(tensor_cls);
    self->loans = py_loans_share(loans);
    if (!self->loans) Py_CLEAR(self);
    return (PyObject *)self;
}

static void dealloc(PyObject *object) {
    lent_pointer *self = (lent_pointer *)object;
    Py_XDECREF(self->loans);
    Py_XDECREF(self->tensor_cls);
    PyObject_Free(object);
}

static bool has_plain_items(const dlc_param *param) {
    return !param->dtype.bits || dlc_is_element_type(param->dtype);
}

/* NULL with an exception if there is no such place. */
static char *place_of(const lent_pointer *self, Py_ssize_t index) {
    const dlc_param *param = self->param;
    Py_ssize_t size = param->dtype.bits ? param->dtype.bits * param->dtype.lanes / 8 : 8;
    if (py_loans_have_ended(self->loans)) {
        PyErr_Format(PyExc_ValueError, "'%s' was lent to a callback that has returned",
                     param->name);
    } else if (index < 0 || index > PY_SSIZE_T_MAX / 16) {
        PyErr_Format(PyExc_IndexError, "'%s' has no known length, so it has no index %zd",
                     param->name, index);
    } else {
        return self->data + index * size;
    }
    return NULL;
}

static char *item_at(const lent_pointer *self, PyObject *key) {
    Py_ssize_t index = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred()) return NULL;
    if (has_plain_items(self->param)) return place_of(self, index);
    PyErr_Format(PyExc_TypeError, "'%s' points to %s; take a slice, as in %s[:n]",
                 self->param->name, dlc_dtype_name(self->param->dtype).text, self->param->name);
    return NULL;
}

static PyObject *slice_of(lent_pointer *self, PyObject *key) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(key, &start, &stop, &step) < 0) return NULL;
    if (((PySliceObject *)key)->stop == Py_None || step != 1) {
        return PyErr_Format(PyExc_ValueError,
                            "'%s' has no known length, so a slice needs an end and no step, as "
                            "in %s[:n]; or give the callback's parameter a DLC_SHAPE",
                            self->param->name, self->param->name);
    }
    char *first = place_of(self, stop) ? place_of(self, start) : NULL;
    if (!first) return NULL;
    int64_t count = stop > start ? stop - start : 0;
    return py_loan_array(&self->loans, self->param, first, 1, &count, NULL, self->tensor_cls);
}

static PyObject *get(PyObject *object, PyObject *key) {
    lent_pointer *self = (lent_pointer *)object;
    if (PySlice_Check(key)) return slice_of(self, key);
    const char *place = item_at(self, key);
    return place ? py_loan_item(&self->loans, self->param, place) : NULL;
}

static int set_slice(lent_pointer *self, PyObject *key, PyObject *value) {
    PyObject *array = slice_of(self, key);
    int status = array ? PyObject_SetItem(array, Py_Ellipsis, value) : -1;
    Py_XDECREF(array);
    return status;
}

static int set(PyObject *object, PyObject *key, PyObject *value) {
    lent_pointer *self = (lent_pointer *)object;
    const dlc_param *param = self->param;
    if (!value || !(param->flags & DLC_PARAM_WRITE) || param->kind == DLC_KIND_STRING) {
        PyErr_Format(PyExc_TypeError, "'%s' is read-only", param->name);
        return -1;
    }
    if (PySlice_Check(key)) return set_slice(self, key, value);
    dlc_payload raw = {0};
    if (has_plain_items(param) && py_to_c_item(param, value, param->name, &raw) < 0) return -1;
    char *place = item_at(self, key);
    if (place) memcpy(place, &raw, param->dtype.bits ? param->dtype.bits / 8U : sizeof raw.p);
    return place ? 0 : -1;
}

/* Or NumPy would take it for one object, and `p * 2` would mean nothing. */
static PyObject *refuse_whole(PyObject *object) {
    const char *name = ((lent_pointer *)object)->param->name;
    return PyErr_Format(PyExc_TypeError,
                        "'%s' has no known length; take a slice, as in %s[:n], or give the "
                        "callback's parameter a DLC_SHAPE",
                        name, name);
}

static PyObject *refuse_array(PyObject *object, PyObject *args, PyObject *keywords) {
    (void)args, (void)keywords;
    return refuse_whole(object);
}

static PyObject *get_address(PyObject *object, void *unused) {
    (void)unused;
    char *place = place_of((lent_pointer *)object, 0);
    return place ? PyLong_FromVoidPtr(place) : NULL;
}

static PyObject *repr(PyObject *object) {
    const lent_pointer *self = (lent_pointer *)object;
    if (py_loans_have_ended(self->loans))
        return PyUnicode_FromFormat("<ended pointer '%s'>", self->param->name);
    return PyUnicode_FromFormat("<pointer '%s' to %p>", self->param->name, self->data);
}

/* Comparing two would compare the objects, where a comparator means their elements. */
static PyObject *compare(PyObject *object, PyObject *other, int operation) {
    (void)operation;
    if (other == Py_None) Py_RETURN_NOTIMPLEMENTED;
    const char *name = ((lent_pointer *)object)->param->name;
    return PyErr_Format(PyExc_TypeError, "'%s' is a pointer; compare %s[0], or %s.address", name,
                        name, name);
}

static PyMappingMethods mapping = {.mp_subscript = get, .mp_ass_subscript = set};

static PyMethodDef methods[] = {
    {"__array__", (PyCFunction)(void (*)(void))refuse_array, METH_VARARGS | METH_KEYWORDS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef attributes[] = {
    {"address", get_address, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject py_lent_pointer_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "dlcall._core.Pointer",
    .tp_doc = "Memory of unknown length that C has lent to a callback. Index it, or slice it.",
    .tp_basicsize = sizeof(lent_pointer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = dealloc,
    .tp_repr = repr,
    .tp_richcompare = compare,
    .tp_iter = refuse_whole,
    .tp_as_mapping = &mapping,
    .tp_methods = methods,
    .tp_getset = attributes,
};
