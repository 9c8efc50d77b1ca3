# Double-double vectors.

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport LANES, vec, vlane

cdef extern from "simd.h" nogil:
    vec fused "vfma"(vec a, vec b, vec c)
    vec root "vsqrt"(vec value)
    vec constant "vsplat"(double value)
    vec read "vload"(const double* source)
    void write "vstore"(double* target, vec value)

ctypedef vec real

include "pair.pxi"


cdef inline Pair splat(dd.Pair value) noexcept nogil:
    return pair(constant(value.hi), constant(value.lo))


cdef inline dd.Pair sum_lanes(Pair value) noexcept nogil:
    cdef dd.Pair total = dd.of(0.0)
    cdef int lane
    for lane in range(LANES):
        total = dd.add(total, dd.pair(vlane(value.hi, lane), vlane(value.lo, lane)))
    return total


cdef inline dd.Pair dot(
    const double* a_hi, const double* a_lo, const double* b_hi, const double* b_lo, Py_ssize_t length
) noexcept nogil:
    """The inner product of two arrays that are padded with zeros to whole vectors."""
    cdef Pair total = of(constant(0.0))
    cdef Py_ssize_t k = 0
    while k < length:
        total = add_product(total, load(a_hi, a_lo, k), load(b_hi, b_lo, k))
        k += LANES
    return sum_lanes(total)
