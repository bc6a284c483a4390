/* What torch_direct.h needs out of line. */
#include "tensors/torch_direct.h"

#include <dlfcn.h>

#include "runtime/os/shared_object.h"
#include "tensors/torch_api.h"

struct py_torch_direct py_torch_direct;
_Thread_local const uint64_t *py_torch_thread_keys;

static const char thread_keys_symbol[] = "_ZN3c104impl26raw_local_dispatch_key_setE";

const uint64_t *py_torch_direct_find_thread_keys(void) {
    /* For a thread-local variable, dlsym gives the calling thread's. */
    py_torch_thread_keys = dlsym(py_torch_direct.library, thread_keys_symbol);
    return py_torch_thread_keys;
}

bool py_torch_direct_read(PyObject *object, py_torch_fields *fields) {
    return DLC_LIKELY(py_torch_direct_read_cpu(object, fields)) ||
           py_torch_direct_read_cuda(object, fields);
}

void py_torch_direct_learn_cuda(PyObject *object, const dlc_tensor *public_reading) {
    static bool refuted; /* atomic */
    void *impl = PY_TORCH_FIELD(void *, object, impl);
    py_torch_fields fields;
    if (__atomic_load_n(&refuted, __ATOMIC_RELAXED) || !dlc_tensor_count(public_reading) ||
        !py_torch_direct_read_on_cuda(impl, &fields) || !fields.view.dtype) {
        return;
    }
    const dlc_view *view = &fields.view;
    size_t size = (size_t)view->ndim * sizeof(int64_t);
    bool agree =
        view->data == (char *)public_reading->data + public_reading->byte_offset &&
        view->device.id == public_reading->device.id &&
        view->dtype == dlc_dtype_word(public_reading->dtype) &&
        view->ndim == public_reading->ndim && !memcmp(view->shape, public_reading->shape, size) &&
        !memcmp(view->strides, public_reading->strides, size) &&
        !(view->traits & DLC_TRAIT_CONTIGUOUS) == !dlc_tensor_is_contiguous(public_reading);
    if (agree) {
        bool is_inference = py_torch_direct_is_inference(impl);
        __atomic_store_n(&py_torch_direct.cuda_keys[is_inference],
                         PY_TORCH_FIELD(uint64_t, impl, keys), __ATOMIC_RELAXED);
        return;
    }
    __atomic_store_n(&refuted, true, __ATOMIC_RELAXED);
    __atomic_store_n(&py_torch_direct.cuda_keys[0], 0, __ATOMIC_RELAXED);
    __atomic_store_n(&py_torch_direct.cuda_keys[1], 0, __ATOMIC_RELAXED);
}

static PyObject *allocate(const dlc_tensor *like) {
    enum { TORCH_CPU = 0 };
    int32_t code = py_torch_direct.dtype_codes[dlc_dtype_index(like->dtype)];
    void *tensor = NULL;
    if (!code || py_torch_direct.empty_strided(like->ndim, like->shape, like->strides, code - 1,
                                               TORCH_CPU, -1, &tensor) != 0)
        return NULL;
    PyObject *object = py_torch_direct.wrap(tensor);
    (void)py_torch_direct.delete_tensor(tensor);
    if (DLC_UNLIKELY(!object)) PyErr_Clear();
    return object;
}

PyObject *py_torch_direct_empty(const dlc_tensor *like) {
    /* That interface prints its failures, so what may not be had is left to one that raises them.
     */
    const int64_t most_elements = (int64_t)1 << 20;
    bool suits = py_torch_direct_is_on() && py_torch_direct.allocates &&
                 like->device.type == DLC_DEVICE_CPU && dlc_tensor_count(like) <= most_elements;
    return suits ? allocate(like) : NULL;
}

/* ---- For the calibration -------------------------------------------------------------------- */

static bool find(const char *symbol, void *function) {
    if (dlc_shared_object_import(py_torch_direct.library, symbol, function)) return true;
    PyErr_Format(PyExc_LookupError, "libc10 does not export %s", symbol);
    return false;
}

