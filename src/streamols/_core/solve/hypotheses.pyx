"""Linear hypotheses, as orthonormal directions in a fit's whitened coordinates.

Where predictors are nearly collinear, or far from zero, most digits cancel on the way there. What follows
is well conditioned, and can be left to float64.
"""

cimport cython

from streamols._core.arena cimport Arena, copy_vector, new_arena, new_pair_matrix, new_pair_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, PADDING, power_of_two, round_up
from streamols._core.solve.fit cimport Fit, means_row, response_row

import numpy as np


@cython.final
cdef class Directions:
    cdef Arena arena
    cdef Fit fit
    cdef Py_ssize_t count, stride
    cdef double[:, :, ::1] rows  # an entry for each predictor, then the intercept's
    cdef double[:, ::1] gaps  # how far the fit lies from the hypothesis along each

    def __cinit__(self, Fit fit not None, Py_ssize_t count):
        self.arena = new_arena()
        self.fit = fit
        self.count = count
        self.stride = round_up(fit.n_predictors + 1, PADDING)
        self.rows = new_pair_matrix(self.arena, count, self.stride)
        self.gaps = new_pair_vector(self.arena, count)

    cdef void add(self, Py_ssize_t i, dd.Pair multiple, const double[:, ::1] source) noexcept:
        """Add a multiple of a row of the fit's factor."""
        cdef Py_ssize_t j
        if multiple.hi == 0.0:
            return
        vdd.add_multiple(self.rows[:, i], multiple, source, self.fit.n_predictors)
        for j in range(self.fit.n_predictors):
            if self.fit.factor.aliased[j]:
                dd.set_entry(self.rows, i, j, dd.of(0.0))

    cdef void orthonormalise(self) noexcept:
        """Modified Gram-Schmidt. Each row's gap takes the same steps."""
        cdef double[:, ::1] row
        cdef dd.Pair step, gap
        cdef Py_ssize_t i, earlier
        for i in range(self.count):
            row, gap = self.rows[:, i], dd.item(self.gaps, i)
            for earlier in range(i):
                step = dd.negated(vdd.dot(row, self.rows[:, earlier], self.stride))
                vdd.add_multiple(row, step, self.rows[:, earlier], self.stride)
                gap = dd.add_product(gap, step, dd.item(self.gaps, earlier))
            step = dd.divide(dd.of(1.0), dd.square_root(vdd.dot(row, row, self.stride)))
            dd.set_item(self.gaps, i, dd.multiply(gap, step))
            vdd.multiply_by(row, step, self.stride)

    cdef to_array(self):
        """With a column for each term, the intercept's first."""
        cdef Py_ssize_t width = self.fit.n_predictors + self.fit.has_intercept
        cdef double[:, ::1] rows = np.empty((self.count, width))
        cdef Py_ssize_t i, j
        for i in range(self.count):
            for j in range(width):
                rows[i, (j + self.fit.has_intercept) % width] = self.rows[HI, i, j]
        return np.asarray(rows)


def whiten(Fit fit not None, Py_ssize_t target, const double[:, ::1] weights, const double[::1] values):
    cdef Directions found = Directions(fit, weights.shape[0])
    cdef dd.Pair root_weight = dd.square_root(fit.moments.values.weight)
    cdef Py_ssize_t first = fit.has_intercept
    cdef Py_ssize_t means = means_row(fit)
    cdef dd.Pair constant, gap
    cdef double size, weight
    cdef Py_ssize_t i, j
    response_row(fit, target)
    if weights.shape[1] != fit.n_predictors + first or values.shape[0] != found.count:
        raise ValueError("each restriction needs a weight for each term, and a value")
    for i in range(found.count):
        size = abs(weights[i, 0]) / root_weight.hi if first else 0.0
        for j in range(fit.n_predictors):
            size = max(size, abs(weights[i, first + j]) / fit.scales[j])
        size = power_of_two(size)
        gap = dd.of(-values[i] / size)
        if first:
            weight = weights[i, 0] / size
            constant = dd.divide(dd.of(weight), root_weight)
            found.add(i, dd.negated(constant), fit.factor.lower[:, means])
            dd.set_entry(found.rows, i, fit.n_predictors, constant)
            gap = dd.add_product(gap, dd.of(weight), dd.item(fit.intercepts, target))
        for j in range(fit.n_predictors):
            weight = weights[i, first + j] / size
            found.add(i, dd.of(weight / fit.scales[j]), fit.factor.inverse[:, j])
            gap = dd.add_product(gap, dd.of(weight), dd.entry(fit.coefficients, target, j))
        dd.set_item(found.gaps, i, gap)
    found.orthonormalise()
    return found.to_array(), copy_vector(found.gaps[HI])


def directions(Fit fit not None, Fit other not None, positions):
    cdef Directions found = Directions(fit, len(positions))
    cdef Py_ssize_t i, position, j, place
    places = {fit.columns[j]: j for j in range(fit.n_predictors)}
    for i, position in enumerate(positions):
        if not 0 <= position < other.n_predictors:
            raise IndexError(f"no predictor {position} among {other.n_predictors}")
        for j in range(position + 1):
            place = places[other.columns[j]]
            found.add(i, dd.entry(other.factor.inverse, j, position), fit.factor.lower[:, place])
    return found.to_array()
