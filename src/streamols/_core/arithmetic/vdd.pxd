# Double-double vectors.

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, LANES, LO, specialised, vec, vlane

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


cdef inline dd.Pair dot(const double[:, ::1] a, const double[:, ::1] b, Py_ssize_t length) noexcept nogil:
    """The inner product. Here and below, vectors are padded with zeros to a multiple of LANES."""
    cdef Pair total = of(constant(0.0))
    cdef Py_ssize_t k
    for k from 0 <= k < length by LANES:
        total = add_product(total, item(a, k), item(b, k))
    return sum_lanes(total)


cdef inline specialised add_multiple(
    double[:, ::1] total, dd.Pair multiple, const double[:, ::1] vector, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t k
    for k from 0 <= k < length by LANES:
        set_item(total, k, add_product(item(total, k), splat(multiple), item(vector, k)))


cdef inline specialised multiply_by(double[:, ::1] vector, dd.Pair factor, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t k
    for k from 0 <= k < length by LANES:
        set_item(vector, k, multiply(item(vector, k), splat(factor)))
