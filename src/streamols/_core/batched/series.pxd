# The rows that windows slide over, read a stretch at a time.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.rows.layout cimport Layout


@cython.final
cdef class Series:
    cdef Py_ssize_t width
    cdef readonly Py_ssize_t count
    cdef Arena arena
    cdef list parts
    cdef const Layout** layouts
    cdef Py_ssize_t[::1] starts  # of each part
    cdef Py_ssize_t[:, ::1] places  # each part's column for each of the model's, or -1 for zeros
    cdef Py_ssize_t[:, ::1] unknown  # each part's columns for levels that the model lacks, up to a -1
    cdef bint has_low  # some column needs more than 53 bits
    cdef bint is_reordered
    cdef double[:, ::1] reordered  # for each item its values, its weight, and any low parts

    cdef Py_ssize_t part_of(self, Py_ssize_t row) noexcept nogil
    cdef void read_part(
        self, Py_ssize_t part, Py_ssize_t start, Py_ssize_t count, double[:, ::1] hi, double[:, ::1] lo
    ) noexcept nogil
    # Some items by column, and then their weights: not positive for an unusable item, and negative for one
    # that has no level of the model.
    cdef void read(
        self, Py_ssize_t first, Py_ssize_t count, double[:, ::1] hi, double[:, ::1] lo
    ) noexcept nogil
