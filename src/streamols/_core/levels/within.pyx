"""Moments less what is summed by level. `products` are quad × column × record, in the columns' `units_of`."""

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.qdd cimport QUAD
from streamols._core.arithmetic.simd cimport round_up
from streamols._core.moments.moments cimport Moments, note_former_lengths
from streamols._core.moments.sums cimport Sums, product_of, set_product

import numpy as np


def units_of(Moments moments not None):
    cdef double[::1] units = np.ones(round_up(moments.width, QUAD))
    cdef Py_ssize_t j
    for j in range(moments.width):
        units[j] = moments.values.scale[j] or 1.0
    return np.asarray(units)


cdef inline dd.Pair mean_about(Sums sums, const double[::1] origin, Py_ssize_t j) noexcept:
    return dd.add(dd.exact_sum(sums.origin[j], -origin[j]), dd.item(sums.offset, j))


cdef inline dd.Pair entry_of(const double[:, :, ::1] products, Py_ssize_t i, Py_ssize_t j) noexcept:
    return dd.pair(products[j // QUAD, i, j % QUAD], products[j // QUAD, i, QUAD + j % QUAD])


cdef void add_square(Sums sums, const double[::1] origin, double sign) noexcept:
    """Add or take off W·δ·δᵀ, for the means' distance δ from the origin."""
    cdef dd.Pair root = dd.square_root(sums.weight)
    cdef dd.Pair gap
    cdef Py_ssize_t i, j
    for i in range(sums.width):
        dd.set_item(sums.gap, i, dd.of(0.0))
        if sums.scale[i]:
            gap = dd.multiply(mean_about(sums, origin, i), root)
            dd.set_item(sums.gap, i, dd.scaled(gap, 1.0 / sums.scale[i]))
        for j in range(i + 1):
            set_product(sums, i, j, dd.add_product(
                product_of(sums, i, j), dd.scaled(dd.item(sums.gap, i), sign), dd.item(sums.gap, j)
            ))


cdef Moments less_products(Moments moments, const double[::1] origin, const double[:, :, ::1] products):
    """A copy, whose cross products are about the origin."""
    cdef Moments out = moments.take(range(moments.width))
    cdef Sums sums = out.values
    cdef Py_ssize_t i, j
    add_square(sums, origin, 1.0)
    for i in range(sums.width):
        for j in range(i + 1):
            if sums.scale[i] and sums.scale[j]:
                set_product(sums, i, j, dd.subtract(product_of(sums, i, j), entry_of(products, i, j)))
    return out


def within(Moments moments not None, origin, products):
    cdef Moments out = less_products(moments, origin, products)
    note_former_lengths(out, moments)
    return out


def without_rows(
    Moments moments not None, const double[::1] origin, products, const double[:, :, ::1] totals,
    const double[::1] weight, Py_ssize_t n_rows, double log_weight,
):
    cdef Moments out = less_products(moments, origin, products)
    cdef Sums sums = out.values
    cdef dd.Pair total, moved
    cdef Py_ssize_t j
    sums.weight = dd.subtract(sums.weight, dd.pair(weight[0], weight[1]))
    for j in range(out.width):
        if sums.scale[j]:
            total = dd.multiply(mean_about(sums, origin, j), moments.values.weight)
            total = dd.divide(dd.subtract(total, entry_of(totals, 0, j)), sums.weight)
            total = dd.add(total, dd.exact_sum(origin[j], -sums.origin[j]))
            moved = dd.exact_sum(sums.origin[j], total.hi)
            sums.origin[j] = moved.hi
            dd.set_item(sums.offset, j, dd.exact_sum(moved.lo, total.lo))
    add_square(sums, origin, -1.0)
    note_former_lengths(out, moments)
    out.n_rows -= n_rows
    out.log_weight -= log_weight
    return out


def means_about(Moments moments not None, const double[::1] origin):
    cdef double[:, ::1] means = np.zeros((2, origin.shape[0]))
    cdef Py_ssize_t j
    for j in range(moments.width):
        dd.set_item(means, j, mean_about(moments.values, origin, j))
    return np.asarray(means)


def with_means(Moments moments not None, Moments source):
    cdef Moments out = moments.take(range(moments.width))
    cdef Py_ssize_t j
    if source is not None:
        out.values.weight, out.n_rows, out.log_weight = source.values.weight, source.n_rows, source.log_weight
    for j in range(out.width):
        out.values.origin[j] = 0.0 if source is None else source.values.origin[j]
        dd.set_item(out.values.offset, j, dd.of(0.0) if source is None else dd.item(source.values.offset, j))
    return out
