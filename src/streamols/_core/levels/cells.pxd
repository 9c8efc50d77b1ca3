# The combinations of levels that occur, grouped by the level of one factor, the lead.
#
# A cell is a row of `table`: its count of rows, and then its level of each other factor, in their order.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from streamols._core.arithmetic cimport dd
from streamols._core.levels.by_level cimport weight_at


cdef enum:
    COUNT = 0


@cython.final
cdef class Cells:
    cdef readonly Py_ssize_t lead
    cdef const int64_t[::1] starts  # of each of the lead's levels, and then the number of cells
    cdef const int32_t[:, ::1] table
    cdef const double[:, ::1] weights  # cell × part; None if the counts are the weights


cdef inline dd.Pair cell_weight(Cells cells, Py_ssize_t cell) noexcept nogil:
    return dd.of(cells.table[cell, COUNT]) if cells.weights is None else weight_at(cells.weights, cell)


cdef inline Py_ssize_t column_of(Cells cells, Py_ssize_t factor) noexcept nogil:
    """Of a factor other than the lead."""
    return factor + (factor < cells.lead)


cdef inline uint64_t mixed(uint64_t digest, uint64_t word) noexcept nogil:
    """Its high bits depend on all of both."""
    return ((digest ^ (digest >> 32)) + word) * 0x9E3779B97F4A7C15ULL
