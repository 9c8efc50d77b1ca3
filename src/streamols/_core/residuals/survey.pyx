"""The sums, bins and extreme rows that a pass over the residuals gathers."""

cimport cython
from libc.math cimport INFINITY, NAN, floor
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport LANES, vec, vload, vmuladd, vsplat, vstore, vzero
from streamols._core.rows.block cimport close_up, fill, list_usable
from streamols._core.rows.rows cimport Rows
from streamols._core.residuals.bins cimport (
    BINS, HISTOGRAM_SIDE, Axis, Grid, Ranking, add_to_grid, add_to_histogram, bin_of, clear_grid, extend,
    pour, rank,
)
from streamols._core.residuals.coordinates cimport add_outer, add_sums, mirrored
from streamols._core.residuals.describe cimport COUNT, GREATEST, LEAST, N_STATISTICS, add_to, describe
from streamols._core.residuals.measures cimport (
    COOKS_DISTANCE, DELETED, DELETED_STUDENTIZED, FITTED, LEVERAGE, N_MEASURES, STANDARDIZED, STUDENTIZED,
    Measures, if_unit, measure, measured, open_measures,
)
from streamols._core.residuals.whitened cimport (
    Whitened, address, open_whitened, read_number, set_unused, totals_of, whiten, write_column,
)

import numpy as np


cdef enum:  # as `Powers` in _inference/residual_tests.py names them
    R1, R2, R3, R4, U1, U2, U3, U4, R2_U1, R2_U2, E_V2, E_V3, V4, V5, V6, PRESS, STEPS, N_UNIT, N_POWERS


cdef enum:
    MAX_RESPONSE_VALUES = 8


