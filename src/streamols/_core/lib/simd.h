/* The vector type and its primitive operations, in GCC and Clang vector extensions. */
#pragma once
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 8
#define EACH(f) {f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)}
#elif defined(__AVX2__)
#define LANES 4
#define EACH(f) {f(0), f(1), f(2), f(3)}
#else
#define LANES 2
#define EACH(f) {f(0), f(1)}
#endif

/* As a return type: the function is compiled anew for the constant arguments of each call. */
#define specialised __attribute__((always_inline)) void
#define PRIMITIVE static inline __attribute__((always_inline))

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES), aligned(8)));

PRIMITIVE vec vload(const double *p) { return *(const vec *)p; }
PRIMITIVE void vstore(double *p, vec v) { *(vec *)p = v; }
PRIMITIVE vec vsplat(double x) { return x - (vec){0}; }
PRIMITIVE vec vkeep(vec v, uint64_t mask) { return (vec)((bits)v & mask); }
PRIMITIVE vec vset(vec v, uint64_t mask) { return (vec)((bits)v | mask); }
PRIMITIVE vec vshift_right(vec v, int n) { return (vec)((bits)v >> n); }
PRIMITIVE vec vif_less(vec a, vec b, vec x, vec y) {
    bits less = (bits)(a < b);
    return (vec)((less & (bits)x) | (~less & (bits)y));
}
PRIMITIVE double vlane(vec v, int i) { return v[i]; }

#if LANES == 4
#include <immintrin.h>
PRIMITIVE vec vfma(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
PRIMITIVE vec vsqrt(vec a) { return _mm256_sqrt_pd(a); }
PRIMITIVE vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
PRIMITIVE void vadd_sums(double *p, vec a, vec b, vec c, vec d) {
    vec ab = _mm256_hadd_pd(a, b), cd = _mm256_hadd_pd(c, d);
    vstore(p, vload(p) + (_mm256_permute2f128_pd(ab, cd, 0x21) + _mm256_blend_pd(ab, cd, 12)));
}
PRIMITIVE void vload_pairs(const char *p, intptr_t step, vec *left, vec *right) {
    vec even = _mm256_loadu2_m128d((const double *)(p + 2 * step), (const double *)p);
    vec odd = _mm256_loadu2_m128d((const double *)(p + 3 * step), (const double *)(p + step));
    *left = _mm256_unpacklo_pd(even, odd), *right = _mm256_unpackhi_pd(even, odd);
}
PRIMITIVE void vload_float_pairs(const char *p, intptr_t step, vec *left, vec *right) {
#define TWO(i, j) _mm_loadh_pi((__m128)_mm_loadu_si64(p + i * step), (const __m64 *)(p + j * step))
    vec even = _mm256_cvtps_pd(TWO(0, 2)), odd = _mm256_cvtps_pd(TWO(1, 3));
    *left = _mm256_unpacklo_pd(even, odd), *right = _mm256_unpackhi_pd(even, odd);
}
PRIMITIVE double vsum(vec v) { return (v[0] + v[1]) + (v[2] + v[3]); }
#else
#define FMA(i) __builtin_fma(a[i], b[i], c[i])
#define SQRT(i) __builtin_sqrt(a[i])
#define LEFT(i) ((const item *)(p + i * step))[0]
#define RIGHT(i) ((const item *)(p + i * step))[1]
#if defined(__AVX512F__)
#include <immintrin.h>
PRIMITIVE vec vfma(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
#elif defined(__aarch64__)
#include <arm_neon.h>
PRIMITIVE vec vfma(vec a, vec b, vec c) { return (vec)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b); }
#else
PRIMITIVE vec vfma(vec a, vec b, vec c) { return (vec)EACH(FMA); }
#endif
PRIMITIVE vec vsqrt(vec a) { return (vec)EACH(SQRT); }
PRIMITIVE vec vmin(vec a, vec b) { return vif_less(a, b, a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return vif_less(b, a, a, b); }
PRIMITIVE double vsum(vec v) {
#if LANES == 8
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
#else
    return v[0] + v[1];
#endif
}
PRIMITIVE void vadd_sums(double *p, vec a, vec b, vec c, vec d) {
    p[0] += vsum(a), p[1] += vsum(b), p[2] += vsum(c), p[3] += vsum(d);
}
PRIMITIVE void vload_pairs(const char *p, intptr_t step, vec *left, vec *right) {
    typedef double item;
    *left = (vec)EACH(LEFT), *right = (vec)EACH(RIGHT);
}
PRIMITIVE void vload_float_pairs(const char *p, intptr_t step, vec *left, vec *right) {
    typedef float item;
    *left = (vec)EACH(LEFT), *right = (vec)EACH(RIGHT);
}
#endif

#if defined(__FMA__) || defined(__FP_FAST_FMA) || defined(__aarch64__)
#define vmuladd vfma
#else
PRIMITIVE vec vmuladd(vec a, vec b, vec c) { return a * b + c; }
#endif
