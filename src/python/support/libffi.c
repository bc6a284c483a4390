#include "support/libffi.h"

#include <dlfcn.h>

#include "runtime/base/error.h"
#include "runtime/os/shared_object.h"

/* FFI_DEFAULT_ABI of <ffitarget.h>. libffi refuses a number that it does not know. */
#if defined(__x86_64__)
enum { DEFAULT_ABI = 2 };
#else
enum { DEFAULT_ABI = 1 };
#endif

/* ffi_cif has 32 bytes on both targets, and ffi_closure up to 56. */
enum { CIF_ROOM = 128, CLOSURE_ROOM = 64 };

enum { VOID, POINTER, FLOAT, DOUBLE, SIGNED, UNSIGNED = SIGNED + 4, TYPE_COUNT = UNSIGNED + 4 };

typedef struct libffi {
    int (*prep_cif)(void *cif, int abi, unsigned count, void *returns, void **types);
    void *(*closure_alloc)(size_t size, void **code);
    int (*prep_closure_loc)(void *closure, void *cif, py_ffi_handler *handler, void *state,
                            void *code);
    void *types[TYPE_COUNT];
} libffi;

static const libffi *loaded; /* atomic */

typedef struct prototype {
    _Alignas(16) char cif[CIF_ROOM];
    void *types[];
} prototype;

static void *type_of(const libffi *ffi, const dlc_param *param) {
    if (param->kind == DLC_KIND_VOID) return ffi->types[VOID];
    if (param->kind != DLC_KIND_NUMBER || dlc_is_indirect(param)) return ffi->types[POINTER];
    dlc_dtype dtype = param->dtype;
    if (dtype.code == DLC_DTYPE_FLOAT) return ffi->types[dtype.bits == 32 ? FLOAT : DOUBLE];
    int first = dtype.code == DLC_DTYPE_INT ? SIGNED : UNSIGNED;
    return ffi->types[first + __builtin_ctz(dtype.bits / 8U)];
}

static void *prototype_new(const libffi *ffi, const dlc_signature *body) {
    prototype *made = calloc(1, sizeof *made + (size_t)body->passed_count * sizeof(void *));
    if (!made) return NULL;
    for (int i = 0; i < body->passed_count; i++) made->types[i] = type_of(ffi, &body->params[i]);
    if (ffi->prep_cif(made->cif, DEFAULT_ABI, (unsigned)body->passed_count,
                      type_of(ffi, &body->returns), made->types) == 0)
        return made;
    free(made);
    return NULL;
}

static void *function_new(const libffi *ffi, void *cif, py_ffi_handler *handler, void *state) {
    void *code = NULL;
    void *closure = ffi->closure_alloc(CLOSURE_ROOM, &code);
    return closure && ffi->prep_closure_loc(closure, cif, handler, state, code) == 0 ? code : NULL;
}

void *py_ffi_prototype_new(const dlc_signature *body) {
    return prototype_new(__atomic_load_n(&loaded, __ATOMIC_ACQUIRE), body);
}

void *py_ffi_function_new(void *cif, py_ffi_handler *handler, void *state) {
    return function_new(__atomic_load_n(&loaded, __ATOMIC_ACQUIRE), cif, handler, state);
}

/* ---- Finding it ----------------------------------------------------------------------------- */

static bool find_symbols(void *object, libffi *ffi) {
    static const char *const names[TYPE_COUNT] = {"void",  "pointer", "float",  "double",
                                                  "sint8", "sint16",  "sint32", "sint64",
                                                  "uint8", "uint16",  "uint32", "uint64"};
    for (int i = 0; i < TYPE_COUNT; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "ffi_type_%s", names[i]);
        ffi->types[i] = dlsym(object, name);
        if (!ffi->types[i]) return false;
    }
    return dlc_shared_object_import(object, "ffi_prep_cif", (void *)&ffi->prep_cif) &&
           dlc_shared_object_import(object, "ffi_closure_alloc", (void *)&ffi->closure_alloc) &&
           dlc_shared_object_import(object, "ffi_prep_closure_loc", (void *)&ffi->prep_closure_loc);
}

static void weigh(void *cif, void *result, void **args, void *state) {
    (void)cif;
    *(double *)result = *(int16_t *)args[0] + 10 * (double)*(float *)args[1] +
                        100 * (double)(*(void **)args[2] == state);
}

/* All that is assumed above shows in one call. */
static bool works(libffi *ffi) {
    dlc_param params[] = {{.kind = DLC_KIND_NUMBER, .dtype = dlc_dtype_of(DLC_DTYPE_INT, 16)},
                          {.kind = DLC_KIND_NUMBER, .dtype = dlc_dtype_of(DLC_DTYPE_FLOAT, 32)},
                          {.kind = DLC_KIND_ADDRESS}};
    const dlc_signature body = {
        .returns = {.kind = DLC_KIND_NUMBER, .dtype = dlc_dtype_of(DLC_DTYPE_FLOAT, 64)},
        .params = params,
        .passed_count = (int)DLC_LENGTH(params)};
    void *cif = prototype_new(ffi, &body);
    void *code = cif ? function_new(ffi, cif, weigh, ffi) : NULL;
    double (*function)(int16_t, float, void *) = NULL;
    memcpy((void *)&function, (const void *)&code, sizeof code);
    bool is_right = function && function(-3, 2.5F, ffi) == 122;
    free(cif);
    return is_right;
}

/* NULL, without an exception, if there is no _ctypes or it is part of the interpreter. */
static void *open_ctypes(void) {
    PyObject *module = PyImport_ImportModule("_ctypes");
    PyObject *name = module ? PyModule_GetFilenameObject(module) : NULL;
    PyObject *path = name ? PyUnicode_EncodeFSDefault(name) : NULL;
    void *object = path ? dlopen(PyBytes_AS_STRING(path), RTLD_LAZY | RTLD_NOLOAD) : NULL;
    PyErr_Clear();
    Py_XDECREF(path);
    Py_XDECREF(name);
    Py_XDECREF(module);
    return object;
}

dlc_status py_ffi_load(dlc_ctx *ctx) {
    if (DLC_LIKELY(__atomic_load_n(&loaded, __ATOMIC_ACQUIRE))) return DLC_OK;
    /* Some Pythons have libffi linked in, with or without its names. NULL is the interpreter. */
    static const char *const others[] = {NULL, "libffi.so.8", "libffi.so.7", "libffi.so.6"};
    libffi *ffi = malloc(sizeof *ffi);
    if (!ffi) return dlc_no_memory(ctx);
    for (size_t i = 0; i <= DLC_LENGTH(others); i++) {
        void *object = i ? dlopen(others[i - 1], RTLD_LAZY | RTLD_LOCAL) : open_ctypes();
        if (!object || !find_symbols(object, ffi) || !works(ffi)) continue;
        const libffi *known = NULL;
        if (!__atomic_compare_exchange_n(&loaded, &known, ffi, false, __ATOMIC_ACQ_REL,
                                         __ATOMIC_ACQUIRE))
            free(ffi);
        return DLC_OK;
    }
    free(ffi);
    return dlc_refuse(ctx, "RuntimeError",
                      "is a Python callable, which needs libffi, and neither this Python nor the "
                      "system has one that works; install libffi, or pass a native function");
}
