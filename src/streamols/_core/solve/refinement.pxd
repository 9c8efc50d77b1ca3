# The slopes of a wide, well-conditioned problem: a float64 factor, refined against the double-double sums.
#
# The matrix that is factorised is G - δ·I. If that succeeds, every eigenvalue of G exceeds δ, which is
# chosen so that the rank rule would alias nothing. Each refinement gains a factor of about δ / λ.

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, vec, vload, vmuladd, vsplat, vstore, vsum, vzero
from streamols._core.kernels.cholesky cimport Cholesky, factorise, open_cholesky
from streamols._core.solve.gram cimport add_multiple


cdef enum:
    MAX_REFINEMENTS = 10


cdef inline bint factorise_shifted(Cholesky* rough, const Cholesky* gram, Arena arena) except -1:
    """`gram` is loaded but not factorised. False if some column might be aliased."""
    cdef double noise = 0.0
    cdef double shift = 1e-10
    cdef Py_ssize_t i, j
    open_cholesky(rough, arena, gram.n_pivots, gram.n_pivots, False, False)
    for i in range(gram.n_pivots):
        noise += gram.noise[i] ** 2
        shift = max(shift, 2.0 * noise, 2.0 * gram.floors[i])
    for i in range(gram.n_pivots):
        for j in range(i + 1):
            rough.hi[i * rough.stride + j] = gram.hi[i * gram.stride + j]
        rough.hi[i * rough.stride + i] -= shift
    factorise(rough)
    for i in range(gram.n_pivots):
        if rough.skipped[i]:
            return False
    return True


cdef inline void solve_roughly(const Cholesky* rough, const double* right, double* out) noexcept nogil:
    """Forward and back substitution. Each row of the factor is zero after its diagonal."""
    cdef const double* row
    cdef vec total
    cdef double value
    cdef Py_ssize_t i, k
    for i in range(rough.n_pivots):
        row = rough.hi + i * rough.stride
        out[i] = 0.0
        total = vzero()
        for k in range(i // LANES + 1):
            total = vmuladd(vload(row + k * LANES), vload(out + k * LANES), total)
        out[i] = (right[i] - vsum(total)) / row[i]
    for i in range(rough.n_pivots - 1, -1, -1):
        row = rough.hi + i * rough.stride
        value = out[i] / row[i]
        for k in range(i // LANES + 1):
            vstore(out + k * LANES, vmuladd(vsplat(-value), vload(row + k * LANES), vload(out + k * LANES)))
        out[i] = value


cdef inline void subtract_product(
    const Cholesky* gram, const double* step, const double* zeros, double* hi, double* lo
) noexcept nogil:
    """Take G·step, in double-double, from a vector. Only G's lower triangle is stored."""
    cdef dd.Pair entry
    cdef Py_ssize_t i, at
    for i in range(gram.n_pivots):
        at = i * gram.stride
        entry = dd.subtract(dd.load(hi, lo, i), vdd.dot(gram.hi + at, gram.lo + at, step, zeros, i + 1))
        add_multiple(hi, lo, dd.of(-step[i]), gram.hi + at, gram.lo + at, i + 1)
        dd.store(hi, lo, i, entry)


cdef inline bint refine(
    const Cholesky* rough, const Cholesky* gram, Py_ssize_t row, double* hi, double* lo, Arena arena
) except -1:
    """Solve for the right-hand side that starts at `row` in `gram`, into zeros. False if that is too slow."""
    cdef double* step = arena.zeros(4 * gram.stride)
    cdef double* zeros = step + gram.stride
    cdef double* left_hi = step + 2 * gram.stride
    cdef double* left_lo = step + 3 * gram.stride
    cdef double moved, size
    cdef Py_ssize_t j
    add_multiple(left_hi, left_lo, dd.of(1.0), gram.hi + row, gram.lo + row, gram.n_pivots)
    for _ in range(MAX_REFINEMENTS):
        solve_roughly(rough, left_hi, step)
        add_multiple(hi, lo, dd.of(1.0), step, zeros, gram.n_pivots)
        moved = size = 0.0
        for j in range(gram.n_pivots):
            moved += abs(step[j])
            size += abs(hi[j])
        if moved <= 1e-22 * size:
            return True
        subtract_product(gram, step, zeros, left_hi, left_lo)
    return False
