"""Fitted values and residuals for sparse rows: about zero, and so always in double-double."""

cimport cython
from libc.math cimport NAN

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI
from streamols._core.rows.block cimport Block, dense_block, is_wide, pack, screen
from streamols._core.rows.entries cimport Entries, index_at, open_entries, read_values
from streamols._core.rows.rows cimport Rows
from streamols._core.solve.fit cimport Fit

import numpy as np

from streamols._core.threads import cut, fold


cdef enum:
    CYCLES_PER_TERM = 6


cdef inline dd.Pair add_term(dd.Pair total, dd.Pair slope, dd.Pair value) noexcept nogil:
    """The low part is left to grow, which shortens the chain of operations."""
    cdef dd.Pair term = dd.loose_product(slope, value)
    cdef dd.Pair high = dd.exact_sum(total.hi, term.hi)
    return dd.pair(high.hi, total.lo + (high.lo + term.lo))


@cython.final
cdef class SparsePrediction:
    cdef object matrix
    cdef Rows dense
    cdef bint allow_missing, is_finite
    cdef const double[:, ::1] constants
    cdef const double[:, :, ::1] sparse_slopes, dense_slopes  # responses × columns
    cdef double[:, ::1] out

    def segment(self, Py_ssize_t start, Py_ssize_t stop):
        """Fill the output for these rows. Are they free of errors?"""
        cdef Block block = dense_block(&self.dense.layout, start, stop)
        cdef Entries entries = open_entries(block.arena, self.matrix)
        cdef Py_ssize_t target
        with nogil:
            while start < stop:
                pack(block, start, stop, NULL)
                if screen(block, self.allow_missing) >= 0:
                    break
                for target in range(self.out.shape[1]):
                    self.evaluate(entries, block, target)
                start += block.count
        return start >= stop

    cdef void evaluate(self, Entries entries, Block block, Py_ssize_t target) noexcept nogil:
        cdef const double[:, ::1] sparse_slopes = self.sparse_slopes[:, target]
        cdef const double[:, ::1] dense_slopes = self.dense_slopes[:, target]
        cdef double[:] out = self.out[block.start:, target]
        cdef dd.Pair constant = dd.item(self.constants, target)
        cdef const double* values
        cdef Py_ssize_t row, first, stop, j, k
        cdef dd.Pair total, slope
        for row in range(block.count):
            if block.n_unusable and not block.usable[row]:
                out[row] = NAN
                continue
            first = index_at(entries.starts, block.start + row)
            stop = index_at(entries.starts, block.start + row + 1)
            values = read_values(&entries, first, stop)
            total = constant
            for k in range(stop - first):
                slope = dd.item(sparse_slopes, index_at(entries.columns, first + k))
                if self.is_finite or slope.hi:  # a column that is not used may hold anything
                    total = add_term(total, slope, dd.pair(values[k], entries.lo[k]))
            for j in range(dense_slopes.shape[1]):
                total = add_term(total, dd.item(dense_slopes, j), dd.pair(
                    block.hi[j, row], block.lo[j, row] if is_wide(block, j) else 0.0
                ))
            out[row] = total.hi + total.lo


def evaluate_sparse(Fit fit not None, rows, places, response_places, bint allow_missing, n_threads):
    cdef SparsePrediction job = SparsePrediction.__new__(SparsePrediction)
    sign = -1.0 if len(response_places) else 1.0
    slopes = np.zeros((2, fit.n_responses, rows.width + 1))  # the last stands for the place -1
    constants = np.empty((2, fit.n_responses))
    for target in range(fit.n_responses):
        slopes[:, target, list(places)], constants[:, target] = fit.line(target)
    slopes[:, :, -1] = 0.0
    slopes *= sign
    for target, place in enumerate(response_places):
        slopes[HI, target, place] = 1.0
    job.matrix, job.dense, job.allow_missing = rows.matrix, rows.dense_part(0, rows.n_rows), allow_missing
    job.is_finite = rows.matrix.is_finite
    job.constants = sign * constants
    job.sparse_slopes = slopes.take(rows.places, axis=2)
    job.dense_slopes = slopes.take(rows.dense_places, axis=2)
    job.out = out = np.empty((rows.n_rows, fit.n_responses))
    n_terms = fit.n_responses * (2 + len(rows.dense) + rows.matrix.n_entries / max(rows.n_rows, 1))
    if not fold(job.segment, min, cut(rows.n_rows, CYCLES_PER_TERM * n_terms), n_threads):
        rows.require_sound(allow_missing)
        raise ValueError("the data changed while it was being read")
    return out
