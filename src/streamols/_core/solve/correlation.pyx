"""Correlation between columns, and between consecutive residuals."""

from libc.math cimport NAN, sqrt

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport power_of_two
from streamols._core.solve.fit cimport Fit, response_row
from streamols._core.solve.gram cimport above_noise, cross_products, variation
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, entry, mean_of, offset_of

import numpy as np


def correlate(Moments moments not None, const Py_ssize_t[::1] a, const Py_ssize_t[::1] b, bint centred):
    cdef Arena scratch = Arena.__new__(Arena)
    cdef Sums about_zero
    cdef const Sums* sums = cross_products(moments, centred, &about_zero, scratch)
    r_values, rest_values = np.empty(a.shape[0]), np.empty(a.shape[0])
    cdef double[::1] rs = r_values
    cdef double[::1] rests = rest_values
    cdef const Sums* values = &moments.state.values
    cdef dd.Pair squares, r
    cdef Py_ssize_t k
    if a.shape[0] != b.shape[0]:
        raise ValueError("columns come in pairs")
    for k in range(a.shape[0]):
        if not (0 <= a[k] < sums.width and 0 <= b[k] < sums.width):
            raise IndexError(f"no columns {a[k]} and {b[k]} among {sums.width}")
        rs[k] = rests[k] = NAN
        if variation(sums, values, a[k]) and variation(sums, values, b[k]):
            squares = dd.multiply(entry(sums, a[k], a[k]), entry(sums, b[k], b[k]))
            r = dd.divide(entry(sums, a[k], b[k]), dd.square_root(squares))
            rs[k] = max(-1.0, min(r.hi, 1.0))
            rests[k] = sqrt(above_noise(dd.add_product(dd.of(1.0), dd.negated(r), r).hi, 2.0))
    return r_values, rest_values


cdef dd.Pair mean_step(Fit fit, Py_ssize_t column) noexcept:
    """The mean of a column's steps, measured from the point through which the fit passes."""
    cdef const Sums* steps = &fit.moments.state.steps
    cdef const Sums* values = &fit.moments.state.values
    if not fit.has_intercept:
        return mean_of(steps, column)
    return dd.add(
        dd.exact_sum(steps.origin[column], -values.origin[column]),
        dd.subtract(offset_of(steps, column), offset_of(values, column)),
    )


def durbin_watson(Fit fit not None, Py_ssize_t target):
    """With v = [-b 1], the squared steps of the weighted residuals sum to vᵀCv + W·(vᵀmean - a)²."""
    cdef const Sums* steps = &fit.moments.state.steps
    cdef Py_ssize_t response = response_row(fit, target)
    cdef Py_ssize_t count = fit.n_predictors + 1
    cdef double unit = power_of_two(fit.unexplained[target])  # keeps the squares in range
    cdef Arena scratch = Arena.__new__(Arena)
    cdef dd.Pair* scaled_v = <dd.Pair*>scratch.zeros(2 * count)
    cdef Py_ssize_t* columns = <Py_ssize_t*>scratch.zeros(count)
    cdef dd.Pair level = dd.of(0.0)
    cdef dd.Pair total = dd.of(0.0)
    cdef dd.Pair v, row
    cdef Py_ssize_t i, j
    if not fit.moments.state.serial:
        return None
    if not unit or fit.moments.state.n_rows < 2:
        return NAN
    for i in range(count):
        columns[i] = fit.columns[i if i < fit.n_predictors else response]
        v = dd.of(1.0)
        if i < fit.n_predictors:
            v = dd.negated(dd.load(fit.slopes_hi, fit.slopes_lo, target * fit.factor.stride + i))
        scaled_v[i] = dd.scaled(v, steps.scale[columns[i]] / unit)
        level = dd.add_product(level, v, mean_step(fit, columns[i]))
        row = dd.scaled(dd.multiply(scaled_v[i], entry(steps, columns[i], columns[i])), 0.5)
        for j in range(i):
            row = dd.add_product(row, scaled_v[j], entry(steps, columns[i], columns[j]))
        total = dd.add_product(total, scaled_v[i], dd.scaled(row, 2.0))
    return (
        (max(total.hi, 0.0) + (sqrt(steps.weight.hi) * level.hi / unit) ** 2)
        / (fit.unexplained[target] / unit) ** 2
    )
