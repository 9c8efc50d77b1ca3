cimport cython

from streamols._core.kernels.cholesky cimport Cholesky
from streamols._core.moments.moments cimport Moments


@cython.final
cdef class Fit:
    cdef readonly Moments moments
    cdef readonly Py_ssize_t n_predictors, n_responses, rank
    cdef readonly bint has_intercept, factorised
    cdef Cholesky factor  # rows: the predictors, the responses, the means; its arena holds the views below
    cdef Py_ssize_t[::1] columns  # of the moments: the predictors, then the responses
    cdef double[::1] scales  # of those columns in `factor`
    cdef double[::1] norms  # their lengths there, about the mean if there is an intercept
    cdef double[::1] sizes  # the same, before anything was taken out of them

    # For each response, in the caller's units:
    cdef double[:, :, ::1] coefficients
    cdef double[:, ::1] intercepts
    cdef double[::1] explained, unexplained  # ‖ŷ‖ and ‖y - ŷ‖
    cdef double[::1] term_sizes  # the sum of the lengths of y and of each slope · x


cdef Fit new_fit(Moments moments, predictors, responses, bint intercept)


cdef inline Py_ssize_t response_row(Fit fit, Py_ssize_t target) except -1:
    if not 0 <= target < fit.n_responses:
        raise IndexError(f"no response {target} among {fit.n_responses}")
    return fit.n_predictors + target


cdef inline Py_ssize_t means_row(Fit fit) noexcept:
    return fit.n_predictors + fit.n_responses
