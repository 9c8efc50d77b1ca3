"""Finding the rows that are alone in a level, again and again, and taking them out of the sums.

The sums of such a level are its row. The exclusive or of its cells' numbers is its cell.
"""

from libc.stdint cimport int64_t

from streamols._core.arithmetic cimport dd, qdd
from streamols._core.levels.cells cimport Cells, cell_weight, column_of
from streamols._core.levels.by_level cimport add_weight, weight_at

import numpy as np


cdef Py_ssize_t lead_level(Cells cells, Py_ssize_t cell) noexcept nogil:
    cdef Py_ssize_t low = 0
    cdef Py_ssize_t high = cells.starts.shape[0] - 1
    while high - low > 1:
        if cells.starts[(low + high) // 2] <= cell:
            low = (low + high) // 2
        else:
            high = (low + high) // 2
    return low


cdef void mark_cells(Cells cells, const Py_ssize_t[::1] firsts, int64_t[::1] marks) noexcept nogil:
    cdef Py_ssize_t level, cell, factor
    for level in range(cells.starts.shape[0] - 1):
        for cell in range(cells.starts[level], cells.starts[level + 1]):
            for factor in range(firsts.shape[0]):
                marks[firsts[factor] + (
                    level if factor == cells.lead else cells.table[cell, column_of(cells, factor)]
                )] ^= cell


def remove(
    Cells cells, const Py_ssize_t[::1] firsts not None, double[:, :, ::1] table not None,
    int64_t[::1] counts not None, double[:, ::1] weights, double most_weight,
):
    cdef Py_ssize_t n_levels = counts.shape[0]
    cdef int64_t[::1] marks = np.zeros(n_levels, np.int64)
    cdef int64_t[::1] waiting = np.empty(n_levels, np.int64)
    cdef int64_t[::1] removed = np.empty(n_levels, np.int64)
    cdef Py_ssize_t n_waiting = 0
    cdef Py_ssize_t n_removed = 0
    cdef Py_ssize_t level, other, cell, factor, quad
    with nogil:
        if cells is not None:
            mark_cells(cells, firsts, marks)
        for level in range(n_levels):
            if counts[level] == 1:
                waiting[n_waiting] = level
                n_waiting += 1
        while n_waiting:
            n_waiting -= 1
            level = waiting[n_waiting]
            cell = marks[level]
            if counts[level] != 1:
                continue
            if weights is not None:
                if cells is not None:  # exact, where the level's own has been subtracted from
                    dd.store(&weights[level, 0], &weights[level, 1], cell_weight(cells, cell))
                if weights[level, 0] > most_weight:
                    continue
            counts[level] = 0
            removed[n_removed] = level
            n_removed += 1
            if cells is None:
                continue
            for factor in range(firsts.shape[0]):
                other = firsts[factor] + (
                    lead_level(cells, cell) if factor == cells.lead
                    else cells.table[cell, column_of(cells, factor)]
                )
                if other == level:
                    continue
                marks[other] ^= cell
                counts[other] -= 1
                if counts[other] == 1:
                    waiting[n_waiting] = other
                    n_waiting += 1
                if weights is not None:
                    add_weight(weights, other, dd.negated(weight_at(weights, level)))
                for quad in range(table.shape[0]):
                    qdd.add_to_record(table[quad], other, qdd.negated(qdd.record(table[quad], level)))
    levels = np.asarray(removed[:n_removed])
    return levels, np.asarray(marks)[levels]
