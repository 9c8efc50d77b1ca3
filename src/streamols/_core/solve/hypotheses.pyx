"""Linear hypotheses, as orthonormal directions in a fit's whitened coordinates.

Where predictors are nearly collinear, or far from zero, most digits cancel on the way there. What follows
is well conditioned, and can be left to float64.
"""

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport PADDING, power_of_two, round_up
from streamols._core.kernels.cholesky cimport Cholesky, inverse_row
from streamols._core.solve.fit cimport Fit, response_row
from streamols._core.solve.gram cimport add_multiple, scale_row

import numpy as np


cdef class Directions:
    """Rows in double-double: an entry for each predictor, then the intercept's."""

    cdef Arena arena
    cdef Fit fit
    cdef Py_ssize_t count, stride
    cdef double* hi
    cdef double* lo

    def __cinit__(self, Fit fit not None, Py_ssize_t count):
        self.arena = Arena.__new__(Arena)
        self.fit = fit
        self.count = count
        self.stride = round_up(fit.n_predictors + 1, PADDING)
        self.hi = self.arena.zeros(count * self.stride)
        self.lo = self.arena.zeros(count * self.stride)

    cdef void add(self, Py_ssize_t row, dd.Pair multiple, Py_ssize_t source) noexcept:
        """Add a multiple of the row of the fit's factor that starts at `source`."""
        cdef const Cholesky* factor = &self.fit.factor
        cdef Py_ssize_t at = row * self.stride
        cdef Py_ssize_t j
        if multiple.hi == 0.0:
            return
        add_multiple(
            self.hi + at, self.lo + at, multiple, factor.hi + source, factor.lo + source, factor.n_pivots
        )
        for j in range(factor.n_pivots):
            if factor.skipped[j]:
                dd.store(self.hi, self.lo, at + j, dd.of(0.0))

    cdef dd.Pair product(self, Py_ssize_t a, Py_ssize_t b) noexcept:
        a, b = a * self.stride, b * self.stride
        return vdd.dot(self.hi + a, self.lo + a, self.hi + b, self.lo + b, self.stride)

    cdef void orthonormalise(self, dd.Pair* values) noexcept:
        """Modified Gram-Schmidt. Each row's value takes the same steps."""
        cdef dd.Pair step
        cdef Py_ssize_t row, earlier, j, at
        for row in range(self.count):
            at = row * self.stride
            for earlier in range(row):
                step = dd.negated(self.product(row, earlier))
                j = earlier * self.stride
                add_multiple(self.hi + at, self.lo + at, step, self.hi + j, self.lo + j, self.stride)
                values[row] = dd.add_product(values[row], step, values[earlier])
            step = dd.divide(dd.of(1.0), dd.square_root(self.product(row, row)))
            values[row] = dd.multiply(values[row], step)
            scale_row(self.hi + at, self.lo + at, step, self.stride)

    cdef to_array(self):
        """With a column for each term, the intercept's first."""
        cdef Py_ssize_t width = self.fit.n_predictors + self.fit.has_intercept
        cdef double[:, ::1] rows = np.empty((self.count, width))
        cdef Py_ssize_t row, j
        for row in range(self.count):
            for j in range(width):
                rows[row, (j + self.fit.has_intercept) % width] = self.hi[row * self.stride + j]
        return np.asarray(rows)


def whiten(Fit fit not None, Py_ssize_t target, const double[:, ::1] weights, const double[::1] values):
    cdef const Cholesky* factor = &fit.factor
    cdef Directions rows = Directions(fit, weights.shape[0])
    cdef dd.Pair* gaps = <dd.Pair*>rows.arena.zeros(2 * rows.count)
    cdef dd.Pair root_weight = dd.square_root(fit.moments.state.values.weight)
    cdef Py_ssize_t first = fit.has_intercept
    cdef dd.Pair constant, slope
    cdef double size, weight
    cdef Py_ssize_t row, j
    response_row(fit, target)
    if weights.shape[1] != fit.n_predictors + first or values.shape[0] != rows.count:
        raise ValueError("each restriction needs a weight for each term, and a value")
    for row in range(rows.count):
        size = abs(weights[row, 0]) / root_weight.hi if first else 0.0
        for j in range(fit.n_predictors):
            size = max(size, abs(weights[row, first + j]) / fit.scales[j])
        size = power_of_two(size)
        gaps[row] = dd.of(-values[row] / size)
        if first:
            weight = weights[row, 0] / size
            constant = dd.divide(dd.of(weight), root_weight)
            rows.add(row, dd.negated(constant), (factor.n_rows - 1) * factor.stride)
            dd.store(rows.hi, rows.lo, row * rows.stride + fit.n_predictors, constant)
            gaps[row] = dd.add_product(gaps[row], dd.of(weight), fit.intercepts[target])
        for j in range(fit.n_predictors):
            weight = weights[row, first + j] / size
            slope = dd.load(fit.slopes_hi, fit.slopes_lo, target * factor.stride + j)
            rows.add(row, dd.of(weight / fit.scales[j]), inverse_row(factor, j))
            gaps[row] = dd.add_product(gaps[row], dd.of(weight), slope)
    rows.orthonormalise(gaps)
    return rows.to_array(), np.array([gaps[row].hi for row in range(rows.count)])


def directions(Fit fit not None, Fit other not None, positions):
    cdef Directions rows = Directions(fit, len(positions))
    cdef dd.Pair weight
    cdef Py_ssize_t row, position, j, place
    places = {fit.columns[j]: j for j in range(fit.n_predictors)}
    for row, position in enumerate(positions):
        if not 0 <= position < other.n_predictors:
            raise IndexError(f"no predictor {position} among {other.n_predictors}")
        for j in range(position + 1):
            place = places[other.columns[j]]
            weight = dd.load(other.factor.hi, other.factor.lo, inverse_row(&other.factor, j) + position)
            rows.add(row, weight, place * fit.factor.stride)
    return rows.to_array()
