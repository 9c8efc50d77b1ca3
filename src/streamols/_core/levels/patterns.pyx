"""Fewer cells that give the same Schur complement.

Levels of the lead that have the same cells add the same to it, so one of them, a pattern, stands for all. A
factor that does not vary within a level has no part in that: workers who never move differ only in their
years.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from streamols._core.arithmetic.simd cimport HI
from streamols._core.levels.cells cimport COUNT, Cells, cell_weight, mixed

import numpy as np

from streamols._core.levels.dictionary import Dictionary
from streamols._core.threads import cut, fold


cdef enum:
    SAMPLE_STEP = 17
    SAMPLED_FROM = 1 << 14  # levels
    CYCLES_PER_CELL = 6


cdef extern from *:
    const double WORTHWHILE "0.7"  # the greatest share of the cells that is worth a copy


cdef inline bint varies(Cells cells, Py_ssize_t level, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t cell
    for cell in range(cells.starts[level] + 1, cells.starts[level + 1]):
        if cells.table[cell, column] != cells.table[cell - 1, column]:
            return True
    return False


def digest(Cells cells, const int64_t[::1] levels, int64_t[::1] out, Py_ssize_t start, Py_ssize_t stop):
    """Whatever the order of their cells. A chance match would only slow the solve, not spoil it."""
    cdef const int32_t[:, ::1] table = cells.table
    cdef uint8_t[::1] counts = np.zeros(table.shape[1], np.uint8)
    cdef bint weighted = cells.weights is not None
    cdef uint64_t total, own
    cdef Py_ssize_t number, level, cell, k
    with nogil:
        for number in range(start, stop):
            level, total = levels[number], 0
            for k in range(1, table.shape[1]):
                counts[k] = varies(cells, level, k)
            for cell in range(cells.starts[level], cells.starts[level + 1]):
                own = table[cell, COUNT]
                if weighted:
                    memcpy(&own, &cells.weights[cell, HI], sizeof(double))
                for k in range(1, table.shape[1]):
                    own = mixed(own, (<uint64_t>table[cell, k] + 1) * counts[k] << 20)
                total += mixed(own, 1)
            out[number] = <int64_t>total
    return 0


cdef tuple find_patterns(Cells cells, levels, n_threads):
    """A level of each kind, and how many there are of it."""
    digests = np.empty(len(levels), np.int64)
    bounds = cut(len(levels), CYCLES_PER_CELL * len(cells) // cells.starts.shape[0] + 1)
    fold(lambda start, stop: digest(cells, levels, digests, start, stop), min, bounds, n_threads)
    kinds = Dictionary().number(digests, n_threads=n_threads)
    repeats = np.bincount(kinds).astype(float)
    patterns = np.empty(len(repeats), np.int64)
    patterns[kinds] = levels
    return patterns, repeats


cdef Cells copy_patterns(
    Cells cells, const int64_t[::1] levels, const double[::1] repeats, const Py_ssize_t[::1] firsts
):
    starts = np.concatenate([[0], np.diff(cells.starts)[levels].cumsum()])
    cdef const int64_t[::1] places = starts
    cdef int32_t[:, ::1] table = np.ones((places[levels.shape[0]], cells.table.shape[1]), np.int32)
    cdef double[:, ::1] weights = np.zeros((table.shape[0], 2))
    cdef Py_ssize_t number, first, cell, k, no_node
    cdef bint counts
    with nogil:
        for number in range(levels.shape[0]):
            first = cells.starts[levels[number]] - places[number]
            for cell in range(places[number], places[number + 1]):
                weights[cell, HI] = repeats[number] * cell_weight(cells, first + cell).hi
            for k in range(1, table.shape[1]):
                counts, no_node = varies(cells, levels[number], k), firsts[table.shape[1]] - firsts[k]
                for cell in range(places[number], places[number + 1]):
                    table[cell, k] = cells.table[first + cell, k] if counts else no_node
    return Cells(cells.lead, starts, table, weights)


def patterns_of(Cells cells not None, firsts, n_threads):
    """The cells themselves, if a sample shows that too little would be saved."""
    sizes = np.diff(cells.starts)
    if len(sizes) >= SAMPLED_FROM:
        sample = np.arange(0, len(sizes), SAMPLE_STEP)
        patterns, _ = find_patterns(cells, sample[sizes[sample] > 1], n_threads)
        if sizes[patterns].sum() > WORTHWHILE * sizes[sample].sum():
            return cells
    patterns, repeats = find_patterns(cells, np.flatnonzero(sizes > 1), n_threads)
    return copy_patterns(cells, patterns, repeats, firsts)
