"""Solving the normal equations, in double-double."""

from libc.float cimport DBL_MIN
from libc.math cimport isfinite, sqrt

from streamols._core.arena cimport Arena, new_arena, new_matrix
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.kernels.rank cimport above_noise
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, mean_of, product_of
from streamols._core.solve.fit cimport Fit, new_fit
from streamols._core.solve.gram cimport cross_products, load_gram
from streamols._core.solve.refinement cimport factorise_shifted, refine


cdef enum:  # refinement saves nothing with fewer predictors than these add up to
    REFINES_FROM = 100
    PREDICTORS_PER_RESPONSE = 50


cdef dd.Pair substitute(Fit fit, Py_ssize_t target) noexcept:
    """With z = L⁻¹Xᵀy, the slopes are L⁻ᵀz. Returns the explained sum of squares, zᵀz."""
    cdef Py_ssize_t n_predictors = fit.n_predictors
    cdef double[:, ::1] z = fit.factor.lower[:, n_predictors + target]
    cdef Py_ssize_t j
    for j in range(n_predictors):
        if not fit.factor.aliased[j]:
            dd.set_entry(fit.coefficients, target, j, vdd.dot(fit.factor.inverse[:, j], z, n_predictors))
    return vdd.dot(z, z, n_predictors)


cdef int conclude(Fit fit, Sums sums, Py_ssize_t target, dd.Pair explained) except -1:
    """Bring a response's slopes to the caller's units, and add its intercept and its norms."""
    cdef Sums centred = fit.moments.values
    cdef Py_ssize_t response = fit.n_predictors + target
    cdef Py_ssize_t column = fit.columns[response]
    cdef double scale = fit.scales[response]
    cdef double shrink = sums.scale[column] / scale if fit.norms[response] else 0.0
    cdef double left = dd.subtract(dd.scaled(product_of(sums, column, column), shrink * shrink), explained).hi
    cdef double size = fit.sizes[response]
    cdef dd.Pair intercept = mean_of(centred, column)
    cdef dd.Pair slope
    cdef Py_ssize_t j
    for j in range(fit.n_predictors):
        if fit.factor.aliased[j]:
            continue
        slope = dd.entry(fit.coefficients, target, j)
        size += abs(slope.hi) * fit.sizes[j]
        slope = dd.scaled(slope, scale / fit.scales[j])
        if fit.norms[response] and not (scale / fit.scales[j] >= DBL_MIN and isfinite(slope.hi)):
            raise ValueError(
                "a slope is beyond the range of float64, since a predictor and the response differ in size "
                "by a factor of about 1e308: give one of them another unit"
            )
        dd.set_entry(fit.coefficients, target, j, slope)
        intercept = dd.add_product(intercept, dd.negated(slope), mean_of(centred, fit.columns[j]))
    dd.set_item(fit.intercepts, target, intercept if fit.has_intercept else dd.of(0.0))
    fit.explained[target] = sqrt(explained.hi) * scale
    fit.unexplained[target] = sqrt(above_noise(left, size)) * scale
    fit.term_sizes[target] = size * scale
    return 0


cdef bint solve_by_refinement(Fit fit, Sums sums, n_threads) except -1:
    """False if the problem is too ill-conditioned for that. The factor is left as it was loaded."""
    cdef Arena arena = new_arena()
    cdef double[:, ::1] rough = new_matrix(arena, fit.factor.stride, fit.factor.stride)
    cdef double[:, ::1] right, slopes
    cdef Py_ssize_t target
    if not factorise_shifted(fit.factor, rough, n_threads):
        return False
    for target in range(fit.n_responses):
        right = fit.factor.lower[:, fit.n_predictors + target]
        slopes = fit.coefficients[:, target]
        if not refine(rough, fit.factor, right, slopes):
            return False
        conclude(fit, sums, target, vdd.dot(slopes, right, fit.n_predictors))
    return True


def solve(
    Moments moments not None, predictors, responses, bint intercept=True, double tolerance=0.0,
    double ridge=0.0, bint slopes_only=False, n_threads=1,
):
    cdef Fit fit = new_fit(moments, predictors, responses, intercept)
    cdef Sums sums = cross_products(moments, intercept)
    cdef Py_ssize_t target
    load_gram(fit, sums, tolerance, ridge)
    slopes_only &= fit.n_predictors >= REFINES_FROM + PREDICTORS_PER_RESPONSE * fit.n_responses
    fit.factorised = not (slopes_only and solve_by_refinement(fit, sums, n_threads))
    if fit.factorised:
        fit.factor.factorise()
        for target in range(fit.n_responses):
            conclude(fit, sums, target, substitute(fit, target))
    fit.rank = fit.n_predictors - fit.factor.count_aliased()
    return fit
