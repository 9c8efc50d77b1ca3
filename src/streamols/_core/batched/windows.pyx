"""From groups and times to the items of each window. The contract is in windows.pxd."""

cimport cython
from libc.stdint cimport int32_t, uint64_t

from functools import partial

import numpy as np

from streamols._core.threads import cut, fold


ctypedef fused instant:
    int64_t
    double


cdef enum:
    CYCLES_PER_ITEM = 10


def arrange(const int32_t[::1] groups, Py_ssize_t n_groups):
    cdef Py_ssize_t[::1] cursors = np.zeros(n_groups + 1, dtype=np.intp)
    cdef Py_ssize_t n_rows = groups.shape[0]
    cdef Py_ssize_t n_runs = 0
    cdef int32_t previous = -1
    cdef Py_ssize_t[::1] order, places
    cdef Py_ssize_t row, place
    for row in range(n_rows):
        if not 0 <= groups[row] < n_groups:
            raise IndexError(f"no group {groups[row]} among {n_groups}")
        cursors[groups[row] + 1] += 1
        n_runs += groups[row] != previous
        previous = groups[row]
    if n_runs == np.count_nonzero(cursors):
        codes = np.asarray(groups)
        changes = np.flatnonzero(codes[1:] != codes[:n_rows - 1]) + 1
        return np.concatenate([[0], changes, [n_rows]]), None, None
    bounds = np.cumsum(cursors)
    cursors = bounds.copy()
    order, places = np.empty((2, n_rows), dtype=np.intp)
    with nogil:
        for row in range(n_rows):
            places[row] = place = cursors[groups[row]]
            order[place] = row
            cursors[groups[row]] = place + 1
    return bounds, np.asarray(order), np.asarray(places)


cdef inline bint has_left(instant then, instant now, uint64_t oldest, double length) noexcept nogil:
    if instant is double:
        return then <= now - length and then != now
    else:
        return <uint64_t>now - <uint64_t>then > oldest


cdef Py_ssize_t shorten(
    Windows windows, const instant[::1] times, uint64_t oldest, double length, Py_ssize_t first,
    Py_ssize_t stop,
) noexcept nogil:
    """Move the starts past the items that are too old."""
    cdef Py_ssize_t start = windows.starts[first]
    cdef Py_ssize_t inside = first
    cdef Py_ssize_t span = 0
    cdef Py_ssize_t item
    while start < inside:
        item = (start + inside) // 2
        if has_left(times[item], times[first], oldest, length):
            start = item + 1
        else:
            inside = item
    for item in range(first, stop):
        start = max(start, windows.starts[item])
        while has_left(times[start], times[item], oldest, length):
            start += 1
        windows.starts[item] = start
        span = max(span, item - start + 1)
    return span


@cython.final
cdef class Windows:
    def __init__(
        self, Py_ssize_t count, n_rows=None, n_early=0, bounds=None, order=None, times=None, length=None,
        double half_life=0.0, bint ages_in_time=False, n_threads=None,
    ):
        self.count = count
        self.span = min(n_rows or count, count)
        self.n_early = min(n_early, count)
        self.expands = self.span == count and length is None
        self.half_life = half_life
        self.is_regular = not count or (bounds is None and length is None)
        if any([values is not None and len(values) != count for values in (order, times)]):
            raise ValueError("the order and the times need an entry for each item")
        if order is not None:
            self.is_reordered, self.order = True, order
        if times is not None and times.dtype.kind == "f":
            self.has_times, self.times = ages_in_time, times
        elif times is not None:
            self.has_ticks, self.ticks = ages_in_time, times
        if not self.is_regular:
            self.starts, self.marks = np.empty(count, dtype=np.intp), np.empty(count, dtype=np.uint8)
            bounds = np.asarray([0, count] if bounds is None else bounds, dtype=np.intp)
            task = partial(self.find_starts, bounds, times, length)
            self.span = fold(task, max, cut(count, CYCLES_PER_ITEM), n_threads)

    def find_starts(self, const Py_ssize_t[::1] bounds, times, length, Py_ssize_t first, Py_ssize_t stop):
        """Returns the most items in one of these windows."""
        cdef Py_ssize_t group = np.searchsorted(bounds, first, "right") - 1
        cdef bint is_cut = length is not None
        cdef bint is_float = is_cut and times.dtype.kind == "f"
        cdef double float_length = length if is_float else 0.0
        cdef uint64_t oldest = min(-(-length // 1) - 1, 2**64 - 1) if is_cut and not is_float else 0
        cdef Py_ssize_t span = 0
        cdef Py_ssize_t item
        with nogil:
            for item in range(first, stop):
                while item >= bounds[group + 1]:
                    group += 1
                self.starts[item] = max(bounds[group], item - self.span + 1)
                self.marks[item] = mark(item - bounds[group], self.n_early)
                span = max(span, item - self.starts[item] + 1)
            if is_float:
                span = shorten[double](self, self.times, oldest, float_length, first, stop)
            elif is_cut:
                span = shorten[int64_t](self, self.ticks, oldest, float_length, first, stop)
        return span
