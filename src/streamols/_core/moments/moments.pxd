# Everything that is kept of a run of rows.
#
# Serial moments also sum the differences of consecutive weighted rows, √w·[x 1], for Durbin-Watson.
# They are centred like any rows, with the differences of √w in the part of the root weights.

cimport cython
from libc.stdint cimport int64_t

from streamols._core.moments.sums cimport Sums


@cython.final
cdef class Moments:
    cdef readonly Py_ssize_t width
    cdef readonly int64_t n_rows, n_dropped, n_excluded, n_read
    cdef readonly double log_weight
    cdef readonly bint serial, rounded
    cdef Sums values  # its arena holds the views below too
    cdef double[::1] roundoff  # for each column, the unit roundoff of the coarsest dtype it came in
    cdef Py_ssize_t[::1] missing  # cells, for each column and then the weights

    # Only if serial:
    cdef Sums steps
    cdef Sums seam  # scratch space for the step between two runs
    cdef double[:, ::1] first, last  # a row's values, and then its root weight


cdef inline Moments new_moments(Py_ssize_t width, bint serial):
    return Moments.__new__(Moments, width, serial)
