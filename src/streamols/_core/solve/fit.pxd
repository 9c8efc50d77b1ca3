cimport cython

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.kernels.cholesky cimport Cholesky
from streamols._core.moments.moments cimport Moments


@cython.final
cdef class Fit:
    cdef Arena arena
    cdef readonly Moments moments
    cdef readonly Py_ssize_t n_predictors, n_responses, rank
    cdef readonly bint has_intercept, factorised
    cdef Py_ssize_t* columns  # of the moments: the predictors, then the responses
    cdef double* scales  # of those columns in `factor`
    cdef double* norms  # their lengths there, about the mean if there is an intercept
    cdef Cholesky factor  # rows: the predictors, the responses, the predictors' means, and L⁻ᵀ
    cdef double* slopes_hi  # a row of `factor.stride` for each response, in the caller's units
    cdef double* slopes_lo
    cdef dd.Pair* intercepts
    cdef double* explained  # for each response, in the caller's units: ‖ŷ‖,
    cdef double* unexplained  # ‖y - ŷ‖,
    cdef double* term_sizes  # and the sum of the lengths of y and of each slope · x


cdef inline Py_ssize_t response_row(Fit fit, Py_ssize_t target) except -1:
    if not 0 <= target < fit.n_responses:
        raise IndexError(f"no response {target} among {fit.n_responses}")
    return fit.n_predictors + target
