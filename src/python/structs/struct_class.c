#include "structs/struct_class.h"

#include "runtime/value/struct_handle.h"
#include "structs/field_array.h"
#include "structs/keeps.h"
#include "structs/number_field.h"
#include "structs/records.h"
#include "structs/struct_state.h"
#include "support/exception.h"
#include "values/handle_type.h"

static dlc_handle_type *type_of(void *class) { return ((py_struct_class *)class)->type; }

static const char *name_of(const dlc_handle_type *type) {
    const dlc_alias *alias = __atomic_load_n(&type->aliases, __ATOMIC_ACQUIRE);
    return alias ? alias->name : type->name;
}

static PyObject *refuse_opaque(PyObject *kind, const dlc_handle_type *type) {
    return PyErr_Format(kind, "%s is opaque, so only the library can make one or see into it: %s",
                        name_of(type),
                        type->why_opaque ? type->why_opaque : "its members are not declared");
}

/* ---- Fields --------------------------------------------------------------------------------- */

static py_part part_of(PyObject *self, const dlc_field *field) {
    dlc_handle *handle = ((py_handle *)self)->handle;
    return (py_part){handle, field, (char *)handle->pointer + field->offset, 0};
}

static PyObject *get_field(PyObject *self, void *field) {
    const py_part part = part_of(self, field);
    return py_part_get(self, &part);
}

/* While this holds the GIL, no call from Python can free the struct. */
#define DEFINE_GETTER(bits)                                                                        \
    static PyObject *get_##bits(PyObject *self, void *closure) {                                   \
        const dlc_field *field = closure;                                                          \
        const dlc_handle *handle = ((py_handle *)self)->handle;                                    \
        bool may_be_freed = PY_FREE_THREADED && handle->memory != DLC_MEMORY_OWN;                  \
        if (DLC_UNLIKELY(may_be_freed || !dlc_handle_is_live(handle)))                             \
            return get_field(self, closure);                                                       \
        return py_plain_number_load(field->dtype, bits, (char *)handle->pointer + field->offset);  \
    }

DEFINE_GETTER(8)
DEFINE_GETTER(16)
DEFINE_GETTER(32)
DEFINE_GETTER(64)

static getter getter_of(const dlc_field *field) {
    static const getter by_size[] = {[1] = get_8, [2] = get_16, [4] = get_32, [8] = get_64};
    return py_is_plain_number(field) && !field->rank ? by_size[field->size] : get_field;
}

static int set_field(PyObject *self, PyObject *value, void *field) {
    const py_part part = part_of(self, field);
    return py_part_store(&part, value);
}

/* ---- Instances ------------------------------------------------------------------------------ */

static PyObject *allocate(dlc_handle_type *type, dlc_node *kept) {
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value value;
    return dlc_handle_allocate(ctx, type, kept, &value) ? py_raise(ctx) : py_handle_take(&value);
}

static int initialise(PyObject *self, PyObject *name, PyObject *value) {
    /* The class never changes, so what the look-up lends stays. */
    PyObject *found = _PyType_Lookup(Py_TYPE(self), name);
    const PyGetSetDef *getset = found && Py_IS_TYPE(found, &PyGetSetDescr_Type)
                                    ? ((PyGetSetDescrObject *)found)->d_getset
                                    : NULL;
    if (getset && getset->set == set_field) return set_field(self, value, getset->closure);
    PyErr_Format(PyExc_TypeError, "%s has no field %R", name_of(type_of(Py_TYPE(self))), name);
    return -1;
}

static PyObject *construct(PyObject *class, PyObject *const *args, size_t flags, PyObject *names) {
    dlc_handle_type *type = type_of(class);
    if (!type->record) return refuse_opaque(PyExc_TypeError, type);
    if (PyVectorcall_NARGS(flags))
        return PyErr_Format(PyExc_TypeError, "%s() takes its fields by name", name_of(type));
    PyObject *self = allocate(type, NULL);
    for (Py_ssize_t i = 0; self && names && i < PyTuple_GET_SIZE(names); i++) {
        if (initialise(self, PyTuple_GET_ITEM(names, i), args[i]) < 0) Py_CLEAR(self);
    }
    return self;
}