static bool find_allocator(void *library) {
    /* The first takes the tensor over, which saves counting references; both take its address. */
    return library &&
           dlc_shared_object_import(library, "aoti_torch_empty_strided",
                                    (void *)&py_torch_direct.empty_strided) &&
           dlc_shared_object_import(library, "aoti_torch_delete_tensor_object",
                                    (void *)&py_torch_direct.delete_tensor) &&
           (dlc_shared_object_import(library, "_Z16THPVariable_WrapON2at10TensorBaseE",
                                     (void *)&py_torch_direct.wrap) ||
            dlc_shared_object_import(library, "_Z16THPVariable_WrapRKN2at10TensorBaseE",
                                     (void *)&py_torch_direct.wrap));
}

PyObject *py_torch_direct_try_empty(PyObject *module, PyObject *path) {
    (void)module;
    const char *name = PyBytes_AsString(path);
    PyObject *samples = name ? PyDict_New() : NULL;
    if (!samples || !find_allocator(dlopen(name, RTLD_NOW | RTLD_NOLOAD))) return samples;
    int64_t shape[] = {2, 3};
    int64_t strides[] = {1, 2};
    for (size_t code = 0; samples && code < UINT8_MAX; code++) {
        dlc_tensor like = {.ndim = 2,
                           .dtype = dlc_word_dtype(py_torch_direct.dtypes[code]),
                           .shape = shape,
                           .strides = strides};
        if (!dlc_dtype_index(like.dtype)) continue;
        py_torch_direct.dtype_codes[dlc_dtype_index(like.dtype)] = (uint8_t)(code + 1);
        PyObject *sample = allocate(&like);
        if (PyDict_SetItemString(samples, dlc_dtype_name(like.dtype).text,
                                 sample ? sample : Py_None) < 0)
            Py_CLEAR(samples);
        Py_XDECREF(sample);
    }
    return samples;
}

PyObject *py_torch_direct_set(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *layout = NULL;
    const char *dtypes = NULL;
    Py_ssize_t dtypes_size = 0;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "Oy#y", &layout, &dtypes, &dtypes_size, &path)) return NULL;
    if (py_torch_direct_is_on() || dtypes_size != sizeof py_torch_direct.dtypes) {
        return PyErr_Format(PyExc_ValueError, "the direct reader cannot be set to this");
    }
    memcpy(py_torch_direct.dtypes, dtypes, sizeof py_torch_direct.dtypes);
#define PY_TORCH_LAYOUT_ENTRY(name) {#name, &py_torch_direct.name},
    const struct {
        const char *name;
        uint64_t *field;
    } entries[] = {PY_TORCH_LAYOUT(PY_TORCH_LAYOUT_ENTRY)};
    for (size_t i = 0; i < DLC_LENGTH(entries); i++) {
        PyObject *value = PyMapping_GetItemString(layout, entries[i].name);
        if (value) *entries[i].field = PyLong_AsUnsignedLongLong(value);
        Py_XDECREF(value);
        if (PyErr_Occurred()) return NULL;
    }
    py_torch_direct.library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (!py_torch_direct.library) return PyErr_Format(PyExc_LookupError, "%s is not loaded", path);
    void *keys = NULL;
    if (!find("_ZNK3c1010TensorImpl13requires_gradEv", (void *)&py_torch_direct.requires_grad) ||
        !find("_ZN3c108GradMode10is_enabledEv", (void *)&py_torch_direct.grad_mode) ||
        !find("_ZN3c1013InferenceMode10is_enabledEv", (void *)&py_torch_direct.inference_mode) ||
        !find(thread_keys_symbol, (void *)&keys)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

PyObject *py_torch_direct_sees_autocast(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    if (!py_torch_direct.library) return PyErr_Format(PyExc_ValueError, "the reader is not set");
    return PyBool_FromLong(py_torch_direct_autocasts());
}

PyObject *py_torch_direct_enable(PyObject *module, PyObject *allocates) {
    (void)module;
    py_torch_direct.allocates = allocates == Py_True;
    __atomic_store_n(&py_torch_direct.parameter_type, py_torch.parameter_type, __ATOMIC_RELEASE);
    __atomic_store_n(&py_torch_direct.tensor_type, py_torch.tensor_type, __ATOMIC_RELEASE);
    Py_RETURN_NONE;
}
