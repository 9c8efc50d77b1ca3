# The vector type. Cython takes it for a double, so that + - * / pass through to the C compiler.
# A function that indexes a view cannot return a vector: a failed bounds check would return a plain 0.
# Loops over vectors use `for ... from ... by`, since Cython compiles `range` only with a literal step.

from libc.stdint cimport intptr_t, uint64_t


cdef extern from "simd.h" nogil:
    enum:
        LANES
    ctypedef double vec
    ctypedef void specialised

    vec vload(const double* source)
    void vstore(double* target, vec value)
    vec vsplat(double value)
    vec vfma(vec a, vec b, vec c)  # rounded once, even where that is slow
    vec vmuladd(vec a, vec b, vec c)  # fused only where that is fast
    vec vsqrt(vec value)
    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    vec vif_less(vec a, vec b, vec then, vec otherwise)
    vec vkeep(vec value, uint64_t bits)
    vec vset(vec value, uint64_t bits)
    vec vshift_right(vec value, int n_bits)
    double vlane(vec value, int lane)
    void vadd_four(double* target, const double* values)
    # Half a vector from each of two places.
    vec vjoin(const double* low, const double* high)
    vec vjoin_floats(const float* low, const float* high)
    # Cut into runs of 1, 2 or 4 lanes: a's and b's even runs in turn, or their odd ones.
    vec veven(vec a, vec b, int run)
    vec vodd(vec a, vec b, int run)
    vec vpreceding(vec before, vec value)  # the last lane of `before`, then all but the last of `value`
    void prefetch "__builtin_prefetch"(const void* address, int for_writing, int locality)


cdef enum:
    # Arrays are padded to the widest vector, so that their layout is the same in every variant.
    PADDING = 8
    HALF = LANES // 2
    STREAM_BYTES = 2048


cdef enum:  # the leading axis of an array of double-double numbers
    HI, LO


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t staggered(Py_ssize_t count) noexcept nogil:
    """A stride of an odd number of cache lines, so that rows do not compete for cache sets."""
    return round_up(count, PADDING) | PADDING


cdef inline void fetch_beyond(const void* address) noexcept nogil:
    """For a stream that is read beside scattered records, which throw the processor's own prefetching off."""
    prefetch(<const char*>address + STREAM_BYTES, 0, 3)


cdef inline vec vzero() noexcept nogil:
    return vsplat(0.0)


cdef inline specialised vadd_to(double* total, vec value) noexcept nogil:
    vstore(total, vload(total) + value)


cdef inline vec vabs(vec value) noexcept nogil:
    return vkeep(value, 0x7FFFFFFFFFFFFFFFULL)


cdef inline vec vpower_of_two(vec value) noexcept nogil:
    """The largest normal power of two that is at most |value|, or 0."""
    return vkeep(value, 0x7FF0000000000000ULL)


cdef inline vec vmantissa(vec value) noexcept nogil:
    """From 1 to 2, for a positive value."""
    return vset(vkeep(value, 0x000FFFFFFFFFFFFFULL), 0x3FF0000000000000ULL)


cdef inline vec vexponent(vec value) noexcept nogil:
    """Of a positive value. Planted in the mantissa of 2⁵², the biased exponent reads as a number."""
    return vset(vshift_right(value, 52), 0x4330000000000000ULL) - vsplat(2.0 ** 52 + 1023.0)


cdef inline double power_of_two(double value) noexcept nogil:
    return vlane(vpower_of_two(vsplat(value)), 0)


cdef inline vec vreciprocal_or_zero(vec value) noexcept nogil:
    return vif_less(vzero(), value, vsplat(1.0) / value, vzero())


cdef inline vec vfold(vec a, vec b, int run) noexcept nogil:
    """The sums of neighbouring runs, from a and b in turn."""
    if run == 1:
        return veven(a, b, 1) + vodd(a, b, 1)
    return veven(a, b, 2) + vodd(a, b, 2) if run == 2 else veven(a, b, 4) + vodd(a, b, 4)


cdef inline double vsum(vec value) noexcept nogil:
    if LANES > 4:
        value = vfold(value, value, 4)
    if LANES > 2:
        value = vfold(value, value, 2)
    return vlane(value, 0) + vlane(value, 1)


cdef inline double vleast(vec value) noexcept nogil:
    if LANES > 4:
        value = vmin(value, vodd(value, value, 4))
    if LANES > 2:
        value = vmin(value, vodd(value, value, 2))
    return min(vlane(value, 0), vlane(value, 1))


cdef inline specialised vadd_sums(double* four, vec a, vec b, vec c, vec d) noexcept nogil:
    """Add the sum of each vector's lanes to its place."""
    cdef double[PADDING] sums
    a, c = vfold(a, b, 1), vfold(c, d, 1)
    if LANES == 2:
        vstore(sums, a)
        vstore(&sums[2], c)
    else:
        a = vfold(a, c, 2)
        vstore(sums, vfold(a, a, 4) if LANES == 8 else a)
    vadd_four(four, sums)


cdef inline specialised vtranspose(const char* source, intptr_t step, bint single, vec* out) noexcept nogil:
    """Of LANES rows that lie `step` bytes apart, the first HALF columns."""
    cdef const char* row
    cdef int k
    for k in range(HALF):
        row = source + k * step
        if single:
            out[k] = vjoin_floats(<const float*>row, <const float*>(row + HALF * step))
        else:
            out[k] = vjoin(<const double*>row, <const double*>(row + HALF * step))
    for k in range(0, HALF - 1, 2):
        out[k], out[k + 1] = veven(out[k], out[k + 1], 1), vodd(out[k], out[k + 1], 1)
    if HALF == 4:
        for k in range(2):
            out[k], out[k + 2] = veven(out[k], out[k + 2], 2), vodd(out[k], out[k + 2], 2)
