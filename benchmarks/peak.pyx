"""Fused multiply-adds that wait for nothing, in the vectors of the kernels."""

from streamols._core.arithmetic.simd cimport LANES, vec, vmuladd, vsplat, vsum


cdef enum:
    CHAINS = 12  # more than the latency of an FMA times the units that run it


def spin(long n_steps, double factor):
    """Returns the floating-point operations done, and a sum that keeps the compiler from dropping them."""
    cdef vec[CHAINS] sums
    cdef vec multiplier = vsplat(factor)
    cdef int k
    with nogil:
        for k in range(CHAINS):
            sums[k] = vsplat(k)
        for _ in range(n_steps):
            for k in range(CHAINS):
                sums[k] = vmuladd(multiplier, multiplier, sums[k])
        for k in range(1, CHAINS):
            sums[0] = sums[0] + sums[k]
    return 2 * LANES * CHAINS * n_steps, vsum(sums[0])
