"""The influence measures of each row of a block."""

from libc.math cimport sqrt

from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vload, vmax, vmuladd, vsqrt, vstore, vsum, vzero,
)

import numpy as np

MEASURES = tuple([member.name.lower() for member in Measure])
INFLUENCE = MEASURES[:N_INFLUENCE]


cdef extern from *:
    const double SERIES_UP_TO "0x1p-10"
    const double WHOLE_SUM "1e-13"  # a row that leaves less of the residual sum is all of it


cdef enum:  # with this many rows for each term, and for a few more, nearly every block suits the series
    SERIES_ROWS = 4096
    SERIES_EXTRA_TERMS = 4


cdef double offset_of(Basis basis, Py_ssize_t k) noexcept nogil:
    return basis.centre if k in (FITTED, ADJUSTED_FITTED) else 0.0


cdef double scale_of(Basis basis, Py_ssize_t k) noexcept nogil:
    return basis.unit if k in (FITTED, ADJUSTED_FITTED, RESIDUAL, DELETED, FITTED_STD_ERROR) else 1.0


cdef double typical_of(Basis basis, Py_ssize_t k) noexcept nogil:
    cdef double n = basis.n_observations
    cdef double centred_leverage = (basis.n_parameters - basis.intercept) / n
    if k in (RESIDUAL, DELETED):
        return basis.mean_residual
    if k in (STANDARDIZED, STUDENTIZED, DELETED_STUDENTIZED):
        return basis.mean_residual / basis.spread
    if k == LEVERAGE:
        return basis.n_parameters / n
    if k == CENTERED_LEVERAGE:
        return centred_leverage
    if k == MAHALANOBIS:
        return centred_leverage * (n - basis.intercept)
    return basis.spread * sqrt(basis.n_parameters / n) if k == FITTED_STD_ERROR else 0.0


def units_of(Basis basis not None):
    return np.array(
        [(scale_of(basis, k), offset_of(basis, k), typical_of(basis, k)) for k in range(N_MEASURES)]
    ).T


cdef inline vec root_growth_near_zero(vec x) noexcept nogil:
    """1 / √(1 − x) by its series, which is exact to rounding for x below SERIES_UP_TO."""
    cdef vec total = vmuladd(x, vsplat(35.0 / 128.0), vsplat(5.0 / 16.0))
    total = vmuladd(x, vmuladd(x, total, vsplat(3.0 / 8.0)), vsplat(0.5))
    return vmuladd(x, total, vsplat(1.0))


cdef inline specialised put(double[:, ::1] out, Py_ssize_t k, Py_ssize_t row, vec values) noexcept nogil:
    vstore(&out[k, row], values)


cdef inline specialised measure_as(
    Whitened rows, double[:, ::1] out, bint by_series, vec* largest
) noexcept nogil:
    """`largest` gets the greatest argument of a series."""
    cdef bint has_gain = rows.block.layout.weighted and not rows.frequency
    cdef vec one = vsplat(1.0)
    cdef vec per_observation = vsplat(1.0 / rows.basis.n_observations)
    cdef vec per_term = vsplat(1.0 / rows.basis.n_parameters)
    cdef vec per_df = vsplat(1.0 / rows.basis.n_free)
    cdef vec per_spread = vsplat(1.0 / rows.basis.spread)
    cdef vec spread = vsplat(rows.basis.spread)
    cdef vec intercept = vsplat(rows.basis.intercept)
    cdef vec df_total = vsplat(rows.basis.n_observations - rows.basis.intercept)
    cdef vec df_ratio = vsplat(1.0 - 1.0 / rows.basis.n_free if rows.basis.n_free > 1.0 else NAN)
    cdef vec root_df_ratio = vsqrt(df_ratio)
    cdef vec imperfect = vsplat(not rows.basis.is_perfect)
    cdef vec gain, root_gain, distance, variance, leverage, growth, root_growth, root_variance
    cdef vec fitted, residual, standardized, studentized, own_share, deleted_studentized
    cdef Py_ssize_t row
    for row from 0 <= row < rows.block.length by LANES:
        gain = gains_of(rows, vload(&rows.share[row]))
        root_gain = vsqrt(gain) if has_gain else one
        distance = vload(&rows.distance[row]) * per_observation
        variance = distance + intercept * per_observation
        root_variance = vsqrt(variance)
        leverage = gain * variance
        root_growth = root_growth_near_zero(leverage) if by_series else one / vsqrt(room_left(leverage))
        growth = root_growth * root_growth
        fitted = vload(&rows.fitted[row])
        residual = if_unit(leverage, vzero(), vload(&rows.residual[row]) * imperfect)
        standardized = residual * root_gain * per_spread
        studentized = standardized * root_growth
        own_share = studentized * studentized * per_df  # of the residual sum; it goes with the row
        if by_series:
            largest[0] = vmax(own_share, vmax(leverage, largest[0]))
            deleted_studentized = studentized * root_df_ratio * root_growth_near_zero(own_share)
        else:
            deleted_studentized = studentized * root_df_ratio / vsqrt(
                vif_less(one - own_share, vsplat(WHOLE_SUM), vzero(), one - own_share)
            )
        put(out, FITTED, row, fitted)
        put(out, RESIDUAL, row, residual)
        put(out, STANDARDIZED, row, standardized)
        put(out, STUDENTIZED, row, studentized)
        put(out, DELETED, row, residual * growth)
        put(out, DELETED_STUDENTIZED, row, deleted_studentized)
        put(out, LEVERAGE, row, if_unit(leverage, one, leverage))
        put(out, CENTERED_LEVERAGE, row, gain * distance)
        put(out, MAHALANOBIS, row, gain * distance * df_total)
        put(out, COOKS_DISTANCE, row, studentized * studentized * leverage * growth * per_term)
        put(out, DFFITS, row, deleted_studentized * root_gain * root_variance * root_growth)
        put(out, FITTED_STD_ERROR, row, root_variance * spread)
        put(out, ADJUSTED_FITTED, row, fitted - residual * leverage * growth)


cdef void measure(Whitened rows, double[:, ::1] out) noexcept nogil:
    """Among many rows, series spare the slow divisions."""
    cdef vec largest = vzero()
    if rows.basis.n_free > SERIES_ROWS * (rows.basis.n_parameters + SERIES_EXTRA_TERMS):
        measure_as(rows, out, True, &largest)
        if vsum(vif_less(largest, vsplat(SERIES_UP_TO), vzero(), largest)) == 0.0:
            return
    measure_as(rows, out, False, &largest)
