"""The sums, bins and extreme rows that a pass over the residuals gathers."""

cimport cython
from libc.math cimport INFINITY, NAN, floor

from streamols._core.arena cimport Arena, copy_matrix, copy_vector, new_cube, new_matrix, new_vector
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vabs, vadd_to, vec, vif_less, vleast, vload, vmax, vmin, vmuladd, vpreceding, vsplat,
    vstore, vsum, vzero,
)
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.bins cimport (
    GRID_SCRATCH, HISTOGRAM_SIDE, Grid, Ranking, add_to_grid, add_to_histogram, rank,
)
from streamols._core.residuals.bulk cimport BulkSums
from streamols._core.residuals.coordinates cimport add_outer, add_sums, mirrored
from streamols._core.residuals.measures cimport (
    COOKS_DISTANCE, DELETED, DELETED_STUDENTIZED, FITTED, LEVERAGE, N_MEASURES, STANDARDIZED, STUDENTIZED,
    if_unit, measure, typical_of,
)
from streamols._core.residuals.squares cimport SquareSums
from streamols._core.residuals.suspects cimport Suspects, measure_pulls
from streamols._core.residuals.whitened cimport Whitened, new_whitened, read_number, whiten
from streamols._core.rows.block cimport Block, close_up, fill, list_usable, set_unusable
from streamols._core.rows.rows cimport Rows

import numpy as np

from streamols._core.residuals.findings import (
    N_RESPONSE_VALUES, N_SUSPECTS, Findings, Powers, Sums, worst_first,
)


cdef enum:  # the fields of `Powers`
    D1, D2, D3, D4, U1, U2, U3, U4, Q_U1, Q_U2, E_V2, E_V3, V4, V5, V6, PRESS, STEPS, N_UNIT_LEVERAGE


cdef enum:
    N_POWERS = N_UNIT_LEVERAGE + 1
    SLOPE_LEVERAGE = N_MEASURES  # of derived rows only
    N_KEPT = N_MEASURES + 1


cdef enum:
    LEAST, GREATEST, COUNT, SUM, SQUARES, N_STATISTICS


cdef enum:  # what v is multiplied by
    BY_SQUARE, BY_CUBE, BY_Q, N_MULTIPLES


cdef inline specialised add_product(vec* sums, int power, vec a, vec b) noexcept nogil:
    sums[power] = vmuladd(a, b, sums[power])


