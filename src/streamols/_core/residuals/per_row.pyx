"""Tables with a row for each row of the data: influence, and intervals. Also the rows that stand out."""

from libc.math cimport INFINITY, NAN, sqrt

from streamols._core.arena cimport copy_matrix, copy_vector, new_matrix, new_vector
from streamols._core.arithmetic.simd cimport LANES, vec, vif_less, vload, vsplat, vsqrt, vstore, vzero
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.coordinates cimport apply_form, form_of_sizes, map_row
from streamols._core.residuals.measures cimport (
    ADJUSTED_FITTED, DELETED_STUDENTIZED, LEVERAGE, N_INFLUENCE, N_MEASURES, RESIDUAL, STANDARDIZED,
    STUDENTIZED, gain_of, measure, offset_of, scale_of,
)
from streamols._core.residuals.whitened cimport Whitened, new_whitened, read_number, whiten, write_column
from streamols._core.rows.block cimport fill
from streamols._core.rows.rows cimport Rows

from streamols._core.residuals.measures import INFLUENCE

SAVED = (*INFLUENCE, "observed", "standardized_fitted", "adjusted_fitted", "covratio")
CASEWISE = ("row", "standardized", "observed", "fitted", "residual")


cdef enum:
    FITTED, MEAN_LOW, MEAN_HIGH, LOW, HIGH, N_LIMITS


cdef enum:  # the columns that a survey of the residuals does without
    OBSERVED = N_INFLUENCE
    STANDARDIZED_FITTED, SAVED_ADJUSTED_FITTED, COVRATIO, N_SAVED


cdef enum:
    CASE_ROW, CASE_STANDARDIZED, CASE_OBSERVED, CASE_FITTED, CASE_RESIDUAL, N_CASEWISE


cdef inline vec whole_power(vec base, Py_ssize_t exponent) noexcept nogil:
    cdef vec power = vsplat(1.0)
    while exponent:
        if exponent & 1:
            power = power * base
        base = base * base
        exponent >>= 1
    return power


cdef void find_covratios(Whitened rows, const double[:, ::1] measures, double[::1] out) noexcept nogil:
    """(s² without the row / s²)^k / (1 − h)"""
    cdef vec df = vsplat(rows.basis.n_free)
    cdef vec per_df_left = vsplat(1.0 / (rows.basis.n_free - 1.0) if rows.basis.n_free > 1.0 else NAN)
    cdef vec studentized, ratio
    cdef Py_ssize_t row
    for row from 0 <= row < rows.block.length by LANES:
        studentized = vload(&measures[<int>STUDENTIZED, row])
        ratio = (df - studentized * studentized) * per_df_left
        ratio = whole_power(vif_less(ratio, vzero(), vzero(), ratio), <Py_ssize_t>rows.basis.n_parameters)
        vstore(&out[row], ratio / (vsplat(1.0) - vload(&measures[<int>LEVERAGE, row])))


cdef void add_dfbetas(
    Whitened rows, const double[:, ::1] measures, const double[:, ::1] loadings, double[:, ::1] out
) noexcept nogil:
    cdef double multiple
    cdef Py_ssize_t row
    for row in range(rows.block.count):
        multiple = measures[<int>DELETED_STUDENTIZED, row] * sqrt(
            gain_of(rows, row) / (rows.basis.n_observations * (1.0 - measures[<int>LEVERAGE, row]))
        )
        map_row(rows, row, multiple if rows.share[row] else NAN, loadings, out)


def influence(
    Rows data not None, Basis basis not None, double fitted_mean, double fitted_std,
    double[:, ::1] out not None, double[:, ::1] dfbetas, Py_ssize_t start, Py_ssize_t stop,
):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef double[:, ::1] measures = new_matrix(rows.block.arena, N_MEASURES, rows.block.stride)
    cdef double[::1] column = new_vector(rows.block.arena, rows.block.stride)
    cdef const double[:, ::1] loadings = None
    cdef Py_ssize_t k
    if out.shape[0] != N_SAVED or out.shape[1] != data.layout.n_rows:
        raise ValueError("the output needs a place for each measure and row")
    if dfbetas is not None:
        loadings = basis.loadings
    with nogil:
        while start < stop and whiten(rows, start, stop, True):
            measure(rows, measures)
            for k in range(N_INFLUENCE):
                write_column(rows.block, measures[k], scale_of(basis, k), offset_of(basis, k), &out[k, start])
            read_number(rows, rows.n_numbers, column)
            write_column(rows.block, column, 1.0, 0.0, &out[OBSERVED, start])
            write_column(
                rows.block, rows.fitted, basis.unit / fitted_std, (basis.centre - fitted_mean) / fitted_std,
                &out[STANDARDIZED_FITTED, start],
            )
            write_column(
                rows.block, measures[<int>ADJUSTED_FITTED], basis.unit, basis.centre,
                &out[SAVED_ADJUSTED_FITTED, start],
            )
            find_covratios(rows, measures, column)
            write_column(rows.block, column, 1.0, 0.0, &out[COVRATIO, start])
            if dfbetas is not None:
                add_dfbetas(rows, measures, loadings, dfbetas)
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return copy_vector(rows.totals)


