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
    vdd.Pair step  # from the mean to the point of the forecast
    vec least  # the pivot that it had to exceed
    vec per_scale, norm, noise
    vec variance  # its diagonal entry of the inverse; 0 if it is aliased


@cython.final
cdef class Fits:  # a `Problem`, and the `Estimates` that threads fill
    cdef readonly object estimates
    cdef Py_ssize_t width, n_terms
    cdef bint intercept, frequency, of_windows, is_discounted
    cdef double tolerance, min_rows, cycles
    cdef const double[::1] roundoff
    cdef double[:, ::1] params, std_errors
    cdef double[::1] rsquared, nobs, residual_std, forecast


@cython.final
cdef class LaneSolver:  # one thread's work space
    cdef Arena arena
    cdef Fits fits
    cdef Term[::1] terms
    # For each of two precisions, the rough and the exact:
    cdef vec[:, ::1] matrix, pivots  # a triangle of high parts, or of pairs; and a row of it
    cdef vec[:, ::1] params, std_errors, figures
    cdef vec[:, ::1] point  # for windows, the caller's: the parts of the predictors to forecast from
    cdef vec[:, ::1] probe  # NaN once a state has overflowed


# Write a state's fits to rows `first`, `first + step` and so on of the estimates, as far as `stop`.
# Without an intercept, this spoils the state.
cdef void fit_lanes(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, Py_ssize_t first, Py_ssize_t step, Py_ssize_t stop
) noexcept nogil
# The same for windows, each to its own row or to none if that is negative. Those that are not `due` get only
# their counts. The forecasts at the solver's `point` are returned in `forecasts`.
cdef void fit_lanes_to(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, const Py_ssize_t* rows, const Py_ssize_t* due,
    double* forecasts,
) noexcept nogil
cdef int require_range(LaneSolver solver) except -1
