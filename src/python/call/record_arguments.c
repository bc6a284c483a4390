#include "call/record_arguments.h"

#include "call/direct_reader.h"
#include "call/keywords.h"
#include "runtime/value/error_location.h"
#include "structs/records.h"
#include "support/exception.h"
#include "tensors/tensor_import.h"
#include "tensors/torch_api.h"

bool py_takes_records(const dlc_export *export) {
    for (int k = 0; k < export->overload_count; k++) {
        for (int i = 0; i < export->overloads[k].visible_count; i++) {
            if (export->overloads[k].visible[i]->record_type) return true;
        }
    }
    return false;
}

/* ---- Arguments ------------------------------------------------------------------------------ */

/* A struct of numbers of one type is a vector, whose tensor has them as its elements. */
static bool is_vector(const dlc_param *param) { return !(param->flags & DLC_PARAM_ANY_BYTE); }

/* Whether a tensor has an axis for the parts of a struct, as opposed to a longer last one. */
static bool has_own_axis(const dlc_param *param) { return (int)param->record_rank < param->rank; }

static PyObject *merge_last_axes(PyObject *tensor, bool is_torch) {
    PyObject *shape = PyObject_GetAttrString(tensor, "shape");
    int64_t sizes[DLC_MAX_RANK];
    int32_t ndim = shape ? py_sizes_read(shape, sizes) : -1;
    Py_XDECREF(shape);
    if (ndim < 2) return ndim < 0 ? NULL : Py_NewRef(tensor);
    sizes[ndim - 2] *= sizes[ndim - 1];
    shape = py_sizes_tuple(sizes, ndim - 1);
    PyObject *merged =
        shape ? PyObject_CallMethod(tensor, is_torch ? "view" : "reshape", "(O)", shape) : NULL;
    Py_XDECREF(shape);
    return merged;
}

/* From bytes with a last axis for each struct, which lie next to each other. No step copies. */
static PyObject *as_vectors(PyObject *bytes, const dlc_param *param, bool is_torch) {
    PyObject *dtype =
        is_torch ? Py_XNewRef(py_torch_dtype_object(param->dtype)) : py_numpy_descr(param->dtype);
    if (!dtype) return PyErr_Occurred() ? NULL : Py_NewRef(bytes);
    PyObject *merged = has_own_axis(param) ? Py_NewRef(bytes) : merge_last_axes(bytes, is_torch);
    PyObject *vectors = merged ? PyObject_CallMethod(merged, "view", "(O)", dtype) : NULL;
    Py_XDECREF(merged);
    Py_DECREF(dtype);
    return vectors;
}

/* Whether it is uint8, with a last axis of one struct, and can be seen as the param's vectors. */
static bool are_struct_bytes(const dlc_tensor *tensor, const dlc_param *param) {
    int32_t ndim = tensor->ndim;
    int64_t size = param->record_type->record->size;
    if (!dlc_dtype_equal(tensor->dtype, dlc_dtype_of(DLC_DTYPE_UINT, 8)) || !ndim ||
        tensor->shape[ndim - 1] != size || tensor->strides[ndim - 1] != 1)
        return false;
    /* Vectors of uint8 may be what it has already. */
    bool is_batched = param->array.flags & DLC_PARAM_BATCH;
    if (dlc_dtype_equal(tensor->dtype, param->dtype) && (is_batched || ndim <= param->rank))
        return false;
    return has_own_axis(param) ||
           (ndim > 1 && (tensor->strides[ndim - 2] == size || tensor->shape[ndim - 2] <= 1 ||
                         !dlc_tensor_count(tensor)));
}

/* Whatever does not plainly fit stays as it is, for the binder to judge. */
static PyObject *from_bytes(PyObject *object, const dlc_param *param) {
    py_direct_caller caller = {.sources = PY_FROM_ANY, .objects = &object};
    dlc_view view;
    if (py_direct_tensor(&caller, &(dlc_array_rule){0}, &view) == DLC_TENSOR &&
        view.dtype != DLC_DTYPE_WORD(DLC_DTYPE_UINT, 8))
        return Py_NewRef(object);
    int traits = py_classify(Py_TYPE(object));
    if (traits < 0) return NULL;
    if (!(traits & PY_READ_IN_PLACE) || (traits & PY_IS_MASKED)) return Py_NewRef(object);
    PyObject *dtype = PyObject_GetAttr(object, py_names.dtype);
    if (!dtype) return NULL;
    uint32_t word = traits & PY_IS_TORCH ? py_torch_dtype(dtype) : py_numpy_dtype(dtype);
    Py_DECREF(dtype);
    dlc_value value = dlc_none();
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    bool fits = word == DLC_DTYPE_WORD(DLC_DTYPE_UINT, 8) &&
                py_tensor_import(ctx, object, traits, &value) == DLC_OK &&
                are_struct_bytes(&dlc_tensor_object_of(&value)->tensor, param);
    dlc_value_release(&value);
    dlc_context_end(&context);
    return fits ? as_vectors(object, param, traits & PY_IS_TORCH) : Py_NewRef(object);
}

static PyObject *refuse(const dlc_export *export, const dlc_param *param, PyObject *array) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    context.signature = export->overloads;
    if (array) {
        (void)py_records_refuse(ctx, array, param->record_type);
    } else {
        dlc_error_set(ctx, "ValueError", "has gaps between the structs along its last axis");
    }
    (void)dlc_locate_at_param(ctx, param);
    return py_raise(ctx);
}

