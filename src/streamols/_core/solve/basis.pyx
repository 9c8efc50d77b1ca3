"""A fit as affine maps of a row, in double-double."""

from libc.math cimport hypot, sqrt

from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, power_of_two
from streamols._core.kernels.cholesky cimport Cholesky, inverse_row
from streamols._core.solve.fit cimport Fit
from streamols._core.moments.sums cimport Sums, mean_of

import numpy as np


cdef inline void put(double[:, :, ::1] maps, Py_ssize_t output, Py_ssize_t term, dd.Pair value) noexcept:
    maps[0, output, term] = value.hi
    maps[1, output, term] = value.lo


cdef void set_constants(
    Fit fit, double[:, :, ::1] maps, const double[::1] origin, Py_ssize_t output, dd.Pair at_mean
):
    cdef Py_ssize_t width = fit.n_predictors + 1
    cdef dd.Pair at_zero = at_mean
    cdef dd.Pair at_origin = at_mean
    cdef dd.Pair slope, mean
    cdef Py_ssize_t term
    for term in range(width if fit.has_intercept else 0):
        slope = dd.pair(-maps[0, output, term], -maps[1, output, term])
        mean = mean_of(&fit.moments.state.values, fit.columns[term])
        at_zero = dd.add_product(at_zero, slope, mean)
        at_origin = dd.add_product(at_origin, slope, dd.subtract(mean, dd.of(origin[term])))
    put(maps, output, width, at_zero)
    put(maps, output, width + 1, at_origin)


def affine_maps(Fit fit not None, const double[::1] origin, double centre, double unit):
    cdef Py_ssize_t n_predictors = fit.n_predictors
    cdef const Sums* sums = &fit.moments.state.values
    cdef double[:, :, ::1] maps = np.zeros((2, n_predictors + 2, n_predictors + 3))
    cdef dd.Pair root_weight = dd.square_root(sums.weight)
    cdef dd.Pair level = mean_of(sums, fit.columns[n_predictors]) if fit.has_intercept else dd.of(0.0)
    cdef dd.Pair value
    cdef Py_ssize_t term, output
    if origin.shape[0] != n_predictors + 1:
        raise ValueError("each predictor and the response needs an origin")
    for term in range(n_predictors):
        if fit.factor.skipped[term]:
            continue
        for output in range(term, n_predictors):
            if not fit.factor.skipped[output]:
                value = dd.load(fit.factor.hi, fit.factor.lo, inverse_row(&fit.factor, term) + output)
                put(maps, output, term, dd.scaled(dd.multiply(value, root_weight), 1.0 / fit.scales[term]))
        value = dd.scaled(dd.load(fit.slopes_hi, fit.slopes_lo, term), 1.0 / unit)
        put(maps, n_predictors, term, value)
        put(maps, n_predictors + 1, term, dd.negated(value))
    put(maps, n_predictors + 1, n_predictors, dd.of(1.0 / unit))
    level = dd.scaled(dd.subtract(level, dd.of(centre)), 1.0 / unit)
    for output in range(n_predictors + 2):
        set_constants(fit, maps, origin, output, level if output == n_predictors else dd.of(0.0))
    return np.asarray(maps)


def response_scales(Fit fit not None):
    cdef const Sums* sums = &fit.moments.state.values
    cdef Py_ssize_t column = fit.columns[fit.n_predictors]
    cdef double root_weight = sqrt(sums.weight.hi)
    cdef double total = fit.response_norms(0)[2] / root_weight
    cdef double size = hypot(total, sums.origin[column])
    cdef double rounding = size * 2.0 ** -52 if fit.moments.roundoff[column] else size * 2.0 ** -85
    return power_of_two(total or size) or 1.0, fit.term_sizes[0] / root_weight, rounding


def whitening_growth(Fit fit not None):
    cdef double[::1] sizes = np.zeros(fit.n_predictors)
    cdef double growth = 0.0
    cdef Py_ssize_t term, output
    for term in range(fit.n_predictors):
        for output in range(term, fit.n_predictors):
            if not fit.factor.skipped[output]:
                sizes[output] += abs(fit.factor.hi[inverse_row(&fit.factor, term) + output]) * fit.norms[term]
                growth = max(growth, sizes[output])
    return growth


def rotation(Fit fit not None, Fit reordered not None, const Py_ssize_t[::1] order):
    """Uᵀ·L, as a sum of outer products over the predictors."""
    cdef const Cholesky* inverse = &fit.factor
    cdef const Cholesky* root = &reordered.factor
    cdef double[:, :, ::1] out = np.zeros((2, fit.n_predictors, root.stride))
    cdef vdd.Pair entry
    cdef Py_ssize_t term, j, k
    for term in range(reordered.n_predictors):
        if not 0 <= order[term] < fit.n_predictors:
            raise IndexError(f"no predictor {order[term]} among {fit.n_predictors}")
        for j in range(order[term], fit.n_predictors):
            if inverse.skipped[j]:
                continue
            entry = vdd.splat(dd.load(inverse.hi, inverse.lo, inverse_row(inverse, order[term]) + j))
            for k in range(term // LANES + 1):
                vdd.store(&out[0, j, 0], &out[1, j, 0], k * LANES, vdd.add_product(
                    vdd.load(&out[0, j, 0], &out[1, j, 0], k * LANES), entry,
                    vdd.load(root.hi, root.lo, term * root.stride + k * LANES),
                ))
    return np.asarray(out)[0, :, :reordered.n_predictors]
