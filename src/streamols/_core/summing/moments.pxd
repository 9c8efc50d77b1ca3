cimport cython

from streamols._core.arena cimport Arena
from streamols._core.summing.state cimport State


@cython.final
cdef class Moments:
    cdef State state
    cdef Arena arena
    cdef double* roundoff  # for each column, the unit roundoff of the coarsest dtype it came in
    cdef readonly bint rounded  # some rows took the fast tile


cdef inline Moments new_moments(Py_ssize_t width, bint serial):
    cdef Moments moments = Moments.__new__(Moments, width, serial)
    return moments
