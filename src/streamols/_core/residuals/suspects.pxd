# The few rows that pull hardest at the coefficients, with all that it takes to leave several out together.
#
# A kept row has the standardized residual, the scaled weight of one observation, z, the slots of its
# levels, and then its place among the levels of each absorbed factor.

cimport cython

from streamols._core.residuals.bins cimport Ranking
from streamols._core.residuals.whitened cimport Whitened


@cython.final
cdef class Suspects:
    cdef Whitened rows  # its block's arena holds the view below too
    cdef Ranking ranking
    cdef double[:, ::1] columns
    cdef Py_ssize_t n_absorbed

    cdef void describe(self, Py_ssize_t row, double standardized) noexcept nogil
    cdef void add_block(
        self, const double[::1] pulls, const double[::1] standardized, Py_ssize_t first_row
    ) noexcept nogil


# The leverage that the slopes alone give each row, and about what its Cook's distance is in step with.
cdef void measure_pulls(
    Whitened rows, const double[::1] standardized, double[::1] leverages, double[::1] pulls
) noexcept nogil
