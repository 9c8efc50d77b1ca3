"""Each kernel on its own, for its test. Nothing else imports this."""

from libc.stdint cimport intptr_t

from streamols._core.arena cimport copy_indices, copy_matrix, copy_vector, new_matrix
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, PADDING, round_up, vexponent, vload, vmantissa, vpower_of_two, vpreceding, vsplat, vstore,
)
from streamols._core.kernels.cholesky cimport Cholesky, new_cholesky
from streamols._core.kernels.line cimport Line, evaluate, evaluate_compensated
from streamols._core.kernels.outer cimport add_outer_products
from streamols._core.kernels.tiles cimport Operands, Products, add_gram, operands_of
from streamols._core.rows.block cimport Block, new_block, pack, screen
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead
from streamols._core.rows.rows cimport Rows
from streamols._core.rows.strips cimport Strips, open_strips, turn_block

import numpy as np


def pair_arithmetic(const double[:, ::1] a, const double[:, ::1] b):
    """a + b, a·b, a / b and √a, as operation × part × number."""
    cdef double[:, :, ::1] out = np.empty((4, 2, a.shape[1]))
    cdef Py_ssize_t k
    for k from 0 <= k < a.shape[1] by LANES:
        vdd.set_item(out[0], k, vdd.add(vdd.item(a, k), vdd.item(b, k)))
        vdd.set_item(out[1], k, vdd.multiply(vdd.item(a, k), vdd.item(b, k)))
        vdd.set_item(out[2], k, vdd.divide(vdd.item(a, k), vdd.item(b, k)))
        vdd.set_item(out[3], k, vdd.square_root(vdd.item(a, k)))
    return np.asarray(out)


def vector_primitives(const double[::1] values):
    """Each value's mantissa, exponent and power of two, and the value before it."""
    cdef double[:, ::1] out = np.empty((4, values.shape[0]))
    cdef Py_ssize_t k
    for k from 0 <= k < values.shape[0] by LANES:
        vstore(&out[0, k], vmantissa(vload(&values[k])))
        vstore(&out[1, k], vexponent(vload(&values[k])))
        vstore(&out[2, k], vpower_of_two(vload(&values[k])))
        vstore(&out[3, k], vpreceding(vsplat(values[max(k - 1, 0)]), vload(&values[k])))
    return np.asarray(out)


cdef Block packed(Rows rows):
    cdef Block block = new_block(&rows.layout, rows.layout.width, 0, rows.layout.n_rows, rows.layout.n_rows)
    pack(block, 0, rows.layout.n_rows, NULL)
    return block


def pack_and_screen(Rows rows not None, bint allow_missing):
    """All rows as one block: its high and low parts, its first error, and its counts."""
    cdef Block block = packed(rows)
    cdef Py_ssize_t fault = screen(block, allow_missing)
    return (
        copy_matrix(block.hi[:block.width, :block.count]), copy_matrix(block.lo[:block.width, :block.count]),
        fault, block.n_unusable, copy_indices(block.missing_cells),
    )


def gram(Rows rows not None, str tile):
    """The parts of the lower triangle for the columns and then ones: by the fast, outer or exact tile."""
    cdef Block block = packed(rows)
    cdef Py_ssize_t n_columns = block.width + 1
    cdef Py_ssize_t stride = round_up(n_columns, PADDING)
    cdef double[:, :, ::1] out = np.zeros((2, stride, stride))
    cdef Operands columns = operands_of(block)
    cdef intptr_t nowhere
    cdef Lookahead idle = idle_lookahead(&nowhere)
    cdef Strips strips
    cdef Py_ssize_t j
    for j in range(n_columns):
        block.norms[j] = np.linalg.norm(copy_vector(block.hi[j, :block.count]))
    if tile == "outer":
        open_strips(&strips, block.arena, block)
        turn_block(&strips, block)
        add_outer_products(&strips, &out[HI, 0, 0], stride, &idle)
    else:
        add_gram(
            &columns, n_columns, tile == "exact", Products(&out[HI, 0, 0], &out[LO, 0, 0], stride), &idle
        )
    return np.tril(out.base[:, :n_columns, :n_columns])


def line(Rows rows not None, const double[::1] slopes, double constant, bint compensated):
    cdef Block block = packed(rows)
    cdef Py_ssize_t[::1] columns = np.arange(block.width, dtype=np.intp)
    cdef double[:, ::1] out = new_matrix(block.arena, 2, block.stride)
    cdef Line terms = Line(dd.of(constant), block.width, &columns[0], &slopes[0], NULL)
    if compensated:
        evaluate_compensated(block, &terms, &out[HI, 0], &out[LO, 0])
    else:
        evaluate(block, &terms, &out[HI, 0])
    return copy_matrix(out[:, :block.count])


def cholesky(const double[:, ::1] matrix, bint exact, double noise):
    """The parts of L, the high parts of L⁻ᵀ, and which columns are aliased."""
    cdef Py_ssize_t size = matrix.shape[0]
    cdef Cholesky factor = new_cholesky(size, size, exact, True)
    cdef Py_ssize_t i, j
    for i in range(size):
        factor.noise[i] = noise
        for j in range(i + 1):
            factor.lower[HI, i, j] = matrix[i, j]
    factor.factorise()
    lower = np.array([copy_matrix(factor.lower[j, :, :size]) for j in range(2)])
    return lower, copy_matrix(factor.inverse[HI, :size, :size]), copy_indices(factor.aliased)
