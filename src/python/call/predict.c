#include "call/predict.h"

#include "runtime/base/overlap.h"
#include "runtime/base/text.h"
#include "runtime/bind/binder.h"
#include "runtime/bind/values.h"
#include "runtime/value/error_location.h"
#include "runtime/value/tensor_object.h"
#include "support/frame.h"
#include "support/names.h"
#include "values/from_python.h"
#include "values/function_wrapper.h"
#include "values/to_python.h"

/* ---- Arguments ------------------------------------------------------------------------------ */

/* Messages show a size that is no integer as -1. */
static int32_t read_any_sizes(PyObject *sequence, int64_t *sizes) {
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple) return -1;
    int32_t count = (int32_t)Py_MIN(PyTuple_GET_SIZE(tuple), DLC_MAX_RANK);
    for (int32_t i = 0; i < count; i++) {
        PyObject *size = PyTuple_GET_ITEM(tuple, i);
        int overflow = 0;
        sizes[i] = PyLong_CheckExact(size) ? PyLong_AsLongLongAndOverflow(size, &overflow)
                                           : DLC_UNKNOWN_SIZE;
    }
    Py_DECREF(tuple);
    return count;
}

static dlc_device device_of(const char *type) {
    enum { OTHER_DEVICE = 12 };
    dlc_device device = {DLC_DEVICE_CPU, 0};
    dlc_text name = {0};
    dlc_text_add(&name, "%s:0", type);
    bool is_known = strcmp(type, "meta") == 0 || dlc_device_parse(name.data, &device);
    return is_known ? device : (dlc_device){OTHER_DEVICE, 0};
}

/* Words a predicate. */
static dlc_status read_tensor(py_frame *frame, PyObject *tuple, bool is_exact, dlc_value *value) {
    dlc_ctx *ctx = &frame->context.base;
    const char *dtype = NULL;
    const char *device = NULL;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(tuple, "sOOs", &dtype, &shape, &strides, &device)) return py_capture(ctx);
    int64_t sizes[2][DLC_MAX_RANK] = {{0}};
    bool is_placed = is_exact && strides != Py_None;
    dlc_tensor tensor = {.data = DLC_EMPTY_DATA,
                         .device = device_of(device),
                         .ndim = (is_exact ? py_sizes_read : read_any_sizes)(shape, sizes[0]),
                         .shape = sizes[0],
                         .strides = is_placed || !is_exact ? sizes[1] : NULL};
    if (tensor.ndim < 0 || (is_placed && py_sizes_read(strides, sizes[1]) < 0))
        return py_capture(ctx);
    if (!dlc_dtype_parse(dtype, &tensor.dtype))
        return dlc_refuse(ctx, "TypeError", "has dtype %.80s, which DLPack cannot describe", dtype);
    if (is_exact) DLC_TRY(dlc_tensor_check(ctx, &tensor, 0));
    size_t layout_size = 2 * (size_t)tensor.ndim * sizeof(int64_t);
    dlc_tensor_object *object = py_frame_take(frame, sizeof *object + layout_size);
    if (!object) return DLC_ERROR;
    *object = (dlc_tensor_object){.header = dlc_lent_header(DLC_TENSOR)};
    dlc_tensor_object_describe(object, &tensor, 0, (int64_t *)(object + 1));
    if (!is_placed) object->flags |= DLC_TENSOR_UNPLACED;
    if (strcmp(device, "meta") == 0) object->flags |= DLC_TENSOR_ANYWHERE;
    *value = dlc_object_value(&object->header);
    return DLC_OK;
}

/* Unless `is_exact`, only what overloads are chosen on counts. */
static dlc_status read_arguments(py_frame *frame, PyObject *args, bool is_exact) {
    dlc_context *context = &frame->context;
    PyObject *tuple = PySequence_Tuple(args);
    DLC_TRY(py_frame_hold_object(frame, tuple));
    int32_t count = (int32_t)Py_MIN(PyTuple_GET_SIZE(tuple), context->signature->visible_count);
    dlc_value *values = py_frame_take(frame, ((size_t)count + 1) * sizeof *values);
    if (!values) return DLC_ERROR;
    for (int32_t i = 0; i < count; i++) {
        const dlc_param *param = context->signature->visible[i];
        PyObject *object = PyTuple_GET_ITEM(tuple, i);
        values[i] = dlc_value_of_(DLC_MISSING, 0);
        if (dlc_takes_tensor(param) && PyTuple_Check(object)) {
            if (read_tensor(frame, object, is_exact, &values[i]))
                return dlc_locate_at_param(&context->base, param);
        } else if ((is_exact || param->choice) &&
                   (object != Py_None || !dlc_may_be_omitted(param)) &&
                   py_to_value(frame, object, param->kind, NULL, &values[i])) {
            return dlc_locate_at_argument(&context->base, i);
        }
    }
    if (frame->tensors) return dlc_refuse(&context->base, "TypeError", "a tensor is not a tuple");
    context->args = values;
    context->count = count;
    return DLC_OK;
}

static dlc_status choose(py_frame *frame, PyObject *self, PyObject *args, bool is_exact) {
    const dlc_export *export = ((py_function *)self)->export;
    dlc_ctx *ctx = py_frame_open(frame, dlc_runtime());
    if (!export || export->overloads->is_variadic)
        return dlc_refuse(ctx, "TypeError", "the function has no prototype");
    frame->context.signature = export->overloads;
    DLC_TRY(read_arguments(frame, args, is_exact));
    return dlc_values_choose(ctx, export);
}

