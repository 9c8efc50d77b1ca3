"""A least-squares solution, as `solve` leaves it."""

cimport cython
from libc.math cimport NAN, log10, sqrt

from streamols._core.arena cimport (
    Arena, copy_matrix, copy_vector, new_arena, new_vector, open_indices, open_pair_matrix, open_pair_vector,
    open_vector,
)
from streamols._core.arithmetic.simd cimport HI, LO
from streamols._core.kernels.cholesky cimport new_cholesky
from streamols._core.kernels.rank cimport PERFECT, add_noise, is_aliased
from streamols._core.moments.plan cimport BUDGET

import numpy as np


cdef extern from *:
    # Relative errors: of any result, and of the sums by each route.
    const double FLOAT64_ERROR "0x1p-53"
    const double EXACT_ERROR "0x1p-101"
    const double FAST_ERROR "0x1p-51"
    const double LEAST_RESIDUAL "1e-8"  # of the response's length; the promise counts no less


cdef Fit new_fit(Moments moments, predictors, responses, bint intercept):
    cdef Fit fit = Fit.__new__(Fit)
    cdef Py_ssize_t j, column
    fit.moments = moments
    fit.n_predictors = len(predictors)
    fit.n_responses = len(responses)
    fit.has_intercept = intercept
    cdef Py_ssize_t width = fit.n_predictors + fit.n_responses
    fit.factor = new_cholesky(fit.n_predictors, width + 1, True, True)
    cdef Arena arena = fit.factor.arena
    open_indices(fit.columns, arena, width)
    open_vector(fit.scales, arena, width)
    open_vector(fit.norms, arena, width)
    open_vector(fit.sizes, arena, width)
    open_pair_matrix(fit.coefficients, arena, fit.n_responses, fit.factor.stride)
    open_pair_vector(fit.intercepts, arena, fit.n_responses)
    open_vector(fit.explained, arena, fit.n_responses)
    open_vector(fit.unexplained, arena, fit.n_responses)
    open_vector(fit.term_sizes, arena, fit.n_responses)
    for j, column in enumerate((*predictors, *responses)):
        if not 0 <= column < moments.width:
            raise IndexError(f"no column {column} among {moments.width}")
        fit.columns[j] = column
    return fit


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Fit:
    @property
    def predictors(self):
        return tuple([self.columns[j] for j in range(self.n_predictors)])

    @property
    def aliased(self):
        return [j for j in range(self.n_predictors) if self.factor.aliased[j]]

    @property
    def slopes(self):
        return copy_matrix(self.coefficients[HI, :, :self.n_predictors])

    @property
    def constants(self):
        return [self.intercepts[HI, target] for target in range(self.n_responses)]

    def line(self, Py_ssize_t target):
        response_row(self, target)
        slopes = copy_matrix(self.coefficients[:, target, :self.n_predictors])
        return slopes, np.array([self.intercepts[HI, target], self.intercepts[LO, target]])

    def response_norms(self, Py_ssize_t target):
        cdef Py_ssize_t j = response_row(self, target)
        return self.explained[target], self.unexplained[target], self.norms[j] * self.scales[j]

    def column_norms(self):
        return copy_vector(self.norms) * copy_vector(self.scales)

    def error_factors(self):
        cdef Arena arena = new_arena()
        cdef Py_ssize_t first = self.has_intercept
        cdef double root_weight = sqrt(self.moments.values.weight.hi)
        cdef double[::1] factors = new_vector(arena, first + self.n_predictors)
        cdef Py_ssize_t j
        if first:
            factors[0] = sqrt(1.0 + self.factor.squares[means_row(self)]) / root_weight
        for j in range(self.n_predictors):
            factors[first + j] = sqrt(self.factor.inverse_squares[j]) / self.scales[j]
            if self.factor.aliased[j]:
                factors[first + j] = NAN
        return copy_vector(factors)

    def is_flat(self, Py_ssize_t j):
        return is_aliased(self.norms[j] ** 2, self.factor.noise[j], 0.0)

    def inverse_root(self):
        cdef double[:, ::1] root = np.zeros((self.n_predictors, self.n_predictors))
        cdef Py_ssize_t i, j
        for i in range(self.n_predictors):
            for j in range(i, self.n_predictors):
                if not (self.factor.aliased[i] or self.factor.aliased[j]):
                    root[i, j] = self.factor.inverse[HI, i, j] / self.scales[i]
        return np.asarray(root)

    def root(self):
        lengths = copy_vector(self.norms[:self.n_predictors])
        lower = copy_matrix(self.factor.lower[HI, :self.n_predictors, :self.n_predictors])
        return lower.T / np.where(lengths, lengths, 1.0)

    def whitened_means(self):
        cdef Py_ssize_t row = means_row(self)
        return copy_vector(self.factor.lower[HI, row, :self.n_predictors])

    def effects(self, Py_ssize_t target):
        cdef Py_ssize_t row = response_row(self, target)
        return self.scales[row] * copy_vector(self.factor.lower[HI, row, :self.n_predictors])

    def noise(self, Py_ssize_t target):
        response_row(self, target)
        return PERFECT * self.term_sizes[target]

    def replaceable(self):
        cdef Cholesky factor = self.factor
        cdef double noise, pivot
        cdef Py_ssize_t j, k
        found = set()
        for j in self.aliased:
            noise = 0.0
            for k in range(j + 1):
                noise = add_noise(noise, factor.inverse[HI, k, j], factor.noise[k])
            for k in range(j):
                pivot = factor.inverse[HI, k, j] ** 2 / factor.inverse_squares[k]  # j's, were column k gone
                if not is_aliased(pivot, noise, 0.0):
                    found.add(k)
        return found

    def digits(self, Py_ssize_t target):
        cdef double total = self.response_norms(target)[2]
        cdef double residual = max(self.unexplained[target], LEAST_RESIDUAL * total)
        cdef double growth = 1.0  # how much the solution magnifies an error in the sums
        cdef double error
        cdef Py_ssize_t j
        for j in range(self.n_predictors):
            if not self.factor.aliased[j]:
                growth = max(growth, self.factor.inverse_squares[j] * self.sizes[j] ** 2)
        if total > 0.0:
            growth = max(growth, (self.term_sizes[target] / residual) ** 2)
        error = max(FLOAT64_ERROR, EXACT_ERROR * growth)
        if self.moments.rounded:
            error += FAST_ERROR * min(growth, BUDGET)
        return max(0.0, -log10(error))
