cimport cython

from streamols._core.residuals.affine cimport AffineMaps
from streamols._core.residuals.derived cimport Derivation
from streamols._core.solve.fit cimport Fit


@cython.final
cdef class Basis:
    cdef readonly Fit fit
    cdef readonly Derivation derivation
    cdef readonly frozenset indicators
    cdef readonly tuple predictors, columns
    cdef readonly Py_ssize_t response, n_rows, n_levels, n_numbers, n_terms
    cdef readonly bint intercept, frequency, is_perfect, has_leverage
    cdef readonly double weight, weight_scale, residual_std, spread, centre, unit, mean_residual, resolution
    cdef double n_observations, n_free  # `nobs` and `df_resid`
    cdef double n_parameters  # the terms, and the absorbed levels

    cdef Fit reordered  # with the levels first, and without aliased predictors
    cdef list order  # where those stand in `fit`
    cdef double[:, :, ::1] slopes  # of the whitened predictors, the fitted value and the residual
    cdef double[:, ::1] at_zero, at_origin
    cdef AffineMaps maps  # the same, without the whitened levels; its arena holds these views too
    cdef double[:, ::1] level_form  # the whitened levels' squared length, as a form in [1, levels, spare]
    cdef bint ill_conditioned, cancels  # the whitening needs compensation; the residual does
    cdef double typical_residual, term_size, rounding
    cdef object known_axes, known_terms, known_loadings, with_intercept
