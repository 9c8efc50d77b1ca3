"""A least-squares solution, as `solve` leaves it."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, log10, sqrt

from streamols._core.kernels.cholesky cimport Cholesky, inverse_row
from streamols._core.solve.limits cimport PERFECT
from streamols._core.moments.plan cimport BUDGET

import numpy as np

cnp.import_array()


cdef cnp.ndarray to_array(const double* values, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t stride):
    """A matrix, or a vector if `n_rows` is negative."""
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1 + (n_rows >= 0), &shape[n_rows < 0], cnp.NPY_FLOAT64, False)
    cdef double* out = <double*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t i, j
    for i in range(abs(n_rows)):
        for j in range(n_columns):
            out[i * n_columns + j] = values[i * stride + j]
    return array


cdef cnp.ndarray factor_row(Fit fit, Py_ssize_t row):
    return to_array(fit.factor.hi + row * fit.factor.stride, -1, fit.n_predictors, 0)


@cython.final
cdef class Fit:
    @property
    def aliased(self):
        return [j for j in range(self.n_predictors) if self.factor.skipped[j]]

    @property
    def slopes(self):
        return to_array(self.slopes_hi, self.n_responses, self.n_predictors, self.factor.stride)

    @property
    def constants(self):
        return [self.intercepts[target].hi for target in range(self.n_responses)]

    def response_norms(self, Py_ssize_t target):
        cdef Py_ssize_t j = response_row(self, target)
        return self.explained[target], self.unexplained[target], self.norms[j] * self.scales[j]

    def column_norms(self):
        cdef Py_ssize_t width = self.n_predictors + self.n_responses
        return to_array(self.norms, -1, width, 0) * to_array(self.scales, -1, width, 0)

    def error_factors(self):
        cdef Py_ssize_t n_predictors = self.n_predictors
        cdef cnp.ndarray array = to_array(self.scales, -1, n_predictors + self.has_intercept, 0)
        cdef double* factors = <double*>cnp.PyArray_DATA(array)
        cdef Py_ssize_t j
        if self.has_intercept:
            factors[0] = sqrt(
                1.0 + self.factor.squares[self.factor.n_rows - 1]
            ) / sqrt(self.moments.state.values.weight.hi)
        for j in range(n_predictors):
            factors[j + self.has_intercept] = NAN if self.factor.skipped[j] else (
                sqrt(self.factor.squares[self.factor.n_rows + j]) / self.scales[j]
            )
        return array

    def inverse_root(self):
        cdef Py_ssize_t n_predictors = self.n_predictors
        cdef double[:, ::1] root = np.zeros((n_predictors, n_predictors))
        cdef Py_ssize_t i, j
        for i in range(n_predictors):
            for j in range(i, n_predictors):
                if not (self.factor.skipped[i] or self.factor.skipped[j]):
                    root[i, j] = self.factor.hi[inverse_row(&self.factor, i) + j] / self.scales[i]
        return np.asarray(root)

    def root(self):
        cdef Py_ssize_t n_predictors = self.n_predictors
        lengths = to_array(self.norms, -1, n_predictors, 0)
        lower = to_array(self.factor.hi, n_predictors, n_predictors, self.factor.stride)
        return lower.T / np.where(lengths, lengths, 1.0)

    def whitened_means(self):
        return factor_row(self, self.factor.n_rows - 1)

    def effects(self, Py_ssize_t target):
        cdef Py_ssize_t row = response_row(self, target)
        return self.scales[row] * factor_row(self, row)

    def noise(self, Py_ssize_t target):
        response_row(self, target)
        return PERFECT * self.term_sizes[target]

    def replaceable(self):
        cdef const Cholesky* factor = &self.factor
        cdef const double* inverse_squares = factor.squares + factor.n_rows
        cdef double noise
        cdef Py_ssize_t j, k
        found = set()
        for j in self.aliased:
            noise = 0.0
            for k in range(j + 1):
                noise += abs(factor.hi[inverse_row(factor, k) + j]) * factor.noise[k]
            for k in range(j):  # the rank rule, were column k gone
                if factor.hi[inverse_row(factor, k) + j] ** 2 > noise ** 2 * inverse_squares[k]:
                    found.add(k)
        return found

    def digits(self, Py_ssize_t target):
        cdef double total = self.response_norms(target)[2]
        cdef double growth = 1.0  # how much the solution magnifies an error in the sums
        cdef double error
        cdef Py_ssize_t j
        for j in range(self.n_predictors):
            if not self.factor.skipped[j]:
                growth = max(growth, self.factor.squares[self.factor.n_rows + j] * self.norms[j] ** 2)
        if total > 0.0:
            growth = max(growth, (self.term_sizes[target] / max(self.unexplained[target], 1e-8 * total)) ** 2)
        error = max(2.0 ** -53, 2.0 ** -101 * growth)
        if self.moments.rounded:
            error += 2.0 ** -51 * min(growth, BUDGET)
        return max(0.0, -log10(error))
