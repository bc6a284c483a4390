#include <dlcall.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- What has been freed, in order ---- */

static char events[4096];

static void note(char event) {
    size_t length = strlen(events);
    if (length + 1 < sizeof events) memcpy(events + length, (char[]){event, 0}, 2);
    if (getenv("OWNERSHIP_PRINTS")) (void)!fputc(event, stdout);
}

DLC_EXPORT const char *take_events(void) {
    static char taken[sizeof events];
    memcpy(taken, events, sizeof taken);
    events[0] = '\0';
    return taken;
}

DLC_EXPORT void release(void *pointer) {
    note('r');
    free(pointer);
}

/* ---- DLC_KEEP and DLC_BORROWED ---- */

typedef struct node {
    char label;
    const char *text;
    double *data;
    int count;
    struct node *inner;
    float cells[4];
} node;

DLC_EXPORT node *node_new(char label) {
    node *made = calloc(1, sizeof *made);
    if (made) made->label = label;
    return made;
}

static dlc_function *farewell;

DLC_EXPORT DLC_DESTRUCTOR void node_free(dlc_ctx *ctx, node *n) {
    if (n->label == 'z') (void)dlc_call(ctx, farewell, NULL, 0, NULL);
    note(n->label);
    free(n->inner);
    free(n);
}

DLC_EXPORT node *node_under(DLC_KEEP node *parent, char label) {
    return label ? node_new(label) : NULL;
}

DLC_EXPORT DLC_CHECK(result == 0) int node_open(DLC_KEEP node *parent, int code,
                                                DLC_OUT node **made) {
    *made = node_new('o');
    return code;
}

DLC_EXPORT void node_link(node *n, DLC_KEEP node *other) {}
DLC_EXPORT void node_label(node *n, char label) { n->label = label; }
DLC_EXPORT void node_name(node *n, DLC_KEEP const char *text) { n->text = text; }
DLC_EXPORT const char *node_text(const node *n) { return n->text; }
DLC_EXPORT void node_hold(node *n, DLC_KEEP const void *memory) {}
DLC_EXPORT void node_hold_value(node *n, DLC_KEEP dlc_value value) {}
DLC_EXPORT void hold_for_good(DLC_KEEP const void *memory) {}

DLC_EXPORT node *node_over(int count, DLC_KEEP double data[count]) {
    node *made = node_new('d');
    if (made) *made = (node){'d', .data = data, .count = count};
    return made;
}

DLC_EXPORT node *node_with_room(int count, DLC_KEEP DLC_SCRATCH DLC_ZEROED double data[count]) {
    return node_over(count, data);
}

DLC_EXPORT double node_increment(node *n) {
    double sum = 0;
    for (int i = 0; i < n->count; i++) sum += ++n->data[i];
    return sum;
}

DLC_EXPORT DLC_BORROWED node *node_global(void) {
    static node global;
    return &global;
}

DLC_EXPORT node *node_with_farewell(DLC_KEEP dlc_function *function) {
    farewell = function;
    return node_new('z');
}

DLC_EXPORT DLC_BORROWED node *node_inner(node *n) {
    if (!n->inner) n->inner = node_new('i');
    return n->inner;
}

DLC_EXPORT void node_inner_out(node *n, DLC_BORROWED DLC_OUT node **inner) {
    *inner = node_inner(n);
}

DLC_EXPORT DLC_BORROWED DLC_SHAPE(2, 2) float *node_cells(node *n) { return n->cells; }
DLC_EXPORT DLC_SHAPE(4) const float *node_cells_read(const node *n) { return n->cells; }
DLC_EXPORT DLC_BORROWED DLC_SHAPE(n - 1) double *tail(int n, DLC_IN double x[n]) { return x + 1; }

DLC_EXPORT dlc_status node_while(dlc_ctx *ctx, node *n, dlc_function *body) {
    return dlc_call(ctx, body, NULL, 0, NULL);
}

DLC_EXPORT dlc_status pass_eight_times(dlc_ctx *ctx, dlc_function *f, dlc_value x) {
    return dlc_call(ctx, f, (dlc_value[]){x, x, x, x, x, x, x, x}, 8, NULL);
}

typedef struct span {
    double *data;
} span;

typedef struct verdict {
    int code;
} verdict;

DLC_EXPORT span span_over(DLC_KEEP double *data) { return (span){data}; }
DLC_EXPORT span span_next(span s) { return (span){s.data + 1}; }
DLC_EXPORT verdict node_hold_judged(node *n, DLC_KEEP const void *memory) { return (verdict){0}; }
DLC_EXPORT node *node_hold_or_complain(node *n, DLC_KEEP const void *memory) { return NULL; }

DLC_EXPORT void visit_global(void (*visit)(node *n)) { visit(node_global()); }

DLC_EXPORT DLC_BORROWED DLC_SHAPE(2) double *within_scratch(int n, DLC_SCRATCH double room[n]) {
    room[1] = room[2] = n;
    return room + 1;
}

DLC_EXPORT DLC_BORROWED DLC_SHAPE(2) double *within_output(int n, DLC_OUT double room[n]) {
    return within_scratch(n, room);
}

typedef struct stream {
    char *buffer;
    void (*on_close)(void);
    struct stream *next;
} stream;

DLC_EXPORT stream *stream_new(void) { return calloc(1, sizeof(stream)); }

