"""Matrices with a row of moments for each group: merging, rearranging and solving them."""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport LANES, PADDING, prefetch
from streamols._core.batched.lane_solver cimport Solver, close_solver, fit_lanes, open_solver
from streamols._core.batched.lanes cimport (
    HEAD_SIZE, MEAN_SIZE, N_ROWS, N_SEEN, Gap, Head, load_records, merge_lanes, new_gaps, new_states,
    numbers_of, point_at, record_size, store_records,
)
from streamols._core.batched.record cimport product_at, read_record
from streamols._core.moments.moments cimport Moments, new_moments

from functools import partial

import numpy as np

from streamols._core.batched.estimates import Estimates
from streamols._core.threads import cut, fold

cnp.import_array()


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
    double** lanes, double* records, Py_ssize_t size, const Py_ssize_t[::1] places, Py_ssize_t first,
    double* spare,
) noexcept nogil:
    """Point at the records for places `first` on, and start to fetch the next ones."""
    cdef Py_ssize_t k, line
    for k in range(first, first + LANES):
        lanes[k - first] = records + places[k] * size if k < places.shape[0] else spare
    for k in range(first + LANES, min(first + 2 * LANES, places.shape[0])):
        for line in range(min(size // PADDING + 1, 16)):
            prefetch(records + places[k] * size + line * PADDING, 0, 2)


def merge_records(total, places, records):
    cdef Py_ssize_t width = width_of(total)
    cdef Py_ssize_t size = record_size(width)
    cdef const Py_ssize_t[::1] targets = np.ascontiguousarray(places, dtype=np.intp)
    cdef Arena arena = Arena.__new__(Arena)
    cdef Head* earlier = new_states(arena, width, 1)
    cdef Head* later = new_states(arena, width, 1)
    cdef Gap* gaps = new_gaps(arena, width)
    cdef double* spare = arena.zeros(size)
    cdef double* sums = numbers_of(total)
    cdef double* addends = numbers_of(records)
    cdef double* lanes[LANES]
    cdef Py_ssize_t first = 0
    if records.shape != (len(places), size):
        raise ValueError("each record needs a place among records of its size")
    check_places(places, len(total))
    with nogil:
        while first < targets.shape[0]:
            point_at(lanes, addends, size, targets.shape[0], first, 1, spare)
            load_records(later, lanes, size)
            choose(lanes, sums, size, targets, first, spare)
            load_records(earlier, lanes, size)
            merge_lanes(earlier, earlier, later, gaps, width)
            store_records(lanes, earlier, size)
            first += LANES


def take_columns(records, columns):
    cdef Py_ssize_t width = width_of(records)
    cdef const Py_ssize_t[::1] sources = np.ascontiguousarray(columns, dtype=np.intp)
    cdef Py_ssize_t new_width = sources.shape[0]
    cdef Py_ssize_t i, j, at, _
    if list(columns) == list(range(width)):
        return records
    check_places(np.maximum(sources, 0), width)
    taken = np.zeros((len(records), record_size(new_width)))
    cdef const double* old = numbers_of(records)
    cdef double* new = numbers_of(taken)
    for _ in range(len(records)):
        memcpy(new, old, HEAD_SIZE * sizeof(double))
        for i in range(new_width):
            if sources[i] < 0:
                continue
            memcpy(new + HEAD_SIZE + MEAN_SIZE * i, old + HEAD_SIZE + MEAN_SIZE * sources[i], MEAN_SIZE * 8)
            for j in range(i + 1):
                if sources[j] >= 0:
                    at = product_at(width, sources[i], sources[j])
                    memcpy(new + product_at(new_width, i, j), old + at, 2 * sizeof(double))
        old += record_size(width)
        new += record_size(new_width)
    return taken


def moments_of(records, Py_ssize_t place, roundoff):
    cdef Moments moments = new_moments(width_of(records), False)
    cdef Py_ssize_t j
    read_record(&moments.state, numbers_of(records[place]))
    moments.n_read = moments.state.n_rows + moments.state.n_dropped
    for j in range(moments.state.values.width):
        moments.roundoff[j] = roundoff[j]
    return moments


def fit_some(records, const Py_ssize_t[::1] order, problem, estimates, Py_ssize_t first, Py_ssize_t stop):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Solver solver
    open_solver(&solver, arena, problem, estimates)
    cdef Py_ssize_t size = record_size(solver.width)
    cdef Head* state = new_states(arena, solver.width, 1)
    cdef double* spare = arena.zeros(size)
    cdef double* source = numbers_of(records)
    cdef double* lanes[LANES]
    with nogil:
        while first < stop:
            choose(lanes, source, size, order, first, spare)
            load_records(state, lanes, size)
            fit_lanes(&solver, state, first, 1, stop)
            first += LANES
    close_solver(&solver)
    return stop


def fit_records(records, order, problem, n_threads=None):
    if width_of(records) != len(problem.roundoff):
        raise ValueError("the problem and the records differ in width")
    check_places(order, len(records))
    estimates = Estimates.empty(len(order), problem.n_terms)
    task = partial(fit_some, records, np.ascontiguousarray(order, dtype=np.intp), problem, estimates)
    fold(task, max, cut(len(order), problem.cycles, PADDING), n_threads)
    return estimates
