# What leaving out one observation would change, in closed form (Belsley, Kuh and Welsch, 1980).

from libc.math cimport NAN

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vabs, vec, vif_less, vload, vmax, vmuladd, vsplat, vsqrt, vstore, vsum, vzero,
)
from streamols._core.residuals.whitened cimport Whitened


cdef enum:  # as `MEASURES` in _inference/basis.py names them
    FITTED, RESIDUAL, STANDARDIZED, STUDENTIZED, DELETED, DELETED_STUDENTIZED, LEVERAGE, CENTERED_LEVERAGE
    MAHALANOBIS, COOKS_DISTANCE, DFFITS, FITTED_STD_ERROR, ADJUSTED_FITTED, N_MEASURES


ctypedef struct Measures:
    double* columns
    Py_ssize_t stride
    double intercept, nobs, df_resid, n_terms
    double spread  # of the residual of a row of average weight; NaN if the fit is perfect


cdef inline int open_measures(Measures* measures, Arena arena, const Whitened* rows, basis) except -1:
    measures.stride = rows.block.stride
    measures.columns = arena.zeros(N_MEASURES * measures.stride)
    measures.intercept = basis.intercept
    measures.nobs = basis.nobs
    measures.df_resid = basis.df_resid
    measures.n_terms = basis.n_terms
    measures.spread = basis.spread
    return 0


cdef inline double* measured(const Measures* measures, Py_ssize_t measure) noexcept nogil:
    return measures.columns + measure * measures.stride


cdef inline double gain_of(const Whitened* rows, Py_ssize_t row) noexcept nogil:
    """The scaled weight of one observation."""
    return 1.0 if rows.frequency else rows.share[row]


cdef inline vec gain_at(const Whitened* rows, Py_ssize_t row) noexcept nogil:
    return vsplat(1.0) if rows.frequency else vload(rows.share + row)


cdef inline vec if_unit(vec leverage, vec then, vec otherwise) noexcept nogil:
    """Choose by whether a leverage cannot be told from 1."""
    return vif_less(vabs(vsplat(1.0) - leverage), vsplat(1e-10), then, otherwise)


cdef inline vec room_left(vec leverage) noexcept nogil:
    return if_unit(leverage, vsplat(NAN), vsplat(1.0) - leverage)


cdef inline vec root_growth_near_zero(vec x) noexcept nogil:
    """1 / √(1 − x) by its series, which is exact to rounding for x below 2⁻¹⁰."""
    cdef vec total = vmuladd(x, vsplat(35.0 / 128.0), vsplat(5.0 / 16.0))
    total = vmuladd(x, vmuladd(x, total, vsplat(3.0 / 8.0)), vsplat(0.5))
    return vmuladd(x, total, vsplat(1.0))


cdef inline specialised measure_as(
    const Measures* measures, const Whitened* rows, bint by_series, vec* largest
) noexcept nogil:
    """`largest` gets the greatest argument of a series."""
    cdef double* out
    cdef Py_ssize_t stride = measures.stride
    cdef bint has_gain = rows.table.weighted and not rows.frequency
    cdef vec one = vsplat(1.0)
    cdef vec per_observation = vsplat(1.0 / measures.nobs)
    cdef vec per_term = vsplat(1.0 / measures.n_terms)
    cdef vec per_df = vsplat(1.0 / measures.df_resid)
    cdef vec per_spread = vsplat(1.0 / measures.spread)
    cdef vec spread = vsplat(measures.spread)
    cdef vec intercept = vsplat(measures.intercept)
    cdef vec n_free = vsplat(measures.nobs - measures.intercept)
    cdef vec df_ratio = vsplat(1.0 - 1.0 / measures.df_resid if measures.df_resid > 1.0 else NAN)
    cdef vec root_df_ratio = vsqrt(df_ratio)
    cdef vec imperfect = vsplat(measures.spread == measures.spread)
    cdef vec gain, root_gain, distance, variance, leverage, growth, root_growth, root_variance
    cdef vec fitted, residual, standardized, studentized, own_share, deleted_studentized
    cdef Py_ssize_t k, row
    for k in range(rows.block.length // LANES):
        row = k * LANES
        out = measures.columns + row
        gain = gain_at(rows, row)
        root_gain = vsqrt(gain) if has_gain else one
        distance = vload(rows.distance + row) * per_observation
        variance = distance + intercept * per_observation
        root_variance = vsqrt(variance)
        leverage = gain * variance
        root_growth = root_growth_near_zero(leverage) if by_series else one / vsqrt(room_left(leverage))
        growth = root_growth * root_growth
        fitted = vload(rows.fitted + row)
        residual = if_unit(leverage, vzero(), vload(rows.residual + row) * imperfect)
        standardized = residual * root_gain * per_spread
        studentized = standardized * root_growth
        own_share = studentized * studentized * per_df  # of the residual sum; it goes with the row
        if by_series:
            largest[0] = vmax(own_share, vmax(leverage, largest[0]))
            deleted_studentized = studentized * root_df_ratio * root_growth_near_zero(own_share)
        else:
            deleted_studentized = studentized * root_df_ratio / vsqrt(
                vif_less(one - own_share, vsplat(1e-13), vzero(), one - own_share)
            )
        vstore(out + FITTED * stride, fitted)
        vstore(out + RESIDUAL * stride, residual)
        vstore(out + STANDARDIZED * stride, standardized)
        vstore(out + STUDENTIZED * stride, studentized)
        vstore(out + DELETED * stride, residual * growth)
        vstore(out + DELETED_STUDENTIZED * stride, deleted_studentized)
        vstore(out + LEVERAGE * stride, if_unit(leverage, one, leverage))
        vstore(out + CENTERED_LEVERAGE * stride, gain * distance)
        vstore(out + MAHALANOBIS * stride, gain * distance * n_free)
        vstore(out + COOKS_DISTANCE * stride, studentized * studentized * leverage * growth * per_term)
        vstore(out + DFFITS * stride, deleted_studentized * root_gain * root_variance * root_growth)
        vstore(out + FITTED_STD_ERROR * stride, root_variance * spread)
        vstore(out + ADJUSTED_FITTED * stride, fitted - residual * leverage * growth)


cdef inline void measure(const Measures* measures, const Whitened* rows) noexcept nogil:
    """Holes and padding get numbers of no meaning. Among many rows, series spare the slow divisions."""
    cdef vec largest = vzero()
    if measures.df_resid > 4096.0 * (measures.n_terms + 4.0):
        measure_as(measures, rows, True, &largest)
        if vsum(vif_less(largest, vsplat(2.0 ** -10), vzero(), largest)) == 0.0:
            return
    measure_as(measures, rows, False, &largest)
