/* The vector type and its primitive operations, in GCC and Clang vector extensions. */
#pragma once
#include <math.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 8
#define EACH(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#elif defined(__AVX2__)
#define LANES 4
#define EACH(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#else
#define LANES 2
#define EACH(f, x) f(0, x), f(1, x)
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
typedef double quad __attribute__((vector_size(32), aligned(8)));
PRIMITIVE void vadd_four(double *p, const double *q) { *(quad *)p += *(const quad *)q; }
PRIMITIVE double vlane(vec v, int i) { return v[i]; }

/* JOIN loads half a vector from each of two places. */
#if LANES == 8
#include <immintrin.h>
#define INTRINSIC(name) _mm512_##name##_pd
#define JOIN(p, q) _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd(p)), _mm256_loadu_pd(q), 1)
#define JOIN_FLOATS(p, q) _mm512_cvtps_pd(_mm256_set_m128(_mm_loadu_ps(q), _mm_loadu_ps(p)))
#elif LANES == 4
#include <immintrin.h>
#define INTRINSIC(name) _mm256_##name##_pd
#define JOIN(p, q) _mm256_set_m128d(_mm_loadu_pd(q), _mm_loadu_pd(p))
#define JOIN_FLOATS(p, q) _mm256_cvtps_pd((__m128)_mm_unpacklo_epi64(_mm_loadu_si64(p), _mm_loadu_si64(q)))
#else
#define JOIN(p, q) (vec){*p, *q}
#define JOIN_FLOATS JOIN
#endif
PRIMITIVE vec vjoin(const double *p, const double *q) { return JOIN(p, q); }
PRIMITIVE vec vjoin_floats(const float *p, const float *q) { return JOIN_FLOATS(p, q); }

#ifdef INTRINSIC
PRIMITIVE vec vfma(vec a, vec b, vec c) { return INTRINSIC(fmadd)(a, b, c); }
PRIMITIVE vec vsqrt(vec a) { return INTRINSIC(sqrt)(a); }
PRIMITIVE vec vmin(vec a, vec b) { return INTRINSIC(min)(a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return INTRINSIC(max)(a, b); }
#else
PRIMITIVE vec vfma(vec a, vec b, vec c) { return (vec){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])}; }
PRIMITIVE vec vsqrt(vec a) { return (vec){sqrt(a[0]), sqrt(a[1])}; }
PRIMITIVE vec vmin(vec a, vec b) { return vif_less(a, b, a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return vif_less(b, a, a, b); }
#endif

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define SHUFFLE_QUADS SHUFFLE
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#define SHUFFLE_QUADS(a, b, ...) __builtin_shuffle(a, b, (uint64_t __attribute__((vector_size(32)))){__VA_ARGS__})
#endif
#define EVEN(i, run) ((i & run ? LANES + i - run : i) % (2 * LANES))
#define ODD(i, run) ((i & run ? LANES + i : i + run) % (2 * LANES))
#define BY_RUN(f) run == 1 ? SHUFFLE(a, b, EACH(f, 1)) : run == 2 ? SHUFFLE(a, b, EACH(f, 2)) : SHUFFLE(a, b, EACH(f, 4))
PRIMITIVE vec veven(vec a, vec b, int run) { return BY_RUN(EVEN); }
PRIMITIVE vec vodd(vec a, vec b, int run) { return BY_RUN(ODD); }

#define EARLIER(i, x) (LANES - 1 + i)
PRIMITIVE vec vpreceding(vec before, vec v) { return SHUFFLE(before, v, EACH(EARLIER, 0)); }

#if defined(__FMA__) || defined(__FP_FAST_FMA) || defined(__aarch64__)
#define vmuladd vfma
#else
PRIMITIVE vec vmuladd(vec a, vec b, vec c) { return a * b + c; }
#endif

/* Four doubles, on any machine. */
PRIMITIVE quad qload(const double *p) { return *(const quad *)p; }
PRIMITIVE void qstore(double *p, quad v) { *(quad *)p = v; }
PRIMITIVE quad qsplat(double x) { return (quad){x, x, x, x}; }
PRIMITIVE quad qsqrt(quad a) { return (quad){sqrt(a[0]), sqrt(a[1]), sqrt(a[2]), sqrt(a[3])}; }
PRIMITIVE quad qfma(quad a, quad b, quad c) {
#ifdef INTRINSIC
    return _mm256_fmadd_pd(a, b, c);
#else
    return (quad){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1]), fma(a[2], b[2], c[2]), fma(a[3], b[3], c[3])};
#endif
}
PRIMITIVE void qtranspose(const double *p, intptr_t stride, double *out, intptr_t out_stride) {
    quad a = qload(p), b = qload(p + stride), c = qload(p + 2 * stride), d = qload(p + 3 * stride);
    quad ab0 = SHUFFLE_QUADS(a, b, 0, 4, 2, 6), ab1 = SHUFFLE_QUADS(a, b, 1, 5, 3, 7);
    quad cd0 = SHUFFLE_QUADS(c, d, 0, 4, 2, 6), cd1 = SHUFFLE_QUADS(c, d, 1, 5, 3, 7);
    qstore(out, SHUFFLE_QUADS(ab0, cd0, 0, 1, 4, 5));
    qstore(out + out_stride, SHUFFLE_QUADS(ab1, cd1, 0, 1, 4, 5));
    qstore(out + 2 * out_stride, SHUFFLE_QUADS(ab0, cd0, 2, 3, 6, 7));
    qstore(out + 3 * out_stride, SHUFFLE_QUADS(ab1, cd1, 2, 3, 6, 7));
}
