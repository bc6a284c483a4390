#include "autograd/forward.h"

#include "autograd/writes.h"
#include "support/names.h"
#include "tensors/use_stream.h"

/* A place that is negative counts from the end of the outcomes. */
static int save_tensors(const py_node *node, PyObject *ctx, PyObject *const *values,
                        PyObject *result) {
    PyObject *saved[PY_NODE_VALUES];
    for (int i = 0; i < node->saved.count; i++) {
        int place = node->saved.at[i];
        saved[i] = place >= 0      ? values[place]
                   : node->several ? PY_ITEMS(result)[PyTuple_GET_SIZE(result) + place]
                                   : result;
    }
    return py_node_tell(node, ctx, py_node_names.to_save, py_node_names.save_for_backward, saved,
                        node->saved.count);
}

static int keep_gradients_missing(const py_node *node, PyObject *ctx) {
    if (node->sets_fields) return PyObject_SetAttr(ctx, py_node_names.materialize_grads, Py_False);
    return py_take_truth(
        PyObject_CallMethodOneArg(ctx, py_node_names.set_materialize_grads, Py_False));
}

static PyObject *shape_of(PyObject *tensor) {
    return tensor == Py_None ? Py_NewRef(Py_None) : PyObject_GetAttr(tensor, py_node_names.shape);
}

/* What it takes to make zeros like it. */
static PyObject *layout_of(PyObject *tensor) {
    if (tensor == Py_None) return Py_NewRef(Py_None);
    PyObject *const names[] = {py_node_names.shape, py_node_names.dtype, py_node_names.device};
    PyObject *layout = PyTuple_New(DLC_LENGTH(names));
    for (Py_ssize_t i = 0; layout && i < PyTuple_GET_SIZE(layout); i++)
        py_tuple_put(&layout, i, PyObject_GetAttr(tensor, names[i]));
    return layout;
}

static PyObject *map(PyObject *(*function)(PyObject *), PyObject *const *objects,
                     const py_places *places) {
    PyObject *tuple = PyTuple_New(places->count);
    for (int i = 0; tuple && i < places->count; i++)
        py_tuple_put(&tuple, i, function(objects[places->at[i]]));
    return tuple;
}

/* Those that the backward cannot infer. */
static PyObject *find_sizes(const py_node *node, PyObject *const *values) {
    if (node->finds_sizes) {
        PyObject *inputs = py_tuple_of(values, node->count);
        PyObject *sizes = inputs ? PY_ASK_PLAN(node, find_sizes, inputs) : NULL;
        Py_XDECREF(inputs);
        return sizes;
    }
    PyObject *sizes = PyTuple_New(node->size_inputs.count);
    for (int i = 0; sizes && i < node->size_inputs.count; i++) {
        PyObject *shape = shape_of(values[node->size_inputs.at[i]]);
        py_tuple_put(&sizes, i, shape ? PySequence_GetItem(shape, node->size_axes.at[i]) : NULL);
        Py_XDECREF(shape);
    }
    return sizes;
}

static PyObject *make_memo(const py_node *node, PyObject *const *values, PyObject *result) {
    PyObject *sizes = find_sizes(node, values);
    if (!sizes) return NULL;
    Py_ssize_t first_size = PY_MEMO_CONSTANTS + node->kept.count;
    PyObject *memo = PyTuple_New(first_size + PyTuple_GET_SIZE(sizes));
    for (Py_ssize_t i = 0; memo && i < PyTuple_GET_SIZE(sizes); i++)
        py_tuple_put(&memo, first_size + i, Py_NewRef(PyTuple_GET_ITEM(sizes, i)));
    Py_DECREF(sizes);
    for (int i = 0; memo && i < node->kept.count; i++)
        py_tuple_put(&memo, PY_MEMO_CONSTANTS + i, Py_NewRef(values[node->kept.at[i]]));
    for (int i = 0; memo && i < node->by_value.count; i++) {
        int place = PY_MEMO_CONSTANTS + node->by_value.at[i];
        PyObject *original = PyTuple_GET_ITEM(memo, place);
        PyObject *copy = py_module_call("copy", "copy", original);
        py_tuple_put(&memo, place, copy);
        if (copy) Py_DECREF(original);
    }
    if (memo) py_tuple_put(&memo, PY_MEMO_STREAM, py_use_stream_innermost());
    if (memo) {
        py_tuple_put(&memo, PY_MEMO_SHAPES,
                     node->is_exact ? Py_NewRef(Py_None) : map(shape_of, values, &node->targets));
    }
    if (memo) {
        py_tuple_put(&memo, PY_MEMO_LAYOUTS,
                     node->several ? map(layout_of, PY_ITEMS(result), &node->incoming)
                                   : Py_NewRef(Py_None));
    }
    bool is_watched = node->call && node->watched.count;
    if (memo) {
        py_tuple_put(&memo, PY_MEMO_WATCHES,
                     Py_NewRef(is_watched ? PY_ITEMS(values[node->count])[node->count] : Py_None));
    }
    return memo;
}