static PyObject *from_records(const dlc_export *export, PyObject *array, const dlc_param *param) {
    const PyArrayObject_fields *fields = (PyArrayObject_fields *)array;
    int last = fields->nd - 1;
    if (!has_own_axis(param) && last >= 0 && fields->dimensions[last] > 1 &&
        !(fields->flags & NPY_ARRAY_C_CONTIGUOUS) &&
        fields->strides[last] != param->record_type->record->size)
        return refuse(export, param, NULL);
    PyObject *bytes = py_records_as_bytes(array);
    if (bytes && is_vector(param)) Py_SETREF(bytes, as_vectors(bytes, param, false));
    return bytes;
}

/* A new reference to what the binder is to see. It sets `*named` where a dtype names a struct. */
static PyObject *restate(const dlc_export *export, int position, PyObject *object,
                         const dlc_signature **named) {
    bool is_records = py_is_record_array(object);
    const dlc_param *first = NULL;
    for (int k = 0; k < export->overload_count; k++) {
        const dlc_param *param = export->overloads[k].visible[position];
        if (!param->record_type) continue;
        if (!first) first = param;
        int fits = is_records ? py_records_are_of(object, param->record_type) : 0;
        if (fits > 0) *named = &export->overloads[k];
        if (fits) return fits < 0 ? NULL : from_records(export, object, param);
    }
    if (first && is_records) return refuse(export, first, object);
    /* Among overloads, bytes have a meaning of their own. */
    bool may_be_bytes = first && is_vector(first) && export->overload_count == 1;
    return may_be_bytes ? from_bytes(object, first) : Py_NewRef(object);
}

/* ---- Results -------------------------------------------------------------------------------- */

typedef struct record_call {
    const dlc_export *export;
    const dlc_signature *named; /* or NULL if no argument is a record array */
    PyObject *given[DLC_MAX_PARAMS];
    PyObject *seen[DLC_MAX_PARAMS]; /* owned */
} record_call;

/* A new reference. Vectors stay numbers unless the caller deals in records. */
static PyObject *restate_result(const record_call *c, const dlc_param *param, PyObject *result) {
    if (!param->record_type) return Py_NewRef(result);
    if (c->seen[param->position] == result) return Py_NewRef(c->given[param->position]);
    if (!Py_IS_TYPE(result, py_numpy_type) || (is_vector(param) && !c->named))
        return Py_NewRef(result);
    return py_records_from_numbers(result, param->record_type, has_own_axis(param));
}

static PyObject *restate_results(const record_call *c, const dlc_signature *signature,
                                 PyObject *result) {
    Py_ssize_t count = signature->result_count;
    if (count == 1) return restate_result(c, signature->results[0], result);
    if (!PyTuple_CheckExact(result) || PyTuple_GET_SIZE(result) != count) return Py_NewRef(result);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        py_tuple_put(&tuple, i,
                     restate_result(c, signature->results[i], PyTuple_GET_ITEM(result, i)));
    return tuple;
}

/* Structs of one size are the same to the binder, so it may choose an overload for another. */
static int check_choice(const record_call *c, const dlc_signature *chosen) {
    for (int i = 0; c->named && i < chosen->visible_count; i++) {
        const dlc_param *param = chosen->visible[i];
        if (!c->given[i] || !py_is_record_array(c->given[i])) continue;
        int fits = param->record_type ? py_records_are_of(c->given[i], param->record_type) : 0;
        if (!fits) {
            PyErr_Format(PyExc_TypeError,
                         "%s(): '%s' is an array of structs, but the sizes of the arguments choose "
                         "%s, which takes others",
                         chosen->name, param->name, chosen->symbol);
        }
        if (fits <= 0) return -1;
    }
    return 0;
}

static PyObject *run(const record_call *c, vectorcallfunc call, PyObject *object,
                     PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    const py_function *self = (py_function *)object;
    const dlc_signature *chosen = c->export->overloads;
    if (c->export->overload_count > 1) {
        chosen = py_direct_choose(c->export, c->seen);
        if (chosen && check_choice(c, chosen) < 0) return NULL;
    }
    PyObject *restated[DLC_MAX_PARAMS];
    for (Py_ssize_t i = 0; i < count; i++) restated[i] = c->seen[i];
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        restated[count + k] = args[count + k];
        for (Py_ssize_t i = count; i < PyTuple_GET_SIZE(self->keywords); i++) {
            if (!PyUnicode_Compare(PyTuple_GET_ITEM(self->keywords, i),
                                   PyTuple_GET_ITEM(keywords, k)))
                restated[count + k] = c->seen[i];
        }
    }
    PyObject *result = call(object, restated, (size_t)count, keywords);
    if (result && chosen) Py_SETREF(result, restate_results(c, chosen, result));
    return result;
}

PyObject *py_call_with_records(vectorcallfunc call, PyObject *object, PyObject *const *args,
                               size_t flags, PyObject *keywords) {
    const py_function *self = (py_function *)object;
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    record_call c;
    c.export = self->export;
    c.named = NULL;
    if (!py_arrange(self, args, count, keywords, c.given))
        return py_refuse_arrangement(self, count, keywords);
    int total = (int)PyTuple_GET_SIZE(self->keywords);
    int done = 0;
    for (; done < total; done++) {
        c.seen[done] = c.given[done] ? restate(c.export, done, c.given[done], &c.named) : NULL;
        if (c.given[done] && !c.seen[done]) break;
    }
    PyObject *result = done == total ? run(&c, call, object, args, count, keywords) : NULL;
    while (done--) Py_XDECREF(c.seen[done]);
    return result;
}
