# Powers of the fitted value where one row lies far from all the others.
#
# That row then makes up nearly all of every sum of powers, and the predictors span it, so that the others'
# part is lost when it is taken out. These sums leave it out, and are taken about one of the others.
#
# Contract: they hold if `n_far` is 1. A second far row ends the work, on most data within the first block.

cimport cython

from streamols._core.residuals.whitened cimport Whitened


@cython.final
cdef class BulkSums:
    cdef Whitened rows  # its block's arena holds the views below too
    cdef double limit, far, anchor
    cdef Py_ssize_t n_far
    cdef bint has_anchor
    cdef double[:, ::1] multiples  # power × row
    cdef double[:, ::1] powers, residual_sums  # power × lane
    cdef double[:, ::1] vector_sums

    cdef void add_block(self) noexcept nogil
    cdef read(self)
