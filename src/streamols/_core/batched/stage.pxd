# What windows slide over, and one thread's work space for it.

cimport cython

from streamols._core.arithmetic.simd cimport LANES, vec
from streamols._core.batched.lane_solver cimport Fits
from streamols._core.batched.lanes cimport Lanes
from streamols._core.batched.series cimport Series
from streamols._core.batched.windows cimport Windows


cdef enum:  # a thread's states. Suffix k is state SUFFIXES + k.
    ITEM, PREFIX, WINDOW, SUFFIXES


@cython.final
cdef class Items:
    """What windows slide over: the rows of a series, or else records."""

    cdef Series rows
    cdef Windows windows  # of the rows
    cdef Fits fits
    cdef bint has_records
    cdef double[:, ::1] records
    cdef Py_ssize_t width, size, count
    cdef double half_life

    cdef Items new_records(self, Py_ssize_t count)


@cython.final
cdef class Stage:
    """One thread's work space: a stretch of items for each lane, and the states that they are added to."""

    cdef Lanes lanes  # its arena holds the views below too
    cdef Items items
    cdef Py_ssize_t[LANES] firsts, counts  # of the stretches
    cdef Py_ssize_t[LANES] offsets  # of their rows in `hi` and `lo`
    cdef double[LANES] lengths  # the counts again
    cdef double[:, ::1] hi, lo  # as `Series.read` gives them, and then the times
    cdef vec[:, ::1] row  # the parts of one of those in each lane

    cdef void read(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t offset) noexcept nogil
    cdef Py_ssize_t fill(self) noexcept nogil
    cdef void fetch(self, Py_ssize_t k, bint backwards) noexcept nogil
    cdef void take_row(self, Lanes lanes, Py_ssize_t k) noexcept nogil
    cdef void extend(self, Py_ssize_t out, Py_ssize_t state, Py_ssize_t k, bint backwards) noexcept nogil
    cdef Py_ssize_t join(self, const Py_ssize_t* suffixes, bint may_spoil) noexcept nogil
