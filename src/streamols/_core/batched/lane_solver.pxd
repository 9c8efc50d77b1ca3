# A least-squares fit in each lane.
#
# Contract: each lane's estimates are those of `solve` on its record, to ten digits, and depend on that lane
# alone.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport vec
from streamols._core.batched.lanes cimport Lanes


ctypedef struct Term:  # all in the column's scale
    vdd.Pair mean
    vec per_scale, norm, noise
    vec variance  # its diagonal entry of the inverse; 0 if it is aliased


@cython.final
cdef class Fits:  # a `Problem`, and the `Estimates` that threads fill
    cdef readonly object estimates
    cdef Py_ssize_t width, n_terms, first_fit
    cdef bint intercept, frequency
    cdef double tolerance, min_rows, cycles
    cdef const double[::1] roundoff
    cdef double[:, ::1] params, std_errors
    cdef double[::1] rsquared, nobs


@cython.final
cdef class LaneSolver:  # one thread's work space
    cdef Arena arena
    cdef Fits fits
    cdef Term[::1] terms
    # For each of two precisions, the rough and the exact:
    cdef vec[:, ::1] matrix, pivots  # a triangle of high parts, or of pairs; and a row of it
    cdef vec[:, ::1] params, std_errors, rsquared
    cdef vec[:, ::1] probe  # NaN once a state has overflowed


# Write a state's fits to rows `first`, `first + step` and so on of the estimates, as far as `stop`.
# Without an intercept, this spoils the state.
cdef void fit_lanes(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, Py_ssize_t first, Py_ssize_t step, Py_ssize_t stop
) noexcept nogil
cdef int require_range(LaneSolver solver) except -1