static int copy_into(dlc_handle *copy, dlc_handle *source) {
    const dlc_record *record = source->type->record;
    py_staged staged = {PyMem_Malloc(record->size), NULL};
    int status = staged.bytes ? py_staged_copy(&staged, 0, source) : (PyErr_NoMemory(), -1);
    if (!status) status = py_staged_commit(&staged, copy, copy->pointer, record->size);
    Py_XDECREF(staged.keeps);
    PyMem_Free(staged.bytes);
    return status;
}

/* The copy's pointers lead where the original's do, so it keeps what that keeps. */
static PyObject *copy(PyObject *self, PyObject *unused) {
    (void)unused;
    dlc_handle *source = ((py_handle *)self)->handle;
    if (py_handle_enter(source) < 0) return NULL;
    dlc_node *kept = NULL;
    bool needs_source = source->memory != DLC_MEMORY_OWN || dlc_handle_is_keeper(source);
    bool has_kept = !source->type->record->has_pointers ||
                    (needs_source ? dlc_handle_add_to : dlc_handle_pass_on)(source, &kept, &kept);
    PyObject *made = has_kept ? allocate(source->type, kept) : PyErr_NoMemory();
    if (made && copy_into(((py_handle *)made)->handle, source) < 0) Py_CLEAR(made);
    dlc_handle_leave(source);
    dlc_node_let_go(kept);
    return made;
}

static PyObject *repr(PyObject *self) {
    enum { MOST_TEXT = 1000 };
    const dlc_handle *handle = ((py_handle *)self)->handle;
    const dlc_record *record = handle->type->record;
    if (handle->memory == DLC_MEMORY_FOREIGN || !dlc_handle_is_live(handle))
        return py_handle_type.tp_repr(self);
    PyObject *text = PyUnicode_FromFormat("%s(", name_of(handle->type));
    const char *comma = "";
    for (size_t i = 0; text && i < record->field_count; i++) {
        const py_part part = part_of(self, &record->fields[i]);
        if (part.field->kind == DLC_FIELD_PADDING) continue;
        if (PyUnicode_GET_LENGTH(text) > MOST_TEXT) {
            Py_SETREF(text, PyUnicode_FromFormat("%U, ...", text));
            break;
        }
        PyObject *shown = py_part_show(self, &part);
        Py_SETREF(text,
                  shown ? PyUnicode_FromFormat("%U%s%s=%U", text, comma, part.field->name, shown)
                        : NULL);
        Py_XDECREF(shown);
        comma = ", ";
    }
    if (text) Py_SETREF(text, PyUnicode_FromFormat("%U)", text));
    return text;
}

/* Its bytes. The struct cannot be freed meanwhile. */
static PyObject *to_bytes(PyObject *self, PyObject *unused) {
    (void)unused;
    dlc_handle *handle = ((py_handle *)self)->handle;
    if (py_handle_enter(handle) < 0) return NULL;
    PyObject *bytes = PyBytes_FromStringAndSize(handle->pointer, handle->type->record->size);
    dlc_handle_leave(handle);
    return bytes;
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    dlc_handle *handle = ((py_handle *)self)->handle;
    view->obj = NULL;
    /* NumPy would take a list of handles for rows of bytes, and not for objects. */
    if (handle->memory == DLC_MEMORY_FOREIGN) {
        PyErr_Format(PyExc_TypeError,
                     "a returned %s handle is no buffer; use bytes(h), or type(h).borrow(h)",
                     name_of(handle->type));
        return -1;
    }
    if (py_handle_enter(handle) < 0) return -1;
    int status = PyBuffer_FillInfo(view, self, handle->pointer, handle->type->record->size,
                                   dlc_handle_is_const(handle), flags);
    if (status < 0) dlc_handle_leave(handle);
    return status;
}

static void release_buffer(PyObject *self, Py_buffer *view) {
    (void)view;
    dlc_handle_leave(((py_handle *)self)->handle);
}

/* ---- What the classes themselves have ------------------------------------------------------- */

