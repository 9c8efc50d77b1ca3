# The minimum of ½·bᵀGb − cᵀb + Σ lasso[j]·|b[j]| + ½·Σ ridge[j]·b[j]², by an active-set method.
#
# A column whose slope of the squared error beats its penalty takes one step of coordinate descent, and joins
# the active set. With the signs fixed the objective is quadratic there, so Newton's step goes to its minimum,
# or stops where a coefficient reaches zero and leaves. Every move descends, so no set of signs recurs.
#
# Contract: the optimality conditions hold to `tolerance`, which shrinks with the least pivot so that the
# coefficients keep ten digits. Where several solutions are as good, later columns have as little as they can.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.solve.active_set cimport ActiveSet


@cython.final
cdef class Descent:
    cdef Arena arena
    cdef Py_ssize_t width
    cdef const double[:, :, ::1] gram  # both triangles, with columns of about unit length
    cdef const double[:, ::1] right  # c
    cdef const double[::1] sizes, noise  # of the columns, for the rank rule
    cdef bint positive
    cdef double[::1] lasso, ridge  # the caller's to set before each `run`

    cdef double[:, ::1] slopes
    cdef double[:, ::1] pull  # c − G·b
    cdef double[::1] signs  # 0 outside the active set
    cdef double[::1] refused  # the sign with which a column is known to depend on the others, and not to pay
    cdef ActiveSet active
    cdef double least_pivot  # of any column so far, as a share of its sum of squares
    cdef double tolerance
    cdef Py_ssize_t n_stale_steps
    cdef double[:, ::1] imbalance, step  # by position in the active set

    # From the last solution, if any. Ridges may only shrink, and all by the same factor.
    cdef int run(self) except -1 nogil
    # Work as precisely as a pivot of this share needs.
    cdef bint expect_pivot(self, double share) noexcept nogil

    cdef void update_pull(self) noexcept nogil
    cdef void follow_step(self) noexcept nogil
    cdef double weigh_imbalance(self) noexcept nogil
    cdef bint can_afford_step(self) noexcept nogil
    cdef bint stays_stale(self) noexcept nogil
    cdef void refactorise(self) noexcept nogil
    cdef void leave(self, Py_ssize_t position) noexcept nogil
    cdef Py_ssize_t advance(self, Py_ssize_t count, dd.Pair* length, bint all_block) noexcept nogil
    cdef bint take_newton_step(self, bint is_thorough) noexcept nogil
    cdef double excess(self, Py_ssize_t j, double* sign) noexcept nogil
    cdef bint admit(self) noexcept nogil
    cdef bint break_ties(self) noexcept nogil
    cdef bint factorise(self) noexcept nogil
    cdef bint is_spanned(self, double pivot) noexcept nogil
    cdef bint trade(self) noexcept nogil


cdef Descent new_descent(
    const double[:, :, ::1] gram, const double[:, ::1] right, const double[::1] sizes,
    const double[::1] noise, bint positive,
)