cdef object new_grid():
    grid = np.zeros(sizeof(Grid) // 8)
    clear_grid(<Grid*>address(grid))
    return grid


cdef Grid* as_grid(grid) except NULL:
    if grid.shape != (sizeof(Grid) // 8,):
        raise ValueError("this is no grid")
    return <Grid*>address(grid)


cdef object open_ranking(Ranking* ranking, Py_ssize_t capacity, Py_ssize_t n_columns):
    records = np.empty((capacity + 1, n_columns + 3))
    ranking[0] = Ranking(address(records), capacity, n_columns + 3, 0, 0, -1.0 if capacity else INFINITY)
    return records


@cython.final
cdef class Survey:
    cdef Whitened rows, centred
    cdef Whitened* regressors  # of the squared residuals; those always have an intercept
    cdef Measures measures
    cdef double offset  # from the centred fitted value to the one whose powers RESET takes
    cdef const double* typical
    cdef double* powers
    cdef double* statistics
    cdef double* power_sums
    cdef double* square_sums
    cdef double* gram
    cdef double* histogram
    cdef Grid* by_fitted
    cdef Grid* by_leverage
    cdef Grid* spare
    cdef Ranking outliers, influential, points
    cdef double first, last
    cdef bint has_rows
    cdef double[MAX_RESPONSE_VALUES] response_values
    cdef Py_ssize_t n_response_values
    cdef double* work

    cdef void add_powers(self) noexcept nogil:
        cdef Whitened* rows = &self.rows
        cdef Py_ssize_t stride = rows.block.stride
        cdef vec[N_POWERS] sums
        cdef vec count, share, r, r2, u, u2, square, v2, v3, deleted
        cdef Py_ssize_t k, row
        for k in range(N_POWERS):
            sums[k] = vload(self.powers + k * LANES)
        for k in range(rows.block.length // LANES):
            row = k * LANES
            count = vload(rows.count + row)
            share = vload(rows.share + row)
            r = vload(measured(&self.measures, STANDARDIZED) + row)
            u = vload(rows.fitted + row)
            r2 = count * r * r
            u2 = count * u * u
            sums[R1] = vmuladd(count, r, sums[R1])
            sums[R2] = sums[R2] + r2
            sums[R3] = vmuladd(r2, r, sums[R3])
            sums[R4] = vmuladd(r2, r * r, sums[R4])
            sums[U1] = vmuladd(count, u, sums[U1])
            sums[U2] = sums[U2] + u2
            sums[U3] = vmuladd(u2, u, sums[U3])
            sums[U4] = vmuladd(u2, u * u, sums[U4])
            sums[R2_U1] = vmuladd(r2, u, sums[R2_U1])
            sums[R2_U2] = vmuladd(r2, u * u, sums[R2_U2])
            # Beside v = u + offset, v·u and v·u² span what v² and v³ do, and stay apart far from zero.
            square = (u + vsplat(self.offset)) * u
            v2 = share * square
            v3 = v2 * u
            sums[E_V2] = vmuladd(v2, vload(rows.residual + row), sums[E_V2])
            sums[E_V3] = vmuladd(v3, vload(rows.residual + row), sums[E_V3])
            sums[V4] = vmuladd(v2, square, sums[V4])
            sums[V5] = vmuladd(v3, square, sums[V5])
            sums[V6] = vmuladd(v3, square * u, sums[V6])
            deleted = vload(measured(&self.measures, DELETED) + row)
            sums[PRESS] = vmuladd(share * deleted, deleted, sums[PRESS])
            vstore(rows.scratch + row, v2)
            vstore(rows.scratch + stride + row, v3)
            vstore(rows.scratch + 2 * stride + row, r2)
        for k in range(N_POWERS):
            vstore(self.powers + k * LANES, sums[k])

    cdef void add_regressors(self) noexcept nogil:
        """Of the scratch columns that `add_powers` left."""
        cdef Whitened* rows = &self.rows
        cdef Whitened* regressors = self.regressors
        cdef const double* squares = rows.scratch + 2 * rows.block.stride
        add_sums(rows, 3, self.power_sums)
        if regressors != rows:
            memcpy(regressors.scratch, squares, rows.block.length * sizeof(double))
            add_sums(regressors, 1, self.square_sums)
        if self.gram:
            add_outer(regressors, rows.count, self.gram)

    cdef void add_steps(self) noexcept nogil:
        cdef Py_ssize_t n_used = self.rows.block.count - self.rows.block.n_holes
        cdef Py_ssize_t length = self.rows.block.length
        cdef double* series = self.work + LANES
        cdef vec total = vzero()
        cdef vec step
        cdef Py_ssize_t k
        if not n_used:
            return
        memcpy(series, measured(&self.measures, STANDARDIZED), length * sizeof(double))
        if self.rows.block.n_holes:
            list_usable(&self.rows.block)
            close_up(series, &self.rows.block)
        if not self.has_rows:
            self.first = self.last = series[0]
            self.has_rows = True
        self.work[LANES - 1] = self.last
        self.last = series[n_used - 1]
        fill(series, n_used, length, self.last)
        for k in range(length // LANES):
            step = vload(series + k * LANES) - vload(series + k * LANES - 1)
            total = vmuladd(step, step, total)
        for k in range(length if self.rows.frequency else 0):
            if self.rows.count[k] != floor(self.rows.count[k]):  # part of a row has no place in a series
                total = vsplat(NAN)
        add_to(self.powers + STEPS * LANES, total)

    cdef void add_statistics(self) noexcept nogil:
        cdef Py_ssize_t length = self.rows.block.length
        cdef bint is_full = self.rows.block.count - self.rows.block.n_holes == length
        cdef double* values
        cdef double* out
        cdef double count
        cdef Py_ssize_t k
        for k in range(N_MEASURES):
            values = measured(&self.measures, k)
            out = self.statistics + k * N_STATISTICS * LANES
            count = out[COUNT * LANES]
            if not is_full:
                set_unused(&self.rows.block, values, NAN)
            elif not self.rows.frequency:
                describe(values, NULL, length, self.typical[k], True, out)
            if out[COUNT * LANES] == count:
                describe(values, self.rows.count, length, self.typical[k], False, out)

    cdef void add_extremes(self, Py_ssize_t start) noexcept nogil:
        cdef const double* columns = self.measures.columns
        cdef const double* counts = self.rows.count
        cdef Py_ssize_t stride = self.measures.stride
        cdef Py_ssize_t length = self.rows.block.length
        cdef vec n_unit = vzero()
        cdef vec leverage
        cdef Py_ssize_t k
        for k in range(length // LANES):
            leverage = vload(columns + LEVERAGE * stride + k * LANES)
            n_unit = n_unit + if_unit(leverage, vsplat(1.0), vzero())
            vstore(self.work + k * LANES, if_unit(
                leverage, vsplat(INFINITY), vload(columns + COOKS_DISTANCE * stride + k * LANES)
            ))
        add_to(self.powers + N_UNIT * LANES, n_unit)
        rank(&self.influential, self.work, counts, columns, stride, start, length)
        rank(&self.outliers, columns + DELETED_STUDENTIZED * stride, counts, columns, stride, start, length)
        if self.points.capacity:
            rank(&self.points, counts, counts, columns, stride, start, length)

    cdef void add_bins(self) noexcept nogil:
        cdef const Measures* measures = &self.measures
        cdef const double* counts = self.rows.count
        cdef Py_ssize_t length = self.rows.block.length
        add_to_histogram(self.histogram, measured(measures, STANDARDIZED), counts, length, self.work)
        if self.spare:
            add_to_grid(
                self.by_fitted, measured(measures, FITTED), measured(measures, STANDARDIZED), counts, length,
                self.work, self.spare,
            )
            add_to_grid(
                self.by_leverage, measured(measures, LEVERAGE), measured(measures, STUDENTIZED), counts,
                length, self.work, self.spare,
            )

    cdef void add_response_values(self, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t row, k
        cdef bint is_new
        read_number(&self.rows, self.rows.n_numbers, start, self.work)
        for row in range(self.rows.block.count):
            is_new = self.rows.count[row] > 0.0
            for k in range(self.n_response_values):
                is_new &= self.work[row] != self.response_values[k]
            if is_new and self.n_response_values < MAX_RESPONSE_VALUES:
                self.response_values[self.n_response_values] = self.work[row]
                self.n_response_values += 1

    cdef Py_ssize_t add_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Returns where it stopped: short of `stop` at a block with an error."""
        cdef Py_ssize_t step = min(self.rows.block.capacity, self.regressors.block.capacity)
        while start < stop and whiten(&self.rows, start, min(start + step, stop), True):
            if self.regressors != &self.rows:
                whiten(self.regressors, start, min(start + step, stop), True)
            measure(&self.measures, &self.rows)
            self.add_powers()
            self.add_regressors()
            self.add_steps()
            self.add_statistics()
            self.add_extremes(start)
            self.add_bins()
            if self.n_response_values < MAX_RESPONSE_VALUES:
                self.add_response_values(start)
            start += self.rows.block.count
        return start


def survey(
    Rows data not None, basis, Py_ssize_t n_worst, Py_ssize_t n_points, Py_ssize_t start, Py_ssize_t stop
):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Survey job = Survey.__new__(Survey)
    centred = basis.centred
    open_whitened(&job.rows, arena, &data.table, basis, basis.columns, start, stop)
    open_measures(&job.measures, arena, &job.rows, basis)
    job.regressors = &job.rows if centred is basis else &job.centred
    if centred is not basis:
        open_whitened(&job.centred, arena, &data.table, centred, centred.predictors, start, stop)
    job.work = arena.zeros(3 * job.rows.block.stride + LANES)
    job.offset = 0.0 if basis.intercept else basis.centre / basis.unit
    job.typical = address(basis.typical)
    powers = np.zeros((N_POWERS, LANES))
    statistics = np.zeros((N_MEASURES, N_STATISTICS, LANES))
    statistics[:, LEAST], statistics[:, GREATEST] = INFINITY, -INFINITY
    power_sums = np.zeros((3, job.rows.size))
    square_sums = power_sums[2] if centred is basis else np.zeros(job.centred.size)
    gram = np.zeros((job.regressors.size if data.table.weighted and not basis.frequency else 0,) * 2)
    histogram = np.zeros(2 * HISTOGRAM_SIDE)
    grids = () if n_points else (new_grid(), new_grid())
    job.powers, job.statistics, job.histogram = address(powers), address(statistics), address(histogram)
    job.power_sums, job.square_sums = address(power_sums), address(square_sums)
    job.gram = address(gram) if gram.size else NULL
    if grids:
        job.by_fitted, job.by_leverage = as_grid(grids[0]), as_grid(grids[1])
        job.spare = <Grid*>arena.zeros(sizeof(Grid) // 8)
    outliers = open_ranking(&job.outliers, n_worst, N_MEASURES)
    influential = open_ranking(&job.influential, n_worst, N_MEASURES)
    points = open_ranking(&job.points, min(n_points, stop - start), N_MEASURES)
    with nogil:
        start = job.add_rows(start, stop)
    if start < stop:
        data.raise_fault(True)
    return {
        "totals": totals_of(&job.rows),
        "powers": powers.sum(axis=1),
        "least": statistics[:, LEAST].min(axis=1),
        "greatest": statistics[:, GREATEST].max(axis=1),
        "statistics": statistics[:, COUNT:].sum(axis=2),
        "power_sums": power_sums[:2],
        "square_sums": square_sums,
        "gram": mirrored(gram),
        "histogram": histogram,
        "ends": (job.first, job.last) if job.has_rows else (),
        "response_values": frozenset([job.response_values[k] for k in range(job.n_response_values)]),
        "grids": grids,
        "outliers": outliers[:job.outliers.size],
        "influential": influential[:job.influential.size],
        "points": points[:job.points.size],
    }


def scatter(
    Rows data not None, basis, bint by_predictor, Py_ssize_t n_worst, Py_ssize_t n_points, Py_ssize_t start,
    Py_ssize_t stop,
):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whitened rows
    cdef Ranking furthest, earliest
    open_whitened(&rows, arena, &data.table, basis, basis.columns, start, stop)
    cdef Py_ssize_t stride = rows.block.stride
    cdef double* x = arena.zeros(5 * stride)
    cdef double* y = x + stride
    cdef double* work = y + stride
    cdef double unit = basis.unit
    cdef double centre = basis.centre
    cdef Grid* spare = <Grid*>arena.zeros(sizeof(Grid) // 8)
    counts = new_grid()
    cdef Grid* grid = as_grid(counts)
    outliers = open_ranking(&furthest, n_worst, 2)
    points = open_ranking(&earliest, min(n_points, stop - start), 2)
    with nogil:
        while start < stop and whiten(&rows, start, stop, True):
            if by_predictor:
                read_number(&rows, 0, start, x)
            else:
                write_column(&rows.block, rows.fitted, unit, centre, x)
            read_number(&rows, rows.n_numbers, start, y)
            set_unused(&rows.block, y, NAN)
            add_to_grid(grid, x, y, rows.count, rows.block.length, work, spare)
            rank(&furthest, rows.residual, rows.count, x, stride, start, rows.block.length)
            if earliest.size < earliest.capacity:
                rank(&earliest, rows.count, rows.count, x, stride, start, rows.block.length)
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return {
        "totals": totals_of(&rows),
        "grids": (counts,),
        "outliers": outliers[:furthest.size],
        "points": points[:earliest.size],
    }


def merge_grids(first, second):
    cdef const Grid* later = as_grid(second)
    if not later.x.width:
        return first
    merged, spare = first.copy(), np.empty_like(first)
    extend(as_grid(merged), later.x, later.y, as_grid(spare))
    pour(as_grid(merged), later)
    return merged


cdef object bins_in_use(const Axis* axis):
    return np.arange(bin_of(axis, axis.least), bin_of(axis, axis.greatest) + 2)


def read_grid(counts):
    cdef const Grid* grid = as_grid(counts)
    if not grid.x.width:
        return None
    across, up = bins_in_use(&grid.x), bins_in_use(&grid.y)
    cells = counts[len(counts) - BINS * BINS:].reshape(BINS, BINS)
    in_order = cells[np.ix_(across[:len(across) - 1] % BINS, up[:len(up) - 1] % BINS)]
    return across * grid.x.width, up * grid.y.width, in_order


def read_histogram(counts):
    leading_bits = np.arange(HISTOGRAM_SIDE + 1, dtype=np.int64) + (1024 << 8)  # from those of 2.0
    edges = 2.0 * (leading_bits << 44).view(float) - 4.0
    return (
        np.concatenate((-edges[:0:-1], edges)),
        np.concatenate((counts[:HISTOGRAM_SIDE - 1:-1], counts[:HISTOGRAM_SIDE])),
    )
