"""Keeping the rows that pull hardest. The contract is in suspects.pxd."""

cimport cython

from streamols._core.arena cimport new_matrix
from streamols._core.arithmetic.simd cimport (
    LANES, vec, vif_less, vload, vmuladd, vsplat, vstore, vsum, vzero,
)
from streamols._core.residuals.bins cimport rank
from streamols._core.residuals.measures cimport gain_of, gains_of, room_left


cdef enum:
    STANDARDIZED, GAIN, FIRST_NUMBER


cdef void measure_pulls(
    Whitened rows, const double[::1] standardized, double[::1] leverages, double[::1] pulls
) noexcept nogil:
    cdef vec per_observation = vsplat(1.0 / rows.basis.n_observations)
    cdef vec distance, z, gain, leverage, deleted
    cdef Py_ssize_t j, row
    for row from 0 <= row < rows.block.length by LANES:
        distance = vzero()
        for j in range(rows.n_numbers):
            z = vload(&rows.z[j, row])
            distance = vmuladd(z, z, distance)
        gain = gains_of(rows, vload(&rows.share[row])) * per_observation
        leverage = gain * distance
        deleted = vload(&standardized[row]) / room_left(leverage)
        vstore(&leverages[row], leverage)
        vstore(&pulls[row], deleted * deleted * (leverage + gain))


@cython.final
cdef class Suspects:
    def __cinit__(self, Whitened rows not None, Py_ssize_t capacity):
        self.n_absorbed = 0 if rows.evaluator.deriver is None else rows.evaluator.deriver.levels.shape[0]
        cdef Py_ssize_t n_columns = FIRST_NUMBER + rows.n_numbers + rows.n_factors + self.n_absorbed
        self.rows = rows
        self.ranking = Ranking(capacity, n_columns)
        self.columns = new_matrix(rows.block.arena, n_columns, rows.block.stride)

    cdef void describe(self, Py_ssize_t row, double standardized) noexcept nogil:
        cdef Py_ssize_t first_absorbed = self.columns.shape[0] - self.n_absorbed
        cdef Py_ssize_t j
        self.columns[STANDARDIZED, row] = standardized
        self.columns[GAIN, row] = gain_of(self.rows, row)
        for j in range(self.rows.n_numbers):
            self.columns[FIRST_NUMBER + j, row] = self.rows.z[j, row]
        for j in range(self.rows.n_factors):
            self.columns[FIRST_NUMBER + self.rows.n_numbers + j, row] = self.rows.slots[j, row]
        for j in range(self.n_absorbed):
            self.columns[first_absorbed + j, row] = self.rows.evaluator.deriver.levels[j, row]

    cdef void add_block(
        self, const double[::1] pulls, const double[::1] standardized, Py_ssize_t first_row
    ) noexcept nogil:
        cdef vec threshold = vsplat(self.ranking.threshold)
        cdef vec any_harder = vzero()
        cdef Py_ssize_t row
        for row from 0 <= row < self.rows.block.length by LANES:
            any_harder = vif_less(threshold, vload(&pulls[row]), vsplat(1.0), any_harder)
        if not vsum(any_harder):
            return
        for row in range(self.rows.block.count):
            if pulls[row] > self.ranking.threshold and self.rows.count[row]:
                self.describe(row, standardized[row])
        rank(self.ranking, pulls, self.rows.count, self.columns, first_row, self.rows.block.length)
