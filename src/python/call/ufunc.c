/* For `process_core_dims_func`, which is touched only if the caller has found NumPy that new. */
#define NPY_TARGET_VERSION NPY_2_1_API_VERSION
#define NO_IMPORT_ARRAY

#include "call/ufunc.h"

#include <fenv.h>

#include "support/entry.h"
#include "support/exception.h"
#include "support/gil.h"
#include "support/traits.h"
#include "tensors/source_numpy.h"
#include "ufunc/ufunc_loop.h"
#include "values/classify.h"
#include "values/from_python.h"
#include "values/function_wrapper.h"

#include <numpy/ufuncobject.h>

/* What NumPy points into. The ufunc's `obj` holds it in a capsule, beside the arguments. */
typedef struct storage {
    dlc_value bound[DLC_MAX_PARAMS];
    dlc_loop *loops;
    PyUFuncGenericFunction *functions;
    void **data;
    vectorcallfunc call; /* NumPy's own */
} storage;

enum { REDUCED_ARGUMENT = 9 };

/* ---- Running -------------------------------------------------------------------------------- */

/* NumPy's loops cannot fail. It finds an exception only after the last, and so goes on calling. */
static _Thread_local bool may_have_raised;

static bool has_raised(void) {
    py_entry entry;
    if (!may_have_raised) return false;
    if (py_enter(NULL, &entry)) return true;
    may_have_raised = PyErr_Occurred() != NULL;
    py_leave(&entry);
    return may_have_raised;
}

static void raise_error(dlc_ctx *ctx) {
    py_entry entry;
    if (py_enter(NULL, &entry)) return;
    (void)py_raise(ctx);
    py_leave(&entry);
    may_have_raised = true;
    (void)feclearexcept(FE_ALL_EXCEPT); /* or NumPy would warn with the exception set */
}

/* NumPy gives up the GIL by a count that leaves out the inputs' core axes, and knows nothing of the
 * function's wishes. */
static dlc_status run_under_gil_rules(dlc_ctx *ctx, const dlc_loop *loop, char **data,
                                      const npy_intp *sizes, const npy_intp *steps) {
    int64_t threshold = loop->export->overloads->gil_threshold;
    bool holds = threshold == DLC_GIL_HELD;
    py_entry entry;
    if (holds) DLC_TRY(py_enter(ctx, &entry));
    bool releases = !holds && py_is_attached() &&
                    (py_drops_without_gil(loop->export->function.library, threshold) ||
                     dlc_loop_elements(loop, sizes) > threshold);
    PyThreadState *released = releases ? py_gil_release() : NULL;
    dlc_status status = dlc_loop_run(ctx, loop, data, sizes, steps);
    if (released) py_gil_retake(released);
    if (holds) py_leave(&entry);
    return status;
}

static void run_loop(char **data, const npy_intp *sizes, const npy_intp *steps, void *loop) {
    if (has_raised()) return;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    if (run_under_gil_rules(ctx, loop, data, sizes, steps)) raise_error(ctx);
    dlc_context_end(&context);
}

/* NumPy does not say which loop it has chosen. That one checks the sizes again. */
static int complete_sizes(PyUFuncObject *ufunc, npy_intp *sizes) {
    dlc_context first;
    dlc_ctx *ctx = dlc_context_start(&first, dlc_runtime());
    dlc_status status = dlc_loop_complete_sizes(ctx, ufunc->data[0], sizes);
    for (int i = 1; status && i < ufunc->ntypes; i++) {
        dlc_context other;
        status =
            dlc_loop_complete_sizes(dlc_context_start(&other, ctx->api), ufunc->data[i], sizes);
        dlc_context_end(&other);
    }
    if (status) (void)py_raise(ctx);
    dlc_context_end(&first);
    return status ? -1 : 0;
}

/* ---- Operands that take every ufunc for an elementwise one ---------------------------------- */

static bool is_data_frame(PyTypeObject *type) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(type->tp_mro); i++) {
        if (strcmp(((PyTypeObject *)PyTuple_GET_ITEM(type->tp_mro, i))->tp_name, "DataFrame") == 0)
            return true;
    }
    return false;
}

