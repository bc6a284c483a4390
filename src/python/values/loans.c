#include "values/loans.h"

#include "runtime/value/handle_end.h"
#include "runtime/value/struct_handle.h"
#include "support/exception.h"
#include "support/names.h"
#include "tensors/source_numpy.h"
#include "values/c_item.h"
#include "values/handle_type.h"

typedef struct loan {
    const dlc_param *param;
    dlc_value value;  /* owned */
    PyObject *object; /* what the callback got for it, or NULL once nothing else refers to that */
} loan;

enum { FEW_LOANS = 4 };

struct py_loans {
    PyObject_HEAD
    bool have_ended; /* atomic */
    size_t count;
    size_t room;
    loan *all;
    loan few[FEW_LOANS];
};

static PyTypeObject loans_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "dlcall._core.Loans",
    .tp_basicsize = sizeof(py_loans),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
};

int py_loans_init(void) { return PyType_Ready(&loans_type); }

static bool open_loans(py_loans **loans) {
    if (*loans) return true;
    py_loans *made = *loans = PyObject_New(py_loans, &loans_type);
    if (!made) return false;
    made->have_ended = false;
    made->count = 0;
    made->room = FEW_LOANS;
    made->all = made->few;
    return true;
}

py_loans *py_loans_share(py_loans **loans) {
    return open_loans(loans) ? (py_loans *)Py_NewRef(*loans) : NULL;
}

bool py_loans_have_ended(const py_loans *loans) {
    return __atomic_load_n(&loans->have_ended, __ATOMIC_ACQUIRE);
}

static bool append(py_loans *loans, const loan *added) {
    if (loans->have_ended) return false;
    if (loans->count == loans->room) {
        loan *more = malloc(2 * loans->room * sizeof *more);
        if (!more) return false;
        memcpy(more, loans->all, loans->count * sizeof *more);
        if (loans->all != loans->few) free(loans->all);
        loans->all = more;
        loans->room *= 2;
    }
    loans->all[loans->count++] = *added;
    return true;
}

/* Takes over `value`. */
static PyObject *lend(dlc_ctx *ctx, py_loans **loans, const dlc_param *param, dlc_value value,
                      PyTypeObject *tensor_cls) {
    loan made = {param, value, py_from_value(ctx, &value, (py_target){tensor_cls, NULL})};
    bool is_noted = made.object && open_loans(loans);
    if (is_noted) {
        py_guard_take();
        is_noted = append(*loans, &made);
        if (is_noted) Py_INCREF(made.object);
        py_guard_drop();
    }
    if (is_noted) return made.object;
    if (!PyErr_Occurred()) PyErr_NoMemory();
    Py_XDECREF(made.object);
    dlc_value_release(&value);
    return NULL;
}

/* ---- Lending -------------------------------------------------------------------------------- */

static PyObject *lend_handle(py_loans **loans, const dlc_param *param, void *pointer) {
    dlc_handle *known = dlc_handle_find(param->handle_type, pointer);
    if (known) return py_handle_take_held(known);
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    if (dlc_handle_lend(ctx, param->handle_type, pointer, param->flags & DLC_PARAM_CONST, &value))
        return py_raise(ctx);
    return lend(ctx, loans, param, value, NULL);
}

PyObject *py_loan_item(py_loans **loans, const dlc_param *param, const void *place) {
    if (param->dtype.bits) return py_plain_number_load(param->dtype, param->dtype.bits, place);
    dlc_payload raw = {0};
    memcpy(&raw, place, sizeof raw.p);
    if (!raw.p) Py_RETURN_NONE;
    if (param->kind == DLC_KIND_HANDLE) return lend_handle(loans, param, raw.p);
    return param->kind == DLC_KIND_STRING ? PyUnicode_FromString(raw.p) : PyLong_FromVoidPtr(raw.p);
}

static PyObject *lend_items(py_loans **loans, const dlc_param *param, void **items, int64_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int64_t i = 0; tuple && i < count; i++)
        py_tuple_put(&tuple, i, py_loan_item(loans, param, (const void *)&items[i]));
    return tuple;
}

/* NumPy's, or NULL where that is not installed. */
static PyTypeObject *usual_class(void) {
    static bool is_missing; /* atomic */
    if (!__atomic_load_n(&is_missing, __ATOMIC_RELAXED) && py_numpy_bind() < 0 &&
        PyErr_ExceptionMatches(PyExc_ImportError)) {
        PyErr_Clear();
        __atomic_store_n(&is_missing, true, __ATOMIC_RELAXED);
    }
    return __atomic_load_n(&py_numpy_type, __ATOMIC_ACQUIRE);
}

