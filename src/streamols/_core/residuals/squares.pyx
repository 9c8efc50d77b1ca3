"""Sums of the numbers' squares. The contract is in squares.pxd."""

cimport cython
from libc.math cimport hypot, sqrt

from streamols._core.arena cimport copy_matrix, new_matrix, new_vector
from streamols._core.arithmetic.simd cimport (
    LANES, vadd_to, vec, vif_less, vload, vmuladd, vsplat, vstore, vzero,
)
from streamols._core.residuals.coordinates cimport add_sums
from streamols._core.rows.block cimport shift

import numpy as np


@cython.final
cdef class SquareSums:
    def __cinit__(self, Whitened rows not None):
        cdef Py_ssize_t n_numbers = rows.n_numbers
        cdef Py_ssize_t k
        basis = rows.basis
        self.rows = rows
        self.has_constant = basis.centred.n_terms == basis.n_terms
        self.means = new_vector(rows.block.arena, n_numbers)
        self.scales = new_vector(rows.block.arena, n_numbers)
        means, norms = basis.fit.moments.means(), basis.fit.moments.norms()
        for k, column in enumerate(basis.predictors[basis.n_levels:]):
            self.means[k] = means[column]
            self.scales[k] = 1.0 / (norms[column] / sqrt(basis.weight) or hypot(self.means[k], 1.0))
        self.multiples = new_matrix(rows.block.arena, n_numbers, rows.block.stride)
        self.own_sums = new_matrix(rows.block.arena, n_numbers, LANES)
        self.residual_sums = new_matrix(rows.block.arena, n_numbers, LANES)
        self.vector_sums = new_matrix(rows.block.arena, n_numbers, rows.size)

    cdef void add_square(self, Py_ssize_t number) noexcept nogil:
        cdef Py_ssize_t column = self.rows.evaluator.columns[number]
        cdef const double[::1] values = self.rows.block.hi[column]
        cdef const double[::1] shares = self.rows.share
        cdef const double[::1] residuals = self.rows.residual
        cdef double[::1] multiples = self.multiples[number]
        cdef vec mean = vsplat(self.means[number] - self.rows.evaluator.origin[column])
        cdef vec scale = vsplat(self.scales[number])
        cdef vec offset = vsplat(0.0 if self.has_constant else self.means[number]) * scale
        cdef vec own = vzero()
        cdef vec with_residual = vzero()
        cdef vec share, t, square, multiple
        cdef Py_ssize_t row
        if not self.rows.evaluator.n_plain:  # only plain maps leave the numbers less their origin
            shift(self.rows.block, column, self.means[number])
            mean = vzero()
        for row from 0 <= row < self.rows.block.length by LANES:
            share = vload(&shares[row])
            t = vif_less(vzero(), share, (vload(&values[row]) - mean) * scale, vzero())
            square = t * (t + offset)
            multiple = share * square
            own = vmuladd(multiple, square, own)
            with_residual = vmuladd(multiple, vload(&residuals[row]), with_residual)
            vstore(&multiples[row], multiple)
        vadd_to(&self.own_sums[number, 0], own)
        vadd_to(&self.residual_sums[number, 0], with_residual)

    cdef void add_block(self) noexcept nogil:
        cdef Py_ssize_t number
        for number in range(self.rows.n_numbers):
            self.add_square(number)
        if self.rows.n_numbers:
            add_sums(self.rows, self.multiples, self.vector_sums)

    cdef read(self):
        return np.column_stack((
            copy_matrix(self.own_sums).sum(axis=1), copy_matrix(self.residual_sums).sum(axis=1),
            copy_matrix(self.vector_sums),
        ))
