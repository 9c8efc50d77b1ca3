# Blocks of rows in the coordinates of a `Basis`.
#
# A row becomes the vector v = [z, 1, levels, spare]. z holds its numbers, made orthonormal to each other and
# to the factors. Levels stay indicators, so that a factor costs a look-up a row; one that has no coefficient
# takes the spare slot.
#
# Contract: over the fitted rows, Σ share·z·zᵀ is nobs · I. Unusable rows stay in place, as zeros.

cimport cython
from libc.math cimport NAN

from streamols._core.arithmetic.simd cimport specialised
from streamols._core.residuals.affine cimport Evaluator
from streamols._core.residuals.basis cimport Basis
from streamols._core.rows.block cimport Block
from streamols._core.rows.rows cimport Rows


cdef enum:  # the totals, in the order in which `Basis.require_fitted_rows` reads them
    N_USED, SHARES, RESIDUAL_SQUARES, DISTANCES, N_TOTALS


@cython.final
cdef class Whitened:
    cdef Basis basis
    cdef Evaluator evaluator  # its arena holds the views below too
    cdef Block block
    cdef Py_ssize_t n_numbers, n_factors
    cdef Py_ssize_t size  # of v, padded for the tiles
    cdef bint frequency
    cdef double[:, ::1] z  # number × row, and then the 1
    cdef Py_ssize_t[:, ::1] slots  # factor × row: the level's place in v, counted from the 1
    cdef double[::1] fitted, residual
    cdef double[::1] distance  # the squared length of the whitened predictors
    cdef double[::1] share  # the scaled weight
    cdef double[::1] count  # the observations that a row stands for
    cdef double[:, ::1] scratch  # as large as z
    cdef double[::1] totals


# `places` has the column of `data` for each of the basis's predictors, and perhaps for its response.
cdef Whitened new_whitened(Rows data, Basis basis, places, Py_ssize_t start, Py_ssize_t stop)
# Take the block of rows at `start`. False if one is an error.
cdef bint whiten(Whitened rows, Py_ssize_t start, Py_ssize_t stop, bint allow_missing) noexcept nogil
# The same, but for derived rows `fitted` and `distance` leave out the absorbed factors and the instruments.
cdef bint whiten_only(Whitened rows, Py_ssize_t start, Py_ssize_t stop, bint allow_missing) noexcept nogil
# Add a symmetric quadratic form in [1, levels, spare].
cdef void add_level_form(Whitened rows, const double[:, ::1] form, double[::1] out) noexcept nogil
# The block's own values of a number, or after the last of those, of the response.
cdef void read_number(Whitened rows, Py_ssize_t number, double[::1] out) noexcept nogil


cdef inline specialised write_column(
    Block block, const double[::1] values, double scale, double offset, double* out
) noexcept nogil:
    """Give the caller a column in their own units, with NaN for the unusable rows."""
    cdef Py_ssize_t row
    for row in range(block.count):
        out[row] = values[row] * scale + offset
    if block.n_unusable:
        for row in range(block.count):
            out[row] = out[row] if block.usable[row] else NAN
