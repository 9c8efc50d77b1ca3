/* Moving numbers between the lanes of vectors. */
#pragma once
#include "simd.h"

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif
#define LOWER(i) ((i) & span ? LANES + (i) - span : (i))
#define UPPER(i) ((i) & span ? LANES + (i) : (i) + span)
#if LANES == 8
#define LIST(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#elif LANES == 4
#define LIST(f) f(0), f(1), f(2), f(3)
#else
#define LIST(f) f(0), f(1)
#endif
/* Swap the off-diagonal blocks of every square of twice this side. */
#define SWAP_BLOCKS(v, side)                                                          \
    _Pragma("GCC unroll 8") for (int k = 0; k < LANES; k++) {                         \
        enum { span = side % LANES };                                                 \
        if (span && !(k & span)) {                                                    \
            vec a = v[k], b = v[k + span];                                            \
            v[k] = SHUFFLE(a, b, LIST(LOWER)), v[k + span] = SHUFFLE(a, b, LIST(UPPER)); \
        }                                                                             \
    }

PRIMITIVE void vtranspose(vec *v) { SWAP_BLOCKS(v, 1) SWAP_BLOCKS(v, 2) SWAP_BLOCKS(v, 4) }

#define STRIDED(i) p[i * step]
PRIMITIVE vec vload_strided(const double *p, intptr_t step) { return (vec){LIST(STRIDED)}; }
