# A Cholesky factorization that passes over dependent columns.
#
# Contract: the first `n_pivots` rows of `lower` hold the lower triangle of a Gram matrix G, and become L with
# L·Lᵀ = G. Any further row v becomes L⁻¹v, and `inverse`, if asked for, L⁻ᵀ. That holds to about 100 bits if
# it is `exact`, and else to float64's precision, in the high parts alone. A column that the rank rule
# aliases holds 0 in L, and in L⁻ᵀ minus its coefficients on the earlier columns.

cimport cython

from streamols._core.arena cimport Arena


@cython.final
cdef class Cholesky:
    cdef Arena arena
    cdef Py_ssize_t n_pivots, n_rows, stride
    cdef bint exact, inverts
    cdef double[:, :, ::1] lower, inverse
    cdef double[::1] floors, noise  # for the rank rule; noise counts only if it inverts
    cdef double[::1] pivots
    cdef Py_ssize_t[::1] aliased
    cdef double[::1] squares, inverse_squares  # of each row of `lower` and of `inverse`

    cdef double[:, :, ::1] stacked  # `lower` above `inverse`: the same steps serve both
    cdef double[::1] norms  # of its rows' finished entries
    cdef double[:, :, ::1] panel  # PADDING of its columns in progress, each contiguous

    cdef void load_group(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_row, Py_ssize_t stop_row
    ) noexcept nogil
    cdef void eliminate(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t j, Py_ssize_t stop_row
    ) noexcept nogil
    cdef void factor_panel(self, Py_ssize_t start) noexcept nogil
    cdef int factorise(self) except -1
    cdef Py_ssize_t count_aliased(self) noexcept


cdef Cholesky new_cholesky(Py_ssize_t n_pivots, Py_ssize_t n_rows, bint exact, bint inverts)
