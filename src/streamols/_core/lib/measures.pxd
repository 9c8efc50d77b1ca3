# What leaving out one observation would change, in closed form (Belsley, Kuh and Welsch, 1980).

from libc.math cimport INFINITY, NAN

from streamols._core.arena cimport Arena
from streamols._core.lib.simd cimport LANES, vabs, vec, vif_less, vload, vsplat, vsqrt, vstore, vzero
from streamols._core.lib.whitened cimport Whitened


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


cdef inline vec gain_at(const Whitened* rows, Py_ssize_t row) noexcept nogil:
    """The scaled weight of one observation."""
    return vsplat(1.0) if rows.frequency else vload(rows.share + row)


cdef inline vec if_unit(vec leverage, vec then, vec otherwise) noexcept nogil:
    """Choose by whether a leverage cannot be told from 1."""
    return vif_less(vabs(vsplat(1.0) - leverage), vsplat(1e-10), then, otherwise)


cdef inline vec room_left(vec leverage) noexcept nogil:
    return if_unit(leverage, vsplat(NAN), vsplat(1.0) - leverage)


cdef inline void measure(const Measures* measures, const Whitened* rows) noexcept nogil:
    """Holes and padding get numbers of no meaning."""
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
    cdef vec imperfect = vsplat(measures.spread == measures.spread)
    cdef vec gain, root_gain, distance, variance, leverage, growth, root_growth, root_variance
    cdef vec fitted, residual, standardized, studentized, unexplained, deleted_studentized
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
        growth = one / room_left(leverage)
        root_growth = vsqrt(growth)
        fitted = vload(rows.fitted + row)
        residual = if_unit(leverage, vzero(), vload(rows.residual + row) * imperfect)
        standardized = residual * root_gain * per_spread
        studentized = standardized * root_growth
        unexplained = one - studentized * studentized * per_df  # the other rows' share of the residual sum
        deleted_studentized = studentized * vif_less(
            unexplained, vsplat(1e-13), df_ratio * vsplat(INFINITY), vsqrt(df_ratio / unexplained)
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
