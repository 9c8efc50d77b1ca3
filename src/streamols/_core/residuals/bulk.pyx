"""Sums for RESET beside one extreme row. The contract is in bulk.pxd."""

cimport cython
from libc.math cimport sqrt

from streamols._core.arena cimport copy_matrix, new_matrix
from streamols._core.arithmetic.simd cimport LANES, vabs, vadd_to, vec, vif_less, vload, vsplat, vstore, vzero
from streamols._core.residuals.coordinates cimport add_sums

from collections import namedtuple
from math import comb

import numpy as np

Bulk = namedtuple("Bulk", "n_far far anchor powers residual_sums vector_sums", module=__name__)


cdef enum:
    CUBIC = 4  # powers, from 0
    SEXTIC = 7


cdef extern from *:
    const double NEAR "0.5"  # standard deviations of the fitted value from its mean


@cython.final
cdef class BulkSums:
    def __cinit__(self, Whitened rows not None):
        self.rows = rows
        self.limit = NEAR * rows.basis.fit.explained[0] / sqrt(rows.basis.weight) / rows.basis.unit
        self.multiples = new_matrix(rows.block.arena, CUBIC, rows.block.stride)
        self.powers = new_matrix(rows.block.arena, SEXTIC, LANES)
        self.residual_sums = new_matrix(rows.block.arena, CUBIC, LANES)
        self.vector_sums = new_matrix(rows.block.arena, CUBIC, rows.size)

    cdef void add_block(self) noexcept nogil:
        cdef double[::1] fitted = self.rows.fitted
        cdef vec u, term
        cdef Py_ssize_t row, power
        for row in range(self.rows.block.count):
            if self.n_far > 1:
                return
            if not abs(fitted[row]) < self.limit:
                self.n_far += 1
                self.far = fitted[row]
            elif not self.has_anchor and self.rows.share[row]:
                self.has_anchor = True
                self.anchor = fitted[row]
        for row from 0 <= row < self.rows.block.length by LANES:
            u = vload(&fitted[row])
            term = vif_less(vabs(u), vsplat(self.limit), vload(&self.rows.share[row]), vzero())
            for power in range(SEXTIC):
                vadd_to(&self.powers[power, 0], term)
                if power < CUBIC:
                    vstore(&self.multiples[power, row], term)
                    vadd_to(&self.residual_sums[power, 0], term * vload(&self.rows.residual[row]))
                term = term * (u - vsplat(self.anchor))
        add_sums(self.rows, self.multiples, self.vector_sums)

    cdef read(self):
        if self.n_far > 1:
            return None
        return Bulk(
            self.n_far, self.far, self.anchor, copy_matrix(self.powers).sum(axis=1),
            copy_matrix(self.residual_sums).sum(axis=1), copy_matrix(self.vector_sums),
        )


def merge(first, second):
    if first is None or second is None or first.n_far + second.n_far > 1:
        return None
    if not first.powers[0]:  # it has no anchor
        first, second = second, first
    step = np.float64(second.anchor - first.anchor)
    moved = np.array([[comb(j, k) * step ** max(j - k, 0) for k in range(SEXTIC)] for j in range(SEXTIC)])
    return Bulk(
        first.n_far + second.n_far, first.far if first.n_far else second.far, first.anchor,
        first.powers + moved @ second.powers,
        first.residual_sums + moved[:CUBIC, :CUBIC] @ second.residual_sums,
        first.vector_sums + moved[:CUBIC, :CUBIC] @ second.vector_sums,
    )
