/* _core.Node: the forward and backward of a torch.autograd.Function, for one overload.
 *
 * It follows a Plan of torch_ops/gradients.py, which is worked out once. It calls the plan's
 * methods only for what is out of the ordinary: refusals, a missing gradient, a tracer, another
 * stream. */
#ifndef DLC_PY_NODE_H
#define DLC_PY_NODE_H

#include "support/compat.h"

#include "runtime/signature/signature.h"

enum { PY_NODE_VALUES = 2 * DLC_MAX_PARAMS + 2 };

typedef struct py_places {
    int count;
    int16_t at[PY_NODE_VALUES];
} py_places;

/* The attributes of the plan that have these names. */
/* clang-format off */
#define PY_NODE_PLACES(each) \
    each(saved) each(kept) each(targets) each(left_out) each(incoming) each(unheard) each(order) \
    each(optional) each(scatter) each(copied) each(strided) each(size_inputs) each(size_axes) \
    each(written) each(tracked) each(watched) each(by_value)
#define PY_NODE_FLAGS(each) each(several) each(is_exact) each(finds_sizes) each(sets_fields)
#define PY_NODE_COUNTS(each) each(count) each(result_count) each(saved_count)
#define PY_NODE_OBJECTS(each) each(attempt) each(choices) each(how_made) each(ordinary_view)
/* clang-format on */

#define PY_NODE_COUNT_FIELD(name) Py_ssize_t name;
#define PY_NODE_OBJECT_FIELD(name) PyObject *name;
#define PY_NODE_PLACES_FIELD(name) py_places name;
#define PY_NODE_FLAG_FIELD(name) bool name;

typedef struct py_node {
    PyObject_HEAD
    PyObject *plan;
    PyObject *call;      /* the forward; NULL if each call brings its own as a last argument */
    PyObject *bare_memo; /* stands for the memo of a call that has nothing to note, or is NULL */
    PyObject *apply;     /* the autograd.Function's */
    PY_NODE_OBJECTS(PY_NODE_OBJECT_FIELD)
    PY_NODE_COUNTS(PY_NODE_COUNT_FIELD)
    PY_NODE_PLACES(PY_NODE_PLACES_FIELD)
    PY_NODE_FLAGS(PY_NODE_FLAG_FIELD)
} py_node;

/* What a forward leaves for its backward is one tuple, which ends with the constants. */
enum { PY_MEMO_STREAM, PY_MEMO_SHAPES, PY_MEMO_LAYOUTS, PY_MEMO_WATCHES, PY_MEMO_CONSTANTS };

/* clang-format off */
#define PY_NODE_NAMES(each) \
    each(memo) each(to_save) each(save_for_backward) each(materialize_grads) \
    each(set_materialize_grads) each(saved_tensors) each(needs_input_grad) each(requires_grad) \
    each(shape) each(dtype) each(device) each(is_sparse) each(to_dense) each(contiguous) \
    each(clone) each(dirty_tensors) each(mark_dirty) each(non_differentiable) \
    each(mark_non_differentiable) each(_base) each(_is_view) each(is_leaf) each(data) each(copy_) \
    each(refuse) each(refuse_second) each(find_sizes) each(is_affected) \
    each(check_unchanged) each(with_stand_ins) each(run_backward)
/* clang-format on */

#define PY_NODE_NAME_FIELD(name) PyObject *name;
extern struct py_node_names {
    PY_NODE_NAMES(PY_NODE_NAME_FIELD)
} py_node_names;

/* Calls the plan's method of that name. */
#define PY_ASK_PLAN(node, method, ...)                                                             \
    PyObject_CallMethodObjArgs((node)->plan, py_node_names.method, __VA_ARGS__, NULL)

/* Calls a method of the plan that raises, about the input at `position`. Gives NULL. */
PyObject *py_node_refuse(const py_node *node, PyObject *method, int position);

/* Gives `ctx` some tensors through a method, or through the one field that the method would set. */
int py_node_tell(const py_node *node, PyObject *ctx, PyObject *field, PyObject *method,
                 PyObject *const *tensors, Py_ssize_t count);

/* Reads `plan` into a node that is all zeros. */
int py_node_read(py_node *node, PyObject *plan);

int py_node_names_init(void);

#endif
