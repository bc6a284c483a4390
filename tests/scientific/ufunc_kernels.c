#include <dlcall.h>
#include <math.h>
#include <string.h>

#define EACH(i, n) for (int64_t i = 0; i < (n); i++)

/* ---- Numbers -------------------------------------------------------------------------------- */

/** The first, less twice the second. */
DLC_EXPORT double skew(double a, double b) { return a - 2 * b; }
DLC_EXPORT float narrow(float x, float by DLC_DEFAULT(3)) { return x * by; }
DLC_EXPORT double four(double a, double b, double c, double d) { return a + 2 * b + 4 * c + 8 * d; }
DLC_EXPORT int8_t add(int8_t a, int8_t b) { return (int8_t)(a + b > 127 ? 127 : a + b); }
DLC_EXPORT DLC_REQUIRE(n >= 0) double power(double x, int n) { return n ? x * power(x, n - 1) : 1; }
DLC_EXPORT double again(double a, double b, double c DLC_FIXED(a)) { return a + b + c; }
DLC_EXPORT double _Complex turn(double _Complex z, float _Complex by) { return z * by; }

DLC_EXPORT bool split(double x, DLC_OUT int16_t *whole, DLC_OUT float *rest) {
    if (x < 0) return false;
    *whole = (int16_t)x;
    *rest = (float)(x - *whole);
    return true;
}

static int64_t root_calls;

DLC_EXPORT int64_t take_root_calls(void) {
    int64_t calls = root_calls;
    root_calls = 0;
    return calls;
}

DLC_EXPORT dlc_status root(dlc_ctx *ctx, double a, double b, DLC_OUT double *y) {
    root_calls++;
    *y = sqrt(a + b);
    return a + b < 0 ? dlc_fail(ctx, "ValueError", "%g is negative", a + b) : DLC_OK;
}

/* ---- Arrays --------------------------------------------------------------------------------- */

#define DOT(T)                                                                                     \
    DLC_EXPORT_AS(inner) T inner_##T(int64_t n, const T a[n], const T b[n]) {                      \
        T sum = 0;                                                                                 \
        EACH(i, n) sum += a[i] * b[i];                                                             \
        return sum;                                                                                \
    }
DOT(double)
DOT(int32_t)
DOT(float)

DLC_EXPORT void scale(DLC_BATCH int64_t rows, int64_t d, const float x[rows][d], const float w[d],
                      float by, DLC_OUT float y[rows][d]) {
    EACH(r, rows) EACH(i, d) y[r][i] = x[r][d - 1 - i] * w[i] * by;
}

DLC_EXPORT void minus(DLC_BATCH int n, const double a[n], const double b[n], DLC_OUT double c[n]) {
    EACH(i, n) c[i] = -b[i];
    EACH(i, n) c[i] += a[i];
}

DLC_EXPORT void count_rows(DLC_BATCH int n, const uint8_t x[n][2], DLC_OUT int32_t rows[n]) {
    EACH(i, n) rows[i] = n;
}

DLC_EXPORT void columns(int m, int n, const double *a DLC_SHAPE(m, n) DLC_STRIDES(1, lda), int lda,
                        const double x[n], DLC_ZEROED DLC_OUT double y[m]) {
    EACH(j, n) EACH(i, m) y[i] += a[i + j * lda] * x[j];
}

DLC_EXPORT void aligned(int n, DLC_ALIGNED(128) const int16_t x[n],
                        DLC_ALIGNED(32) DLC_OUT int16_t y[n]) {
    EACH(i, n) y[i] = (int16_t)(x[i] + (uintptr_t)x % 128 + (uintptr_t)y % 32);
}

DLC_EXPORT void reverse(int n, const double _Complex x[n], DLC_SCRATCH double _Complex copy[n],
                        DLC_OUT double _Complex y[n]) {
    EACH(i, n) copy[n - 1 - i] = x[i];
    EACH(i, n) y[i] = copy[i];
}

DLC_EXPORT DLC_REQUIRE(k <= n) void window(int n, int k, const double x[n], const double w[k],
                                           double by, DLC_ZEROED DLC_OUT double y[n - k + 1]) {
    EACH(i, n - k + 1) EACH(j, k) y[i] += by * x[i + j] * w[j];
}

DLC_EXPORT void powers(double x, int count, DLC_OUT double y[count]) {
    EACH(i, count) y[i] = power(x, (int)i);
}

DLC_EXPORT double look_up(int n, const double table[n], int i, const char *mode) {
    return table[strcmp(mode, "wrap") == 0 ? i % n : 0];
}

DLC_EXPORT_AS(times) int times_int(int k, const int w[1]) { return k * w[0]; }
DLC_EXPORT_AS(times) double times_double(double k, const double w[1]) { return k * w[0]; }

/* ---- Those that are refused ----------------------------------------------------------------- */

DLC_EXPORT_AS(sized) int sized_one(int k, const double x[1]) { return k; }
DLC_EXPORT_AS(sized) double sized_two(double k, const double x[2]) { return k; }
DLC_EXPORT float total(DLC_BATCH int n, const float x[n]) { return n ? x[0] : 0; }
DLC_EXPORT void nearest(DLC_BATCH int n, DLC_BATCH int m, const float x[n], const float among[m],
                        DLC_OUT float y[n]) {}
DLC_EXPORT int clear(int n, float x[n]) { return !memset(x, 0, n * sizeof *x); }
DLC_EXPORT void nothing(double x) {}
DLC_EXPORT void negate(int n, float x[n]) { EACH(i, n) x[i] = -x[i]; }
DLC_EXPORT float first(const float *x) { return *x; }
DLC_EXPORT const char *name_of(int k) { return "k"; }
