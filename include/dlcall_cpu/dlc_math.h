/* CUDA's maths beyond the C library's. A fast intrinsic is the accurate function here. */
#ifndef DLC_CPU_MATH_H
#define DLC_CPU_MATH_H

#include "dlc_threads.h"

#include <float.h>
#include <limits.h>
#include <math.h>

/* Macros, because glibc declares these names and exports none of them. */
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

namespace dlc_cpu {
/* What is out of range gives the nearest end of it. NaN gives zero, or only the top bit where
 * either type has 64 bits. */
template <class T, class From> T saturated(From whole) {
    constexpr bool is_signed = (T)-1 < 0;
    constexpr T most = (T)(~0ULL >> (64 - 8 * sizeof(T) + is_signed));
    constexpr T least = is_signed ? (T)(-most - 1) : 0;
    constexpr T top_bit = (T)(1ULL << (8 * sizeof(T) - 1));
    if (whole != whole) return sizeof(T) == 8 || sizeof(From) == 8 ? top_bit : 0;
    return whole >= (double)most ? most : whole <= (double)least ? least : (T)whole;
}

/* sin(pi * x), which is exactly zero at the integers. */
inline double sine_of_half_turns(double x) {
    double near = remainder(x, 2);
    return sin(M_PI * (fabs(near) > 0.5 ? copysign(1, near) - near : near));
}
} // namespace dlc_cpu

/* Templates, which give way to the C library's function where it has one. */
#define DLC_CPU_MATH_(name, value)                                                                 \
    template <int = 0> double name(double x) { return value; }                                     \
    template <int = 0> float name##f(float x) { return (float)name<0>((double)x); }                \
    template <class T, class = decltype(dlc_cpu::only_float(T()))> float name(T x) {               \
        return name##f<0>(x);                                                                      \
    }
namespace dlc_cpu {
void only_float(float);
template <class T> void only_float(T) = delete;
} // namespace dlc_cpu

#define DLC_CPU_EXTREMES_(R, A, B)                                                                 \
    constexpr R min(A a, B b) { return (R)a < (R)b || b != b ? (R)a : (R)b; }                      \
    constexpr R max(A a, B b) { return (R)a > (R)b || b != b ? (R)a : (R)b; }
#define DLC_CPU_MIXED_EXTREMES_(Narrow, Wide)                                                      \
    DLC_CPU_EXTREMES_(Narrow, Narrow, Narrow)                                                      \
    DLC_CPU_EXTREMES_(Wide, Wide, Wide)                                                            \
    DLC_CPU_EXTREMES_(Wide, Narrow, Wide) DLC_CPU_EXTREMES_(Wide, Wide, Narrow)

#define DLC_CPU_TO_INTEGER_(name, From, To)                                                        \
    inline To name##_rn(From x) { return dlc_cpu::saturated<To>(rint(x)); }                        \
    inline To name##_rz(From x) { return dlc_cpu::saturated<To>(trunc(x)); }                       \
    inline To name##_ru(From x) { return dlc_cpu::saturated<To>(ceil(x)); }                        \
    inline To name##_rd(From x) { return dlc_cpu::saturated<To>(floor(x)); }
