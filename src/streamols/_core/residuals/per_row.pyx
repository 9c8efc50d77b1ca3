"""Tables with a row for each row of the data: influence, and intervals."""

from libc.math cimport INFINITY, NAN, sqrt

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport LANES, vec, vload, vsplat, vsqrt, vstore
from streamols._core.rows.rows cimport Rows
from streamols._core.residuals.coordinates cimport apply_form, map_row
from streamols._core.residuals.measures cimport (
    DELETED_STUDENTIZED, DFFITS, LEVERAGE, Measures, gain_of, measure, measured, open_measures,
)
from streamols._core.residuals.whitened cimport (
    Whitened, address, open_whitened, totals_of, whiten, write_column,
)


cdef void add_dfbetas(
    const Whitened* rows, const Measures* measures, const double* loadings, Py_ssize_t n_terms, double* out
) noexcept nogil:
    cdef double multiple
    cdef Py_ssize_t row
    for row in range(rows.block.count):
        multiple = measured(measures, DELETED_STUDENTIZED)[row] * sqrt(
            gain_of(rows, row) / (measures.nobs * (1.0 - measured(measures, LEVERAGE)[row]))
        )
        map_row(rows, row, multiple if rows.share[row] else NAN, loadings, n_terms, out + row * n_terms)


def influence(
    Rows data not None, basis, double[:, ::1] out, double[:, ::1] dfbetas, Py_ssize_t start, Py_ssize_t stop
):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whitened rows
    cdef Measures measures
    cdef const double* scales = address(basis.scales)
    cdef const double* offsets = address(basis.offsets)
    cdef const double* loadings = NULL if dfbetas is None else address(basis.loadings)
    cdef Py_ssize_t k
    open_whitened(&rows, arena, &data.table, basis, basis.columns, start, stop)
    open_measures(&measures, arena, &rows, basis)
    with nogil:
        while start < stop and whiten(&rows, start, stop, True):
            measure(&measures, &rows)
            for k in range(DFFITS + 1):
                write_column(&rows.block, measured(&measures, k), scales[k], offsets[k], &out[k, start])
            if loadings:
                add_dfbetas(&rows, &measures, loadings, dfbetas.shape[1], &dfbetas[start, 0])
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return totals_of(&rows)


def intervals(
    Rows data not None, basis, places, form, double critical, bint allow_missing, double[:, ::1] out,
    Py_ssize_t start, Py_ssize_t stop, const double[:] weights=None,
):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whitened rows
    open_whitened(&rows, arena, &data.table, basis, places, start, stop)
    cdef Py_ssize_t stride = rows.block.stride
    cdef double* limits = arena.zeros(4 * stride)
    cdef const double* entries = NULL if form is None else address(form)
    cdef double unit = basis.unit
    cdef double centre = basis.centre
    cdef double noise = basis.residual_std / unit
    cdef double slope = noise * noise / basis.weight if form is None else 1.0
    cdef double constant = slope * basis.intercept if form is None else 0.0
    cdef vec variance, fitted, narrow, wide
    cdef double* noises = arena.zeros(stride)
    cdef Py_ssize_t k
    if weights is not None and weights.shape[0] != data.table.n_rows:
        raise ValueError("each row needs a weight")
    for k in range(stride):
        noises[k] = noise * noise
    with nogil:
        while start < stop and whiten(&rows, start, stop, allow_missing):
            if weights is not None:
                for k in range(rows.block.count):
                    noises[k] = INFINITY if weights[start + k] == 0.0 else noise * noise / weights[start + k]
                    noises[k] = NAN if weights[start + k] < 0.0 else noises[k]
            if entries:
                apply_form(&rows, entries, rows.distance)
            for k in range(rows.block.length // LANES):
                fitted = vload(rows.fitted + k * LANES)
                variance = vload(rows.distance + k * LANES) * vsplat(slope) + vsplat(constant)
                narrow = vsplat(critical) * vsqrt(variance)
                wide = vsplat(critical) * vsqrt(variance + vload(noises + k * LANES))
                vstore(limits + k * LANES, fitted - narrow)
                vstore(limits + k * LANES + stride, fitted + narrow)
                vstore(limits + k * LANES + 2 * stride, fitted - wide)
                vstore(limits + k * LANES + 3 * stride, fitted + wide)
            write_column(&rows.block, rows.fitted, unit, centre, &out[0, start])
            for k in range(4):
                write_column(&rows.block, limits + k * stride, unit, centre, &out[k + 1, start])
            start += rows.block.count
    if start < stop:
        data.raise_fault(allow_missing)