PyObject *py_loan_array(py_loans **loans, const dlc_param *param, void *data, int32_t ndim,
                        const int64_t *shape, const int64_t *strides, PyTypeObject *tensor_cls) {
    if (!param->dtype.bits) return lend_items(loans, param, (void **)data, shape[0]);
    if (!tensor_cls) tensor_cls = usual_class();
    if (!tensor_cls && PyErr_Occurred()) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    const dlc_tensor tensor = {
        data, {DLC_DEVICE_CPU, 0}, ndim, param->dtype, (int64_t *)shape, (int64_t *)strides, 0};
    uint64_t flags = param->flags & DLC_PARAM_WRITE ? 0 : DLC_TENSOR_READ_ONLY;
    dlc_value value;
    if (dlc_tensor_object_new(ctx, &tensor, flags, NULL, NULL, &value) == DLC_OK)
        return lend(ctx, loans, param, value, tensor_cls);
    dlc_error_prepend(ctx, "a callback's '%s' ", param->name);
    return py_raise(ctx);
}

/* ---- Taking back ---------------------------------------------------------------------------- */

static bool is_held(loan *lent) {
    /* A struct is in use while a buffer over it lives. */
    if (lent->value.tag == DLC_HANDLE) return !dlc_handle_end_loan(lent->value.as.p);
    if (lent->object && Py_REFCNT(lent->object) == 1) Py_CLEAR(lent->object);
    return !dlc_has_one_owner(lent->value.as.object) &&
           dlc_tensor_count(&dlc_tensor_object_of(&lent->value)->tensor);
}

static const loan *find_held(py_loans *loans) {
    const loan *held = NULL;
    for (size_t i = loans->count; i--;) {
        if (is_held(&loans->all[i])) held = &loans->all[i];
    }
    return held;
}

/* Takes over `argument`, which may be NULL. */
static void try_calling(const char *module, const char *function, PyObject *argument) {
    Py_XDECREF(argument ? py_module_call(module, function, argument) : NULL);
    Py_XDECREF(argument);
    PyErr_Clear();
}

/* The frames of a traceback hold the callback's variables, which a debugger would go on to show. */
static void clear_frames(PyObject *failure) {
    enum { MOST_CHAINED = 64 };
    Py_INCREF(failure);
    for (int i = 0; failure && i < MOST_CHAINED; i++) {
        try_calling("traceback", "clear_frames", PyException_GetTraceback(failure));
        Py_SETREF(failure, PyException_GetContext(failure));
    }
    Py_XDECREF(failure);
}

static void give_own_memory(const loan *lent) {
    dlc_tensor_object *object = dlc_tensor_object_of(&lent->value);
    dlc_span span = dlc_tensor_span(&object->tensor, object->flags);
    char *copy = malloc(span.end - span.begin);
    if (!copy) return;
    memcpy(copy, (const void *)span.begin, span.end - span.begin);
    void *data = copy + ((uintptr_t)object->tensor.data - span.begin);
    if (lent->object && Py_IS_TYPE(lent->object, py_numpy_type)) {
        PyArrayObject_fields *array = (PyArrayObject_fields *)lent->object;
        if (array->data == object->tensor.data) array->data = data;
    }
    object->tensor.data = data;
    object->owner = copy;
    object->release = free;
}

static DLC_COLD const dlc_param *recall(py_loans *loans, PyObject *failure) {
    enum { GENERATIONS = 3 };
    if (failure) clear_frames(failure);
    /* It may be only garbage that holds them. */
    for (int i = 0; !failure && i < GENERATIONS && find_held(loans); i++)
        try_calling("gc", "collect", PyLong_FromLong(i));
    const loan *held = find_held(loans);
    for (size_t i = 0; i < loans->count; i++) {
        loan *lent = &loans->all[i];
        if (lent->value.tag == DLC_TENSOR && is_held(lent)) give_own_memory(lent);
    }
    return held ? held->param : NULL;
}

const dlc_param *py_loans_end(py_loans *loans, PyObject *failure) {
    py_guard_take();
    __atomic_store_n(&loans->have_ended, true, __ATOMIC_RELEASE);
    py_guard_drop();
    const dlc_param *held = find_held(loans) ? recall(loans, failure) : NULL;
    for (size_t i = 0; i < loans->count; i++) {
        Py_XDECREF(loans->all[i].object);
        dlc_value_release(&loans->all[i].value);
    }
    if (loans->all != loans->few) free(loans->all);
    Py_DECREF(loans);
    return held;
}