#define DLC_CPU_NEAREST_(letter, stem, T)                                                          \
    inline T __##letter##add_rn(T a, T b) { return a + b; }                                        \
    inline T __##letter##sub_rn(T a, T b) { return a - b; }                                        \
    inline T __##letter##mul_rn(T a, T b) { return a * b; }                                        \
    inline T __##letter##div_rn(T a, T b) { return a / b; }                                        \
    inline T __##letter##rcp_rn(T a) { return 1 / a; }                                             \
    inline T __##letter##sqrt_rn(T a) { return sqrt(a); }                                          \
    inline T __int2##stem##_rn(int a) { return (T)a; }                                             \
    inline T __uint2##stem##_rn(unsigned a) { return (T)a; }                                       \
    inline T __ll2##stem##_rn(long long a) { return (T)a; }                                        \
    inline T __ull2##stem##_rn(unsigned long long a) { return (T)a; }                              \
    DLC_CPU_TO_INTEGER_(__##stem##2int, T, int)                                                    \
    DLC_CPU_TO_INTEGER_(__##stem##2uint, T, unsigned)                                              \
    DLC_CPU_TO_INTEGER_(__##stem##2ll, T, long long)                                               \
    DLC_CPU_TO_INTEGER_(__##stem##2ull, T, unsigned long long)
#define DLC_CPU_BITS_(name, From, To)                                                              \
    inline To name(From x) { return dlc_cpu::bit_cast<To>(x); }

/* clang-format off */
DLC_CPU_MATH_(rsqrt, 1 / sqrt(x))
DLC_CPU_MATH_(rcbrt, 1 / cbrt(x))
DLC_CPU_MATH_(normcdf, erfc(-x * M_SQRT1_2) / 2)
DLC_CPU_MATH_(sinpi, dlc_cpu::sine_of_half_turns(x))
DLC_CPU_MATH_(cospi, dlc_cpu::sine_of_half_turns(0.5 - fabs(remainder(x, 2))))
DLC_CPU_MIXED_EXTREMES_(int, unsigned)
DLC_CPU_MIXED_EXTREMES_(long, unsigned long)
DLC_CPU_MIXED_EXTREMES_(long long, unsigned long long)
DLC_CPU_MIXED_EXTREMES_(float, double)
DLC_CPU_NEAREST_(f, float, float)
DLC_CPU_NEAREST_(d, double, double)
DLC_CPU_BITS_(__float_as_int, float, int)
DLC_CPU_BITS_(__float_as_uint, float, unsigned)
DLC_CPU_BITS_(__int_as_float, int, float)
DLC_CPU_BITS_(__uint_as_float, unsigned, float)
DLC_CPU_BITS_(__double_as_longlong, double, long long)
DLC_CPU_BITS_(__longlong_as_double, long long, double)
/* clang-format on */

inline void sincospi(double x, double *sine, double *cosine) {
    *sine = sinpi(x), *cosine = cospi(x);
}
inline void sincospif(float x, float *sine, float *cosine) {
    *sine = sinpif(x), *cosine = cospif(x);
}
inline float fdividef(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float __saturatef(float x) { return x > 0 ? min(x, 1.0F) : 0; }
inline float __double2float_rn(double x) { return (float)x; }
inline int __double2hiint(double x) { return dlc_cpu::bit_cast<int2>(x).y; }
inline int __double2loint(double x) { return dlc_cpu::bit_cast<int2>(x).x; }
inline double __hiloint2double(int high, int low) {
    return dlc_cpu::bit_cast<double>(int2{low, high});
}

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz((unsigned)x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll((unsigned long long)x) : 64; }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int i = 0; i < 64; i++) reversed = reversed << 1 | (x >> i & 1);
    return reversed;
}
inline unsigned __brev(unsigned x) { return (unsigned)(__brevll(x) >> 32); }
/* The mean. Without it, integers would convert to halves and be added. */
inline int __hadd(int a, int b) { return (int)(((long long)a + b) >> 1); }
inline int __mulhi(int a, int b) { return (int)((long long)a * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((uint64_t)a * b >> 32); }
inline long long __mul64hi(long long a, long long b) {
    return (long long)((__int128_t)a * b >> 64);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned long long)((__uint128_t)a * b >> 64);
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) {
    return (int)((long long)((int)((unsigned)a << 8) >> 8) * ((int)((unsigned)b << 8) >> 8));
}
inline unsigned __sad(int a, int b, unsigned sum) {
    return sum + (unsigned)max(a, b) - (unsigned)min(a, b);
}
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return (unsigned)(((uint64_t)high << 32 | low) << (by & 31) >> 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return (unsigned)(((uint64_t)high << 32 | low) >> (by & 31));
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
inline int __dp4a(char4 a, char4 b, int sum) {
    return (int)((unsigned)sum + (unsigned)(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w));
}
inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned sum) {
    return sum + (unsigned)(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w);
}
inline int __dp4a(int a, int b, int sum) {
    return __dp4a(dlc_cpu::bit_cast<char4>(a), dlc_cpu::bit_cast<char4>(b), sum);
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    return __dp4a(dlc_cpu::bit_cast<uchar4>(a), dlc_cpu::bit_cast<uchar4>(b), sum);
}

#endif
