#include "values/describe_links.h"

#include "runtime/signature/backward.h"
#include "runtime/signature/pairing.h"
#include "runtime/signature/rows.h"
#include "runtime/signature/table.h"
#include "support/exception.h"
#include "support/names.h"
#include "values/describe.h"
#include "values/function_wrapper.h"

PyObject *py_gradient_name(PyObject *module, PyObject *name) {
    (void)module;
    const char *text = PyUnicode_AsUTF8(name);
    return text ? py_describe_text(dlc_gradient_name_of(text).text) : NULL;
}

/* ---- Links ---------------------------------------------------------------------------------- */

/* The inputs that a function writes count as further results. */
static int place_among_outcomes(const dlc_signature *forward, const dlc_param *param) {
    if (!dlc_is_input(param)) return param->result;
    int place = forward->result_count + forward->saved_count;
    for (int i = 0; i < param->position; i++) place += dlc_is_written_input(forward->visible[i]);
    return place;
}

static PyObject *describe_match(const dlc_signature *forward, const dlc_match *match) {
    static const char *const roles[] = {
        [DLC_ROLE_INPUT] = "input", [DLC_ROLE_RESULT] = "result", [DLC_ROLE_GRADIENT] = "gradient",
        [DLC_ROLE_SIZE] = "size",   [DLC_ROLE_CHOICE] = "choice", [DLC_ROLE_TARGET] = "target"};
    const dlc_param *theirs = match->theirs;
    bool is_outcome = match->role == DLC_ROLE_RESULT || match->role == DLC_ROLE_GRADIENT;
    int place = is_outcome                     ? place_among_outcomes(forward, theirs)
                : match->role == DLC_ROLE_SIZE ? theirs->slot
                                               : theirs->position;
    return Py_BuildValue("siN", roles[match->role], place, PyBool_FromLong(match->is_nullable));
}

static PyObject *describe_link(const dlc_signature *forward, const dlc_served *served) {
    dlc_link link;
    if (!served->export || dlc_backward_link(NULL, forward, served->backward, &link))
        Py_RETURN_NONE;
    PyObject *matches = PyTuple_New(link.count);
    for (int i = 0; matches && i < link.count; i++)
        py_tuple_put(&matches, i, describe_match(forward, &link.matches[i]));
    if (!matches) return NULL;
    return Py_BuildValue("{sN sn sN sN}", "function",
                         py_function_of((dlc_function *)&served->export->function), "overload",
                         served->backward - served->export->overloads, "matches", matches,
                         "is_exact", PyBool_FromLong(link.is_exact));
}

static int add_links(PyObject *all, dlc_export *export, const dlc_served *served) {
    PyObject *links = PyTuple_New(export->overload_count);
    for (int i = 0; links && i < export->overload_count; i++)
        py_tuple_put(&links, i, describe_link(&export->overloads[i], &served[i]));
    PyObject *function = links ? py_function_of(&export->function) : NULL;
    int status = function ? PyDict_SetItem(all, function, links) : -1;
    Py_XDECREF(function);
    Py_XDECREF(links);
    return status;
}

/* The function's library, or the extension of it whose text has the function. */
static const dlc_library *describer_of(const py_function *function) {
    const dlc_library *home = function->function->library;
    for (const dlc_library *each = home; each; each = each->next_extension) {
        for (size_t i = 0; i < each->export_count; i++) {
            if (function->export == &each->exports[i]) return each;
        }
    }
    return home;
}

PyObject *py_library_links(PyObject *module, PyObject *function) {
    (void)module;
    const dlc_library *library =
        Py_IS_TYPE(function, &py_function_type) ? describer_of((py_function *)function) : NULL;
    if (!library) return PyErr_Format(PyExc_TypeError, "%R is no function of a library", function);
    dlc_pairing pairing;
    if (dlc_library_pair(NULL, library, &pairing)) return PyErr_NoMemory();
    PyObject *all = PyDict_New();
    for (size_t i = 0; all && i < library->export_count; i++) {
        dlc_export *export = &library->exports[i];
        if (add_links(all, export, &pairing.served[export->overloads - library->signatures]) < 0)
            Py_CLEAR(all);
    }
    free(pairing.served);
    return all;
}

/* ---- Flaws ---------------------------------------------------------------------------------- */

static Py_ssize_t index_of(const dlc_library *library, const dlc_signature *signature) {
    return signature ? signature - library->signatures : -1;
}

static PyObject *describe_misfits(dlc_ctx *ctx, const dlc_library *library, const dlc_flaw *flaw) {
    int count = flaw->kind == DLC_FLAW_MISFIT ? flaw->forwards->overload_count : 0;
    PyObject *misfits = PyTuple_New(count);
    for (int i = 0; misfits && i < count; i++) {
        const dlc_signature *forward = &flaw->forwards->overloads[i];
        dlc_link link;
        (void)dlc_backward_link(ctx, forward, flaw->subject, &link);
        py_tuple_put(&misfits, i,
                     Py_BuildValue("nN", index_of(library, forward),
                                   py_describe_text(dlc_error_message(ctx))));
    }
    return misfits;
}

static PyObject *describe_flaw(dlc_ctx *ctx, const dlc_library *library, const dlc_flaw *flaw) {
    static const char *const kinds[DLC_FLAW_COUNT] = {[DLC_FLAW_SAME_DOMAIN] = "same domain",
                                                      [DLC_FLAW_COVERED] = "covered",
                                                      [DLC_FLAW_OWN_BACKWARD] = "own backward",
                                                      [DLC_FLAW_NO_FORWARD] = "no forward",
                                                      [DLC_FLAW_VARIADIC] = "variadic",
                                                      [DLC_FLAW_MISFIT] = "misfit",
                                                      [DLC_FLAW_SERVED] = "served",
                                                      [DLC_FLAW_INTERCEPTED] = "intercepted"};
    if (flaw->kind == DLC_FLAW_NONE) Py_RETURN_NONE;
    return Py_BuildValue("{ss sn sn sn sN}", "kind", kinds[flaw->kind], "subject",
                         index_of(library, flaw->subject), "other", index_of(library, flaw->other),
                         "forward", index_of(library, flaw->forward), "misfits",
                         describe_misfits(ctx, library, flaw));
}

/* In the form of a flaw, with the runtime's reason as its one misfit. */
static PyObject *describe_unsplittable(dlc_ctx *ctx, const dlc_library *library) {
    for (size_t i = 0; i < library->signature_count; i++) {
        const dlc_signature *signature = &library->signatures[i];
        if (!signature->is_parallel || dlc_rows_find(ctx, signature)) continue;
        Py_ssize_t index = index_of(library, signature);
        return Py_BuildValue("{ss sn sn sn s((nN))}", "kind", "unsplittable", "subject", index,
                             "other", index, "forward", index, "misfits", index,
                             py_describe_text(dlc_error_message(ctx)));
    }
    Py_RETURN_NONE;
}

PyObject *py_signatures_flaw(PyObject *module, PyObject *text) {
    (void)module;
    char *data = NULL;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(text, &data, &size) < 0) return NULL;
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_library library = {0};
    dlc_pairing pairing;
    PyObject *flaw = NULL;
    if (dlc_table_read(ctx, &library, data, (size_t)size) ||
        dlc_library_pair(ctx, &library, &pairing)) {
        py_raise(ctx);
    } else {
        flaw = describe_flaw(ctx, &library, &pairing.flaw);
        if (flaw == Py_None) Py_SETREF(flaw, describe_unsplittable(ctx, &library));
        free(pairing.served);
    }
    dlc_context_end(&context);
    dlc_arena_free(&library.arena);
    return flaw;
}
