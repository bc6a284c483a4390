#include "runtime/signature/backward.h"

#include <stdio.h>

#include "runtime/base/error.h"
#include "runtime/base/text.h"
#include "runtime/signature/backward_shapes.h"
#include "runtime/signature/domain.h"
#include "runtime/signature/library.h"

#define misfit(ctx, ...) dlc_refuse(ctx, "LoadError", __VA_ARGS__)

/* ---- Names ---------------------------------------------------------------------------------- */

static dlc_gradient_name prefixed(const char *prefix, const char *name) {
    /* Python's keywords gain an underscore, which a name with a prefix does not need. */
    static const char keywords[] =
        " False_ None_ True_ and_ as_ assert_ async_ await_ break_ class_ continue_ def_ del_ elif_"
        " else_ except_ finally_ for_ from_ global_ if_ import_ in_ is_ lambda_ nonlocal_ not_ or_"
        " pass_ raise_ return_ try_ while_ with_ yield_ ";
    dlc_gradient_name made;
    (void)snprintf(made.text, sizeof made.text, " %s ", name);
    bool was_keyword = !strchr(name, ' ') && strstr(keywords, made.text);
    (void)snprintf(made.text, sizeof made.text, "%s%.*s", prefix, (int)strlen(name) - was_keyword,
                   name);
    return made;
}

dlc_gradient_name dlc_gradient_name_of(const char *name) { return prefixed("grad_", name); }

static bool is_output_array(const dlc_param *param) {
    return dlc_takes_tensor(param) && (param->flags & DLC_PARAM_OUT) && param->position >= 0;
}

static bool is_input_tensor(const dlc_param *param) {
    return dlc_takes_tensor(param) && dlc_is_input(param);
}

static bool is_changed(const dlc_param *param) {
    return is_output_array(param) || dlc_is_written_input(param);
}

/* The parameter of that sort that has this name behind the prefix, or NULL. */
static const dlc_param *find_prefixed(const dlc_signature *forward, const char *prefix,
                                      const char *name, bool (*is_of_sort)(const dlc_param *)) {
    for (int i = 0; i < forward->param_count; i++) {
        const dlc_param *param = &forward->params[i];
        if (is_of_sort(param) && strcmp(prefixed(prefix, param->name).text, name) == 0)
            return param;
    }
    return NULL;
}

static void list(dlc_text *names, const char *name) {
    dlc_text_add(names, "%s%s", names->size ? ", " : "", name);
}

static dlc_status refuse_unknown_input(dlc_ctx *ctx, const dlc_signature *forward,
                                       const dlc_param *ours) {
    dlc_text names = {0};
    for (int i = 0; i < forward->param_count; i++) {
        if (forward->params[i].flags & DLC_PARAM_SCRATCH) list(&names, forward->params[i].name);
        if (!is_output_array(&forward->params[i])) continue;
        list(&names, dlc_gradient_name_of(forward->params[i].name).text);
        list(&names, forward->params[i].name);
    }
    for (int i = 0; i < forward->param_count; i++) {
        if (dlc_is_inferred_size(&forward->params[i])) list(&names, forward->params[i].name);
    }
    for (int i = 0; i < forward->visible_count; i++) {
        const dlc_param *param = forward->visible[i];
        if (dlc_is_written_input(param)) {
            list(&names, dlc_gradient_name_of(param->name).text);
            list(&names, prefixed("old_", param->name).text);
            list(&names, prefixed("new_", param->name).text);
        } else if (dlc_is_input(param)) {
            list(&names, param->name);
        }
    }
    return misfit(ctx,
                  "'%s' is no input, size or output array of the forward, nor grad_<output>; it "
                  "can take %s",
                  ours->name, names.data);
}

static dlc_status refuse_unknown_result(dlc_ctx *ctx, const dlc_signature *forward,
                                        const dlc_param *ours) {
    dlc_text names = {0};
    for (int i = 0; i < forward->visible_count; i++) {
        if (is_input_tensor(forward->visible[i]))
            list(&names, dlc_gradient_name_of(forward->visible[i]->name).text);
    }
    return misfit(ctx, "'%s' is not grad_<input>; it can give %s", ours->name,
                  names.size ? names.data : "none");
}

/* ---- Types ---------------------------------------------------------------------------------- */

const char *dlc_param_type_name(const dlc_param *param, dlc_name *room) {
    if (param->handle_type) return param->handle_type->name;
    if (param->flags & DLC_PARAM_ANY_BYTE) return "char";
    *room = dlc_element_name(param->dtype);
    return param->dtype.bits ? room->text : NULL;
}

