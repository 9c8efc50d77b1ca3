"""Solving the normal equations, in double-double."""

from libc.float cimport DBL_MIN
from libc.math cimport isfinite, sqrt

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.kernels.cholesky cimport Cholesky, factorise, inverse_row
from streamols._core.solve.fit cimport Fit
from streamols._core.solve.gram cimport above_noise, cross_products, load_gram, open_fit
from streamols._core.solve.refinement cimport factorise_shifted, refine
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, entry, mean_of


cdef inline dd.Pair row_product(const Cholesky* factor, Py_ssize_t a, Py_ssize_t b) noexcept:
    return vdd.dot(factor.hi + a, factor.lo + a, factor.hi + b, factor.lo + b, factor.n_pivots)


cdef inline dd.Pair substitute(Fit fit, Py_ssize_t target) noexcept:
    """With z = L⁻¹Xᵀy, the slopes are L⁻ᵀz. Returns the explained sum of squares, zᵀz."""
    cdef const Cholesky* factor = &fit.factor
    cdef Py_ssize_t row = (fit.n_predictors + target) * factor.stride
    cdef Py_ssize_t j
    for j in range(fit.n_predictors):
        if not factor.skipped[j]:
            dd.store(fit.slopes_hi, fit.slopes_lo, target * factor.stride + j, row_product(
                factor, inverse_row(factor, j), row
            ))
    return row_product(factor, row, row)


cdef void conclude(Fit fit, const Sums* sums, Py_ssize_t target, dd.Pair explained) except *:
    """Bring a response's slopes to the caller's units, and add its intercept and its norms."""
    cdef const Sums* centred = &fit.moments.state.values
    cdef Py_ssize_t response = fit.n_predictors + target
    cdef Py_ssize_t column = fit.columns[response]
    cdef Py_ssize_t row = target * fit.factor.stride
    cdef double scale = fit.scales[response]
    cdef double shrink = sums.scale[column] / scale if fit.norms[response] else 0.0
    cdef double left = dd.subtract(dd.scaled(entry(sums, column, column), shrink * shrink), explained).hi
    cdef double size = fit.norms[response]
    cdef dd.Pair intercept = mean_of(centred, column)
    cdef dd.Pair slope
    cdef Py_ssize_t j
    for j in range(fit.n_predictors):
        if fit.factor.skipped[j]:
            continue
        slope = dd.load(fit.slopes_hi, fit.slopes_lo, row + j)
        size += abs(slope.hi) * fit.norms[j]
        slope = dd.scaled(slope, scale / fit.scales[j])
        if fit.norms[response] and not (scale / fit.scales[j] >= DBL_MIN and isfinite(slope.hi)):
            raise ValueError(
                "a slope is beyond the range of float64, since a predictor and the response differ in size "
                "by a factor of about 1e308: give one of them another unit"
            )
        dd.store(fit.slopes_hi, fit.slopes_lo, row + j, slope)
        intercept = dd.add_product(intercept, dd.negated(slope), mean_of(centred, fit.columns[j]))
    fit.intercepts[target] = intercept if fit.has_intercept else dd.of(0.0)
    fit.explained[target] = sqrt(explained.hi) * scale
    fit.unexplained[target] = sqrt(above_noise(left, size)) * scale
    fit.term_sizes[target] = size * scale


cdef bint solve_by_refinement(Fit fit, const Sums* sums, Arena scratch) except -1:
    """False if the problem is too ill-conditioned for that. The factor is left as it was loaded."""
    cdef const Cholesky* gram = &fit.factor
    cdef Cholesky rough
    cdef Py_ssize_t target, at, row
    if not factorise_shifted(&rough, gram, scratch):
        return False
    for target in range(fit.n_responses):
        at, row = target * gram.stride, (fit.n_predictors + target) * gram.stride
        if not refine(&rough, gram, row, fit.slopes_hi + at, fit.slopes_lo + at, scratch):
            return False
        conclude(fit, sums, target, vdd.dot(
            fit.slopes_hi + at, fit.slopes_lo + at, gram.hi + row, gram.lo + row, gram.n_pivots
        ))
    return True


def solve(
    Moments moments not None, predictors, responses, bint intercept=True, double tolerance=0.0,
    double ridge=0.0, bint slopes_only=False,
):
    cdef Fit fit = open_fit(moments, predictors, responses, intercept)
    cdef Arena scratch = Arena.__new__(Arena)
    cdef Sums about_zero
    cdef const Sums* sums = cross_products(moments, intercept, &about_zero, scratch)
    cdef Py_ssize_t j
    load_gram(fit, sums, tolerance, ridge)
    slopes_only &= fit.n_predictors >= 100 + 50 * fit.n_responses  # else it saves nothing
    fit.factorised = not (slopes_only and solve_by_refinement(fit, sums, scratch))
    if fit.factorised:
        factorise(&fit.factor)
        for j in range(fit.n_responses):
            conclude(fit, sums, j, substitute(fit, j))
    fit.rank = fit.n_predictors - sum([fit.factor.skipped[j] for j in range(fit.n_predictors)])
    return fit
