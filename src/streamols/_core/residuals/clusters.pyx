"""Sums of the rows' scores by cluster."""

cimport cython
from libc.stdint cimport int32_t, uint8_t

from streamols._core.arena cimport copy_vector
from streamols._core.arithmetic cimport qdd
from streamols._core.arithmetic.qdd cimport QUAD
from streamols._core.arithmetic.simd cimport (
    LANES, PADDING, fetch_beyond, prefetch, round_up, vec, vload, vstore,
)
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.whitened cimport Whitened, new_whitened, whiten_only
from streamols._core.rows.rows cimport Rows

import numpy as np


cdef enum:
    AHEAD = 32  # rows, for prefetching the sums of many clusters
    NOWHERE = -1


def width_of(Basis basis not None):
    return round_up(basis.n_numbers + 1 + (basis.n_levels + 1 if basis.n_levels else 0), QUAD)


@cython.final
cdef class Scores:
    cdef readonly object totals
    cdef Py_ssize_t start, n_rows, one
    cdef double[:, ::1] values  # row × [z, 1], times share · residual
    cdef int32_t[:, ::1] slots  # factor × row
    cdef uint8_t[::1] usable  # of all the data's rows

    def __cinit__(self, Whitened rows not None, uint8_t[::1] usable not None, Py_ssize_t capacity):
        self.one, self.usable = rows.n_numbers, usable
        self.values = np.empty((capacity + PADDING, round_up(self.one + 1, QUAD)))
        self.slots = np.empty((rows.n_factors, capacity), np.int32)

    cdef void take(self, Whitened rows) noexcept nogil:
        """Append a block's."""
        cdef Py_ssize_t first = self.n_rows
        cdef Py_ssize_t count = rows.block.count
        cdef uint8_t* usable = &self.usable[rows.block.start]
        cdef const double* shares = &rows.share[0]
        cdef vec score
        cdef Py_ssize_t j, row
        for row from 0 <= row < rows.block.length by LANES:
            score = vload(&rows.share[row]) * vload(&rows.residual[row])
            for j in range(self.one + 1):
                vstore(&rows.scratch[j, row], vload(&rows.z[j, row]) * score)
        for j in range(0, self.one + 1, 4):
            for row in range(0, count, 4):
                qdd.transpose(
                    &rows.scratch[j, row], rows.block.stride, &self.values[first + row, j],
                    self.values.shape[1]
                )
        for row in range(count):
            usable[row] = shares[row] > 0.0
        for j in range(rows.n_factors):
            for row in range(count):
                self.slots[j, first + row] = <int32_t>rows.slots[j, row]
        self.n_rows += count

    cdef Py_ssize_t add(
        self, const int32_t[::1] all_codes, double[:, ::1] sums, uint8_t[::1] seen
    ) noexcept nogil:
        cdef const int32_t[::1] codes = all_codes[self.start:]
        cdef const double[:, ::1] values = self.values
        cdef const uint8_t[::1] usable = self.usable[self.start:]
        cdef Py_ssize_t n_factors = self.slots.shape[0]
        cdef Py_ssize_t last = codes.shape[0] - 1
        cdef Py_ssize_t row, code, j
        for row in range(self.n_rows):
            fetch_beyond(&values[row, 0])
            fetch_beyond(&codes[row])
            code = codes[min(row + AHEAD, last)]
            if code >= 0:
                prefetch(&sums[code, 0], 1, 3)
                prefetch(&sums[code, values.shape[1] - 1], 1, 3)
            code = codes[row]
            if not usable[row]:
                continue
            if code < 0:
                return self.start + row
            if not seen[code]:  # a store would take the line from the other cores
                seen[code] = True
            for j in range(0, values.shape[1], 4):
                qdd.write(&sums[code, j], qdd.read(&sums[code, j]) + qdd.read(&values[row, j]))
            for j in range(n_factors):
                sums[code, self.one + self.slots[j, row]] += values[row, self.one]
        return NOWHERE

    def add_to(self, const int32_t[::1] codes not None, double[:, ::1] sums not None, uint8_t[::1] seen):
        cdef Py_ssize_t unlabelled
        with nogil:
            unlabelled = self.add(codes, sums, seen)
        return unlabelled


def find_scores(Rows data not None, Basis basis not None, usable, Py_ssize_t start, Py_ssize_t stop):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef Scores scores = Scores(rows, usable, stop - start)
    scores.start = start
    with nogil:
        while start < stop and whiten_only(rows, start, stop, True):
            scores.take(rows)
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    scores.totals = copy_vector(rows.totals)
    return scores


def add_scores(
    Rows data not None, Basis basis not None, usable, const int32_t[::1] codes not None,
    double[:, ::1] sums not None, uint8_t[::1] seen not None, Py_ssize_t start, Py_ssize_t stop,
):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef Scores scores = Scores(rows, usable, rows.block.capacity)
    cdef Py_ssize_t unlabelled = NOWHERE
    with nogil:
        while unlabelled == NOWHERE and start < stop and whiten_only(rows, start, stop, True):
            scores.start, scores.n_rows = start, 0
            scores.take(rows)
            unlabelled = scores.add(codes, sums, seen)
            start += rows.block.count
    if unlabelled == NOWHERE and start < stop:
        data.raise_fault(True)
    return copy_vector(rows.totals), unlabelled


def stay_nested(
    const int32_t[::1] levels not None, const int32_t[::1] clusters not None,
    const uint8_t[::1] usable not None, int32_t[::1] homes not None,
):
    cdef bint is_nested = True
    cdef Py_ssize_t row
    with nogil:
        for row in range(levels.shape[0]):
            if usable[row]:
                if homes[levels[row]] != clusters[row] and homes[levels[row]] != NOWHERE:
                    is_nested = False
                    break
                homes[levels[row]] = clusters[row]
    return is_nested