static bool is_floating(const dlc_param *param) { return !dlc_is_integer_type(param->dtype); }

static dlc_status check_differentiable(dlc_ctx *ctx, const dlc_match *match) {
    if (!match->theirs->dtype.bits || is_floating(match->theirs)) return DLC_OK;
    dlc_name room;
    return misfit(ctx, "there is no '%s', since '%s' has type %s", match->ours->name,
                  match->theirs->name, dlc_param_type_name(match->theirs, &room));
}

/* To a backward, a size of the forward is a number like any other. */
static const char *kind_name(const dlc_param *param) {
    return dlc_kinds[dlc_kinds[param->kind].is_numeric ? DLC_KIND_NUMBER : param->kind].name;
}

static bool types_agree(const dlc_param *ours, const dlc_param *theirs) {
    if (dlc_takes_tensor(ours)) return dlc_dtypes_meet(&ours->array, &theirs->array);
    if (dlc_kinds[ours->kind].is_numeric) return is_floating(ours) == is_floating(theirs);
    return ours->handle_type == theirs->handle_type;
}

static dlc_status check_type(dlc_ctx *ctx, const dlc_param *ours, const dlc_param *theirs) {
    dlc_text other = {0};
    dlc_text_add(&other, "the forward's");
    if (strcmp(ours->name, theirs->name) != 0) dlc_text_add(&other, " '%s'", theirs->name);
    if (kind_name(ours) != kind_name(theirs) &&
        !(dlc_takes_tensor(ours) && dlc_takes_tensor(theirs))) {
        return misfit(ctx, "'%s' is of kind %s, but %s is of kind %s", ours->name, kind_name(ours),
                      other.data, kind_name(theirs));
    }
    if (!types_agree(ours, theirs)) {
        dlc_name rooms[2];
        return misfit(ctx, "'%s' has type %s, but %s has %s", ours->name,
                      dlc_param_type_name(ours, &rooms[0]), other.data,
                      dlc_param_type_name(theirs, &rooms[1]));
    }
    if ((theirs->flags & DLC_PARAM_OPTIONAL) && !dlc_takes_none(ours->flags))
        return misfit(ctx, "'%s' must be DLC_OPTIONAL, as %s is", ours->name, other.data);
    return DLC_OK;
}

/* ---- Matching ------------------------------------------------------------------------------- */

static dlc_status check_hides_nothing(dlc_ctx *ctx, const dlc_param *param) {
    if (!dlc_kinds[param->kind].holds_values) return DLC_OK;
    return misfit(ctx, "the forward has a dlc_%s, which could hide a tensor from autograd",
                  kind_name(param));
}

static dlc_status check_forward(dlc_ctx *ctx, const dlc_signature *forward) {
    for (int i = 0; i < forward->param_count; i++)
        DLC_TRY(check_hides_nothing(ctx, &forward->params[i]));
    return check_hides_nothing(ctx, &forward->returns);
}

static dlc_status check_not_fixed(dlc_ctx *ctx, const dlc_signature *forward,
                                  const dlc_param *ours) {
    if (ours->position >= 0 || (ours->flags & (DLC_PARAM_INFERRED | DLC_PARAM_SCRATCH)))
        return DLC_OK;
    const dlc_param *theirs = dlc_signature_param(forward, ours->name);
    if (!theirs || !dlc_is_input(theirs)) return DLC_OK;
    return misfit(ctx, "'%s' is fixed, but the forward's caller gives it", ours->name);
}

static dlc_status find_prefixed_source(dlc_ctx *ctx, const dlc_signature *forward,
                                       dlc_match *match) {
    static const struct {
        const char *prefix;
        bool (*is_of_sort)(const dlc_param *);
        dlc_role role;
    } sources[] = {{"grad_", is_changed, DLC_ROLE_GRADIENT},
                   {"old_", dlc_is_written_input, DLC_ROLE_INPUT},
                   {"new_", dlc_is_written_input, DLC_ROLE_RESULT}};
    const dlc_param *ours = match->ours;
    for (size_t i = 0; i < DLC_LENGTH(sources); i++) {
        match->role = sources[i].role;
        match->theirs =
            find_prefixed(forward, sources[i].prefix, ours->name, sources[i].is_of_sort);
        if (match->theirs) return DLC_OK;
    }
    const dlc_param *read = find_prefixed(forward, "grad_", ours->name, is_input_tensor);
    if (!read || !(ours->flags & DLC_PARAM_WRITE)) return refuse_unknown_input(ctx, forward, ours);
    return misfit(ctx,
                  "'%s' must be DLC_OUT, since the forward only reads '%s'; make it DLC_ZEROED too "
                  "if it is added to",
                  ours->name, read->name);
}

