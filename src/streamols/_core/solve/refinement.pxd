# The slopes of a wide, well-conditioned problem: a float64 factor, refined against the double-double sums.
#
# The matrix that is factorised is G - δ·I. If that succeeds, every eigenvalue of G exceeds δ, which is
# chosen so that the rank rule would alias nothing. Each refinement gains a factor of about δ / λ.

from streamols._core.arena cimport new_pair_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, LANES, vec, vload, vmuladd, vsplat, vstore, vsum, vzero
from streamols._core.kernels.banded cimport factorise_in_bands
from streamols._core.kernels.cholesky cimport Cholesky


cdef enum:
    MAX_REFINEMENTS = 10


cdef extern from *:
    const double LEAST_SHIFT "1e-10"  # well above the rounding of a float64 factor
    const double CONVERGED "1e-22"  # a step's share of the solution


cdef inline bint factorise_shifted(Cholesky gram, double[:, ::1] rough, n_threads) except -1:
    """`gram` is loaded but not factorised. False if some column might be aliased."""
    cdef double noise = 0.0
    cdef double shift = LEAST_SHIFT
    cdef Py_ssize_t i
    for i in range(gram.n_pivots):
        noise += gram.noise[i] ** 2
        shift = max(shift, 2.0 * noise, 2.0 * gram.floors[i])
    return factorise_in_bands(gram.lower[HI, :gram.n_pivots], shift, rough, n_threads)


cdef inline void substitute_roughly(
    const double[:, ::1] lower, const double[::1] right, double[::1] out
) noexcept nogil:
    """Forward and back substitution. Each row of the factor is zero after its diagonal."""
    cdef vec total
    cdef double value
    cdef Py_ssize_t i, j
    for i in range(lower.shape[0]):
        out[i] = 0.0
        total = vzero()
        for j from 0 <= j <= i by LANES:
            total = vmuladd(vload(&lower[i, j]), vload(&out[j]), total)
        out[i] = (right[i] - vsum(total)) / lower[i, i]
    for i in reversed(range(lower.shape[0])):
        value = out[i] / lower[i, i]
        for j from 0 <= j <= i by LANES:
            vstore(&out[j], vmuladd(vsplat(-value), vload(&lower[i, j]), vload(&out[j])))
        out[i] = value


cdef inline void subtract_product(
    Cholesky gram, const double[:, ::1] step, double[:, ::1] left
) noexcept nogil:
    """Take G·step from a vector. Only G's lower triangle is stored."""
    cdef dd.Pair own
    cdef Py_ssize_t i
    for i in range(gram.n_pivots):
        own = dd.subtract(dd.item(left, i), vdd.dot(gram.lower[:, i], step, i + 1))
        vdd.add_multiple(left, dd.of(-step[HI, i]), gram.lower[:, i], i + 1)
        dd.set_item(left, i, own)


cdef inline bint refine(
    const double[:, ::1] rough, Cholesky gram, const double[:, ::1] right, double[:, ::1] solution
) except -1:
    """Solve G·solution = right, into zeros. False if that is too slow."""
    cdef double[:, ::1] step = new_pair_vector(gram.arena, gram.stride)
    cdef double[:, ::1] left = new_pair_vector(gram.arena, gram.stride)
    cdef double moved, size
    cdef Py_ssize_t j
    vdd.add_multiple(left, dd.of(1.0), right, gram.n_pivots)
    for _ in range(MAX_REFINEMENTS):
        substitute_roughly(rough[:gram.n_pivots], left[HI], step[HI])
        vdd.add_multiple(solution, dd.of(1.0), step, gram.n_pivots)
        moved = size = 0.0
        for j in range(gram.n_pivots):
            moved += abs(step[HI, j])
            size += abs(solution[HI, j])
        if moved <= CONVERGED * size:
            return True
        subtract_product(gram, step, left)
    return False
