"""Fitted values for new rows."""

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.fit cimport Fit
from streamols._core.lib.block cimport Block, open_block, pack, screen
from streamols._core.lib.line cimport count_steps
from streamols._core.lib.lookahead cimport look_past
from streamols._core.lib.model cimport Model, open_model, predict_block
from streamols._core.lib.simd cimport LANES, vec, vload, vsum, vzero
from streamols._core.rows cimport Rows

import numpy as np

from streamols._core.threads import cut, fold

# Terms may be this many times the size of the response before their sum is compensated.
cdef double CANCELLATION = 1000.0


cdef inline bint is_finite(const double* values, Py_ssize_t length) noexcept nogil:
    cdef vec probe = vzero()
    cdef Py_ssize_t k
    for k in range(length // LANES):
        probe = probe + vload(values + k * LANES) * vzero()
    return vsum(probe) == 0.0


@cython.final
cdef class Prediction:
    cdef Rows rows
    cdef Arena arena
    cdef Model* models
    cdef double[:, ::1] out
    cdef bint allow_missing

    def segment(self, Py_ssize_t start, Py_ssize_t stop):
        """Fill the output for these rows. Are they all usable?"""
        cdef Arena arena = Arena.__new__(Arena)
        cdef Block block
        cdef bint usable = True
        open_block(&block, arena, &self.rows.table, self.rows.table.n_dense, start, stop)
        cdef double* fitted = arena.zeros(2 * block.stride)
        with nogil:
            while usable and start < stop:
                pack(&block, start, stop, self.models[0].origin)
                usable = self.fill(&block, start, fitted)
                start += block.count
        return usable

    cdef bint fill(self, Block* block, Py_ssize_t start, double* fitted) noexcept nogil:
        cdef Py_ssize_t n_responses = self.out.shape[1]
        cdef double* out = &self.out[start, 0]
        cdef bint suspect = self.models[0].line.n_terms < block.width
        cdef Py_ssize_t target, row, k
        look_past(&block.ahead, n_responses * count_steps(block, self.models[0].line.n_terms))
        for target in range(n_responses):
            predict_block(&self.models[target], block, start, fitted, fitted + block.stride)
            suspect |= not is_finite(fitted, block.length)
            if n_responses == 1:
                memcpy(out, fitted, block.count * sizeof(double))
            else:
                for row in range(block.count):
                    out[row * n_responses + target] = fitted[row]
        if suspect and screen(block, self.allow_missing) >= 0:
            return False
        for k in range(block.n_holes):
            for target in range(n_responses):
                out[block.holes[k] * n_responses + target] = NAN
        return True


def predict(Fit fit not None, Rows rows not None, places, bint allow_missing=False, n_threads=None):
    cdef Prediction job = Prediction.__new__(Prediction)
    cdef Py_ssize_t n_rows = rows.table.n_rows
    cdef bint compensated = False
    cdef Py_ssize_t target
    out = np.empty((n_rows, fit.n_responses))
    job.rows = rows
    job.out = out
    job.allow_missing = allow_missing
    job.arena = Arena.__new__(Arena)
    job.models = <Model*>job.arena.zeros(fit.n_responses * sizeof(Model) // 8)
    for target in range(fit.n_responses):
        compensated |= fit.term_sizes[target] > CANCELLATION * fit.response_norms(target)[2]
    compensated |= rows.table.n_factors > 0
    for target in range(fit.n_responses):
        open_model(&job.models[target], job.arena, fit, target, &rows.table, places, compensated)
    cycles_per_row = 2.0 * (rows.table.n_dense + 1) * fit.n_responses
    if not fold(job.segment, min, cut(n_rows, cycles_per_row), n_threads):
        rows.raise_fault(allow_missing)
    return out
