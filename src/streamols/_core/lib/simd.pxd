# The vector type. Cython takes it for a double, so that + - * / pass through to the C compiler.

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
    double vsum(vec value)
    void vadd_sums(double* four, vec a, vec b, vec c, vec d)
    # Two adjacent items from each of LANES rows that lie `step` bytes apart.
    void vload_pairs(const char* source, intptr_t step, vec* left, vec* right)
    void vload_float_pairs(const char* source, intptr_t step, vec* left, vec* right)
    void prefetch "__builtin_prefetch"(const void* address, int for_writing, int locality)


cdef enum:
    # Arrays are padded to the widest vector, so that their layout is the same in every variant.
    PADDING = 8


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t staggered(Py_ssize_t count) noexcept nogil:
    """A stride of an odd number of cache lines, so that rows do not compete for cache sets."""
    return round_up(count, PADDING) | PADDING


cdef inline vec vzero() noexcept nogil:
    return vsplat(0.0)


cdef inline vec vabs(vec value) noexcept nogil:
    return vkeep(value, 0x7FFFFFFFFFFFFFFFULL)


cdef inline vec vpower_of_two(vec value) noexcept nogil:
    """The largest normal power of two that is at most |value|, or 0."""
    return vkeep(value, 0x7FF0000000000000ULL)


cdef inline double power_of_two(double value) noexcept nogil:
    return vlane(vpower_of_two(vsplat(value)), 0)


cdef inline vec vreciprocal_or_zero(vec value) noexcept nogil:
    return vif_less(vzero(), value, vsplat(1.0) / value, vzero())
