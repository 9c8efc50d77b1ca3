# Bounded pictures of any number of rows: counts in bins, and the few rows that stand out.
#
# Contract: each depends on the values alone, not on how the rows were cut into blocks and segments.

cimport cython

from streamols._core.arena cimport Arena


cdef enum:
    HISTOGRAM_SIDE = 4096  # bins for each sign
    GRID_SCRATCH = 3  # rows


ctypedef struct Axis:
    double least, greatest
    double width  # the least power of two with which the bins span the values


@cython.final
cdef class Grid:
    cdef Arena arena
    cdef Axis x, y
    cdef double[:, ::1] counts  # bin i of an axis starts at i · width, and is stored at i mod their number


@cython.final
cdef class Ranking:  # the rows with the greatest keys, in no order; of equals, the earliest
    cdef Arena arena
    cdef Py_ssize_t capacity, size, weakest
    cdef double threshold
    cdef double[::1] keys, counts
    cdef Py_ssize_t[::1] rows
    cdef double[:, ::1] values


cdef void add_to_histogram(
    double[:, ::1] counts, const double[::1] values, const double[::1] weights, Py_ssize_t length,
    double[::1] scratch,
) noexcept nogil
# Points whose y is not finite are passed over.
cdef void add_to_grid(
    Grid grid, const double[::1] x, const double[::1] y, const double[::1] weights, Py_ssize_t length,
    double[:, ::1] scratch, Grid spare,
) noexcept nogil
# Consider a block's rows of positive count, by the size of their keys. NaN does not rank.
cdef void rank(
    Ranking ranking, const double[::1] keys, const double[::1] counts, const double[:, ::1] columns,
    Py_ssize_t first_row, Py_ssize_t length,
) noexcept nogil