cdef Py_ssize_t list_cases(
    Whitened rows, const double[:, ::1] measures, const double[::1] observed, double threshold,
    double[:, ::1] out,
) noexcept nogil:
    cdef Py_ssize_t n_cases = 0
    cdef Py_ssize_t row
    for row in range(rows.block.count):
        if abs(measures[<int>STANDARDIZED, row]) > threshold and rows.count[row]:
            out[n_cases, CASE_ROW] = rows.block.start + row
            out[n_cases, CASE_STANDARDIZED] = measures[<int>STANDARDIZED, row]
            out[n_cases, CASE_OBSERVED] = observed[row]
            out[n_cases, CASE_FITTED] = rows.fitted[row] * rows.basis.unit + rows.basis.centre
            out[n_cases, CASE_RESIDUAL] = measures[<int>RESIDUAL, row] * rows.basis.unit
            n_cases += 1
    return n_cases


def casewise(Rows data not None, Basis basis not None, double threshold, Py_ssize_t start, Py_ssize_t stop):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef double[:, ::1] measures = new_matrix(rows.block.arena, N_MEASURES, rows.block.stride)
    cdef double[:, ::1] cases = new_matrix(rows.block.arena, rows.block.stride, N_CASEWISE)
    cdef double[::1] observed = new_vector(rows.block.arena, rows.block.stride)
    cdef Py_ssize_t n_cases
    found = [copy_matrix(cases[:0])]
    with nogil:
        while start < stop and whiten(rows, start, stop, True):
            measure(rows, measures)
            read_number(rows, rows.n_numbers, observed)
            n_cases = list_cases(rows, measures, observed, threshold, cases)
            if n_cases:
                with gil:
                    found.append(copy_matrix(cases[:n_cases]))
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return copy_vector(rows.totals), found


cdef void find_ordinary_variances(Whitened rows, double noise, double[::1] out) noexcept nogil:
    cdef vec slope = vsplat(noise / rows.basis.weight)
    cdef vec constant = slope * vsplat(rows.basis.intercept)
    cdef Py_ssize_t row
    for row from 0 <= row < rows.block.length by LANES:
        vstore(&out[row], vload(&rows.distance[row]) * slope + constant)


cdef void find_robust_variances(
    Whitened rows, const double[:, ::1] form, const double[:, ::1] rounding, double most_rounding,
    double[::1] out,
) noexcept nogil:
    """NaN where only rounding is left. `most_rounding` bounds that for a v of length 1."""
    cdef Py_ssize_t row
    apply_form(rows, form, out)
    for row in range(rows.block.count):
        if out[row] < most_rounding * (rows.distance[row] + 1 + rows.n_factors):
            if out[row] < form_of_sizes(rows, row, rounding):
                out[row] = NAN


cdef void find_noises(Whitened rows, double noise, const double[:] weights, double[::1] out) noexcept nogil:
    cdef double weight
    cdef Py_ssize_t row
    for row in range(rows.block.count):
        weight = weights[rows.block.start + row]
        out[row] = noise / weight if weight > 0.0 else INFINITY if weight == 0.0 else NAN


def intervals(
    Rows data not None, Basis basis not None, places, form, double critical, bint allow_missing,
    double[:, ::1] out not None, Py_ssize_t start, Py_ssize_t stop, const double[:] weights=None,
):
    cdef Whitened rows = new_whitened(data, basis, places, start, stop)
    cdef double[:, ::1] limits = new_matrix(rows.block.arena, N_LIMITS, rows.block.stride)
    cdef double[::1] variances = new_vector(rows.block.arena, rows.block.stride)
    cdef double[::1] noises = new_vector(rows.block.arena, rows.block.stride)
    cdef const double[:, ::1] robust = None
    cdef const double[:, ::1] rounding = None
    cdef double most_rounding = 0.0
    cdef double noise = (basis.residual_std / basis.unit) ** 2
    cdef vec fitted, narrow, wide
    cdef Py_ssize_t k, row
    if out.shape[0] != N_LIMITS or out.shape[1] != data.layout.n_rows:
        raise ValueError("the output needs a place for each limit and row")
    if weights is not None and weights.shape[0] != data.layout.n_rows:
        raise ValueError("each row needs a weight")
    if form is not None:
        robust, rounding = form
        most_rounding = form[1].sum(axis=1).max()
    fill(noises, 0, rows.block.stride, noise)
    with nogil:
        while start < stop and whiten(rows, start, stop, allow_missing):
            if robust is None:
                find_ordinary_variances(rows, noise, variances)
            else:
                find_robust_variances(rows, robust, rounding, most_rounding, variances)
            if weights is not None:
                find_noises(rows, noise, weights, noises)
            for row from 0 <= row < rows.block.length by LANES:
                fitted = vload(&rows.fitted[row])
                narrow = vsplat(critical) * vsqrt(vload(&variances[row]))
                wide = vsplat(critical) * vsqrt(vload(&variances[row]) + vload(&noises[row]))
                vstore(&limits[MEAN_LOW, row], fitted - narrow)
                vstore(&limits[MEAN_HIGH, row], fitted + narrow)
                vstore(&limits[LOW, row], fitted - wide)
                vstore(&limits[HIGH, row], fitted + wide)
            write_column(rows.block, rows.fitted, basis.unit, basis.centre, &out[FITTED, start])
            for k in range(MEAN_LOW, N_LIMITS):
                write_column(rows.block, limits[k], basis.unit, basis.centre, &out[k, start])
            start += rows.block.count
    if start < stop:
        data.raise_fault(allow_missing)
