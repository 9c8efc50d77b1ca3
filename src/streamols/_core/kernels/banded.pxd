# A float64 Cholesky factor of a large matrix, a band of columns at a time and on several threads.
#
# Contract: `lower`, which holds zeros, becomes L with L·Lᵀ = G - shift·I, where `gram` holds G's lower
# triangle. False if that is not positive definite. `lower` is padded to whole vectors both ways.

cdef bint factorise_in_bands(
    const double[:, ::1] gram, double shift, double[:, ::1] lower, n_threads
) except -1