cdef inline specialised describe(
    const double[::1] values, const double[::1] counts, Py_ssize_t length, double typical, bint is_plain,
    double[:, ::1] out,
) noexcept nogil:
    """Add to each statistic, lane by lane. Plain values count once, and only if all are finite."""
    cdef vec least = vload(&out[LEAST, 0])
    cdef vec greatest = vload(&out[GREATEST, 0])
    cdef vec count = vsplat(length // LANES) if is_plain else vzero()
    cdef vec total = vzero()
    cdef vec squares = vzero()
    cdef vec value, weight, weighted
    cdef Py_ssize_t row
    for row from 0 <= row < length by LANES:
        value = vload(&values[row])
        least = vmin(value, least)
        greatest = vmax(value, greatest)
        if is_plain:
            value = weighted = value - vsplat(typical)
        else:
            weight = vif_less(vabs(value), vsplat(INFINITY), vload(&counts[row]), vzero())
            value = vif_less(vabs(value), vsplat(INFINITY), value - vsplat(typical), vzero())
            weighted = weight * value
            count = count + weight
        total = total + weighted
        squares = vmuladd(weighted, value, squares)
    vstore(&out[LEAST, 0], least)
    vstore(&out[GREATEST, 0], greatest)
    if is_plain and not abs(vsum(squares)) < INFINITY:
        return
    vadd_to(&out[COUNT, 0], count)
    vadd_to(&out[SUM, 0], total)
    vadd_to(&out[SQUARES, 0], squares)


@cython.final
cdef class Survey:
    cdef Whitened rows  # its block's arena holds the views below too
    cdef Whitened regressors  # of the squared residuals: the same, unless they lack an intercept
    cdef Py_ssize_t first_row
    cdef double[:, ::1] measures, multiples, scratch
    cdef double[::1] typical
    cdef double[:, ::1] powers  # lane by lane
    cdef double[:, :, ::1] statistics  # measure × statistic × lane
    cdef double[:, ::1] power_sums, square_sums, gram, histogram
    cdef BulkSums bulk
    cdef SquareSums squares
    cdef Suspects suspects
    cdef double least_response
    cdef Grid by_fitted, by_leverage, spare
    cdef Ranking outliers, influential, points
    cdef double first, last  # standardized residuals
    cdef bint has_rows, weighs_levels
    cdef double[::1] response_values
    cdef Py_ssize_t n_response_values

    def __cinit__(
        self, Rows data, Basis basis, bint weighs_levels, Py_ssize_t n_worst, Py_ssize_t n_points,
        Py_ssize_t start, Py_ssize_t stop,
    ):
        cdef Py_ssize_t k
        self.rows = self.regressors = new_whitened(data, basis, basis.columns, start, stop)
        if not basis.intercept:
            self.regressors = new_whitened(data, basis.centred, basis.centred.predictors, start, stop)
        cdef Arena arena = self.rows.block.arena
        cdef Py_ssize_t stride = self.rows.block.stride
        self.first_row, self.weighs_levels = start, weighs_levels
        self.bulk = BulkSums(self.rows)
        self.squares = SquareSums(self.rows)
        self.suspects = Suspects(self.rows, N_SUSPECTS)
        self.least_response = INFINITY
        self.measures = new_matrix(arena, N_KEPT, stride)
        self.multiples = new_matrix(arena, N_MULTIPLES, stride)
        self.scratch = new_matrix(arena, GRID_SCRATCH, stride)
        self.typical = new_vector(arena, N_MEASURES)
        self.powers = new_matrix(arena, N_POWERS, LANES)
        self.statistics = new_cube(arena, N_MEASURES, N_STATISTICS, LANES)
        for k in range(N_MEASURES):
            self.typical[k] = typical_of(basis, k)
            vstore(&self.statistics[k, LEAST, 0], vsplat(INFINITY))
            vstore(&self.statistics[k, GREATEST, 0], vsplat(-INFINITY))
        self.power_sums = new_matrix(arena, N_MULTIPLES, self.rows.size)
        self.square_sums = self.power_sums[BY_Q:]
        if self.regressors is not self.rows:
            self.square_sums = new_matrix(arena, 1, self.regressors.size)
        if data.layout.weighted and not basis.frequency:
            self.gram = new_matrix(arena, self.regressors.size, self.regressors.size)
        self.histogram = new_matrix(arena, 2, HISTOGRAM_SIDE)
        self.response_values = new_vector(arena, N_RESPONSE_VALUES)
        if not n_points:
            self.by_fitted, self.by_leverage, self.spare = Grid(), Grid(), Grid()
        self.outliers = Ranking(n_worst, N_KEPT)
        self.influential = Ranking(n_worst, N_KEPT)
        self.points = Ranking(min(n_points, stop - start), N_KEPT)

    cdef void add_powers(self, Whitened rows) noexcept nogil:
        cdef vec typical = vsplat(self.typical[<int>STANDARDIZED])
        cdef vec offset = vsplat(0.0 if rows.basis.intercept else rows.basis.centre / rows.basis.unit)
        cdef vec[N_POWERS] sums
        cdef vec least = vsplat(self.least_response)
        cdef vec count, share, residual, d, d2, q, u, u2, square, v2, v3, deleted
        cdef Py_ssize_t k, row
        for k in range(N_POWERS):
            sums[k] = vload(&self.powers[k, 0])
        for row from 0 <= row < rows.block.length by LANES:
            count = vload(&rows.count[row])
            share = vload(&rows.share[row])
            residual = vload(&rows.residual[row])
            u = vload(&rows.fitted[row])
            least = vmin(vif_less(vzero(), count, u + residual, least), least)
            d = vload(&self.measures[<int>STANDARDIZED, row]) - typical
            d2 = count * d * d
            q = count * d * (d + typical + typical)
            u2 = count * u * u
            add_product(sums, D1, count, d)
            add_product(sums, D2, count * d, d)
            add_product(sums, D3, d2, d)
            add_product(sums, D4, d2, d * d)
            add_product(sums, U1, count, u)
            add_product(sums, U2, count * u, u)
            add_product(sums, U3, u2, u)
            add_product(sums, U4, u2, u * u)
            add_product(sums, Q_U1, q, u)
            add_product(sums, Q_U2, q, u * u)
            # Beside v = u + offset, v·u and v·u² span what v² and v³ do, and stay apart far from zero.
            square = (u + offset) * u
            v2 = share * square
            v3 = v2 * u
            add_product(sums, E_V2, v2, residual)
            add_product(sums, E_V3, v3, residual)
            add_product(sums, V4, v2, square)
            add_product(sums, V5, v3, square)
            add_product(sums, V6, v3, square * u)
            deleted = vload(&self.measures[<int>DELETED, row])
            add_product(sums, PRESS, share * deleted, deleted)
            vstore(&self.multiples[BY_SQUARE, row], v2)
            vstore(&self.multiples[BY_CUBE, row], v3)
            vstore(&self.multiples[BY_Q, row], q)
        for k in range(N_POWERS):
            vstore(&self.powers[k, 0], sums[k])
        self.least_response = vleast(least)

    cdef void add_regressors(self) noexcept nogil:
        add_sums(self.rows, self.multiples, self.power_sums)
        if self.regressors is not self.rows:
            add_sums(self.regressors, self.multiples[BY_Q:], self.square_sums)
        if self.gram.shape[0]:
            add_outer(self.regressors, self.rows.count, self.gram)

    cdef void add_steps(self, Block block) noexcept nogil:
        cdef Py_ssize_t n_usable = block.count - block.n_unusable
        cdef double[::1] series = self.scratch[0]
        cdef vec total = vzero()
        cdef vec before, step
        cdef Py_ssize_t row
        if not n_usable:
            return
        for row from 0 <= row < block.length by LANES:
            vstore(&series[row], vload(&self.measures[<int>STANDARDIZED, row]))
        if block.n_unusable:
            list_usable(block)
            close_up(block, series)
        if not self.has_rows:
            self.first = self.last = series[0]
            self.has_rows = True
        before = vsplat(self.last)
        self.last = series[n_usable - 1]
        fill(series, n_usable, block.length, self.last)
        for row from 0 <= row < block.length by LANES:
            step = vload(&series[row]) - vpreceding(before, vload(&series[row]))
            before = vload(&series[row])
            total = vmuladd(step, step, total)
        if self.rows.frequency:
            for row in range(block.count):
                if self.rows.count[row] != floor(self.rows.count[row]):  # part of a row is in no series
                    total = vsplat(NAN)
        vadd_to(&self.powers[STEPS, 0], total)

    cdef void add_statistics(self, Block block) noexcept nogil:
        cdef bint is_full = block.count - block.n_unusable == block.length
        cdef double[::1] values
        cdef double[:, ::1] statistics
        cdef double count
        cdef Py_ssize_t k
        for k in range(N_MEASURES):
            values, statistics = self.measures[k], self.statistics[k]
            count = statistics[COUNT, 0]
            if not is_full:
                set_unusable(block, values, NAN)
            elif not self.rows.frequency:
                describe(values, self.rows.count, block.length, self.typical[k], True, statistics)
            if statistics[COUNT, 0] == count:
                describe(values, self.rows.count, block.length, self.typical[k], False, statistics)

    cdef void add_extremes(self, Block block) noexcept nogil:
        cdef Py_ssize_t first = block.start - self.first_row
        cdef double[::1] counts = self.rows.count
        cdef double[::1] keys = self.scratch[0]
        cdef double[::1] standardized = self.measures[<int>STANDARDIZED]
        cdef double[::1] pulls = self.measures[<int>COOKS_DISTANCE]
        cdef vec n_unit = vzero()
        cdef vec leverage, distance
        cdef Py_ssize_t row
        for row from 0 <= row < block.length by LANES:
            leverage = vload(&self.measures[<int>LEVERAGE, row])
            n_unit = n_unit + if_unit(leverage, vsplat(1.0), vzero())
            distance = vload(&self.measures[<int>COOKS_DISTANCE, row])
            vstore(&keys[row], if_unit(leverage, vsplat(INFINITY), distance))
        vadd_to(&self.powers[N_UNIT_LEVERAGE, 0], n_unit)
        if self.rows.evaluator.deriver is not None:
            measure_pulls(self.rows, standardized, self.measures[SLOPE_LEVERAGE], self.scratch[1])
            if not self.weighs_levels:
                pulls = self.scratch[1]
        self.suspects.add_block(pulls, standardized, first)
        if not self.rows.basis.has_leverage:
            keys = pulls
        rank(self.influential, keys, counts, self.measures, first, block.length)
        keys = self.measures[<int>DELETED_STUDENTIZED if self.rows.basis.has_leverage else <int>STANDARDIZED]
        rank(self.outliers, keys, counts, self.measures, first, block.length)
        if self.points.capacity:
            rank(self.points, counts, counts, self.measures, first, block.length)

    cdef void add_bins(self, Py_ssize_t length) noexcept nogil:
        cdef double[:, ::1] measures = self.measures
        cdef double[::1] counts = self.rows.count
        cdef Py_ssize_t across = <int>LEVERAGE if self.rows.basis.has_leverage else <int>SLOPE_LEVERAGE
        cdef Py_ssize_t up = <int>STUDENTIZED if self.rows.basis.has_leverage else <int>STANDARDIZED
        add_to_histogram(self.histogram, measures[<int>STANDARDIZED], counts, length, self.scratch[0])
        if self.spare is not None:
            add_to_grid(
                self.by_fitted, measures[<int>FITTED], measures[<int>STANDARDIZED], counts, length,
                self.scratch, self.spare,
            )
            add_to_grid(
                self.by_leverage, measures[across], measures[up], counts, length, self.scratch, self.spare
            )

    cdef void add_response_values(self) noexcept nogil:
        cdef double[::1] response = self.scratch[0]
        cdef Py_ssize_t row, k
        cdef bint is_new
        read_number(self.rows, self.rows.n_numbers, response)
        for row in range(self.rows.block.count):
            is_new = self.rows.count[row] > 0.0
            for k in range(self.n_response_values):
                is_new &= response[row] != self.response_values[k]
            if is_new and self.n_response_values < self.response_values.shape[0]:
                self.response_values[self.n_response_values] = response[row]
                self.n_response_values += 1

    cdef Py_ssize_t add_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Returns where it stopped: short of `stop` at a block with an error."""
        cdef Py_ssize_t step = min(self.rows.block.capacity, self.regressors.block.capacity)
        while start < stop and whiten(self.rows, start, min(start + step, stop), True):
            if self.regressors is not self.rows:
                whiten(self.regressors, start, min(start + step, stop), True)
            self.squares.add_block()
            measure(self.rows, self.measures)
            self.add_powers(self.rows)
            self.add_regressors()
            self.bulk.add_block()
            self.add_steps(self.rows.block)
            self.add_statistics(self.rows.block)
            self.add_extremes(self.rows.block)
            self.add_bins(self.rows.block.length)
            if self.n_response_values < self.response_values.shape[0]:
                self.add_response_values()
            start += self.rows.block.count
        return start

    cdef sums(self):
        return Sums(
            powers=Powers(*[vsum(vload(&self.powers[k, 0])) for k in range(N_POWERS)]),
            statistics=np.array([
                [vsum(vload(&self.statistics[k, j, 0])) for j in range(COUNT, N_STATISTICS)]
                for k in range(N_MEASURES)
            ]),
            power_sums=copy_matrix(self.power_sums[:BY_Q]),
            square_sums=copy_vector(self.square_sums[0]),
            gram=mirrored(self.gram),
            histogram=copy_matrix(self.histogram),
            squares=self.squares.read(),
        )


def survey(
    Rows data not None, Basis basis not None, bint weighs_levels, Py_ssize_t n_worst, Py_ssize_t n_points,
    Py_ssize_t start, Py_ssize_t stop,
):
    cdef Survey job = Survey(data, basis, weighs_levels, n_worst, n_points, start, stop)
    cdef Py_ssize_t reached, k
    with nogil:
        reached = job.add_rows(start, stop)
    if reached < stop:
        data.raise_fault(True)
    return Findings(
        stop - start, n_worst, n_points,
        totals=copy_vector(job.rows.totals),
        grids=() if n_points else (job.by_fitted, job.by_leverage),
        outliers=worst_first(job.outliers.read(), n_worst),
        points=job.points.read(),
        influential=worst_first(job.influential.read(), n_worst),
        suspects=worst_first(job.suspects.ranking.read(), N_SUSPECTS),
        sums=job.sums(),
        bulk=job.bulk.read() if basis.intercept else None,
        least=np.array([vleast(vload(&job.statistics[k, LEAST, 0])) for k in range(N_MEASURES)]),
        greatest=np.array([-vleast(-vload(&job.statistics[k, GREATEST, 0])) for k in range(N_MEASURES)]),
        least_response=job.least_response,
        ends=(job.first, job.last) if job.has_rows else (),
        response_values=frozenset([job.response_values[k] for k in range(job.n_response_values)]),
    )
