# Tables of records, quad × level × record, as qdd.pxd has them. Weights are level × part, or None if each
# row weighs 1.

from libc.stdint cimport int64_t

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, LO


cdef inline dd.Pair weight_at(const double[:, ::1] weights, Py_ssize_t i) noexcept nogil:
    return dd.pair(weights[i, HI], weights[i, LO])


cdef inline void add_weight(double[:, ::1] weights, Py_ssize_t i, dd.Pair weight) noexcept nogil:
    dd.store(&weights[i, HI], &weights[i, LO], dd.add(weight_at(weights, i), weight))


cdef inline dd.Pair weight_of(
    const int64_t[::1] counts, const double[:, ::1] weights, Py_ssize_t level
) noexcept nogil:
    return dd.of(<double>counts[level]) if weights is None else weight_at(weights, level)
