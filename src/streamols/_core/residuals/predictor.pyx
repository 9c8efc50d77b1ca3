"""Fitted values for new rows."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, isfinite
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport LANES, vec, vload, vsum, vzero
from streamols._core.rows.block cimport Block, open_block_of, pack, screen
from streamols._core.rows.lookahead cimport look_past
from streamols._core.rows.rows cimport Rows
from streamols._core.kernels.line cimport count_steps
from streamols._core.residuals.lying cimport lies_in_rows, predict_lying
from streamols._core.residuals.model cimport Model, open_model, predict_block, subtract_from
from streamols._core.solve.fit cimport Fit

from streamols._core.threads import cut, fold

cnp.import_array()

# Terms may be this many times the size of the response before their sum is compensated.
cdef double CANCELLATION = 1000.0
cdef Py_ssize_t STRETCH = 2048  # rows that are predicted where they lie, and then checked
cdef Py_ssize_t FEW_CELLS = 100_000  # too few for threads


cdef inline bint is_finite(const double* values, Py_ssize_t length) noexcept nogil:
    cdef vec probe = vzero()
    cdef Py_ssize_t k
    for k in range(length // LANES):
        probe = probe + vload(values + k * LANES) * vzero()
    for k in range(length // LANES * LANES, length):
        if not isfinite(values[k]):
            return False
    return vsum(probe) == 0.0


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Prediction:
    cdef Rows rows
    cdef Arena arena
    cdef Model* models
    cdef cnp.ndarray array
    cdef double* out
    cdef Py_ssize_t n_responses
    cdef bint allow_missing

    cpdef bint segment(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Fill the output for these rows. Are they all usable?"""
        cdef Py_ssize_t pause
        if self.n_responses > 1 or not lies_in_rows(self.models, &self.rows.table):
            return self.by_blocks(start, stop)
        while start < stop:
            with nogil:
                while start < stop:
                    pause = min(start + STRETCH, stop)
                    predict_lying(self.models, &self.rows.table, start, pause, self.out)
                    if not is_finite(self.out + start, pause - start):
                        break
                    start = pause
            if start < stop and not self.by_blocks(start, pause):
                return False
            start = pause
        return True

    cdef bint by_blocks(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t width = self.rows.table.n_dense
        cdef Arena arena = Arena.__new__(Arena)
        cdef Block block
        cdef bint usable = True
        # With so little arithmetic, short blocks keep the memory busiest.
        open_block_of(&block, arena, &self.rows.table, width, start, stop, max(1024 // width // 32 * 32, 64))
        cdef double* fitted = arena.zeros(2 * block.stride)
        with nogil:
            while usable and start < stop:
                pack(&block, start, stop, self.models[0].origin)
                usable = self.fill(&block, start, fitted)
                start += block.count
        return usable

    cdef bint fill(self, Block* block, Py_ssize_t start, double* fitted) noexcept nogil:
        cdef Py_ssize_t n_responses = self.n_responses
        cdef double* out = self.out + start * n_responses
        cdef bint suspect = self.models[0].line.n_terms < block.width or block.table.weighted or block.table.n_factors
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
        if block.n_holes:
            for row in range(block.count):
                for target in range(n_responses):
                    k = row * n_responses + target
                    out[k] = out[k] if block.usable[row] else NAN
        return True


def predict(Fit fit not None, Rows rows not None, places, bint allow_missing=False, n_threads=None):
    return evaluate_fit(fit, rows, places, None, allow_missing, n_threads)


def residuals(
    Fit fit not None, Rows rows not None, places, response_places, bint allow_missing=False, n_threads=None
):
    if len(response_places) != fit.n_responses:
        raise ValueError("each response needs a place")
    return evaluate_fit(fit, rows, places, response_places, allow_missing, n_threads)


cdef evaluate_fit(Fit fit, Rows rows, places, response_places, bint allow_missing, n_threads):
    cdef Prediction job = Prediction.__new__(Prediction)
    cdef Py_ssize_t n_rows = rows.table.n_rows
    cdef bint compensated = response_places is not None
    cdef double total
    cdef Py_ssize_t target
    cdef cnp.npy_intp[2] shape = [n_rows, fit.n_responses]
    cdef Py_ssize_t n_cells = (rows.table.n_dense + 1) * fit.n_responses
    job.rows = rows
    job.array = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, False)
    job.out = <double*>cnp.PyArray_DATA(job.array)
    job.n_responses = fit.n_responses
    job.allow_missing = allow_missing
    job.arena = Arena.__new__(Arena)
    job.models = <Model*>job.arena.zeros(fit.n_responses * sizeof(Model) // 8)
    for target in range(fit.n_responses):
        total = fit.norms[fit.n_predictors + target] * fit.scales[fit.n_predictors + target]
        compensated |= fit.term_sizes[target] > CANCELLATION * total
    compensated |= rows.table.n_factors > 0
    for target in range(fit.n_responses):
        open_model(&job.models[target], job.arena, fit, target, &rows.table, places, compensated)
        if response_places is not None:
            subtract_from(&job.models[target], &rows.table, response_places[target])
    if n_rows * n_cells < FEW_CELLS:
        usable = job.segment(0, n_rows)
    else:
        usable = fold(job.segment, min, cut(n_rows, 2.0 * n_cells), n_threads)
    if not usable:
        rows.raise_fault(allow_missing)
    return job.array
