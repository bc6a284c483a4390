/* Loading: files, newer ABIs and damaged tables. */
#include "harness.h"
#include "runtime/call/loader.h"

static dlc_status nothing(dlc_ctx *ctx, const dlc_payload *args, dlc_value *result) {
    (void)ctx, (void)args, (void)result;
    return DLC_OK;
}

static dlc_thunk *thunks[1025];

static dlc_status load_table(dlc_ctx *ctx, dlc_library_table table) {
    dlc_library *library;
    dlc_status status = dlc_library_from_table(ctx, &table, &library);
    CHECK((status == DLC_OK) == (library != NULL));
    library_free(library);
    return status;
}

static dlc_status load(dlc_ctx *ctx, const char *text) {
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, "function ")); at++) thunks[count++] = nothing;
    current_input = text;
    return load_table(ctx, table_of(text, thunks, count));
}

static void a_file_is_opened_once_and_lists_its_functions(dlc_ctx *ctx) {
    dlc_library *library, *again;
    dlc_function *function;
    allocations_may_remain();
    OK(dlc_library_open(ctx, SAMPLE_LIBRARY, &library));
    OK(dlc_library_open(ctx, SAMPLE_LIBRARY, &again));
    CHECK(library == again && strcmp(dlc_library_name(library, 0), "scale") == 0);
    CHECK(!dlc_library_name(library, -1) && !dlc_library_name(library, 1000));
    CHECK(strcmp(library->signatures[0].doc, "It's 100% plain C.") == 0);
    REFUSED(dlc_library_find(ctx, library, "absent", &function), "KeyError", "absent");
    CHECK(!function);
}

static void what_is_no_kernel_library_is_refused(dlc_ctx *ctx) {
    dlc_library *library;
    REFUSED(dlc_library_open(ctx, "./absent.so", &library), "LoadError", "absent.so");
    REFUSED(dlc_library_open(ctx, "./", &library), "LoadError", "not a shared library");
    REFUSED(dlc_library_open(ctx, "", &library), "LoadError", "empty");
    REFUSED(dlc_library_open(ctx, "libm.so.6", &library), "LoadError", "not built by dlcall");
    CHECK(!library);
}

static void a_newer_abi_is_refused_before_anything_else_is_read(dlc_ctx *ctx) {
    dlc_library_table table = {.abi_version = DLC_ABI_VERSION + 1, .signatures = (char *)1};
    REFUSED(load_table(ctx, table), "LoadError", "upgrade dlcall");
}

static void a_launch_has_no_conventions(dlc_ctx *ctx) {
#define LAUNCH "launch grid=1 block=1\n"
    OK(load(ctx, "function f\nparam number n type=int32\n" LAUNCH));
    REFUSED(load(ctx, "function f\nparam number n type=int32 reference\n" LAUNCH), "LoadError",
            "cannot be launched");
    REFUSED(load(ctx, "function f\nparam number n type=int32\ncheck test=n code=n\n" LAUNCH),
            "LoadError", "cannot be launched");
}

static void a_damaged_callback_is_refused(dlc_ctx *ctx) {
#define PARAM "function f\nparam number n type=int32\nparam callback g "
#define FIELD                                                                                      \
    "struct s size=16 align=8\nfield n number offset=8 type=int32\nfield g function offset=0 "
#define CALLS(size)                                                                                \
    "type=t calls='param array x type=int8 dim=" size "%0Aparam given " size " type=int32%0A'\n"
    OK(load(ctx, PARAM CALLS("n")));
    REFUSED(load(ctx, PARAM CALLS("m")), "LoadError", "needs the integer 'm'");
    REFUSED(load(ctx, PARAM "type=t\n"), "LoadError", "lacks a field");
    REFUSED(load(ctx, PARAM "type=t calls='param address x'\n"), "LoadError", "cut short");
    REFUSED(load(ctx, PARAM "type=t calls='param value x%0A'\n"), "LoadError", "cannot take 'x'");
    REFUSED(load(ctx, "function f\nreturns callback\n"), "LoadError", "lacks a field");
    OK(load_table(ctx, table_of(FIELD CALLS("n"), thunks, 0)));
    REFUSED(load(ctx, FIELD CALLS("g")), "LoadError", "needs the integer 'g'");
    REFUSED(load(ctx, FIELD "\n"), "LoadError", "lacks a field");
}

static void an_unpacked_struct_must_have_parameters_of_its_own(dlc_ctx *ctx) {
#define TWO "function f\nparam number a type=int8\nparam number b type=int8\n"
    OK(load(ctx, TWO "unpack first=0 count=1\nunpack first=1 count=1\n"));
    REFUSED(load(ctx, TWO "unpack first=1 count=2\n"), "LoadError", "that it lacks");
    REFUSED(load(ctx, TWO "unpack first=0 count=0\n"), "LoadError", "that it lacks");
    REFUSED(load(ctx, TWO "unpack first=1 count=1\nunpack count=1\n"), "LoadError",
            "that it lacks");
    REFUSED(load(ctx, TWO "unpack count=1 offset=0\n"), "LoadError", "do not go together");
    static const char outside[] = "struct s size=1 align=1\nfield a number offset=0 type=int8\n"
                                  "function abs\nparam number a type=int32\n"
                                  "unpack count=1 type=s offset=0\n";
    dlc_library *library;
    allocations_may_remain();
    REFUSED(dlc_library_declare(ctx, "libc.so.6", outside, sizeof outside - 1, &library),
            "LoadError", "'a' lies outside its struct");
}