/* pandas gives a ufunc of one input and one output a frame's blocks, which are transposed. */
static int check_input(const PyUFuncObject *ufunc, PyTypeObject *type) {
    int traits = py_classify(type);
    if (traits < 0) return -1;
    const char *problem = NULL;
    if (traits & PY_IS_MASKED) {
        problem = "would ignore the mask of a masked array; pass .data to ignore it, or a copy "
                  "from .filled() with a value that does no harm";
    } else if (ufunc->nargs == 2 && !(traits & PY_IS_NUMPY) && is_data_frame(type)) {
        problem = "would get a DataFrame's axes in the wrong order; pass .to_numpy()";
    }
    if (!problem) return 0;
    PyErr_Format(PyExc_TypeError, "%s() has core axes, and %s", ufunc->name, problem);
    return -1;
}

/* After a loop has failed, NumPy may still cast its unwritten buffer to an output. If it warns of
 * what it finds there, with our exception set, Python makes that the cause of a SystemError. */
static DLC_COLD void recover_error(void) {
    PyObject *raised = py_exception_take();
    PyObject *cause = PyException_GetCause(raised);
    py_exception_restore(cause ? cause : Py_NewRef(raised));
    Py_DECREF(raised);
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords) {
    const PyUFuncObject *ufunc = (const PyUFuncObject *)self;
    Py_ssize_t checked = ufunc->core_enabled ? Py_MIN(ufunc->nin, PyVectorcall_NARGS(count)) : 0;
    for (Py_ssize_t i = 0; i < checked; i++) {
        if (check_input(ufunc, Py_TYPE(args[i])) < 0) return NULL;
    }
    const storage *s = PyCapsule_GetPointer(PyTuple_GET_ITEM(ufunc->obj, 0), NULL);
    PyObject *result = s->call(self, args, count, keywords);
    if (!result && may_have_raised && PyErr_ExceptionMatches(PyExc_SystemError)) recover_error();
    return result;
}

/* ---- Making --------------------------------------------------------------------------------- */

static void delete_storage(PyObject *capsule) {
    storage *s = PyCapsule_GetPointer(capsule, NULL);
    for (size_t i = 0; i < DLC_LENGTH(s->bound); i++) dlc_value_release(&s->bound[i]);
    free(s->loops);
    free((void *)s->functions);
    free((void *)s->data);
    free(s);
}

static PyObject *new_storage(size_t loops) {
    storage *s = calloc(1, sizeof *s);
    if (!s) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(s, NULL, delete_storage);
    if (!capsule) {
        free(s);
        return NULL;
    }
    s->loops = calloc(loops, sizeof *s->loops);
    s->functions = (PyUFuncGenericFunction *)calloc(loops, sizeof *s->functions);
    s->data = (void **)calloc(loops, sizeof *s->data);
    if (s->loops && s->functions && s->data) return capsule;
    Py_DECREF(capsule);
    return PyErr_NoMemory();
}

static int read_bound(const dlc_signature *signature, PyObject *bound, dlc_value *values) {
    for (int i = 0; i < signature->visible_count; i++) {
        const dlc_param *param = signature->visible[i];
        PyObject *object = PyDict_GetItemString(bound, param->name);
        values[i] = dlc_value_of_(DLC_MISSING, 0);
        dlc_context context;
        dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
        if (object && py_to_owned_value(ctx, object, param->kind, param->name, &values[i])) {
            (void)py_raise(ctx);
            return -1;
        }
    }
    return 0;
}

static int read_operands(PyObject *tuple, dlc_loop *loop) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        dlc_operand *operand = &loop->operands[loop->count++];
        int is_array = 0;
        int has_rows = 0;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(tuple, i), "ipp", &operand->position, &is_array,
                              &has_rows))
            return -1;
        operand->is_array = is_array;
        operand->has_rows = has_rows;
        for (int k = 0; is_array && k < loop->export->overload_count; k++) {
            const dlc_param *param = loop->export->overloads[k].visible[operand->position];
            operand->alignment = Py_MAX(operand->alignment, param->array.alignment_mask + 1);
        }
    }
    return 0;
}

