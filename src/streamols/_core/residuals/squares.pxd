# Sums for testing the square of each number, as one more predictor.
#
# A number x counts in its standard deviations from its mean, as t, so that a clock keeps its digits.
# Beside x and a constant, t² spans what x² does. Where the model has no constant, x·t takes its place.
#
# Contract: `add_block` follows `whiten`, and spoils the block's cells.

cimport cython

from streamols._core.residuals.whitened cimport Whitened


@cython.final
cdef class SquareSums:
    cdef Whitened rows  # its block's arena holds the views below too
    cdef double[::1] means, scales
    cdef bint has_constant
    cdef double[:, ::1] multiples  # number × row
    cdef double[:, ::1] own_sums, residual_sums  # number × lane
    cdef double[:, ::1] vector_sums

    cdef void add_square(self, Py_ssize_t number) noexcept nogil
    cdef void add_block(self) noexcept nogil
    cdef read(self)
