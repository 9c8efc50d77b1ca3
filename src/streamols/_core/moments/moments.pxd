# Everything that is kept of a run of rows.
#
# Serial moments also sum the differences of consecutive weighted rows, √w·[x 1], for Durbin-Watson.
# They are centred like any rows, with the differences of √w in the part of the root weights.

cimport cython
from libc.math cimport hypot, sqrt
from libc.stdint cimport int64_t

from streamols._core.arena cimport new_pair_vector
from streamols._core.arithmetic cimport dd
from streamols._core.moments.sums cimport Sums, norm_of, set_product


# Sums over the rows in use, each with its own weight w and its discount d. Σ w·d is the weight of the
# moments.
cdef enum:
    DISCOUNTS, SQUARED_DISCOUNTS, WEIGHTED_SQUARED_DISCOUNTS, DISCOUNTED_LOG_WEIGHTS  # d, d², w·d², d·ln w
    N_DISCOUNT_SUMS


cdef enum:  # see short.pyx
    SPENT, ALLOWED


@cython.final
cdef class Moments:
    cdef readonly Py_ssize_t width
    cdef readonly int64_t n_rows, n_dropped, n_excluded, n_read
    cdef readonly double log_weight
    cdef readonly bint serial, rounded
    cdef Sums values  # its arena holds the views below too
    cdef double[::1] roundoff  # for each column, the unit roundoff of the coarsest dtype it came in
    cdef Py_ssize_t[::1] missing  # cells, for each column and then the weights

    # The error budget of short chunks:
    cdef double[:, ::1] allowance  # SPENT and ALLOWED, for each column
    cdef int64_t next_check  # the number of rows from which it may be raised

    # Only if rows are discounted:
    cdef readonly double half_life  # else 0
    cdef int64_t n_idle  # selected rows since the last one in use
    cdef dd.Pair[N_DISCOUNT_SUMS] discount_sums

    # Only if something was taken out of the columns, whose rounding is still in them:
    cdef double[:, ::1] former_lengths  # about the mean, and about zero

    # Only if serial:
    cdef Sums steps
    cdef Sums seam  # scratch space for the step between two runs
    cdef double[:, ::1] first, last  # a row's values, and then its root weight


cdef enum:
    ABOUT_MEAN, ABOUT_ZERO


cdef extern from *:
    const double NOTHING_LEFT "1e-14"  # of a column's former length; the sums cannot tell less from zero


cdef inline double former_length(Moments moments, int about, Py_ssize_t column) noexcept nogil:
    return moments.former_lengths[about, column] if moments.former_lengths.shape[0] else 0.0


cdef inline int note_former_lengths(Moments moments, Moments former) except -1:
    """And clear a column of which only rounding is left."""
    cdef double norm, length
    cdef Py_ssize_t i, j
    moments.former_lengths = new_pair_vector(moments.values.arena, moments.width)
    for j in range(moments.width):
        norm = max(norm_of(former.values, j), former_length(former, ABOUT_MEAN, j))
        length = hypot(norm, former.values.origin[j] * sqrt(former.values.weight.hi))
        moments.former_lengths[<int>ABOUT_MEAN, j], moments.former_lengths[<int>ABOUT_ZERO, j] = norm, length
        if norm_of(moments.values, j) <= NOTHING_LEFT * norm:
            for i in range(moments.width):
                set_product(moments.values, i, j, dd.of(0.0))
    return 0


cdef inline Moments new_moments(Py_ssize_t width, bint serial):
    return Moments.__new__(Moments, width, serial)
