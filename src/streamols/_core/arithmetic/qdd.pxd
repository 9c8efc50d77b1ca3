# Double-double quads. Whatever is kept by level comes four columns at a time, on any machine, so that a
# level's high and low parts fill one cache line: a record.

from libc.stdint cimport intptr_t

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, LO

cdef extern from "simd.h" nogil:
    ctypedef double quad
    quad fused "qfma"(quad a, quad b, quad c)
    quad root "qsqrt"(quad value)
    quad constant "qsplat"(double value)
    quad read "qload"(const double* source)
    void write "qstore"(double* target, quad value)
    # Four quads that lie `stride` doubles apart.
    void transpose "qtranspose"(const double* source, intptr_t stride, double* target, intptr_t target_stride)

ctypedef quad real

include "pair.pxi"


cdef enum:
    QUAD = 4
    RECORD = 2 * QUAD


cdef inline Pair splat(dd.Pair value) noexcept nogil:
    return pair(constant(value.hi), constant(value.lo))


cdef inline Pair record(const double[:, ::1] records, Py_ssize_t i) noexcept nogil:
    return load(&records[i, 0], &records[i, QUAD])


cdef inline void set_record(double[:, ::1] records, Py_ssize_t i, Pair value) noexcept nogil:
    store(&records[i, 0], &records[i, QUAD], value)


cdef inline void add_to_record(double[:, ::1] records, Py_ssize_t i, Pair value) noexcept nogil:
    set_record(records, i, add(record(records, i), value))


cdef inline dd.Pair lane(const double[:, ::1] records, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return dd.pair(records[i, k], records[i, QUAD + k])


cdef inline Pair add_loosely(Pair total, Pair term) noexcept nogil:
    """For a few terms in a row: the low part is left to grow, which shortens the chain of operations."""
    cdef Pair high = exact_sum(total.hi, term.hi)
    return pair(high.hi, total.lo + (high.lo + term.lo))