static void a_damaged_header_is_refused(dlc_ctx *ctx) {
    dlc_thunk *const two[] = {nothing, NULL};
    const dlc_library_table sound = table_of("function f symbol=f\n", two, 1);
    dlc_library_table tables[] = {sound, sound, sound, sound, sound, sound, sound, sound, sound};
    tables[0].abi_version = 0;
    tables[1].size = 8;
    tables[2].signatures = NULL;
    tables[3].signatures_size = UINT32_MAX;
    tables[4].signatures_size--;
    tables[5].signatures_crc32 ^= 1;
    tables[6].thunks = NULL;
    tables[7].thunks = two + 1;
    tables[8].thunk_count = UINT64_MAX;
    OK(load_table(ctx, sound));
    OK(load_table(ctx, table_of("", NULL, 0)));
    for (size_t i = 0; i < DLC_LENGTH(tables); i++) {
        REFUSED(load_table(ctx, tables[i]), "LoadError", "damaged");
    }
}

#define FUNCTION "function f symbol=f\n"
#define SIZE FUNCTION "param number n type=int32"

static void text_that_breaks_the_format_is_refused(dlc_ctx *ctx) {
    static const char *const texts[] = {
        "function f symbol=f",
        "\n",
        "param ctx c\n",
        "function \n",
        "function f symbol=f colour=red\n",
        "function f symbol=f doc='open\n",
        "function f symbol=f doc=%4\n",
        "function f symbol=f doc=%00\n",
        "function f symbol=f line=x\n",
        "function f symbol=f variadic\n",
        "function f symbol=f destructor\n",
        "function f symbol=f destructor\nparam handle h type=t const\n",
        FUNCTION "returns array type=float32\n",
        FUNCTION "returns status\nreturns status\n",
        FUNCTION "param status s\n",
        FUNCTION "param stream s\n",
        FUNCTION "param number n\n",
        FUNCTION "param number n type=float16\n",
        FUNCTION "param handle h\n",
        FUNCTION "param ctx c\nparam value c\n",
        FUNCTION "param array x type=int4\n",
        FUNCTION "param array x type=int8 out\n",
        FUNCTION "param array x type=int8 flat dim=1\n",
        FUNCTION "param array x type=int8 dim=* write out\n",
        FUNCTION "param array x type=int8 align=24\n",
        FUNCTION "param array x type=int8 align=8192\n",
        FUNCTION "param array x type=int8 dim=n\n",
        FUNCTION "param array x type=int8 dim=9223372036854775808\n",
        SIZE " default=2147483648\n",
        SIZE " default=1 fixed=1\n",
        SIZE " inferred\n",
        SIZE " derived=n\n",
        SIZE " inferred\nparam array y type=int8 dim=n write out\n",
        SIZE " inferred batch\nparam array x type=int8 dim=1 dim=n\n",
        SIZE " inferred batch\nparam array x type=uint8 dim=n bytes\n",
        SIZE "\nparam array x type=int8 dim=(n\n",
        SIZE "\nparam array x type=int8 dim=n+\n",
        SIZE "\nparam array x type=int8 dim=float32(n)\n",
        SIZE "\n" FUNCTION,
    };
    for (size_t i = 0; i < DLC_LENGTH(texts); i++) {
        REFUSED(load(ctx, texts[i]), "LoadError", "damaged");
    }
}

/* Loads `head`, `count` copies of `part` with their numbers filled in, and `tail`. */
static dlc_status load_repeated(dlc_ctx *ctx, const char *head, const char *part, int count,
                                const char *tail) {
    static char text[1 << 20];
    char *end = stpcpy(text, head);
    for (int i = 0; i < count; i++) end += sprintf(end, part, i);
    strcpy(end, tail);
    return load(ctx, text);
}

static void the_documented_limits_are_exact(dlc_ctx *ctx) {
    static const struct {
        const char *head, *part, *tail;
        int most;
    } limits[] = {
        {FUNCTION, "param value v%d\n", "", 127},
        {FUNCTION "param array x type=int8", " dim=%d", "\n", 16},
        {"", "function f symbol=f%d\n", "", 1024},
        {FUNCTION "param array x type=int8 dim=", "-", "1\n", 63},
        {"function ", "f", " symbol=f\n", 255},
    };
    for (size_t i = 0; i < DLC_LENGTH(limits); i++) {
        OK(load_repeated(ctx, limits[i].head, limits[i].part, limits[i].most, limits[i].tail));
        REFUSED(
            load_repeated(ctx, limits[i].head, limits[i].part, limits[i].most + 1, limits[i].tail),
            "LoadError", "damaged");
    }
    static const char *const endless[] = {"(", "-", "int8(", "1?1:", "1?", "1+"};
    for (size_t i = 0; i < DLC_LENGTH(endless); i++) {
        REFUSED(
            load_repeated(ctx, FUNCTION "param array x type=int8 dim=", endless[i], 100000, "\n"),
            "LoadError", "too long");
    }
}

int main(void) {
    RUN(a_file_is_opened_once_and_lists_its_functions);
    RUN(what_is_no_kernel_library_is_refused);
    RUN(a_newer_abi_is_refused_before_anything_else_is_read);
    RUN(a_launch_has_no_conventions);
    RUN(a_damaged_callback_is_refused);
    RUN(an_unpacked_struct_must_have_parameters_of_its_own);
    RUN(a_damaged_header_is_refused);
    RUN(text_that_breaks_the_format_is_refused);
    RUN(the_documented_limits_are_exact);
}
