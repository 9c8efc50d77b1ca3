"""Tables with a row for each row of the data: influence, and intervals."""

from libc.math cimport INFINITY, NAN, sqrt

from streamols._core.arena cimport copy_vector, new_matrix, new_vector
from streamols._core.arithmetic.simd cimport LANES, vec, vload, vsplat, vsqrt, vstore
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.coordinates cimport apply_form, form_of_sizes, map_row
from streamols._core.residuals.measures cimport (
    DELETED_STUDENTIZED, LEVERAGE, N_INFLUENCE, N_MEASURES, gain_of, measure, offset_of, scale_of,
)
from streamols._core.residuals.whitened cimport Whitened, new_whitened, whiten, write_column
from streamols._core.rows.block cimport fill
from streamols._core.rows.rows cimport Rows


cdef enum:
    FITTED, MEAN_LOW, MEAN_HIGH, LOW, HIGH, N_LIMITS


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
    Rows data not None, Basis basis not None, double[:, ::1] out not None, double[:, ::1] dfbetas,
    Py_ssize_t start, Py_ssize_t stop,
):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef double[:, ::1] measures = new_matrix(rows.block.arena, N_MEASURES, rows.block.stride)
    cdef const double[:, ::1] loadings = None
    cdef Py_ssize_t k
    if out.shape[0] != N_INFLUENCE or out.shape[1] != data.layout.n_rows:
        raise ValueError("the output needs a place for each measure and row")
    if dfbetas is not None:
        loadings = basis.loadings
    with nogil:
        while start < stop and whiten(rows, start, stop, True):
            measure(rows, measures)
            for k in range(N_INFLUENCE):
                write_column(rows.block, measures[k], scale_of(basis, k), offset_of(basis, k), &out[k, start])
            if dfbetas is not None:
                add_dfbetas(rows, measures, loadings, dfbetas)
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return copy_vector(rows.totals)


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
