"""Sums of the rows' scores by cluster. Any thread may find some rows' scores; they are added in order."""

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
    cdef uint8_t[::1] usable

    def __cinit__(self, Rows data not None, Basis basis not None, Py_ssize_t start, Py_ssize_t stop):
        cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
        self.start, self.n_rows, self.one = start, stop - start, basis.n_numbers
        self.values = np.empty((self.n_rows + PADDING, round_up(self.one + 1, QUAD)))
        self.slots = np.empty((rows.n_factors, self.n_rows), np.int32)
        self.usable = np.empty(self.n_rows, np.uint8)
        with nogil:
            while start < stop and whiten_only(rows, start, stop, True):
                self.take(rows, start - self.start)
                start += rows.block.count
        if start < stop:
            data.raise_fault(True)
        self.totals = copy_vector(rows.totals)

    cdef void take(self, Whitened rows, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t count = rows.block.count
        cdef uint8_t* usable = &self.usable[first]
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

    def add_to(self, const int32_t[::1] all_codes not None, double[:, ::1] sums not None, uint8_t[::1] seen):
        cdef const int32_t[::1] codes = all_codes[self.start:self.start + self.n_rows]
        cdef const double[:, ::1] values = self.values
        cdef const uint8_t[::1] usable = self.usable
        cdef Py_ssize_t n_factors = self.slots.shape[0]
        cdef Py_ssize_t last = self.n_rows - 1
        cdef Py_ssize_t unlabelled = NOWHERE
        cdef Py_ssize_t row, code, j
        with nogil:
            for row in range(last + 1):
                fetch_beyond(&values[row, 0])
                fetch_beyond(&codes[row])
                code = codes[min(row + AHEAD, last)]
                if code >= 0:
                    prefetch(&sums[code, 0], 1, 3)
                code = codes[row]
                if not usable[row]:
                    continue
                if code < 0:
                    unlabelled = self.start + row
                    break
                if not seen[code]:  # a store would take the line from the other cores
                    seen[code] = True
                for j in range(0, values.shape[1], 4):
                    qdd.write(&sums[code, j], qdd.read(&sums[code, j]) + qdd.read(&values[row, j]))
                for j in range(n_factors):
                    sums[code, self.one + self.slots[j, row]] += values[row, self.one]
        return unlabelled

    def stay_nested(self, levels, clusters, homes):
        rows = slice(self.start, self.start + self.n_rows)
        return stay_nested(levels[rows], clusters[rows], self.usable, homes)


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
