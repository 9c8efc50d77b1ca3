# The Cholesky factor of some columns of a Gram matrix, which follows them as they come and go.
#
# Contract: `columns` lists `n_listed` columns. Of the first `size`, `lower` holds L with L·Lᵀ = G +
# diag(ridge), and zeros elsewhere. That holds to about 100 bits if it is `exact`, and else in the high parts
# alone.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd


@cython.final
cdef class ActiveSet:
    cdef Arena arena
    cdef const double[:, :, ::1] gram  # both triangles
    cdef double[::1] ridge
    cdef bint exact
    cdef Py_ssize_t size, n_listed
    cdef Py_ssize_t[::1] columns
    cdef double[:, :, ::1] lower

    # The next few listed columns, a lane each, with the first `n_eliminated` columns taken out of them.
    cdef double[:, :, ::1] panel
    cdef Py_ssize_t[::1] staged
    cdef Py_ssize_t n_staged, n_eliminated
    cdef double[:, ::1] cosines, sines

    cdef void push(self, Py_ssize_t column) noexcept nogil
    # What the factorised columns leave of the next listed one's sum of squares. `accept` may follow.
    cdef dd.Pair next_pivot(self) noexcept nogil
    cdef void accept(self, dd.Pair pivot) noexcept nogil
    cdef void remove(self, Py_ssize_t position) noexcept nogil
    # Keep the list, but factorise it anew.
    cdef void restart(self) noexcept nogil
    # Both vectors are by position, with room for padding.
    cdef void solve(self, const double[:, ::1] right, double[:, ::1] out) noexcept nogil
    cdef Py_ssize_t next_lane(self) noexcept nogil


cdef ActiveSet new_active_set(const double[:, :, ::1] gram, Py_ssize_t width)
