cimport cython
from libc.stdint cimport int64_t

from streamols._core.arena cimport Arena
from streamols._core.moments.state cimport State


@cython.final
cdef class Moments:
    cdef State state
    cdef Arena arena
    cdef double* roundoff  # for each column, the unit roundoff of the coarsest dtype it came in
    cdef readonly int64_t n_read, n_excluded
    cdef int64_t* missing  # cells, for each column and then the weights
    cdef readonly bint rounded  # some rows took the fast tile


cdef inline Moments new_moments(Py_ssize_t width, bint serial):
    cdef Moments moments = Moments.__new__(Moments, width, serial)
    return moments