static Py_ssize_t index_of(PyObject *self, const py_frame *frame) {
    return frame->context.signature - ((py_function *)self)->export->overloads;
}

PyObject *py_predict_overload(PyObject *self, PyObject *args) {
    py_frame frame;
    dlc_status status = choose(&frame, self, args, false);
    return py_frame_end(&frame, status ? NULL : PyLong_FromSsize_t(index_of(self, &frame)));
}

/* ---- What follows from them ----------------------------------------------------------------- */

static PyObject *list_numbers(const dlc_binding *b) {
    PyObject *numbers = PyDict_New();
    for (int i = 0; numbers && i < b->signature->param_count; i++) {
        const dlc_param *param = &b->signature->params[i];
        if (!dlc_kinds[param->kind].is_numeric || (param->flags & DLC_PARAM_OUT)) continue;
        dlc_value value = dlc_number_value(param->dtype, b->slots[i]);
        PyObject *number = py_from_value(NULL, &value, (py_target){NULL, NULL});
        if (!number || PyDict_SetItemString(numbers, param->name, number) < 0) Py_CLEAR(numbers);
        Py_XDECREF(number);
    }
    return numbers;
}

static PyObject *describe_output(dlc_ctx *ctx, const dlc_binding *b, const dlc_array_rule *rule) {
    int64_t room[2 * DLC_OUTPUT_AXES];
    int64_t *strides = room + DLC_OUTPUT_AXES;
    dlc_tensor like =
        dlc_output_describe(rule, b->slots, b->batches, (dlc_device){DLC_DEVICE_CPU, 0}, room);
    if (dlc_tensor_check_new(ctx, &like)) {
        (void)dlc_locate_at_param(ctx, &b->signature->params[rule->slot]);
        return NULL;
    }
    if (!like.strides) dlc_strides_fill(strides, like.shape, like.ndim);
    return Py_BuildValue("NN", py_sizes_tuple(like.shape, like.ndim),
                         py_sizes_tuple(strides, like.ndim));
}

static PyObject *list_outputs(dlc_ctx *ctx, const dlc_binding *b) {
    const dlc_signature *signature = b->signature;
    PyObject *outputs =
        PyTuple_New(signature->array_count + signature->scratch_count - signature->input_count);
    for (Py_ssize_t i = 0; outputs && i < PyTuple_GET_SIZE(outputs); i++)
        py_tuple_put(&outputs, i,
                     describe_output(ctx, b, &signature->arrays[signature->input_count + i]));
    return outputs;
}

PyObject *py_predict_call(PyObject *self, PyObject *args) {
    py_frame frame;
    dlc_ctx *ctx = &frame.context.base;
    if (choose(&frame, self, args, true)) return py_frame_end(&frame, NULL);
    const dlc_signature *signature = frame.context.signature;
    if (signature->is_destructor) {
        dlc_error_set(ctx, "TypeError", "a destructor's call cannot be predicted");
        return py_frame_end(&frame, NULL);
    }
    DLC_DECLARE_BINDING(b, signature);
    PyObject *outputs = dlc_values_bind(ctx, &b, NULL) ? NULL : list_outputs(ctx, &b);
    dlc_binding_end(&b);
    return py_frame_end(
        &frame,
        outputs ? Py_BuildValue("nNN", index_of(self, &frame), list_numbers(&b), outputs) : NULL);
}

/* ---- Overlap -------------------------------------------------------------------------------- */

typedef struct layout {
    dlc_tensor_object object;
    dlc_view view;
    dlc_region region;
    int64_t room[2 * DLC_MAX_RANK];
} layout;

static int read_layout(PyObject *tuple, layout *out) {
    unsigned long long address = 0;
    unsigned short size = 0;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    int64_t sizes[2][DLC_MAX_RANK] = {{0}};
    if (!PyArg_Parse(tuple, "(KHOO)", &address, &size, &shape, &strides)) return -1;
    /* An address may count from the start of a storage, and so be zero. */
    dlc_tensor tensor = {(void *)(uintptr_t)(address + DLC_MAX_SPAN_BITS),
                         {DLC_DEVICE_CPU, 0},
                         py_sizes_read(shape, sizes[0]),
                         {DLC_DTYPE_UINT, 8, size},
                         sizes[0],
                         sizes[1],
                         0};
    if (tensor.ndim < 0 || py_sizes_read(strides, sizes[1]) < 0) return -1;
    if (dlc_tensor_check(NULL, &tensor, 0)) {
        PyErr_Format(PyExc_ValueError, "%R is the layout of no valid tensor", tuple);
        return -1;
    }
    dlc_tensor_object_describe(&out->object, &tensor, 0, out->room);
    out->region = dlc_tensor_object_region(&out->object, &out->view);
    return 0;
}

PyObject *py_shares_memory(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *first = NULL;
    PyObject *second = Py_None;
    layout a;
    layout b;
    if (!PyArg_ParseTuple(args, "O|O", &first, &second) || read_layout(first, &a) < 0) return NULL;
    if (second == Py_None) return PyBool_FromLong(dlc_overlap_within(&a.view) != DLC_APART);
    if (read_layout(second, &b) < 0) return NULL;
    return PyBool_FromLong(dlc_overlap_between(&a.region, &b.region) != DLC_APART);
}
