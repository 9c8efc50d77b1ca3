cimport cython

from streamols._core.arena cimport Arena
from streamols._core.solve.fit cimport Fit


cdef enum:
    RESPONSE = 0  # its row and its column
    DROPPED = -1


@cython.final
cdef class Tableau:
    cdef Arena arena
    cdef Py_ssize_t n_rows, width
    cdef Py_ssize_t[::1] columns  # to which each row belongs, or DROPPED
    cdef double[::1] swept  # for every column, 1 or 0
    cdef double[:, :, ::1] entries

    cdef void restart(self, Tableau source) noexcept
    cdef void append(self, Tableau source, Py_ssize_t first, Py_ssize_t count) noexcept
    cdef double term_size(self, Py_ssize_t row, const double[::1] sizes) noexcept
    cdef int eliminate(self, Py_ssize_t pivot_row, double sign) except -1
    cdef int sweep(self, Py_ssize_t pivot_row, double sign) except -1


@cython.final
cdef class Candidates:
    cdef Fit gram
    cdef Tableau whole  # its arena holds the views below too
    cdef Py_ssize_t n_terms
    cdef Py_ssize_t[::1] starts  # of each term's columns, and then their end
    cdef double[::1] sizes, noise  # those of `gram`, padded
