# Double-double scalars.

from streamols._core.arithmetic.simd cimport HI, LO


cdef extern from "math.h" nogil:
    double fused "fma"(double a, double b, double c)
    double root "sqrt"(double value)

ctypedef double real


cdef inline double constant(double value) noexcept nogil:
    return value


cdef inline double read(const double* source) noexcept nogil:
    return source[0]


cdef inline void write(double* target, double value) noexcept nogil:
    target[0] = value


include "pair.pxi"
