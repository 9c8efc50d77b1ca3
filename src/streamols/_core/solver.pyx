"""Solving the normal equations, in double-double."""

from libc.math cimport hypot, sqrt

from streamols._core.arena cimport Arena
from streamols._core.fit cimport Fit
from streamols._core.lib cimport dd, vdd
from streamols._core.lib.cholesky cimport Cholesky, factorise, inverse_row, open_cholesky
from streamols._core.lib.simd cimport power_of_two
from streamols._core.lib.sums cimport Sums, entry, mean_of, norm_of, open_sums, uncentre
from streamols._core.moments cimport Moments

# Variation below this share of a column's level is the rounding of double-double itself.
cdef double FLAT = 2.0 ** -90
# The share of a column's variation that the rank rule puts down to the arithmetic.
cdef double RANK_NOISE = 1e-12
# A residual below this share of the terms that cancel in it cannot be told from zero.
cdef double PERFECT = 2.0 ** -50


cdef void load_gram(Fit fit, const Sums* sums, double tolerance, double ridge) noexcept:
    """Fill the factor with the cross products and the means, and set the rank rule."""
    cdef Cholesky* factor = &fit.factor
    cdef const Sums* centred = &fit.moments.state.values
    cdef Py_ssize_t n_predictors = fit.n_predictors
    cdef Py_ssize_t width = n_predictors + fit.n_responses
    cdef double* shrink = fit.norms + width
    cdef dd.Pair root_weight = dd.square_root(centred.weight)
    cdef dd.Pair value
    cdef double level, norm, penalty
    cdef Py_ssize_t i, j, column
    for i in range(width):
        column = fit.columns[i]
        level = abs(centred.origin[column]) * root_weight.hi
        norm = norm_of(sums, column)
        penalty = sqrt(ridge) if i < n_predictors else 0.0
        if norm <= FLAT * level:
            norm = 0.0
        fit.scales[i] = power_of_two(max(norm, penalty)) or 1.0
        fit.norms[i] = norm / fit.scales[i]
        shrink[i] = sums.scale[column] / fit.scales[i] if norm else 0.0
        for j in range(min(i + 1, n_predictors)):
            value = dd.scaled(entry(sums, column, fit.columns[j]), shrink[i] * shrink[j])
            if i == j:
                value = dd.add(value, dd.of(ridge / fit.scales[i] / fit.scales[i]))
            dd.store(factor.hi, factor.lo, i * factor.stride + j, value)
        if i < n_predictors:
            factor.floors[i] = tolerance * fit.norms[i] ** 2
            factor.noise[i] = RANK_NOISE * fit.norms[i]
            if not ridge:  # a penalty settles what the rounding of the input leaves open
                factor.noise[i] += fit.moments.roundoff[column] * hypot(level, norm_of(centred, column)) / fit.scales[i]
            if fit.has_intercept and norm:
                value = dd.multiply(dd.scaled(mean_of(centred, column), 1.0 / fit.scales[i]), root_weight)
                dd.store(factor.hi, factor.lo, width * factor.stride + i, value)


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
    fit.unexplained[target] = sqrt(left) * scale if left > (PERFECT * size) ** 2 else 0.0
    fit.term_sizes[target] = size * scale


def solve(
    Moments moments not None, predictors, responses, bint intercept=True, double tolerance=0.0, double ridge=0.0
):
    cdef Fit fit = Fit.__new__(Fit)
    cdef Py_ssize_t n_predictors = len(predictors)
    cdef Py_ssize_t n_responses = len(responses)
    cdef Py_ssize_t width = n_predictors + n_responses
    cdef Arena scratch = Arena.__new__(Arena)
    cdef const Sums* sums = &moments.state.values
    cdef Sums about_zero
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t column
    fit.arena = Arena.__new__(Arena)
    fit.moments = moments
    fit.n_predictors = n_predictors
    fit.n_responses = n_responses
    fit.has_intercept = intercept
    open_cholesky(&fit.factor, fit.arena, n_predictors, width + 1, True, True)
    fit.slopes_hi = fit.arena.zeros(2 * n_responses * fit.factor.stride + 4 * width + 5 * n_responses)
    fit.slopes_lo = fit.slopes_hi + n_responses * fit.factor.stride
    fit.scales = fit.slopes_lo + n_responses * fit.factor.stride
    fit.norms = fit.scales + width
    fit.columns = <Py_ssize_t*>(fit.scales + 3 * width)
    fit.explained = fit.scales + 4 * width
    fit.unexplained = fit.explained + n_responses
    fit.term_sizes = fit.explained + 2 * n_responses
    fit.intercepts = <dd.Pair*>(fit.explained + 3 * n_responses)
    for column in (*predictors, *responses):
        if not 0 <= column < sums.width:
            raise IndexError(f"no column {column} among {sums.width}")
        fit.columns[j] = column
        j += 1
    if not intercept:
        open_sums(&about_zero, scratch, sums.width)
        uncentre(&about_zero, sums)
        sums = &about_zero
    load_gram(fit, sums, tolerance, ridge)
    factorise(&fit.factor)
    for j in range(n_responses):
        substitute(fit, sums, j)
    fit.rank = n_predictors - sum([fit.factor.skipped[j] for j in range(n_predictors)])
    return fit
