"""Matrices with a row of moments for each group: merging, rearranging and solving them."""

from libc.math cimport sqrt

from streamols._core.arithmetic.simd cimport LANES, PADDING, prefetch
from streamols._core.batched.lane_solver cimport Fits, LaneSolver, fit_lanes, require_range
from streamols._core.batched.lanes cimport Lanes, load_records, merge_lanes
from streamols._core.batched.record cimport (
    HEAD_SIZE, MEAN_SIZE, N_ROWS, N_SEEN, mean_at, product_at, read_record, record_size,
)
from streamols._core.batched.transposing cimport load_lanes, store_lanes
from streamols._core.moments.moments cimport Moments, new_moments

from functools import partial

import numpy as np

from streamols._core.threads import cut, fold


cdef enum:
    EARLIER, LATER, N_STATES


cdef enum:
    MOST_PREFETCHED = 128  # numbers of each record


def size_of(Py_ssize_t width):
    return record_size(width)


cdef Py_ssize_t width_of(records) except -1:
    cdef Py_ssize_t size = records.shape[1]
    cdef Py_ssize_t width = <Py_ssize_t>sqrt(size) - 2
    if width < 1 or record_size(width) != size:
        raise ValueError(f"{size} numbers are no record")
    return width


cdef int check_places(places, Py_ssize_t count) except -1:
    if len(places) and not 0 <= places.min() <= places.max() < count:
        raise IndexError(f"a place is not among {count}")
    return 0


def counts_of(records):
    return records[:, N_ROWS], records[:, N_SEEN]


cdef void choose(
    double** rows, const double[:, ::1] records, const Py_ssize_t[::1] places, Py_ssize_t first,
    double[::1] spare,
) noexcept nogil:
    """Point at the records for places `first` on, and start to fetch the next ones."""
    cdef Py_ssize_t k, field
    for k in range(first, first + LANES):
        if k < places.shape[0]:
            rows[k - first] = <double*>&records[places[k], 0]
        else:
            rows[k - first] = &spare[0]
    for k in range(first + LANES, min(first + 2 * LANES, places.shape[0])):
        for field from 0 <= field < min(records.shape[1], <Py_ssize_t>MOST_PREFETCHED) by PADDING:
            prefetch(&records[places[k], field], 0, 2)


def merge_records(total, places, records):
    cdef Lanes lanes = Lanes(width_of(total), N_STATES)
    cdef const Py_ssize_t[::1] targets = np.ascontiguousarray(places, dtype=np.intp)
    cdef double[:, ::1] sums = total
    cdef const double[:, ::1] addends = records
    cdef double* rows[LANES]
    cdef Py_ssize_t first
    if records.shape != (len(places), lanes.size):
        raise ValueError("each record needs a place among records of its size")
    check_places(places, len(total))
    with nogil:
        for first from 0 <= first < targets.shape[0] by LANES:
            load_records(lanes, LATER, addends, first, 1)
            choose(rows, sums, targets, first, lanes.discard)
            load_lanes(&lanes.states[EARLIER, 0], rows, lanes.size)
            merge_lanes(lanes, EARLIER, EARLIER, LATER)
            store_lanes(rows, &lanes.states[EARLIER, 0], lanes.size)


def take_columns(records, columns):
    cdef Py_ssize_t width = width_of(records)
    cdef const Py_ssize_t[::1] sources = np.ascontiguousarray(columns, dtype=np.intp)
    cdef Py_ssize_t new_width = sources.shape[0]
    cdef Py_ssize_t[::1] fields = np.full(record_size(new_width), -1, dtype=np.intp)
    cdef Py_ssize_t i, j, k, at
    if list(columns) == list(range(width)):
        return records
    check_places(np.maximum(sources, 0), width)
    for k in range(HEAD_SIZE):
        fields[k] = k
    for i in range(new_width):
        if sources[i] < 0:
            continue
        for k in range(MEAN_SIZE):
            fields[mean_at(i, k)] = mean_at(sources[i], k)
        for j in range(i + 1):
            if sources[j] >= 0:
                at = product_at(width, max(sources[i], sources[j]), min(sources[i], sources[j]))
                for k in range(2):
                    fields[product_at(new_width, i, j) + k] = at + k
    cdef const double[:, ::1] old = records
    cdef double[:, ::1] new = np.empty((old.shape[0], fields.shape[0]))
    for i in range(old.shape[0]):
        for k in range(fields.shape[0]):
            new[i, k] = old[i, fields[k]] if fields[k] >= 0 else 0.0
    return np.asarray(new)


def moments_of(records, Py_ssize_t place, roundoff):
    cdef Moments moments = new_moments(width_of(records), False)
    cdef Py_ssize_t j
    read_record(moments, records[place])
    for j in range(moments.width):
        moments.roundoff[j] = roundoff[j]
    return moments


def fit_some(
    const double[:, ::1] records, const Py_ssize_t[::1] order, Fits fits, Py_ssize_t start, Py_ssize_t stop
):
    cdef LaneSolver solver = LaneSolver(fits)
    cdef Lanes lanes = Lanes(fits.width, 1)
    cdef double* rows[LANES]
    cdef Py_ssize_t first
    with nogil:
        for first from start <= first < stop by LANES:
            choose(rows, records, order, first, lanes.nothing)
            load_lanes(&lanes.states[0, 0], rows, lanes.size)
            fit_lanes(solver, lanes, 0, first, 1, stop)
    require_range(solver)
    return stop


def fit_records(records, order, problem, n_threads=None):
    cdef Fits fits = Fits(len(order), *problem)
    if width_of(records) != fits.width:
        raise ValueError("the problem and the records differ in width")
    check_places(order, len(records))
    task = partial(fit_some, records, np.ascontiguousarray(order, dtype=np.intp), fits)
    fold(task, max, cut(len(order), fits.cycles, PADDING), n_threads)
    return fits.estimates