static dlc_status find_source(dlc_ctx *ctx, const dlc_signature *forward, dlc_match *match) {
    const dlc_param *named = match->theirs = dlc_signature_param(forward, match->ours->name);
    if (named && dlc_is_written_input(named)) {
        /* Either guess would give some kernel a wrong gradient in silence. */
        return misfit(ctx,
                      "the forward writes '%s' in place, so that name stands for two values; call "
                      "it %s for the one before the call, which is copied, or %s for the one after",
                      named->name, prefixed("old_", named->name).text,
                      prefixed("new_", named->name).text);
    }
    if (named && dlc_is_input(named)) {
        match->role = DLC_ROLE_INPUT;
    } else if (named && dlc_is_inferred_size(named)) {
        match->role = DLC_ROLE_SIZE;
    } else if (named && (is_output_array(named) || (named->flags & DLC_PARAM_SAVED))) {
        match->role = DLC_ROLE_RESULT;
    } else if (named && (named->flags & DLC_PARAM_STRIDE)) {
        return misfit(ctx,
                      "'%s' is a stride that the forward infers, and the backward may get copies "
                      "with other strides; name it in the DLC_STRIDES of the backward's own array",
                      named->name);
    } else {
        return find_prefixed_source(ctx, forward, match);
    }
    return DLC_OK;
}

static dlc_status refuse_gradient_not_in_place(dlc_ctx *ctx, const dlc_param *ours,
                                               const dlc_param *theirs) {
    return misfit(ctx,
                  "the forward writes '%s' in place, so '%s' must be written in place too, neither "
                  "const nor DLC_OUT: it arrives as the incoming gradient, and leaves as that of "
                  "the old value; or declare '%s' DLC_OUT if it is only written",
                  theirs->name, ours->name, theirs->name);
}

/* A template's dimension that only its gradients have. The forward has that as a constant. */
static bool is_settled_by_shape(const dlc_link *link, const dlc_param *ours) {
    if (!ours->choice || dlc_signature_param(link->forward, ours->name)) return false;
    for (int i = 0; i < link->backward->param_count; i++) {
        const dlc_param *gradient = &link->backward->params[i];
        for (int axis = 0; is_output_array(gradient) && axis < gradient->rank; axis++) {
            if (strcmp(gradient->axes[axis], ours->choice) == 0) return true;
        }
    }
    return false;
}

static dlc_status match_input(dlc_ctx *ctx, dlc_link *link, const dlc_param *ours) {
    dlc_match *match = &link->matches[link->count++];
    *match = (dlc_match){.ours = ours};
    link->input_count++;
    if (is_settled_by_shape(link, ours)) {
        *match = (dlc_match){ours, ours, DLC_ROLE_CHOICE, false};
        return DLC_OK;
    }
    if (ours->flags & DLC_PARAM_UPDATED)
        return misfit(ctx, "'%s' must be const, or its new value would be a result", ours->name);
    DLC_TRY(find_source(ctx, link->forward, match));
    bool is_in_place = match->role == DLC_ROLE_GRADIENT && dlc_is_input(match->theirs);
    if (is_in_place && !(ours->flags & DLC_PARAM_WRITE))
        return refuse_gradient_not_in_place(ctx, ours, match->theirs);
    if (!is_in_place && (ours->flags & DLC_PARAM_WRITE))
        return misfit(ctx, "'%s' must be const, or DLC_OUT if it is a result", ours->name);
    return match->role == DLC_ROLE_GRADIENT ? check_differentiable(ctx, match) : DLC_OK;
}

static dlc_status match_result(dlc_ctx *ctx, dlc_link *link, const dlc_param *ours) {
    if (!dlc_takes_tensor(ours))
        return misfit(ctx, "its results must be DLC_OUT arrays, so it returns void or dlc_status");
    const dlc_param *theirs = find_prefixed(link->forward, "grad_", ours->name, is_input_tensor);
    if (!theirs) return refuse_unknown_result(ctx, link->forward, ours);
    if (dlc_is_written_input(theirs)) return refuse_gradient_not_in_place(ctx, ours, theirs);
    dlc_match *match = &link->matches[link->count++];
    *match = (dlc_match){.ours = ours, .theirs = theirs, .role = DLC_ROLE_TARGET};
    return check_differentiable(ctx, match);
}