DLC_EXPORT DLC_DESTRUCTOR void stream_close(stream *s) {
    if (s->on_close) s->on_close();
    note(s->buffer[0]);
    free(s);
}

/* ---- DLC_FREE ---- */

typedef struct leaf leaf;

DLC_EXPORT DLC_FREE(release)
leaf *leaf_new(void) { return malloc(1); }
DLC_EXPORT DLC_FREE(release) void *block_new(size_t size) { return calloc(size, 1); }
DLC_EXPORT DLC_FREE(free) void *other_block_new(void) { return malloc(1); }

DLC_EXPORT DLC_FREE(release)
char *repeat(char letter, int count) {
    char *text = count < 0 ? NULL : calloc((size_t)count + 1, 1);
    return text ? memset(text, letter, (size_t)count) : NULL;
}

DLC_EXPORT DLC_CHECK(result >= 0) int repeat_out(int code, DLC_FREE(release) DLC_OUT char **text) {
    *text = repeat('x', 2);
    return code;
}

DLC_EXPORT DLC_CHECK(result == 0, why)
int excuse(int code, DLC_FREE(release) DLC_OUT char **why) {
    if (code > 1) *why = repeat('x', code);
    return code;
}

DLC_EXPORT DLC_FREE(release)
    DLC_SHAPE(rows, 2 * columns) int *table(int columns, int wanted, DLC_OUT int *rows) {
    *rows = wanted;
    int *made = wanted ? calloc(64, sizeof *made) : NULL;
    for (int i = 0; made && i < 64; i++) made[i] = i;
    return made;
}

/* ---- DLC_SCALAR ---- */

DLC_EXPORT void scale(DLC_SCALAR const int *n, DLC_SCALAR const float *by,
                      const float *x DLC_SHAPE(n), DLC_ZEROED DLC_OUT float *y DLC_SHAPE(n)) {
    for (int i = 0; i < *n; i++) y[i] += *by * x[i];
}

DLC_EXPORT double step(DLC_SCALAR int8_t *small, DLC_SCALAR float *real,
                       DLC_SCALAR uint64_t *large DLC_DEFAULT(7)) {
    --*small;
    *real /= 2;
    *large = ~*large;
    return 0.5;
}

DLC_EXPORT void count_positive(const float *x DLC_SHAPE(n), DLC_SCALAR int *n) {
    int count = 0;
    for (int i = 0; i < *n; i++) count += x[i] > 0;
    *n = count;
}

/* ---- DLC_CHECK ---- */

static const char *explain(int code) { return code == 2 ? NULL : "it is broken"; }
static const char *node_error(node *n) { return n->text; }
static const char *last_error(void) { return "no reason"; }
static bool is_error(size_t code) { return code > (size_t)-100; }

DLC_EXPORT DLC_CHECK(result == 0) int zero(int code) { return code; }
DLC_EXPORT DLC_CHECK(result <= most, explain)
int at_most(int code, int most) { return code; }
DLC_EXPORT DLC_CHECK(result == 0, node_error)
int node_fail(node *n) { return 5; }
DLC_EXPORT DLC_CHECK(result, last_error) const char *text_if(bool wanted) {
    return wanted ? "yes" : NULL;
}
DLC_EXPORT DLC_CHECK(!is_error(result)) size_t sized(size_t code) { return code; }
DLC_EXPORT DLC_CHECK(result < SIZE_MAX - 1) size_t below_most(size_t code) { return code; }
DLC_EXPORT DLC_CHECK(result != (void *)-1) void *mapped(void *address) { return address; }
DLC_EXPORT DLC_CHECK(result == 0) int named_result(int code, DLC_OUT int *result) {
    return *result = code;
}

DLC_EXPORT DLC_CHECK(result != -1, errno)
int system_call(int number) {
    if (number > 0) errno = number;
    return number ? -1 : 3;
}

DLC_EXPORT DLC_CHECK(info == 0, explain) void informed(int code, DLC_OUT int *info,
                                                       DLC_OUT int *twice) {
    *info = code;
    *twice = 2 * code + 1;
}

DLC_EXPORT DLC_CHECK(result == 0) int root(int n, const float x[n], DLC_OUT float y[n]) {
    for (int i = 0; i < n; i++) {
        if (x[i] < 0) return i + 1;
        y[i] = __builtin_sqrtf(x[i]);
    }
    return 0;
}

DLC_EXPORT DLC_PARALLEL DLC_CHECK(info == 0) void halve(DLC_BATCH DLC_SCALAR const int *n,
                                                        int *x DLC_SHAPE(n), DLC_OUT int *info) {
    for (int i = 0; i < *n; i++) {
        if (x[i] % 2) *info = x[i];
        x[i] /= 2;
    }
}

/* ---- void * ---- */

DLC_EXPORT uintptr_t address_of(const void *p) { return (uintptr_t)p; }
DLC_EXPORT void poke(void *p, uint8_t byte) { *(uint8_t *)p = byte; }
DLC_EXPORT size_t size_of(const void *p DLC_SHAPE(size), size_t size) { return size; }

DLC_EXPORT size_t item_size(const void *p DLC_SHAPE(count, size), size_t count, size_t size) {
    return size;
}

DLC_EXPORT void copy(void *to DLC_SHAPE(size), const void *from DLC_SHAPE(size), size_t size) {
    memcpy(to, from, size);
}

DLC_EXPORT void ones(DLC_OUT void *p DLC_SHAPE(size), size_t size) { memset(p, 1, size); }
