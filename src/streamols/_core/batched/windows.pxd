# Which items each window holds. Items stand group by group, and one window ends at each.
#
# Contract: a window starts no earlier than the one before it, and holds at least its own item.

cimport cython
from libc.stdint cimport int64_t, uint8_t


cdef enum:  # an item's marks
    OPENS_GROUP = 1
    IS_EARLY = 2  # its window is not fitted


@cython.final
cdef class Windows:
    cdef Py_ssize_t count
    cdef Py_ssize_t span  # the most items in a window
    cdef Py_ssize_t n_early  # in each group
    cdef bint is_regular  # one group, and windows of `span` items: there are no `starts` or `marks`
    cdef bint is_reordered, has_ticks, has_times
    cdef bint expands  # no item ever leaves
    cdef double half_life  # 0 for none. In the unit of the ticks or times, or else in items.
    cdef Py_ssize_t[::1] starts
    cdef uint8_t[::1] marks
    cdef const Py_ssize_t[::1] order  # each item's row
    cdef const int64_t[::1] ticks
    cdef const double[::1] times


cdef inline Py_ssize_t start_of(Windows windows, Py_ssize_t item) noexcept nogil:
    return max(item - windows.span + 1, 0) if windows.is_regular else windows.starts[item]


cdef inline uint8_t mark(Py_ssize_t n_before, Py_ssize_t n_early) noexcept nogil:
    return OPENS_GROUP * (n_before == 0) + IS_EARLY * (n_before < n_early)


cdef inline uint8_t marks_of(Windows windows, Py_ssize_t item) noexcept nogil:
    return mark(item, windows.n_early) if windows.is_regular else windows.marks[item]


cdef inline Py_ssize_t row_of(Windows windows, Py_ssize_t item) noexcept nogil:
    return windows.order[item] if windows.is_reordered else item


cdef inline void read_times(
    Windows windows, Py_ssize_t first, Py_ssize_t count, double[::1] hi, double[::1] lo
) noexcept nogil:
    """Each as the exact sum of two parts."""
    cdef int64_t tick
    cdef Py_ssize_t k
    for k in range(count):
        if windows.has_times:
            hi[k], lo[k] = windows.times[first + k], 0.0
        else:
            tick = windows.ticks[first + k] if windows.has_ticks else first + k
            hi[k], lo[k] = tick - (tick & 0xFFFF), tick & 0xFFFF
