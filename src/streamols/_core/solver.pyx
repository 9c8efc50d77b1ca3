"""Solving the normal equations, in double-double."""

from libc.math cimport sqrt

from streamols._core.arena cimport Arena
from streamols._core.fit cimport Fit
from streamols._core.lib cimport dd, vdd
from streamols._core.lib.cholesky cimport Cholesky, factorise, inverse_row
from streamols._core.lib.gram cimport above_noise, cross_products, load_gram, open_fit
from streamols._core.lib.sums cimport Sums, entry, mean_of
from streamols._core.moments cimport Moments


cdef inline dd.Pair row_product(const Cholesky* factor, Py_ssize_t a, Py_ssize_t b) noexcept:
    return vdd.dot(factor.hi + a, factor.lo + a, factor.hi + b, factor.lo + b, factor.n_pivots)


cdef void substitute(Fit fit, const Sums* sums, Py_ssize_t target) noexcept:
    """With z = L⁻¹Xᵀy, the slopes are L⁻ᵀz and the explained sum of squares is zᵀz."""
    cdef const Cholesky* factor = &fit.factor
    cdef const Sums* centred = &fit.moments.state.values
    cdef Py_ssize_t response = fit.n_predictors + target
    cdef Py_ssize_t column = fit.columns[response]
    cdef Py_ssize_t row = response * factor.stride
    cdef double scale = fit.scales[response]
    cdef double shrink = sums.scale[column] / scale if fit.norms[response] else 0.0
    cdef dd.Pair explained = row_product(factor, row, row)
    cdef double left = dd.subtract(dd.scaled(entry(sums, column, column), shrink * shrink), explained).hi
    cdef double size = fit.norms[response]
    cdef dd.Pair intercept = mean_of(centred, column)
    cdef dd.Pair slope
    cdef Py_ssize_t j
    for j in range(fit.n_predictors):
        if factor.skipped[j]:
            continue
        slope = row_product(factor, inverse_row(factor, j), row)
        size += abs(slope.hi) * fit.norms[j]
        slope = dd.scaled(slope, scale / fit.scales[j])
        dd.store(fit.slopes_hi, fit.slopes_lo, target * factor.stride + j, slope)
        intercept = dd.add_product(intercept, dd.negated(slope), mean_of(centred, fit.columns[j]))
    fit.intercepts[target] = intercept if fit.has_intercept else dd.of(0.0)
    fit.explained[target] = sqrt(explained.hi) * scale
    fit.unexplained[target] = sqrt(above_noise(left, size)) * scale
    fit.term_sizes[target] = size * scale


def solve(
    Moments moments not None, predictors, responses, bint intercept=True, double tolerance=0.0,
    double ridge=0.0,
):
    cdef Fit fit = open_fit(moments, predictors, responses, intercept)
    cdef Arena scratch = Arena.__new__(Arena)
    cdef Sums about_zero
    cdef const Sums* sums = cross_products(moments, intercept, &about_zero, scratch)
    cdef Py_ssize_t j
    load_gram(fit, sums, tolerance, ridge)
    factorise(&fit.factor)
    for j in range(fit.n_responses):
        substitute(fit, sums, j)
    fit.rank = fit.n_predictors - sum([fit.factor.skipped[j] for j in range(fit.n_predictors)])
    return fit
