"""Fitted values and residuals for new rows."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, isfinite
from libc.string cimport memcpy

from streamols._core.arena cimport (
    Arena, new_arena, new_indices, open_indices, open_pair_matrix, open_pair_vector, open_vector, view_matrix,
)
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, LANES, vec, vload, vsum, vzero
from streamols._core.moments.sums cimport Sums, mean_of
from streamols._core.residuals.affine cimport AffineMaps, Evaluator, evaluate_maps, new_evaluator, pack_rows
from streamols._core.residuals.row_major cimport is_row_major, predict_row_major
from streamols._core.rows.block cimport ROW_MULTIPLE, Block, screen, set_unusable
from streamols._core.rows.rows cimport Rows
from streamols._core.solve.fit cimport Fit

from streamols._core.residuals.sparse_predictor import evaluate_sparse
from streamols._core.threads import cut, fold

cnp.import_array()


cdef enum:
    CANCELLATION = 1000  # terms may be this many times the response's size before their sum is compensated
    STRETCH = 2048  # rows that are predicted in place, and then checked
    FEW_CELLS = 100_000  # too few for threads
    CYCLES_PER_CELL = 2
    BLOCK_CELLS = 1024  # with so little arithmetic, short blocks keep the memory busiest


cdef inline bint is_finite(const double[:, ::1] values, Py_ssize_t length) noexcept nogil:
    """Of the first `length` values in each row."""
    cdef vec probe = vzero()
    cdef Py_ssize_t i, j
    for i in range(values.shape[0]):
        for j from 0 <= j <= length - LANES by LANES:
            probe = probe + vload(&values[i, j]) * vzero()
        for j in range(length // LANES * LANES, length):
            if not isfinite(values[i, j]):
                return False
    return vsum(probe) == 0.0


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Prediction:
    cdef Rows rows
    cdef AffineMaps maps  # its arena holds `places` too
    cdef Py_ssize_t[::1] places
    cdef Py_ssize_t n_responses
    cdef bint compensated, allow_missing
    cdef cnp.ndarray array
    cdef double[:, ::1] out  # of that array

    cdef int open_maps(self, Fit fit, places, response_places) except -1:
        """A map for each response: its prediction, or if it has a place, itself less that."""
        cdef Arena arena = new_arena()
        cdef AffineMaps maps = AffineMaps.__new__(AffineMaps)
        cdef Sums sums = fit.moments.values
        cdef Py_ssize_t n_dense = self.rows.layout.n_dense
        cdef Py_ssize_t[::1] given = new_indices(arena, fit.n_predictors)
        cdef Py_ssize_t n_own = len(response_places)
        cdef double sign = -1.0 if n_own else 1.0
        cdef Py_ssize_t n_numbers = 0
        cdef Py_ssize_t j, k, level, number
        cdef dd.Pair slope, at_origin
        for j in range(fit.n_predictors):
            given[j] = places[j]
            maps.n_levels += given[j] >= n_dense
            n_numbers += 0 <= given[j] < n_dense
        self.compensated |= n_numbers < fit.n_predictors
        self.maps = maps
        open_indices(self.places, arena, maps.n_levels + n_numbers + n_own)
        maps.arena = arena
        open_indices(maps.n_terms, arena, self.n_responses)
        open_pair_matrix(maps.slopes, arena, self.n_responses, n_numbers + n_own + 1)
        open_pair_matrix(maps.level_slopes, arena, self.n_responses, maps.n_levels + 2)
        open_vector(maps.origin, arena, n_numbers + n_own)
        open_pair_vector(maps.at_zero, arena, self.n_responses)
        open_pair_vector(maps.at_origin, arena, self.n_responses)
        for k in range(self.n_responses):
            at_origin = mean_of(sums, fit.columns[fit.n_predictors + k])
            level = number = 0
            for j in range(fit.n_predictors):
                slope = dd.scaled(dd.entry(fit.coefficients, k, j), sign)
                if given[j] >= n_dense:
                    self.places[level] = given[j]
                    level += 1
                    dd.set_entry(maps.level_slopes, k, level, slope)
                elif given[j] >= 0:
                    self.places[maps.n_levels + number] = given[j]
                    dd.set_entry(maps.slopes, k, number, slope)
                    maps.origin[number] = sums.origin[fit.columns[j]] if fit.has_intercept else 0.0
                    at_origin = dd.add_product(
                        at_origin, dd.negated(slope), dd.item(sums.offset, fit.columns[j])
                    )
                    number += 1
            maps.n_terms[k] = n_numbers
            dd.set_item(maps.at_zero, k, dd.scaled(dd.item(fit.intercepts, k), sign))
            dd.set_item(maps.at_origin, k, at_origin if fit.has_intercept else dd.of(0.0))
            if n_own:
                self.places[maps.n_levels + n_numbers + k] = response_places[k]
                maps.slopes[HI, k, n_numbers + k] = 1.0
                maps.n_terms[k] += k + 1
        return 0

    cpdef bint segment(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Fill the output for these rows. Are they free of errors?"""
        cdef Py_ssize_t pause = start
        if self.n_responses > 1 or self.compensated or not is_row_major(&self.rows.layout, self.places):
            return self.by_blocks(start, stop)
        cdef double[:, ::1] series = view_matrix(cnp.PyArray_DATA(self.array), sizeof(double), 1, stop)
        while start < stop:
            with nogil:
                while start < stop:
                    pause = min(start + STRETCH, stop)
                    predict_row_major(self.maps, &self.rows.layout, start, pause, &series[0, 0])
                    if not is_finite(series[:, start:], pause - start):
                        break
                    start = pause
            if start < stop and not self.by_blocks(start, pause):
                return False
            start = pause
        return True

    cdef bint by_blocks(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t width = max(self.rows.layout.n_dense, 1)
        cdef Py_ssize_t capacity = BLOCK_CELLS // width // ROW_MULTIPLE * ROW_MULTIPLE
        cdef Evaluator evaluator = new_evaluator(
            self.maps, self.n_responses, 0 if self.compensated else self.n_responses, self.n_responses,
            &self.rows.layout, self.places, start, stop, max(capacity, 2 * ROW_MULTIPLE),
        )
        cdef bint usable = True
        with nogil:
            while usable and start < stop:
                pack_rows(evaluator, start, stop)
                evaluate_maps(evaluator)
                usable = self.write(evaluator, evaluator.block)
                start += evaluator.block.count
        return usable

    cdef bint write(self, Evaluator evaluator, Block block) noexcept nogil:
        """A bad cell that a map reads shows in its output, so a block is seldom screened."""
        cdef bint reads_all = self.maps.n_terms[self.n_responses - 1] == block.width
        cdef bint suspect = block.layout.weighted or block.layout.n_factors or not reads_all
        cdef Py_ssize_t k, row
        if suspect or not is_finite(evaluator.outputs, block.length):
            if screen(block, self.allow_missing) >= 0:
                return False
        for k in range(self.n_responses):
            set_unusable(block, evaluator.outputs[k], NAN)
            if self.n_responses == 1:
                memcpy(&self.out[block.start, 0], &evaluator.outputs[0, 0], block.count * sizeof(double))
            else:
                for row in range(block.count):
                    self.out[block.start + row, k] = evaluator.outputs[k, row]
        return True


cdef evaluate_fit(Fit fit, Rows rows, places, response_places, bint allow_missing, n_threads):
    cdef Prediction job = Prediction.__new__(Prediction)
    cdef Py_ssize_t n_rows = rows.layout.n_rows
    cdef Py_ssize_t n_cells = (rows.layout.n_dense + 1) * fit.n_responses
    cdef cnp.npy_intp[2] shape = [n_rows, fit.n_responses]
    cdef Py_ssize_t k, response
    if len(places) != fit.n_predictors:
        raise ValueError("each predictor needs a place")
    job.rows = rows
    job.array = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, False)
    job.out = view_matrix(cnp.PyArray_DATA(job.array), sizeof(double), n_rows, fit.n_responses)
    job.n_responses = fit.n_responses
    job.allow_missing = allow_missing
    job.compensated = len(response_places) or rows.layout.n_factors
    for k in range(fit.n_responses):
        response = fit.n_predictors + k
        job.compensated |= fit.term_sizes[k] > CANCELLATION * fit.norms[response] * fit.scales[response]
    job.open_maps(fit, places, response_places)
    if n_rows * n_cells < FEW_CELLS:
        usable = not n_cells or job.segment(0, n_rows)
    else:
        usable = fold(job.segment, min, cut(n_rows, CYCLES_PER_CELL * n_cells), n_threads)
    if not usable:
        rows.raise_fault(allow_missing)
        raise ValueError("the data changed while it was being read")
    return job.array


def predict(Fit fit not None, rows not None, places, bint allow_missing=False, n_threads=None):
    if not isinstance(rows, Rows):
        return evaluate_sparse(fit, rows, places, (), allow_missing, n_threads)
    return evaluate_fit(fit, rows, places, (), allow_missing, n_threads)


def residuals(
    Fit fit not None, rows not None, places, response_places, bint allow_missing=False, n_threads=None
):
    if len(response_places) != fit.n_responses:
        raise ValueError("each response needs a place")
    if not isinstance(rows, Rows):
        return evaluate_sparse(fit, rows, places, response_places, allow_missing, n_threads)
    return evaluate_fit(fit, rows, places, response_places, allow_missing, n_threads)
