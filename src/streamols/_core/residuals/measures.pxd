# What leaving out one observation would change, in closed form (Belsley, Kuh and Welsch, 1980).

from libc.math cimport NAN

from streamols._core.arithmetic.simd cimport vabs, vec, vif_less, vsplat
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.whitened cimport Whitened


cpdef enum Measure:  # their names, in lower case, are the user's
    FITTED, RESIDUAL, STANDARDIZED, STUDENTIZED, DELETED, DELETED_STUDENTIZED, LEVERAGE, CENTERED_LEVERAGE
    MAHALANOBIS, COOKS_DISTANCE, DFFITS, FITTED_STD_ERROR, ADJUSTED_FITTED


cdef enum:
    N_INFLUENCE = DFFITS + 1  # the measures of the influence table
    N_MEASURES = ADJUSTED_FITTED + 1


cdef extern from *:
    const double UNIT_LEVERAGE "1e-10"  # a leverage this near 1 cannot be told from it


# Fill `out`, measure × row, in the units of the basis. Unusable rows get numbers of no meaning.
cdef void measure(Whitened rows, double[:, ::1] out) noexcept nogil
# With these, a measure comes to the user's units.
cdef double scale_of(Basis basis, Py_ssize_t k) noexcept nogil
cdef double offset_of(Basis basis, Py_ssize_t k) noexcept nogil
# A value near the measure's mean, about which its powers can be summed.
cdef double typical_of(Basis basis, Py_ssize_t k) noexcept nogil


cdef inline double gain_of(Whitened rows, Py_ssize_t row) noexcept nogil:
    """The scaled weight of one observation."""
    return 1.0 if rows.frequency else rows.share[row]


cdef inline vec gains_of(Whitened rows, vec shares) noexcept nogil:
    return vsplat(1.0) if rows.frequency else shares


cdef inline vec if_unit(vec leverage, vec then, vec otherwise) noexcept nogil:
    """Choose by whether a leverage cannot be told from 1."""
    return vif_less(vabs(vsplat(1.0) - leverage), vsplat(UNIT_LEVERAGE), then, otherwise)


cdef inline vec room_left(vec leverage) noexcept nogil:
    return if_unit(leverage, vsplat(NAN), vsplat(1.0) - leverage)
