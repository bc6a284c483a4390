/* Signatures as plain Python data, so that Python needs no reader of its own for the table. */
#include "values/describe.h"

#include "runtime/call/debug.h"
#include "runtime/signature/backward.h"
#include "runtime/signature/callback_type.h"
#include "runtime/signature/conditions.h"
#include "runtime/signature/conventions.h"
#include "support/names.h"
#include "values/to_python.h"

PyObject *py_describe_text(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace")
                : Py_NewRef(Py_None);
}

/* ---- Expressions ---------------------------------------------------------------------------- */

static PyObject *tree_of(const dlc_signature *signature, const dlc_expression *node) {
    const char *spelling = NULL;
    switch (node->operation) {
    case DLC_OPERATION_CONSTANT: return PyLong_FromLongLong(node->value);
    case DLC_OPERATION_PARAM: return py_describe_text(signature->params[node->value].name);
    case DLC_OPERATION_CAST: return tree_of(signature, node->operands[0]);
    case DLC_OPERATION_NEGATE: spelling = "negate"; break;
    case DLC_OPERATION_CHOOSE: spelling = "?"; break;
    default: spelling = dlc_operation_spelling(node->operation);
    }
    size_t count = 0;
    while (count < DLC_LENGTH(node->operands) && node->operands[count]) count++;
    PyObject *tree = PyTuple_New((Py_ssize_t)count + 1);
    if (tree) py_tuple_put(&tree, 0, py_describe_text(spelling));
    for (size_t i = 0; tree && i < count; i++)
        py_tuple_put(&tree, (Py_ssize_t)i + 1, tree_of(signature, node->operands[i]));
    return tree;
}

/* The plan keeps no tree of a name or a constant, so the text is parsed again. It was valid. */
static PyObject *parsed(const dlc_signature *signature, const char *text) {
    dlc_arena arena = {0};
    const dlc_expression *expression = dlc_expression_parse(NULL, &arena, text, signature);
    PyObject *tree = expression ? tree_of(signature, expression) : PyErr_NoMemory();
    dlc_arena_free(&arena);
    return tree;
}

/* With None for each text that has no bit in `wanted`. */
static PyObject *trees_of(const dlc_signature *signature, const char *const *texts, int count,
                          uint32_t wanted) {
    PyObject *trees = PyTuple_New(count);
    for (int i = 0; trees && i < count; i++) {
        bool has_tree = (wanted >> i & 1) && strcmp(texts[i], "*") != 0;
        py_tuple_put(&trees, i, has_tree ? parsed(signature, texts[i]) : Py_NewRef(Py_None));
    }
    return trees;
}

static PyObject *derived_of(const dlc_signature *signature, const dlc_param *param) {
    for (int i = 0; i < signature->computation_count; i++) {
        const dlc_computation *step = &signature->computations[i];
        if (step->param == param && step->what == DLC_COMPUTES_NUMBER && step->expression)
            return tree_of(signature, step->expression);
    }
    Py_RETURN_NONE;
}

/* ---- Parameters ----------------------------------------------------------------------------- */

static PyObject *constant_of(const dlc_signature *signature, const dlc_param *param) {
    if (param->kind == DLC_KIND_STRING) return py_describe_text(param->text);
    dlc_payload slot = signature->first_slots[param->slot];
    dlc_value value =
        param->kind == DLC_KIND_NUMBER ? dlc_number_value(param->dtype, slot) : dlc_pointer(slot.p);
    return py_from_value(NULL, &value, (py_target){NULL, NULL});
}

static PyObject *texts_of(const char *const *texts, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) py_tuple_put(&tuple, i, py_describe_text(texts[i]));
    return tuple;
}

/* Takes over `value`. Clears the dict if that is NULL. */
static void set(PyObject **dict, const char *key, PyObject *value) {
    if (!value || PyDict_SetItemString(*dict, key, value) < 0) Py_CLEAR(*dict);
    Py_XDECREF(value);
}

/* No value is made once there is an exception. */
#define SET(key, value) (dict ? set(&dict, key, value) : (void)0)
#define SET_IF(key, condition, value) SET(key, (condition) ? (value) : Py_NewRef(Py_None))
#define SET_TRUTH(key, condition) SET(key, PyBool_FromLong(condition))