static int prepare_backward(const py_node *node, PyObject *ctx, PyObject *const *values,
                            PyObject *result) {
    if (node->several && (!PyTuple_Check(result) ||
                          PyTuple_GET_SIZE(result) != node->result_count + node->written.count)) {
        PyErr_Format(PyExc_TypeError, "a call with several outcomes gave %R", result);
        return -1;
    }
    if (save_tensors(node, ctx, values, result) < 0) return -1;
    if (node->several && keep_gradients_missing(node, ctx) < 0) return -1;
    dlc_stream stream = NULL;
    if (node->bare_memo && !py_use_stream_find(&stream)) return 0;
    PyObject *memo = make_memo(node, values, result);
    int status = memo ? PyObject_SetAttr(ctx, py_node_names.memo, memo) : -1;
    Py_XDECREF(memo);
    return status < 0 ? -1 : py_writes_mark(node, ctx, values, result);
}

PyObject *py_node_forward(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    const py_node *node = (const py_node *)self;
    if (count <= node->count + (!node->call || node->written.count))
        return PyErr_Format(PyExc_TypeError, "forward() lacks some of its inputs");
    PyObject *const *values = args + 1;
    PyObject *result = !node->call ? PyObject_CallNoArgs(args[count - 1])
                       : node->written.count
                           ? py_writes_run(node, values, values[node->count])
                           : PyObject_Vectorcall(node->call, values, node->count, NULL);
    if (result && prepare_backward(node, args[0], values, result) < 0) Py_CLEAR(result);
    return result;
}

/* The first so many of a tuple of results, as a call returns them. Takes over the tuple. */
static PyObject *packed(PyObject *results, Py_ssize_t count) {
    if (results) {
        Py_SETREF(results, count > 1 ? PyTuple_GetSlice(results, 0, count)
                                     : Py_NewRef(count ? PY_ITEMS(results)[0] : Py_None));
    }
    return results;
}

PyObject *py_node_record(PyObject *self, PyObject *const *values, Py_ssize_t count) {
    const py_node *node = (const py_node *)self;
    if (count != node->count || !node->apply)
        return PyErr_Format(PyExc_TypeError, "record() takes every input, once it has `apply`");
    for (int i = 0; i < node->left_out.count; i++) {
        int position = node->left_out.at[i];
        PyObject *wants = NULL;
        int is_lost = py_attribute_find(values[position], py_node_names.requires_grad, &wants);
        if (is_lost > 0) is_lost = py_take_truth(wants);
        if (is_lost)
            return is_lost < 0 ? NULL : py_node_refuse(node, py_node_names.refuse, position);
    }
    Py_ssize_t shown = node->result_count - node->saved_count;
    if (node->written.count) return packed(py_writes_record(node, values, NULL), shown);
    PyObject *result = PyObject_Vectorcall(node->apply, values, count, NULL);
    return node->several && node->saved_count ? packed(result, shown) : result;
}

PyObject *py_node_record_by_copy(PyObject *self, PyObject *const *values, Py_ssize_t count) {
    const py_node *node = (const py_node *)self;
    if (count != node->count + 1 || !node->apply)
        return PyErr_Format(PyExc_TypeError, "record_by_copy() takes every input, and a call");
    return packed(py_writes_record(node, values, values[node->count]), node->result_count);
}
