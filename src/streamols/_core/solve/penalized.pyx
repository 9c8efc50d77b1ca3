"""Penalized fits from a state: one, or a path of them, and their errors on other rows."""

cimport cython

from streamols._core.arena cimport Arena, new_arena, new_pair_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, LO
from streamols._core.kernels.rank cimport column_noise
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, mean_of, product_of
from streamols._core.solve.descent cimport Descent, new_descent
from streamols._core.solve.fit cimport Fit, new_fit
from streamols._core.solve.gram cimport cross_products, load_gram, varying_norm
from streamols._core.solve.solver cimport conclude

import numpy as np


cdef extern from *:
    const double RUNG "0.5"  # a far lasso is approached by such factors, so that few columns enter in vain
    const double LOWEST_RUNG "1e-9"
    const double FINAL_PIVOT "1e-6"  # a single fit can afford the precision that this would need


cdef enum:
    MIRRORED = 32  # rows and columns at a time


cdef void mirror(double[:, ::1] matrix, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t first_row, first_column, i, j
    for first_row from 0 <= first_row < width by MIRRORED:
        for first_column from first_row <= first_column < width by MIRRORED:
            for i in range(first_row, min(first_row + MIRRORED, width)):
                for j in range(max(first_column, i + 1), min(first_column + MIRRORED, width)):
                    matrix[i, j] = matrix[j, i]


@cython.final
cdef class Penalized:
    cdef Fit fit  # its factor holds the Gram matrix
    cdef Sums sums
    cdef const double[::1] spreads
    cdef bint positive

    def __init__(self, Moments moments not None, predictors, responses, intercept, spreads, positive):
        self.fit = new_fit(moments, predictors, responses, intercept)
        self.sums, self.spreads, self.positive = cross_products(moments, intercept), spreads, positive
        load_gram(self.fit, self.sums, 0.0, 0.0)
        with nogil:
            mirror(self.fit.factor.lower[HI], self.fit.n_predictors)
            mirror(self.fit.factor.lower[LO], self.fit.n_predictors)

    cdef Descent start(self, Py_ssize_t target, bint has_penalty):
        cdef Fit fit = self.fit
        cdef Py_ssize_t j
        if has_penalty:  # which settles what the rounding of the input leaves open
            for j in range(fit.n_predictors):
                fit.factor.noise[j] = column_noise(fit.sizes[j], 0.0, 0.0)
        return new_descent(
            fit.factor.lower, fit.factor.lower[:, fit.n_predictors + target], fit.sizes,
            fit.factor.noise[:fit.n_predictors], self.positive,
        )

    cdef int descend(
        self, Descent descent, Py_ssize_t target, double last, double lasso, double ridge
    ) except -1 nogil:
        """From the solution for the `last` lasso."""
        cdef const double[::1] scales = self.fit.scales
        cdef double floor = LOWEST_RUNG * last
        cdef double share
        cdef Py_ssize_t j
        while True:
            last = RUNG * last if lasso and RUNG * last > max(lasso, floor) else lasso
            for j in range(descent.width):
                share = self.spreads[j] / scales[j]
                descent.lasso[j] = last / scales[descent.width + target] * share
                descent.ridge[j] = ridge * share * share
            descent.run()
            if last == lasso:
                return 0

    cdef double least_lasso(self, Py_ssize_t target):
        return least_lasso(
            self.sums, self.fit.moments.values, self.fit.columns[:self.fit.n_predictors],
            self.fit.columns[self.fit.n_predictors + target], self.spreads, self.positive,
        )

    def path(self, const double[::1] lassos, const double[::1] ridges):
        cdef Fit fit = self.fit
        cdef double[:, :, ::1] slopes = np.zeros((fit.n_responses, lassos.shape[0], fit.n_predictors))
        cdef Descent descent
        cdef double last
        cdef Py_ssize_t target, k, j
        for target in range(fit.n_responses):
            descent, last = self.start(target, lassos[0] or ridges[0]), self.least_lasso(target)
            with nogil:
                for k in range(lassos.shape[0]):
                    self.descend(descent, target, last, lassos[k], ridges[k])
                    last = min(last, lassos[k])
                    for j in range(fit.n_predictors):
                        slopes[target, k, j] = (
                            descent.slopes[HI, j] * fit.scales[fit.n_predictors + target] / fit.scales[j]
                        )
        return np.asarray(slopes)

    def solve(self, double lasso, double ridge):
        cdef Fit fit = self.fit
        cdef Descent descent
        cdef dd.Pair explained
        cdef double last
        cdef Py_ssize_t target, j
        for target in range(fit.n_responses):
            descent, last = self.start(target, lasso or ridge), self.least_lasso(target)
            with nogil:
                self.descend(descent, target, last, lasso, ridge)
                descent.expect_pivot(FINAL_PIVOT)
                descent.run()
            for j in range(fit.n_predictors):
                dd.set_entry(fit.coefficients, target, j, dd.item(descent.slopes, j))
            explained = dd.add(
                vdd.dot(descent.slopes, descent.right, fit.n_predictors),
                vdd.dot(descent.slopes, descent.pull, fit.n_predictors),
            )
            conclude(fit, self.sums, target, explained if explained.hi > 0.0 else dd.of(0.0))
        fit.rank = fit.n_predictors
        return fit


cdef double least_lasso(
    Sums sums, Sums centred, const Py_ssize_t[::1] columns, Py_ssize_t response, const double[::1] spreads,
    bint positive,
) noexcept:
    cdef double most = 0.0
    cdef double pull
    cdef Py_ssize_t j
    for j in range(columns.shape[0]):
        if varying_norm(sums, centred, columns[j]) and varying_norm(sums, centred, response):
            pull = product_of(sums, response, columns[j]).hi * (sums.scale[columns[j]] / spreads[j])
            most = max(most, (pull if positive else abs(pull)) * sums.scale[response])
    return most


def lasso_for_no_terms(Moments moments not None, predictors, responses, intercept, spreads, positive):
    cdef Sums sums = cross_products(moments, intercept)
    cdef const Py_ssize_t[::1] columns = np.array(predictors, np.intp)
    return max([least_lasso(sums, moments.values, columns, y, spreads, positive) for y in responses])


def held_out_errors(
    Moments training not None, Moments held_out not None, predictors, Py_ssize_t response, bint intercept,
    const double[:, ::1] slopes,
):
    cdef const Py_ssize_t[::1] columns = np.array(predictors, np.intp)
    cdef double[::1] errors = np.empty(slopes.shape[0])
    cdef Sums sums = held_out.values
    cdef Arena arena = new_arena()
    cdef double[:, ::1] gaps = new_pair_vector(arena, sums.stride)  # of the means from the training rows'
    cdef double[:, ::1] residual = new_pair_vector(arena, sums.stride)  # as a combination of the columns
    cdef double[:, ::1] earlier = new_pair_vector(arena, sums.stride)
    cdef dd.Pair gap, bias, squares
    cdef Py_ssize_t k, j
    with nogil:
        for j in range(sums.width):
            gap = mean_of(sums, j)
            if intercept:
                gap = dd.subtract(dd.item(sums.offset, j), dd.item(training.values.offset, j))
                gap = dd.add(gap, dd.exact_sum(sums.origin[j], -training.values.origin[j]))
            dd.set_item(gaps, j, gap)
        residual[HI, response] = 1.0
        for k in range(slopes.shape[0]):
            for j in range(columns.shape[0]):
                residual[HI, columns[j]] = -slopes[k, j]
            bias = vdd.dot(residual, gaps, sums.width)
            squares = sum_of_squares(sums, residual[HI], earlier)
            errors[k] = max(squares.hi, 0.0) / sums.weight.hi + bias.hi * bias.hi
    return np.asarray(errors)


cdef dd.Pair sum_of_squares(Sums sums, const double[::1] combination, double[:, ::1] earlier) noexcept nogil:
    """About its mean. `earlier` is zeros before and after: it takes twice the terms so far."""
    cdef dd.Pair total = dd.of(0.0)
    cdef double term
    cdef Py_ssize_t j
    for j in range(sums.width):
        term = combination[j] * sums.scale[j]
        if term:
            earlier[HI, j] = term
            total = dd.add_product(total, dd.of(term), vdd.dot(sums.products[:, j], earlier, j + 1))
            earlier[HI, j] = 2.0 * term
    for j in range(sums.width):
        earlier[HI, j] = 0.0
    return total