static dlc_status match_all(dlc_ctx *ctx, dlc_link *link) {
    const dlc_signature *backward = link->backward;
    for (int i = 0; i < backward->param_count; i++)
        DLC_TRY(check_not_fixed(ctx, link->forward, &backward->params[i]));
    for (int i = 0; i < backward->visible_count; i++) {
        if (dlc_is_input(backward->visible[i]))
            DLC_TRY(match_input(ctx, link, backward->visible[i]));
    }
    if (dlc_returns_result(backward)) DLC_TRY(match_result(ctx, link, &backward->returns));
    for (int i = 0; i < backward->param_count; i++) {
        if ((backward->params[i].flags & (DLC_PARAM_OUT | DLC_PARAM_SCRATCH)) == DLC_PARAM_OUT)
            DLC_TRY(match_result(ctx, link, &backward->params[i]));
    }
    for (int i = 0; i < link->input_count; i++) {
        const dlc_match *match = &link->matches[i];
        if (dlc_is_written_input(match->ours))
            link->matches[link->count++] =
                (dlc_match){match->ours, match->theirs, DLC_ROLE_TARGET, false};
    }
    return DLC_OK;
}

dlc_status dlc_backward_link(dlc_ctx *ctx, const dlc_signature *forward,
                             const dlc_signature *backward, dlc_link *link) {
    link->forward = forward;
    link->backward = backward;
    link->count = link->input_count = 0;
    DLC_TRY(check_forward(ctx, forward));
    if (forward->is_cuda != backward->is_cuda) return misfit(ctx, "only one of them is DLC_CUDA");
    DLC_TRY(match_all(ctx, link));
    bool takes_gradient = false;
    for (int i = 0; i < link->count; i++) {
        const dlc_match *match = &link->matches[i];
        if (match->ours->choice &&
            dlc_constants_differ(backward, match->ours, forward, match->theirs))
            return misfit(ctx, "they are for different values of '%s'", match->ours->name);
        DLC_TRY(check_type(ctx, link->matches[i].ours, link->matches[i].theirs));
        takes_gradient |= link->matches[i].role == DLC_ROLE_GRADIENT;
    }
    DLC_TRY(dlc_link_compare_shapes(ctx, link));
    if (!takes_gradient) {
        return misfit(ctx,
                      "it takes no incoming gradient; name the parameter that gets it "
                      "grad_<output>, after a DLC_OUT array of the forward or one that it writes");
    }
    if (link->count == link->input_count) {
        return misfit(ctx, "it gives no gradient; declare the array that it fills as DLC_OUT, and "
                           "name it grad_<input>");
    }
    return DLC_OK;
}

/* ---- Rivals --------------------------------------------------------------------------------- */

static bool could_intercept(const dlc_signature *earlier, const dlc_link *link) {
    bool every_gradient_tells = true; /* one of them is always there */
    for (int i = 0; i < link->input_count; i++) {
        const dlc_match *match = &link->matches[i];
        bool is_constant = match->ours->choice || earlier->is_chosen_by_size;
        if (is_constant && !(match->ours->flags & DLC_PARAM_OPTIONAL) &&
            dlc_constants_differ(earlier, earlier->visible[i], link->backward, match->ours))
            return false;
        if (!dlc_takes_tensor(match->ours)) continue;
        const dlc_array_rule *rival = &earlier->visible[i]->array;
        bool tells = !dlc_domains_meet(rival, &match->ours->array) ||
                     !dlc_domains_meet(rival, &match->theirs->array);
        bool may_be_absent = match->is_nullable || (match->theirs->flags & DLC_PARAM_OPTIONAL);
        if (tells && !may_be_absent) return false;
        if (match->role == DLC_ROLE_GRADIENT) every_gradient_tells &= tells;
    }
    return !every_gradient_tells;
}

bool dlc_backwards_differ_by_size(const dlc_signature *a, const dlc_signature *b) {
    return a->is_chosen_by_size && a->backward_of && strcmp(a->backward_of, b->backward_of) == 0 &&
           dlc_overloads_have_same_domain(a, b);
}

const dlc_signature *dlc_backward_rival(const dlc_link *link, const dlc_signature *first) {
    for (const dlc_signature *earlier = first; earlier < link->backward; earlier++) {
        if (!dlc_backwards_differ_by_size(earlier, link->backward) &&
            could_intercept(earlier, link))
            return earlier;
    }
    return NULL;
}
