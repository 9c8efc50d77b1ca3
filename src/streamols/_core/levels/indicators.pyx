"""Between a factor's sums by level and the moments of its indicators, in double-double."""

from libc.math cimport sqrt

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.qdd cimport QUAD
from streamols._core.arithmetic.simd cimport power_of_two
from streamols._core.levels.by_level cimport add_weight, weight_at
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, mean_of, product_of, set_product
from streamols._core.solve.fit cimport Fit

import numpy as np


cdef inline dd.Pair mean_about(Sums sums, Py_ssize_t j, double origin) noexcept:
    return dd.add(dd.exact_sum(sums.origin[j], -origin), dd.item(sums.offset, j))


cdef inline dd.Pair entry_of(const double[:, :, ::1] table, Py_ssize_t level, Py_ssize_t j) noexcept:
    return dd.pair(table[j // QUAD, level, j % QUAD], table[j // QUAD, level, QUAD + j % QUAD])


cdef double[:, ::1] weights_of_others(const double[:, ::1] weights):
    """Added up, since a difference from the total would cancel for a level that has nearly all of it."""
    cdef Py_ssize_t n_levels = weights.shape[0]
    cdef double[:, ::1] others = np.zeros((n_levels, 2))
    cdef dd.Pair before = dd.of(0.0)
    cdef dd.Pair after = dd.of(0.0)
    cdef Py_ssize_t level
    for level in range(n_levels):
        add_weight(others, level, before)
        add_weight(others, n_levels - 1 - level, after)
        before = dd.add(before, weight_at(weights, level))
        after = dd.add(after, weight_at(weights, n_levels - 1 - level))
    return others


def other_weights(weights):
    return np.asarray(weights_of_others(weights))[:, 0]


def with_indicators(
    Moments moments not None, const double[::1] origin, const double[:, :, ::1] table,
    const double[:, ::1] weights, const Py_ssize_t[::1] columns, const Py_ssize_t[::1] levels,
):
    cdef Moments out = moments.take(columns)
    cdef Sums sums = out.values
    cdef const double[:, ::1] others = weights_of_others(weights)
    cdef dd.Pair weight, share, value
    cdef Py_ssize_t i, j
    for i in range(out.width):
        if levels[i] < 0 or not weights[levels[i], 0]:
            continue
        weight = weight_at(weights, levels[i])
        share = dd.divide(weight, sums.weight)
        sums.origin[i] = share.hi
        dd.set_item(sums.offset, i, dd.of(share.lo))
        sums.scale[i] = power_of_two(sqrt(share.hi * others[levels[i], 0]))
        for j in range(out.width):
            if not (sums.scale[i] and sums.scale[j]):  # as for the levels that are still to come
                continue
            if columns[j] >= 0:
                value = dd.multiply(weight, mean_about(moments.values, columns[j], origin[columns[j]]))
                value = dd.subtract(entry_of(table, levels[i], columns[j]), value)
            elif levels[j] == levels[i]:
                value = dd.multiply(share, weight_at(others, levels[i]))
            else:
                value = dd.negated(dd.multiply(share, weight_at(weights, levels[j])))
            set_product(sums, i, j, dd.scaled(value, 1.0 / (sums.scale[i] * sums.scale[j])))
    return out


def read_indicators(
    Moments moments not None, const double[::1] origin, const Py_ssize_t[::1] columns,
    const Py_ssize_t[::1] indicators, double[:, :, ::1] table, double[:, ::1] weights,
):
    cdef Sums sums = moments.values
    cdef dd.Pair weight, value
    cdef Py_ssize_t level, i, j
    for level in range(indicators.shape[0]):
        i = indicators[level]
        weight = dd.multiply(sums.weight, mean_of(sums, i))
        add_weight(weights, level, weight)
        for j in range(columns.shape[0]):
            if columns[j] >= 0:
                value = dd.scaled(product_of(sums, i, columns[j]), sums.scale[i] * sums.scale[columns[j]])
                value = dd.add_product(value, weight, mean_about(sums, columns[j], origin[j]))
                dd.store(&table[j // QUAD, level, j % QUAD], &table[j // QUAD, level, QUAD + j % QUAD], value)


def whitened(Fit fit not None, const double[:, :, ::1] table not None):
    cdef const Py_ssize_t[::1] kept = np.delete(np.arange(fit.n_predictors), fit.aliased)
    cdef double[:, ::1] out = np.zeros((table.shape[1], kept.shape[0]))
    cdef dd.Pair total, value
    cdef Py_ssize_t level, i, j
    for level in range(table.shape[1]):
        for j in range(kept.shape[0]):
            total = dd.of(0.0)
            for i in range(j + 1):
                value = dd.scaled(entry_of(table, level, fit.columns[kept[i]]), 1.0 / fit.scales[kept[i]])
                total = dd.add_product(total, value, dd.entry(fit.factor.inverse, kept[i], kept[j]))
            out[level, j] = total.hi
    return np.asarray(out)