/* The loops differ only in their dtypes. NumPy has read the core axes from the signature. */
static void fill_loops(const PyUFuncObject *ufunc, dlc_loop *model) {
    model->axes = ufunc->core_dim_ixs;
    for (int k = 0; ufunc->core_enabled && k < model->count; k++) {
        model->operands[k].rank = ufunc->core_num_dims[k];
        model->operands[k].first_axis = ufunc->core_offsets[k];
    }
    const uint8_t *number = (const uint8_t *)ufunc->types;
    for (int i = 0; i < ufunc->ntypes; i++) {
        dlc_loop *loop = ufunc->data[i];
        *loop = *model;
        for (int k = 0; k < loop->count; k++)
            loop->operands[k].dtype = dlc_word_dtype(py_numpy_dtypes[*number++]);
    }
}

PyObject *py_ufunc_new(PyObject *module, PyObject *args) {
    (void)module;
    py_function *function = NULL;
    const char *name = NULL;
    const char *doc = NULL;
    const char *core = NULL;
    PyObject *inputs = NULL;
    PyObject *outputs = NULL;
    const char *types = NULL;
    Py_ssize_t type_count = 0;
    PyObject *bound = NULL;
    int computes_sizes = 0;
    PyObject *reduced = NULL;
    if (!PyArg_ParseTuple(args, "O!sszO!O!y#O!pO", &py_function_type, &function, &name, &doc, &core,
                          &PyTuple_Type, &inputs, &PyTuple_Type, &outputs, &types, &type_count,
                          &PyDict_Type, &bound, &computes_sizes, &reduced) ||
        _import_umath() < 0)
        return NULL;
    int input_count = (int)PyTuple_GET_SIZE(inputs);
    int count = input_count + (int)PyTuple_GET_SIZE(outputs);
    if (count > DLC_MAX_OPERANDS) {
        return PyErr_Format(PyExc_TypeError,
                            "%s() would be a ufunc of %d operands; the limit is %d", name, count,
                            DLC_MAX_OPERANDS);
    }
    int loop_count = (int)type_count / count;
    PyObject *capsule = new_storage((size_t)loop_count);
    PyObject *kept = capsule ? Py_BuildValue("NO", capsule, args) : NULL;
    if (!kept) return NULL;
    storage *s = PyCapsule_GetPointer(capsule, NULL);
    dlc_loop model = {.export = function->export, .bound = s->bound, .input_count = input_count};
    for (int i = 0; i < loop_count; i++) s->functions[i] = run_loop, s->data[i] = &s->loops[i];
    PyUFuncObject *ufunc = NULL;
    if (read_bound(model.export->overloads, bound, s->bound) == 0 &&
        read_operands(inputs, &model) == 0 && read_operands(outputs, &model) == 0) {
        ufunc = (PyUFuncObject *)PyUFunc_FromFuncAndDataAndSignature(
            s->functions, s->data, (char *)types, loop_count, input_count, count - input_count,
            PyUFunc_None, name, doc, 0, core);
    }
    if (!ufunc) {
        Py_DECREF(kept);
        return NULL;
    }
    ufunc->obj = kept;
    if (computes_sizes) ufunc->process_core_dims_func = complete_sizes;
    s->call = ufunc->vectorcall, ufunc->vectorcall = call;
    fill_loops(ufunc, &model);
    return (PyObject *)ufunc;
}

PyObject *py_ufunc_reduced(PyObject *module, PyObject *object) {
    (void)module;
    const PyUFuncObject *ufunc = (const PyUFuncObject *)object;
    bool is_ours = PyUFunc_API && PyObject_TypeCheck(object, &PyUFunc_Type) && ufunc->ntypes &&
                   ufunc->functions && ufunc->functions[0] == run_loop;
    return Py_NewRef(is_ours ? PyTuple_GET_ITEM(PyTuple_GET_ITEM(ufunc->obj, 1), REDUCED_ARGUMENT)
                             : Py_None);
}