static PyObject *describe_param(const dlc_signature *signature, const dlc_param *param) {
    uint32_t flags = param->flags;
    bool visible = param != &signature->returns && param->position >= 0;
    bool is_memory = param->kind == DLC_KIND_MEMORY;
    dlc_name room;
    PyObject *dict = PyDict_New();
    SET("name", py_describe_text(param->name));
    SET("kind", py_describe_text(dlc_kinds[param->kind].name));
    SET("type", py_describe_text(param->callback ? param->callback->outline
                                                 : dlc_param_type_name(param, &room)));
    SET_IF("shape", (param->kind == DLC_KIND_ARRAY || is_memory) && !(flags & DLC_PARAM_FLAT),
           texts_of(param->axes, param->rank));
    SET_IF("position", visible, PyLong_FromLong(param->position));
    SET_TRUTH("keyword_only", visible && param->position >= signature->positional_count);
    SET_TRUTH("has_default", visible && dlc_may_be_omitted(param));
    SET_IF("default", flags & DLC_PARAM_DEFAULT, constant_of(signature, param));
    SET_TRUTH("write", flags & DLC_PARAM_WRITE);
    SET_TRUTH("out", flags & DLC_PARAM_OUT);
    SET_TRUTH("reference", flags & DLC_PARAM_REFERENCE);
    SET_TRUTH("updated", flags & DLC_PARAM_UPDATED);
    SET_TRUTH("keep", flags & DLC_PARAM_KEEP);
    SET_TRUTH("borrowed", flags & DLC_PARAM_BORROWED);
    SET_TRUTH("bytes", flags & DLC_PARAM_BYTES);
    SET_IF("free", param->releaser, py_describe_text(param->releaser->symbol));
    SET_TRUTH("scratch", flags & DLC_PARAM_SCRATCH);
    SET_TRUTH("saved", flags & DLC_PARAM_SAVED);
    SET_TRUTH("zeroed", flags & DLC_PARAM_ZEROED);
    SET_TRUTH("optional", flags & (DLC_PARAM_OPTIONAL | DLC_PARAM_SKIPPABLE));
    SET_TRUTH("batch", flags & DLC_PARAM_BATCH);
    SET_TRUTH("inferred", flags & DLC_PARAM_INFERRED);
    SET_IF("fixed", param->kind == DLC_KIND_NUMBER && (flags & DLC_PARAM_FIXED),
           constant_of(signature, param));
    SET_IF("dtype", param->dtype.bits, py_describe_text(dlc_element_name(param->dtype).text));
    SET_TRUTH("whole", flags & DLC_PARAM_WHOLE);
    SET_TRUTH("character", flags & DLC_PARAM_CHARACTER);
    SET_IF("record", param->record_type, py_describe_text(param->record_type->name));
    SET("alignment", PyLong_FromLong(param->alignment));
    SET_IF("strides", param->stride_count, texts_of(param->strides, param->stride_count));
    SET("shape_trees", trees_of(signature, param->axes, param->rank, is_memory ? 0 : ~0U));
    SET("stride_trees",
        trees_of(signature, param->strides, param->stride_count, param->array.sized_strides));
    SET("all_stride_trees", trees_of(signature, param->strides, param->stride_count, ~0U));
    SET("multiple", PyLong_FromLong(param->multiple ? param->multiple : 1));
    SET_TRUTH("inplace", flags & DLC_PARAM_INPLACE);
    dlc_value choice = dlc_number_value(param->dtype, (dlc_payload){param->number.least});
    SET_IF("choice", param->choice, py_from_value(NULL, &choice, (py_target){NULL, NULL}));
    SET_TRUTH("column_major", param->array.flags & DLC_PARAM_COLUMNS);
    SET_IF("derived", flags & DLC_PARAM_DERIVED, derived_of(signature, param));
    return dict;
}

static PyObject *describe_params(const dlc_signature *signature) {
    PyObject *params = PyTuple_New(signature->param_count);
    for (int i = 0; params && i < signature->param_count; i++)
        py_tuple_put(&params, i, describe_param(signature, &signature->params[i]));
    return params;
}

static PyObject *describe_conditions(const dlc_signature *signature) {
    PyObject *conditions = PyTuple_New(signature->condition_count);
    for (int i = 0; conditions && i < signature->condition_count; i++) {
        const dlc_condition *condition = &signature->conditions[i];
        PyObject *tree = tree_of(signature, condition->expression);
        py_tuple_put(&conditions, i,
                     tree ? Py_BuildValue("NN", py_describe_text(condition->text), tree) : NULL);
    }
    return conditions;
}

static PyObject *describe_signature(const dlc_signature *signature) {
    PyObject *dict = PyDict_New();
    SET("symbol", py_describe_text(signature->symbol));
    SET("address", PyLong_FromVoidPtr(signature->address));
    SET("outline", py_describe_text(signature->outline));
    SET("passed_count", PyLong_FromLong(signature->passed_count));
    SET("prototype", py_describe_text(signature->prototype));
    SET("doc", py_describe_text(signature->doc));
    SET("file", py_describe_text(signature->file));
    SET("line", PyLong_FromLong(signature->line));
    SET_TRUTH("variadic", signature->is_variadic);
    SET_TRUTH("destructor", signature->is_destructor);
    SET_TRUTH("guardable", dlc_debug_can_guard(signature));
    SET_TRUTH("autocast", signature->is_autocast);
    SET_TRUTH("parallel", signature->rows != NULL);
    SET_TRUTH("cuda", signature->is_cuda);
    SET_TRUTH("launch", signature->launch != NULL);
    SET_TRUTH("chosen_by_size", signature->is_chosen_by_size);
    SET("backward_of", py_describe_text(signature->backward_of));
    SET_IF("returns", signature->returns.kind != DLC_KIND_VOID && !signature->drops_result,
           describe_param(signature, &signature->returns));
    const dlc_check *check = signature->conventions ? signature->conventions->check : NULL;
    SET_IF("check", check, py_describe_text(check->text));
    SET("conditions", describe_conditions(signature));
    SET("parameters", describe_params(signature));
    return dict;
}

PyObject *py_export_describe(const dlc_export *export) {
    PyObject *overloads = PyTuple_New(export->overload_count);
    for (int i = 0; overloads && i < export->overload_count; i++)
        py_tuple_put(&overloads, i, describe_signature(&export->overloads[i]));
    return overloads;
}
