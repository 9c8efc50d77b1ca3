# The cross products of some columns, scaled and ready to factorise.

from libc.math cimport hypot, sqrt

from streamols._core.arena cimport new_arena, new_vector
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport power_of_two
from streamols._core.kernels.cholesky cimport Cholesky
from streamols._core.kernels.rank cimport column_noise, floor_for, variation
from streamols._core.moments.moments cimport ABOUT_MEAN, ABOUT_ZERO, Moments, former_length
from streamols._core.moments.sums cimport Sums, mean_of, new_sums, norm_of, product_of, uncentre
from streamols._core.solve.fit cimport Fit, means_row


cdef inline double varying_norm(Sums sums, Sums centred, Py_ssize_t column) noexcept:
    """A column's length in `sums`, or 0 if that is only rounding."""
    return variation(norm_of(sums, column), abs(centred.origin[column]) * sqrt(centred.weight.hi))


cdef inline Sums cross_products(Moments moments, bint centred):
    """About the means, or else about zero."""
    if centred:
        return moments.values
    cdef Sums about_zero = new_sums(new_arena(), moments.width)
    uncentre(about_zero, moments.values)
    return about_zero


cdef inline int load_gram(Fit fit, Sums sums, double tolerance, double ridge) except -1:
    """Fill the factor with the cross products and the means, and with what the rank rule needs."""
    cdef Cholesky factor = fit.factor
    cdef Sums centred = fit.moments.values
    cdef Py_ssize_t n_predictors = fit.n_predictors
    cdef Py_ssize_t width = n_predictors + fit.n_responses
    cdef double[::1] shrink = new_vector(factor.arena, width)
    cdef dd.Pair root_weight = dd.square_root(centred.weight)
    cdef dd.Pair value
    cdef double length, norm, penalty, roundoff
    cdef Py_ssize_t i, j, column
    for i in range(width):
        column = fit.columns[i]
        norm = varying_norm(sums, centred, column)
        penalty = sqrt(ridge) if i < n_predictors else 0.0
        fit.scales[i] = power_of_two(max(norm, penalty)) or 1.0
        fit.norms[i] = norm / fit.scales[i]
        fit.sizes[i] = max(norm, former_length(fit.moments, ABOUT_MEAN, column)) / fit.scales[i]
        shrink[i] = sums.scale[column] / fit.scales[i] if norm else 0.0
        for j in range(min(i + 1, n_predictors)):
            value = dd.scaled(product_of(sums, column, fit.columns[j]), shrink[i] * shrink[j])
            if i == j:
                value = dd.add(value, dd.of(ridge / fit.scales[i] / fit.scales[i]))
            dd.set_entry(factor.lower, i, j, value)
    for j in range(n_predictors):
        column = fit.columns[j]
        length = hypot(centred.origin[column] * root_weight.hi, norm_of(centred, column))
        length = max(length, former_length(fit.moments, ABOUT_ZERO, column))
        # A penalty settles what the rounding of the input leaves open.
        roundoff = 0.0 if ridge else fit.moments.roundoff[column]
        factor.noise[j] = column_noise(fit.sizes[j], length / fit.scales[j] if roundoff else 0.0, roundoff)
        factor.floors[j] = floor_for(fit.norms[j], tolerance)
        if fit.has_intercept and fit.norms[j]:
            value = dd.multiply(dd.scaled(mean_of(centred, column), 1.0 / fit.scales[j]), root_weight)
            dd.set_entry(factor.lower, means_row(fit), j, value)
    return 0