static PyObject *view_at(dlc_handle_type *type, void *pointer, dlc_view_of of) {
    const dlc_handle *holder = of.parent ? dlc_handle_holder(of.parent) : NULL;
    if (type->record && holder && holder->memory == DLC_MEMORY_OWN) {
        size_t room =
            holder->type->record->size - (size_t)((char *)pointer - (char *)holder->pointer);
        if (type->record->size > room) {
            return PyErr_Format(PyExc_ValueError, "a %s takes %u bytes, but this %s has %zu",
                                name_of(type), type->record->size, name_of(of.parent->type), room);
        }
    }
    dlc_context context;
    dlc_ctx *ctx = dlc_context_start(&context, dlc_runtime());
    dlc_value view;
    return dlc_handle_view(ctx, type, pointer, of, &view) ? py_raise(ctx) : py_handle_take(&view);
}

static PyObject *borrow(PyObject *class, PyObject *object) {
    dlc_handle_type *type = type_of(class);
    if (PyLong_Check(object) && !PyBool_Check(object)) {
        size_t address = PyLong_AsSize_t(object);
        if (PyErr_Occurred()) return NULL;
        return address ? view_at(type, (void *)address, (dlc_view_of){NULL, false, false})
                       : PyErr_Format(PyExc_ValueError, "no %s is at address 0", name_of(type));
    }
    if (!py_is_handle(object)) {
        return PyErr_Format(PyExc_TypeError, "%s.borrow() takes a handle or an address, not %s",
                            name_of(type), Py_TYPE(object)->tp_name);
    }
    dlc_handle *handle = ((py_handle *)object)->handle;
    if (py_handle_enter(handle) < 0) return NULL;
    /* Its fields may hold callbacks, which the other library's calls must then expect. */
    if (dlc_library_may_call_back(handle->type->library) && type->library != handle->type->library)
        dlc_library_keeps_function(type->library);
    PyObject *view =
        view_at(type, handle->pointer, (dlc_view_of){handle, true, dlc_handle_is_const(handle)});
    dlc_handle_leave(handle);
    return view;
}

/* These two are properties of the metatype, so that fields of the same names do not hide them. */
static PyObject *get_borrow(PyObject *class, void *unused) {
    (void)unused;
    static PyMethodDef method = {"borrow", borrow, METH_O,
                                 "borrow($type, handle, /)\n--\n\n"
                                 "The same pointer as this type. The result never frees it."};
    return PyCFunction_New(&method, class);
}

static PyObject *get_dtype(PyObject *class, void *unused) {
    (void)unused;
    dlc_handle_type *type = type_of(class);
    return type->record ? Py_XNewRef(py_record_dtype(type))
                        : refuse_opaque(PyExc_AttributeError, type);
}

static PyObject *class_repr(PyObject *class) {
    const dlc_handle_type *type = type_of(class);
    if (!type->record) return PyUnicode_FromFormat("<opaque C struct %s>", name_of(type));
    return PyUnicode_FromFormat("<C struct %s of %u bytes>", name_of(type), type->record->size);
}

static PyObject *call_class(PyObject *class, PyObject *args, PyObject *keywords) {
    return PyVectorcall_Call(class, args, keywords);
}

static PyObject *refuse_subclass(PyTypeObject *metatype, PyObject *args, PyObject *keywords) {
    (void)metatype, (void)args, (void)keywords;
    return PyErr_Format(PyExc_TypeError, "the class of a C struct cannot be derived from");
}

/* ---- Making classes ------------------------------------------------------------------------- */

static void add_fields(PyTypeObject *class, const dlc_record *record, PyGetSetDef *getset) {
    static PyMethodDef methods[] = {{"__copy__", copy, METH_NOARGS, NULL},
                                    {"__bytes__", to_bytes, METH_NOARGS, NULL},
                                    {"__reduce__", py_struct_reduce, METH_NOARGS, NULL},
                                    {"__setstate__", py_struct_set_state, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};
    static PyBufferProcs buffer = {get_buffer, release_buffer};
    class->tp_getset = getset;
    class->tp_methods = methods;
    class->tp_as_buffer = &buffer;
    class->tp_repr = repr;
    for (dlc_field *field = record->fields; field < record->fields + record->field_count; field++) {
        if (field->kind != DLC_FIELD_PADDING)
            *getset++ = (PyGetSetDef){field->name, getter_of(field), set_field, NULL, field};
    }
}

static py_struct_class *make_class(dlc_handle_type *type) {
    static const char module[] = "dlcall.";
    /* With the name before it, `inspect` finds the signature. */
    static const char doc[] = "(**fields)\n--\n\nA C struct. Fields that are not given are zero.";
    size_t count = type->record ? type->record->field_count + 1 : 0;
    size_t name_size = sizeof module + strlen(name_of(type));
    size_t text_size = 2 * name_size + sizeof doc;
    py_struct_class *class = calloc(1, sizeof *class + count * sizeof(PyGetSetDef) + text_size);
    if (!class) return (py_struct_class *)PyErr_NoMemory();
    PyGetSetDef *getset = (PyGetSetDef *)(class + 1);
    char *name = (char *)(getset + count);
    (void)snprintf(name, name_size, "%s%s", module, name_of(type));
    (void)snprintf(name + name_size, text_size - name_size, "%s%s", strrchr(name, '.') + 1, doc);
    *class = (py_struct_class){
        .base = {.ob_base = {PyObject_HEAD_INIT(&py_struct_metatype) 0},
                 .tp_name = name,
                 .tp_doc = type->record ? name + name_size : "An opaque C struct.",
                 .tp_basicsize = sizeof(py_handle),
                 .tp_flags = Py_TPFLAGS_DEFAULT,
                 .tp_base = &py_handle_type,
                 .tp_vectorcall = construct},
        .type = type};
    if (type->record) add_fields(&class->base, type->record, getset);
    /* From here on Python may refer to it, so it is never freed. */
    if (PyType_Ready(&class->base) < 0) return NULL;
    void *known = NULL;
    bool is_first = __atomic_compare_exchange_n(&type->peer, &known, class, false, __ATOMIC_ACQ_REL,
                                                __ATOMIC_ACQUIRE);
    return is_first ? class : known;
}

int py_struct_classes_init(void) {
    static PyGetSetDef properties[] = {
        {"dtype", get_dtype, NULL, "The NumPy dtype of an array of these structs.", NULL},
        {"borrow", get_borrow, NULL, NULL, NULL},
        {"__c_struct__", py_struct_describe, NULL, NULL, NULL},
        {NULL, NULL, NULL, NULL, NULL}};
    py_struct_code.make_class = make_class;
    py_struct_metatype.tp_base = &PyType_Type;
    py_struct_metatype.tp_getset = properties;
    py_struct_metatype.tp_repr = class_repr;
    py_struct_metatype.tp_new = refuse_subclass;
    py_struct_metatype.tp_call = call_class;
    py_struct_metatype.tp_vectorcall_offset = offsetof(PyTypeObject, tp_vectorcall);
    py_struct_metatype.tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    bool failed = PyType_Ready(&py_struct_metatype) < 0 || PyType_Ready(&py_field_array_type) < 0;
    return failed ? -1 : py_keeps_init();
}

/* ---- The types of a library ----------------------------------------------------------------- */

static int add_name(PyObject *names, const char *prefix, const char *name, PyObject *type_name) {
    PyObject *key = PyUnicode_FromFormat("%s%s", prefix, name);
    int status = key && PyDict_SetDefault(names, key, type_name) ? 0 : -1;
    Py_XDECREF(key);
    return status;
}

/* A typedef name comes before another struct's tag. */
PyObject *py_struct_names(const dlc_library *library) {
    PyObject *names = PyDict_New();
    for (int are_tags = 0; are_tags <= 1; are_tags++) {
        const dlc_handle_type *type = __atomic_load_n(&library->handle_types, __ATOMIC_ACQUIRE);
        for (; names && type; type = type->next) {
            PyObject *own = PyUnicode_FromString(type->name);
            int status = own ? 0 : -1;
            for (const dlc_alias *each = type->aliases; !status && each; each = each->next)
                status = add_name(names, "", each->name, own);
            if (!status && are_tags) status = add_name(names, "", type->name, own);
            if (!status && are_tags && PyUnicode_Compare(PyDict_GetItem(names, own), own) != 0)
                status = add_name(names, "struct_", type->name, own);
            Py_XDECREF(own);
            if (status) Py_CLEAR(names);
        }
    }
    return names;
}

PyObject *py_struct_class_named(const dlc_library *library, const char *name) {
    dlc_handle_type *type = dlc_library_handle_type(library, name);
    if (!type) return PyErr_Format(PyExc_KeyError, "the library has no struct %s", name);
    return Py_XNewRef((PyObject *)py_struct_class_of(type));
}
